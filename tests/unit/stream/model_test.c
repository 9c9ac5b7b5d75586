/* Idempotent producers, consumers, table writers, trimming and offloading at once, under faults and
 * crashes. Each partition has one producer, which sends batch N with tag N until it is
 * acknowledged, so the model is simply that batch N lies at offset N * RECORDS, for ever. */
#include <inttypes.h>

#include "base/memory.h"
#include "stream/rig.h"

enum { TOPICS = 2, PARTITIONS = 2, LANES = TOPICS * PARTITIONS, RECORDS = 2, IN_FLIGHT_MAX = 5 };
enum { SMALL_BUDGET_BYTES = 24 << 10 };

struct lane {
    uint64_t topic_id;
    int32_t partition;
    int64_t sent, acknowledged; /* counts of batches */
    unsigned in_flight;
    int64_t in_table;
    int64_t group_offset; /* the highest that was acknowledged */
};

struct model {
    struct rig rig;
    struct lane lanes[LANES];
    struct stream_progress committed[TOPICS];
    uint64_t seed;
    bool faults_allowed;
};

struct operation {
    struct model *model;
    struct lane *lane;
    int64_t number;
    struct stream_produce produce;
    struct stream_produce_part part;
    struct stream_fetch fetch;
    struct stream_fetch_part fetch_part;
};

static uint64_t roll(struct model *model, uint64_t sides)
{
    return test_random(&model->seed) % sides;
}

static struct operation *new_operation(struct model *model, struct lane *lane, int64_t number)
{
    struct operation *operation = mem_alloc(sizeof *operation);
    *operation = (struct operation){model, lane, .number = number};
    return operation;
}

static void produced(struct stream_request *request)
{
    struct operation *operation = CONTAINER_OF(request, struct operation, produce.request);
    struct lane *lane = operation->lane;
    if (operation->part.result == STREAM_OK || operation->part.result == STREAM_DUPLICATE) {
        assert_int_equal(operation->part.base_offset, operation->number * RECORDS);
        if (operation->number >= lane->acknowledged)
            lane->acknowledged = operation->number + 1;
    } else {
        assert_true(operation->model->faults_allowed || operation->model->rig.offloads);
    }
    if (--lane->in_flight == 0)
        lane->sent = lane->acknowledged;
    free(operation);
}

static void produce(struct model *model, struct lane *lane)
{
    /* An unknown producer may start anywhere, so it sends its first batch alone. */
    if (lane->sent - lane->acknowledged >= (lane->acknowledged ? IN_FLIGHT_MAX : 1))
        return;
    struct operation *operation = new_operation(model, lane, lane->sent++);
    struct batch_shape shape = {RECORDS, roll(model, 2500), (uint64_t)operation->number,
                                .idempotent = true,
                                .sequence = (int32_t)operation->number * RECORDS};
    operation->part = (struct stream_produce_part){
        lane->topic_id, lane->partition, .batch = batch_of_shape(&model->rig.batch, shape)};
    operation->produce = (struct stream_produce){
        .request.done = produced, .parts = &operation->part, .part_count = 1};
    lane->in_flight++;
    stream_produce(model->rig.stream, &operation->produce);
}

static void check_batch(struct bytes bytes, int64_t number)
{
    struct batch batch;
    assert_int_equal(tag_of(bytes, &batch), number);
    assert_int_equal(batch.base_offset, number * RECORDS);
}

static void fetched(struct stream_fetch *fetch)
{
    struct operation *operation = CONTAINER_OF(fetch, struct operation, fetch);
    const struct stream_fetch_part *part = &operation->fetch_part;
    if (part->result == STREAM_OK)
        assert_int_equal(part->batch_count > 0, part->offset < part->bounds.high_watermark);
    else if (part->result == STREAM_OUT_OF_RANGE)
        assert_true(part->offset < part->bounds.log_start);
    else
        assert_true(operation->model->faults_allowed);
    for (size_t i = 0; i < part->batch_count; i++)
        check_batch(part->batches[i], part->offset / RECORDS + (int64_t)i);
    stream_fetch_release(operation->model->rig.stream, fetch);
    free(operation);
}

static void fetch_from(struct model *model, struct lane *lane, int64_t offset, size_t bytes_max)
{
    struct operation *operation = new_operation(model, lane, 0);
    operation->fetch_part =
        (struct stream_fetch_part){lane->topic_id, lane->partition, offset, .bytes_max = bytes_max};
    operation->fetch =
        (struct stream_fetch){fetched, &operation->fetch_part, 1, .bytes_max = SIZE_MAX};
    stream_fetch(model->rig.stream, &operation->fetch);
}

static void consume(struct model *model, struct lane *lane)
{
    struct stream_bounds bounds = rig_bounds(&model->rig, lane->topic_id, lane->partition);
    uint64_t choices = (uint64_t)(bounds.high_watermark - bounds.log_start) + 1;
    fetch_from(model, lane, bounds.log_start + (int64_t)roll(model, choices), roll(model, 20000));
}

static void offset_committed(struct stream_request *request)
{
    struct operation *operation = CONTAINER_OF(request, struct operation, produce.request);
    if (!request->error.code)
        operation->lane->group_offset = operation->number;
    free(operation);
}

static void commit_offset(struct model *model, struct lane *lane)
{
    struct operation *operation = new_operation(model, lane, lane->acknowledged);
    struct stream_offset offset = {lane->topic_id, lane->partition, .offset = operation->number};
    operation->produce.request.done = offset_committed;
    stream_commit_offsets(model->rig.stream, bytes_of("g"), &offset, 1,
                          &operation->produce.request);
}

