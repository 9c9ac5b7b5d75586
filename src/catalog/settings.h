/* settings.h: a table's settings. docs/settings.md describes each. Any thread; nothing blocks.
 *
 * Settings travel as a JSON object of strings. A name that the object leaves out takes the node's
 * default, if `--set` gave one, and otherwise the built-in one. */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

struct nearest;
struct partition_spec;
struct schema;

enum {
    SETTINGS_COUNT_MAX = 256,      /* explicit settings of one table */
    SETTINGS_BYTES_MAX = 64 << 10, /* of their names and values together */
    KEY_COLUMNS_MAX = 16,
    SETTING_NAME_BYTES_MAX = 255,
    SETTING_VALUE_BYTES_MAX = 32767, /* the longest string that Kafka's protocol can carry */
    MESSAGE_BYTES_MAX = 15 << 20,    /* the highest max.message.bytes */
};

/* Each goes on with a column's dotted path. The values are checked, and kept as plain properties.
 */
#define BLOOM_ENABLED_PREFIX "write.parquet.bloom-filter-enabled.column."
#define BLOOM_FPP_PREFIX "write.parquet.bloom-filter-fpp.column."

#define SETTING_TABLE "tarn.table"
#define SETTING_MIRROR "tarn.mirror"
#define SETTING_CDC "tarn.cdc"
#define SETTING_LOADING "tarn.loading"

enum table_format {
    FORMAT_AUTO,
    FORMAT_JSON,
    FORMAT_RAW,
    FORMAT_AVRO,
    FORMAT_PROTOBUF,
    FORMAT_DEBEZIUM,
    FORMAT_CANAL,
    FORMAT_MAXWELL
};
/* Whether a table lacks rows that its job has yet to copy. Its first rows make no changelog. */
enum loading { LOADING_NO, LOADING_AGAIN, LOADING_FIRST };
enum merge_mode { MERGE_REPLACE, MERGE_PARTIAL, MERGE_FIRST };
enum epoch_unit { EPOCH_AUTO, EPOCH_S, EPOCH_MS, EPOCH_US, EPOCH_NS };
/* DECIMAL_UNKNOWN is for Debezium, which writes both, until tarn.decimal-encoding says which. */
enum decimal_encoding { DECIMAL_TEXT, DECIMAL_BASE64, DECIMAL_UNKNOWN };
/* Values past CLEANUP_COMPACT are the spellings of both together. */
enum cleanup_policy { CLEANUP_DELETE, CLEANUP_COMPACT };
enum timestamp_type { TIMESTAMP_CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME };
enum table_codec {
    TABLE_CODEC_ZSTD,
    TABLE_CODEC_SNAPPY,
    TABLE_CODEC_GZIP,
    TABLE_CODEC_LZ4,
    TABLE_CODEC_UNCOMPRESSED,
};

/* The values in effect. Strings are borrowed from the objects that were parsed. */
struct settings {
    bool has_table; /* false for a plain stream, for all its life */
    bool evolve;
    enum table_format format;
    const char *columns;             /* for schema_parse; "" when none are declared */
    const char *protobuf_descriptor; /* read it through descriptor.h; "" for none */
    const char *protobuf_message;
    enum epoch_unit epoch_unit;
    enum decimal_encoding decimal_encoding;
    const char *partition_by; /* "" for none */
    int64_t commit_interval_ms;
    const char *time_zone;   /* "UTC", a zoneinfo name, or an offset such as "+05:30" */
    int64_t retention_ms;    /* -1 for ever */
    int64_t retention_bytes; /* for each partition; -1 for no limit */
    int64_t max_message_bytes;
    enum timestamp_type timestamp_type;
    enum table_codec codec;
    int64_t compression_level;
    int64_t target_file_bytes;
    int64_t row_group_bytes;
    int64_t page_bytes;
    int64_t dictionary_bytes;
    bool manifest_merge;
    enum merge_mode merge;
    int64_t format_version;
    int64_t delete_retention_ms;
    const char *sort_by;    /* "" for none */
    const char *event_time; /* a column's path; "" for none */
    int64_t lateness_ms;
    int64_t idle_after_ms;    /* 0 for never */
    int64_t max_leap_ms;      /* 0 for any */
    int64_t tag_every_ms;     /* 0 for never */
    int64_t tag_retention_ms; /* 0 for ever */
    int64_t bloom_bytes_max;
    const char *publish_as; /* "NAMESPACE.TABLE" or "TABLE"; "" for the table's own name */
    const char *mirror;     /* the job that alone writes to the topic; "" for none */
    const char *cdc;        /* the same, for a job that follows a database */
    enum loading loading;
    /* Policies. A namespace can set these too: see settings_namespace_defaults. */
    bool maintenance;
    bool collects_garbage;
    bool has_snapshot_age; /* somebody set it, so `snapshots_max` does not apply */
    int64_t ttl_ms;        /* 0 for ever */
    int64_t orphan_age_ms; /* 0 for ever */
    int64_t snapshot_age_ms;
    int64_t snapshots_min;
    int64_t snapshots_max;
    int64_t ref_age_ms;
    int64_t retype_bytes_max;
    const char *publish; /* an outside catalog, if settings_publishes */
    /* Read the rest through keying.h. */
    enum cleanup_policy cleanup_policy;
    bool changelog;
    bool replay;
    const char *key;
    const char *sequence;
    const char *aggregate;
    const json_t *explicit; /* for its sequence groups; or NULL */
};

