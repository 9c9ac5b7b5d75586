/* rehearsal.h: decodes records as a table would, and keeps none of the rows. One thread at a time.
 */
#pragma once

#include "catalog/catalog.h"
#include "formats/row_maker.h"
#include "records/batch.h"

struct rehearsal {
    const struct topic *topic; /* or NULL */
    const struct settings *settings;
    struct schema_finder finder;
    bool is_keyed;
    struct shape *shape;
    struct schema *schema;
    struct row_maker *maker;
    struct decoder decoder;

    /* For its owner to read. */
    struct rows rows;                  /* of the last record */
    struct changes changes;            /* likewise, if the table is keyed */
    struct mishaps mishaps;            /* of all records */
    const struct rejection *rejection; /* of the last record, or NULL */
    uint64_t schema_count;             /* rises whenever a record changes the schema of `rows` */
};

/* Retains `topic`, and copies `schema`. The rehearsal must stay in place. */
void rehearsal_open(struct rehearsal *rehearsal, const struct topic *topic,
                    const struct schema *schema, struct schema_finder finder);
/* The same with only a table's settings, which must outlive it. */
void rehearsal_open_with(struct rehearsal *rehearsal, const struct settings *settings,
                         const struct schema *schema, struct schema_finder finder);
void rehearsal_close(struct rehearsal *rehearsal);

/* The records of a batch. They last as long as `batch`, and until the next call. */
bool rehearsal_records(struct rehearsal *rehearsal, struct bytes batch, struct record_cursor *out,
                       struct error *err);
/* Fails if the record's schema cannot be had now. */
bool rehearsal_take(struct rehearsal *rehearsal, int32_t partition, const struct record *record,
                    struct error *err);
