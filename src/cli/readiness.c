#include "cli/readiness.h"

#include <inttypes.h>

#include "cli/remote.h"

static const json_t *member(const json_t *table, const char *name)
{
    return json_object_get(json_object_get(table, "readiness"), name);
}

static int64_t time_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : INT64_MIN;
}

static const char *time_or_none(const json_t *ms, struct arena *arena)
{
    return json_is_integer(ms) ? display_time(arena, json_integer_value(ms)) : "none yet";
}

/* Of those that are not idle; or NULL. */
static const json_t *slowest_input(const json_t *inputs)
{
    const json_t *slowest = NULL;
    size_t index;
    const json_t *input;
    json_array_foreach(inputs, index, input)
        if (!json_is_true(json_object_get(input, "idle")) &&
            (!slowest ||
             time_of(json_object_get(input, "ms")) < time_of(json_object_get(slowest, "ms"))))
            slowest = input;
    return slowest;
}

const char *readiness_watermark(const json_t *table, struct arena *arena)
{
    const json_t *watermark = json_object_get(table, "watermark");
    const json_t *ms = json_object_get(watermark, "ms");
    const char *time = time_or_none(ms, arena);
    const char *source;
    const json_t *reached;
    json_object_foreach(json_object_get(watermark, "sources"), source, reached)
        if (json_equal(reached, ms))
            return arena_printf(
                arena, json_is_null(ms) ? "%s, while %s loads or has paused it" : "%s, from %s",
                time, source);
    const json_t *inputs = member(table, "inputs");
    const json_t *slowest = slowest_input(inputs);
    if (!slowest)
        return json_array_size(inputs) > 0
                   ? arena_printf(arena, "%s, by the clock, since no rows come", time)
                   : time;
    const json_t *doubted = json_object_get(slowest, "doubted_ms");
    const char *why = "";
    if (json_is_integer(doubted))
        why =
            arena_printf(arena, ", where no second row bears out %s", time_or_none(doubted, arena));
    else if (json_is_null(json_object_get(slowest, "ms")))
        why = ", which has no rows and is not yet idle";
    if (json_array_size(inputs) == 1 && !*why)
        return time;
    return arena_printf(arena, "%s, from Kafka partition %" PRId64 "%s", time,
                        answer_integer(slowest, "partition"), why);
}

const char *readiness_holder(const json_t *table, int64_t until_ms)
{
    const char *check;
    const json_t *passed;
    json_object_foreach((json_t *)member(table, "checks"), check, passed)
        if (time_of(passed) < until_ms)
            return check;
    return NULL;
}

/* Names the partitions in one state, which lie next to each other. Ready ones go back for ever. */
static void add_state(struct grid *grid, const json_t *table, const char *label, const char *state,
                      struct arena *arena)
{
    const json_t *first = NULL;
    const json_t *last = NULL;
    size_t index;
    const json_t *partition;
    json_array_foreach(member(table, "partitions"), index, partition) {
        if (strcmp(answer_text(partition, "state"), state) == 0) {
            first = first ? first : partition;
            last = partition;
        }
    }
    if (!first)
        return;
    const char *names = answer_text(last, "name");
    if (strcmp(state, "ready") == 0)
        names = arena_printf(arena, "%s and all before", names);
    else if (first != last)
        names = arena_printf(arena, "%s to %s", answer_text(first, "name"), names);
    const char *check = readiness_holder(table, answer_integer(first, "end_ms"));
    if (check && strcmp(state, "held") == 0)
        names = arena_printf(arena, "%s, by the check %s", names, check);
    grid_row(grid, label, names);
}

void readiness_add_rows(struct grid *grid, const json_t *table, struct arena *arena)
{
    if (!json_is_object(json_object_get(table, "watermark")))
        return;
    grid_row(grid, "Watermark", readiness_watermark(table, arena));
    add_state(grid, table, "Ready", "ready", arena);
    add_state(grid, table, "Held back", "held", arena);
    add_state(grid, table, "Arrived", "arrived", arena);
    int64_t late_rows = json_integer_value(member(table, "late_rows"));
    if (late_rows > 0)
        grid_row(grid, "Late", display_amount(arena, late_rows, "row"));
}
