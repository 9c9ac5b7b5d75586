#include "table/watermark.h"

#include <stdio.h>
#include <sys/param.h>

#include "table/periods.h"

enum { MARK_VERSION = 2 };

static const char *const actions[] = {
    [MARK_ADVANCE] = "advance", [MARK_LOAD] = "load",   [MARK_LEAVE] = "leave",
    [MARK_JOIN] = "join",       [MARK_GUARD] = "guard", [MARK_PASS] = "pass",
    [MARK_UNGUARD] = "unguard", [MARK_IDLE] = "idle"};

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
    struct watermark watermark = {.ms = watermark_time_of(json_object_get(stored, "ms")),
                                  .settled_ms =
                                      watermark_time_of(json_object_get(stored, "settled_ms")),
                                  .sources = json_incref(json_object_get(stored, "sources")),
                                  .guards = json_incref(json_object_get(stored, "guards")),
                                  .inputs = inputs_read(stored),
                                  .arrivals = arrivals_read(stored)};
    json_decref(state);
    return watermark;
}

void watermark_store(const struct watermark *watermark, json_t *state)
{
    int64_t settled_ms = MAX(watermark->settled_ms, watermark->ms);
    if (settled_ms == WATERMARK_NONE && !watermark->sources && !watermark->guards &&
        watermark->arrivals.count == 0)
        return;
    json_t *stored =
        json_pack("{s:o, s:o, s:o*, s:o*}", "ms", watermark_time_json(watermark->ms), "settled_ms",
                  watermark_time_json(settled_ms), "sources", json_deep_copy(watermark->sources),
                  "guards", json_deep_copy(watermark->guards));
    inputs_store(&watermark->inputs, stored);
    arrivals_store(&watermark->arrivals, stored);
    json_object_set_new(state, "watermark", stored);
}

struct watermark watermark_copy(const struct watermark *watermark)
{
    struct watermark copy = *watermark;
    json_incref(copy.sources);
    json_incref(copy.guards);
    copy.inputs = inputs_copy(&watermark->inputs);
    copy.arrivals = arrivals_copy(&watermark->arrivals);
    return copy;
}

void watermark_free(struct watermark *watermark)
{
    json_decref(watermark->sources);
    json_decref(watermark->guards);
    watermark->sources = watermark->guards = NULL;
    inputs_free(&watermark->inputs);
    arrivals_free(&watermark->arrivals);
}

struct span {
    int64_t first_ms; /* WATERMARK_NONE while one is loading */
    int64_t last_ms;
};

static struct span span_of(json_t *times)
{
    struct span span = {INT64_MAX, INT64_MIN};
    const char *name;
    const json_t *value;
    json_object_foreach(times, name, value) {
        span.first_ms = MIN(span.first_ms, watermark_time_of(value));
        span.last_ms = MAX(span.last_ms, watermark_time_of(value));
    }
    return span;
}

struct level watermark_level(const struct watermark *watermark)
{
    return (struct level){watermark->ms, span_of(watermark->guards).first_ms};
}

/* Takes `after`. */
static void replace(json_t **times, json_t *after)
{
    json_decref(*times);
    *times = json_object_size(after) > 0 ? json_incref(after) : NULL;
    json_decref(after);
}

/* What they have passed may be loaded or computed again. */
static void restart_guards(struct watermark *watermark)
{
    json_t *after = json_object();
    const char *name;
    const json_t *value;
    json_object_foreach(watermark->guards, name, value)
        json_object_set_new(after, name, json_null());
    replace(&watermark->guards, after);
}

static bool take_source_mark(struct watermark *watermark, const struct mark *mark)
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
    else if (mark->action != MARK_ADVANCE)
        json_object_set_new(after, mark->source, json_null());
    else
        json_object_set_new(after, mark->source,
                            json_integer(MAX(watermark_time_of(known), mark->ms)));
    struct span span = span_of(after);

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

    if (json_object_size(after) > 0)
        watermark->ms = span.first_ms;
    replace(&watermark->sources, after);
    if (watermark->sources)
        inputs_free(&watermark->inputs);
    if (is_change && watermark->ms == WATERMARK_NONE)
        restart_guards(watermark);
    return is_change;
}

static bool take_guard_mark(struct watermark *watermark, const struct mark *mark)
{
    const json_t *known = json_object_get(watermark->guards, mark->source);
    TRY((mark->action == MARK_GUARD) == !known);
    json_t *after = watermark->guards ? json_copy(watermark->guards) : json_object();
    int64_t ms = known ? MAX(watermark_time_of(known), mark->ms)
                       : level_ready_ms(watermark_level(watermark));
    if (mark->action == MARK_UNGUARD)
        json_object_del(after, mark->source);
    else
        json_object_set_new(after, mark->source, watermark_time_json(ms));
    replace(&watermark->guards, after);
    return mark->action != MARK_PASS;
}

static void take_idle_mark(struct watermark *watermark, const struct mark *mark)
{
    struct inputs *inputs = &watermark->inputs;
    if (watermark->sources)
        return;
    inputs->idle_before_ms = MAX(inputs->idle_before_ms, mark->since_ms);
    if (watermark->settled_ms == WATERMARK_NONE && mark->ms != WATERMARK_NONE)
        watermark->settled_ms = inputs_latest_ms(inputs);
    watermark->ms = MAX(watermark->ms, mark->ms);
}

bool watermark_take_mark(struct watermark *watermark, const struct mark *mark)
{
    switch (mark->action) {
    case MARK_JOIN:
        return !json_object_get(watermark->sources, mark->source) &&
               take_source_mark(watermark, mark);
    case MARK_ADVANCE:
    case MARK_LOAD:
    case MARK_LEAVE:
        return take_source_mark(watermark, mark);
    case MARK_GUARD:
    case MARK_PASS:
    case MARK_UNGUARD:
        return take_guard_mark(watermark, mark);
    case MARK_IDLE:
        take_idle_mark(watermark, mark);
    }
    return false;
}

void watermark_follow_inputs(struct watermark *watermark, const struct settings *settings)
{
    const struct inputs *inputs = &watermark->inputs;
    int64_t ms = inputs_earliest_ms(inputs, inputs->idle_before_ms);
    if (*settings->event_time && ms != WATERMARK_NONE && ms != INT64_MAX)
        watermark->ms = MAX(watermark->ms, ms - settings->lateness_ms);
}

bool watermark_ends_period(const struct watermark *watermark, const struct settings *settings)
{
    return watermark->ms > watermark->settled_ms &&
           period_at(settings, watermark->settled_ms).end_ms <= watermark->ms;
}
