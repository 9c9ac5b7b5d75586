/* GET groups and GET groups/G. */
#include "http/api_groups.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/utf8.h"
#include "catalog/view_topics.h"
#include "http/group_lag.h"
#include "http/permit.h"
#include "stream/crew.h"
#include "stream/group.h"
#include "stream/kafka_facts.h"

/* Who is in a group. It has members of only one protocol at a time. */
struct membership {
    const struct group *classic;
    const struct crew *crew;
};

static struct membership find_members(const struct http_services *services, struct bytes name)
{
    const struct kafka_facts *kafka = services->kafka;
    const struct group *classic = map_get(&kafka->coordinator->groups, name);
    return (struct membership){classic && classic->state != GROUP_EMPTY ? classic : NULL,
                               map_get(&kafka->crews->by_name, name)};
}

size_t group_member_count(const struct http_services *services, struct bytes name)
{
    struct membership members = find_members(services, name);
    if (members.crew)
        return members.crew->members.count;
    return members.classic ? members.classic->members.count : 0;
}

bool group_is_open_to(const struct http_request *request, struct bytes name, unsigned rights)
{
    const struct kafka_facts *kafka = request->services->kafka;
    return request_may(request, rights, EVERYTHING) ||
           !kafka->is_foreign(kafka->server, &request->principal, name);
}

bool group_unknown(const char *name, struct error *err)
{
    error_set(err, ERROR_NOT_FOUND, "there is no consumer group \"%s\"", name);
    return error_hint(err, "`tarn groups` lists them.");
}

const struct topic *group_find_topic(struct http_request *request, uint64_t topic_id)
{
    const struct http_services *services = request->services;
    const struct topic *topic = catalog_find_readable_id(services->catalog, topic_id);
    /* A view lends no rights. */
    const struct topic *source =
        topic && topic_is_view(topic) ? group_find_topic(request, topic->source_id) : NULL;
    bool may_read_source = source || !topic || !topic_is_view(topic);
    topic_release(source);
    if (!topic || (may_read_source && request_may_topic(request, RIGHT_READ, topic->name)))
        return topic;
    topic_release(topic);
    return NULL;
}

/* Clients choose these names, and Kafka does not hold them to UTF-8. */
static json_t *text_of(struct bytes name)
{
    struct buffer text = {0};
    for (size_t at = 0, size; at < name.size; at += MAX(size, 1)) {
        size = name.data[at] ? utf8_sequence_size(name.data + at, name.size - at) : 0;
        if (size)
            buffer_append(&text, name.data + at, size);
        else
            buffer_text(&text, "\xef\xbf\xbd");
    }
    json_t *json = json_string(buffer_string(&text));
    buffer_free(&text);
    return json;
}

static json_t *describe_member(struct bytes id, struct bytes client_id, struct bytes host)
{
    return json_pack("{s:o, s:o, s:o}", "id", text_of(id), "client_id", text_of(client_id), "host",
                     text_of(host));
}

static json_t *list_members(struct membership members)
{
    json_t *list = json_array();
    for (size_t i = 0; members.crew && i < members.crew->members.count; i++) {
        const struct crew_member *at = members.crew->members.entries[i].value;
        json_array_append_new(list, describe_member(at->id, at->client_id, at->client_host));
    }
    for (size_t i = 0; members.classic && i < members.classic->members.count; i++) {
        const struct group_member *at = members.classic->members.entries[i].value;
        json_array_append_new(list, describe_member(at->id, at->client_id, at->client_host));
    }
    return list;
}

static const char *state_of(struct membership members)
{
    if (!members.crew && !members.classic)
        return "empty";
    bool is_stable =
        members.crew ? crew_is_stable(members.crew) : members.classic->state == GROUP_STABLE;
    return is_stable ? "stable" : "rebalancing";
}

