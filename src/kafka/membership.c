/* JoinGroup, SyncGroup, Heartbeat and LeaveGroup: the wire's side of stream/group.h. */
#include "kafka/groups.h"

typedef void answer_writer(struct request *request, enum kafka_code code,
                           const struct group_answer *answer);

/* A request waits for the coordinator, and then its answer waits for the journal. */
struct waiting {
    struct group_waiter waiter;
    struct roster_waiter stored;
    struct request *request;
    answer_writer *write;
    size_t header_size;
    struct bytes member_id;
};

static const struct group no_group = {.generation = -1};

static void cancel(struct request *request)
{
    struct waiting *waiting = request->state;
    group_cancel(&request->server->coordinator, &waiting->waiter);
}

static void on_stored(struct roster_waiter *stored, const struct error *err)
{
    struct waiting *waiting = CONTAINER_OF(stored, struct waiting, stored);
    struct request *request = waiting->request;
    if (err) {
        request_log(request, "cannot store a group's members", err);
        request->out.buffer.size = waiting->header_size;
        waiting->write(request, KAFKA_COORDINATOR_NOT_AVAILABLE,
                       &(struct group_answer){.member_id = waiting->member_id});
    }
    request_answer(request);
}

static void on_answer(struct group_waiter *waiter, const struct group_answer *answer)
{
    struct waiting *waiting = CONTAINER_OF(waiter, struct waiting, waiter);
    struct request *request = waiting->request;
    waiting->header_size = request->out.buffer.size;
    waiting->write(request, group_status_code(answer->status), answer);
    if (answer->status != GROUP_OK) {
        request_answer(request);
        return;
    }
    request_unpark(request);
    waiting->member_id = request_copy(request, answer->member_id);
    rosters_await(&request->server->rosters, answer->group->name, &waiting->stored);
}

/* Parks the request until the coordinator answers. */
static struct group_waiter *await(struct request *request, answer_writer *write)
{
    struct waiting *waiting = request->state = request_alloc(request, 1, sizeof *waiting);
    *waiting = (struct waiting){
        .waiter.done = on_answer, .stored.done = on_stored, .request = request, .write = write};
    request_park(request, -1, cancel);
    return &waiting->waiter;
}

static const struct group_pair *read_pairs(struct request *request, size_t *count)
{
    *count = read_count(&request->in);
    struct group_pair *pairs = request_alloc(request, *count, sizeof *pairs);
    for (size_t i = 0; i < *count; i++) {
        pairs[i].name = read_string(&request->in);
        pairs[i].value = read_nullable_bytes(&request->in);
        read_tags(&request->in);
    }
    return pairs;
}

/* ---- JoinGroup ---- */

static void write_joined(struct request *request, enum kafka_code code,
                         const struct group_answer *answer)
{
    struct writer *out = &request->out;
    const struct group *group = code == KAFKA_NONE ? answer->group : &no_group;
    request_write_throttle(request, 2);
    write_i16(out, code);
    write_i32(out, group->generation);
    if (request->version >= 7)
        write_nullable_string(out, group->protocol_type);
    (request->version >= 7 ? write_nullable_string : write_string)(out, group->protocol);
    write_string(out, answer->leader_id);
    if (request->version >= 9)
        write_bool(out, answer->skip_assignment);
    write_string(out, answer->member_id);
    size_t count = bytes_equal(answer->leader_id, answer->member_id) ? group->members.count : 0;
    write_count(out, count);
    for (size_t i = 0; i < count; i++) {
        const struct group_member *member = group->members.entries[i].value;
        write_string(out, member->id);
        if (request->version >= 5)
            write_nullable_string(out, member->instance_id);
        write_bytes(out, group_member_metadata(member, group->protocol));
        write_tags(out);
    }
}

