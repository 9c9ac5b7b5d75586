/* ConsumerGroupHeartbeat and ConsumerGroupDescribe: the wire's side of stream/crew.h. */
#include <inttypes.h>

#include "catalog/view_topics.h"
#include "kafka/connection.h"
#include "kafka/groups.h"
#include "kafka/guard.h"

enum kafka_code crew_status_code(enum crew_status status)
{
    static const enum kafka_code codes[] = {
        [CREW_OK] = KAFKA_NONE,
        [CREW_INVALID] = KAFKA_INVALID_REQUEST,
        [CREW_BAD_PATTERN] = KAFKA_INVALID_REGULAR_EXPRESSION,
        [CREW_UNKNOWN_ASSIGNOR] = KAFKA_UNSUPPORTED_ASSIGNOR,
        [CREW_UNKNOWN_MEMBER] = KAFKA_UNKNOWN_MEMBER_ID,
        [CREW_WRONG_EPOCH] = KAFKA_FENCED_MEMBER_EPOCH,
        [CREW_FENCED] = KAFKA_FENCED_INSTANCE_ID,
        [CREW_INSTANCE_TAKEN] = KAFKA_UNRELEASED_INSTANCE_ID,
        [CREW_FULL] = KAFKA_GROUP_MAX_SIZE_REACHED,
    };
    return codes[status];
}

typedef bool seat_test(const struct seat *seat, const struct crew_member *member);

static bool seat_is_share(const struct seat *seat, const struct crew_member *member)
{
    return seat->target == member;
}

static size_t count_seats(const struct crew_topic *topic, const struct crew_member *member,
                          seat_test *test)
{
    size_t count = 0;
    for (int32_t i = 0; i < topic->seat_count; i++)
        count += test(&topic->seats[i], member);
    return count;
}

static void write_partitions(struct request *request, const struct crew *crew,
                             const struct crew_member *member, seat_test *test, bool with_names)
{
    struct writer *out = &request->out;
    size_t topic_count = 0;
    for (size_t i = 0; i < crew->topics.count; i++)
        topic_count += count_seats(crew->topics.entries[i].value, member, test) > 0;
    write_count(out, topic_count);
    for (size_t i = 0; i < crew->topics.count; i++) {
        const struct crew_topic *topic = crew->topics.entries[i].value;
        size_t count = count_seats(topic, member, test);
        if (!count)
            continue;
        write_raw(out, MAP_KEY(topic->uuid));
        if (with_names) {
            const struct topic *named =
                catalog_find_readable_id(request->server->catalog, topic->id);
            write_text(out, named ? named->name : "");
            topic_release(named);
        }
        write_count(out, count);
        for (int32_t j = 0; j < topic->seat_count; j++)
            if (test(&topic->seats[j], member))
                write_i32(out, j);
        write_tags(out);
    }
    write_tags(out);
}

/* ---- ConsumerGroupHeartbeat ---- */

static void read_claims(struct request *request, struct crew_beat *beat)
{
    struct reader *in = &request->in;
    bool is_null = false;
    beat->claim_count = read_nullable_count(in, &is_null);
    struct crew_claim *claims = request_alloc(request, beat->claim_count + 1, sizeof *claims);
    beat->claims = is_null ? NULL : claims;
    for (struct crew_claim *claim = claims; claim < claims + beat->claim_count; claim++) {
        claim->uuid = wire_take(&in->wire, UUID_BYTES);
        claim->count = read_count(in);
        int32_t *partitions = request_alloc(request, claim->count, sizeof *partitions);
        for (size_t i = 0; i < claim->count; i++)
            partitions[i] = read_i32(in);
        claim->partitions = partitions;
        read_tags(in);
    }
}

static struct crew_beat read_beat(struct request *request)
{
    struct reader *in = &request->in;
    struct crew_beat beat = {.client_id = request->client_id,
                             .client_host = group_client_host(request),
                             .user_id = request->principal.user_id};
    beat.group = read_string(in);
    beat.member_id = read_string(in);
    beat.epoch = read_i32(in);
    beat.instance_id = read_nullable_string(in);
    beat.rack = read_nullable_string(in);
    beat.rebalance_ms = read_i32(in);
    beat.names = request_read_strings(request, &beat.name_count);
    if (request->version >= 1)
        beat.pattern = read_nullable_string(in);
    beat.assignor = read_nullable_string(in);
    read_claims(request, &beat);
    return beat;
}

