/* The ends of partitions: ListOffsets, OffsetForLeaderEpoch and DeleteRecords. */
#include <inttypes.h>
#include <stdio.h>

#include "catalog/view_topics.h"
#include "kafka/guard.h"
#include "kafka/targets.h"
#include "slices/slices.h"
#include "stream/stream.h"

enum { TIME_LATEST = -1, TIME_EARLIEST = -2 };

struct point {
    struct target target;
    int64_t asked; /* a time, an epoch or an offset */
    int64_t offset;
    int64_t timestamp_ms;
};

struct lookup {
    struct request *request;
    struct targets targets;
    bool read_committed;
    struct point *current;
    union {
        struct stream_time_search search;
        struct stream_request deletion;
    };
};

static struct lookup *read_lookup(struct request *request, target_reader *read)
{
    struct lookup *lookup = request->state = request_alloc(request, 1, sizeof *lookup);
    lookup->request = request;
    lookup->targets = targets_read(request, sizeof(struct point), read);
    for (size_t i = 0; i < lookup->targets.count; i++) {
        struct point *point = (struct point *)lookup->targets.all[i];
        point->offset = point->timestamp_ms = -1;
        point->target.topic_id = slices_source(request->server->slices, point->target.topic_id);
    }
    return lookup;
}

/* Makes the point current and gives its partition's bounds, or false with its error code set. */
static bool find_bounds(struct lookup *lookup, size_t index, struct stream_bounds *bounds)
{
    struct target *target = lookup->targets.all[index];
    lookup->current = (struct point *)target;
    if (kafka_code_is_denial(target->code))
        return false;
    if (request_is_hurried(lookup->request))
        target->code = KAFKA_NOT_LEADER_OR_FOLLOWER;
    else if (!stream_bounds(lookup->request->server->stream, target->topic_id, target->partition,
                            bounds))
        target->code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    else
        return true;
    return false;
}

static int32_t leader_epoch(const struct request *request, const struct target *target)
{
    return (int32_t)catalog_owner(request->server->catalog, target->topic_id).epoch;
}

/* ---- ListOffsets ---- */

static void read_time(struct request *request, const struct topic *topic, struct target *target)
{
    (void)topic;
    if (request->version >= 4)
        read_i32(&request->in); /* the leader epoch */
    ((struct point *)target)->asked = read_i64(&request->in);
    read_tags(&request->in);
}

static void on_searched(struct stream_time_search *search)
{
    struct lookup *lookup = CONTAINER_OF(search, struct lookup, search);
    struct point *point = lookup->current;
    if (search->result == STREAM_OK) {
        point->offset = search->offset;
        point->timestamp_ms = search->timestamp_ms;
    } else if (search->result == STREAM_UNKNOWN) {
        point->target.code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    } else {
        point->target.code = KAFKA_STORAGE_ERROR;
        request_log(lookup->request, "cannot search by time", &search->error);
    }
    request_resume(lookup->request);
}

static bool find_offset(struct request *request, size_t index)
{
    struct lookup *lookup = request->state;
    struct stream_bounds bounds;
    if (!find_bounds(lookup, index, &bounds))
        return true;
    struct point *point = lookup->current;
    if (point->asked == TIME_EARLIEST) {
        point->offset = bounds.log_start;
    } else if (point->asked == TIME_LATEST) {
        point->offset = lookup->read_committed ? bounds.last_stable : bounds.high_watermark;
    } else if (point->asked < (request->version >= 7 ? STREAM_TIME_GREATEST : 0)) {
        point->target.code = KAFKA_UNSUPPORTED_VERSION;
    } else {
        lookup->search = (struct stream_time_search){.done = on_searched,
                                                     .topic_id = point->target.topic_id,
                                                     .partition = point->target.partition,
                                                     .time_ms = point->asked,
                                                     .read_committed = lookup->read_committed};
        stream_search_time(request->server->stream, &lookup->search);
        return false;
    }
    return true;
}

static void write_offset(struct request *request, const struct target *target)
{
    const struct point *point = (const struct point *)target;
    target_write_code(request, target);
    write_i64(&request->out, point->timestamp_ms);
    write_i64(&request->out, point->offset);
    if (request->version >= 4)
        write_i32(&request->out, point->offset < 0 ? -1 : leader_epoch(request, target));
}

static void answer_offsets(struct request *request)
{
    struct lookup *lookup = request->state;
    request_write_throttle(request, 2);
    targets_write(request, &lookup->targets, write_offset);
    request_answer(request);
}

