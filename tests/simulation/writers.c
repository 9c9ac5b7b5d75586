#include "writers.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/memory.h"
#include "machine.h"
#include "records/batch.h"
#include "table/commit.h"

enum { TRANSACTORS = 2, IDEMPOTENT_ID = 1 << 20 };

struct transactor {
    const char *name; /* its group's too */
    struct model_transaction *open;
    struct transaction_partition partitions[TOPICS_MAX * PARTITIONS];
    size_t partition_count;
    struct stream_offset offset; /* being staged */
    int64_t committed_offset;
    int64_t producer_id;
    int16_t epoch;
    bool is_ready; /* its id and epoch are good */
    bool is_busy;
};

static struct transactor transactors[TRANSACTORS] = {{.name = "x"}, {.name = "y"}};

/* Of the plain group, for partition 0. Offsets only rise. */
static struct {
    int64_t sent, acknowledged;
} offsets[TOPICS_MAX];

static int64_t wall_ms(void)
{
    return machine.disk->wall_ms(machine.disk);
}

/* ---- Producers ---- */

static void heard_batch(struct request *request)
{
    struct model_batch *batch = request->subject;
    const struct stream_produce_part *part = &request->produce_part;
    note("batch %td: result %d at offset %" PRId64, batch - model.batches, part->result,
         part->base_offset);
    if (request->write.error.code == ERROR_UNAVAILABLE)
        return;
    batch->is_in_flight = false;
    for (size_t i = 0; i < TRANSACTORS; i++)
        if (batch->transaction && transactors[i].open == batch->transaction)
            transactors[i].is_busy = false;
    if (batch->topic->state != TOPIC_LIVE)
        return;
    request->is_good = part->result == STREAM_OK || part->result == STREAM_DUPLICATE;
    if (request->write.error.code)
        machine_judge(&request->write.error);
    else
        CHECK(request->is_good || batch->transaction, "a batch is refused as %d", part->result);
    if (batch->state == BATCH_STORED) {
        CHECK(!request->is_good ||
                  (part->result == STREAM_DUPLICATE && part->base_offset == batch->base_offset),
              "a retry of batch %td is stored again", batch - model.batches);
        reach(request->is_good ? STEP_RETRY : STEP_REFUSAL);
        return;
    }
    CHECK(part->result != STREAM_DUPLICATE, "a batch that is not stored counts as a duplicate");
    batch->state = request->is_good ? BATCH_STORED : BATCH_ABSENT;
    batch->base_offset = part->base_offset;
    if (request->is_good && !batch->transaction)
        model_set_position(batch, request->write.position.opaque - 1);
    reach(request->is_good ? STEP_PRODUCE : STEP_REFUSAL);
}

static struct request *send_batch(struct model_batch *batch)
{
    note("batch %td goes to %s/%d, with records %d to %d", batch - model.batches,
         batch->topic->name, batch->partition, batch->first, batch->first + batch->count - 1);
    struct request *request = request_produce(batch->topic, heard_batch);
    request->subject = batch;
    request->produce_part = (struct stream_produce_part){.topic_id = batch->topic->id,
                                                         .partition = batch->partition,
                                                         .batch = buffer_bytes(&batch->bytes)};
    batch->is_in_flight = true;
    AS_NODE(stream_produce(node.stream, &request->produce));
    return request;
}

struct request *writers_produce(struct model_topic *topic)
{
    struct batch_builder builder;
    struct model_batch *batch = model_add_batch(topic, (int)roll(PARTITIONS), wall_ms(), &builder);
    batch_finish(&builder);
    return send_batch(batch);
}

