/* json_records.h: the records of a JSON text: lines, values one after another, or an array's
 * elements. Only brackets and quotes are followed, so a record need not be valid JSON. */
#pragma once

#include "cli/load/source.h"

enum records_place {
    PLACE_TOP,
    PLACE_WRAPPER, /* among the members of an object on the way to the array */
    PLACE_ARRAY,
};

struct records {
    struct reader reader;
    const char *path; /* dotted, to the array inside each top-level object; or NULL */
    size_t level;     /* objects open along the path */
    bool found_array;
    enum records_place place;
    bool has_records;
    int64_t torn_line; /* up to this line, which a broken record reached, no record spans lines */

    /* Optional: sees a top-level line first, and takes it as a record by returning true. */
    bool (*try_line)(void *context, struct bytes line);
    void *context;

    /* The current record, which lasts until the next; null after the last. */
    struct bytes text;
    bool was_tried; /* and taken by try_line */
    bool are_lines; /* so far, each record is a line of its own that ends with LF or CRLF */
};

/* Close it after a failure too. */
bool records_open(struct records *records, const struct source *source, const char *path,
                  struct error *err);
/* After it, `reader.line` is where the record starts. */
bool records_next(struct records *records, struct error *err);
