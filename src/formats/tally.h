/* tally.h: counts by name, such as rescues by column. `{0}` is empty. One thread at a time. */
#pragma once

#include <jansson.h>

#include "base/map.h"

struct tally {
    struct map counts; /* a name, to a uint64_t */
};

void tally_add(struct tally *tally, struct bytes name, uint64_t count);
void tally_add_all(struct tally *tally, const struct tally *more);
void tally_free(struct tally *tally); /* leaves it empty */

/* As an object from name to count. */
json_t *tally_to_json(const struct tally *tally);
void tally_add_json(struct tally *tally, const json_t *object);

/* What did not go into a table as it came. */
struct mishaps {
    uint64_t raw_rows;         /* rows whose value is kept whole in COLUMN_RAW */
    struct tally rescued;      /* by column; "*" or "geo.*" for fields that have none */
    struct tally dead_letters; /* by reason */
    struct tally fractions;    /* those rescued from an int or a long, by its field id */
};

void mishaps_add(struct mishaps *mishaps, const struct mishaps *more);
void mishaps_free(struct mishaps *mishaps); /* leaves them empty */

/* Sets, or adds from, the members of `object` that have these names. "fractions" may be absent. */
void mishaps_to_json(const struct mishaps *mishaps, json_t *object);
void mishaps_add_json(struct mishaps *mishaps, const json_t *object);
