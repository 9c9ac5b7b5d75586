/* Events become JSON records of an ordinary topic, one append at a time. */
#include "audit/audit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "auth/users.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/metrics.h"
#include "catalog/catalog.h"
#include "records/batch.h"
#include "stream/stream.h"
#include "table/tables.h"

#define COLUMNS                                                                                    \
    "happened_at timestamptz, user_name string, address string, door string, action string, "      \
    "object string, allowed boolean, outcome string, detail string"

enum {
    TEXT_BYTES_MAX = 1024,
    WAITING_BYTES_MAX = 4 << 20,
    BATCH_BYTES = 256 << 10,
    RETRY_MS = 1000,
    WINDOW_MS = 60000,
    WINDOW_EVENTS = 120, /* of each outcome but AUDIT_DONE, so that no kind hides another */
};

static const char *const outcome_names[] = {[AUDIT_DONE] = "done",
                                            [AUDIT_FAILED] = "failed",
                                            [AUDIT_DENIED] = "denied",
                                            [AUDIT_UNAUTHENTICATED] = "unauthenticated"};

struct audit {
    struct audit_options options;
    struct buffer waiting; /* a line for each event that is not yet durable */
    size_t storing_bytes;  /* of those, in the append under way */
    uint64_t topic_id;     /* 0 until the table is there */
    json_t *settings;
    struct table_request table;
    struct stream_produce produce;
    struct stream_produce_part part;
    int64_t retry_ms; /* 0 unless the last try failed */
    int64_t window_ms;
    uint64_t window_counts[ARRAY_COUNT(outcome_names)];
    uint64_t counts[ARRAY_COUNT(outcome_names)];
    uint64_t unstored_count;
    void (*stopped)(void *context);
    void *stopped_context;
    bool is_busy;
    bool is_stopping;
};

static int64_t now_ms(const struct audit *audit)
{
    return audit->options.io->steady_ms(audit->options.io);
}

/* ---- Storing ---- */

static void advance(struct audit *audit);

static struct bytes line_at(const struct buffer *lines, size_t at)
{
    const uint8_t *end = memchr(lines->data + at, '\n', lines->size - at);
    return bytes_make(lines->data + at, (size_t)(end - lines->data) - at);
}

/* The log is the last place for events that the table cannot take. */
static void log_from(struct audit *audit, size_t start)
{
    for (size_t at = start; at < audit->waiting.size; audit->unstored_count++) {
        struct bytes line = line_at(&audit->waiting, at);
        log_warn("not in the audit table: %.*s", (int)line.size, line.data);
        at += line.size + 1;
    }
    audit->waiting.size = start;
}

static void end_try(struct audit *audit, const struct error *err)
{
    if (err->code && !audit->retry_ms)
        log_error(err, "cannot write to " AUDIT_TOPIC "; its events wait");
    if (err->code && audit->is_stopping)
        log_from(audit, 0);
    audit->retry_ms = err->code ? now_ms(audit) + RETRY_MS : 0;
    audit->is_busy = false;
    advance(audit);
}

static void on_stored(struct stream_request *stored)
{
    struct audit *audit = CONTAINER_OF(stored, struct audit, produce.request);
    struct buffer *waiting = &audit->waiting;
    if (!stored->error.code) {
        waiting->size -= audit->storing_bytes;
        memmove(waiting->data, waiting->data + audit->storing_bytes, waiting->size);
    }
    end_try(audit, &stored->error);
}

static void store(struct audit *audit)
{
    struct buffer batch = {0};
    struct batch_builder builder = batch_begin(&batch);
    int64_t wall_ms = audit->options.io->wall_ms(audit->options.io);
    size_t at = 0;
    while (at < audit->waiting.size && at < BATCH_BYTES) {
        struct bytes line = line_at(&audit->waiting, at);
        batch_add(&builder, wall_ms, (struct bytes){0}, line, NULL, 0);
        at += line.size + 1;
    }
    audit->storing_bytes = at;
    audit->part =
        (struct stream_produce_part){.topic_id = audit->topic_id, .batch = batch_finish(&builder)};
    audit->produce = (struct stream_produce){.request.done = on_stored,
                                             .parts = &audit->part,
                                             .part_count = 1,
                                             .all_or_none = true,
                                             .any_size = true};
    stream_produce(audit->options.stream, &audit->produce);
    buffer_free(&batch);
}

static void on_altered(struct table_request *table)
{
    struct audit *audit = CONTAINER_OF(table, struct audit, table);
    if (table->error.code)
        log_error(&table->error, "audit.ttl does not take effect");
    end_try(audit, &(struct error){0});
}

static void on_created(struct table_request *table)
{
    struct audit *audit = CONTAINER_OF(table, struct audit, table);
    if (!table->error.code || table->error.code == ERROR_EXISTS)
        audit->topic_id = table->topic_id;
    if (table->error.code != ERROR_EXISTS) {
        end_try(audit, &table->error);
        return;
    }
    const struct topic *topic = catalog_find_id(audit->options.catalog, audit->topic_id);
    bool is_due = topic && topic->settings.ttl_ms != audit->options.ttl_ms;
    topic_release(topic);
    if (!is_due) {
        end_try(audit, &(struct error){0});
        return;
    }
    json_t *ttl = json_pack("{s:O}", "tarn.ttl", json_object_get(audit->settings, "tarn.ttl"));
    json_decref(audit->settings);
    audit->settings = ttl;
    audit->table = (struct table_request){.done = on_altered};
    tables_alter(audit->options.tables, audit->topic_id, ttl, false, &audit->table);
}

