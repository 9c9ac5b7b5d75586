/* archive.h: a topic's records as rows: those of its table, and those of its dead letters. Calls
 * block; one thread at a time. */
#pragma once

#include "catalog/settings.h"
#include "jobs/table_reader.h"

/* Offsets from `first` up to `end`. */
struct range {
    int32_t partition;
    int64_t first, end;
};

struct interval {
    int64_t low, high; /* both included */
};

/* A data file, by its manifest. */
struct file_bounds {
    struct interval partitions, offsets, times_ms;
    int64_t size_bytes;
    bool *is_empty; /* for each top-level column: it has only nulls */
};

/* One of the two tables. */
struct fonds {
    bool holds_letters;
    /* Of the record's place in its topic, in `reader.schema`. */
    const struct field *partition, *offset;
    const struct field *kafka;
    struct table_reader reader;
    struct file_bounds *bounds; /* for each of `reader.source.files` */
};

enum { FONDS_MAX = 2 };

struct archive {
    const struct job_site *site;
    json_t *order;
    struct settings settings;
    struct range *ranges;
    size_t range_count;
    struct fonds fonds[FONDS_MAX];
    size_t fonds_count;
    struct arena arena;
};

/* Reads an order. Close the archive after a failure too. */
bool archive_open(struct archive *archive, const struct job_site *site, struct bytes order,
                  struct error *err);

typedef bool archive_filter(void *context, const struct file_bounds *bounds);
/* Fills `fonds` with the files that tarn wrote from records, and that `wants` takes. */
bool archive_plan(struct archive *archive, archive_filter *wants, void *context, struct error *err);
/* Sends the answer, which it takes. */
bool archive_answer(const struct archive *archive, json_t *answer, struct error *err);
void archive_close(struct archive *archive);

/* Whether the file may have records of the range. */
static inline bool range_meets(const struct range *range, const struct file_bounds *file)
{
    return file->partitions.low <= range->partition && range->partition <= file->partitions.high &&
           file->offsets.low < range->end && file->offsets.high >= range->first;
}
