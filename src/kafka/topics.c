/* CreateTopics and DeleteTopics. Each answers once its changes are made, whatever its timeout. */
#include "kafka/configs.h"
#include "kafka/guard.h"
#include "table/tables.h"

struct entry {
    struct bytes name; /* null if a topic to delete is named by its id */
    uint8_t uuid[UUID_BYTES];
    int32_t partition_count;
    int16_t replication_factor;
    size_t assigned_count; /* partitions that the client placed itself */
    bool misplaced;
    struct configs configs;
};

struct work {
    struct request *request;
    struct entry *entries;
    bool dry_run;
    struct entry *current;
    json_t *settings;
    struct table_request change;
};

static struct work *read_work(struct request *request, size_t *count,
                              void (*read)(struct request *request, struct entry *entry))
{
    struct work *work = request->state = request_alloc(request, 1, sizeof *work);
    work->request = request;
    *count = read_count(&request->in);
    work->entries = request_alloc(request, *count, sizeof *work->entries);
    for (size_t i = 0; i < *count; i++)
        read(request, &work->entries[i]);
    read_i32(&request->in); /* the timeout */
    return work;
}

/* ---- CreateTopics ---- */

static void read_new_topic(struct request *request, struct entry *entry)
{
    struct reader *in = &request->in;
    int32_t node_id = catalog_owner(request->server->catalog, 0).node_id;
    entry->name = read_string(in);
    entry->partition_count = read_i32(in);
    entry->replication_factor = read_i16(in);
    entry->assigned_count = read_count(in);
    bool *seen = request_alloc(request, entry->assigned_count, sizeof *seen);
    for (size_t i = 0; i < entry->assigned_count; i++) {
        size_t partition = (uint32_t)read_i32(in);
        size_t replica_count = read_count(in);
        if (partition >= entry->assigned_count || seen[partition] || replica_count != 1)
            entry->misplaced = true;
        else
            seen[partition] = true;
        for (size_t j = 0; j < replica_count; j++)
            entry->misplaced |= read_i32(in) != node_id;
        read_tags(in);
    }
    entry->configs = configs_read(request, false);
    read_tags(in);
}

/* Settles the partition count. Any replication factor will do: tools ask for 3 by habit. */
static enum kafka_code check_shape(const struct request *request, struct entry *entry,
                                   struct error *err)
{
    if (entry->assigned_count > 0 &&
        (entry->partition_count != -1 || entry->replication_factor != -1)) {
        error_format(err, ERROR_INVALID, "an assignment excludes a count and a replication factor");
        return KAFKA_INVALID_REQUEST;
    }
    if (entry->misplaced) {
        error_format(err, ERROR_INVALID,
                     "an assignment must put each partition, from 0 up, on the only node");
        return KAFKA_INVALID_REPLICA_ASSIGNMENT;
    }
    if (entry->replication_factor < 1 && entry->replication_factor != -1) {
        error_format(err, ERROR_INVALID, "the replication factor is %d", entry->replication_factor);
        error_format_hint(err, "Give 1, or -1 for the default.");
        return KAFKA_INVALID_REPLICATION_FACTOR;
    }
    if (entry->partition_count == -1)
        entry->partition_count = entry->assigned_count ? (int32_t)entry->assigned_count
                                                       : request->server->partition_count;
    if (entry->partition_count < 1 || entry->partition_count > TOPIC_PARTITIONS_MAX) {
        error_format(err, ERROR_INVALID, "a topic has 1 to %d partitions, not %d",
                     TOPIC_PARTITIONS_MAX, entry->partition_count);
        return KAFKA_INVALID_PARTITIONS;
    }
    return KAFKA_NONE;
}

static enum kafka_code creation_code(const struct request *request, const struct error *err)
{
    return err->code == ERROR_CONFLICT ? KAFKA_INVALID_TOPIC : configs_error_code(request, err);
}

static void write_created(struct work *work, enum kafka_code code)
{
    struct request *request = work->request;
    struct writer *out = &request->out;
    bool ok = code == KAFKA_NONE;
    if (!work->dry_run)
        guard_audit(request, work->current->name, code, NULL);
    write_string(out, work->current->name);
    if (request->version >= 7)
        write_raw(out, bytes_make(work->current->uuid, UUID_BYTES));
    request_write_error(request, code, &work->change.error, 1);
    if (request->version >= 5) {
        write_i32(out, ok ? work->current->partition_count : -1);
        write_i16(out, ok ? 1 : -1);
        if (ok)
            configs_write_brief(request, work->settings);
        else
            write_count(out, 0);
    }
    write_tags(out);
    json_decref(work->settings);
}

static void on_created(struct table_request *change)
{
    struct work *work = CONTAINER_OF(change, struct work, change);
    const struct topic *topic = catalog_find_id(work->request->server->catalog, change->topic_id);
    if (topic && change->error.code == ERROR_NONE)
        memcpy(work->current->uuid, topic->uuid, UUID_BYTES);
    topic_release(topic);
    write_created(work, creation_code(work->request, &change->error));
    request_resume(work->request);
}

