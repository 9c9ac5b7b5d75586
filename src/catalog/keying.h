/* keying.h: the settings of a keyed table that name columns, parsed. Any thread.
 * Names are those of top-level columns, which may not exist yet, and match whatever their case. */
#pragma once

#include "base/arena.h"
#include "catalog/settings.h"
#include "columns/schema.h"

enum aggregate_op { AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX, AGGREGATE_FIRST, AGGREGATE_LAST };

struct name_list {
    const char **names;
    size_t count;
};

struct sequence_group {
    const char *guard;
    struct name_list columns;
};

struct aggregate {
    const char *column;
    enum aggregate_op op;
};

/* A column has at most one part in all this. */
struct keying {
    struct name_list key; /* none where the records, or cleanup.policy, give the key */
    const char *sequence; /* or NULL */
    struct sequence_group *groups;
    size_t group_count;
    struct aggregate *aggregates;
    size_t aggregate_count;
    const json_t *explicit; /* the settings', for the former names of columns */
    struct arena arena;
};

/* Cannot fail on settings that have passed settings_parse. Free `out` either way. */
bool keying_parse(const struct settings *settings, struct keying *out, struct error *err);
void keying_free(struct keying *keying);
/* ERROR_INVALID if a column of `schema` has a type that does not suit its part. */
bool keying_check(const struct keying *keying, const struct schema *schema, struct error *err);
/* Makes those of the key's columns that `schema` has required, and identifier fields. */
void keying_mark(const struct keying *keying, struct schema *schema);
/* For settings_layout: checks the settings together and against the declared columns, and marks
 * those. */
bool keying_bind(const struct settings *settings, struct schema *declared, struct error *err);

/* With tarn.key, a change format, or cleanup.policy=compact. */
bool settings_is_keyed(const struct settings *settings);
/* With tarn.key or a change format. */
bool settings_keys_by_columns(const struct settings *settings);
/* With cleanup.policy=compact alone: the key is the record's partition and key. */
bool settings_keys_by_record(const struct settings *settings);
/* Whether consumers get the offsets past retention from the table. */
bool settings_replays(const struct settings *settings);
/* Whether the table publishes T__changelog. */
bool settings_has_changelog(const struct settings *settings);

/* The ids of the key's fields, and their number: 0 until the schema has them all. */
size_t keying_key_ids(const struct settings *settings, const struct schema *schema,
                      int32_t out[KEY_COLUMNS_MAX]);
