/* The stream's life: opening, ticks, metrics and stopping. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/metrics.h"
#include "catalog/dropped.h"
#include "catalog/view_topics.h"
#include "stream/totals.h"
#include "stream/transactors.h"

#define HOT_BYTES_DEFAULT (10ULL << 30)
#define BACKLOG_BYTES_DEFAULT (10ULL << 30)
enum {
    RESERVE_BYTES_DEFAULT = 64 << 20,
    SEGMENT_BYTES_DEFAULT = 64 << 20,
    SEGMENTS_IN_BUDGET_MIN = 16,
    CACHE_BYTES_DEFAULT = 8 << 20,
    CACHE_BYTES_MIN = 8 * IO_BLOCK_BYTES,
};

static struct stream_options with_defaults(struct stream_options options)
{
    if (!options.hot_bytes)
        options.hot_bytes = HOT_BYTES_DEFAULT;
    if (!options.backlog_bytes)
        options.backlog_bytes = BACKLOG_BYTES_DEFAULT;
    if (!options.reserve_bytes)
        options.reserve_bytes = RESERVE_BYTES_DEFAULT;
    if (!options.segment_bytes)
        options.segment_bytes = SEGMENT_BYTES_DEFAULT;
    if (options.segment_bytes > options.hot_bytes / SEGMENTS_IN_BUDGET_MIN)
        options.segment_bytes = options.hot_bytes / SEGMENTS_IN_BUDGET_MIN;
    if (!options.cache_bytes)
        options.cache_bytes = CACHE_BYTES_DEFAULT;
    if (options.cache_bytes < CACHE_BYTES_MIN)
        options.cache_bytes = CACHE_BYTES_MIN;
    return options;
}

static void on_synced(void *context)
{
    topics_announce(context);
    offload_consider(context);
    budget_wake_waiters(context);
}

static void on_rolled_back(void *context)
{
    struct stream *stream = context;
    topics_roll_back(stream);
    transactors_roll_back(stream);
    producers_roll_back(&stream->producers, stream->io->wall_ms(stream->io));
    budget_wake_waiters(stream);
}

static void on_failed(void *context, const struct error *err)
{
    const struct stream *stream = context;
    if (stream->failed)
        stream->failed(stream->failed_context, err);
}

/* Otherwise new records would take positions that the table has passed, and never reach it. */
static bool check_tables(struct stream *stream, const struct topic_list *list, const char *folder,
                         struct error *err)
{
    struct position end = journal_usage(stream->journal).end;
    for (size_t i = 0; i < list->count; i++) {
        const struct topic *topic = list->topics[i];
        if (!position_before(end, topic->position))
            continue;
        error_format(err, ERROR_CORRUPT,
                     "the journal in \"%s\" ends at position %" PRIu64
                     ", but the table of topic \"%s\" has reached %" PRIu64,
                     folder, end.opaque, topic->name, topic->position.opaque);
        return error_hint(err, "The journal's newest file is missing or damaged. Restore the data "
                               "folder from a copy.");
    }
    return true;
}

bool stream_open(const struct runtime *runtime, struct catalog *catalog,
                 const struct stream_options *options, struct stream **out, struct error *err)
{
    struct stream_options chosen = with_defaults(*options);
    struct stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct stream){.runtime = runtime,
                              .io = runtime->io,
                              .catalog = catalog,
                              .store = chosen.store,
                              .failed = chosen.failed,
                              .failed_context = chosen.context,
                              .disk_reads.failure_logged_ms = INT64_MIN / 2};
    TAILQ_INIT(&stream->transactors.open);
    TAILQ_INIT(&stream->transactors.idle);
    budget_set_up(&stream->budget, &chosen);
    struct topic_list list = catalog_list_readable(catalog);
    for (size_t i = 0; i < list.count; i++)
        stream_add_topic(stream, list.topics[i]);
    struct dropped_list dropped = catalog_list_dropped(catalog);
    for (size_t i = 0; i < dropped.count; i++) {
        stream_add_topic(stream, dropped.items[i].topic);
        stream_park_topic(stream, dropped.items[i].topic->id);
    }
    dropped_list_free(&dropped);

    struct journal_options journal_options = {
        chosen.folder,
        chosen.segment_bytes,
        chosen.cache_bytes,
        {stream, state_restore, state_apply, on_synced, on_rolled_back, on_failed},
        chosen.store,
    };
    bool ok = journal_open(runtime, &journal_options, &stream->journal, err) &&
              check_tables(stream, &list, chosen.folder, err);
    topic_list_free(&list);
    if (!ok) {
        stream_close(stream);
        return false;
    }
    topics_roll_back(stream);
    topics_announce(stream);
    stream->accepted_producer_ids = stream->durable_producer_ids;
    stream->counts.records = stream->counts.bytes = 0;
    *out = stream;
    return true;
}

void stream_close(struct stream *stream)
{
    if (!stream)
        return;
    if (stream->journal)
        journal_close(stream->journal);
    transactors_free(stream);
    offsets_free(stream);
    notes_free(stream);
    rosters_free(stream);
    topics_free(stream);
    producers_free(&stream->producers);
    map_free(&stream->trimmer.verdicts, free);
    for (size_t i = 0; i < stream->disk_reads.spare_count; i++)
        buffer_free(&stream->disk_reads.spares[i]);
    free(stream);
}

void stream_tick(struct stream *stream)
{
    if (stream->phase != STREAM_SERVING)
        return;
    budget_tick(stream);
    int64_t now_ms = stream->io->wall_ms(stream->io);
    producers_expire(&stream->producers, now_ms);
    transactors_expire(stream, now_ms);
    transactors_time_out(stream, now_ms);
    trim_tick(stream);
    offload_consider(stream);
    scrub_tick(stream);
    expire_tick(stream);
    checkpoint_tick(stream);
    journal_tick(stream->journal);
}