static void advance(struct audit *audit)
{
    if (audit->is_busy)
        return;
    if (audit->waiting.size == 0) {
        void (*stopped)(void *) = audit->stopped;
        audit->stopped = NULL;
        buffer_free(&audit->waiting);
        if (stopped)
            stopped(audit->stopped_context);
        return;
    }
    if (now_ms(audit) < audit->retry_ms && !audit->is_stopping)
        return;
    audit->is_busy = true;
    if (audit->topic_id) {
        store(audit);
        return;
    }
    audit->table = (struct table_request){.done = on_created};
    tables_create(audit->options.tables, AUDIT_TOPIC, 1, audit->settings, &audit->table);
}

/* ---- Events ---- */

static void add_member(struct buffer *line, const char *name, struct bytes text)
{
    if (!text.data)
        return;
    buffer_printf(line, ",\"%s\":", name);
    text.size = text.size < TEXT_BYTES_MAX ? text.size : TEXT_BYTES_MAX;
    buffer_json_string(line, text);
}

static void add_text(struct buffer *line, const char *name, const char *text)
{
    add_member(line, name, text ? bytes_of(text) : (struct bytes){0});
}

/* People type passwords where the name belongs. */
static const char *user_to_keep(const struct audit *audit, const struct audit_event *event)
{
    if (event->outcome != AUDIT_UNAUTHENTICATED || !event->user)
        return event->user;
    json_t *user = users_describe(audit->options.auth, event->user);
    bool exists = user != NULL;
    json_decref(user);
    return exists ? event->user : NULL;
}

static void add_event(struct audit *audit, const struct audit_event *event)
{
    struct buffer *line = &audit->waiting;
    size_t start = line->size;
    bool is_allowed = event->outcome == AUDIT_DONE || event->outcome == AUDIT_FAILED;
    buffer_printf(line, "{\"happened_at\":%" PRId64 ",\"allowed\":%s",
                  audit->options.io->wall_ms(audit->options.io), is_allowed ? "true" : "false");
    add_text(line, "user_name", user_to_keep(audit, event));
    add_text(line, "address", event->address);
    add_text(line, "door", event->door);
    add_text(line, "action", event->action);
    add_member(line, "object", event->object);
    add_text(line, "outcome", outcome_names[event->outcome]);
    add_text(line, "detail", event->detail);
    buffer_text(line, "}\n");
    if (line->size > WAITING_BYTES_MAX)
        log_from(audit, start);
}

static void end_window(struct audit *audit)
{
    for (enum audit_outcome outcome = AUDIT_FAILED; outcome <= AUDIT_UNAUTHENTICATED; outcome++) {
        uint64_t count = audit->window_counts[outcome];
        audit->window_counts[outcome] = 0;
        if (count <= WINDOW_EVENTS)
            continue;
        char *detail = mem_printf("%" PRIu64, count - WINDOW_EVENTS);
        add_event(audit,
                  &(struct audit_event){
                      .door = "node", .action = "left out", .detail = detail, .outcome = outcome});
        free(detail);
    }
    audit->window_ms = now_ms(audit);
}

void audit_record(struct audit *audit, const struct audit_event *event)
{
    if (audit->is_stopping ||
        (!audit->options.is_always_on && !auth_is_required(audit->options.auth)))
        return;
    audit->counts[event->outcome]++;
    if (event->outcome != AUDIT_DONE && ++audit->window_counts[event->outcome] > WINDOW_EVENTS)
        return;
    add_event(audit, event);
    advance(audit);
}

/* ---- Life ---- */

/* It names each setting by which a default of the node's could lose rows or send them elsewhere. */
static json_t *table_settings(int64_t ttl_ms)
{
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:o}", "tarn.table",
                     "true", "tarn.format", "json", "tarn.columns", COLUMNS, "tarn.epoch-unit",
                     "ms", "tarn.key", "", "cleanup.policy", "delete", "tarn.partition-by", "",
                     "tarn.sort-by", "", "tarn.event-time", "", "tarn.tag-every", "none",
                     "tarn.publish", "none", "tarn.ttl",
                     ttl_ms ? json_sprintf("%" PRId64 "ms", ttl_ms) : json_string("none"));
}

struct audit *audit_open(const struct audit_options *options)
{
    struct audit *audit = mem_zalloc(1, sizeof *audit);
    audit->options = *options;
    audit->settings = table_settings(options->ttl_ms);
    audit->window_ms = now_ms(audit);
    return audit;
}

void audit_tick(struct audit *audit)
{
    if (now_ms(audit) - audit->window_ms >= WINDOW_MS)
        end_window(audit);
    advance(audit);
}

void audit_stop(struct audit *audit, void (*done)(void *context), void *context)
{
    end_window(audit);
    audit->is_stopping = true;
    audit->stopped = done;
    audit->stopped_context = context;
    advance(audit);
}

void audit_close(struct audit *audit)
{
    if (!audit)
        return;
    json_decref(audit->settings);
    buffer_free(&audit->waiting);
    free(audit);
}

void audit_metrics(const struct audit *audit, struct buffer *out)
{
    static const char events[] = "tarn_audit_events_total";
    metrics_family(out, events, METRIC_COUNTER, "Audited events, with those left out, by outcome.");
    for (size_t i = 0; i < ARRAY_COUNT(outcome_names); i++)
        metrics_sample(out, events, (double)audit->counts[i], "outcome", outcome_names[i], NULL);
    metrics_single(out, "tarn_audit_unstored_total", METRIC_COUNTER,
                   "Events that went to the log because the audit table could not take them.",
                   (double)audit->unstored_count);
}
