/* CreatePartitions, and ListPartitionReassignments, of which one node has none. */
#include "kafka/configs.h"
#include "kafka/guard.h"
#include "table/tables.h"

struct entry {
    struct bytes name;
    int32_t count;
    bool is_placed; /* the client says where the new partitions go */
    size_t placed_count;
    bool is_misplaced;
};

struct work {
    struct request *request;
    struct entry *entries;
    const struct entry *current;
    bool dry_run;
    struct table_request change;
};

static void read_entry(struct request *request, struct entry *entry)
{
    struct reader *in = &request->in;
    int32_t node_id = catalog_owner(request->server->catalog, 0).node_id;
    entry->name = read_string(in);
    entry->count = read_i32(in);
    bool is_null = false;
    entry->placed_count = read_nullable_count(in, &is_null);
    entry->is_placed = !is_null;
    for (size_t i = 0; i < entry->placed_count; i++) {
        size_t replica_count = read_count(in);
        entry->is_misplaced |= replica_count != 1;
        for (size_t j = 0; j < replica_count; j++)
            entry->is_misplaced |= read_i32(in) != node_id;
        read_tags(in);
    }
    read_tags(in);
}

static void write_result(struct work *work, enum kafka_code code)
{
    if (!work->dry_run)
        guard_audit(work->request, work->current->name, code,
                    arena_printf(&work->request->arena, "%d partitions", work->current->count));
    request_write_error(work->request, code, &work->change.error, 0);
    write_tags(&work->request->out);
}

static enum kafka_code growth_code(const struct request *request, const struct error *err)
{
    return err->code == ERROR_INVALID ? KAFKA_INVALID_PARTITIONS : configs_error_code(request, err);
}

static void on_grown(struct table_request *change)
{
    struct work *work = CONTAINER_OF(change, struct work, change);
    write_result(work, growth_code(work->request, &change->error));
    request_resume(work->request);
}

static enum kafka_code check_entry(struct request *request, const struct entry *entry,
                                   const struct topic *topic, struct error *err)
{
    if (!topic || !configs_may_start(request, err) ||
        ((*topic->settings.mirror || *topic->settings.cdc) && !topic_check_writable(topic, err)) ||
        !catalog_check_grow(request->server->catalog, topic, entry->count, err))
        return growth_code(request, err);
    if (!entry->is_misplaced &&
        (!entry->is_placed ||
         entry->placed_count == (size_t)(entry->count - topic->partition_count)))
        return KAFKA_NONE;
    error_format(err, ERROR_INVALID, "an assignment must put each new partition on the only node");
    return KAFKA_INVALID_REPLICA_ASSIGNMENT;
}

static bool grow_topic(struct request *request, size_t index)
{
    struct work *work = request->state;
    const struct entry *entry = work->current = &work->entries[index];
    work->change = (struct table_request){.done = on_grown};
    write_string(&request->out, entry->name);
    const struct topic *topic = configs_find_topic(request, entry->name, &work->change.error);
    enum kafka_code code = check_entry(request, entry, topic, &work->change.error);
    bool is_done = code != KAFKA_NONE || work->dry_run;
    if (is_done)
        write_result(work, code);
    else
        tables_grow(request->server->tables, topic->id, entry->count, &work->change);
    topic_release(topic);
    return is_done;
}

bool handle_create_partitions(struct request *request, struct error *err)
{
    struct work *work = request->state = request_alloc(request, 1, sizeof *work);
    size_t count = read_count(&request->in);
    work->request = request;
    work->entries = request_alloc(request, count, sizeof *work->entries);
    for (size_t i = 0; i < count; i++)
        read_entry(request, &work->entries[i]);
    read_i32(&request->in); /* the timeout */
    work->dry_run = read_bool(&request->in);
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_count(&request->out, count);
    request_each(request, count, grow_topic, request_answer);
    return true;
}

bool handle_list_reassignments(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    read_i32(in); /* the timeout */
    for (size_t topics = read_count(in); topics > 0; topics--) {
        read_string(in);
        wire_take(&in->wire, read_count(in) * sizeof(int32_t));
        read_tags(in);
    }
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_i16(&request->out, KAFKA_NONE);
    write_text(&request->out, NULL);
    write_count(&request->out, 0);
    request_answer(request);
    return true;
}