void stop_after_checkpoint(struct stream *stream)
{
    if (stream->checkpointer.running)
        return;
    if (stream->phase == STREAM_SEALING) {
        stream->phase = STREAM_STOPPED;
        checkpoint_start(stream);
    } else if (stream->phase == STREAM_STOPPED) {
        stream->stop->done(stream->stop);
    }
}

/* A full disk may refuse the last frame and the checkpoint. That loses nothing, so is no failure.
 */
static void stop_confirmed(struct journal_append *append, const struct error *err)
{
    struct stream *stream = CONTAINER_OF(append, struct stream, stop_append);
    if (err && err->code == ERROR_UNAVAILABLE)
        stream->stop->error = *err;
    stream->stop->position = journal_usage(stream->journal).end;
    stream->phase = STREAM_SEALING;
    stop_after_checkpoint(stream);
}

static void stop_drained(struct journal_append *append, const struct error *err)
{
    struct stream *stream = CONTAINER_OF(append, struct stream, stop_append);
    if (err && err->code == ERROR_UNAVAILABLE)
        stream->stop->error = *err;
    append->done = stop_confirmed;
    journal_confirm(stream->journal, append);
}

void stream_stop(struct stream *stream, struct stream_request *request)
{
    stream->phase = STREAM_DRAINING;
    stream->stop = request;
    journal_cancel_packs(stream->journal);
    request->error.code = ERROR_NONE;
    stream->stop_append.done = stop_drained;
    journal_commit(stream->journal, &stream->stop_append);
}

struct stream_totals stream_totals(struct stream *stream)
{
    struct journal_usage usage = journal_usage(stream->journal);
    return (struct stream_totals){.records = stream->counts.records,
                                  .bytes = stream->counts.bytes,
                                  .fetched_bytes = stream->counts.fetched_bytes,
                                  .disk_bytes = usage.disk_bytes,
                                  .free_bytes = usage.free_bytes,
                                  .refusals = stream->counts.refusals};
}

void stream_metrics(struct stream *stream, struct buffer *out)
{
    struct journal_usage usage = journal_usage(stream->journal);
    struct offload_usage offload = journal_offload_usage(stream->journal);
    const struct metric metrics[] = {
        {"tarn_stream_records_total", METRIC_COUNTER, "Records stored.", stream->counts.records},
        {"tarn_stream_bytes_total", METRIC_COUNTER, "Bytes of batches stored.",
         stream->counts.bytes},
        {"tarn_stream_fetched_bytes_total", METRIC_COUNTER, "Bytes of batches read for consumers.",
         stream->counts.fetched_bytes},
        {"tarn_stream_duplicate_batches_total", METRIC_COUNTER,
         "Retried batches that were already stored.", stream->counts.duplicates},
        {"tarn_stream_refusals_total", METRIC_COUNTER,
         "Produce requests refused for the budget or the reserve.", stream->counts.refusals},
        {"tarn_stream_slowed", METRIC_GAUGE, "1 while producers are slowed near the budget.",
         stream->budget.slowed},
        {"tarn_stream_producers", METRIC_GAUGE, "Remembered pairs of producer and partition.",
         stream->producers.durable.count},
        {"tarn_transactions_open", METRIC_GAUGE, "Open transactions.",
         stream->transactors.open_count},
        {"tarn_transactions_ids", METRIC_GAUGE, "Remembered transactional ids.",
         stream->transactors.by_id.count},
        {"tarn_transactions_committed_total", METRIC_COUNTER, "Transactions committed.",
         stream->transactors.commit_count},
        {"tarn_transactions_aborted_total", METRIC_COUNTER,
         "Transactions aborted, for whatever reason.", stream->transactors.abort_count},
        {"tarn_transactions_timed_out_total", METRIC_COUNTER,
         "Transactions aborted by their time-out.", stream->transactors.timeout_count},
        {"tarn_transactions_aborted_retained", METRIC_GAUGE,
         "Aborted transactions within retention, once for each partition.", stream->aborted_count},
        {"tarn_journal_bytes", METRIC_GAUGE, "Bytes in all segments.", usage.disk_bytes},
        {"tarn_journal_budget_bytes", METRIC_GAUGE, "journal.hot-bytes.", stream->budget.hot_bytes},
        {"tarn_journal_free_bytes", METRIC_GAUGE, "Free bytes on the journal's disk.",
         usage.free_bytes},
        {"tarn_journal_pending_bytes", METRIC_GAUGE, "Bytes waiting for a sync.",
         usage.pending_bytes},
        {"tarn_journal_segments", METRIC_GAUGE, "Segments.",
         journal_segment_count(stream->journal)},
        {"tarn_journal_syncs_total", METRIC_COUNTER, "Group commits.", usage.sync_count},
        {"tarn_journal_disk_read_bytes_total", METRIC_COUNTER,
         "Bytes read from segments by readers that had fallen behind.", usage.disk_read_bytes},
        {"tarn_offload_bytes", METRIC_GAUGE, "Bytes of offloaded entries in the store.",
         offload.bytes},
        {"tarn_offload_objects", METRIC_GAUGE, "Objects that hold them.", offload.parcel_count},
        {"tarn_offload_written_bytes_total", METRIC_COUNTER,
         "Bytes offloaded, or merged into larger objects.", offload.written_bytes},
        {"tarn_offload_read_bytes_total", METRIC_COUNTER, "Bytes of offloaded entries read back.",
         offload.read_bytes},
        {"tarn_offload_failing", METRIC_GAUGE, "1 while the journal needs room and cannot offload.",
         stream->offloader.failure.code != ERROR_NONE},
    };
    metrics_list(out, metrics, ARRAY_COUNT(metrics));
}
