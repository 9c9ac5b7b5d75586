/* row_json.h: columns as the JSON that converts back to them. One thread at a time. */
#pragma once

#include "columns/rows.h"
#include "formats/rescued_set.h"

/* How one field is written, where that is not the usual way. */
struct json_note {
    const char *name; /* or NULL for the field's own */
    bool writes_null; /* rather than leave it out */
    bool is_bare;     /* a struct with one member set, as that member's value */
    bool is_json;     /* a string, as the JSON that it holds */
    bool is_hidden;
};

struct row_json {
    const struct json_note *notes; /* by field id */
    /* What stands for a null: reading.h's misfits, or a row's rescues. Either may be NULL. */
    const struct map *misfits;
    struct rescued_set *rescued; /* those that are written become taken */
    /* Or NULL. May append more members to the struct at `path`. */
    void (*add_members)(struct row_json *json, const struct field *field);
    struct buffer *out;
    size_t size_max;    /* of `out` */
    struct buffer path; /* the caller frees it */
};

/* Appends a slot of any column, the rows' root too. False past `size_max`. */
bool row_json_write(struct row_json *json, const struct column *column, uint32_t slot);
/* Appends an object of some top-level columns. */
bool row_json_write_some(struct row_json *json, struct column *const *columns, size_t count,
                         uint32_t slot);
