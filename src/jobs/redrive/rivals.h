/* rivals.h: the dead letters of a keyed table that a later change of their key has overtaken.
 * Calls block. */
#pragma once

#include "jobs/places.h"
#include "jobs/sift.h"
#include "table/rehearsal.h"

/* Where a record first came, whether or not it has been sent again since. */
struct arrival {
    int64_t offset;
    int64_t timestamp_ms;
    int32_t partition;
};

/* One that the table can now take. */
struct letter {
    struct record record; /* the original */
    struct arrival arrival;
    int64_t offset; /* among the dead letters */
    const char *reason;
    int32_t partition;
    bool is_superseded;
};

struct arrival arrival_of(int32_t partition, const struct record *record);

/* Set the first four, and zero the rest. */
struct letter_rivals {
    struct rehearsal *rehearsal;
    struct sift sift; /* its first three */
    struct table_name name;
    const struct places *failed; /* records that became dead letters, and so changed nothing */

    struct map stakes; /* by a key's digest */
    struct arena arena;
    struct buffer scratch;
    int32_t key_ids[KEY_COLUMNS_MAX];
    size_t key_count;
    int32_t sequence_id; /* or 0 */
    uint64_t schema_count;
    int64_t own_producer; /* whose records do not count; or -1 */
};

/* Notes the keys of the letter, which the rehearsal has just taken. It must stay in place. */
void letter_rivals_add(struct letter_rivals *rivals, struct letter *letter);
/* Marks the letters that the topic's records or the table's rows have overtaken. */
bool letter_rivals_search(struct letter_rivals *rivals, struct error *err);
/* Likewise for the records that have come since the last search, but for that producer's. */
bool letter_rivals_search_on(struct letter_rivals *rivals, int64_t producer, struct error *err);
/* Forgets the letters. */
void letter_rivals_clear(struct letter_rivals *rivals);
