/* stash.h: a view's state, as values by id. They live in a keyed table, which the node looks up,
 * and those in use are also held here. Calls block.
 *
 * The table has the binary columns "id", its key, and "value". */
#pragma once

#include "base/map.h"
#include "jobs/flow/lookup.h"
#include "jobs/flow/sink.h"

/* Stays where it is until stash_trim. */
struct stash_item {
    struct buffer value; /* empty if there is none; call stash_change after changing it */

    struct bytes id;
    size_t counted_bytes;
    bool is_loaded;
    bool is_stored;  /* the table has it */
    bool is_changed; /* since the last commit */
    bool is_used;    /* since stash_trim last came by */
};

/* `{0}` is an empty one with no table, that holds all it is given. */
struct stash {
    size_t held_bytes;
    size_t changed_bytes; /* which cannot go before a commit */
    uint64_t fetched_count;
    uint64_t written_count;

    struct map items;
    size_t hand;   /* where stash_trim goes on */
    bool has_more; /* whether the table may have values that are not held */
    struct stash_item **wanted;
    size_t wanted_count;
    struct stash_item **changed;
    size_t changed_count;
    struct sink *sink;
    struct sink_target *target;
    struct flow_lookup lookup;
    struct rows ids;
};

/* A new schema and new settings for the table. */
struct schema *stash_schema(void);
json_t *stash_settings(void);

/* `topic` must outlive the stash. Close it after a failure too. */
bool stash_open(struct stash *stash, struct client *client, struct sink *sink, const char *topic,
                bool is_empty, struct error *err);
void stash_close(struct stash *stash);

/* The item with this id. Unless `is_loaded`, it has its value after the next stash_fetch. */
struct stash_item *stash_want(struct stash *stash, struct bytes id);
/* Loads all that are wanted, together. */
bool stash_fetch(struct stash *stash, struct error *err);
/* The item with an id that has never been used. */
struct stash_item *stash_create(struct stash *stash, struct bytes id);
void stash_change(struct stash *stash, struct stash_item *item);

/* Adds the changes to the sink. The next call must come after their commit. */
bool stash_write(struct stash *stash, struct error *err);
/* Lets go of unchanged items, those least used first, until it holds `bytes_max` or no more can go.
 */
void stash_trim(struct stash *stash, size_t bytes_max);

/* The failure for state that cannot be right. False. */
bool stash_fail(struct error *err);
