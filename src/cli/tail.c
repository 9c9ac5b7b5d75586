#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "catalog/settings.h"
#include "catalog/units.h"
#include "cli/commands.h"
#include "cli/display.h"
#include "cli/remote.h"
#include "client/client.h"
#include "formats/moment.h"
#include "formats/zone.h"

enum { POLL_WAIT_MS = 20000, CHANGELOG_POLL_MS = 200 };

struct follower {
    const struct invocation *call;
    struct client *client;
    const char *topic; /* whose records are read */
    json_t *table;     /* the operand's description, once it is needed */
    int64_t records_left;
    bool follows;
    struct buffer start; /* the next poll's "since=..." or "offsets=..." */
    bool needs_zone;     /* `local_micros` is a time that was typed without one */
    int64_t local_micros;
    json_t *ends; /* unless it follows: each partition's end at the first poll */
    struct buffer line;
    struct buffer unfinished; /* the snapshot's line that is still arriving */
    int64_t next_change;      /* after a snapshot, the offset that must come next; otherwise -1 */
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
    if (option_given(call, "snapshot") && (since || option_given(call, "changes")))
        return error_set(err, ERROR_INVALID, "--snapshot does not go with --since or --changes");
    if (!since)
        since = follower->follows ? "latest" : "earliest";
    return option_integer(call, "limit", 1, INT64_MAX, &follower->records_left, err) &&
           read_since(follower, since, err);
}

static bool get(struct follower *follower, const char *topic, const char *suffix, json_t **out,
                struct error *err)
{
    char *path = client_table_path(topic, suffix);
    bool ok = client_call(follower->client, "GET", path, NULL, out, err);
    free(path);
    return ok;
}

