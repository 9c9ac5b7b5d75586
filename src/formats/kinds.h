/* kinds.h: what the values of a new column have been, and the type that holds them all. */
#pragma once

#include "columns/schema.h"
#include "formats/json_scan.h"

enum kind {
    KIND_BOOLEAN = 1 << 0,
    KIND_INTEGER = 1 << 1,      /* a long that a double also holds */
    KIND_BIG_INTEGER = 1 << 2,  /* a long that a double does not */
    KIND_HUGE_INTEGER = 1 << 3, /* past a long, in 38 digits */
    KIND_FRACTION = 1 << 4,
    KIND_DATE = 1 << 5,
    KIND_LOCAL_TIME = 1 << 6,
    KIND_ZONED_TIME = 1 << 7,
    KIND_TEXT = 1 << 8, /* any other string, and a number that no numeric type holds */
};

/* How tarn.partition-by uses a column. One that it cuts by time must get a type of time, whatever
 * its values look like. */
enum time_use { TIME_USE_NONE, TIME_USE_DAYS, TIME_USE_HOURS };

/* 0 for null, containers and broken strings, which say nothing of a primitive type. */
unsigned kind_of(const struct json_token *token);
struct type kinds_type(unsigned kinds, enum time_use use);

/* The narrowest primitive type that holds the values of both: at worst, string. Two decimals
 * give a decimal, with as many of their digits as fit. */
struct type kinds_join(struct type a, struct type b);
