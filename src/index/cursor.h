/* cursor.h: reads several runs as one, in order, giving the newest entry of each key. */
#pragma once

#include "index/run.h"

/* One run's share. It reads into its own buffer, since resident slices may go at any time. */
struct feed {
    const struct index_run *run;
    size_t number;      /* among the cursor's runs */
    size_t slice, line; /* what to read next */
    struct buffer entries;
    const uint8_t *next, *end;
};

struct cursor {
    struct feed *feeds; /* those with entries left, newest first */
    uint64_t *highs;    /* of each one's next entry */
    size_t count;
    size_t lines_per_read;
    uint64_t passed_count; /* entries, superseded ones included */
};

/* Starts above `after`, or for NULL at the lowest key. The runs are oldest first, and must outlast
 * the cursor, which needs freeing even after a failure. */
bool cursor_start(struct cursor *cursor, struct index_run *const *runs, size_t count,
                  const struct digest *after, size_t entries_per_read, struct error *err);
void cursor_free(struct cursor *cursor);

/* While `count` is not 0: copies the next entry, and says which run had it. */
bool cursor_next(struct cursor *cursor, uint8_t entry[ENTRY_BYTES], size_t *run_number,
                 struct error *err);
