/* POST tables/T/into: a worker writes a query's result, while the node keeps the table still.
 *
 * The table's records are committed first, so the result comes after all that were acknowledged.
 * Where the result replaces rows the table is held too: later records then wait on top of the
 * commit, in place of conflicting with it. The hold ends here, whatever becomes of the worker. */
#include <stdlib.h>
#include <sys/queue.h>

#include "auth/auth.h"
#include "catalog/keying.h"
#include "http/api_history.h"
#include "http/lull.h"
#include "http/table_call.h"
#include "table/edit.h"
#include "workers/workers.h"

enum {
    ATTEMPTS_MAX = 3,
    HOLD_SLACK_MS = 1000, /* between two clocks' accounts of one hold */
};

/* It outlives its request if that is cancelled while the table has yet to answer. */
struct writing {
    TAILQ_ENTRY(writing) link;
    struct http_request *request; /* or NULL */
    const struct http_services *services;
    struct principal principal;
    char *topic;
    json_t *order;
    enum { WRITING_QUEUED, WRITING_FLUSHING, WRITING_WORKING, WRITING_RELEASING } state;
    unsigned attempts;

    struct table_request table;
    uint64_t topic_id;
    int64_t own_hold_until_ms;   /* or 0 */
    int64_t other_hold_until_ms; /* of the hold that was there before, or 0 */

    struct work work;
    struct buffer answer;
    struct error error;
};

/* Those for one table take turns, since each would end the other's hold. */
static TAILQ_HEAD(, writing) writings = TAILQ_HEAD_INITIALIZER(writings);

static void start_attempt(struct writing *writing);

static struct writing *first_for(const char *topic)
{
    struct writing *writing = TAILQ_FIRST(&writings);
    while (writing && strcmp(writing->topic, topic) != 0)
        writing = TAILQ_NEXT(writing, link);
    return writing;
}

static int64_t now_ms(const struct writing *writing)
{
    struct io *io = writing->services->runtime->io;
    return io->steady_ms(io);
}

static int64_t held_until_ms(const struct writing *writing)
{
    int64_t held_ms = tables_held_ms(writing->services->tables, writing->topic_id);
    return held_ms > 0 ? now_ms(writing) + held_ms : 0;
}

/* Not if a flush has ended it, or somebody has made another since. */
static bool has_own_hold(const struct writing *writing)
{
    return writing->own_hold_until_ms > 0 &&
           llabs(held_until_ms(writing) - writing->own_hold_until_ms) < HOLD_SLACK_MS;
}

static void finish(struct writing *writing)
{
    if (writing->request && writing->error.code)
        http_fail(writing->request, &writing->error);
    else if (writing->request)
        http_reply(writing->request, 200, HTTP_JSON, &writing->answer);
    TAILQ_REMOVE(&writings, writing, link);
    struct writing *next = first_for(writing->topic);
    buffer_free(&writing->answer);
    json_decref(writing->order);
    free(writing->topic);
    free(writing);
    if (next && next->state == WRITING_QUEUED)
        start_attempt(next);
}

static void on_released(struct table_request *table)
{
    finish(CONTAINER_OF(table, struct writing, table));
}

static void release(struct writing *writing)
{
    if (!has_own_hold(writing)) {
        finish(writing);
        return;
    }
    int64_t left_ms = writing->other_hold_until_ms - now_ms(writing);
    writing->state = WRITING_RELEASING;
    writing->table = (struct table_request){.done = on_released};
    tables_hold(writing->services->tables, writing->topic_id, left_ms > 0 ? left_ms : 0,
                &writing->table);
}

static void on_output(struct work *work, struct bytes piece)
{
    buffer_append(&CONTAINER_OF(work, struct writing, work)->answer, piece.data, piece.size);
}

static void on_work_done(struct work *work)
{
    struct writing *writing = CONTAINER_OF(work, struct writing, work);
    if (work->error.code == ERROR_CONFLICT && writing->attempts < ATTEMPTS_MAX) {
        start_attempt(writing);
        return;
    }
    writing->error = work->error;
    if (work->error.code == ERROR_CONFLICT) {
        error_format_context(&writing->error, "the query ran %d times, and no row was written",
                             ATTEMPTS_MAX);
        error_format_hint(&writing->error,
                          "Try again when nothing else flushes or changes the table.");
    }
    release(writing);
}

static void submit(struct writing *writing)
{
    char *input = json_dumps(writing->order, JSON_COMPACT);
    writing->state = WRITING_WORKING;
    writing->work = (struct work){.output = on_output, .done = on_work_done};
    bool ok = auth_submit(writing->services->auth, &writing->principal, writing->services->workers,
                          "into", bytes_of(input), &writing->work, &writing->error);
    free(input);
    if (!ok)
        release(writing);
}

static void on_flushed(struct table_request *table)
{
    struct writing *writing = CONTAINER_OF(table, struct writing, table);
    writing->error = table->error;
    if (writing->own_hold_until_ms > 0 && !table->error.code)
        writing->own_hold_until_ms = held_until_ms(writing);
    if (writing->request && !table->error.code)
        submit(writing);
    else
        release(writing);
}