bool handle_join(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct group_join join = {
        .client_id = request->client_id,
        .client_host = group_client_host(request),
        .id_required = request->version >= 4,
        .can_skip_assignment = request->version >= 9,
    };
    join.caller.group = read_string(in);
    join.session_ms = read_i32(in);
    join.rebalance_ms = request->version >= 1 ? read_i32(in) : join.session_ms;
    join.caller.member_id = read_string(in);
    if (request->version >= 5)
        join.caller.instance_id = read_nullable_string(in);
    join.protocol_type = read_string(in);
    join.protocols = read_pairs(request, &join.protocol_count);
    if (request->version >= 8)
        read_nullable_string(in); /* the reason */
    TRY(request_check(request, err));

    enum kafka_code code = owners_check(request, OWNED_GROUP, join.caller.group, NULL);
    if (code == KAFKA_NONE)
        code = group_name_code(join.caller.group);
    if (code == KAFKA_NONE && group_find_crew(request, join.caller.group))
        code = group_wait_for_others(request, err);
    if (code == KAFKA_NONE) {
        group_join(&request->server->coordinator, &join, await(request, write_joined));
    } else {
        write_joined(request, code, &(struct group_answer){0});
        request_answer(request);
    }
    return true;
}

/* ---- SyncGroup ---- */

static void write_synced(struct request *request, enum kafka_code code,
                         const struct group_answer *answer)
{
    const struct group *group = code == KAFKA_NONE ? answer->group : &no_group;
    request_write_throttle(request, 1);
    write_i16(&request->out, code);
    if (request->version >= 5) {
        write_nullable_string(&request->out, group->protocol_type);
        write_nullable_string(&request->out, group->protocol);
    }
    write_bytes(&request->out, answer->assignment);
}

bool handle_sync(struct request *request, struct error *err)
{
    struct group_sync sync = {.caller = group_read_caller(request, 3)};
    if (request->version >= 5) {
        sync.protocol_type = read_nullable_string(&request->in);
        sync.protocol = read_nullable_string(&request->in);
    }
    sync.assignments = read_pairs(request, &sync.assignment_count);
    TRY(request_check(request, err));
    enum kafka_code code = owners_check(request, OWNED_GROUP, sync.caller.group, NULL);
    if (code == KAFKA_NONE) {
        group_sync(&request->server->coordinator, &sync, await(request, write_synced));
    } else {
        write_synced(request, code, &(struct group_answer){0});
        request_answer(request);
    }
    return true;
}

/* ---- Heartbeat and LeaveGroup ---- */

bool handle_heartbeat(struct request *request, struct error *err)
{
    struct group_caller caller = group_read_caller(request, 3);
    TRY(request_check(request, err));
    enum kafka_code code = owners_check(request, OWNED_GROUP, caller.group, NULL);
    if (code == KAFKA_NONE)
        code = group_status_code(group_heartbeat(&request->server->coordinator, &caller));
    request_write_throttle(request, 1);
    write_i16(&request->out, code);
    request_answer(request);
    return true;
}

/* The member has left even if that could not be stored: at worst a restart waits out its session.
 */
static void on_left(struct roster_waiter *stored, const struct error *err)
{
    (void)err;
    request_answer(CONTAINER_OF(stored, struct waiting, stored)->request);
}

bool handle_leave(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct writer *out = &request->out;
    bool batched = request->version >= 3;
    struct bytes group = read_string(in);
    size_t count = batched ? read_count(in) : 1;
    struct group_caller *callers = request_alloc(request, count, sizeof *callers);
    for (size_t i = 0; i < count; i++) {
        callers[i].group = group;
        callers[i].member_id = read_string(in);
        if (batched)
            callers[i].instance_id = read_nullable_string(in);
        if (request->version >= 5)
            read_nullable_string(in); /* the reason */
        read_tags(in);
    }
    TRY(request_check(request, err));

    request_write_throttle(request, 1);
    enum kafka_code denial = owners_check(request, OWNED_GROUP, group, NULL);
    if (denial != KAFKA_NONE) {
        write_i16(out, denial);
        if (batched)
            write_count(out, 0);
        request_answer(request);
        return true;
    }
    if (batched) {
        write_i16(out, KAFKA_NONE);
        write_count(out, count);
    }
    for (size_t i = 0; i < count; i++) {
        if (batched) {
            write_string(out, callers[i].member_id);
            write_nullable_string(out, callers[i].instance_id);
        }
        write_i16(out, group_status_code(group_leave(&request->server->coordinator, &callers[i])));
        write_tags(out);
    }
    struct waiting *waiting = request_alloc(request, 1, sizeof *waiting);
    *waiting = (struct waiting){.stored.done = on_left, .request = request};
    rosters_await(&request->server->rosters, group, &waiting->stored);
    return true;
}
