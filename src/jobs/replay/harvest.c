#include "jobs/replay/harvest.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "records/batch.h"

enum {
    BATCH_BYTES = 128 << 10,
    WRITE_BYTES = 512 << 10,
    BATCH_OFFSETS_MAX = 1 << 30,
    FIRST_REVIEW_SHARES = 32, /* of the budget */
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    PREFETCH_GRAINS = 8,
    PREFETCH_BYTES = 512,
    CACHE_LINE_BYTES = 64,
    HUGE_PAGE_BYTES = 2 << 20,
};

#define AIM_SHARE 0.9 /* of the budget, when the ranges must get shorter */

struct grain {
    int64_t offset, time_ms;
    uint32_t start, size; /* in the bodies */
};

enum { GRAIN_BYTES = 2 * sizeof(struct grain) }; /* with its copy in a sort */

/* The last harvest's memory. Fresh pages would cost a fifth of a job. */
static struct buffer spare_bodies;

/* In huge pages where the system has them, since a sorted run's records are fetched from all over
 * it. Only what is written becomes resident. */
static struct buffer make_bodies(size_t bytes)
{
    size_t size = roundup(bytes + HUGE_PAGE_BYTES, HUGE_PAGE_BYTES);
    struct buffer bodies = {mem_aligned(HUGE_PAGE_BYTES, size), 0, size - BUFFER_SLACK_BYTES};
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    madvise(bodies.data, size, MADV_HUGEPAGE);
    return bodies;
}

void harvest_init(struct harvest *harvest, struct range *ranges, size_t count, size_t bytes_max)
{
    *harvest = (struct harvest){.sheaves = mem_zalloc(count, sizeof *harvest->sheaves),
                                .sheaf_count = count,
                                .bytes_max = MIN(bytes_max, INT32_MAX)};
    harvest->bodies = spare_bodies.data ? spare_bodies : make_bodies(harvest->bytes_max);
    spare_bodies = (struct buffer){0};
    harvest->review_bytes = harvest->bytes_max / FIRST_REVIEW_SHARES;
    for (size_t i = 0; i < count; i++)
        harvest->partition_count = MAX(harvest->partition_count, (size_t)ranges[i].partition + 1);
    harvest->by_partition = mem_zalloc(harvest->partition_count, sizeof(struct sheaf *));
    for (size_t i = 0; i < count; i++) {
        harvest->sheaves[i] = (struct sheaf){&ranges[i], .lowest = INT64_MAX, .highest = -1};
        harvest->by_partition[ranges[i].partition] = &harvest->sheaves[i];
    }
}

void harvest_free(struct harvest *harvest)
{
    for (size_t i = 0; i < harvest->sheaf_count; i++)
        free(harvest->sheaves[i].grains);
    free(harvest->sheaves);
    free(harvest->by_partition);
    if (harvest->bodies.data) {
        spare_bodies = harvest->bodies;
        spare_bodies.size = 0;
    }
}

/* ---- The budget ---- */

static size_t used_bytes(const struct harvest *harvest)
{
    return harvest->bodies.size + harvest->grain_count * GRAIN_BYTES;
}

/* Keeps that share of its offsets, and returns the bytes of the others' records. */
static size_t shorten(struct sheaf *sheaf, double share, bool is_first)
{
    if (sheaf->count == 0)
        return 0;
    int64_t end = sheaf->lowest + (int64_t)((double)(sheaf->highest - sheaf->lowest) * share);
    sheaf->range->end = MIN(sheaf->range->end, MAX(end, sheaf->lowest + is_first));
    size_t kept = 0;
    size_t freed_bytes = 0;
    sheaf->highest = -1;
    for (size_t i = 0; i < sheaf->count; i++) {
        struct grain grain = sheaf->grains[i];
        if (grain.offset >= sheaf->range->end) {
            freed_bytes += grain.size + GRAIN_BYTES;
            continue;
        }
        sheaf->grains[kept++] = grain;
        sheaf->highest = MAX(sheaf->highest, grain.offset);
    }
    sheaf->count = kept;
    return freed_bytes;
}

static int compare_starts(const void *a, const void *b)
{
    uint32_t x = (*(struct grain *const *)a)->start;
    uint32_t y = (*(struct grain *const *)b)->start;
    return (x > y) - (x < y);
}