static inline bool format_has_schema(enum table_format format)
{
    return format == FORMAT_AVRO || format == FORMAT_PROTOBUF;
}

static inline bool format_is_changes(enum table_format format)
{
    return format >= FORMAT_DEBEZIUM;
}

bool settings_publishes(const struct settings *settings);

/* ERROR_INVALID if a topic would gain or lose its table. */
bool settings_check_kind(bool had_table, bool has_table, struct error *err);

/* The <column> of a name such as tarn.sequence-group.<column>; NULL for any other name. */
const char *settings_group_guard(const char *name);

/* Checks every name and value, alone and together, and fills `out`. Either object may be NULL.
 *   ERROR_INVALID      an unknown tarn.* name or a bad value; the hint has the nearest valid one
 *   ERROR_UNSUPPORTED  a setting or value that this version does not have
 *   ERROR_LIMIT        past one of the limits above, or of a schema */
bool settings_parse(const json_t *explicit, const json_t *node_defaults, struct settings *out,
                    struct error *err);

/* Gives a new object: `explicit` with `changes`, whose strings set a setting and whose nulls
 * restore a default. The result has passed settings_parse, and fails as that does. Values get the
 * spelling that Kafka and Iceberg read: retention.ms=1h becomes 3600000. Unless `explicit` is NULL,
 * format-version cannot change. */
bool settings_apply_changes(const json_t *explicit, const json_t *changes,
                            const json_t *node_defaults, json_t **out, struct error *err);

/* The same for a topic that is being made: `given`, and those of the node's defaults that
 * shape a table. Its name may make it a plain stream. */
bool settings_for_new_topic(const char *topic, const json_t *given, const json_t *node_defaults,
                            json_t **out, struct error *err);

/* Fills `out` from settings that were checked when they were stored. It does not look at them
 * together again, so that no later default of the node can make a table unusable. */
bool settings_read(const json_t *explicit, const json_t *node_defaults, struct settings *out,
                   struct error *err);

/* Checks the policies among a namespace's properties, and that it has no other tarn.* name. */
bool settings_check_namespace(const json_t *properties, struct error *err);
/* A new object to use as the node's defaults, with a namespace's policies laid over them. Either
 * may be NULL. */
json_t *settings_namespace_defaults(const json_t *properties, const json_t *node_defaults);

/* The declared columns, for the caller to free, and the partitioning that they allow. */
bool settings_layout(const struct settings *settings, struct schema **schema,
                     struct partition_spec *spec, struct error *err);

enum setting_type {
    SETTING_BOOLEAN,
    SETTING_STRING,
    SETTING_INT,
    SETTING_LONG,
    SETTING_DOUBLE,
    SETTING_LIST,
};

enum setting_source { SETTING_FROM_DEFAULT, SETTING_FROM_NODE, SETTING_FROM_TOPIC };

struct setting_value {
    const char *name;
    const char *value;         /* never NULL */
    const char *default_value; /* the built-in one; NULL for a plain table property */
    const char *help;          /* "" for a plain table property */
    enum setting_type type;
    enum setting_source source;
};

/* Every known setting, then the plain table properties. The caller frees the array, whose strings
 * are borrowed from the two objects. */
struct setting_value *settings_describe(const json_t *explicit, const json_t *node_defaults,
                                        size_t *count);

/* The Iceberg table properties that stand for these settings, as a new object of strings: all that
 * are set, and the defaults that differ from Iceberg's own. Never holds format-version. */
json_t *settings_properties(const json_t *explicit, const json_t *node_defaults);

/* Whether `name` is a setting that tarn knows, rather than a plain table property. */
bool settings_knows(const char *name);
/* Offers the name of every setting that this version takes. */
void settings_offer_names(struct nearest *nearest);
