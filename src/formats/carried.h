/* carried.h: the types that a change message brings with it, and how it encodes their values.
 * One thread at a time. */
#pragma once

#include <jansson.h>

#include "formats/json_walk.h"
#include "formats/shape.h"

enum {
    CARRIED_TEXT_BYTES_MAX = 4 << 20,   /* of one message's description of its types */
    CARRIED_IMAGE_BYTES_MAX = 64 << 20, /* of a row, once rewritten */
};

enum encoding_kind {
    ENCODING_PLAIN,
    ENCODING_NUMERAL,          /* a number in a string, which may have leading zeros */
    ENCODING_REAL,             /* the same, where digits with no point need not be exact */
    ENCODING_DECIMAL,          /* base64 of a big-endian integer, times 10^-scale */
    ENCODING_VARIABLE_DECIMAL, /* {"scale": 2, "value": the same} */
    ENCODING_DAYS,
    ENCODING_TIME,       /* 10^-scale seconds since midnight */
    ENCODING_WALL_CLOCK, /* 10^-scale seconds since 1970 */
    ENCODING_EPOCH,      /* the same, in UTC if its column has a zone */
    ENCODING_FALSE_ZONE, /* ISO 8601 with a Z that means nothing */
    ENCODING_LATIN1,     /* a character for each byte */
};

struct encoding {
    enum encoding_kind kind;
    int scale;
};

struct carried {
    struct schema *types;
    struct encoding *encodings; /* by field id */
    size_t encoding_count;
    json_t *defaults; /* of top-level columns, by name; or NULL */
    bool is_plain;    /* no value needs rewriting */
    bool is_declared; /* to the shape */
    bool promotes;    /* as shape_promote does */
};

/* Adds the last child of `parent`. NULL if the name cannot be a column's or is taken, or past the
 * limits of a schema. */
struct field *carried_add(struct carried *carried, struct field *parent, struct bytes name,
                          struct type type, struct encoding encoding);
/* The narrowest type that holds SQL's DECIMAL(precision, scale): string if no decimal does. */
struct type carried_decimal(int precision, int scale);

/* For a top-level column. A number of no known size is safest as a string, unless it is to be
 * ordered or added up. */
struct type carried_unsized_number(struct shape *shape, const char *name);
/* Tells the shape of the types, unless it has been told. */
enum shape_change carried_declare(struct carried *carried, struct shape *shape);

/* Fills `out` from a JSON object that has been checked. What it does not understand it leaves out,
 * to be inferred. */
typedef void carried_parser(struct bytes text, struct carried *out);

/* `{0}` is empty. It serves one shape, while that is unchanged. */
struct carried_cache {
    struct carried_entry **entries;
    size_t count;
    size_t text_bytes;
};

/* Call between messages: it may forget every entry. */
void carried_cache_trim(struct carried_cache *cache);
void carried_cache_free(struct carried_cache *cache);
/* Moves the walk past a value, without reading it if it is a text that the cache has. */
bool carried_cache_skip(const struct carried_cache *cache, struct json_walk *walk,
                        struct bytes *out);
struct carried *carried_cache_get(struct carried_cache *cache, struct shape *shape,
                                  carried_parser *parse, struct bytes text);

/* Replaces `out` with a checked object as plain JSON, whose values convert to the columns' types or
 * else are rescued. False past CARRIED_IMAGE_BYTES_MAX. */
bool carried_rewrite(const struct carried *carried, struct json_walk *walk, struct bytes image,
                     struct buffer *out);
