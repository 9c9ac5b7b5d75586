/* ferry.h: puts objects into another store, many at a time, and knows which are there already.
 * Calls block; one thread at a time. */
#pragma once

#include "base/map.h"
#include "storage/store.h"

/* ERROR_CONFLICT if a mount or a link makes one of store_areas the same in both stores. It finds
 * out by putting a file into the first for a moment. */
bool ferry_check_distinct(struct store *written, struct store *read, struct error *err);

struct ferry_counts {
    int64_t copied;    /* files, as they were */
    int64_t rewritten; /* files, with new paths in them */
    int64_t present;   /* files that an earlier move left at the destination */
    int64_t bytes;     /* of the first two kinds */
};

/* Set the first members, and zero the rest. A dry run may have one store at both ends. */
struct ferry {
    struct store *from;
    struct store *to;
    bool is_dry_run;
    void (*progress)(const struct ferry_counts *counts); /* or NULL */

    struct ferry_counts counts;
    struct map present; /* sizes, by store_name */
    struct upload **uploads;
    char **uris;
    size_t waiting_count;
    uint64_t waiting_bytes;
};

/* Lists the destination. Call it first. */
bool ferry_survey(struct ferry *ferry, struct error *err);

/* What these two are given is stored by the next ferry_flush at the latest. */
/* Passes over an object that is there with the same bytes, or in a dry run the same size.
 * ERROR_NOT_FOUND. */
bool ferry_copy(struct ferry *ferry, const char *from, const char *to, struct error *err);
bool ferry_put(struct ferry *ferry, const char *to, struct bytes data, struct error *err);
/* Makes all of it durable. */
bool ferry_flush(struct ferry *ferry, struct error *err);
void ferry_free(struct ferry *ferry);
