/* DescribeGroups, ListGroups and DeleteGroups. A group exists while it has members or offsets. */
#include "kafka/groups.h"

#include <strings.h>

#include "kafka/connection.h"
#include "kafka/guard.h"

enum { WAITING_LOG_INTERVAL_MS = 60 * 1000 };
enum { STATE_RECONCILING = GROUP_STABLE + 1 }; /* of a crew */
enum group_type { TYPE_CLASSIC, TYPE_CONSUMER };

static const char *const state_names[] = {
    [GROUP_EMPTY] = "Empty",
    [GROUP_PREPARING] = "PreparingRebalance",
    [GROUP_COMPLETING] = "CompletingRebalance",
    [GROUP_STABLE] = "Stable",
    [STATE_RECONCILING] = "Reconciling",
};

enum kafka_code group_status_code(enum group_status status)
{
    static const enum kafka_code codes[] = {
        [GROUP_OK] = KAFKA_NONE,
        [GROUP_MEMBER_ID_REQUIRED] = KAFKA_MEMBER_ID_REQUIRED,
        [GROUP_UNKNOWN_MEMBER] = KAFKA_UNKNOWN_MEMBER_ID,
        [GROUP_FENCED] = KAFKA_FENCED_INSTANCE_ID,
        [GROUP_WRONG_GENERATION] = KAFKA_ILLEGAL_GENERATION,
        [GROUP_REBALANCING] = KAFKA_REBALANCE_IN_PROGRESS,
        [GROUP_WRONG_PROTOCOL] = KAFKA_INCONSISTENT_GROUP_PROTOCOL,
        [GROUP_BAD_SESSION_TIMEOUT] = KAFKA_INVALID_SESSION_TIMEOUT,
        [GROUP_FULL] = KAFKA_GROUP_MAX_SIZE_REACHED,
        [GROUP_CANCELLED] = KAFKA_COORDINATOR_NOT_AVAILABLE,
    };
    return codes[status];
}

enum kafka_code group_name_code(struct bytes name)
{
    bool valid = name.size > 0 && name.size <= STREAM_GROUP_NAME_BYTES_MAX;
    return valid ? KAFKA_NONE : KAFKA_INVALID_GROUP_ID;
}

enum kafka_code group_write_code(const struct request *request, const struct stream_request *write)
{
    if (write->error.code == ERROR_NONE)
        return KAFKA_NONE;
    request_log(request, "cannot change a group's offsets", &write->error);
    return write->error.code == ERROR_LIMIT ? KAFKA_INVALID_COMMIT_OFFSET_SIZE
                                            : KAFKA_COORDINATOR_NOT_AVAILABLE;
}

struct group_caller group_read_caller(struct request *request, int16_t instance_from_version)
{
    struct group_caller caller = {.group = read_string(&request->in)};
    caller.generation = read_i32(&request->in);
    caller.member_id = read_string(&request->in);
    if (request->version >= instance_from_version)
        caller.instance_id = read_nullable_string(&request->in);
    return caller;
}

const struct group *group_find_active(const struct request *request, struct bytes name)
{
    const struct group *group = map_get(&request->server->coordinator.groups, name);
    return group && group->state != GROUP_EMPTY ? group : NULL;
}

const struct crew *group_find_crew(const struct request *request, struct bytes name)
{
    return map_get(&request->server->crews.by_name, name);
}

static unsigned crew_state(const struct crew *crew)
{
    return crew_is_stable(crew) ? (unsigned)GROUP_STABLE : (unsigned)STATE_RECONCILING;
}

const char *group_crew_state(const struct crew *crew)
{
    return state_names[crew_state(crew)];
}

enum kafka_code group_wait_for_others(const struct request *request, struct error *err)
{
    error_format(err, ERROR_UNAVAILABLE, "the group has members with another group.protocol");
    error_format_hint(err, "This one joins when they have all left.");
    /* Each asks ten times a second, which would leave other clients no room in the log. */
    struct kafka_server *server = request->server;
    if (server_now_ms(server) >= server->waiting_log_due_ms) {
        server->waiting_log_due_ms = server_now_ms(server) + WAITING_LOG_INTERVAL_MS;
        request_log(request, "a consumer waits", err);
    }
    return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
}