static enum kafka_code check_new_topic(struct work *work, struct error *err)
{
    struct request *request = work->request;
    struct entry *entry = work->current;
    if (!guard_check(request, entry->name, NULL, err))
        return KAFKA_TOPIC_AUTHORIZATION_FAILED;
    if (!catalog_check_name(entry->name, err))
        return KAFKA_INVALID_TOPIC;
    entry->name = request_copy(request, entry->name);
    enum kafka_code code = check_shape(request, entry, err);
    if (code != KAFKA_NONE)
        return code;
    bool ok = configs_may_start(request, err) &&
              configs_to_changes(request, entry->configs, NULL, work->settings, err) &&
              (!work->dry_run ||
               catalog_check_create(request->server->catalog, (const char *)entry->name.data,
                                    entry->partition_count, work->settings, err));
    return ok ? KAFKA_NONE : creation_code(request, err);
}

static bool create_topic(struct request *request, size_t index)
{
    struct work *work = request->state;
    work->current = &work->entries[index];
    work->settings = json_object();
    work->change = (struct table_request){.done = on_created};
    enum kafka_code code = check_new_topic(work, &work->change.error);
    if (code != KAFKA_NONE || work->dry_run) {
        write_created(work, code);
        return true;
    }
    tables_create(request->server->tables, (const char *)work->current->name.data,
                  work->current->partition_count, work->settings, &work->change);
    return false;
}

bool handle_create_topics(struct request *request, struct error *err)
{
    size_t count;
    struct work *work = read_work(request, &count, read_new_topic);
    work->dry_run = request->version >= 1 && read_bool(&request->in);
    TRY(request_check(request, err));
    request_write_throttle(request, 2);
    write_count(&request->out, count);
    request_each(request, count, create_topic, request_answer);
    return true;
}

/* ---- DeleteTopics ---- */

static void read_doomed_topic(struct request *request, struct entry *entry)
{
    if (request->version < 6) {
        entry->name = read_string(&request->in);
        return;
    }
    entry->name = read_nullable_string(&request->in);
    const uint8_t *uuid = wire_take(&request->in.wire, UUID_BYTES);
    if (uuid)
        memcpy(entry->uuid, uuid, UUID_BYTES);
    read_tags(&request->in);
}

static void write_deleted(struct work *work)
{
    struct request *request = work->request;
    const struct error *err = &work->change.error;
    bool unknown_id = err->code == ERROR_NOT_FOUND && !work->current->name.data;
    enum kafka_code code = unknown_id ? KAFKA_UNKNOWN_TOPIC_ID : configs_error_code(request, err);
    guard_audit(request, work->current->name, code, NULL);
    write_nullable_string(&request->out, work->current->name);
    if (request->version >= 6)
        write_raw(&request->out, bytes_make(work->current->uuid, UUID_BYTES));
    request_write_error(request, code, err, 5);
    write_tags(&request->out);
}

static void on_dropped(struct table_request *change)
{
    struct work *work = CONTAINER_OF(change, struct work, change);
    write_deleted(work);
    request_resume(work->request);
}

static const struct topic *find_doomed(struct request *request, const struct entry *entry,
                                       struct error *err)
{
    if (!configs_may_start(request, err))
        return NULL;
    if (entry->name.data)
        return configs_find_topic(request, entry->name, err);
    const struct topic *topic = catalog_find_uuid(request->server->catalog, entry->uuid);
    if (topic && guard_check(request, bytes_of(topic->name), topic, err))
        return topic;
    if (topic) /* Its name may be unknown to the user. */
        error_format(err, ERROR_FORBIDDEN, "the user lacks the grant admin on this topic");
    else
        error_format(err, ERROR_NOT_FOUND, "no topic has this id");
    topic_release(topic);
    return NULL;
}

static bool delete_topic(struct request *request, size_t index)
{
    struct work *work = request->state;
    struct entry *entry = work->current = &work->entries[index];
    work->change = (struct table_request){.done = on_dropped};
    const struct topic *topic = find_doomed(request, entry, &work->change.error);
    if (!topic) {
        write_deleted(work);
        return true;
    }
    entry->name = request_copy(request, bytes_of(topic->name));
    memcpy(entry->uuid, topic->uuid, UUID_BYTES);
    tables_drop(request->server->tables, topic->id, &work->change);
    topic_release(topic);
    return false;
}

bool handle_delete_topics(struct request *request, struct error *err)
{
    size_t count;
    read_work(request, &count, read_doomed_topic);
    TRY(request_check(request, err));
    request_write_throttle(request, 1);
    write_count(&request->out, count);
    request_each(request, count, delete_topic, request_answer);
    return true;
}
