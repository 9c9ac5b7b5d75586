#include "stream/group.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/wire.h"

enum {
    ENTRY_BYTES = 512, /* counted for each group, member and invitation, beside its texts */
    ID_PREFIX_BYTES_MAX = 255,
};

static const struct bytes null_bytes;

/* ---- Memory ---- */

/* Replaces an owned text with a copy of `value`, which may be null. */
static void keep(struct coordinator *coordinator, struct bytes *slot, struct bytes value)
{
    struct bytes copy = {value.data ? (uint8_t *)mem_copy(value.data, value.size) : NULL,
                         value.size};
    coordinator->bytes += copy.size - slot->size;
    free((void *)slot->data);
    *slot = copy;
}

static bool has_room(const struct coordinator *coordinator, size_t more, size_t less)
{
    return more <= less || coordinator->bytes + more - less <= GROUPS_BYTES_MAX;
}

static size_t pairs_size(const struct group_pair *pairs, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pairs[i].name.size + pairs[i].value.size;
    return size;
}

static void keep_protocols(struct coordinator *coordinator, struct group_member *member,
                           const struct group_pair *protocols, size_t count)
{
    for (size_t i = 0; i < member->protocol_count; i++) {
        keep(coordinator, &member->protocols[i].name, null_bytes);
        keep(coordinator, &member->protocols[i].value, null_bytes);
    }
    free(member->protocols);
    member->protocols = count ? mem_zalloc(count, sizeof *protocols) : NULL;
    member->protocol_count = count;
    for (size_t i = 0; i < count; i++) {
        struct bytes value = protocols[i].value;
        keep(coordinator, &member->protocols[i].name, protocols[i].name);
        keep(coordinator, &member->protocols[i].value, value.data ? value : bytes_of(""));
    }
}

static int64_t now_ms(const struct coordinator *coordinator)
{
    return coordinator->io->steady_ms(coordinator->io);
}

/* ---- Members ---- */

static struct group_member *member_at(const struct group *group, size_t index)
{
    return group->members.entries[index].value;
}

static void renew_session(const struct coordinator *coordinator, struct group_member *member)
{
    member->expires_ms = now_ms(coordinator) + member->session_ms;
}

static void refuse(struct group_waiter *waiter, enum group_status status, struct bytes member_id)
{
    waiter->done(waiter, &(struct group_answer){.status = status, .member_id = member_id});
}

static struct group_answer success(const struct group *group, const struct group_member *member)
{
    return (struct group_answer){.member_id = member->id,
                                 .group = group,
                                 .assignment = member->assignment,
                                 .leader_id = group->leader->id};
}

/* Ends the member's wait, if it has one. Its session runs from now. */
static void answer_member(const struct coordinator *coordinator, struct group_member *member,
                          struct group_answer answer)
{
    struct group_waiter *waiter = member->waiter;
    if (!waiter)
        return;
    member->waiter = NULL;
    member->knows_id |= answer.status == GROUP_OK;
    renew_session(coordinator, member);
    waiter->done(waiter, &answer);
}

static void refuse_member(const struct coordinator *coordinator, struct group_member *member,
                          enum group_status status)
{
    struct bytes id = member->knows_id ? member->id : null_bytes;
    answer_member(coordinator, member, (struct group_answer){.status = status, .member_id = id});
}

static void begin_wait(const struct coordinator *coordinator, struct group *group,
                       struct group_member *member, struct group_waiter *waiter)
{
    refuse_member(coordinator, member, GROUP_REBALANCING); /* The client gave up on that one. */
    member->waiter = waiter;
    waiter->group = group;
    waiter->member = member;
}

static void remove_member(struct coordinator *coordinator, struct group *group,
                          struct group_member *member, enum group_status status)
{
    refuse_member(coordinator, member, status);
    group->is_unsaved = true;
    map_remove(&group->members, member->id);
    if (member->instance_id.data)
        map_remove(&group->instances, member->instance_id);
    if (group->leader == member)
        group->leader = NULL;
    keep_protocols(coordinator, member, NULL, 0);
    struct bytes *texts[] = {&member->id, &member->instance_id, &member->client_id,
                             &member->client_host, &member->assignment};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        keep(coordinator, texts[i], null_bytes);
    coordinator->bytes -= ENTRY_BYTES;
    free(member);
}