void writers_produce_once(struct model_topic *topic)
{
    int partition = (int)roll(PARTITIONS);
    struct model_batch *last = topic->idempotent[partition];
    if (last && (last->is_in_flight || last->state == BATCH_IN_DOUBT))
        return;
    if (last && last->state == BATCH_ABSENT) {
        last->state = BATCH_IN_DOUBT;
        last->sent_ms = last->latest_ms = wall_ms();
        send_batch(last);
    } else if (last && last->latest_ms - last->sent_ms < DAY_MS / 2 && one_in(2)) {
        send_batch(last);
    } else {
        struct batch_builder builder;
        struct model_batch *batch = model_add_batch(topic, partition, wall_ms(), &builder);
        builder.producer_id = IDEMPOTENT_ID;
        builder.producer_epoch = 0;
        builder.base_sequence = batch->sequence = last ? last->sequence + last->count : 0;
        batch_finish(&builder);
        send_batch(topic->idempotent[partition] = batch);
    }
}

/* ---- Transactions ---- */

/* Its next request is INIT, which aborts what is open. */
static void give_up(struct transactor *transactor)
{
    if (transactor->open) {
        transactor->open->outcome = OUTCOME_ABORTED;
        reach(STEP_ABORT);
    }
    transactor->open = NULL;
    transactor->is_ready = false;
}

/* With NOWHERE, the positions are yet to be found. */
static void see_commit(struct transactor *transactor, uint64_t after)
{
    struct model_transaction *transaction = transactor->open;
    transaction->outcome = OUTCOME_COMMITTED;
    transactor->committed_offset = MAX(transactor->committed_offset, transaction->staged_offset);
    transactor->open = NULL;
    EACH_BATCH(batch)
        if (batch->transaction == transaction && batch->state == BATCH_STORED && after != NOWHERE)
            model_set_position(batch, after);
    reach(STEP_TRANSACTION);
}

static void heard_transaction(struct request *request)
{
    struct transactor *transactor = request->subject;
    const struct transaction_request *answer = &request->transact;
    note("%s: action %d has result %d", transactor->name, answer->action, answer->result);
    if (answer->write.error.code == ERROR_UNAVAILABLE)
        return;
    transactor->is_busy = false;
    request->is_good = answer->result == TRANSACTION_OK;
    if (!request->is_good) {
        give_up(transactor);
    } else if (answer->action == TRANSACTION_INIT) {
        transactor->producer_id = answer->producer_id;
        transactor->epoch = answer->epoch;
        transactor->is_ready = true;
    } else if (answer->action == TRANSACTION_ADD) {
        transactor->open = mem_zalloc(1, sizeof *transactor->open);
    } else if (answer->action == TRANSACTION_STAGE_OFFSETS) {
        transactor->open->staged_offset = transactor->offset.offset;
    } else if (answer->action == TRANSACTION_COMMIT) {
        see_commit(transactor, answer->start.opaque);
    } else {
        give_up(transactor);
        transactor->is_ready = true;
    }
}

static struct request *ask(struct transactor *transactor, enum transaction_action action)
{
    note("%s: action %d", transactor->name, action);
    struct request *request = request_transact(heard_transaction);
    struct transaction_request *asked = &request->transact;
    request->subject = transactor;
    asked->action = action;
    asked->id = asked->group = bytes_of(transactor->name);
    asked->producer_id = action == TRANSACTION_INIT ? -1 : transactor->producer_id;
    asked->epoch = (int16_t)(action == TRANSACTION_INIT ? -1 : transactor->epoch);
    asked->timeout_ms = 600000;
    asked->partitions = transactor->partitions;
    asked->partition_count = transactor->partition_count;
    asked->offsets = &transactor->offset;
    asked->offset_count = 1;
    transactor->is_busy = true;
    AS_NODE(stream_transact(node.stream, asked));
    return request;
}

/* Under a sequence, what a delete holds back depends on when each transaction applies. */
static bool takes_transactions(const struct model_topic *topic)
{
    return topic->state == TOPIC_LIVE && (topic->kind == KIND_APPEND || topic->kind == KIND_KEYED);
}

