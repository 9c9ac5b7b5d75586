/* DescribeProducers, DescribeTransactions and ListTransactions. */
#include <stdlib.h>

#include "kafka/targets.h"
#include "stream/transaction.h"

/* ---- DescribeProducers ---- */

struct producer_list {
    struct producer_view *views;
    size_t count;
};

static struct transaction_partition partition_of(const struct target *target)
{
    return (struct transaction_partition){target->topic_id, target->partition};
}

static void note_producer(void *context, const struct producer_view *view)
{
    struct producer_list *list = map_get(context, MAP_KEY(view->at));
    if (list)
        *ARRAY_PUSH(list->views, list->count) = *view;
}

static void write_producers(struct request *request, const struct target *target)
{
    struct writer *out = &request->out;
    struct transaction_partition at = partition_of(target);
    const struct producer_list *list = map_get(request->state, MAP_KEY(at));
    size_t count = target->code == KAFKA_NONE && !out->overflowed ? list->count : 0;
    target_write_code(request, target);
    write_text(out, NULL);
    write_count(out, count);
    for (size_t i = 0; i < count; i++) {
        const struct producer_view *view = &list->views[i];
        write_i64(out, view->producer_id);
        write_i32(out, view->epoch);
        write_i32(out, view->last_sequence);
        write_i64(out, view->last_ms);
        write_i32(out, 0); /* the coordinator's epoch */
        write_i64(out, view->open_offset);
        write_tags(out);
    }
}

static void free_views(void *value)
{
    free(((struct producer_list *)value)->views);
}

bool handle_describe_producers(struct request *request, struct error *err)
{
    struct targets targets = targets_read(request, sizeof(struct target), NULL);
    TRY(request_check(request, err));
    struct map lists = {0};
    for (size_t i = 0; i < targets.count; i++) {
        struct transaction_partition at = partition_of(targets.all[i]);
        map_put(&lists, MAP_KEY(at), request_alloc(request, 1, sizeof(struct producer_list)));
    }
    stream_visit_producers(request->server->stream, note_producer, &lists);
    request->state = &lists;
    request_write_throttle(request, 0);
    targets_write(request, &targets, write_producers);
    request->state = NULL;
    map_free(&lists, free_views);
    request_answer(request);
    return true;
}

/* ---- DescribeTransactions ---- */

/* Kafka's other states follow. No transaction is ever in one of those. */
static const char *const state_names[] = {
    [TRANSACTION_EMPTY] = "Empty",
    [TRANSACTION_OPEN] = "Ongoing",
    [TRANSACTION_COMMITTED] = "CompleteCommit",
    [TRANSACTION_ABORTED] = "CompleteAbort",
    "PrepareCommit",
    "PrepareAbort",
    "PrepareEpochFence",
    "Dead",
};

static void write_partitions(struct request *request, const struct transaction_view *view)
{
    struct writer *out = &request->out;
    const struct transaction_partition *all = view->partitions;
    size_t topic_count = 0;
    for (size_t i = 0; i < view->partition_count; i++)
        topic_count += i == 0 || all[i].topic_id != all[i - 1].topic_id;
    write_count(out, topic_count);
    for (size_t first = 0, end = 0; first < view->partition_count; first = end) {
        while (end < view->partition_count && all[end].topic_id == all[first].topic_id)
            end++;
        const struct topic *topic = catalog_find_id(request->server->catalog, all[first].topic_id);
        write_text(out, topic ? topic->name : ""); /* It may have been dropped. */
        write_count(out, topic ? end - first : 0);
        for (size_t i = first; topic && i < end; i++)
            write_i32(out, (int32_t)all[i].partition);
        write_tags(out);
        topic_release(topic);
    }
}