static bool remove_invitation(struct coordinator *coordinator, struct group *group, struct bytes id)
{
    int64_t *expires_ms = map_remove(&group->invited, id);
    if (!expires_ms)
        return false;
    coordinator->bytes -= ENTRY_BYTES;
    free(expires_ms);
    return true;
}

static enum group_status find_member(const struct group *group, const struct group_caller *caller,
                                     struct group_member **out)
{
    bool is_static = caller->instance_id.data;
    *out = !group      ? NULL
           : is_static ? map_get(&group->instances, caller->instance_id)
                       : map_get(&group->members, caller->member_id);
    if (!*out)
        return GROUP_UNKNOWN_MEMBER;
    return bytes_equal((*out)->id, caller->member_id) ? GROUP_OK : GROUP_FENCED;
}

/* Finds a member of the current generation, and takes its call as a sign of life. */
static enum group_status find_current(struct coordinator *coordinator,
                                      const struct group_caller *caller, struct group **group,
                                      struct group_member **member)
{
    *group = map_get(&coordinator->groups, caller->group);
    enum group_status status = find_member(*group, caller, member);
    if (status != GROUP_OK)
        return status;
    if (caller->generation != (*group)->generation)
        return GROUP_WRONG_GENERATION;
    renew_session(coordinator, *member);
    return GROUP_OK;
}

/* ---- Protocols ---- */

struct bytes group_member_metadata(const struct group_member *member, struct bytes protocol)
{
    for (size_t i = 0; i < member->protocol_count; i++)
        if (bytes_equal(member->protocols[i].name, protocol))
            return member->protocols[i].value;
    return null_bytes;
}

static bool all_offer(const struct group *group, struct bytes protocol,
                      const struct group_member *except)
{
    for (size_t i = 0; i < group->members.count; i++)
        if (member_at(group, i) != except &&
            !group_member_metadata(member_at(group, i), protocol).data)
            return false;
    return true;
}

/* Keeps true that some protocol is offered by every member. */
static bool protocols_suit(const struct group *group, const struct group_join *join,
                           const struct group_member *member)
{
    if (group->members.count > 0 && !bytes_equal(group->protocol_type, join->protocol_type))
        return false;
    for (size_t i = 0; i < join->protocol_count; i++)
        if (all_offer(group, join->protocols[i].name, member))
            return join->protocol_type.size > 0;
    return false;
}

static bool protocols_equal(const struct group_member *member, const struct group_join *join)
{
    if (member->protocol_count != join->protocol_count)
        return false;
    for (size_t i = 0; i < join->protocol_count; i++)
        if (!bytes_equal(member->protocols[i].name, join->protocols[i].name) ||
            !bytes_equal(member->protocols[i].value, join->protocols[i].value))
            return false;
    return true;
}

static size_t first_choice(const struct group_member *member, const struct bytes *names,
                           size_t count)
{
    for (size_t i = 0; i < member->protocol_count; i++)
        for (size_t choice = 0; choice < count; choice++)
            if (bytes_equal(member->protocols[i].name, names[choice]))
                return choice;
    abort();
}

/* Each member votes for its favourite among those that all offer. The leader's order breaks ties.
 */
static struct bytes elect_protocol(const struct group *group)
{
    struct bytes names[GROUP_PROTOCOLS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < group->leader->protocol_count; i++)
        if (all_offer(group, group->leader->protocols[i].name, NULL))
            names[count++] = group->leader->protocols[i].name;
    assert(count > 0);
    size_t votes[GROUP_PROTOCOLS_MAX] = {0};
    for (size_t i = 0; i < group->members.count; i++)
        votes[first_choice(member_at(group, i), names, count)]++;
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = votes[i] > votes[best] ? i : best;
    return names[best];
}

