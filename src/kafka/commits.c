/* A group's stored offsets: OffsetCommit, OffsetFetch and OffsetDelete. */
#include "base/memory.h"
#include "catalog/view_topics.h"
#include "kafka/groups.h"
#include "kafka/guard.h"
#include "stream/transaction.h"

struct change {
    struct request *request;
    struct targets targets;
    struct stream_request write;
    struct bytes audited_group; /* null unless the change is administrative */
};

typedef void offsets_call(struct stream *stream, struct bytes group,
                          const struct stream_offset *offsets, size_t count,
                          struct stream_request *request);

static struct change *read_change(struct request *request, target_reader *read)
{
    struct change *change = request_alloc(request, 1, sizeof *change);
    change->request = request;
    change->targets = targets_read(request, sizeof(struct offset_target), read);
    return change;
}

static void on_written(struct stream_request *write)
{
    struct change *change = CONTAINER_OF(write, struct change, write);
    enum kafka_code code = group_write_code(change->request, write);
    if (change->audited_group.data)
        guard_audit(change->request, change->audited_group, code, NULL);
    targets_refuse(&change->targets, code);
    targets_write(change->request, &change->targets, target_write_code);
    request_answer(change->request);
}

const struct stream_offset *offset_targets_collect(struct request *request,
                                                   const struct targets *targets, size_t *count)
{
    struct stream_offset *offsets = request_alloc(request, targets->count, sizeof *offsets);
    *count = 0;
    for (size_t i = 0; i < targets->count; i++) {
        const struct offset_target *item = (const struct offset_target *)targets->all[i];
        if (item->target.code != KAFKA_NONE)
            continue;
        offsets[*count] = item->offset;
        offsets[*count].topic_id = item->target.topic_id;
        offsets[(*count)++].partition = item->target.partition;
    }
    return offsets;
}

/* Passes the partitions that have no error to `call`, and ends the response with them all. */
static void apply(struct change *change, struct bytes group, bool is_audited, offsets_call *call)
{
    struct request *request = change->request;
    size_t count = 0;
    const struct stream_offset *offsets = offset_targets_collect(request, &change->targets, &count);
    change->write.done = on_written;
    if (is_audited && count > 0)
        change->audited_group = request_copy(request, group);
    if (count > 0)
        call(request->server->stream, group, offsets, count, &change->write);
    else
        on_written(&change->write);
}

/* ---- OffsetCommit ---- */

void offset_target_read_metadata(struct request *request, struct target *target)
{
    struct stream_offset *offset = &((struct offset_target *)target)->offset;
    offset->metadata = read_nullable_string(&request->in);
    read_tags(&request->in);
    if (offset->metadata.size > STREAM_OFFSET_METADATA_BYTES_MAX)
        target->code = KAFKA_OFFSET_METADATA_TOO_LARGE;
}

static void read_committed(struct request *request, const struct topic *topic,
                           struct target *target)
{
    (void)topic;
    struct reader *in = &request->in;
    struct stream_offset *offset = &((struct offset_target *)target)->offset;
    offset->offset = read_i64(in);
    offset->leader_epoch = request->version >= 6 ? read_i32(in) : -1;
    if (request->version == 1)
        read_i64(in); /* the commit's time */
    offset_target_read_metadata(request, target);
}

bool handle_offset_commit(struct request *request, struct error *err)
{
    struct group_caller caller = group_read_caller(request, 7);
    if (request->version >= 2 && request->version <= 4)
        read_i64(&request->in); /* how long to keep them */
    struct change *change = read_change(request, read_committed);
    TRY(request_check(request, err));
    enum kafka_code denial = owners_check(request, OWNED_GROUP, caller.group, NULL);
    targets_deny(&change->targets, denial);
    targets_refuse(&change->targets, group_name_code(caller.group));
    if (denial == KAFKA_NONE)
        targets_refuse(&change->targets,
                       group_commit_code(request, &caller, KAFKA_STALE_MEMBER_EPOCH));
    request_write_throttle(request, 3);
    apply(change, caller.group, owners_is_foreign(request, OWNED_GROUP, caller.group),
          stream_commit_offsets);
    return true;
}

/* ---- OffsetDelete ---- */

/* Adds the topics that a consumer's metadata names: after a version, an array of strings. */
static void add_subscriptions(struct map *topics, const struct group_member *member)
{
    struct reader in = {.wire = wire_make(member->protocols[0].value)};
    read_i16(&in);
    for (size_t left = read_count(&in); left > 0 && !in.wire.failed; left--)
        map_put(topics, read_string(&in), topics);
}

static void refuse_subscribed(const struct targets *targets, const struct group *group)
{
    struct map topics = {0};
    for (size_t i = 0; i < group->members.count; i++)
        add_subscriptions(&topics, group->members.entries[i].value);
    struct target **next = targets->all;
    for (size_t i = 0; i < targets->topic_count; i++) {
        struct targets own = {.all = next, .count = targets->topics[i].count};
        if (map_get(&topics, targets->topics[i].name))
            targets_refuse(&own, KAFKA_GROUP_SUBSCRIBED_TO_TOPIC);
        next += own.count;
    }
    map_free(&topics, NULL);
}

static void refuse_crew_topics(const struct targets *targets, const struct crew *crew)
{
    for (size_t i = 0; i < targets->count; i++) {
        struct target *target = targets->all[i];
        for (size_t j = 0; target->code == KAFKA_NONE && j < crew->members.count; j++) {
            const struct crew_member *member = crew->members.entries[j].value;
            if (map_get(&member->topics, MAP_KEY(target->topic_id)))
                target->code = KAFKA_GROUP_SUBSCRIBED_TO_TOPIC;
        }
    }
}

