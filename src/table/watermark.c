#include "table/watermark.h"

#include <stdio.h>
#include <sys/param.h>

#include "table/periods.h"

enum { MARK_VERSION = 2 };

static const char *const actions[] = {
    [MARK_ADVANCE] = "advance", [MARK_LOAD] = "load", [MARK_LEAVE] = "leave"};

int64_t watermark_time_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : WATERMARK_NONE;
}

json_t *watermark_time_json(int64_t ms)
{
    return ms == WATERMARK_NONE ? json_null() : json_integer(ms);
}

char *mark_encode(const struct mark *mark)
{
    json_t *entry =
        json_pack("{s:i, s:s, s:s, s:o, s:o}", "version", MARK_VERSION, "source", mark->source,
                  "action", actions[mark->action], "ms", watermark_time_json(mark->ms), "since_ms",
                  watermark_time_json(mark->since_ms));
    char *text = json_dumps(entry, JSON_COMPACT);
    json_decref(entry);
    return text;
}

bool mark_decode(struct bytes payload, struct mark *out)
{
    json_t *entry = json_loadb((const char *)payload.data, payload.size, 0, NULL);
    int version = 0;
    const char *source = "";
    const char *action = "";
    json_unpack(entry, "{s:i, s:s, s:s}", "version", &version, "source", &source, "action",
                &action);
    *out = (struct mark){.ms = watermark_time_of(json_object_get(entry, "ms")),
                         .since_ms = watermark_time_of(json_object_get(entry, "since_ms"))};
    snprintf(out->source, sizeof out->source, "%s", source);
    while (out->action < ARRAY_COUNT(actions) && strcmp(actions[out->action], action) != 0)
        out->action++;
    json_decref(entry);
    return version == MARK_VERSION && out->action < ARRAY_COUNT(actions);
}

struct watermark watermark_read(const struct topic *topic)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    const json_t *stored = json_object_get(state, "watermark");
    struct watermark watermark = {watermark_time_of(json_object_get(stored, "ms")),
                                  watermark_time_of(json_object_get(stored, "settled_ms")),
                                  json_incref(json_object_get(stored, "sources"))};
    json_decref(state);
    return watermark;
}

void watermark_store(const struct watermark *watermark, json_t *state)
{
    int64_t settled_ms = MAX(watermark->settled_ms, watermark->ms);
    if (settled_ms != WATERMARK_NONE || watermark->sources)
        json_object_set_new(state, "watermark",
                            json_pack("{s:o, s:o, s:o*}", "ms", watermark_time_json(watermark->ms),
                                      "settled_ms", watermark_time_json(settled_ms), "sources",
                                      json_deep_copy(watermark->sources)));
}

struct watermark watermark_copy(const struct watermark *watermark)
{
    json_incref(watermark->sources);
    return *watermark;
}

void watermark_free(struct watermark *watermark)
{
    json_decref(watermark->sources);
    watermark->sources = NULL;
}

/* The earliest is WATERMARK_NONE while one is loading. */
static struct event_span span_of(json_t *sources)
{
    struct event_span span = EVENT_SPAN_EMPTY;
    const char *name;
    const json_t *value;
    json_object_foreach(sources, name, value)
        event_span_add(&span,
                       (struct event_span){watermark_time_of(value), watermark_time_of(value)});
    return span;
}

bool watermark_take_mark(struct watermark *watermark, const struct mark *mark)
{
    json_t *before = watermark->sources;
    const json_t *known = json_object_get(before, mark->source);
    bool was_following = json_is_integer(known);
    bool is_change = mark->action == MARK_LEAVE
                         ? known != NULL
                         : !known || was_following != (mark->action == MARK_ADVANCE);
    json_t *after = before ? json_copy(before) : json_object();
    if (mark->action == MARK_LEAVE)
        json_object_del(after, mark->source);
    else if (mark->action == MARK_LOAD)
        json_object_set_new(after, mark->source, json_null());
    else
        json_object_set_new(after, mark->source,
                            json_integer(MAX(watermark_time_of(known), mark->ms)));
    struct event_span span = span_of(after);

    /* A source waits at a period's end only for others that were following when it came there. */
    bool is_first = json_is_null(known) || (!known && mark->since_ms == WATERMARK_NONE);
    int64_t passed_ms = WATERMARK_NONE;
    if (span.first_ms == WATERMARK_NONE)
        passed_ms = span.last_ms;
    if (is_change && mark->action != MARK_LEAVE)
        passed_ms = MAX(passed_ms, span_of(before).last_ms);
    if (mark->action == MARK_ADVANCE)
        passed_ms = MAX(passed_ms, is_first ? mark->ms : mark->since_ms);
    watermark->settled_ms = MAX(watermark->settled_ms, passed_ms);

    bool has_sources = json_object_size(after) > 0;
    if (has_sources)
        watermark->ms = span.first_ms;
    watermark->sources = has_sources ? json_incref(after) : NULL;
    json_decref(after);
    json_decref(before);
    return is_change;
}

void watermark_take_events(struct watermark *watermark, const struct settings *settings,
                           struct event_span events)
{
    if (watermark->sources || events.first_ms > events.last_ms)
        return;
    if (watermark->settled_ms == WATERMARK_NONE)
        watermark->settled_ms = events.first_ms;
    watermark->ms = MAX(watermark->ms, events.last_ms - settings->lateness_ms);
}

bool watermark_ends_period(const struct watermark *watermark, const struct settings *settings)
{
    return watermark->ms > watermark->settled_ms &&
           period_at(settings, watermark->settled_ms).end_ms <= watermark->ms;
}
