#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/io.h"
#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/readiness.h"
#include "cli/wait_job.h"
#include "client/client.h"
#include "formats/moment.h"
#include "iceberg/travel.h"

#define CLEAR_LINE "\r\033[K"

enum { POLL_MS = 2000, RETRY_MS = 250 };

struct waiter {
    const struct invocation *call;
    struct client *client;
    json_t *body;
    int64_t timeout_ms;
    json_t *answer; /* the last, or NULL */
    struct arena arena;
};

static bool is_for_job_alone(const struct invocation *call)
{
    return !option_value(call, "until") && call->operand_count == 0;
}

static bool read_until(struct waiter *waiter, struct error *err)
{
    const char *until = option_value(waiter->call, "until");
    char now[TRAVEL_TIME_BYTES];
    int64_t micros = 0;
    if (until && strcmp(until, "now") == 0)
        until = travel_format_time(io_system()->wall_ms(io_system()), now);
    if (until && moment_parse(bytes_of(until), &micros) != MOMENT_NONE)
        return definition_put(waiter->body, "until", until, err);
    error_set(err, ERROR_INVALID, "wait needs a time in --until");
    return error_hint(err, "Give now, or a time such as 2026-12-25 or 2026-12-25T06:00Z.");
}

static bool read_options(struct waiter *waiter, struct error *err)
{
    static const struct quantity length = {QUANTITY_DURATION, 0, 366 * 86400000LL};
    const struct invocation *call = waiter->call;
    const char *job = option_value(call, "job");
    const char *timeout = option_value(call, "timeout");
    if (!job && call->operand_count == 0)
        return error_set(err, ERROR_INVALID, "wait needs tables, or --job NAME");
    TRY((is_for_job_alone(call) || read_until(waiter, err)) &&
        (!job || definition_put(waiter->body, "job", job, err)));
    if (timeout && !units_parse_quantity(timeout, &length, &waiter->timeout_ms, err))
        return error_wrap(err, "--timeout");
    json_t *names = json_array();
    json_object_set_new(waiter->body, "tables", names);
    for (size_t i = 0; i < call->operand_count; i++)
        if (json_array_append_new(names, json_string(call->operands[i])) != 0)
            return error_set(err, ERROR_INVALID, "a table's name is not UTF-8");
    return true;
}

/* Says which table is behind, and why. */
static const char *explain(struct waiter *waiter)
{
    struct arena *arena = &waiter->arena;
    size_t index;
    json_t *table;
    json_array_foreach(json_object_get(waiter->answer, "tables"), index, table) {
        if (json_is_true(json_object_get(table, "reached")))
            continue;
        const char *name = answer_text(table, "name");
        int64_t until_ms = answer_integer(table, "until_ms");
        const char *check = readiness_holder(table, until_ms);
        if (answer_integer(json_object_get(table, "watermark"), "ms") < until_ms)
            return arena_printf(arena, "\"%s\" has the watermark %s", name,
                                readiness_watermark(table, arena));
        return check ? arena_printf(arena, "\"%s\" is held back by the check \"%s\"", name, check)
                     : arena_printf(arena, "\"%s\" has yet to commit", name);
    }
    return "the job has no table yet";
}

/* Once a node has answered, the wait outlasts its restarts. */
static bool poll_node(struct waiter *waiter, int64_t left_ms, struct error *err)
{
    json_t *answer = NULL;
    json_object_set_new(waiter->body, "wait_ms",
                        json_integer(waiter->answer ? MIN(left_ms, POLL_MS) : 0));
    if (client_call(waiter->client, "POST", "/api/v1/wait", waiter->body, &answer, err)) {
        json_decref(waiter->answer);
        waiter->answer = answer;
        return true;
    }
    TRY(waiter->answer && err->code == ERROR_UNAVAILABLE && left_ms > RETRY_MS);
    usleep(RETRY_MS * 1000);
    return true;
}

static bool await(struct waiter *waiter, struct error *err)
{
    if (is_for_job_alone(waiter->call))
        return wait_for_job(waiter->client, option_value(waiter->call, "job"), waiter->timeout_ms,
                            &waiter->answer, err);
    struct io *io = io_system();
    int64_t started_ms = io->steady_ms(io);
    for (int64_t left_ms = waiter->timeout_ms;;) {
        bool ok = poll_node(waiter, left_ms, err);
        if (isatty(STDERR_FILENO))
            fputs(CLEAR_LINE, stderr);
        if (!ok || json_is_true(json_object_get(waiter->answer, "reached")))
            return ok;
        arena_free(&waiter->arena);
        left_ms = waiter->timeout_ms - (io->steady_ms(io) - started_ms);
        if (left_ms <= 0) {
            error_set(err, ERROR_UNAVAILABLE, "timed out: %s", explain(waiter));
            return error_hint(err, "`tarn describe` and `tarn jobs` show what holds it back.");
        }
        if (isatty(STDERR_FILENO))
            fputs(explain(waiter), stderr);
    }
}

static void print(struct waiter *waiter)
{
    if (is_for_job_alone(waiter->call))
        printf("%s: caught up\n", answer_text(waiter->answer, "name"));
    size_t index;
    json_t *table;
    json_array_foreach(json_object_get(waiter->answer, "tables"), index, table)
        printf("%s: complete before %s\n", answer_text(table, "name"),
               display_time(&waiter->arena,
                            answer_integer(json_object_get(table, "readiness"), "ready_ms")));
}

static enum exit_status run(const struct invocation *call)
{
    struct waiter waiter = {.call = call, .body = json_object(), .timeout_ms = INT64_MAX};
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!read_options(&waiter, &err) || !client_open(call->server, &waiter.client, &err))
        status = command_misuse(call, &err);
    else if (!await(&waiter, &err))
        status = command_fail(call, &err);
    else if (call->json)
        command_print_json(waiter.answer);
    else
        print(&waiter);
    json_decref(waiter.answer);
    json_decref(waiter.body);
    arena_free(&waiter.arena);
    client_close(waiter.client);
    return status;
}

static const struct command_option options[] = {
    {"until", "TIME", "a time, in each table's zone unless it has one; or now", false},
    {"job", "NAME", "wait for this job's tables; with no --until, for it to catch up", false},
    {"timeout", "DURATION", "fail after this long; otherwise it waits for ever", false},
    {0},
};

const struct command command_wait = {
    .name = "wait",
    .operands = "[TOPIC...]",
    .operands_max = OPERANDS_ANY,
    .summary = "Wait until all data before a time is committed",
    .details =
        "It returns once each table's watermark in `lake` has reached that time, and no check\n"
        "holds it back. A table gets a watermark from --event-time, from the job that follows\n"
        "its database, or from the table that a pipeline, route or view computes it from.",
    .example = "tarn wait shop.orders shop.refunds --until 2026-12-25 --timeout 2h\n"
               "tarn wait --job shop --until now\n"
               "tarn wait --job paid",
    .options = options,
    .run = run,
};
