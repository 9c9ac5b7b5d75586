/* When producers must wait, slow down, or be refused. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/log.h"
#include "catalog/catalog.h"
#include "stream/copy.h"
#include "stream/shares.h"

enum {
    SLOW_FROM_PERCENT = 90,
    WAIT_FROM_PERCENT = 95,
    SLOW_SHARE = 50, /* while slowed, a tick lets in this fraction of the room left */
    SLOW_TICK_BYTES_MIN = 64 << 10,
    SLOW_DEBT_TICKS_MAX = 10, /* so that one large request cannot stall all others for long */
    REFUSAL_LOG_INTERVAL_MS = 60 * 1000,
};

void budget_set_up(struct budget *budget, const struct stream_options *options)
{
    *budget = (struct budget){
        .hot_bytes = options->hot_bytes,
        .reserve_bytes = options->reserve_bytes,
        .backlog_bytes = options->backlog_bytes,
        .pending_bytes_max = options->cache_bytes / 3, /* the rest is for readers */
        .refusal_logged_ms = INT64_MIN / 2,
        .waiters_end = &budget->waiters,
    };
}

static bool check_room(struct stream *stream, size_t bytes, struct error *err)
{
    const struct budget *budget = &stream->budget;
    struct journal_usage usage = journal_usage(stream->journal);
    uint64_t coming = usage.pending_bytes + bytes;
    if (usage.disk_bytes + coming > budget->hot_bytes) {
        error_format(err, ERROR_FULL,
                     "the journal is full: it holds %" PRIu64 " bytes, %zu more do not fit, and "
                     "journal.hot-bytes is %" PRIu64,
                     usage.disk_bytes + usage.pending_bytes, bytes, budget->hot_bytes);
        const struct error *failure = &stream->offloader.failure;
        if (!failure->code)
            return error_hint(err, "Try again once more has been offloaded, or raise "
                                   "journal.hot-bytes.");
        struct error full = *err;
        error_format(err, ERROR_FULL, "%s; it cannot be offloaded: %s", full.message,
                     failure->message);
        return error_hint(err, "Mend the store, or raise journal.hot-bytes. tarn then goes on by "
                               "itself.");
    }
    if (usage.free_bytes < coming + budget->reserve_bytes) {
        error_format(err, ERROR_FULL,
                     "the disk is full: %" PRIu64 " bytes are free, and journal.reserve-bytes "
                     "keeps %" PRIu64 " for commits and checkpoints",
                     usage.free_bytes, budget->reserve_bytes);
        if (topics_any_parked(stream))
            return error_hint(err, "Dropped tables keep their room for drop.retention: `tarn "
                                   "tables --dropped` lists them, and `tarn drop NAME --dropped` "
                                   "frees it. Or free other disk space, or lower retention.ms.");
        return error_hint(err, "Free some disk space, lower retention.ms, or drop a table with "
                               "--purge; tarn then goes on by itself.");
    }
    return true;
}

static bool refuse(struct stream *stream, const struct error *err)
{
    struct budget *budget = &stream->budget;
    stream->counts.refusals++;
    int64_t now_ms = stream_steady_ms(stream);
    if (now_ms - budget->refusal_logged_ms >= REFUSAL_LOG_INTERVAL_MS) {
        budget->refusal_logged_ms = now_ms;
        log_error(err, "refusing producers");
    }
    return false;
}

bool budget_admit(struct stream *stream, size_t bytes, struct error *err)
{
    struct budget *budget = &stream->budget;
    budget->refusing = !check_room(stream, bytes, err);
    if (!budget->refusing) {
        budget->allowance_bytes -= (int64_t)bytes;
        return true;
    }
    if (bytes > budget->refused_bytes && bytes < budget->hot_bytes)
        budget->refused_bytes = bytes;
    return refuse(stream, err);
}