enum kafka_code group_commit_code(const struct request *request, const struct group_caller *caller,
                                  enum kafka_code stale)
{
    rosters_precede_commit(&request->server->rosters, caller->group);
    const struct crew *crew = group_find_crew(request, caller->group);
    if (!crew)
        return group_status_code(group_check_commit(&request->server->coordinator, caller));
    enum crew_status status = crew_check_commit(crew, caller->member_id, caller->generation);
    return status == CREW_WRONG_EPOCH ? stale : crew_status_code(status);
}

struct bytes group_client_host(struct request *request)
{
    return bytes_of(arena_printf(&request->arena, "/%s", request->connection->host));
}

bool group_has_offsets(const struct request *request, struct bytes name)
{
    size_t count = 0;
    stream_group_offsets(request->server->stream, name, &count);
    return count > 0;
}

/* A group that only has offsets was a group of consumers. */
static struct group idle_group(struct bytes name)
{
    return (struct group){.name = name, .protocol_type = bytes_of("consumer")};
}

/* ---- DescribeGroups ---- */

static void write_member(struct request *request, const struct group *group,
                         const struct group_member *member)
{
    struct writer *out = &request->out;
    bool stable = group->state == GROUP_STABLE;
    write_string(out, member->id);
    if (request->version >= 4)
        write_nullable_string(out, member->instance_id);
    write_string(out, member->client_id);
    write_string(out, member->client_host);
    write_bytes(out, stable ? group_member_metadata(member, group->protocol) : bytes_of(""));
    write_bytes(out, stable ? member->assignment : bytes_of(""));
    write_tags(out);
}

static void write_description(struct request *request, struct bytes name, bool wants_operations)
{
    struct writer *out = &request->out;
    struct group idle = idle_group(name);
    enum kafka_code code = owners_check(request, OWNED_GROUP, name, NULL);
    const struct group *group = code == KAFKA_NONE ? group_find_active(request, name) : NULL;
    /* As in Kafka, a crew is no group to this request. */
    bool exists = group || (code == KAFKA_NONE && group_has_offsets(request, name) &&
                            !group_find_crew(request, name));
    group = group ? group : &idle;
    write_i16(out, code);
    write_string(out, name);
    write_text(out, exists ? state_names[group->state] : "Dead");
    write_string(out, exists ? group->protocol_type : bytes_of(""));
    write_string(out, group->state == GROUP_STABLE ? group->protocol : bytes_of(""));
    write_count(out, group->members.count);
    for (size_t i = 0; i < group->members.count && !out->overflowed; i++)
        write_member(request, group, group->members.entries[i].value);
    if (request->version >= 3)
        request_write_operations(request, wants_operations, code ? 0 : GROUP_OPERATIONS);
    write_tags(out);
}

bool handle_describe_groups(struct request *request, struct error *err)
{
    size_t count;
    const struct bytes *names = request_read_strings(request, &count);
    bool wants_operations = request->version >= 3 && read_bool(&request->in);
    TRY(request_check(request, err));
    request_write_throttle(request, 1);
    write_count(&request->out, count);
    for (size_t i = 0; i < count; i++)
        write_description(request, names[i], wants_operations);
    request_answer(request);
    return true;
}

/* ---- ListGroups ---- */

/* Reads a filter, if the version has it, and gives a bit for each of `names` that passes. */
static unsigned read_filter(struct request *request, int16_t from_version, const char *const *names,
                            size_t name_count)
{
    size_t count = request->version >= from_version ? read_count(&request->in) : 0;
    unsigned passing = count == 0 ? ~0U : 0;
    for (size_t i = 0; i < count; i++) {
        struct bytes wanted = read_string(&request->in);
        for (size_t j = 0; j < name_count; j++)
            if (wanted.size == strlen(names[j]) &&
                strncasecmp((const char *)wanted.data, names[j], wanted.size) == 0)
                passing |= 1U << j;
    }
    return passing;
}

static const char *const type_names[] = {[TYPE_CLASSIC] = "classic", [TYPE_CONSUMER] = "consumer"};

struct listing {
    const struct request *request;
    struct writer out;
    int16_t version;
    unsigned states, types; /* a bit for each that is wanted */
    size_t count;
};