static void flush(struct writing *writing, const struct topic *topic)
{
    writing->topic_id = topic->id;
    if (!has_own_hold(writing))
        writing->other_hold_until_ms = held_until_ms(writing);
    bool holds = settings_is_keyed(&topic->settings) ||
                 json_object_get(writing->order, "overwrite") || writing->other_hold_until_ms > 0;
    writing->own_hold_until_ms = holds ? now_ms(writing) + HOLD_MS_MAX : 0;
    writing->state = WRITING_FLUSHING;
    writing->table = (struct table_request){.done = on_flushed};
    tables_adopt(writing->services->tables, topic->id);
    if (holds)
        tables_hold(writing->services->tables, topic->id, HOLD_MS_MAX, &writing->table);
    else
        tables_flush(writing->services->tables, topic->id, &writing->table);
}

static bool check_target(struct writing *writing, const struct topic *topic, struct error *err)
{
    json_object_del(writing->order, "namespace");
    json_object_del(writing->order, "table");
    if (!topic)
        return catalog_check_create(writing->services->catalog, writing->topic, -1, NULL, err);
    json_object_set_new(writing->order, "namespace", json_string(topic->namespace_name));
    json_object_set_new(writing->order, "table", json_string(topic->table_name));
    TRY(topic_check_writable(topic, err));
    if (!settings_keys_by_record(&topic->settings))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is keyed by its records, which a query's rows are not",
              topic->name);
    return error_hint(err, "Produce to the topic, or write to a table with tarn.key.");
}

static void start_attempt(struct writing *writing)
{
    const struct topic *topic = catalog_find(writing->services->catalog, bytes_of(writing->topic));
    writing->attempts++;
    if (!check_target(writing, topic, &writing->error))
        release(writing);
    else if (topic && !json_is_true(json_object_get(writing->order, "dry_run")))
        flush(writing, topic);
    else
        submit(writing);
    topic_release(topic);
}

static void on_cancel(struct http_request *request)
{
    struct writing *writing = request->state;
    writing->request = NULL;
    http_fail_cancelled(request);
    if (writing->state == WRITING_WORKING)
        work_cancel(&writing->work);
    if (writing->state == WRITING_WORKING || writing->state == WRITING_QUEUED)
        release(writing);
}

static bool read_order(struct http_request *request, json_t **out, struct error *err)
{
    static const char *const members[] = {"query", "overwrite", "dry_run", "time_zone",
                                          "at",    "tag",       NULL};
    TRY(http_query_only(request, (const char *const[]){NULL}, err));
    TRY(http_body_object(request, members, out, err));
    const char *text = NULL;
    const char *overwrite = "all";
    int flag = 0;
    if (json_unpack(*out, "{s:s, s?s, s?b, s?s, s?s, s?s}", "query", &text, "overwrite", &overwrite,
                    "dry_run", &flag, "time_zone", &text, "at", &text, "tag", &text) != 0)
        return error_set(err, ERROR_INVALID,
                         "\"query\" must be a string, \"dry_run\" a boolean, and the rest strings");
    if (strcmp(overwrite, "all") != 0 && strcmp(overwrite, "partitions") != 0)
        return error_set(err, ERROR_INVALID, "\"overwrite\" must be \"partitions\" or \"all\"");
    return !json_object_get(*out, "at") || !json_object_get(*out, "tag") ||
           error_set(err, ERROR_INVALID, "give \"at\" or \"tag\", not both");
}

/* True if the request is refused, or waits for a retype. */
static bool is_held_up(struct http_request *request)
{
    const struct topic *topic =
        catalog_find(request->services->catalog, bytes_of(http_param(request, "topic")));
    struct error err;
    bool is_plain = topic && !topic_check_table(topic, &err);
    bool waits = topic && !is_plain && lull_defers(request, topic->id);
    topic_release(topic);
    if (is_plain)
        http_fail(request, &err);
    return is_plain || waits;
}

void api_write_into(struct http_request *request)
{
    if (is_held_up(request))
        return;
    json_t *order = NULL;
    struct error err;
    if (!read_order(request, &order, &err)) {
        http_fail(request, &err);
        return;
    }
    const char *topic = http_param(request, "topic");
    const json_t *defaults = catalog_node_defaults(request->services->catalog);
    json_object_set_new(order, "topic", json_string(topic));
    json_object_set_new(order, "table_zone",
                        json_deep_copy(json_object_get(defaults, "tarn.time-zone")));
    struct writing *writing = request->state = mem_alloc(sizeof *writing);
    *writing = (struct writing){.request = request,
                                .services = request->services,
                                .principal = request->principal,
                                .topic = mem_strdup(topic),
                                .order = json_incref(order)};
    request->on_cancel = on_cancel;
    TAILQ_INSERT_TAIL(&writings, writing, link);
    if (first_for(topic) == writing)
        start_attempt(writing);
}
