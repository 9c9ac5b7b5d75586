/* The journal's files: segments, their indexes, the checkpoint with the stream's state, and
 * offloaded objects with their list. */
#include "catalog/catalog.h"
#include "journal/survey.h"
#include "metastore/metastore.h"
#include "records/batch.h"
#include "stream/notes.h"
#include "stream/salvage.h"
#include "stream/transaction.h"
#include "targets/disk.h"

enum { PARTITIONS = 2, BUDGET_BYTES = 128 << 10, EVENTS_MAX = 200 };

/* The catalog has a machine of its own, and never changes. */
static struct fixture {
    struct disk disk;
    struct metastore *metastore;
    struct catalog *catalog;
    uint64_t topic_id;
    struct saved_files saved;
} fixture;

struct run {
    struct disk disk;
    struct stream *stream;
};

static void ignore_failure(void *context, const struct error *err)
{
    (void)context, (void)err;
}

static bool open_stream(struct run *run, struct error *err)
{
    struct stream_options options = {.folder = "/journal",
                                     .hot_bytes = BUDGET_BYTES,
                                     .reserve_bytes = 4 << 10,
                                     .segment_bytes = 4 << 10,
                                     .cache_bytes = 32 << 10,
                                     .store = run->disk.store,
                                     .failed = ignore_failure};
    return stream_open(sim_runtime(run->disk.sim), fixture.catalog, &options, &run->stream, err);
}

/* ---- Writing the files ---- */

static void require_written(struct stream_request *request)
{
    fuzz_require_ok(request->error.code == ERROR_NONE, &request->error);
}

static void require_transacted(struct transaction_request *request)
{
    fuzz_require_ok(request->result == TRANSACTION_OK, &request->write.error);
}

static void produce(struct run *run, int32_t partition, const struct transaction_request *within)
{
    struct buffer bytes = {0};
    struct batch_builder builder = batch_begin(&bytes);
    batch_add(&builder, 1000, bytes_of("k"), bytes_of("v"), NULL, 0);
    if (within) {
        builder.flags = BATCH_TRANSACTIONAL;
        builder.producer_id = within->producer_id;
        builder.producer_epoch = within->epoch;
        builder.base_sequence = 0;
    }
    struct stream_produce_part part = {fixture.topic_id, partition,
                                       .batch = batch_finish(&builder)};
    struct stream_produce request = {
        .request.done = require_written, .parts = &part, .part_count = 1};
    stream_produce(run->stream, &request);
    sim_run(run->disk.sim);
    fuzz_require(part.result == STREAM_OK);
    buffer_free(&bytes);
}

static void take_step(struct run *run, struct transaction_request *base,
                      enum transaction_action action)
{
    struct transaction_request request = *base;
    request.action = action;
    stream_transact(run->stream, &request);
    sim_run(run->disk.sim);
    base->producer_id = request.producer_id;
    base->epoch = request.epoch;
}

/* With TRANSACTION_ADD for its `end`, it stays open. */
static void transact(struct run *run, const char *id, enum transaction_action end)
{
    struct buffer notes = {0};
    notes_add(&notes, bytes_of("name"), bytes_of("value"));
    struct transaction_partition partition = {fixture.topic_id, 1};
    struct stream_offset offset = {fixture.topic_id, .offset = 1, .metadata = bytes_of("m")};
    struct transaction_request base = {.done = require_transacted,
                                       .id = bytes_of(id),
                                       .producer_id = -1,
                                       .epoch = -1,
                                       .timeout_ms = TRANSACTION_TIMEOUT_MS_MAX,
                                       .partitions = &partition,
                                       .partition_count = 1,
                                       .group = bytes_of("g"),
                                       .offsets = &offset,
                                       .offset_count = 1};
    take_step(run, &base, TRANSACTION_INIT);
    take_step(run, &base, TRANSACTION_ADD);
    produce(run, 1, &base);
    take_step(run, &base, TRANSACTION_STAGE_OFFSETS);
    if (end == TRANSACTION_COMMIT) {
        base.receipt_topic_id = fixture.topic_id;
        base.receipt = bytes_of(id);
        base.notes = buffer_bytes(&notes);
    }
    take_step(run, &base, end);
    buffer_free(&notes);
}

static void write_each_kind(struct run *run, const char *open_id)
{
    struct stream_offset offset = {fixture.topic_id, .offset = 2};
    struct stream_request requests[5];
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++)
        requests[i] = (struct stream_request){.done = require_written};
    produce(run, 0, NULL);
    transact(run, "committed", TRANSACTION_COMMIT);
    transact(run, "aborted", TRANSACTION_ABORT);
    transact(run, open_id, TRANSACTION_ADD);
    stream_commit_offsets(run->stream, bytes_of("h"), &offset, 1, &requests[0]);
    stream_delete_offsets(run->stream, bytes_of("h"), &offset, 1, &requests[1]);
    stream_delete_group(run->stream, bytes_of("h"), &requests[2]);
    stream_append_alter(run->stream, fixture.topic_id, bytes_of("{}"), &requests[3]);
    stream_delete_records(run->stream, fixture.topic_id, 0, 1, &requests[4]);
    sim_run(run->disk.sim);
}

static void note_object(void *has_one, const struct store_entry *entry)
{
    (void)entry;
    *(bool *)has_one = true;
}

static void write_until_offloaded(struct run *run)
{
    struct error err;
    for (bool has_one = false; !has_one;) {
        produce(run, 0, NULL);
        sim_advance(run->disk.sim, 1000);
        stream_tick(run->stream);
        sim_run(run->disk.sim);
        store_walk(run->disk.store, "/store/offloaded", note_object, &has_one, &err);
    }
}

