/* shelves.h: all that the journal keeps about parcels. */
#pragma once

#include "base/map.h"
#include "journal/parcel.h"

#define LIST_PREFIX "offloaded-"

enum { WAYMARK_COUNT = 4096 };

/* Where a consumer of parcels has got to: no batch that reaches the offset ends by the position. */
struct waymark {
    uint64_t topic_id;
    int32_t partition;
    int64_t offset;
    struct position position;
};

struct shelves {
    struct store *store; /* NULL if nothing is offloaded */

    /* Under the journal's lock. Only the loop changes the map and its shelves. */
    struct map by_topic;
    struct parcel **indexed; /* those with items in memory */
    size_t indexed_count, indexed_bytes;
    struct excerpt **excerpts; /* read ahead, oldest first */
    size_t excerpt_count, excerpt_bytes;
    size_t ahead_bytes;
    struct waymark *waymarks; /* by hash; NULL until the first */

    _Atomic uint64_t read_bytes;
    _Atomic bool is_cancelled;

    /* The rest is the loop's. */
    uint64_t bytes, parcel_count, written_bytes;
    bool has_changed;         /* since the last edition of the list */
    uint64_t edition;         /* the last that was begun; 0 for none */
    uint64_t stored_edition;  /* the last that a durable checkpoint names */
    uint64_t oldest_edition;  /* that may still have a file */
    uint64_t packing_tags[2]; /* of the running pack of each kind, or 0 */
    struct parcel **dropped;
    size_t dropped_count;
    bool is_sweeping, sweep_failed;
    int64_t sweep_due_ms, survey_due_ms, second_survey_ms;
};

/* shelves.c */

/* The first parcel that may hold a match from before the first segment, or NULL. Needs the lock. */
struct parcel *shelves_next(const struct journal *journal, const struct journal_query *query);
/* Puts `parcel`, unless it is NULL, in place of the topic's parcels that end in (after, until]. */
void shelves_replace(struct journal *journal, const struct pack_order *order,
                     struct parcel *parcel);
/* Needs the lock. Frees a parcel that nobody holds and no shelf has. */
void shelves_forget(struct journal *journal, struct parcel *parcel);
void shelves_encode(const struct shelves *shelves, struct buffer *out);
bool shelves_decode(struct journal *journal, struct bytes file, struct error *err);
void shelves_tick(struct journal *journal);
void shelves_free(struct journal *journal);

/* sweep.c */

void sweep_tick(struct journal *journal);
/* Has the store searched for objects that no shelf has: soon, and again for writes that land late.
 */
void sweep_want_survey(struct journal *journal);

/* cold.c: a reader's way through parcels. All but the last two block, and none needs the lock. */

struct cold_reader {
    struct parcel *parcel; /* open, or NULL */
    const struct parcel_item *items;
    size_t next;             /* the item after the one last stepped to */
    struct excerpt *excerpt; /* with the last payload */
    struct waymark reached;
};

/* Moves `query->after` close to the query's offset. */
bool cold_seek(struct journal *journal, struct journal_query *query, struct error *err);
/* Opens the next parcel if none is open, and steps through it, moving `query->after` along. With
 * JOURNAL_END the parcel stays open only if the query's limit is what stopped it. */
enum journal_status cold_next(struct journal *journal, struct cold_reader *reader,
                              struct journal_query *query, struct journal_place *out,
                              struct error *err);
bool cold_load(struct journal *journal, struct cold_reader *reader,
               const struct journal_query *query, struct journal_entry *out, struct error *err);
void cold_close(struct journal *journal, struct cold_reader *reader);
/* Needs the lock. As cold_seek, if a reader has lately stopped at that very offset. */
bool cold_recall(const struct journal *journal, struct journal_query *query);
/* Needs the lock. Frees what was read ahead before that time. */
void cold_forget(struct journal *journal, int64_t before_ms);
