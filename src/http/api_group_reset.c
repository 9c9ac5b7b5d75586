/* POST groups/G/reset: moves the committed offsets of a group that has no members. */
#include <inttypes.h>
#include <stdlib.h>

#include "formats/moment.h"
#include "http/api_groups.h"
#include "http/group_lag.h"
#include "http/permit.h"
#include "iceberg/json.h"
#include "stream/kafka_facts.h"
#include "stream/rosters.h"

enum goal { GOAL_EARLIEST, GOAL_LATEST, GOAL_TIME, GOAL_OFFSET };

struct move {
    const char *topic;
    uint64_t log_id;
    struct stream_offset to;
};

struct reset {
    struct http_request *request;
    const char *group;
    const char *topic;    /* or NULL for all that the group has offsets in */
    json_int_t partition; /* or -1 */
    int64_t goal_value;   /* a time in milliseconds, or an offset */
    enum goal goal;
    int is_dry_run;
    bool is_cancelled;

    struct move *moves;
    size_t count;
    size_t next; /* the move whose offset is to be found */
    struct stream_time_search search;
    struct stream_request write;
    json_t *answer;
};

static void finish(struct reset *reset, const struct error *err)
{
    free(reset->moves);
    if (err->code == ERROR_NONE) {
        http_reply_json(reset->request, 200, reset->answer);
        return;
    }
    json_decref(reset->answer);
    http_fail(reset->request, err);
}

static bool read_goal(struct reset *reset, const char *text, struct error *err)
{
    int64_t micros = 0;
    if (strcmp(text, "earliest") == 0 || strcmp(text, "latest") == 0) {
        reset->goal = text[0] == 'e' ? GOAL_EARLIEST : GOAL_LATEST;
    } else if (moment_parse(bytes_of(text), &micros) != MOMENT_NONE) {
        reset->goal = GOAL_TIME;
        reset->goal_value = micros > 0 ? (micros + 999) / 1000 : 0;
    } else {
        reset->goal = GOAL_OFFSET;
        reset->goal_value = count_parse(text, -1);
    }
    if (reset->goal_value >= 0)
        return true;
    error_set(err, ERROR_INVALID, "\"%.100s\" is no place in a topic", text);
    return error_hint(err,
                      "Give earliest, latest, an offset, or a time such as 2024-06-01T10:00Z.");
}

static bool read_body(struct reset *reset, struct error *err)
{
    static const char *const members[] = {"to", "topic", "partition", "dry_run", NULL};
    json_t *body = NULL;
    const char *to = NULL;
    TRY(http_query_only(reset->request, (const char *const[]){NULL}, err) &&
        http_body_object(reset->request, members, &body, err));
    if (json_unpack(body, "{s:s, s?s, s?I, s?b}", "to", &to, "topic", &reset->topic, "partition",
                    &reset->partition, "dry_run", &reset->is_dry_run) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"to\" must be a string, and if given \"topic\" a string, \"partition\" "
                         "an integer and \"dry_run\" a boolean");
    if (json_object_get(body, "partition") && (!reset->topic || reset->partition < 0))
        return error_set(err, ERROR_INVALID, "a partition needs its topic, and is not negative");
    return read_goal(reset, to, err);
}

/* Every partition, whether or not the group has read it yet. */
static void add_moves(struct reset *reset, const struct topic *topic)
{
    const char *name = arena_strdup(&reset->request->arena, topic->name);
    for (int32_t partition = 0; partition < topic->partition_count; partition++)
        if (reset->partition < 0 || reset->partition == partition)
            *ARRAY_PUSH(reset->moves, reset->count) = (struct move){name,
                                                                    group_log_of(topic),
                                                                    {.topic_id = topic->id,
                                                                     .partition = partition,
                                                                     .leader_epoch = -1,
                                                                     .metadata = bytes_of("")}};
}

static bool choose_moves(struct reset *reset, struct error *err)
{
    size_t count = 0;
    const struct stream_offset *offsets =
        stream_group_offsets(reset->request->services->stream, bytes_of(reset->group), &count);
    bool is_visible = false;
    for (size_t i = 0; i < count; i++) {
        bool is_new = i == 0 || offsets[i].topic_id != offsets[i - 1].topic_id;
        const struct topic *topic =
            is_new ? group_find_topic(reset->request, offsets[i].topic_id) : NULL;
        is_visible |= topic != NULL;
        if (topic && (!reset->topic || strcmp(reset->topic, topic->name) == 0))
            add_moves(reset, topic);
        topic_release(topic);
    }
    if (!is_visible || !group_is_open_to(reset->request, bytes_of(reset->group), RIGHT_READ))
        return group_unknown(reset->group, err);
    if (!group_is_open_to(reset->request, bytes_of(reset->group), RIGHT_ADMIN)) {
        error_set(err, ERROR_FORBIDDEN, "the group \"%s\" belongs to another user, or to tarn",
                  reset->group);
        return error_hint(err, "Its owner or an administrator of the node may reset it.");
    }
    if (reset->count > 0)
        return true;
    error_set(err, ERROR_NOT_FOUND, "the group has no offsets in %s\"%.249s\"",
              reset->partition < 0 ? "" : "such a partition of ", reset->topic);
    return error_hint(err, "`tarn groups show` lists its topics and partitions.");
}