/* Entries of each kind lie before the checkpoint, and after it. */
static void make_fixture(void)
{
    if (fixture.catalog)
        return;
    struct run run = {disk_open(), NULL};
    const struct topic *topic = NULL;
    struct catalog_options options = {.node_id = 1, .partition_count = 1};
    struct stream_request stop = {.done = require_written};
    struct error err;
    fixture.disk = disk_open();
    fuzz_require_ok(
        metastore_open_sqlite(fixture.disk.io, "/metastore.db", &fixture.metastore, &err) &&
            catalog_open(fixture.metastore, fixture.disk.store, &options, &fixture.catalog, &err) &&
            catalog_create(fixture.catalog, "t", PARTITIONS, NULL, &topic, &err) &&
            open_stream(&run, &err),
        &err);
    fixture.topic_id = topic->id;
    topic_release(topic);
    write_until_offloaded(&run);
    write_each_kind(&run, "first");
    stream_stop(run.stream, &stop);
    sim_run(run.disk.sim);
    stream_close(run.stream);
    fuzz_require_ok(open_stream(&run, &err), &err);
    write_each_kind(&run, "second");
    disk_save(&run.disk, "/journal", &fixture.saved);
    disk_save(&run.disk, "/store/offloaded", &fixture.saved);
    stream_close(run.stream);
    disk_close(&run.disk);
}

/* ---- Reading them ---- */

static void ignore_fetch(struct stream_fetch *fetch)
{
    (void)fetch;
}

static void ignore_search(struct stream_time_search *search)
{
    (void)search;
}

static bool read_partition(struct run *run, int32_t partition)
{
    struct stream_bounds bounds;
    TRY(stream_bounds(run->stream, fixture.topic_id, partition, &bounds));
    struct stream_fetch_part part = {fixture.topic_id, partition, bounds.log_start,
                                     .bytes_max = 1 << 20};
    struct stream_fetch fetch = {ignore_fetch, &part, 1, 1 << 20, .read_committed = partition};
    struct stream_time_search search = {ignore_search, fixture.topic_id, partition,
                                        .time_ms = 1000};
    stream_fetch(run->stream, &fetch);
    stream_search_time(run->stream, &search);
    sim_run(run->disk.sim);
    for (size_t i = 0; i < part.batch_count; i++)
        fuzz_touch(part.batches[i]);
    stream_fetch_release(run->stream, &fetch);
    return part.result == STREAM_OK && part.batch_count > 0;
}

static bool read_as_table(struct run *run)
{
    struct stream_cursor *cursor =
        stream_cursor_open(run->stream, fixture.topic_id, (struct stream_progress){0});
    struct position end = stream_topic_end(run->stream, fixture.topic_id);
    struct stream_event event = {.type = STREAM_EVENT_PASSED};
    struct error err;
    bool ok = true;
    for (int i = 0; ok && event.type != STREAM_EVENT_END && i < EVENTS_MAX; i++)
        if ((ok = stream_cursor_next(cursor, end, &event, &err)) &&
            event.type == STREAM_EVENT_RECORDS)
            fuzz_touch(event.data);
    stream_cursor_close(cursor);
    return ok;
}

/* As `tarn verify` and `tarn rebuild` do. */
static bool survey_files(struct run *run, struct error *err)
{
    struct topic_census census = {0};
    struct survey survey = {.options = {run->disk.io, "/journal", run->disk.store, &census,
                                        .state = census_take_state, .entry = census_take_entry}};
    bool ok = journal_survey_open(&survey, err) && journal_survey_list(&survey, NULL, err);
    for (size_t i = 0; ok && i < survey.part_count; i++)
        ok = journal_survey_check(&survey, &survey.parts[i], err);
    journal_survey_close(&survey);
    topic_census_free(&census);
    return ok;
}

/* One byte picks a file, and the rest replaces it. Zeros make up a segment's length. */
static bool run_journal(struct fuzz_input *input)
{
    make_fixture();
    struct bytes data = input->rest;
    TRY(data.size > 0);
    const struct saved_file *file = &fixture.saved.items[data.data[0] % fixture.saved.count];
    size_t size = data.size - 1;
    if (file->contents.size % IO_BLOCK_BYTES == 0 && size < file->contents.size)
        size = file->contents.size;
    void *contents = memcpy(arena_alloc(&input->arena, size, 1), data.data + 1, data.size - 1);

    struct run run = {disk_open(), NULL};
    struct error err;
    disk_restore(&run.disk, &fixture.saved);
    disk_write(&run.disk, file->path, bytes_make(contents, size));
    bool is_intact = survey_files(&run, &err);
    bool ok = open_stream(&run, &err);
    if (ok) {
        for (int32_t partition = 0; partition < PARTITIONS; partition++)
            ok &= read_partition(&run, partition);
        ok &= read_as_table(&run);
        sim_run(run.disk.sim);
        stream_close(run.stream);
    }
    disk_close(&run.disk);
    return ok && is_intact;
}

static void sow_journal(struct fuzz_seeds *seeds)
{
    make_fixture();
    for (size_t i = 0; i < fixture.saved.count; i++) {
        struct bytes contents = buffer_bytes(&fixture.saved.items[i].contents);
        bool is_segment = contents.size % IO_BLOCK_BYTES == 0;
        while (is_segment && contents.size > 0 && contents.data[contents.size - 1] == 0)
            contents.size--;
        buffer_byte(&seeds->next, (uint8_t)i);
        seeds_finish(seeds, contents);
    }
}

FUZZ_TARGET(journal, run_journal, sow_journal)