static void close_holes(struct harvest *harvest)
{
    struct grain **all = mem_resize(NULL, harvest->grain_count, sizeof(struct grain *));
    size_t count = 0;
    for (size_t s = 0; s < harvest->sheaf_count; s++)
        for (size_t i = 0; i < harvest->sheaves[s].count; i++)
            all[count++] = &harvest->sheaves[s].grains[i];
    if (harvest->sheaf_count > 1)
        qsort(all, count, sizeof(struct grain *), compare_starts);
    struct buffer *bodies = &harvest->bodies;
    bodies->size = 0;
    for (size_t i = 0; i < count; bodies->size += all[i++]->size) {
        memmove(bodies->data + bodies->size, bodies->data + all[i]->start, all[i]->size);
        all[i]->start = (uint32_t)bodies->size;
    }
    harvest->grain_count = count;
    free(all);
}

static void shrink_to(struct harvest *harvest, double bytes)
{
    size_t used = used_bytes(harvest);
    for (size_t freed = 1; freed > 0 && (double)used > bytes; used -= freed) {
        freed = 0;
        for (size_t i = 0; i < harvest->sheaf_count; i++)
            freed += shorten(&harvest->sheaves[i], bytes / (double)used, i == 0);
    }
    close_holes(harvest);
}

/* How much has come of the records among the offsets so far. Each measure can only be too low: the
 * first where offsets have gaps, and the second where rows are partly in order. */
static double share_come(const struct harvest *harvest)
{
    double offsets = 0;
    bool is_shuffled = false;
    for (size_t i = 0; i < harvest->sheaf_count; i++) {
        const struct sheaf *sheaf = &harvest->sheaves[i];
        offsets += sheaf->count > 0 ? (double)(sheaf->highest - sheaf->lowest) + 1 : 0;
        is_shuffled |= sheaf->is_shuffled;
    }
    double density = (double)harvest->grain_count / offsets;
    return is_shuffled ? MIN(MAX(density, harvest->share_read), 1) : 1;
}

/* A sorted run fills all its offsets evenly. So it shows early how many will fit, and few records
 * are made only to be thrown away. */
static void review(struct harvest *harvest)
{
    double allowed = (double)harvest->bytes_max * share_come(harvest);
    if ((double)used_bytes(harvest) > allowed)
        shrink_to(harvest, AIM_SHARE * allowed);
    harvest->is_reviewed = true;
    harvest->review_bytes =
        MIN(MAX(harvest->review_bytes, 2 * used_bytes(harvest)), harvest->bytes_max);
}

void harvest_add(struct harvest *harvest, struct sheaf *sheaf, int64_t offset, int64_t time_ms,
                 size_t start)
{
    *ARRAY_PUSH(sheaf->grains, sheaf->count) =
        (struct grain){offset, time_ms, (uint32_t)start, (uint32_t)(harvest->bodies.size - start)};
    harvest->grain_count++;
    sheaf->is_shuffled |= offset < sheaf->highest;
    sheaf->lowest = MIN(sheaf->lowest, offset);
    sheaf->highest = MAX(sheaf->highest, offset);
    if (UNLIKELY(used_bytes(harvest) > harvest->review_bytes))
        review(harvest);
}

/* ---- Batches ---- */

struct writing {
    const struct harvest *harvest;
    struct io *io;
    struct io_file *file;
    uint64_t file_bytes;
    bool is_append_time;
    struct buffer out;
};

static bool flush(struct writing *writing, struct error *err)
{
    struct bytes data = buffer_bytes(&writing->out);
    writing->out.size = 0;
    writing->file_bytes += data.size;
    return writing->io->write(writing->io, writing->file, writing->file_bytes - data.size, data,
                              err);
}

