/* What a mirror's worker asks of its node. */
#include <stdlib.h>

#include "http/handlers.h"
#include "http/table_call.h"
#include "http/welcome.h"
#include "mirror/definition.h"
#include "mirror/mirrors.h"
#include "mirror/shipment.h"

struct delivery {
    struct http_request *request;
    struct call call;
    struct stream_copy_part *parts;
    struct stream_copy copy;
};

static struct bytes own_group(struct http_request *request)
{
    return bytes_of(
        arena_printf(&request->arena, MIRROR_GROUP_PREFIX "%s", http_param(request, "name")));
}

static bool is_mirrored(const struct http_request *request, const struct topic *topic)
{
    return strcmp(topic->settings.mirror, http_param(request, "name")) == 0;
}

static bool check_mirrored(struct http_request *request, uint64_t topic_id, struct error *err)
{
    const struct topic *topic =
        request_hold_topic(request, catalog_find_id(request->services->catalog, topic_id));
    return (topic && is_mirrored(request, topic)) ||
           error_set(err, ERROR_CONFLICT, "a topic has been dropped, or is not this mirror's");
}

void api_list_mirrored(struct http_request *request)
{
    struct topic_list list = catalog_list(request->services->catalog, NULL);
    json_t *ids = json_object();
    for (size_t i = 0; i < list.count; i++)
        if (is_mirrored(request, list.topics[i]))
            json_object_set_new(ids, list.topics[i]->name,
                                json_integer((json_int_t)list.topics[i]->id));
    topic_list_free(&list);
    http_reply_json(request, 200, ids);
}

/* Answers {TOPIC: {"message", "hint"}} for the topics that would fail a shipment. */
void api_list_backlogged(struct http_request *request)
{
    struct topic_list list = catalog_list(request->services->catalog, NULL);
    json_t *causes = json_object();
    struct error err;
    for (size_t i = 0; i < list.count; i++)
        if (is_mirrored(request, list.topics[i]) &&
            !stream_check_backlog(request->services->stream, list.topics[i]->id, &err))
            json_object_set_new(causes, list.topics[i]->name,
                                json_pack("{s:s, s:s}", "message", err.message, "hint", err.hint));
    topic_list_free(&list);
    http_reply_json(request, 200, causes);
}

/* Answers {"id", "mirror", "partitions": [{"end"}]}, where a partition that this mirror has begun
 * also has "copied", the end that it left, and its "note". */
void api_show_mirrored(struct http_request *request)
{
    const struct http_services *services = request->services;
    const char *name = http_param(request, "source");
    const struct topic *topic =
        request_hold_topic(request, catalog_find(services->catalog, bytes_of(name)));
    struct error err;
    if (!topic && catalog_check_create(services->catalog, name, 1, NULL, &err))
        error_format(&err, ERROR_NOT_FOUND, "there is no topic \"%s\"", name);
    if (!topic) {
        http_fail(request, &err);
        return;
    }
    struct bytes group = own_group(request);
    json_t *partitions = json_array();
    struct stream_bounds bounds;
    for (int32_t i = 0; stream_bounds(services->stream, topic->id, i, &bounds); i++) {
        const struct stream_offset *at = stream_group_offset(services->stream, group, topic->id, i);
        json_array_append_new(
            partitions,
            json_pack("{s:I, s:o*, s:o*}", "end", (json_int_t)bounds.high_watermark, "copied",
                      at ? json_integer(at->offset) : NULL, "note",
                      at ? json_stringn((const char *)at->metadata.data, at->metadata.size)
                         : NULL));
    }
    http_reply_json(request, 200,
                    json_pack("{s:I, s:s, s:o}", "id", (json_int_t)topic->id, "mirror",
                              topic->settings.mirror, "partitions", partitions));
}

static void on_delivered(struct stream_request *stored)
{
    struct delivery *delivery = CONTAINER_OF(stored, struct delivery, copy.request);
    free(delivery->parts);
    if (stored->error.code)
        http_fail(delivery->request, &stored->error);
    else
        http_reply_empty(delivery->request, 204);
}

static struct delivery *delivery_new(struct http_request *request)
{
    struct delivery *delivery = request->state = arena_alloc(&request->arena, 1, sizeof *delivery);
    *delivery = (struct delivery){.request = request, .copy.request.done = on_delivered};
    return delivery;
}

