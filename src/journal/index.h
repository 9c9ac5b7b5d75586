/* index.h: where each topic's entries lie in one segment. One thread at a time.
 *
 * INDEX FILE, version 1, in an envelope (format.h) with the magic "TRNI":
 *   the segment's start (8), end (8) and salt (4), then for each topic its id (8), a count (4) and
 *   that many items in journal order: offset in the file (4), size (4), key (32).
 *
 * The file is a cache. It is not synced, and is rebuilt from the segment if missing or damaged. */
#pragma once

#include "base/map.h"
#include "journal/journal.h"

struct index_item {
    uint32_t offset, size;
    struct journal_key key;
};

struct index_run {
    uint64_t topic_id;
    struct index_item *items;
    size_t count;
};

struct index {
    struct map runs; /* by topic id */
    size_t item_count;
};

/* What names one segment's contents. */
struct segment_id {
    uint64_t start, end;
    uint32_t salt;
};

struct index *index_new(void);
void index_free(struct index *index); /* takes NULL */
void segment_index_add(struct index *index, uint64_t segment_start,
                       const struct journal_entry *entry);
/* Empty if the topic has no entry. */
struct index_run segment_index_find(const struct index *index, uint64_t topic_id);
size_t index_memory_bytes(const struct index *index);

void index_encode(const struct index *index, struct segment_id id, struct buffer *out);
/* NULL unless the file is intact and made for this very segment. */
struct index *index_decode(struct bytes file, struct segment_id id);

/* A Bloom filter of an index's topics and partitions, which stays in memory when the index goes. */
enum { FILTER_BYTES_MAX = 1024 };
struct filter {
    uint8_t *bits;
    size_t size;
};

struct filter filter_build(const struct index *index);
/* Also takes JOURNAL_ANY_PARTITION. */
bool filter_may_hold(struct filter filter, uint64_t topic_id, int32_t partition);
