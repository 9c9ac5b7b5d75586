/* metadata.h: one version of a table's metadata, over its JSON, whose unknown fields are kept.
 *
 * To change a table: metadata_copy, change the copy, metadata_write, and swap the pointer in the
 * metastore; if any step fails, free the copy. One thread at a time may change a version; any
 * number may read or copy one that does not change. What accessors return is borrowed until the
 * version changes. Calls that take a store block. */
#pragma once

#include <jansson.h>

#include "iceberg/objects.h"
#include "iceberg/partition.h"

enum {
    METADATA_BYTES_MAX = 256 << 20,
    METADATA_FIELD_ID_MAX = 100000, /* for a table that tarn writes, and in a client's commit */
    METADATA_LOG_DEFAULT = 100,     /* unless write.metadata.previous-versions-max is set */
};

struct metadata;

struct snapshot {
    int64_t id;
    int64_t parent_id; /* or -1 */
    int64_t sequence_number;
    int64_t timestamp_ms;
    int32_t schema_id; /* or -1 */
    const char *manifest_list;
    const json_t *summary; /* an object of strings, or NULL */
    /* In format 3, the row ids that it took: the first, or -1, and their number. */
    int64_t first_row_id;
    int64_t added_rows;
};

/* A new format 2 table with a random UUID, not yet written. `location` is a URI with no slash at
 * its end; `schema` may be empty. Spec 0 is unpartitioned, and is the default unless `spec` (or
 * NULL) has fields. `properties` is an object of strings, or NULL. */
struct metadata *metadata_create(struct io *io, const char *location, const struct schema *schema,
                                 const struct partition_spec *spec, const json_t *properties,
                                 int64_t now_ms);
/* Reads the metadata file at `uri`. ERROR_CORRUPT; ERROR_UNSUPPORTED past format 3. */
bool metadata_load(struct store *store, const char *uri, struct metadata **out, struct error *err);
/* The same from that file's text. */
bool metadata_parse(struct bytes text, const char *uri, struct metadata **out, struct error *err);
/* Cheap, whatever the history's length: versions share all that they do not change. */
struct metadata *metadata_copy(const struct metadata *metadata);
void metadata_free(struct metadata *metadata); /* takes NULL */

/* Another engine's table may have what tarn does not know. Its metadata can still be loaded,
 * changed and written, but ask here before touching its rows: ERROR_UNSUPPORTED names the obstacle.
 * Reading needs every column's type; writing also its defaults, and the default spec's transforms.
 */
bool metadata_check_readable(const struct metadata *metadata, struct error *err);
bool metadata_check_writable(const struct metadata *metadata, struct error *err);

int metadata_format_version(const struct metadata *metadata);
/* Raises the format to `version`, which is 2 or 3. It never falls. */
void metadata_upgrade(struct metadata *metadata, int version);

/* Appends the JSON text. */
void metadata_format(const struct metadata *metadata, struct buffer *out);

/* Stamps the version, logs the file that it came from, and stores it durably in a new file, which
 * metadata_file then names. That is added to `written`. Files that fell out of `metadata-log` are
 * added to `obsolete`, to be deleted once the new version is committed. Either may be NULL. */
bool metadata_write(struct metadata *metadata, struct store *store, int64_t now_ms,
                    struct object_list *written, struct object_list *obsolete, struct error *err);

/* The URI of the file that this version was read from or written to; NULL before there is one. */
const char *metadata_file(const struct metadata *metadata);
const char *metadata_location(const struct metadata *metadata); /* the table's folder */
void metadata_set_location(struct metadata *metadata, const char *location);
const char *metadata_uuid(const struct metadata *metadata);
int64_t metadata_updated_ms(const struct metadata *metadata);
const json_t *metadata_json(const struct metadata *metadata);

/* The current schema, with the table's last-column-id as `last_field_id`. A column of a type that
 * tarn does not know appears as an empty struct. */
const struct schema *metadata_schema(const struct metadata *metadata);
int32_t metadata_schema_id(const struct metadata *metadata);
/* Any schema, for the caller to free. ERROR_NOT_FOUND; ERROR_UNSUPPORTED for such a type. */
bool metadata_find_schema(const struct metadata *metadata, int32_t id, struct schema **out,
                          struct error *err);
/* Makes a copy of `schema` current, under the id of an equal one if there is one. A partition field
 * whose name a new column takes is renamed, since engines refuse the clash. Columns keep what
 * `struct field` cannot say of them, such as defaults. */
void metadata_set_schema(struct metadata *metadata, const struct schema *schema);

/* It has no fields if metadata_find_spec cannot give it. */
const struct partition_spec *metadata_default_spec(const struct metadata *metadata);
/* Any spec. ERROR_NOT_FOUND; ERROR_UNSUPPORTED for a transform that tarn does not know. */
bool metadata_find_spec(const struct metadata *metadata, int32_t id, struct partition_spec *out,
                        struct error *err);
/* Makes `spec`, whose columns are in the current schema, the default, and returns its id: that of
 * an equivalent one if there is one. Fields that the table has had keep their ids and names.
 * tarn writes no format 1, and every write starts here, so this raises that to 2. */
int32_t metadata_set_default_spec(struct metadata *metadata, const struct partition_spec *spec);
/* The same, but leaves the default as it is. */
int32_t metadata_add_spec(struct metadata *metadata, const struct partition_spec *spec);

const json_t *metadata_properties(const struct metadata *metadata); /* an object of strings */
const char *metadata_property(const struct metadata *metadata, const char *name); /* or NULL */
/* A NULL value removes the property. Both are UTF-8. */
void metadata_set_property(struct metadata *metadata, const char *name, const char *value);

/* Replaces them all. */
void metadata_set_properties(struct metadata *metadata, const json_t *properties);

/* Adds or replaces a tag, or a branch other than main. It shares `ref`. */
void metadata_set_ref(struct metadata *metadata, const char *name, const json_t *ref);

/* Sets a member of the JSON that Iceberg does not define, which engines ignore and no REST commit
 * can change. It shares `value`; NULL removes the member. */
void metadata_set_extension(struct metadata *metadata, const char *name, const json_t *value);

/* In the order in which they were added. */
size_t metadata_snapshot_count(const struct metadata *metadata);
struct snapshot metadata_snapshot_at(const struct metadata *metadata, size_t index);
/* These are false when there is none. */
bool metadata_find_snapshot(const struct metadata *metadata, int64_t id, struct snapshot *out);
bool metadata_current_snapshot(const struct metadata *metadata, struct snapshot *out);

/* A summary's entry, or NULL; and one that holds a count, such as "total-records", or -1. */
const char *snapshot_text(const struct snapshot *snapshot, const char *name);
int64_t snapshot_count(const struct snapshot *snapshot, const char *name);
