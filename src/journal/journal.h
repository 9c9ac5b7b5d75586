/* journal.h: the node's one append-only log. docs/journal.md describes its files.
 *
 * Call on the loop unless a comment says otherwise. Readers and hooks see only durable entries. */
#pragma once

#include "base/executor.h"
#include "base/position.h"

struct journal;
struct store;

enum {
    JOURNAL_ENTRY_HEADER_BYTES = 64,
    JOURNAL_APPEND_BYTES_MAX = 80 << 20, /* entry headers included */
    JOURNAL_SEGMENT_BYTES_MAX = 1 << 30,
    JOURNAL_SEGMENT_ENTRIES_MAX = 32768, /* indexed ones: bounds the index that is in memory */
};

/* What the index knows of an entry. */
struct journal_key {
    int32_t partition; /* -1 for an event of the whole topic */
    uint32_t last_offset_delta;
    int64_t base_offset;
    int64_t time_ms;
    uint64_t total_bytes; /* of the partition over its life, this entry included */
};

static inline int64_t journal_key_next_offset(const struct journal_key *key)
{
    return key->base_offset + key->last_offset_delta + 1;
}

struct journal_entry {
    uint8_t type, version; /* the caller's */
    uint32_t epoch;        /* the owner's */
    int64_t append_ms;
    uint64_t topic_id; /* 0 keeps the entry out of the index */
    struct journal_key key;
    struct bytes payload;
    struct position end; /* set by the journal */
};

static inline struct position journal_entry_start(const struct journal_entry *entry)
{
    return (struct position){entry->end.opaque - entry->payload.size - JOURNAL_ENTRY_HEADER_BYTES};
}

struct journal_hooks {
    void *context;
    /* While opening: the state that the last checkpoint stored, if there is one. */
    bool (*restore)(void *context, struct bytes state, struct error *err);
    /* Each entry after that, once durable and in order: in replay, and then as appends complete. */
    bool (*apply)(void *context, const struct journal_entry *entry, struct error *err);
    /* A sync's entries have been applied, and its appends are about to complete. */
    void (*synced)(void *context);
    /* Every unfinished append is about to fail. */
    void (*rolled_back)(void *context);
    /* The journal can no longer tell what is durable, and takes no more appends. Runs once. */
    void (*failed)(void *context, const struct error *err);
};

struct journal_options {
    const char *folder;
    uint64_t segment_bytes;
    size_t cache_bytes;
    struct journal_hooks hooks;
    struct store *store; /* for offload.h; or NULL */
};

/* Blocks. Recovers, and replays through the hooks. ERROR_CORRUPT names a file and an offset. */
bool journal_open(const struct runtime *runtime, const struct journal_options *options,
                  struct journal **out, struct error *err);
/* Once the executors are idle and all readers closed. */
void journal_close(struct journal *journal);
void journal_tick(struct journal *journal);

struct journal_usage {
    struct position end;    /* of what is durable */
    uint64_t pending_bytes; /* waiting for a sync */
    uint64_t disk_bytes;    /* of all segments */
    uint64_t kept_bytes;    /* of those that have not been discarded */
    uint64_t free_bytes;    /* on the disk, as of the last sync or second */
    uint64_t sync_count;
    uint64_t disk_read_bytes;
};

struct journal_usage journal_usage(struct journal *journal);

/* ---- Appending: journal_begin, journal_add for each entry, then journal_commit ---- */

/* Embed one and set `done`, whose `err` is NULL on success. ERROR_UNAVAILABLE leaves the append's
 * fate unknown; after any other error none of it is stored. Appends complete in order. */
struct journal_append {
    void (*done)(struct journal_append *append, const struct error *err);
    struct position end; /* just after its last entry */
    struct journal_append *next;
};

/* After every entry that has been committed, durable or not, and before every later one. */
struct position journal_accepted_end(const struct journal *journal);
/* Makes room for at most so many entries and bytes of payload. False if the journal has failed. */
bool journal_begin(struct journal *journal, size_t entry_count, size_t payload_bytes,
                   struct error *err);