static void write_table(struct model *model, struct lane *lane)
{
    size_t index = (size_t)(lane - model->lanes) / PARTITIONS;
    struct stream *stream = model->rig.stream;
    struct stream_cursor *cursor =
        stream_cursor_open(stream, lane->topic_id, model->committed[index]);
    struct stream_event event;
    while (stream_cursor_next(cursor, stream_topic_end(stream, lane->topic_id), &event,
                              &model->rig.err) &&
           event.type == STREAM_EVENT_RECORDS) {
        check_batch(event.data, model->lanes[index * PARTITIONS + event.partition].in_table++);
        model->committed[index] = event.progress;
    }
    stream_cursor_close(cursor);
    stream_table_committed(stream, lane->topic_id, model->committed[index]);
}

static void tick(struct model *model, struct lane *lane)
{
    (void)lane;
    sim_advance(model->rig.sim, (int64_t)roll(model, 3000));
    stream_tick(model->rig.stream);
}

static void act(struct model *model)
{
    static void (*const actions[])(struct model *, struct lane *) = {
        produce, produce, produce, produce, produce, consume, tick, commit_offset, write_table};
    actions[roll(model, ARRAY_COUNT(actions))](model, &model->lanes[roll(model, LANES)]);
    for (uint64_t steps = roll(model, 5); steps > 0; steps--)
        sim_step(model->rig.sim);
}

static void start(struct model *model, uint64_t seed, uint64_t machine_seed, bool offloads)
{
    *model = (struct model){.seed = seed};
    if (offloads)
        rig_start_offloading(&model->rig, machine_seed, SMALL_BUDGET_BYTES);
    else
        rig_start(&model->rig, machine_seed, 0);
    const uint64_t ids[TOPICS] = {
        rig_create(&model->rig, "a", PARTITIONS, "retention.ms", offloads ? "100000" : "3000"),
        rig_create(&model->rig, "b", PARTITIONS, "retention.bytes", offloads ? "40000" : "9000")};
    for (int32_t i = 0; i < LANES; i++)
        model->lanes[i] = (struct lane){ids[i / PARTITIONS], .partition = i % PARTITIONS};
}

static void crash_and_check(struct model *model)
{
    model->faults_allowed = true;
    sim_set_disk_bytes(model->rig.sim, 1 << 30);
    rig_crash(&model->rig);
    model->faults_allowed = false;
    for (struct lane *lane = model->lanes; lane < model->lanes + LANES; lane++) {
        struct stream_bounds bounds = rig_bounds(&model->rig, lane->topic_id, lane->partition);
        assert_true(bounds.high_watermark >= lane->acknowledged * RECORDS);
        fetch_from(model, lane, bounds.log_start, SIZE_MAX);
        write_table(model, lane);
        assert_int_equal(lane->in_table * RECORDS, bounds.high_watermark);
        const struct stream_offset *stored =
            stream_group_offset(model->rig.stream, bytes_of("g"), lane->topic_id, lane->partition);
        assert_true((stored ? stored->offset : 0) >= lane->group_offset);
        produce(model, lane);
    }
    sim_run(model->rig.sim);
}

/* What is offloaded is all that the store has. */
static void finish(struct model *model)
{
    struct rig *rig = &model->rig;
    if (rig->offloads) {
        rig_wait(rig, 10);
        assert_true(rig_metric(rig, "tarn_journal_bytes") <= SMALL_BUDGET_BYTES);
        assert_true(rig_metric(rig, "tarn_offload_objects") > 0);
        /* The last to expire is deleted a moment later. */
        for (int i = 0;
             i < 5 && rig_object_count(rig) != (size_t)rig_metric(rig, "tarn_offload_objects"); i++)
            rig_wait(rig, 1);
        assert_int_equal(rig_object_count(rig), rig_metric(rig, "tarn_offload_objects"));
    }
    rig_finish(rig);
}

static void fail_every_call(bool offloads)
{
    for (unsigned call = 1, fired = true; fired; call++) {
        struct model model;
        start(&model, 7, 1, offloads);
        model.faults_allowed = true;
        sim_fail_call(model.rig.sim, call, call % 3 == 0);
        for (int i = 0; i < 110; i++)
            act(&model);
        sim_run(model.rig.sim);
        fired = sim_fault_fired(model.rig.sim);
        assert_true(fired || call > 100);
        crash_and_check(&model);
        if (offloads && rig_metric(&model.rig, "tarn_offload_objects") > 0)
            finish(&model);
        else
            rig_finish(&model.rig);
    }
}

static void test_every_call_fails(void **state)
{
    (void)state;
    fail_every_call(false);
}

static void test_every_call_fails_while_offloading(void **state)
{
    (void)state;
    fail_every_call(true);
}

static void run_seed(uint64_t seed, bool offloads)
{
    struct model model;
    start(&model, seed, seed, offloads);
    struct sim *sim = model.rig.sim;
    for (int round = 0; round < 12; round++) {
        uint64_t trouble = roll(&model, 3);
        model.faults_allowed = trouble > 0;
        for (uint64_t left = 20 + roll(&model, 200); left > 0; left--) {
            if (trouble == 1 && roll(&model, 30) == 0)
                sim_fail_call(sim, 1 + (unsigned)roll(&model, 10), false);
            if (trouble == 2 && roll(&model, 15) == 0)
                sim_set_disk_bytes(sim, sim_used_bytes(sim) + roll(&model, 2) * (1 << 20));
            act(&model);
        }
        crash_and_check(&model);
    }
    assert_true(rig_bounds(&model.rig, model.lanes[0].topic_id, 0).log_start > 0);
    finish(&model);
}

static void test_seeded_runs(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        print_message("seed %" PRIu64 "\n", seed);
        run_seed(seed, false);
        run_seed(seed, true);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_call_fails),
        cmocka_unit_test(test_every_call_fails_while_offloading),
        cmocka_unit_test(test_seeded_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
