/* convert.h: a JSON scalar as a value of a column's type, where that loses nothing. */
#pragma once

#include "catalog/settings.h"
#include "columns/value.h"
#include "formats/json_scan.h"

/* One thread at a time. */
struct converter {
    enum epoch_unit epoch_unit;
    enum decimal_encoding decimal_encoding;
    struct zone *zone; /* NULL if the system has lost the table's zone */
    struct buffer bytes;
};

void converter_init(struct converter *converter, const struct settings *settings);
void converter_free(struct converter *converter);

/* False if the token does not fit the primitive `type`. Bytes in `*out` borrow from the token, or
 * from the converter until its next use. */
bool convert(struct converter *converter, struct type type, const struct json_token *token,
             struct value *out);

/* A whole number in a timestamp column, as microseconds. */
bool convert_epoch(enum epoch_unit unit, int64_t count, int64_t *micros);