/* Reads only the size of `entry->payload`, and gives the place for the caller to fill. */
uint8_t *journal_add(struct journal *journal, const struct journal_entry *entry);
/* After journal_add: from this entry on, its segment is written and read through the page cache. */
void journal_keep_cached(struct journal *journal);
/* Stores the added entries, all or none. With none, even without journal_begin, it just shares the
 * fate of the appends before it. */
void journal_commit(struct journal *journal, struct journal_append *append);
/* If the last entries are durable but no later frame says so, adds an empty one. Then as above. */
void journal_confirm(struct journal *journal, struct journal_append *append);

/* ---- Segments and checkpoints ---- */

struct journal_segment {
    struct position start, end;
    int64_t first_ms, last_ms; /* when its first and last indexed entries came; 0 with none */
};

/* In order. The last is the active one, and the others are sealed. */
size_t journal_segment_count(const struct journal *journal);
struct journal_segment journal_segment_at(const struct journal *journal, size_t index);
/* Seals the active segment soon. */
void journal_roll(struct journal *journal);
/* Whether that segment is still there. */
bool journal_has_segment(const struct journal *journal, struct position start);
/* Hides a sealed segment from readers. Its files go after the next checkpoint. */
void journal_discard(struct journal *journal, struct position start);

/* Stores `state`, which must reflect exactly the entries applied so far, and takes the buffer.
 * One at a time. `done` gets NULL on success. */
void journal_checkpoint(struct journal *journal, struct buffer *state,
                        void (*done)(void *context, const struct error *err), void *context);

/* Where an indexed entry lies. */
struct journal_place {
    uint64_t topic_id;
    struct journal_key key;
    struct position start, end;
};

/* Blocks; any thread. Gives the last entry of each partition in a segment, to be freed. */
bool journal_last_places(struct journal *journal, struct position segment_start,
                         struct journal_place **out, size_t *count, struct error *err);

/* ---- Reading: any thread, one at a time for each reader ---- */

enum { JOURNAL_ANY_PARTITION = -2 };

/* How far a reader may go for an entry. */
enum journal_reach { JOURNAL_REACH_MEMORY, JOURNAL_REACH_DISK, JOURNAL_REACH_STORE };

struct journal_query {
    uint64_t topic_id;
    int32_t partition;
    struct position after; /* entries that end after this */
    struct position limit; /* and not after this */
    int64_t offset_min;    /* that reach this offset */
    int64_t time_min_ms;   /* and this time */
    size_t read_ahead_bytes;
    enum journal_reach reach;
};

/* Matches all of a topic, wherever it is. */
struct journal_query journal_query_all(uint64_t topic_id);

enum journal_status {
    JOURNAL_OK,
    JOURNAL_END,
    JOURNAL_WOULD_BLOCK, /* it needs the disk, which the query forbids */
    JOURNAL_OFFLOADED,   /* it needs the store, likewise */
    JOURNAL_FAILED,
};

struct journal_reader;
struct chunk;

struct journal_reader *journal_reader_open(struct journal *journal,
                                           const struct journal_query *query);
void journal_reader_close(struct journal_reader *reader);
void journal_reader_set_limit(struct journal_reader *reader, struct position limit);
/* Every match that ends at or before this has been stepped to. */
struct position journal_reader_position(const struct journal_reader *reader);
/* Before the first step: skips to the query's partition and offset in logarithmic time, or at once
 * if `hint` is in the same segment. */
enum journal_status journal_reader_seek(struct journal_reader *reader, struct position hint,
                                        struct error *err);
/* Steps to the next match, using only the index. */
enum journal_status journal_reader_next(struct journal_reader *reader, struct journal_place *out,
                                        struct error *err);
/* Gives the entry last stepped to. Its payload lasts until the next load, and 64 readable bytes
 * follow it. What comes from the disk or the store has passed its checksum. */
enum journal_status journal_reader_load(struct journal_reader *reader, struct journal_entry *out,
                                        struct error *err);
/* Keeps the last loaded payload until journal_unpin. NULL if it cannot: copy it. */
struct chunk *journal_reader_pin(struct journal_reader *reader);
void journal_unpin(struct journal *journal, struct chunk *chunk);