/* ---- Records ---- */

static void read_shipment(struct call *call)
{
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    shipment_read(&delivery->request->body, &delivery->parts, &delivery->copy.part_count,
                  &delivery->copy.request.error);
}

static void store_shipment(struct call *call)
{
    struct delivery *delivery = CONTAINER_OF(call, struct delivery, call);
    struct stream_copy *copy = &delivery->copy;
    for (size_t i = 0; !copy->request.error.code && i < copy->part_count; i++)
        check_mirrored(delivery->request, delivery->parts[i].topic_id, &copy->request.error);
    if (copy->request.error.code || copy->part_count == 0) {
        on_delivered(&copy->request);
        return;
    }
    copy->parts = delivery->parts;
    copy->group = own_group(delivery->request);
    stream_copy(delivery->request->services->stream, copy);
}

void api_store_shipment(struct http_request *request)
{
    welcome_call(request, &delivery_new(request)->call, read_shipment, store_shipment);
}

/* ---- Groups ---- */

static bool read_position(struct http_request *request, json_t *given, struct stream_offset *out,
                          struct error *err)
{
    json_int_t id = 0;
    json_int_t offset = 0;
    const char *metadata = NULL;
    size_t size = 0;
    int partition = 0;
    if (json_unpack(given, "[IiIs%!]", &id, &partition, &offset, &metadata, &size) != 0 ||
        offset < 0)
        return error_set(err, ERROR_INVALID,
                         "a position is [topic id, partition, offset, metadata]");
    *out = (struct stream_offset){(uint64_t)id, partition, -1, offset,
                                  .metadata = bytes_make(metadata, size)};
    return check_mirrored(request, out->topic_id, err);
}

/* A group that has read further here keeps its place. */
static bool carry_positions(struct http_request *request, struct error *err)
{
    struct stream *stream = request->services->stream;
    json_t *body = NULL;
    TRY(http_body_object(request, (const char *const[]){"group", "positions", NULL}, &body, err));
    const char *group = json_string_value(json_object_get(body, "group"));
    json_t *positions = json_object_get(body, "positions");
    if (!group || !json_is_array(positions))
        return error_set(err, ERROR_INVALID, "\"group\" and \"positions\" are needed");
    struct stream_offset *offsets =
        arena_alloc(&request->arena, json_array_size(positions), sizeof *offsets);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(positions); i++) {
        struct stream_offset *at = &offsets[count];
        TRY(read_position(request, json_array_get(positions, i), at, err));
        const struct stream_offset *present =
            stream_group_offset(stream, bytes_of(group), at->topic_id, at->partition);
        count += !present || present->offset < at->offset;
    }
    if (count > 0)
        stream_commit_offsets(stream, bytes_of(group), offsets, count,
                              &delivery_new(request)->copy.request);
    else
        http_reply_empty(request, 204);
    return true;
}

void api_carry_positions(struct http_request *request)
{
    struct error err;
    if (!carry_positions(request, &err))
        http_fail(request, &err);
}

void api_report_mirror(struct http_request *request)
{
    struct job *job = NULL;
    json_t *body = NULL;
    struct error err;
    if (!http_body_object(request, NULL, &body, &err) ||
        !mirror_find(request->services->scheduler, http_param(request, "name"), &job, &err)) {
        http_fail(request, &err);
        return;
    }
    mirror_report(job, body);
    http_reply_empty(request, 204);
}

/* ---- Partitions ---- */

static void on_grown(struct http_request *request, struct table_request *result)
{
    if (!table_call_failed(request, result))
        http_reply_empty(request, 204);
}

void api_grow_mirrored(struct http_request *request)
{
    const char *name = http_param(request, "source");
    const struct topic *topic =
        request_hold_topic(request, catalog_find(request->services->catalog, bytes_of(name)));
    uint64_t id = topic ? topic->id : 0;
    int64_t count = 0;
    struct error err;
    if (!http_query_integer(request, "partitions", 1, INT32_MAX, &count, &err) ||
        !check_mirrored(request, id, &err)) {
        http_fail(request, &err);
        return;
    }
    struct table_request *call = table_call_new(request, id, NULL, on_grown);
    if (call)
        tables_grow(request->services->tables, id, (int32_t)count, call);
}
