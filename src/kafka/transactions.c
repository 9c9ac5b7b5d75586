/* The requests of a transactional producer: InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn,
 * TxnOffsetCommit and EndTxn. */
#include "kafka/groups.h"
#include "kafka/guard.h"
#include "kafka/targets.h"
#include "stream/transaction.h"

struct exchange {
    struct request *request;
    struct targets targets;
    int16_t fenced_from_version; /* older clients know only KAFKA_INVALID_PRODUCER_EPOCH */
    struct transaction_request call;
};

/* Reads the transactional id. */
static struct exchange *exchange_new(struct request *request, enum transaction_action action,
                                     int16_t fenced_from_version)
{
    struct exchange *exchange = request_alloc(request, 1, sizeof *exchange);
    struct bytes id = read_nullable_string(&request->in);
    exchange->request = request;
    exchange->fenced_from_version = fenced_from_version;
    exchange->call.action = action;
    exchange->call.id = id.data ? request_copy(request, id) : id;
    return exchange;
}

static void read_producer(struct exchange *exchange)
{
    exchange->call.producer_id = read_i64(&exchange->request->in);
    exchange->call.epoch = read_i16(&exchange->request->in);
}

static enum kafka_code check_owner(const struct exchange *exchange)
{
    return owners_check(exchange->request, OWNED_TRANSACTION, exchange->call.id, NULL);
}

/* For a request that also names a group. */
static enum kafka_code check_owners(const struct exchange *exchange, struct bytes group)
{
    enum kafka_code code = check_owner(exchange);
    return code ? code : owners_check(exchange->request, OWNED_GROUP, group, NULL);
}

static void submit(struct exchange *exchange, void (*done)(struct transaction_request *call))
{
    exchange->call.done = done;
    stream_transact(exchange->request->server->stream, &exchange->call);
}

static enum kafka_code result_code(const struct exchange *exchange)
{
    const struct transaction_request *call = &exchange->call;
    if (call->result != TRANSACTION_OK) /* None of these answers has room for a message. */
        request_log(exchange->request, "refused a transactional producer", &call->write.error);
    switch (call->result) {
    case TRANSACTION_OK:
        return KAFKA_NONE;
    case TRANSACTION_UNKNOWN_PRODUCER:
        return KAFKA_INVALID_PRODUCER_ID_MAPPING;
    case TRANSACTION_FENCED:
        return exchange->request->version >= exchange->fenced_from_version
                   ? KAFKA_PRODUCER_FENCED
                   : KAFKA_INVALID_PRODUCER_EPOCH;
    case TRANSACTION_WRONG_STATE:
        return KAFKA_INVALID_TXN_STATE;
    case TRANSACTION_BAD_ID:
        return KAFKA_INVALID_REQUEST;
    case TRANSACTION_BAD_TIMEOUT:
        return KAFKA_INVALID_TRANSACTION_TIMEOUT;
    case TRANSACTION_FAILED:
        break;
    }
    if (call->write.error.code != ERROR_LIMIT)
        return KAFKA_COORDINATOR_NOT_AVAILABLE;
    return call->action == TRANSACTION_STAGE_OFFSETS ? KAFKA_INVALID_COMMIT_OFFSET_SIZE
                                                     : KAFKA_POLICY_VIOLATION;
}

static void answer_code(struct request *request, enum kafka_code code)
{
    request_write_throttle(request, 0);
    write_i16(&request->out, code);
    request_answer(request);
}

static void on_result(struct transaction_request *call)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);
    answer_code(exchange->request, result_code(exchange));
}

static void answer_targets(struct exchange *exchange, enum kafka_code code)
{
    targets_refuse(&exchange->targets, code);
    request_write_throttle(exchange->request, 0);
    targets_write(exchange->request, &exchange->targets, target_write_code);
    request_answer(exchange->request);
}

static void on_targets_result(struct transaction_request *call)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);
    answer_targets(exchange, result_code(exchange));
}

/* ---- InitProducerId ---- */

static void answer_producer(const struct exchange *exchange, enum kafka_code code)
{
    struct request *request = exchange->request;
    request_write_throttle(request, 0);
    write_i16(&request->out, code);
    write_i64(&request->out, code == KAFKA_NONE ? exchange->call.producer_id : -1);
    write_i16(&request->out, (int16_t)(code == KAFKA_NONE ? exchange->call.epoch : -1));
    request_answer(request);
}

static void on_initialized(struct transaction_request *call)
{
    struct exchange *exchange = CONTAINER_OF(call, struct exchange, call);
    enum kafka_code code = result_code(exchange);
    if (owners_is_foreign(exchange->request, OWNED_TRANSACTION, call->id))
        guard_audit(exchange->request, call->id, code, NULL);
    answer_producer(exchange, code);
}

static void on_id_stored(struct stream_request *stored)
{
    answer_producer(CONTAINER_OF(stored, struct exchange, call.write),
                    stored->error.code ? KAFKA_COORDINATOR_NOT_AVAILABLE : KAFKA_NONE);
}

static enum kafka_code check_idempotent(const struct request *request, struct error *err)
{
    if (guard_has_grants(request))
        return KAFKA_NONE;
    error_format(err, ERROR_FORBIDDEN, "user \"%s\" has no grant", request->principal.name);
    guard_deny(request, (struct bytes){0}, err);
    return KAFKA_CLUSTER_AUTHORIZATION_FAILED;
}

