/* rig.h: a stream on a simulated machine, for the tests in this folder. The catalog is real, but on
 * a machine of its own, so that faults and crashes reach only the journal. */
#pragma once

#include <stdlib.h>

#include "catalog/catalog.h"
#include "metastore/metastore.h"
#include "records/batch.h"
#include "storage/store.h"
#include "stream/stream.h"
#include "support/sim.h"
#include "support/test.h"

struct rig {
    struct sim *sim, *catalog_sim;
    struct metastore *metastore;
    struct store *store;
    struct catalog *catalog;
    struct stream_options options;
    struct stream *stream;
    bool offloads; /* to a store on the journal's machine, from the next start */
    bool failed;
    struct buffer batch;
    struct error err; /* of the last call that gives one */
};

static inline void rig_note_failure(void *context, const struct error *err)
{
    assert_int_equal(err->code, ERROR_UNAVAILABLE);
    ((struct rig *)context)->failed = true;
}

static inline bool rig_try_open(struct rig *rig)
{
    rig->failed = false;
    if (rig->offloads)
        TRY(store_open_local(sim_io(rig->sim), "/store", "/staging", &rig->options.store,
                             &rig->err));
    TRY(stream_open(sim_runtime(rig->sim), rig->catalog, &rig->options, &rig->stream, &rig->err));
    struct topic_list list = catalog_list(rig->catalog, NULL);
    for (size_t i = 0; i < list.count; i++)
        stream_table_committed(rig->stream, list.topics[i]->id,
                               (struct stream_progress){.position = list.topics[i]->position});
    topic_list_free(&list);
    return true;
}

static inline void rig_start(struct rig *rig, uint64_t seed, uint64_t hot_bytes)
{
    *rig = (struct rig){.sim = sim_new(seed), .catalog_sim = sim_new(0)};
    rig->options = (struct stream_options){.folder = "/journal",
                                           .hot_bytes = hot_bytes,
                                           .reserve_bytes = 64 << 10,
                                           .segment_bytes = 16 << 10,
                                           .cache_bytes = 96 << 10,
                                           .failed = rig_note_failure,
                                           .context = rig};
    struct io *io = sim_io(rig->catalog_sim);
    struct catalog_options options = {.node_id = 1, .partition_count = 1};
    assert_ok(metastore_open_sqlite(io, "/metastore.db", &rig->metastore, &rig->err) &&
                  store_open_local(io, "/store", "/staging", &rig->store, &rig->err) &&
                  catalog_open(rig->metastore, rig->store, &options, &rig->catalog, &rig->err) &&
                  rig_try_open(rig),
              &rig->err);
}

static inline void rig_close_stream(struct rig *rig)
{
    sim_run(rig->sim);
    stream_close(rig->stream);
    rig->stream = NULL;
    store_close(rig->options.store);
    rig->options.store = NULL;
}

static inline void rig_finish(struct rig *rig)
{
    rig_close_stream(rig);
    catalog_close(rig->catalog);
    store_close(rig->store);
    rig->metastore->close(rig->metastore);
    buffer_free(&rig->batch);
    sim_free(rig->sim);
    sim_free(rig->catalog_sim);
}

static inline void rig_crash(struct rig *rig)
{
    sim_power_off(rig->sim);
    rig_close_stream(rig);
    sim_crash(rig->sim);
    assert_ok(rig_try_open(rig), &rig->err);
}

static inline void rig_ignore(struct stream_request *request)
{
    (void)request;
}

/* A clean stop and a start, so that the state comes from a checkpoint. */
static inline void rig_restart(struct rig *rig)
{
    struct stream_request stop = {.done = rig_ignore};
    stream_stop(rig->stream, &stop);
    sim_run(rig->sim);
    assert_int_equal(stop.error.code, ERROR_NONE);
    rig_crash(rig);
}

static inline void rig_start_offloading(struct rig *rig, uint64_t seed, uint64_t hot_bytes)
{
    rig_start(rig, seed, hot_bytes);
    rig->offloads = true;
    rig_crash(rig);
}

static inline void rig_count_object(void *context, const struct store_entry *entry)
{
    (void)entry;
    ++*(size_t *)context;
}

static inline size_t rig_object_count(struct rig *rig)
{
    size_t count = 0;
    assert_ok(
        store_walk(rig->options.store, "/store/offloaded", rig_count_object, &count, &rig->err),
        &rig->err);
    return count;
}

/* Lets time pass, a second and a tick at a time. */
static inline void rig_wait(struct rig *rig, int seconds)
{
    for (int i = 0; i < seconds; i++) {
        sim_advance(rig->sim, 1000);
        stream_tick(rig->stream);
        sim_run(rig->sim);
    }
}

/* `setting` may be NULL. */
static inline uint64_t rig_create(struct rig *rig, const char *name, int32_t partitions,
                                  const char *setting, const char *value)
{
    json_t *settings = setting ? json_pack("{ss}", setting, value) : NULL;
    const struct topic *topic = NULL;
    assert_ok(catalog_create(rig->catalog, name, partitions, settings, &topic, &rig->err),
              &rig->err);
    json_decref(settings);
    stream_add_topic(rig->stream, topic);
    uint64_t id = topic->id;
    topic_release(topic);
    return id;
}