/* ---- Rebalances ---- */

static void set_deadline(const struct coordinator *coordinator, struct group *group)
{
    int32_t longest_ms = 0;
    for (size_t i = 0; i < group->members.count; i++)
        if (member_at(group, i)->rebalance_ms > longest_ms)
            longest_ms = member_at(group, i)->rebalance_ms;
    group->deadline_ms = now_ms(coordinator) + longest_ms;
}

static void prepare_rebalance(const struct coordinator *coordinator, struct group *group)
{
    if (group->state == GROUP_PREPARING)
        return;
    for (size_t i = 0; i < group->members.count; i++)
        refuse_member(coordinator, member_at(group, i), GROUP_REBALANCING);
    group->state = GROUP_PREPARING;
    set_deadline(coordinator, group);
}

static void begin_generation(struct coordinator *coordinator, struct group *group)
{
    group->state = GROUP_COMPLETING;
    group->generation = group->generation % INT32_MAX + 1;
    group->earliest_ms = 0;
    group->is_unsaved = true;
    coordinator->rebalance_count++;
    set_deadline(coordinator, group);
    keep(coordinator, &group->protocol, elect_protocol(group));
    for (size_t i = 0; i < group->members.count; i++) {
        struct group_member *member = member_at(group, i);
        keep(coordinator, &member->assignment, null_bytes);
        answer_member(coordinator, member, success(group, member));
    }
}

/* Ends PREPARING once all have joined, or without those that are late. */
static void try_complete_join(struct coordinator *coordinator, struct group *group)
{
    int64_t now = now_ms(coordinator);
    bool overdue = now >= group->deadline_ms;
    if (!overdue && now < group->earliest_ms)
        return;
    struct group_member *joined = NULL;
    for (size_t i = group->members.count; i-- > 0;) {
        struct group_member *member = member_at(group, i);
        if (member->waiter)
            joined = member;
        else if (!overdue)
            return;
        else if (!member->instance_id.data) /* A static one keeps its place for its session. */
            remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER);
    }
    if (!joined) {
        set_deadline(coordinator, group);
        return;
    }
    if (!group->leader || !group->leader->waiter)
        group->leader = joined;
    begin_generation(coordinator, group);
}

static void remove_group(struct coordinator *coordinator, struct group *group)
{
    while (group->members.count > 0)
        remove_member(coordinator, group, member_at(group, 0), GROUP_CANCELLED);
    coordinator->bytes -= ENTRY_BYTES * (1 + group->invited.count);
    map_free(&group->invited, free);
    map_free(&group->members, NULL);
    map_free(&group->instances, NULL);
    map_remove(&coordinator->groups, group->name);
    keep(coordinator, &group->name, null_bytes);
    keep(coordinator, &group->protocol_type, null_bytes);
    keep(coordinator, &group->protocol, null_bytes);
    free(group);
}

/* Takes whatever step a change has made possible. May free the group. */
static void settle(struct coordinator *coordinator, struct group *group)
{
    if (group->state == GROUP_PREPARING)
        try_complete_join(coordinator, group);
    if (group->members.count > 0)
        return;
    group->state = GROUP_EMPTY;
    if (group->invited.count == 0)
        remove_group(coordinator, group);
}

static void expel(struct coordinator *coordinator, struct group *group, struct group_member *member)
{
    remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER);
    prepare_rebalance(coordinator, group);
}

/* ---- Joining ---- */

static struct bytes make_id(struct coordinator *coordinator, const struct group_join *join,
                            struct buffer *out)
{
    struct bytes prefix =
        join->caller.instance_id.data ? join->caller.instance_id : join->client_id;
    if (prefix.size <= ID_PREFIX_BYTES_MAX)
        buffer_append(out, prefix.data, prefix.size);
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(coordinator->io, uuid);
    uuid_format(uuid, text);
    buffer_printf(out, "-%s", text);
    return buffer_bytes(out);
}