/* In version 0 a member may leave its id to the node. */
static struct bytes make_id(struct request *request)
{
    struct io *io = request->server->runtime->io;
    uint64_t random[2];
    io->random(io, random, sizeof random);
    return bytes_of(
        arena_printf(&request->arena, "%016" PRIx64 "%016" PRIx64, random[0], random[1]));
}

static enum kafka_code check_beat(struct request *request, const struct crew_beat *beat,
                                  struct error *err)
{
    enum kafka_code code = owners_check(request, OWNED_GROUP, beat->group, err);
    for (size_t i = 0; code == KAFKA_NONE && i < beat->name_count; i++)
        if (!guard_check(request, beat->names[i], NULL, err))
            code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
    return code == KAFKA_NONE ? group_name_code(beat->group) : code;
}

bool handle_crew_heartbeat(struct request *request, struct error *err)
{
    struct crew_beat beat = read_beat(request);
    TRY(request_check(request, err));
    if (request->version == 0 && beat.epoch == CREW_JOINING && !beat.member_id.size)
        beat.member_id = make_id(request);
    struct crew_answer answer = {0};
    enum kafka_code code = check_beat(request, &beat, &answer.error);
    if (code == KAFKA_NONE && beat.epoch == CREW_JOINING &&
        group_find_active(request, beat.group)) {
        code = group_wait_for_others(request, &answer.error);
    } else if (code == KAFKA_NONE) {
        crew_beat(&request->server->crews, &beat, &answer);
        code = crew_status_code(answer.status);
    }
    struct writer *out = &request->out;
    request_write_throttle(request, 0);
    request_write_error(request, code, &answer.error, 0);
    write_nullable_string(out, code == KAFKA_NONE ? beat.member_id : (struct bytes){0});
    write_i32(out, answer.member ? answer.member->epoch : code == KAFKA_NONE ? beat.epoch : 0);
    write_i32(out, answer.interval_ms);
    write_i8(out, answer.tells_partitions ? 1 : -1);
    if (answer.tells_partitions)
        write_partitions(request, answer.crew, answer.member, seat_is_assigned, false);
    request_answer(request);
    return true;
}

/* ---- ConsumerGroupDescribe ---- */

static void write_member(struct request *request, const struct crew *crew,
                         const struct crew_member *member)
{
    struct writer *out = &request->out;
    write_string(out, member->id);
    write_nullable_string(out, member->instance_id);
    write_nullable_string(out, member->rack);
    write_i32(out, member->is_paused ? CREW_PAUSING : member->epoch);
    write_string(out, member->client_id);
    write_string(out, member->client_host);
    write_count(out, member->names.count);
    for (size_t i = 0; i < member->names.count; i++)
        write_string(out, member->names.entries[i].key);
    write_nullable_string(out, member->pattern);
    write_partitions(request, crew, member, member->is_paused ? seat_is_share : seat_is_assigned,
                     true);
    write_partitions(request, crew, member, seat_is_share, true);
    if (request->version >= 1)
        write_i8(out, 1); /* a member of this protocol */
    write_tags(out);
}

/* On "not found" clients ask for a classic group, as which one with no members is described. */
static void write_description(struct request *request, struct bytes name, bool wants_operations)
{
    static const struct crew none;
    struct writer *out = &request->out;
    struct error err;
    enum kafka_code denial = owners_check(request, OWNED_GROUP, name, &err);
    const struct crew *found = denial ? NULL : group_find_crew(request, name);
    const struct crew *crew = found ? found : &none;
    if (!denial && !found)
        error_format(&err, ERROR_NOT_FOUND,
                     "no group of this name has members of the consumer protocol");
    request_write_error(request, denial || found ? denial : KAFKA_GROUP_ID_NOT_FOUND, &err, 0);
    write_string(out, name);
    write_text(out, found ? group_crew_state(crew) : "");
    write_i32(out, crew->epoch);
    write_i32(out, crew->epoch); /* that of the shares */
    write_text(out, found ? assignor_names[crew->assignor] : "");
    write_count(out, crew->members.count);
    for (size_t i = 0; i < crew->members.count && !out->overflowed; i++)
        write_member(request, crew, crew->members.entries[i].value);
    request_write_operations(request, wants_operations, denial ? 0 : GROUP_OPERATIONS);
    write_tags(out);
}

bool handle_describe_crews(struct request *request, struct error *err)
{
    size_t count;
    const struct bytes *names = request_read_strings(request, &count);
    bool wants_operations = read_bool(&request->in);
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_count(&request->out, count);
    for (size_t i = 0; i < count; i++)
        write_description(request, names[i], wants_operations);
    request_answer(request);
    return true;
}