static void add_listed(struct listing *listing, struct group group, unsigned state,
                       enum group_type type)
{
    if (!(listing->states & 1U << state) || !(listing->types & 1U << type) ||
        !owners_allow(listing->request, OWNED_GROUP, group.name))
        return;
    write_string(&listing->out, group.name);
    write_string(&listing->out, group.protocol_type);
    if (listing->version >= 4)
        write_text(&listing->out, state_names[state]);
    if (listing->version >= 5)
        write_text(&listing->out, type_names[type]);
    write_tags(&listing->out);
    listing->count++;
}

bool handle_list_groups(struct request *request, struct error *err)
{
    struct listing listing = {
        .request = request, .out.flexible = request->out.flexible, .version = request->version};
    listing.states = read_filter(request, 4, state_names, ARRAY_COUNT(state_names));
    listing.types = read_filter(request, 5, type_names, ARRAY_COUNT(type_names));
    TRY(request_check(request, err));

    struct kafka_server *server = request->server;
    for (size_t i = 0; i < server->coordinator.groups.count; i++) {
        const struct group *group = server->coordinator.groups.entries[i].value;
        if (group->state != GROUP_EMPTY)
            add_listed(&listing, *group, group->state, TYPE_CLASSIC);
    }
    for (size_t i = 0; i < server->crews.by_name.count; i++) {
        const struct crew *crew = server->crews.by_name.entries[i].value;
        add_listed(&listing, idle_group(crew->name), crew_state(crew), TYPE_CONSUMER);
    }
    for (size_t i = 0; i < stream_group_count(server->stream); i++) {
        struct bytes name = stream_group_name(server->stream, i);
        if (!group_find_active(request, name) && !group_find_crew(request, name))
            add_listed(&listing, idle_group(name), GROUP_EMPTY, TYPE_CLASSIC);
    }
    request_write_throttle(request, 1);
    write_i16(&request->out, KAFKA_NONE);
    write_count(&request->out, listing.count);
    write_raw(&request->out, buffer_bytes(&listing.out.buffer));
    request->out.overflowed |= listing.out.overflowed;
    buffer_free(&listing.out.buffer);
    request_answer(request);
    return true;
}

/* ---- DeleteGroups ---- */

struct deletion {
    struct request *request;
    const struct bytes *names;
    struct stream_request write;
};

static void write_deleted(struct request *request, enum kafka_code code)
{
    const struct deletion *deletion = request->state;
    struct bytes name = deletion->names[request->each.index - 1];
    if (code == KAFKA_NONE || code == KAFKA_GROUP_ID_NOT_FOUND)
        owners_release(request->server, OWNED_GROUP, name);
    guard_audit(request, name, code, NULL);
    write_i16(&request->out, code);
    write_tags(&request->out);
}

static void on_deleted(struct stream_request *write)
{
    struct request *request = CONTAINER_OF(write, struct deletion, write)->request;
    write_deleted(request, group_write_code(request, write));
    request_resume(request);
}

static bool delete_group(struct request *request, size_t index)
{
    struct deletion *deletion = request->state;
    struct bytes name = deletion->names[index];
    write_string(&request->out, name);
    enum kafka_code denial = owners_check(request, OWNED_GROUP, name, NULL);
    if (denial != KAFKA_NONE) {
        write_deleted(request, denial);
    } else if (request_is_hurried(request)) {
        write_deleted(request, KAFKA_COORDINATOR_NOT_AVAILABLE);
    } else if (group_find_active(request, name) || group_find_crew(request, name)) {
        write_deleted(request, KAFKA_NON_EMPTY_GROUP);
    } else if (!group_has_offsets(request, name)) {
        write_deleted(request, KAFKA_GROUP_ID_NOT_FOUND);
    } else {
        deletion->write = (struct stream_request){.done = on_deleted};
        stream_delete_group(request->server->stream, name, &deletion->write);
        return false;
    }
    return true;
}

bool handle_delete_groups(struct request *request, struct error *err)
{
    struct deletion *deletion = request->state = request_alloc(request, 1, sizeof *deletion);
    size_t count;
    deletion->request = request;
    deletion->names = request_read_strings(request, &count);
    TRY(request_check(request, err));
    /* A client that has waited out a session should not have to wait for the next tick too. */
    coordinator_tick(&request->server->coordinator);
    crews_tick(&request->server->crews);
    request_write_throttle(request, 0);
    write_count(&request->out, count);
    request_each(request, count, delete_group, request_answer);
    return true;
}