static void update_member(struct coordinator *coordinator, struct group_member *member,
                          const struct group_join *join)
{
    keep(coordinator, &member->client_id, join->client_id);
    keep(coordinator, &member->client_host, join->client_host);
    keep_protocols(coordinator, member, join->protocols, join->protocol_count);
    member->session_ms = join->session_ms;
    member->rebalance_ms = join->rebalance_ms;
}

static struct group_member *new_member(struct coordinator *coordinator, struct group *group,
                                       struct bytes id, const struct group_join *join)
{
    struct group_member *member = mem_zalloc(1, sizeof *member);
    coordinator->bytes += ENTRY_BYTES;
    keep(coordinator, &member->id, id);
    keep(coordinator, &member->instance_id, join->caller.instance_id);
    keep(coordinator, &group->protocol_type, join->protocol_type);
    update_member(coordinator, member, join);
    member->knows_id = join->caller.member_id.size > 0;
    map_put(&group->members, id, member);
    if (member->instance_id.data)
        map_put(&group->instances, member->instance_id, member);
    return member;
}

static void add_member(struct coordinator *coordinator, struct group *group, struct bytes id,
                       const struct group_join *join, struct group_waiter *waiter)
{
    struct group_member *member = new_member(coordinator, group, id, join);
    if (group->state == GROUP_EMPTY || group->earliest_ms)
        group->earliest_ms =
            now_ms(coordinator) + (coordinator->first_delay_ms ? coordinator->first_delay_ms
                                                               : GROUP_FIRST_REBALANCE_DELAY_MS);
    prepare_rebalance(coordinator, group);
    begin_wait(coordinator, group, member, waiter);
}

static void invite(struct coordinator *coordinator, struct group *group, struct bytes id,
                   const struct group_join *join, struct group_waiter *waiter)
{
    int64_t *expires_ms = mem_alloc(sizeof *expires_ms);
    *expires_ms = now_ms(coordinator) + join->session_ms;
    coordinator->bytes += ENTRY_BYTES;
    map_put(&group->invited, id, expires_ms);
    refuse(waiter, GROUP_MEMBER_ID_REQUIRED, id);
}

/* A static member that has restarted takes over its place, under a new id that fences the old. */
static void replace_member(struct coordinator *coordinator, struct group *group,
                           struct group_member *member, struct bytes id,
                           const struct group_join *join, struct group_waiter *waiter)
{
    refuse_member(coordinator, member, GROUP_FENCED);
    struct bytes old_id = member->id;
    member->id = null_bytes;
    keep(coordinator, &member->id, id);
    map_remove(&group->members, old_id);
    map_put(&group->members, id, member);
    update_member(coordinator, member, join);
    member->knows_id = false;
    group->is_unsaved = true;

    bool undisturbed =
        group->state == GROUP_STABLE && bytes_equal(elect_protocol(group), group->protocol);
    if (!undisturbed)
        prepare_rebalance(coordinator, group);
    begin_wait(coordinator, group, member, waiter);
    if (undisturbed) {
        struct group_answer answer = success(group, member);
        answer.skip_assignment = member == group->leader && join->can_skip_assignment;
        if (member == group->leader && !join->can_skip_assignment)
            answer.leader_id = old_id; /* An older client must not take itself for the leader. */
        answer_member(coordinator, member, answer);
    }
    keep(coordinator, &old_id, null_bytes);
}

static void rejoin(struct coordinator *coordinator, struct group *group,
                   struct group_member *member, const struct group_join *join,
                   struct group_waiter *waiter)
{
    /* A leader joins a stable group again when it has seen the topics change. Anyone else with
     * nothing new has only lost an answer. */
    bool repeated = protocols_equal(member, join) &&
                    (group->state == GROUP_COMPLETING ||
                     (group->state == GROUP_STABLE && member != group->leader));
    update_member(coordinator, member, join);
    if (!repeated)
        prepare_rebalance(coordinator, group);
    begin_wait(coordinator, group, member, waiter);
    if (repeated)
        answer_member(coordinator, member, success(group, member));
}

