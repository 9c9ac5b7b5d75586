/* tombstones.h: the sequence values of deleted keys, stored with the table so that a rebuilt index
 * has them too. Calls block; one thread at a time.
 *
 * A snapshot whose commit deleted keys under tarn.sequence names a file in its summary, as
 * "tarn.tombstones". One that emptied the table has "tarn.truncated", and ends all earlier ones.
 *
 * When snapshots expire, the metadata's member "tarn-tombstones" takes over their files. It bridges
 * each gap in the history, so that a walk from any snapshot that is left finds those of its
 * ancestors:
 *
 *   {"version": 1, "gaps": {"<id of an expired parent>": {
 *       "next": <id of the nearest ancestor that is left, or -1>,
 *       "files": [{"uri", "until", "bytes", "merged": <how many commits' it holds>}, ...]}}}
 *
 * TOMBSTONE FILE, version 1. Integers are little-endian. After the 8 bytes "TARNTMB1" come blocks:
 *
 *   offset  size  field
 *        0     4  CRC-32C of the N bytes
 *        4     4  N
 *        8     N  for each key: a varint of the second since 1970 from which it may be forgotten,
 *                 a varint size, and a packed row of the key and sequence columns or, after a
 *                 CHANGE_DEPART, of them all */
#pragma once

#include "iceberg/expiry.h"

#define SUMMARY_TOMBSTONES "tarn.tombstones"
#define SUMMARY_TOMBSTONES_UNTIL "tarn.tombstones-until" /* the latest second in the file */
#define MEMBER_TOMBSTONES "tarn-tombstones"
#define SUMMARY_TRUNCATED "tarn.truncated"

enum { TOMBSTONES_BYTES_SOFT_MAX = 128 << 20 }; /* a commit comes early at this size */

/* Those of the next commit. `{0}` has none. */
struct tombstones {
    struct upload *upload;
    struct buffer block;
    uint32_t until_s; /* the latest */
};

void tombstones_add(struct tombstones *tombstones, uint32_t until_s, struct bytes row);
/* Moves those added to disk. */
bool tombstones_flush(struct tombstones *tombstones, struct store *store, struct error *err);
void tombstones_free(struct tombstones *tombstones); /* leaves none */

typedef bool tombstone_visit(void *context, uint32_t until_s, struct bytes row, struct error *err);

/* Visits those in one file that last until `since_s` or longer. */
bool tombstones_read_file(struct store *store, const char *uri, uint32_t since_s,
                          tombstone_visit *visit, void *context, struct error *err);
/* The same for the current snapshot and its ancestors, the oldest first. */
bool tombstones_read(const struct metadata *metadata, struct store *store, uint32_t since_s,
                     tombstone_visit *visit, void *context, struct error *err);

/* Gives the value that MEMBER_TOMBSTONES needs after `expiry`, as a new one; NULL for
 * none. It merges files as it goes, and adds those that it stores to `written`. */
bool tombstones_bridge(const struct metadata *metadata, const struct expiry *expiry,
                       struct store *store, uint32_t since_s, struct object_list *written,
                       json_t **out, struct error *err);
/* Does that for an edit that has removed snapshots and left the member as it was, as the expiry of
 * another engine does. */
bool tombstones_follow_edit(const struct metadata *before, struct metadata *after,
                            struct store *store, uint32_t since_s, struct object_list *written,
                            struct error *err);
/* Adds every file that the table names, in a snapshot or that member. */
bool tombstones_list_files(const struct metadata *metadata, struct object_list *out,
                           struct error *err);