/* By the digits of their offsets, the lowest first. */
static void sort_grains(struct sheaf *sheaf)
{
    struct grain *spare = mem_resize(NULL, sheaf->count, sizeof *spare);
    uint64_t spread = (uint64_t)(sheaf->highest - sheaf->lowest);
    for (unsigned shift = 0; shift < 64 && spread >> shift > 0; shift += DIGIT_BITS) {
        struct grain *grains = sheaf->grains;
        uint32_t starts[DIGITS + 1] = {0};
        for (size_t i = 0; i < sheaf->count; i++)
            starts[((uint64_t)(grains[i].offset - sheaf->lowest) >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < sheaf->count; i++)
            spare[starts[((uint64_t)(grains[i].offset - sheaf->lowest) >> shift) % DIGITS]++] =
                grains[i];
        sheaf->grains = spare;
        spare = grains;
    }
    free(spare);
}

/* The bodies of sorted rows lie all over the memory. */
static void prefetch_body(const struct harvest *harvest, const struct grain *grain)
{
    for (size_t at = 0; at < MIN(grain->size, PREFETCH_BYTES) + CACHE_LINE_BYTES;
         at += CACHE_LINE_BYTES)
        __builtin_prefetch(harvest->bodies.data + grain->start + MIN(at, grain->size));
}

/* Takes records from `*next` on, and returns the offset after the last. A gap belongs to the batch
 * that follows it. */
static int64_t add_records(struct writing *writing, const struct sheaf *sheaf, int64_t base,
                           size_t *next)
{
    struct batch_builder batch = batch_begin(&writing->out);
    int64_t end = base;
    for (; *next < sheaf->count; ++*next) {
        const struct grain *grain = &sheaf->grains[*next];
        if (*next + PREFETCH_GRAINS < sheaf->count)
            prefetch_body(writing->harvest, grain + PREFETCH_GRAINS);
        if (grain->offset < end)
            continue;
        if (batch.record_count > 0 &&
            (writing->out.size - batch.start + grain->size > BATCH_BYTES ||
             grain->offset - base >= BATCH_OFFSETS_MAX ||
             (writing->is_append_time && grain->time_ms != batch.base_timestamp_ms)))
            break;
        batch_add_body(&batch, (int32_t)(grain->offset - base), grain->time_ms,
                       bytes_make(writing->harvest->bodies.data + grain->start, grain->size));
        end = grain->offset + 1;
    }
    batch.flags = writing->is_append_time ? BATCH_LOG_APPEND_TIME : 0;
    batch_finish_range(&batch, base, end);
    return end;
}

/* Where no record follows, a marker moves consumers on: librdkafka would take an empty batch for
 * one that is too large to fetch. */
static int64_t add_batch(struct writing *writing, const struct sheaf *sheaf, int64_t base,
                         size_t *next, json_t *answer)
{
    size_t start = writing->out.size;
    int64_t end = *next < sheaf->count ? sheaf->grains[*next].offset : sheaf->range->end;
    if (*next < sheaf->count && end - base < BATCH_OFFSETS_MAX) {
        end = add_records(writing, sheaf, base, next);
    } else {
        batch_make_marker(&writing->out, -1, -1, true, -1);
        batch_assign(writing->out.data + start, end - 1, -1);
    }
    json_array_append_new(
        answer, json_pack("[II]", (json_int_t)end, (json_int_t)(writing->out.size - start)));
    return end;
}

static bool write_sheaves(struct writing *writing, json_t *answer, struct error *err)
{
    for (size_t i = 0; i < writing->harvest->sheaf_count; i++) {
        struct sheaf *sheaf = &writing->harvest->sheaves[i];
        json_t *batches = json_array();
        json_array_append_new(answer, batches);
        if (sheaf->is_shuffled && sheaf->count > 0)
            sort_grains(sheaf);
        size_t next = 0;
        for (int64_t base = sheaf->range->first; base < sheaf->range->end;) {
            base = add_batch(writing, sheaf, base, &next, batches);
            TRY(writing->out.size < WRITE_BYTES || flush(writing, err));
        }
    }
    return flush(writing, err);
}

bool harvest_write(struct harvest *harvest, struct io *io, const char *path, bool is_append_time,
                   json_t **out, struct error *err)
{
    struct writing writing = {harvest, io, .is_append_time = is_append_time};
    TRY(io->open(io, path, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &writing.file, err));
    json_t *answer = json_array();
    bool ok = write_sheaves(&writing, answer, err);
    io->close(io, writing.file);
    buffer_free(&writing.out);
    if (ok)
        *out = answer;
    else
        json_decref(answer);
    return ok;
}
