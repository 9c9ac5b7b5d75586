/* shredder.h: a JSON object straight into columns, in one pass, with no tree between.
 * One thread at a time. */
#pragma once

#include "columns/rows.h"
#include "formats/rescue.h"
#include "formats/shape.h"

enum {
    /* The most column memory that the lists and maps of one record may take, text aside. */
    SHRED_ELEMENTS_BYTES_MAX = 64 << 20,
};

struct shredder;

/* `rows` has a copy of the shape's schema, perhaps with format 3's lineage after it. Both must
 * outlive the shredder, which is of no more use once the shape's schema has changed. */
struct shredder *shredder_new(struct shape *shape, struct rows *rows,
                              const struct settings *settings);
void shredder_free(struct shredder *shredder); /* takes NULL */

enum shred_outcome { SHRED_OK, SHRED_MALFORMED, SHRED_TOO_WIDE };

/* What the last shredder_run found; it lasts until the next. */
struct shred_report {
    struct json_scan scan;  /* where and why the text is SHRED_MALFORMED */
    struct rescues rescues; /* values that fit no column */
    bool needs_learning;    /* shape_learn might change the schema for this text */
    size_t element_bytes;   /* column memory that its lists and maps may come to take */
};

const struct shred_report *shredder_report(const struct shredder *shredder);
/* Appends the report's rescues as rescues_format does. */
size_t shredder_format_rescues(struct shredder *shredder, struct buffer *out);

/* Fills slot `rows->count` from `text`, which json_object_text gave and JSON_PADDING_BYTES follow.
 * The caller then counts the row, or undoes it with rows_truncate. */
enum shred_outcome shredder_run(struct shredder *shredder, struct bytes text);

/* The same, but lists and maps are rescued, so that no text is too wide. */
enum shred_outcome shredder_run_flat(struct shredder *shredder, struct bytes text);
/* Fills `slot` of one column from a JSON value, which '}' and JSON_PADDING_BYTES follow. The paths
 * of the rescues start with `path`. False, with the slot left null, if the value is too large. */
bool shredder_run_value(struct shredder *shredder, const struct field *field, uint32_t slot,
                        struct bytes text, struct bytes path);
/* Sets the bit of each top-level column, by its index, that the last text had a member for. */
void shredder_mark_given(const struct shredder *shredder, uint64_t *given);

/* The column memory that one slot of `field` takes, lists' elements and text aside. */
size_t shred_slot_bytes(const struct column *column);
