#include "jobs/replay/spans.h"

#include <stdlib.h>

#include "base/memory.h"

/* A file that goes soon never reaches the disk, and so does not slow the journal's syncs. */
enum { SPENT_KEPT_MS = 2000, UNUSED_KEPT_MS = 30000, BALES_MAX = 1024 };

static int64_t now_ms(const struct spans *spans)
{
    return spans->runtime->io->steady_ms(spans->runtime->io);
}

static void remove_file(struct call *call)
{
    struct bale *bale = CONTAINER_OF(call, struct bale, removal);
    struct error ignored; /* The folder is emptied at the next start. */
    bale->io->remove(bale->io, bale->path, &ignored);
}

static void free_bale(struct call *call)
{
    struct bale *bale = CONTAINER_OF(call, struct bale, removal);
    for (size_t i = 0; i < bale->span_count; i++)
        free(bale->spans[i].batches);
    free(bale->spans);
    free(bale->path);
    free(bale);
}

static void add_span(struct bale *bale, struct history_range range, const json_t *batches)
{
    struct span span = {bale, range.partition, range.first,
                        .batch_count = json_array_size(batches)};
    if (span.batch_count == 0)
        return;
    span.batches = mem_resize(NULL, span.batch_count, sizeof *span.batches);
    for (size_t i = 0; i < span.batch_count; i++) {
        const json_t *batch = json_array_get(batches, i);
        span.end = json_integer_value(json_array_get(batch, 0));
        span.batches[i] = (struct history_batch){
            span.end, bale->size_bytes, (uint32_t)json_integer_value(json_array_get(batch, 1))};
        bale->size_bytes += span.batches[i].size;
    }
    *ARRAY_PUSH(bale->spans, bale->span_count) = span;
}

static int compare_partitions(const void *a, const void *b)
{
    return ((const struct span *)a)->partition - ((const struct span *)b)->partition;
}

uint64_t spans_add(struct spans *spans, char *path, const struct history_range *ranges,
                   size_t range_count, const json_t *answer)
{
    struct bale *bale = mem_alloc(sizeof *bale);
    *bale = (struct bale){.io = spans->runtime->io,
                          .topic_id = ranges->topic_id,
                          .path = path,
                          .used_ms = now_ms(spans)};
    for (size_t i = 0; i < range_count; i++)
        add_span(bale, ranges[i], json_array_get(answer, i));
    if (bale->span_count == 0) {
        runtime_call(spans->runtime, &bale->removal, remove_file, free_bale);
        return 0;
    }
    qsort(bale->spans, bale->span_count, sizeof *bale->spans, compare_partitions);
    *ARRAY_PUSH(spans->bales, spans->count) = bale;
    spans->size_bytes += bale->size_bytes;
    return bale->size_bytes;
}

struct span *spans_find(const struct spans *spans, struct history_range range)
{
    const struct span key = {.partition = range.partition};
    for (size_t i = spans->count; i-- > 0;) {
        const struct bale *bale = spans->bales[i];
        if (bale->topic_id != range.topic_id)
            continue;
        struct span *span =
            bsearch(&key, bale->spans, bale->span_count, sizeof key, compare_partitions);
        if (span && span->first <= range.first && range.first < span->end)
            return span;
    }
    return NULL;
}

void spans_touch(const struct spans *spans, struct span *span)
{
    span->bale->used_ms = now_ms(spans);
}

static void set_spent(struct span *span, bool is_spent)
{
    span->bale->spent_count += (size_t)is_spent - (size_t)span->is_spent;
    span->is_spent = is_spent;
}

void spans_lend(const struct spans *spans, struct span *span, int64_t offset,
                struct history_loan *out)
{
    size_t first = 0;
    while (span->batches[first].next_offset <= offset)
        first++;
    *out = (struct history_loan){span->bale->path, span->batches + first, span->batch_count - first,
                                 span};
    span->bale->loan_count++;
    spans_touch(spans, span);
}

void spans_give_back(const struct history_loan *loan, size_t used_count)
{
    struct span *span = loan->holder;
    span->bale->loan_count--;
    set_spent(span, used_count == loan->batch_count);
}

static int64_t expiry_ms(const struct bale *bale)
{
    return bale->used_ms + (bale->spent_count == bale->span_count ? SPENT_KEPT_MS : UNUSED_KEPT_MS);
}

void spans_sweep(struct spans *spans, uint64_t room_bytes)
{
    for (int64_t now = now_ms(spans);;) {
        struct bale **first = NULL;
        for (struct bale **bale = spans->bales; bale < spans->bales + spans->count; bale++)
            if ((*bale)->loan_count == 0 && (!first || expiry_ms(*bale) < expiry_ms(*first)))
                first = bale;
        if (!first || (expiry_ms(*first) > now && spans->count < BALES_MAX &&
                       spans->size_bytes + room_bytes <= spans->bytes_max))
            return;
        spans->size_bytes -= (*first)->size_bytes;
        runtime_call(spans->runtime, &(*first)->removal, remove_file, free_bale);
        *first = spans->bales[--spans->count];
    }
}

void spans_disown(struct spans *spans)
{
    for (size_t i = 0; i < spans->count; i++) {
        spans->bales[i]->topic_id = 0;
        spans->bales[i]->used_ms = INT64_MIN / 2;
    }
}

bool spans_has_disowned(const struct spans *spans)
{
    for (size_t i = 0; i < spans->count; i++)
        if (spans->bales[i]->topic_id == 0)
            return true;
    return false;
}

void spans_free(struct spans *spans)
{
    for (size_t i = 0; i < spans->count; i++) {
        remove_file(&spans->bales[i]->removal);
        free_bale(&spans->bales[i]->removal);
    }
    free(spans->bales);
}
