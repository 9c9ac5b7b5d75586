#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/io.h"
#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"
#include "formats/moment.h"
#include "formats/zone.h"

enum { POLL_WAIT_MS = 20000 };

struct follower {
    const struct invocation *call;
    struct client *client;
    int64_t records_left;
    bool follows;
    struct buffer start; /* the next poll's "since=..." or "offsets=..." */
    bool needs_zone;     /* `local_micros` is a time that was typed without one */
    int64_t local_micros;
    json_t *ends; /* unless it follows: each partition's end at the first poll */
    struct buffer line;
};

static void start_at(struct follower *follower, int64_t unix_ms)
{
    buffer_printf(&follower->start, "since=%" PRId64, unix_ms < 0 ? 0 : unix_ms);
}

static bool read_since(struct follower *follower, const char *since, struct error *err)
{
    int64_t micros = 0;
    int64_t ago_ms = 0;
    enum moment_kind kind = moment_parse(bytes_of(since), &micros);
    if (strcmp(since, "earliest") == 0 || strcmp(since, "latest") == 0) {
        buffer_printf(&follower->start, "since=%s", since);
    } else if (kind == MOMENT_ZONED) {
        start_at(follower, micros / 1000);
    } else if (kind != MOMENT_NONE) {
        follower->needs_zone = true;
        follower->local_micros = micros;
    } else if (units_parse_duration(since, &ago_ms, err)) {
        start_at(follower, io_system()->wall_ms(io_system()) - ago_ms);
    } else {
        error_set(err, ERROR_INVALID, "--since \"%s\" is not a time", since);
        return error_hint(err, "Give earliest, a time such as 2024-06-01T10:00Z, or an age such "
                               "as 15m.");
    }
    return true;
}

static bool read_options(struct follower *follower, struct error *err)
{
    const struct invocation *call = follower->call;
    const char *since = option_value(call, "since");
    follower->follows = !option_given(call, "no-follow");
    if (!since)
        since = follower->follows ? "latest" : "earliest";
    return option_integer(call, "limit", 1, INT64_MAX, &follower->records_left, err) &&
           read_since(follower, since, err);
}

static bool get(struct follower *follower, const char *suffix, json_t **out, struct error *err)
{
    char *path = client_table_path(follower->call->operands[0], suffix);
    bool ok = client_call(follower->client, "GET", path, NULL, out, err);
    free(path);
    return ok;
}

static bool start_in_table_zone(struct follower *follower, struct error *err)
{
    json_t *table = NULL;
    TRY(get(follower, "?wait_ms=0", &table, err));
    const json_t *setting = json_object_get(json_object_get(table, "settings"), "tarn.time-zone");
    const char *name = answer_text(setting, "value");
    struct zone *zone = zone_open(name);
    int64_t micros = 0;
    bool ok = zone && zone_instant(zone, follower->local_micros, &micros);
    if (ok) {
        start_at(follower, micros / 1000);
    } else {
        error_set(err, ERROR_INVALID, "--since does not name one moment in time zone \"%s\"", name);
        error_hint(err, "End the time with Z, or with an offset such as +02:00.");
    }
    zone_close(zone);
    json_decref(table);
    return ok;
}

/* JSON that was written over several lines stays JSON on one. */
static void append_value(struct bytes text, struct buffer *line)
{
    bool looks_like_json = text.size > 0 && (text.data[0] == '{' || text.data[0] == '[');
    size_t start = 0;
    for (size_t i = 0; looks_like_json && i < text.size; i++) {
        if (text.data[i] == '\n' || text.data[i] == '\r' || text.data[i] == '\t') {
            display_escape(bytes_make(text.data + start, i - start), line);
            buffer_byte(line, ' ');
            start = i + 1;
        }
    }
    display_escape(bytes_make(text.data + start, text.size - start), line);
}

static void print_record(struct follower *follower, const json_t *record)
{
    const json_t *value = json_object_get(record, "value");
    if (follower->call->json || !json_is_string(value)) {
        command_print_json(follower->call->json ? record : value);
        return;
    }
    follower->line.size = 0;
    append_value(bytes_make(json_string_value(value), json_string_length(value)), &follower->line);
    puts(buffer_string(&follower->line));
}

static bool is_past_end(const struct follower *follower, int64_t partition, int64_t offset)
{
    return !follower->follows &&
           offset >= json_integer_value(json_array_get(follower->ends, (size_t)partition));
}

/* Prints an answer's records and sets the next start. False when there is no more to do. */
static bool take_answer(struct follower *follower, const json_t *answer)
{
    if (!follower->ends)
        follower->ends = json_incref(json_object_get(answer, "end"));
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(answer, "records"), index, item) {
        if (is_past_end(follower, answer_integer(item, "partition"),
                        answer_integer(item, "offset")))
            continue;
        print_record(follower, item);
        follower->records_left--;
    }
    bool has_more = false;
    follower->start.size = 0;
    json_array_foreach(json_object_get(answer, "next"), index, item) {
        buffer_printf(&follower->start, "%s%lld",
                      index ? "," : "offsets=", json_integer_value(item));
        has_more |= !is_past_end(follower, (int64_t)index, json_integer_value(item));
    }
    return fflush(stdout) == 0 && has_more && follower->records_left > 0;
}

static bool follow(struct follower *follower, struct error *err)
{
    TRY(!follower->needs_zone || start_in_table_zone(follower, err));
    for (bool has_more = true; has_more;) {
        char *suffix =
            mem_printf("/records?%s&limit=%" PRId64 "&wait_ms=%d", buffer_string(&follower->start),
                       follower->records_left, follower->follows ? POLL_WAIT_MS : 0);
        json_t *answer = NULL;
        bool ok = get(follower, suffix, &answer, err);
        free(suffix);
        TRY(ok);
        has_more = take_answer(follower, answer);
        json_decref(answer);
    }
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    struct follower follower = {.call = call, .records_left = INT64_MAX};
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!read_options(&follower, &err) || !client_open(call->server, &follower.client, &err))
        status = command_misuse(call, &err);
    else if (!follow(&follower, &err))
        status = command_fail(call, &err);
    client_close(follower.client);
    json_decref(follower.ends);
    buffer_free(&follower.start);
    buffer_free(&follower.line);
    return status;
}

static const struct command_option options[] = {
    {"since", "earliest|TIME", "such as 2024-06-01T10:00Z, or 15m for that long ago", false},
    {"limit", "N", "stop after this many records", false},
    {"no-follow", NULL, "stop at the end; start at the earliest unless --since is given", false},
    {0},
};

const struct command command_tail = {
    .name = "tail",
    .operands = "TOPIC",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print a topic's records as they arrive",
    .details = "Prints one value a line, from all partitions, each in its own order. With --json\n"
               "a line also has the partition, offset, time, key and headers.",
    .example = "tarn tail web.clicks\ntarn tail web.clicks --since 15m --no-follow",
    .options = options,
    .run = run,
};