static void write_transaction(struct request *request, struct bytes id)
{
    static const struct transaction_view none = {.producer_id = -1, .epoch = -1, .started_ms = -1};
    struct writer *out = &request->out;
    enum kafka_code denial = owners_check(request, OWNED_TRANSACTION, id, NULL);
    const struct transaction_view *found =
        denial ? NULL : stream_transaction(request->server->stream, id);
    const struct transaction_view *view = found ? found : &none;
    write_i16(out, denial || found ? denial : KAFKA_TRANSACTIONAL_ID_NOT_FOUND);
    write_string(out, id);
    write_text(out, found ? state_names[view->state] : "");
    write_i32(out, view->timeout_ms);
    write_i64(out, view->started_ms);
    write_i64(out, view->producer_id);
    write_i16(out, view->epoch);
    write_partitions(request, view);
    write_tags(out);
}

bool handle_describe_transactions(struct request *request, struct error *err)
{
    size_t count = 0;
    const struct bytes *ids = request_read_strings(request, &count);
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_count(&request->out, count);
    for (size_t i = 0; i < count && !request->out.overflowed; i++)
        write_transaction(request, ids[i]);
    request_answer(request);
    return true;
}

/* ---- ListTransactions ---- */

struct sieve {
    unsigned states;         /* a bit for each that is wanted */
    struct map producer_ids; /* empty for all */
    int64_t started_before_ms;
};

static unsigned state_bit(struct bytes name)
{
    for (size_t i = 0; i < ARRAY_COUNT(state_names); i++)
        if (bytes_equal(name, bytes_of(state_names[i])))
            return 1U << i;
    return 0;
}

/* Writes the names that are no state's, and gives the bits of the others. */
static unsigned write_unknown_states(struct writer *out, const struct bytes *names, size_t count)
{
    unsigned states = count ? 0 : ~0U;
    size_t unknown_count = 0;
    for (size_t i = 0; i < count; i++) {
        states |= state_bit(names[i]);
        unknown_count += !state_bit(names[i]);
    }
    write_count(out, unknown_count);
    for (size_t i = 0; i < count; i++)
        if (!state_bit(names[i]))
            write_string(out, names[i]);
    return states;
}

static bool passes(const struct request *request, const struct sieve *sieve,
                   const struct transaction_view *view)
{
    return sieve->states >> view->state & 1 && view->started_ms < sieve->started_before_ms &&
           (!sieve->producer_ids.count ||
            map_get(&sieve->producer_ids, MAP_KEY(view->producer_id))) &&
           owners_allow(request, OWNED_TRANSACTION, view->id);
}

/* In one pass, since grants can change meanwhile. */
static void write_matches(struct request *request, const struct sieve *sieve)
{
    struct writer matches = {.flexible = request->out.flexible};
    size_t count = 0;
    for (const struct transaction_view *view = NULL;
         (view = stream_next_transaction(request->server->stream, view));) {
        if (!passes(request, sieve, view))
            continue;
        write_string(&matches, view->id);
        write_i64(&matches, view->producer_id);
        write_text(&matches, state_names[view->state]);
        write_tags(&matches);
        count++;
    }
    write_count(&request->out, count);
    write_raw(&request->out, buffer_bytes(&matches.buffer));
    request->out.overflowed |= matches.overflowed;
    buffer_free(&matches.buffer);
}

bool handle_list_transactions(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct io *io = request->server->runtime->io;
    struct sieve sieve = {0};
    size_t state_count = 0;
    const struct bytes *states = request_read_strings(request, &state_count);
    for (size_t left = read_count(in); left > 0 && !in->wire.failed; left--) {
        int64_t producer_id = read_i64(in);
        map_put(&sieve.producer_ids, MAP_KEY(producer_id), request);
    }
    int64_t older_than_ms = request->version >= 1 ? read_i64(in) : -1;
    sieve.started_before_ms = older_than_ms < 0 ? INT64_MAX : io->wall_ms(io) - older_than_ms;
    bool ok = request_check(request, err);
    if (ok) {
        request_write_throttle(request, 0);
        write_i16(&request->out, KAFKA_NONE);
        sieve.states = write_unknown_states(&request->out, states, state_count);
        write_matches(request, &sieve);
        request_answer(request);
    }
    map_free(&sieve.producer_ids, NULL);
    return ok;
}