bool handle_offset_delete(struct request *request, struct error *err)
{
    struct bytes name = read_string(&request->in);
    struct change *change = read_change(request, NULL);
    TRY(request_check(request, err));
    const struct group *group = group_find_active(request, name);
    const struct crew *crew = group_find_crew(request, name);
    enum kafka_code denial = owners_check(request, OWNED_GROUP, name, NULL);
    enum kafka_code code = KAFKA_NONE;
    if (denial != KAFKA_NONE)
        code = denial;
    else if (crew)
        refuse_crew_topics(&change->targets, crew);
    else if (!group && !group_has_offsets(request, name))
        code = KAFKA_GROUP_ID_NOT_FOUND;
    else if (group && !bytes_equal(group->protocol_type, bytes_of("consumer")))
        code = KAFKA_NON_EMPTY_GROUP;
    else if (group)
        refuse_subscribed(&change->targets, group);
    if (code != KAFKA_NONE)
        change->targets = (struct targets){0};
    write_i16(&request->out, code);
    request_write_throttle(request, 0);
    apply(change, name, true, stream_delete_offsets);
    return true;
}

/* ---- OffsetFetch ---- */

struct asked {
    struct bytes group;
    struct targets targets; /* null asks for all */
    bool requires_stable;
};

static void write_offset(struct request *request, int32_t partition,
                         const struct stream_offset *offset, enum kafka_code code)
{
    struct writer *out = &request->out;
    write_i32(out, partition);
    write_i64(out, offset ? offset->offset : -1);
    if (request->version >= 5)
        write_i32(out, offset ? offset->leader_epoch : -1);
    write_string(out, offset ? offset->metadata : bytes_of("")); /* Kafka gives null as empty. */
    write_i16(out, code);
}

static void write_stored(struct request *request, uint64_t topic_id, int32_t partition)
{
    const struct asked *asked = request->state;
    struct stream *stream = request->server->stream;
    bool is_unstable = asked->requires_stable &&
                       stream_offset_is_staged(stream, asked->group, topic_id, partition);
    const struct stream_offset *offset =
        is_unstable ? NULL : stream_group_offset(stream, asked->group, topic_id, partition);
    write_offset(request, partition, offset,
                 is_unstable ? KAFKA_UNSTABLE_OFFSET_COMMIT : KAFKA_NONE);
}

static void write_asked(struct request *request, const struct target *target)
{
    if (kafka_code_is_denial(target->code))
        write_offset(request, target->partition, NULL, target->code);
    else
        write_stored(request, target->topic_id, target->partition);
}

static void write_all_stored(struct request *request, struct bytes group)
{
    struct writer *out = &request->out;
    size_t count = 0;
    const struct stream_offset *offsets =
        stream_group_offsets(request->server->stream, group, &count);
    struct topic_list shown = {0};
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && offsets[i].topic_id == offsets[i - 1].topic_id)
            continue;
        /* A topic that is being dropped has left the catalog before the stream hears of it. */
        const struct topic *topic =
            catalog_find_readable_id(request->server->catalog, offsets[i].topic_id);
        if (guard_shows(request, topic))
            *ARRAY_PUSH(shown.topics, shown.count) = topic;
        else
            topic_release(topic);
    }
    write_count(out, shown.count);
    for (size_t i = 0, first = 0; i < shown.count; i++) {
        while (offsets[first].topic_id != shown.topics[i]->id)
            first++;
        size_t end = first;
        while (end < count && offsets[end].topic_id == offsets[first].topic_id)
            end++;
        write_text(out, shown.topics[i]->name);
        write_count(out, end - first);
        for (; first < end; first++) {
            write_stored(request, offsets[first].topic_id, offsets[first].partition);
            write_tags(out);
        }
        write_tags(out);
    }
    topic_list_free(&shown);
}

bool handle_offset_fetch(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct writer *out = &request->out;
    bool batched = request->version >= 8;
    size_t count = batched ? read_count(in) : 1;
    struct asked *groups = request_alloc(request, count, sizeof *groups);
    for (size_t i = 0; i < count && !in->wire.failed; i++) {
        groups[i].group = read_string(in);
        if (request->version >= 9) { /* who asks, and in which epoch */
            read_nullable_string(in);
            read_i32(in);
        }
        groups[i].targets = targets_read(request, sizeof(struct target), NULL);
        if (batched)
            read_tags(in);
    }
    bool requires_stable = request->version >= 7 && read_bool(in);
    TRY(request_check(request, err));

    request_write_throttle(request, 3);
    if (batched)
        write_count(out, count);
    for (size_t i = 0; i < count && !out->overflowed; i++) {
        groups[i].requires_stable = requires_stable;
        request->state = &groups[i];
        if (batched)
            write_string(out, groups[i].group);
        enum kafka_code code = owners_check(request, OWNED_GROUP, groups[i].group, NULL);
        targets_deny(&groups[i].targets, code);
        if (code != KAFKA_NONE && request->version >= 2)
            write_count(out, 0);
        else if (code == KAFKA_NONE && groups[i].targets.is_null)
            write_all_stored(request, groups[i].group);
        else
            targets_write(request, &groups[i].targets, write_asked);
        if (request->version >= 2)
            write_i16(out, code);
        if (batched)
            write_tags(out);
    }
    request_answer(request);
    return true;
}