static bool start_in_table_zone(struct follower *follower, struct error *err)
{
    json_t *table = NULL;
    TRY(get(follower, follower->call->operands[0], "?wait_ms=0", &table, err));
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

/* The node moves on from an offset that has left retention, which after a snapshot is a gap. */
static bool check_no_gap(struct follower *follower, const json_t *answer, struct error *err)
{
    int64_t next = json_integer_value(json_array_get(json_object_get(answer, "next"), 0));
    int64_t first = next - (int64_t)json_array_size(json_object_get(answer, "records"));
    if (follower->next_change < 0)
        return true;
    if (first == follower->next_change) {
        follower->next_change = next;
        return true;
    }
    error_set(err, ERROR_CONFLICT, "changes from offset %" PRId64 " of \"%s\" expired unread",
              follower->next_change, follower->topic);
    return error_hint(err, "Start again with --snapshot, and read faster or raise retention.ms.");
}

static bool follow(struct follower *follower, struct error *err)
{
    for (bool has_more = true; has_more;) {
        char *suffix =
            mem_printf("/records?%s&limit=%" PRId64 "&wait_ms=%d", buffer_string(&follower->start),
                       follower->records_left, follower->follows ? POLL_WAIT_MS : 0);
        json_t *answer = NULL;
        bool ok = get(follower, follower->topic, suffix, &answer, err);
        free(suffix);
        ok = ok && check_no_gap(follower, answer, err);
        has_more = ok && take_answer(follower, answer);
        json_decref(answer);
        TRY(ok);
    }
    return true;
}

static bool take_snapshot_line(struct follower *follower, struct bytes text, struct error *err)
{
    json_t *line = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    const json_t *error = json_object_get(line, "error");
    if (error) {
        error_format(err, ERROR_IO, "%s", answer_text(error, "message"));
        error_format_hint(err, "%s", answer_text(error, "hint"));
    } else if (json_object_get(line, "changelog_offset")) {
        follower->next_change = answer_integer(line, "changelog_offset");
    } else if (line) { /* Otherwise a failure cut it short, and the error follows. */
        print_record(follower, line);
        follower->records_left--;
    }
    json_decref(line);
    return !error;
}

static bool take_snapshot_data(void *context, struct bytes data, struct error *err)
{
    struct follower *follower = context;
    struct buffer *unfinished = &follower->unfinished;
    for (const uint8_t *end; (end = memchr(data.data, '\n', data.size));) {
        size_t size = (size_t)(end - data.data) + 1;
        buffer_append(unfinished, data.data, size);
        TRY(take_snapshot_line(follower, buffer_bytes(unfinished), err));
        TRY(follower->records_left > 0);
        unfinished->size = 0;
        data = bytes_make(end + 1, data.size - size);
    }
    buffer_append(unfinished, data.data, data.size);
    return true;
}

/* Prints the rows, and sets the start of the changes after them. */
static bool print_snapshot(struct follower *follower, struct error *err)
{
    char *path = client_table_path(follower->call->operands[0], "/snapshot");
    struct client_request request = {
        .method = "GET", .path = path, .on_data = take_snapshot_data, .context = follower};
    bool ok = client_stream(follower->client, &request, err) || follower->records_left == 0;
    free(path);
    fflush(stdout);
    follower->start.size = 0;
    buffer_printf(&follower->start, "offsets=%" PRId64, follower->next_change);
    return ok;
}

/* Describing the table also has its writer catch up, so that the changelog is complete. */
static bool find_changelog(struct follower *follower, struct error *err)
{
    const char *name = follower->call->operands[0];
    json_decref(follower->table);
    follower->table = NULL;
    TRY(get(follower, name, "", &follower->table, err));
    follower->topic = answer_text(follower->table, "changelog");
    if (follower->topic[0])
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has no changelog", name);
    return error_hint(err,
                      "Follow its records with plain `tarn tail`, or make a table with --key.");
}

/* A changelog may come only with the first change, and all that it then holds is new. */
static bool await_changelog(struct follower *follower, bool *exists, struct error *err)
{
    while (!(*exists = get(follower, follower->topic, "?wait_ms=0", NULL, err))) {
        TRY(err->code == ERROR_NOT_FOUND);
        if (!follower->follows)
            return true;
        follower->start.size = 0;
        buffer_text(&follower->start, "since=earliest");
        usleep(CHANGELOG_POLL_MS * 1000);
        TRY(find_changelog(follower, err));
    }
    return true;
}

/* The records of a table that follows a database are not for people. */
static bool has_packed_records(struct follower *follower)
{
    json_t *table = NULL;
    struct error ignored; /* Reading the records meets it again. */
    bool is_packed =
        get(follower, follower->topic, "?wait_ms=0", &table, &ignored) &&
        *answer_text(json_object_get(json_object_get(table, "settings"), SETTING_CDC), "value");
    json_decref(table);
    return is_packed;
}

static bool tail(struct follower *follower, struct error *err)
{
    bool has_snapshot = option_given(follower->call, "snapshot");
    bool has_more = true;
    TRY(!follower->needs_zone || start_in_table_zone(follower, err));
    if (has_snapshot || option_given(follower->call, "changes") || has_packed_records(follower)) {
        TRY(find_changelog(follower, err));
        TRY(!has_snapshot || print_snapshot(follower, err));
        has_more = follower->records_left > 0;
        TRY(!has_more || await_changelog(follower, &has_more, err));
    }
    return !has_more || follow(follower, err);
}

static enum exit_status run(const struct invocation *call)
{
    struct follower follower = {
        .call = call, .topic = call->operands[0], .records_left = INT64_MAX, .next_change = -1};
    struct error err;
    enum exit_status status = EXIT_OK;
    if (!read_options(&follower, &err) || !client_open(call->server, &follower.client, &err))
        status = command_misuse(call, &err);
    else if (!tail(&follower, &err))
        status = command_fail(call, &err);
    client_close(follower.client);
    json_decref(follower.ends);
    buffer_free(&follower.start);
    buffer_free(&follower.line);
    buffer_free(&follower.unfinished);
    json_decref(follower.table);
    return status;
}

static const struct command_option options[] = {
    {"since", "earliest|TIME", "such as 2024-06-01T10:00Z, or 15m for that long ago", false},
    {"changes", NULL, "of a keyed table: print its changelog instead", false},
    {"snapshot", NULL, "of a keyed table: print its rows, and then the changes after them", false},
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
    .example = "tarn tail web.clicks\ntarn tail web.clicks --since 15m --no-follow\ntarn tail "
               "shop.orders --snapshot",
    .options = options,
    .run = run,
};