bool handle_list_offsets(struct request *request, struct error *err)
{
    read_i32(&request->in); /* the replica */
    bool read_committed = request->version >= 2 && read_bool(&request->in);
    struct lookup *lookup = read_lookup(request, read_time);
    TRY(request_check(request, err));
    lookup->read_committed = read_committed;
    request_each(request, lookup->targets.count, find_offset, answer_offsets);
    return true;
}

/* ---- OffsetForLeaderEpoch ---- */

static void read_epoch(struct request *request, const struct topic *topic, struct target *target)
{
    (void)topic;
    read_i32(&request->in); /* the epoch that the client takes for the current one */
    ((struct point *)target)->asked = read_i32(&request->in);
    read_tags(&request->in);
}

static void write_epoch_end(struct request *request, const struct target *target)
{
    const struct point *point = (const struct point *)target;
    write_i16(&request->out, target->code);
    write_i32(&request->out, target->partition);
    write_i32(&request->out, point->offset < 0 ? -1 : (int32_t)point->asked);
    write_i64(&request->out, point->offset);
}

/* Consumers ask this after a restart, to learn whether what they read has been cut off. Nothing
 * ever is, so every epoch so far reaches to the partition's end. */
bool handle_epoch_end(struct request *request, struct error *err)
{
    if (request->version >= 3)
        read_i32(&request->in); /* the replica */
    struct lookup *lookup = read_lookup(request, read_epoch);
    TRY(request_check(request, err));
    for (size_t i = 0; i < lookup->targets.count; i++) {
        struct stream_bounds bounds;
        if (find_bounds(lookup, i, &bounds) && lookup->current->asked >= 0 &&
            lookup->current->asked <= leader_epoch(request, &lookup->current->target))
            lookup->current->offset = bounds.high_watermark;
    }
    request_write_throttle(request, 2);
    targets_write(request, &lookup->targets, write_epoch_end);
    request_answer(request);
    return true;
}

/* ---- DeleteRecords ---- */

static void read_start(struct request *request, const struct topic *topic, struct target *target)
{
    ((struct point *)target)->asked = read_i64(&request->in);
    read_tags(&request->in);
    struct error err;
    if (topic && topic_is_view(topic) && !topic_check_writable(topic, &err)) {
        target->code = KAFKA_POLICY_VIOLATION;
        request_log(request, "cannot delete records", &err);
    }
}

static void on_deleted(struct stream_request *deletion)
{
    struct lookup *lookup = CONTAINER_OF(deletion, struct lookup, deletion);
    struct target *target = &lookup->current->target;
    struct stream_bounds bounds;
    if (!stream_bounds(lookup->request->server->stream, target->topic_id, target->partition,
                       &bounds))
        target->code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    else if (deletion->error.code == ERROR_NONE)
        lookup->current->offset = bounds.log_start;
    else if (deletion->error.code == ERROR_INVALID)
        target->code = KAFKA_OFFSET_OUT_OF_RANGE;
    else
        target->code = KAFKA_STORAGE_ERROR;
    request_resume(lookup->request);
}

static bool delete_records(struct request *request, size_t index)
{
    struct lookup *lookup = request->state;
    struct stream_bounds bounds;
    if (lookup->targets.all[index]->code == KAFKA_POLICY_VIOLATION ||
        !find_bounds(lookup, index, &bounds))
        return true;
    const struct point *point = lookup->current;
    lookup->deletion = (struct stream_request){.done = on_deleted};
    stream_delete_records(request->server->stream, point->target.topic_id, point->target.partition,
                          point->asked, &lookup->deletion);
    return false;
}

static void write_start(struct request *request, const struct target *target)
{
    write_i32(&request->out, target->partition);
    write_i64(&request->out, ((const struct point *)target)->offset);
    write_i16(&request->out, target->code);
}

static void audit_starts(struct request *request, const struct targets *targets)
{
    struct target **next = targets->all;
    for (size_t i = 0; i < targets->topic_count; i++)
        for (size_t j = 0; j < targets->topics[i].count; j++) {
            const struct point *point = (const struct point *)*next++;
            char detail[64];
            snprintf(detail, sizeof detail, "partition %d, before %" PRId64,
                     point->target.partition, point->offset);
            guard_audit(request, targets->topics[i].name, point->target.code, detail);
        }
}

static void answer_starts(struct request *request)
{
    struct lookup *lookup = request->state;
    audit_starts(request, &lookup->targets);
    request_write_throttle(request, 0);
    targets_write(request, &lookup->targets, write_start);
    request_answer(request);
}

bool handle_delete_records(struct request *request, struct error *err)
{
    struct lookup *lookup = read_lookup(request, read_start);
    read_i32(&request->in); /* the timeout */
    TRY(request_check(request, err));
    request_each(request, lookup->targets.count, delete_records, answer_starts);
    return true;
}