/* Commits the topic's table at `position`, with new settings unless they are NULL. */
static inline void rig_commit(struct rig *rig, uint64_t id, struct position position,
                              json_t *settings)
{
    const struct topic *topic = catalog_find_id(rig->catalog, id);
    struct catalog_change change = {.topic_id = id,
                                    .epoch = catalog_owner(rig->catalog, id).epoch,
                                    .previous_metadata_location = topic->metadata_location,
                                    .metadata_location = topic->metadata_location,
                                    .position = position,
                                    .settings = settings};
    assert_ok(catalog_commit(rig->catalog, &change, 1, &rig->err), &rig->err);
    json_decref(settings);
    topic_release(topic);
    topic = catalog_find_id(rig->catalog, id);
    stream_update_topic(rig->stream, topic);
    stream_table_committed(rig->stream, id, (struct stream_progress){.position = position});
    topic_release(topic);
}

struct batch_shape {
    int32_t record_count; /* 0 for 1 */
    size_t value_bytes;   /* each value is `tag`, then zeros; at least 8 */
    uint64_t tag;
    int64_t time_ms; /* of the first record; each next is 1 ms later */
    bool idempotent;
    int64_t producer_id;
    int16_t epoch;
    int32_t sequence;
    bool transactional;
};

static inline struct bytes batch_of_shape(struct buffer *out, struct batch_shape shape)
{
    static uint8_t value[1 << 17];
    store_le64(value, shape.tag);
    out->size = 0;
    struct batch_builder builder = batch_begin(out);
    for (int32_t i = 0; i == 0 || i < shape.record_count; i++)
        batch_add(&builder, shape.time_ms + i, (struct bytes){0},
                  bytes_make(value, shape.value_bytes < 8 ? 8 : shape.value_bytes), NULL, 0);
    if (shape.idempotent) {
        builder.producer_id = shape.producer_id;
        builder.producer_epoch = shape.epoch;
        builder.base_sequence = shape.sequence;
        builder.flags = shape.transactional ? BATCH_TRANSACTIONAL : 0;
    }
    return batch_finish(&builder);
}

/* A produce of one batch, which may be left in flight. */
struct single {
    struct stream_produce produce;
    struct stream_produce_part part;
};

static inline void rig_send(struct rig *rig, struct single *single, uint64_t topic_id,
                            int32_t partition, struct batch_shape shape, struct stream_mark mark)
{
    single->part = (struct stream_produce_part){
        .topic_id = topic_id, .partition = partition, .batch = batch_of_shape(&rig->batch, shape)};
    single->produce = (struct stream_produce){
        .request.done = rig_ignore, .parts = &single->part, .part_count = 1, .mark = mark};
    stream_produce(rig->stream, &single->produce);
}

static inline struct stream_produce_part rig_produce(struct rig *rig, uint64_t topic_id,
                                                     int32_t partition, struct batch_shape shape)
{
    struct single single;
    rig_send(rig, &single, topic_id, partition, shape, (struct stream_mark){0});
    sim_run(rig->sim);
    rig->err = single.produce.request.error;
    return single.part;
}

static inline struct stream_bounds rig_bounds(struct rig *rig, uint64_t topic_id, int32_t partition)
{
    struct stream_bounds bounds;
    assert_true(stream_bounds(rig->stream, topic_id, partition, &bounds));
    return bounds;
}

static inline void rig_ignore_fetch(struct stream_fetch *fetch)
{
    (void)fetch;
}

/* The caller releases it. */
static inline void rig_fetch(struct rig *rig, struct stream_fetch *fetch,
                             struct stream_fetch_part *parts, size_t count, size_t bytes_max)
{
    *fetch = (struct stream_fetch){
        .done = rig_ignore_fetch, .parts = parts, .part_count = count, .bytes_max = bytes_max};
    stream_fetch(rig->stream, fetch);
    sim_run(rig->sim);
}

/* Checks the batch as a consumer would, and gives its base offset and tag. */
static inline uint64_t tag_of(struct bytes bytes, struct batch *batch)
{
    struct error err;
    struct decoder decoder = {0};
    struct batch_rules rules = {.records_bytes_max = BATCH_RECORDS_BYTES_MAX};
    struct record_cursor cursor;
    struct record record = {0};
    assert_ok(batch_validate((uint8_t *)bytes.data, bytes.size, &rules, &decoder, batch, &err) &&
                  batch_parse(bytes, batch, &err) && batch_records(batch, &decoder, &cursor, &err),
              &err);
    return record_next(&cursor, &record) ? load_le64(record.value.data) : UINT64_MAX;
}

static inline double rig_metric(struct rig *rig, const char *name)
{
    struct buffer text = {0};
    struct buffer line = {0};
    stream_metrics(rig->stream, &text);
    buffer_printf(&line, "\n%s ", name);
    const char *found = strstr(buffer_string(&text), buffer_string(&line));
    double value = found ? strtod(found + line.size, NULL) : -1;
    buffer_free(&text);
    buffer_free(&line);
    return value;
}