static void begin(struct transactor *transactor)
{
    transactor->partition_count = 0;
    EACH_TOPIC(topic)
        for (int partition = 0; takes_transactions(topic) && partition < PARTITIONS; partition++)
            transactor->partitions[transactor->partition_count++] =
                (struct transaction_partition){topic->id, partition};
    if (transactor->partition_count > 0)
        ask(transactor, TRANSACTION_ADD);
}

static void add_batch(struct transactor *transactor)
{
    struct transaction_partition at = transactor->partitions[roll(transactor->partition_count)];
    EACH_TOPIC(topic) {
        if (topic->id != at.topic_id || topic->state != TOPIC_LIVE)
            continue;
        struct batch_builder builder;
        struct model_batch *batch = model_add_batch(topic, (int)at.partition, wall_ms(), &builder);
        builder.flags = BATCH_TRANSACTIONAL;
        builder.producer_id = transactor->producer_id;
        builder.producer_epoch = transactor->epoch;
        batch_finish(&builder);
        batch->transaction = transactor->open;
        transactor->is_busy = true;
        send_batch(batch);
    }
}

void writers_transact(void)
{
    struct transactor *transactor = &transactors[roll(TRANSACTORS)];
    uint32_t choice = roll(12);
    if (transactor->is_busy)
        return;
    if (!transactor->is_ready) {
        ask(transactor, TRANSACTION_INIT);
    } else if (!transactor->open) {
        begin(transactor);
    } else if (choice < 7) {
        add_batch(transactor);
    } else if (choice < 8) {
        transactor->offset = (struct stream_offset){.topic_id = model.topics[0].id,
                                                    .offset = transactor->offset.offset + 1};
        if (model.topics[0].state == TOPIC_LIVE)
            ask(transactor, TRANSACTION_STAGE_OFFSETS);
    } else if (choice < 11) {
        transactor->open->outcome = OUTCOME_COMMITTING;
        ask(transactor, TRANSACTION_COMMIT);
    } else {
        transactor->open->outcome = OUTCOME_ABORTED;
        ask(transactor, TRANSACTION_ABORT);
    }
}

void writers_end_transactions(void)
{
    for (size_t i = 0; i < TRANSACTORS; i++) {
        give_up(&transactors[i]);
        struct request *request = ask(&transactors[i], TRANSACTION_INIT);
        node_await(&request->is_heard, "a transaction's abort");
        CHECK(request->is_good, "a transaction cannot be ended: %s",
              request->transact.write.error.message);
    }
}

/* ---- Group offsets ---- */

static void heard_offset(struct request *request)
{
    if (request->write.error.code) {
        machine_judge(&request->write.error);
        return;
    }
    offsets[request->topic - model.topics].acknowledged = request->number;
    reach(STEP_OFFSETS);
}

void writers_commit_offset(struct model_topic *topic)
{
    struct request *request = request_write(topic, heard_offset);
    request->number = ++offsets[topic - model.topics].sent;
    note("the group commits offset %" PRId64 " of %s", request->number, topic->name);
    struct stream_offset offset = {.topic_id = topic->id, .offset = request->number};
    AS_NODE(stream_commit_offsets(node.stream, bytes_of("group"), &offset, 1, &request->write));
}

static int64_t stored_offset(const char *group, const struct model_topic *topic)
{
    const struct stream_offset *stored =
        stream_group_offset(node.stream, bytes_of(group), topic->id, 0);
    return stored ? stored->offset : 0;
}

/* ---- After a start ---- */

static void recover_transactor(struct transactor *transactor)
{
    const struct transaction_view *view =
        stream_transaction(node.stream, bytes_of(transactor->name));
    CHECK(view || !transactor->is_ready, "the transactional id %s is lost", transactor->name);
    if (transactor->open && transactor->open->outcome == OUTCOME_COMMITTING &&
        view->state == TRANSACTION_COMMITTED)
        see_commit(transactor, NOWHERE);
    else if (transactor->is_busy)
        give_up(transactor);
    transactor->is_busy = false;
    const struct model_topic *topic = &model.topics[0];
    CHECK(topic->state != TOPIC_LIVE ||
              stored_offset(transactor->name, topic) == transactor->committed_offset,
          "the offset of group %s is not its last transaction's", transactor->name);
}

