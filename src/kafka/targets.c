#include "kafka/targets.h"

#include "catalog/view_topics.h"
#include "kafka/guard.h"
#include "slices/slices.h"
#include "stream/stream.h"
#include "table/tables.h"

/* New topics and partitions are in the catalog a moment before the stream hears of them. */
static void introduce(struct kafka_server *server, const struct topic *topic)
{
    struct stream_bounds bounds;
    tables_adopt(server->tables, topic->id);
    if (topic_is_view(topic)) {
        slices_follow(server->slices);
        const struct topic *source = catalog_find_id(server->catalog, topic->source_id);
        if (source)
            introduce(server, source);
        topic_release(source);
    }
    if (!stream_bounds(server->stream, topic->id, topic->partition_count - 1, &bounds))
        stream_update_topic(server->stream, topic);
}

static void read_topic(struct request *request, struct target_topic *entry, size_t item_size,
                       target_reader *read)
{
    struct reader *in = &request->in;
    entry->name = request_copy(request, read_string(in));
    entry->count = read_count(in);
    entry->items = request_alloc(request, entry->count, item_size);
    const struct topic *topic = catalog_find_readable(request->server->catalog, entry->name);
    struct error err;
    bool is_denied = !in->wire.failed && !guard_check(request, entry->name, topic, &err);
    if (is_denied) {
        topic_release(topic);
        topic = NULL;
    }
    if (topic)
        introduce(request->server, topic);
    for (size_t i = 0; i < entry->count; i++) {
        struct target *target = (struct target *)(entry->items + i * item_size);
        target->topic_id = topic ? topic->id : 0;
        target->partition = read_i32(in);
        if (!topic || target->partition < 0 || target->partition >= topic->partition_count)
            target->code =
                is_denied ? KAFKA_TOPIC_AUTHORIZATION_FAILED : KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
        if (read)
            read(request, topic, target);
    }
    topic_release(topic);
    read_tags(in);
}

struct targets targets_read(struct request *request, size_t item_size, target_reader *read)
{
    struct targets targets = {0};
    targets.topic_count = read_nullable_count(&request->in, &targets.is_null);
    targets.topics = request_alloc(request, targets.topic_count, sizeof *targets.topics);
    for (size_t i = 0; i < targets.topic_count && !request->in.wire.failed; i++) {
        read_topic(request, &targets.topics[i], item_size, read);
        targets.count += targets.topics[i].count;
    }
    struct target **next = targets.all =
        request_alloc(request, targets.count, sizeof(struct target *));
    for (size_t i = 0; i < targets.topic_count; i++)
        for (size_t j = 0; j < targets.topics[i].count; j++)
            *next++ = (struct target *)(targets.topics[i].items + j * item_size);
    return targets;
}

void targets_write(struct request *request, const struct targets *targets, target_writer *write)
{
    struct writer *out = &request->out;
    struct target **next = targets->all;
    write_count(out, targets->topic_count);
    for (size_t i = 0; i < targets->topic_count; i++) {
        write_string(out, targets->topics[i].name);
        write_count(out, targets->topics[i].count);
        for (size_t j = 0; j < targets->topics[i].count; j++) {
            write(request, *next++);
            write_tags(out);
        }
        write_tags(out);
    }
}

void target_write_code(struct request *request, const struct target *target)
{
    write_i32(&request->out, target->partition);
    write_i16(&request->out, target->code);
}

void targets_refuse(const struct targets *targets, enum kafka_code code)
{
    for (size_t i = 0; i < targets->count; i++)
        if (targets->all[i]->code == KAFKA_NONE)
            targets->all[i]->code = code;
}

void targets_deny(const struct targets *targets, enum kafka_code code)
{
    for (size_t i = 0; code != KAFKA_NONE && i < targets->count; i++)
        targets->all[i]->code = code;
}

void targets_recheck(struct request *request, const struct targets *targets)
{
    struct target **next = targets->all;
    for (size_t i = 0; i < targets->topic_count; next += targets->topics[i++].count) {
        struct targets own = {.all = next, .count = targets->topics[i].count};
        const struct topic *topic =
            own.count ? catalog_find_readable_id(request->server->catalog, next[0]->topic_id)
                      : NULL;
        struct error err;
        if (topic && !guard_check(request, targets->topics[i].name, topic, &err))
            targets_deny(&own, KAFKA_TOPIC_AUTHORIZATION_FAILED);
        topic_release(topic);
    }
}