/* What an open transaction keeps from the table is no fault of the table's. */
static uint64_t backlog_bytes(const struct stream_topic *topic, const struct shelf *shelf)
{
    size_t end = shelf->count;
    for (size_t i = 0; i < topic->shares.count; i++) {
        const struct share *share = topic->shares.entries[i].value;
        end = MIN(end, shelf_find(shelf, share->spans[0].start));
    }
    uint64_t bytes = 0;
    for (size_t i = shelf_find(shelf, topic->committed); i < end; i++)
        bytes += shelf->parcels[i]->size;
    return bytes;
}

bool stream_check_backlog(struct stream *stream, uint64_t topic_id, struct error *err)
{
    const struct stream_topic *topic = stream_topic(stream, topic_id);
    const struct shelf *shelf = topic ? journal_shelf(stream->journal, topic_id) : NULL;
    uint64_t bytes = shelf ? backlog_bytes(topic, shelf) : 0;
    if (bytes <= stream->budget.backlog_bytes)
        return true;
    const struct topic *named = catalog_find_id(stream->catalog, topic->id);
    error_format(err, ERROR_FULL,
                 "the table of topic \"%s\" has yet to commit %" PRIu64
                 " offloaded bytes, and journal.backlog-bytes is %" PRIu64,
                 named ? named->name : "", bytes, stream->budget.backlog_bytes);
    error_format_hint(err, "`tarn describe` says what holds the table up. Mend that, or raise "
                           "journal.backlog-bytes.");
    topic_release(named);
    return false;
}

bool budget_admit_topic(struct stream *stream, const struct stream_topic *topic, struct error *err)
{
    return stream_check_backlog(stream, topic->id, err) || refuse(stream, err);
}

static bool is_open(struct stream *stream)
{
    const struct budget *budget = &stream->budget;
    struct journal_usage usage = journal_usage(stream->journal);
    if (usage.disk_bytes + usage.pending_bytes >= budget->hot_bytes / 100 * WAIT_FROM_PERCENT &&
        offload_keeps_up(stream))
        return false;
    return usage.pending_bytes < budget->pending_bytes_max &&
           (!budget->slowed || budget->refusing || budget->allowance_bytes > 0);
}

bool stream_may_produce(struct stream *stream, struct stream_waiter *waiter)
{
    if (is_open(stream))
        return true;
    if (waiter && !waiter->link) {
        waiter->next = NULL;
        waiter->link = stream->budget.waiters_end;
        *waiter->link = waiter;
        stream->budget.waiters_end = &waiter->next;
    }
    return false;
}

void stream_cancel_waiter(struct stream *stream, struct stream_waiter *waiter)
{
    if (!waiter->link)
        return;
    *waiter->link = waiter->next;
    *(waiter->next ? &waiter->next->link : &stream->budget.waiters_end) = waiter->link;
    waiter->link = NULL;
}

void budget_wake_waiters(struct stream *stream)
{
    while (stream->budget.waiters && is_open(stream)) {
        struct stream_waiter *waiter = stream->budget.waiters;
        stream_cancel_waiter(stream, waiter);
        waiter->wake(waiter);
    }
}

void budget_relieve(struct stream *stream)
{
    struct budget *budget = &stream->budget;
    if (journal_usage(stream->journal).disk_bytes < budget->hot_bytes / 100 * SLOW_FROM_PERCENT)
        budget->slowed = false;
    budget_wake_waiters(stream);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    if (value < low)
        return low;
    return value > high ? high : value;
}

void budget_tick(struct stream *stream)
{
    struct budget *budget = &stream->budget;
    uint64_t used = journal_usage(stream->journal).disk_bytes;
    if (!budget->slowed)
        budget->allowance_bytes = 0;
    budget->slowed = used >= budget->hot_bytes / 100 * SLOW_FROM_PERCENT;
    int64_t room = (int64_t)budget->hot_bytes - (int64_t)used;
    int64_t share = clamp(room / SLOW_SHARE, SLOW_TICK_BYTES_MIN, INT32_MAX);
    budget->allowance_bytes =
        clamp(budget->allowance_bytes + share, -SLOW_DEBT_TICKS_MAX * share, share);
    budget_wake_waiters(stream);
}
