/* run.h: a sorted set of entries that never changes, and the row parts that they point into. */
#pragma once

#include "index/files.h"
#include "index/layout.h"
#include "index/part.h"

/* The two halves of a slice, each of which may be in memory. */
enum section { SECTION_GUIDE, SECTION_ENTRIES, SECTION_COUNT };

struct slice {
    struct digest last;
    struct spread lines;
    uint8_t *resident[SECTION_COUNT]; /* or NULL */
    uint32_t count;
    uint32_t disk_reads; /* of entries, since they were last resident */
};

struct row_part {
    struct part *part;   /* NULL if the run has no row in it */
    uint64_t used_bytes; /* by this run's entries */
};

struct index_run {
    struct home *home;
    struct index_run *next; /* in the home */
    unsigned holders;

    uint64_t count;
    uint64_t planned_count; /* while it is written, the most that it may get */
    struct part *keys;
    struct slice *slices;
    size_t slice_count;
    struct spread ranks; /* guesses an entry's number from its digest */
    size_t resident_count[SECTION_COUNT];
    struct file_set files; /* that its entries name */

    struct row_part *rows;
    size_t row_part_count;
};

/* Runs, oldest first, each of them held. `{0}` is empty. */
struct run_list {
    struct index_run **runs;
    size_t count;
};

/* An empty one, which takes over `keys`. */
struct index_run *run_new(struct part *keys, uint64_t planned_count);
struct index_run *run_hold(struct index_run *run);
void run_release(struct index_run *run); /* takes NULL */

struct run_list run_list_copy(const struct run_list *list);
void run_list_free(struct run_list *list);
/* The run's position, or the list's count if it is not there. */
size_t run_list_find(const struct run_list *list, const struct index_run *run);

/* The slice that would come next, and adding it. */
struct slice run_next_slice(const struct index_run *run, struct digest last, size_t count);
void run_add_slice(struct index_run *run, struct slice slice);
/* Gives a stored run its slices: `planned_count` entries in all. */
bool run_load(struct index_run *run, struct error *err);

/* For loops over all parts: number 0 is the keys', up to `row_part_count` the rows'. May be NULL.
 */
static inline struct part *run_part(const struct index_run *run, size_t number)
{
    return number == 0 ? run->keys : run->rows[number - 1].part;
}

static inline size_t slice_lines(const struct slice *slice)
{
    return (slice->count + LINE_ENTRIES - 1) / LINE_ENTRIES;
}

static inline size_t slice_bytes(const struct slice *slice, enum section section)
{
    return section == SECTION_GUIDE ? slice_lines(slice) * LINE_BYTES
                                    : (size_t)slice->count * ENTRY_BYTES;
}

static inline uint64_t run_offset(const struct index_run *run, const struct slice *slice,
                                  enum section section)
{
    return (uint64_t)(slice - run->slices) * SLICE_BYTES +
           (section == SECTION_GUIDE ? 0 : slice_bytes(slice, SECTION_GUIDE));
}

/* The only slice that can hold `key`, or NULL if it is past the end. */
static inline struct slice *run_slice_for(const struct index_run *run, struct digest key)
{
    if (UNLIKELY(digest_before(run->slices[run->slice_count - 1].last, key)))
        return NULL;
    struct slice *slice = &run->slices[spread_bin(run->ranks, key.high) / SLICE_ENTRIES];
    while (digest_before(slice->last, key))
        slice++;
    while (UNLIKELY(key.high <= slice->lines.base) && slice > run->slices &&
           !digest_before(slice[-1].last, key))
        slice--;
    return slice;
}

uint32_t run_line_checksum(const struct index_run *run, size_t slice_number, size_t line_number,
                           const uint8_t *line);
/* Check `count` lines from number `first`, and the entries of such lines, as read from disk. */
bool run_check_lines(const struct index_run *run, const struct slice *slice, size_t first,
                     size_t count, const uint8_t *lines, struct error *err);
bool run_check_entries(const struct index_run *run, const uint8_t *lines, size_t count,
                       const uint8_t *entries, struct error *err);
/* Copy the same from memory, or read and check them. */
bool run_read_lines(const struct index_run *run, const struct slice *slice, size_t first,
                    size_t count, uint8_t *out, struct error *err);
bool run_read_entries(const struct index_run *run, const struct slice *slice, const uint8_t *lines,
                      size_t count, uint8_t *out, struct error *err);

/* The size of the entries of `count` lines, at least one. */
static inline size_t lines_entry_bytes(const uint8_t *lines, size_t count)
{
    const uint8_t *last = lines + (count - 1) * LINE_BYTES;
    return (line_first(last) + line_count(last) - line_first(lines)) * ENTRY_BYTES;
}