static bool lacks_position(const struct model_batch *batch)
{
    if (batch->transaction)
        return batch->transaction->outcome == OUTCOME_COMMITTED && batch->state == BATCH_STORED &&
               batch->after == NOWHERE;
    return batch->state == BATCH_IN_DOUBT;
}

static void place_batch(struct model_topic *topic, const struct stream_event *event)
{
    struct batch header;
    struct error err;
    MUST(batch_parse(event->data, &header, &err), err);
    int64_t number = header.base_timestamp_ms - FIRST_TIMESTAMP_MS;
    CHECK(number >= 0 && number < model.batch_count, "%s has a batch that nobody sent",
          topic->name);
    struct model_batch *batch = &model.batches[number];
    if (!lacks_position(batch)) {
        CHECK(batch->after != NOWHERE, "batch %" PRId64 " is back, though it was refused", number);
        return;
    }
    note("batch %" PRId64 " is found at offset %" PRId64, number, event->base_offset);
    batch->state = BATCH_STORED;
    batch->base_offset = event->base_offset;
    model_set_position(batch, event->progress.position.opaque - 1);
    reach(STEP_UNANSWERED_STORED);
}

/* No table can have a batch before its answer, so the journal still does. */
static void find_batches(struct model_topic *topic)
{
    const struct topic *stored = catalog_find_id(node.catalog, topic->id);
    struct stream_progress from = topic->kind == KIND_PLAIN
                                      ? (struct stream_progress){.position = {topic->end}}
                                      : commit_read_progress(stored);
    topic_release(stored);
    struct stream_cursor *cursor = stream_cursor_open(node.stream, topic->id, from);
    struct stream_event event;
    do {
        struct error err;
        MUST(stream_cursor_next(cursor, stream_topic_end(node.stream, topic->id), &event, &err),
             err);
        if (event.type == STREAM_EVENT_RECORDS)
            place_batch(topic, &event);
    } while (event.type != STREAM_EVENT_END);
    stream_cursor_close(cursor);
}

static void recover_topic(struct model_topic *topic)
{
    bool is_in_doubt = false;
    EACH_BATCH(batch)
        is_in_doubt |= batch->topic == topic && lacks_position(batch);
    if (is_in_doubt)
        find_batches(topic);
    EACH_BATCH(batch) {
        struct stream_bounds bounds;
        if (batch->topic != topic)
            continue;
        if (batch->state == BATCH_IN_DOUBT && !batch->transaction) {
            batch->state = BATCH_ABSENT;
            reach(STEP_UNANSWERED_GONE);
        }
        batch->is_in_flight = false;
        CHECK(!lacks_position(batch), "a committed transaction lacks a batch in %s", topic->name);
        CHECK(stream_bounds(node.stream, topic->id, batch->partition, &bounds) &&
                  (batch->state != BATCH_STORED ||
                   batch->base_offset + batch->count <= bounds.high_watermark),
              "the acknowledged batch %td is lost", batch - model.batches);
    }
    int64_t offset = stored_offset("group", topic);
    size_t index = (size_t)(topic - model.topics);
    CHECK(offset >= offsets[index].acknowledged && offset <= offsets[index].sent,
          "the group's offset in %s is %" PRId64 ", and not %" PRId64, topic->name, offset,
          offsets[index].acknowledged);
    offsets[index].acknowledged = offsets[index].sent = offset;
}

void writers_recover(void)
{
    for (size_t i = 0; i < TRANSACTORS; i++)
        recover_transactor(&transactors[i]);
    EACH_TOPIC(topic)
        if (topic->state == TOPIC_LIVE)
            recover_topic(topic);
}