static json_t *describe_offset(const struct topic *topic, const struct stream_offset *offset,
                               const struct stream_bounds *bounds)
{
    return json_pack("{s:s, s:i, s:I, s:I, s:I, s:I, s:I}", "topic", topic->name, "partition",
                     offset->partition, "offset", (json_int_t)offset->offset, "start",
                     (json_int_t)bounds->log_start, "end", (json_int_t)bounds->high_watermark,
                     "lag", (json_int_t)group_lag(bounds, offset->offset), "committed_ms",
                     (json_int_t)offset->commit_ms);
}

/* Sums up the offsets that the user may see, and lists them in `details` unless that is NULL. */
static json_t *sum_up(struct http_request *request, struct bytes name, json_t *details)
{
    struct stream *stream = request->services->stream;
    size_t count = 0;
    const struct stream_offset *offsets = stream_group_offsets(stream, name, &count);
    const struct topic *topic = NULL;
    json_t *topics = json_array();
    json_int_t lag = 0;
    json_int_t committed_ms = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || offsets[i].topic_id != offsets[i - 1].topic_id) {
            topic_release(topic);
            topic = group_find_topic(request, offsets[i].topic_id);
            if (topic)
                json_array_append_new(topics, json_string(topic->name));
        }
        struct stream_bounds bounds;
        if (!topic || !stream_bounds(stream, group_log_of(topic), offsets[i].partition, &bounds))
            continue;
        lag += group_lag(&bounds, offsets[i].offset);
        committed_ms = MAX(committed_ms, offsets[i].commit_ms);
        if (details)
            json_array_append_new(details, describe_offset(topic, &offsets[i], &bounds));
    }
    topic_release(topic);
    return json_pack("{s:o, s:I, s:o?}", "topics", topics, "lag", lag, "committed_ms",
                     committed_ms ? json_integer(committed_ms) : NULL);
}

/* NULL if there is none that the user may see. */
static json_t *describe(struct http_request *request, struct bytes name, bool in_full)
{
    if (!group_is_open_to(request, name, RIGHT_READ))
        return NULL;
    const struct http_services *services = request->services;
    struct membership members = find_members(services, name);
    size_t member_count = group_member_count(services, name);
    json_t *group = json_pack("{s:o, s:s, s:I}", "name", text_of(name), "state", state_of(members),
                              "member_count", (json_int_t)member_count);
    json_t *offsets = in_full ? json_array() : NULL;
    json_object_update_new(group, sum_up(request, name, offsets));
    if (in_full)
        json_object_update_new(
            group, json_pack("{s:o, s:o}", "members", list_members(members), "offsets", offsets));
    if (json_array_size(json_object_get(group, "topics")) > 0 ||
        (member_count && request_may(request, RIGHT_READ, EVERYTHING)))
        return group;
    json_decref(group);
    return NULL;
}

static int compare_names(const void *a, const void *b)
{
    return bytes_compare(*(const struct bytes *)a, *(const struct bytes *)b);
}

void api_list_groups(struct http_request *request)
{
    struct stream *stream = request->services->stream;
    const struct map *classics = &request->services->kafka->coordinator->groups;
    const struct map *crews = &request->services->kafka->crews->by_name;
    size_t count = stream_group_count(stream);
    struct bytes *names =
        arena_alloc(&request->arena, count + classics->count + crews->count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = stream_group_name(stream, i);
    for (size_t i = 0; i < classics->count; i++)
        names[count++] = classics->entries[i].key;
    for (size_t i = 0; i < crews->count; i++)
        names[count++] = crews->entries[i].key;
    qsort(names, count, sizeof *names, compare_names);

    json_t *groups = json_array();
    for (size_t i = 0; i < count; i++) {
        bool is_repeat = i > 0 && bytes_equal(names[i], names[i - 1]);
        json_t *group = is_repeat ? NULL : describe(request, names[i], false);
        if (group)
            json_array_append_new(groups, group);
    }
    http_reply_json(request, 200, json_pack("{s:o}", "groups", groups));
}

void api_show_group(struct http_request *request)
{
    const char *name = http_param(request, "group");
    json_t *group = describe(request, bytes_of(name), true);
    struct error err;
    if (group || group_unknown(name, &err))
        http_reply_json(request, 200, group);
    else
        http_fail(request, &err);
}