/* `*member` is the one whose place the caller has or takes, or NULL. */
static enum group_status check_join(const struct coordinator *coordinator,
                                    const struct group *group, const struct group_join *join,
                                    struct group_member **member)
{
    const struct group_caller *caller = &join->caller;
    enum group_status found = find_member(group, caller, member);
    bool invited = !caller->instance_id.data && map_get(&group->invited, caller->member_id);
    if (join->session_ms < GROUP_SESSION_MS_MIN || join->session_ms > GROUP_SESSION_MS_MAX)
        return GROUP_BAD_SESSION_TIMEOUT;
    if (found != GROUP_OK && caller->member_id.size > 0 && !invited)
        return found;
    if (join->protocol_count > GROUP_PROTOCOLS_MAX || !protocols_suit(group, join, *member))
        return GROUP_WRONG_PROTOCOL;
    size_t more = pairs_size(join->protocols, join->protocol_count) + join->client_id.size;
    size_t less = 0;
    if (*member)
        less =
            pairs_size((*member)->protocols, (*member)->protocol_count) + (*member)->client_id.size;
    else
        more += ENTRY_BYTES + caller->instance_id.size + join->protocol_type.size;
    bool crowded = !*member && group->members.count >= GROUP_MEMBERS_MAX;
    return crowded || !has_room(coordinator, more, less) ? GROUP_FULL : GROUP_OK;
}

static struct group *open_group(struct coordinator *coordinator, struct bytes name)
{
    struct group *group = map_get(&coordinator->groups, name);
    if (!group) {
        group = mem_zalloc(1, sizeof *group);
        coordinator->bytes += ENTRY_BYTES;
        keep(coordinator, &group->name, name);
        map_put(&coordinator->groups, name, group);
    }
    return group;
}

void group_join(struct coordinator *coordinator, const struct group_join *join,
                struct group_waiter *waiter)
{
    const struct group_caller *caller = &join->caller;
    struct group *group = open_group(coordinator, caller->group);
    struct group_member *member;
    struct buffer id = {0};
    enum group_status status = check_join(coordinator, group, join, &member);
    if (status != GROUP_OK)
        refuse(waiter, status, caller->member_id);
    else if (member && caller->member_id.size > 0)
        rejoin(coordinator, group, member, join, waiter);
    else if (member)
        replace_member(coordinator, group, member, make_id(coordinator, join, &id), join, waiter);
    else if (remove_invitation(coordinator, group, caller->member_id))
        add_member(coordinator, group, caller->member_id, join, waiter);
    else if (join->id_required && !caller->instance_id.data)
        invite(coordinator, group, make_id(coordinator, join, &id), join, waiter);
    else
        add_member(coordinator, group, make_id(coordinator, join, &id), join, waiter);
    buffer_free(&id);
    settle(coordinator, group);
}

/* ---- The other calls ---- */

static void assign(struct coordinator *coordinator, struct group *group,
                   const struct group_sync *sync)
{
    for (size_t i = 0; i < sync->assignment_count; i++) {
        struct group_member *member = map_get(&group->members, sync->assignments[i].name);
        if (member)
            keep(coordinator, &member->assignment, sync->assignments[i].value);
    }
    group->state = GROUP_STABLE;
    group->is_unsaved = true;
    for (size_t i = 0; i < group->members.count; i++)
        answer_member(coordinator, member_at(group, i), success(group, member_at(group, i)));
}

static enum group_status check_sync(const struct coordinator *coordinator,
                                    const struct group *group, const struct group_sync *sync)
{
    if (group->state == GROUP_PREPARING)
        return GROUP_REBALANCING;
    if ((sync->protocol_type.data && !bytes_equal(sync->protocol_type, group->protocol_type)) ||
        (sync->protocol.data && !bytes_equal(sync->protocol, group->protocol)))
        return GROUP_WRONG_PROTOCOL;
    size_t size = pairs_size(sync->assignments, sync->assignment_count);
    return group->state == GROUP_STABLE || has_room(coordinator, size, 0) ? GROUP_OK : GROUP_FULL;
}

