/* rig.h: the catalog, the stream and the tables together, on one simulated machine. */
#pragma once

#include <stdlib.h>

#include "base/memory.h"
#include "catalog/catalog.h"
#include "iceberg/metadata.h"
#include "metastore/metastore.h"
#include "records/batch.h"
#include "storage/store.h"
#include "stream/stream.h"
#include "support/sim.h"
#include "support/test.h"
#include "table/tables.h"

enum { SPILLING_BYTES = 2 << 10 }; /* So little memory that every step ends in a spill. */

struct rig {
    struct sim *sim;
    struct metastore *metastore;
    struct store *store;
    struct catalog *catalog;
    struct stream *stream;
    struct tables *tables;
    size_t memory_bytes;
    size_t unanswered;
    size_t failures;
    struct error err;
};

struct question {
    struct table_request request;
    struct rig *rig;
};

static inline void on_journal_failed(void *context, const struct error *err)
{
    (void)err;
    sim_power_off(((struct rig *)context)->sim);
}

static inline void rig_open(struct rig *rig)
{
    struct io *io = sim_io(rig->sim);
    const struct runtime *runtime = sim_runtime(rig->sim);
    struct catalog_options catalog = {.node_id = 1, .partition_count = 2};
    struct stream_options stream = {.folder = "/journal",
                                    .reserve_bytes = 64 << 10,
                                    .segment_bytes = 1 << 10,
                                    .cache_bytes = 32 << 10,
                                    .failed = on_journal_failed,
                                    .context = rig};
    struct tables_options tables = {.index_folder = "/index",
                                    .memory_bytes = rig->memory_bytes,
                                    .live_lease_ms = 1000,
                                    .live_budget_bytes = 64 << 20};
    struct error *err = &rig->err;
    assert_ok(metastore_open_sqlite(io, "/metastore.db", &rig->metastore, err) &&
                  store_open_local(io, "/store", "/staging", &rig->store, err) &&
                  catalog_open(rig->metastore, rig->store, &catalog, &rig->catalog, err) &&
                  stream_open(runtime, rig->catalog, &stream, &rig->stream, err),
              err);
    rig->tables = tables_open(runtime, rig->catalog, rig->stream, rig->store, &tables);
}

static inline void rig_start(struct rig *rig, uint64_t seed, size_t memory_bytes)
{
    *rig = (struct rig){.sim = sim_new(seed), .memory_bytes = memory_bytes};
    rig_open(rig);
}

static inline void rig_crash(struct rig *rig)
{
    sim_power_off(rig->sim);
    sim_run(rig->sim);
    tables_close(rig->tables);
    stream_close(rig->stream);
    catalog_close(rig->catalog);
    store_close(rig->store);
    rig->metastore->close(rig->metastore);
    sim_crash(rig->sim);
}

static inline void rig_finish(struct rig *rig)
{
    rig_crash(rig);
    sim_free(rig->sim);
}

static inline void wait_ms(struct rig *rig, int64_t ms)
{
    sim_advance(rig->sim, ms);
    stream_tick(rig->stream);
    tables_tick(rig->tables);
    sim_run(rig->sim);
}

/* Whatever fails, every request is answered by a writer's next attempt at the latest. */
static inline void settle(struct rig *rig)
{
    sim_run(rig->sim);
    if (rig->unanswered > 0)
        wait_ms(rig, 5000);
    assert_int_equal(rig->unanswered, 0);
}

static inline void on_answer(struct table_request *request)
{
    struct rig *rig = CONTAINER_OF(request, struct question, request)->rig;
    rig->unanswered--;
    rig->failures += request->error.code != ERROR_NONE;
}

static inline struct table_request *ask(struct rig *rig, struct question *question)
{
    *question = (struct question){{.done = on_answer}, rig};
    rig->unanswered++;
    return &question->request;
}

static inline bool succeeds(struct rig *rig, const struct question *question)
{
    settle(rig);
    rig->err = question->request.error;
    return rig->err.code == ERROR_NONE;
}

struct sending {
    struct stream_produce produce;
    struct stream_produce_part part;
    struct rig *rig;
    bool *acknowledged;
};

static inline void on_produced(struct stream_request *request)
{
    struct sending *sending = CONTAINER_OF(request, struct sending, produce.request);
    *sending->acknowledged = sending->part.result == STREAM_OK;
    sending->rig->unanswered--;
    free(sending);
}

/* Leaves the batch in flight. */
static inline void send_batch(struct rig *rig, uint64_t topic_id, int32_t partition,
                              struct bytes batch, bool *acknowledged)
{
    struct sending *sending = mem_alloc(sizeof *sending);
    *sending =
        (struct sending){.produce = {.request.done = on_produced,
                                     .parts = &sending->part,
                                     .part_count = 1,
                                     .any_size = true},
                         .part = {.topic_id = topic_id, .partition = partition, .batch = batch},
                         .rig = rig};
    sending->acknowledged = acknowledged;
    rig->unanswered++;
    stream_produce(rig->stream, &sending->produce);
}

static inline bool flush(struct rig *rig, uint64_t topic_id)
{
    struct question question;
    tables_flush(rig->tables, topic_id, ask(rig, &question));
    return succeeds(rig, &question);
}

/* NULL if the read fails. */
static inline struct metadata *live_metadata(struct rig *rig, uint64_t topic_id)
{
    settle(rig);
    struct question question;
    struct table_request *answer = ask(rig, &question);
    tables_live(rig->tables, topic_id, answer);
    struct metadata *metadata = NULL;
    if (succeeds(rig, &question))
        assert_ok(metadata_parse(buffer_bytes(&answer->metadata), answer->metadata_location,
                                 &metadata, &rig->err),
                  &rig->err);
    free(answer->metadata_location);
    buffer_free(&answer->metadata);
    return metadata;
}

static inline struct metadata *committed_metadata(struct rig *rig, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_id(rig->catalog, topic_id);
    struct metadata *metadata = NULL;
    assert_ok(metadata_load(rig->store, topic->metadata_location, &metadata, &rig->err), &rig->err);
    topic_release(topic);
    return metadata;
}

/* The file call that a sweep fails after `call`: on average `stride` further on, by uneven steps so
 * as not to keep time with the code's own loops. With TARN_TEST_EVERY_CALL set, the very next. */
static inline unsigned next_call(unsigned call, unsigned stride)
{
    uint64_t seed = call;
    return call + 1 +
           (getenv("TARN_TEST_EVERY_CALL") ? 0 : (unsigned)(test_random(&seed) % (2 * stride - 1)));
}
