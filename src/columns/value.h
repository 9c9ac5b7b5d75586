/* value.h: one value of a primitive type. The type travels beside it. */
#pragma once

#include "columns/schema.h"

typedef __int128 int128;
typedef unsigned __int128 uint128;

struct value {
    bool is_null;
    union {
        int64_t integer;    /* boolean, int, long, date, time, timestamp, timestamptz */
        double real;        /* float, double */
        int128 unscaled;    /* decimal */
        struct bytes bytes; /* string, uuid (big-endian), fixed, binary; borrowed */
    };
};

/* Iceberg's order, for values that are not null: -0.0 is below +0.0, and NaN above all. */
int value_compare(struct type type, struct value a, struct value b);

/* Appends Iceberg's single-value serialization, which bounds use. */
void value_serialize(struct type type, struct value value, struct buffer *out);
/* The reverse, borrowing from `bytes`. Takes the 4 bytes of a column since promoted to long or
 * double. False if the size cannot be right. */
bool value_deserialize(struct type type, struct bytes bytes, struct value *out);