void group_sync(struct coordinator *coordinator, const struct group_sync *sync,
                struct group_waiter *waiter)
{
    struct group *group;
    struct group_member *member;
    enum group_status status = find_current(coordinator, &sync->caller, &group, &member);
    if (status == GROUP_OK)
        status = check_sync(coordinator, group, sync);
    if (status != GROUP_OK) {
        refuse(waiter, status, sync->caller.member_id);
        return;
    }
    begin_wait(coordinator, group, member, waiter);
    if (group->state == GROUP_STABLE)
        answer_member(coordinator, member, success(group, member));
    else if (member == group->leader)
        assign(coordinator, group, sync);
}

void group_cancel(struct coordinator *coordinator, struct group_waiter *waiter)
{
    struct group *group = waiter->group;
    struct group_member *member = waiter->member;
    refuse_member(coordinator, member, GROUP_CANCELLED);
    /* It can never come back under an id that it was not told, so nobody should wait for it. */
    if (!member->knows_id && !member->instance_id.data) {
        expel(coordinator, group, member);
        settle(coordinator, group);
    }
}

enum group_status group_heartbeat(struct coordinator *coordinator,
                                  const struct group_caller *caller)
{
    struct group *group;
    struct group_member *member;
    enum group_status status = find_current(coordinator, caller, &group, &member);
    return status == GROUP_OK && group->state == GROUP_PREPARING ? GROUP_REBALANCING : status;
}

enum group_status group_check_commit(struct coordinator *coordinator,
                                     const struct group_caller *caller)
{
    struct group *group;
    struct group_member *member;
    enum group_status status = find_current(coordinator, caller, &group, &member);
    if (caller->generation < 0 && (!group || group->state == GROUP_EMPTY))
        return GROUP_OK;
    /* While PREPARING, members commit what they have read before they give it up. */
    return status == GROUP_OK && group->state == GROUP_COMPLETING ? GROUP_REBALANCING : status;
}

enum group_status group_leave(struct coordinator *coordinator, const struct group_caller *caller)
{
    struct group *group = map_get(&coordinator->groups, caller->group);
    struct group_member *member;
    enum group_status status = find_member(group, caller, &member);
    if (status == GROUP_OK || (status == GROUP_FENCED && caller->member_id.size == 0))
        expel(coordinator, group, member);
    else if (!group || !remove_invitation(coordinator, group, caller->member_id))
        return status;
    settle(coordinator, group);
    return GROUP_OK;
}

static void expire(struct coordinator *coordinator, struct group *group)
{
    int64_t now = now_ms(coordinator);
    for (size_t i = group->invited.count; i-- > 0;)
        if (now >= *(int64_t *)group->invited.entries[i].value)
            remove_invitation(coordinator, group, group->invited.entries[i].key);
    bool sync_overdue = group->state == GROUP_COMPLETING && now >= group->deadline_ms;
    size_t before = group->members.count;
    for (size_t i = before; i-- > 0;) {
        struct group_member *member = member_at(group, i);
        if (!member->waiter && (sync_overdue || now >= member->expires_ms))
            remove_member(coordinator, group, member, GROUP_UNKNOWN_MEMBER);
    }
    if (group->members.count < before)
        prepare_rebalance(coordinator, group);
    settle(coordinator, group);
}

void coordinator_tick(struct coordinator *coordinator)
{
    for (size_t i = coordinator->groups.count; i-- > 0;)
        expire(coordinator, coordinator->groups.entries[i].value);
}

void coordinator_free(struct coordinator *coordinator)
{
    while (coordinator->groups.count > 0)
        remove_group(coordinator, coordinator->groups.entries[0].value);
    map_free(&coordinator->groups, NULL);
    assert(coordinator->bytes == 0);
}

