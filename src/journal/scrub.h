/* scrub.h: reads and rewrites a topic's entries where they lie, needed or not, so that no copy of
 * one is passed over. An entry keeps its size, and so every position stays as it is. Call on the
 * loop unless a comment says otherwise. */
#pragma once

#include "journal/journal.h"

/* Entries move only from segments to parcels. So whoever goes through the segments first, and then
 * through the parcels, meets every one. */
struct sifting {
    uint64_t topic_id;
    struct position after, until; /* entries that end after the one, and not after the other */
    bool is_offloaded;            /* in parcels, and otherwise in segments */
};

/* Blocks; any thread. Visits some entries, and moves `after` past them: to `until` at the end. */
bool journal_sift(struct journal *journal, struct sifting *sifting, size_t bytes_wanted,
                  void (*visit)(void *context, const struct journal_entry *entry), void *context,
                  struct error *err);

/* Embed one. Its callbacks but `done` run off the loop. */
struct scrubbing {
    struct sifting range;
    bool (*may_change)(struct scrubbing *scrubbing, const struct journal_key *key);
    /* Changes `payload` in place, or leaves `*has_changed` alone. */
    bool (*change)(struct scrubbing *scrubbing, const struct journal_entry *entry, uint8_t *payload,
                   bool *has_changed, struct error *err);
    void (*done)(struct scrubbing *scrubbing, const struct error *err);
    uint8_t changed_version; /* that a changed entry gets */
};

/* Puts a changed copy in place of the range's next segment or parcel, and moves `after` past that.
 * The old one goes after the next checkpoint. One runs at a time. A segment must be sealed as of a
 * durable checkpoint. Parcels must stay on their shelf, and none be merged, meanwhile. */
void journal_scrub(struct journal *journal, struct scrubbing *scrubbing);

/* Names the pack of segments that is running, which may have read the old bytes; or 0. */
uint64_t journal_running_pack(const struct journal *journal);
/* Has the store searched for parcels that a crash has left. */
void journal_seek_strays(struct journal *journal);
/* Whether that is done, and the topic's dropped parcels have been deleted. */
bool journal_is_swept(const struct journal *journal, uint64_t topic_id);
/* Blocks; any thread. Deletes torn tails, and makes all deletions in the folder durable. */
bool journal_remove_scraps(struct journal *journal, struct error *err);