static bool check_empty(const struct reset *reset, struct error *err)
{
    size_t count = group_member_count(reset->request->services, bytes_of(reset->group));
    if (count == 0)
        return true;
    error_set(err, ERROR_CONFLICT, "the group has %zu member%s, who would undo a reset", count,
              count == 1 ? "" : "s");
    return error_hint(err, "Stop its consumers first.");
}

static json_t *describe_move(const struct reset *reset, const struct move *move)
{
    struct stream *stream = reset->request->services->stream;
    const struct stream_offset *from =
        stream_group_offset(stream, bytes_of(reset->group), move->to.topic_id, move->to.partition);
    struct stream_bounds bounds = {0};
    (void)stream_bounds(stream, move->log_id, move->to.partition, &bounds);
    return json_pack("{s:s, s:i, s:o?, s:I, s:I}", "topic", move->topic, "partition",
                     move->to.partition, "from", from ? json_integer(from->offset) : NULL, "to",
                     (json_int_t)move->to.offset, "lag",
                     (json_int_t)group_lag(&bounds, move->to.offset));
}

static void on_stored(struct stream_request *write)
{
    finish(CONTAINER_OF(write, struct reset, write), &write->error);
}

/* A consumer may have joined during the searches, so the group is checked again. */
static void store(struct reset *reset)
{
    const struct http_services *services = reset->request->services;
    json_t *moves = json_array();
    struct stream_offset *offsets =
        arena_alloc(&reset->request->arena, reset->count, sizeof *offsets);
    for (size_t i = 0; i < reset->count; i++) {
        offsets[i] = reset->moves[i].to;
        json_array_append_new(moves, describe_move(reset, &reset->moves[i]));
    }
    reset->answer = json_pack("{s:s, s:b, s:o}", "name", reset->group, "dry_run", reset->is_dry_run,
                              "moves", moves);
    struct error err = {0};
    if (!check_empty(reset, &err) || reset->is_dry_run) {
        finish(reset, &err);
        return;
    }
    reset->write.done = on_stored;
    rosters_precede_commit(services->kafka->rosters, bytes_of(reset->group));
    stream_commit_offsets(services->stream, bytes_of(reset->group), offsets, reset->count,
                          &reset->write);
}

/* Where no record is as late as a time, that means the end. */
static bool aim(const struct reset *reset, struct move *move, struct error *err)
{
    struct stream_bounds bounds;
    if (!stream_bounds(reset->request->services->stream, move->log_id, move->to.partition, &bounds))
        return error_set(err, ERROR_CONFLICT, "\"%s\" has changed meanwhile", move->topic);
    move->to.offset = reset->goal == GOAL_EARLIEST ? bounds.log_start
                      : reset->goal == GOAL_OFFSET ? reset->goal_value
                                                   : bounds.last_stable;
    if (bounds.log_start <= move->to.offset && move->to.offset <= bounds.high_watermark)
        return true;
    error_set(err, ERROR_INVALID, "partition %d of \"%s\" has offsets %" PRId64 " to %" PRId64,
              move->to.partition, move->topic, bounds.log_start, bounds.high_watermark);
    return error_hint(err, "Give an offset among those, or name another partition.");
}

static void advance(struct reset *reset);

static void on_found(struct stream_time_search *search)
{
    struct reset *reset = CONTAINER_OF(search, struct reset, search);
    if (reset->is_cancelled) {
        free(reset->moves);
        http_fail_cancelled(reset->request);
    } else if (search->result == STREAM_FAILED) {
        finish(reset, &search->error);
    } else {
        if (search->result == STREAM_OK && search->offset >= 0)
            reset->moves[reset->next].to.offset = search->offset;
        reset->next++;
        advance(reset);
    }
}

static void advance(struct reset *reset)
{
    for (; reset->next < reset->count; reset->next++) {
        struct move *move = &reset->moves[reset->next];
        struct error err;
        if (!aim(reset, move, &err)) {
            finish(reset, &err);
            return;
        }
        if (reset->goal != GOAL_TIME)
            continue;
        reset->search = (struct stream_time_search){.done = on_found,
                                                    .topic_id = move->log_id,
                                                    .partition = move->to.partition,
                                                    .time_ms = reset->goal_value};
        stream_search_time(reset->request->services->stream, &reset->search);
        return;
    }
    store(reset);
}

static void on_cancel(struct http_request *request)
{
    ((struct reset *)request->state)->is_cancelled = true;
}

void api_reset_group(struct http_request *request)
{
    struct reset *reset = request->state = arena_alloc(&request->arena, 1, sizeof *reset);
    *reset =
        (struct reset){.request = request, .group = http_param(request, "group"), .partition = -1};
    request->on_cancel = on_cancel;
    struct error err;
    if (read_body(reset, &err) && choose_moves(reset, &err) && check_empty(reset, &err))
        advance(reset);
    else
        finish(reset, &err);
}
