/* parcel.h: the bytes of a parcel. Integers are little-endian. Any thread.
 *
 * PARCEL, version 1, named TOPIC_ID/START-TAG.log with 16 hex digits for each of the last two.
 *   the entries, each as it was in its segment (format.h), so with its own checksum
 *   the index, in an envelope (format.h) with the magic "TRNO": the topic's id (8), then for each
 *     entry in journal order its position (8), offset (4), size (4), time of append (8), key (32)
 *   the size of that envelope (4)
 *
 * The entries come in stripes, each the next few MiB in journal order, sorted by partition. So a
 * table reads a stripe in one request, and a consumer reads one range of each. */
#pragma once

#include "base/wire.h"
#include "journal/offload.h"

struct store;

/* The caller frees it. */
char *parcel_uri(const struct store *store, const struct parcel *parcel);
/* From the end of a URI: fills the topic, start and tag. False if it is no parcel's. */
bool parcel_parse_uri(const char *uri, struct parcel *out);
/* ERROR_CORRUPT, with the object, the offset and the remedy. */
bool parcel_damaged(const struct store *store, const struct parcel *parcel, uint64_t offset,
                    struct error *err);
/* Adds the remedy to a failure to read it. One that is not found counts as damaged. */
bool parcel_unreadable(const struct store *store, const struct parcel *parcel, struct error *err);

/* Also takes JOURNAL_ANY_PARTITION. */
bool parcel_may_hold(const struct parcel *parcel, int32_t partition);
/* Counts its next entry in the summary. */
void parcel_note(struct parcel *parcel, const struct parcel_item *item);

/* All that follows the entries. */
void parcel_encode_index(const struct parcel *parcel, const struct parcel_item *items,
                         struct buffer *out);
/* Blocks. The caller frees `*out`. */
bool parcel_load_index(struct store *store, const struct parcel *parcel, struct parcel_item **out,
                       struct error *err);

/* SUMMARY: tag, start, end (8 each), size, count of entries (4 each), first and last time of
 * append, greatest key time (8 each), mask of partitions (32). */
void parcel_encode_summary(const struct parcel *parcel, struct buffer *out);
struct parcel *parcel_decode_summary(uint64_t topic_id, struct wire *wire);