/* ---- Rosters ----
 *
 * Integers are little-endian, and text is a size (4; -1 for null) and bytes. A roster is the
 * generation (4), 1 if the group is stable (4), the protocol type, the protocol, a count (4), and
 * for each member: its id, instance id, client id and host, its session and rebalance time-outs (4
 * each), a count (4) of protocols, each a name and metadata, 1 if it leads (4), and its assignment,
 * which is null unless the group is stable. So it is smaller than the group is counted in memory.
 */

static void encode_number(size_t number, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)number);
}

static void encode_text(struct bytes text, struct buffer *out)
{
    encode_number(text.data ? text.size : UINT32_MAX, out);
    if (text.data)
        buffer_append(out, text.data, text.size);
}

static struct bytes decode_text(struct wire *wire)
{
    uint32_t size = wire_le32(wire);
    return size == UINT32_MAX ? null_bytes : wire_bytes(wire, size);
}

void group_encode(const struct group *group, struct buffer *out)
{
    bool is_stable = group->state == GROUP_STABLE;
    encode_number((size_t)group->generation, out);
    encode_number(is_stable, out);
    encode_text(group->protocol_type, out);
    encode_text(group->protocol, out);
    encode_number(group->members.count, out);
    for (size_t i = 0; i < group->members.count; i++) {
        const struct group_member *member = member_at(group, i);
        encode_text(member->id, out);
        encode_text(member->instance_id, out);
        encode_text(member->client_id, out);
        encode_text(member->client_host, out);
        encode_number((size_t)member->session_ms, out);
        encode_number((size_t)member->rebalance_ms, out);
        encode_number(member->protocol_count, out);
        for (size_t j = 0; j < member->protocol_count; j++) {
            encode_text(member->protocols[j].name, out);
            encode_text(member->protocols[j].value, out);
        }
        encode_number(member == group->leader, out);
        encode_text(is_stable ? member->assignment : null_bytes, out);
    }
}

static bool restore_member(struct coordinator *coordinator, struct group *group,
                           struct bytes protocol_type, struct wire *wire)
{
    struct group_pair protocols[GROUP_PROTOCOLS_MAX];
    struct group_join join = {.protocol_type = protocol_type, .protocols = protocols};
    join.caller.member_id = decode_text(wire);
    join.caller.instance_id = decode_text(wire);
    join.client_id = decode_text(wire);
    join.client_host = decode_text(wire);
    join.session_ms = (int32_t)wire_le32(wire);
    join.rebalance_ms = (int32_t)wire_le32(wire);
    join.protocol_count = wire_le32(wire);
    if (join.protocol_count > GROUP_PROTOCOLS_MAX)
        return false;
    for (size_t i = 0; i < join.protocol_count; i++) {
        protocols[i].name = decode_text(wire);
        protocols[i].value = decode_text(wire);
    }
    bool leads = wire_le32(wire);
    struct bytes assignment = decode_text(wire);
    struct bytes instance = join.caller.instance_id;
    if (wire->failed || !join.caller.member_id.data ||
        map_get(&group->members, join.caller.member_id) ||
        (instance.data && map_get(&group->instances, instance)))
        return false;
    struct group_member *member = new_member(coordinator, group, join.caller.member_id, &join);
    keep(coordinator, &member->assignment, assignment);
    renew_session(coordinator, member);
    if (leads)
        group->leader = member;
    return true;
}

bool group_restore(struct coordinator *coordinator, struct bytes name, struct bytes roster)
{
    struct wire wire = wire_make(roster);
    struct group *group = open_group(coordinator, name);
    group->generation = (int32_t)wire_le32(&wire);
    group->state = wire_le32(&wire) ? GROUP_STABLE : GROUP_PREPARING;
    struct bytes protocol_type = decode_text(&wire);
    keep(coordinator, &group->protocol, decode_text(&wire));
    uint32_t left = wire_le32(&wire);
    while (left > 0 && restore_member(coordinator, group, protocol_type, &wire))
        left--;
    set_deadline(coordinator, group);
    bool is_whole = !wire.failed && left == 0 && (group->leader || group->state != GROUP_STABLE);
    if (!is_whole)
        remove_group(coordinator, group);
    return is_whole;
}
