/* changelog.h: a change of one row, as a record of T__changelog. One thread at a time.
 *
 * CHANGELOG RECORD, version 1. The key is a JSON object of the key's columns. The value is
 * Debezium's JSON without its schema; `op` is "c" with no row before, "d" with none after, and
 * otherwise "u":
 *
 *   {"before": {...}, "after": {...}, "op": "u", "ts_ms": 1717200000123,
 *    "source": {"version": 1, "topic": "shop.orders", "partition": 0, "offset": 7, "ts_ms": ...}}
 *
 * `ts_ms` is when tarn stored the record that made the change, and `source` names that record. The
 * first record under each schema has the header "tarn.columns", which gives the changelog's own
 * table its types. */
#pragma once

#include "columns/schema.h"
#include "records/batch.h"

/* A row whose JSON is larger stands in the changelog as its key alone, with "cut": true in
 * `source`. */
enum { CHANGELOG_ROW_BYTES_MAX = 30 << 20 };

/* The record of T that made a change. */
struct origin {
    int32_t partition;
    int64_t offset;
    int64_t timestamp_ms;
    int64_t stored_ms;
};

struct changelog {
    const struct schema *schema;
    const char *topic;
    bool has_told_columns;
    struct speller *speller; /* or NULL until it is needed */
    struct buffer key;
    struct buffer value;
};

/* Start with `{.schema, .topic}`, which must outlive it. */
void changelog_free(struct changelog *changelog);

/* Takes packed rows, either of which may be empty. */
void changelog_add(struct changelog *changelog, struct batch_builder *batch, struct bytes before,
                   struct bytes after, const struct origin *origin);
/* A row and its key as JSON; both empty for no row. */
struct changelog_text {
    struct bytes key;
    struct bytes row;
    bool is_cut;
};

/* Spells a packed row, which may be empty. The text lasts until the changelog's next use. */
struct changelog_text changelog_spell(struct changelog *changelog, struct bytes row);
/* For a change that no record made. Its source's partition and offset are -1. */
void changelog_add_edit(struct changelog *changelog, struct batch_builder *batch,
                        struct changelog_text before, struct bytes after, int64_t now_ms);
/* Sets `key` and `value` for a row that was read from the table, with "r" as its `op` and no
 * record for its source either. */
void changelog_format_read(struct changelog *changelog, struct bytes row, int64_t now_ms);