bool handle_init_producer_id(struct request *request, struct error *err)
{
    struct exchange *exchange = exchange_new(request, TRANSACTION_INIT, 4);
    struct transaction_request *call = &exchange->call;
    call->timeout_ms = read_i32(&request->in);
    call->producer_id = call->epoch = -1;
    if (request->version >= 3)
        read_producer(exchange);
    TRY(request_check(request, err));
    enum kafka_code denial = call->id.data ? check_owner(exchange) : check_idempotent(request, err);
    if (denial != KAFKA_NONE) {
        answer_producer(exchange, denial);
    } else if (!call->id.data) { /* Outside transactions, an old id and epoch do not matter. */
        call->write.done = on_id_stored;
        call->producer_id = stream_new_producer_id(request->server->stream, &call->write);
        call->epoch = 0;
    } else if ((call->producer_id < 0) != (call->epoch < 0)) {
        answer_producer(exchange, KAFKA_INVALID_REQUEST);
    } else {
        submit(exchange, on_initialized);
    }
    return true;
}

/* ---- AddPartitionsToTxn ---- */

/* Even an abort would write a marker, and so take an offset. */
static void screen_partition(struct request *request, const struct topic *topic,
                             struct target *target)
{
    struct error err;
    if (target->code != KAFKA_NONE || topic_check_writable(topic, &err))
        return;
    target->code = KAFKA_INVALID_TOPIC;
    request_log(request, "refused a transactional producer", &err);
}

bool handle_add_partitions(struct request *request, struct error *err)
{
    struct exchange *exchange = exchange_new(request, TRANSACTION_ADD, 2);
    read_producer(exchange);
    exchange->targets = targets_read(request, sizeof(struct target), screen_partition);
    TRY(request_check(request, err));
    enum kafka_code denial = check_owner(exchange);
    if (denial != KAFKA_NONE) {
        targets_deny(&exchange->targets, denial);
        answer_targets(exchange, denial);
        return true;
    }
    size_t count = exchange->targets.count;
    struct transaction_partition *partitions = request_alloc(request, count, sizeof *partitions);
    for (size_t i = 0; i < count; i++) {
        const struct target *target = exchange->targets.all[i];
        if (target->code != KAFKA_NONE) {
            answer_targets(exchange, KAFKA_OPERATION_NOT_ATTEMPTED);
            return true;
        }
        partitions[i] = (struct transaction_partition){target->topic_id, target->partition};
    }
    exchange->call.partitions = partitions;
    exchange->call.partition_count = count;
    submit(exchange, on_targets_result);
    return true;
}

/* ---- AddOffsetsToTxn and TxnOffsetCommit ---- */

/* Offsets are kept with their transaction, so the group need not be. */
bool handle_add_offsets(struct request *request, struct error *err)
{
    struct exchange *exchange = exchange_new(request, TRANSACTION_ADD, 2);
    read_producer(exchange);
    struct bytes group = read_string(&request->in);
    TRY(request_check(request, err));
    enum kafka_code code = check_owners(exchange, group);
    if (code == KAFKA_NONE)
        code = group_name_code(group);
    if (code == KAFKA_NONE)
        submit(exchange, on_result);
    else
        answer_code(request, code);
    return true;
}

static void read_staged(struct request *request, const struct topic *topic, struct target *target)
{
    (void)topic;
    struct reader *in = &request->in;
    struct stream_offset *offset = &((struct offset_target *)target)->offset;
    offset->offset = read_i64(in);
    offset->leader_epoch = request->version >= 2 ? read_i32(in) : -1;
    offset_target_read_metadata(request, target);
}

/* A producer that does not say which member it works for is taken at its word. One that does may
 * commit in the middle of a rebalance too, since `require_stable` keeps the next owner waiting. */
static enum kafka_code check_member(struct request *request, const struct group_caller *caller)
{
    if (caller->generation < 0 && caller->member_id.size == 0 && !caller->instance_id.data)
        return KAFKA_NONE;
    enum kafka_code code = group_commit_code(request, caller, KAFKA_ILLEGAL_GENERATION);
    return code == KAFKA_REBALANCE_IN_PROGRESS ? KAFKA_NONE : code;
}

bool handle_stage_offsets(struct request *request, struct error *err)
{
    struct exchange *exchange = exchange_new(request, TRANSACTION_STAGE_OFFSETS, INT16_MAX);
    struct transaction_request *call = &exchange->call;
    struct group_caller caller = {.group = read_string(&request->in), .generation = -1};
    read_producer(exchange);
    if (request->version >= 3) {
        caller.generation = read_i32(&request->in);
        caller.member_id = read_string(&request->in);
        caller.instance_id = read_nullable_string(&request->in);
    }
    exchange->targets = targets_read(request, sizeof(struct offset_target), read_staged);
    TRY(request_check(request, err));
    enum kafka_code denial = check_owners(exchange, caller.group);
    targets_deny(&exchange->targets, denial);
    targets_refuse(&exchange->targets, group_name_code(caller.group));
    if (denial == KAFKA_NONE)
        targets_refuse(&exchange->targets, check_member(request, &caller));
    call->group = caller.group;
    call->offsets = offset_targets_collect(request, &exchange->targets, &call->offset_count);
    if (call->offset_count > 0)
        submit(exchange, on_targets_result);
    else
        answer_targets(exchange, KAFKA_NONE);
    return true;
}

/* ---- EndTxn ---- */

bool handle_end_transaction(struct request *request, struct error *err)
{
    struct exchange *exchange = exchange_new(request, TRANSACTION_ABORT, 2);
    read_producer(exchange);
    if (read_bool(&request->in))
        exchange->call.action = TRANSACTION_COMMIT;
    TRY(request_check(request, err));
    enum kafka_code denial = check_owner(exchange);
    if (denial == KAFKA_NONE)
        submit(exchange, on_result);
    else
        answer_code(request, denial);
    return true;
}
