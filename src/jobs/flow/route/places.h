/* places.h: which table has each row of a keyed source. Rules change, so the old row of an update
 * does not tell. Calls block.
 *
 * PLACES, version 1: a keyed table of the route's own, with a row for each of the source's.
 *
 *   key_v1  the key as a JSON object, whose members are "0", "1", ... in the order of its columns
 *   topic   where the row is
 *
 * It is written in the same transactions as the rows. */
#pragma once

#include "jobs/flow/keys.h"
#include "jobs/flow/lookup.h"
#include "jobs/flow/record.h"
#include "jobs/flow/route/outlets.h"

/* `{0}` is closed. */
struct places {
    struct outlets *outlets;
    struct schema *schema;
    struct sink_target *target;
    struct flow_lookup lookup;
    struct rows asked, found;
    struct record_speller speller;
    struct buffer key;
    /* The keys met since the last commit, whose changes no look-up sees yet. */
    struct map recent;
    struct arena arena;
    uint64_t batch_number;
};

void places_plan(struct flow *flow, const char *topic);
/* `topic` must outlive them. Close them after a failure too. */
bool places_open(struct places *places, struct outlets *outlets, const char *topic,
                 struct error *err);
void places_close(struct places *places);

/* For each batch: begin, then put for each key that it leaves with a row, then end. */

/* Writes nothing. */
bool places_begin(struct places *places, const struct flow_batch *batch, struct error *err);
/* Deletes the row from the table that had it, if that is another. */
bool places_put(struct places *places, const struct key_columns *key, uint32_t row,
                struct outlet *outlet, struct error *err);
/* Deletes the rows that have gone. */
bool places_end(struct places *places, const struct flow_batch *batch, struct error *err);

void places_committed(struct places *places);
