#include "table/inputs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

int64_t watermark_time_of(const json_t *value)
{
    return json_is_integer(value) ? json_integer_value(value) : WATERMARK_NONE;
}

json_t *watermark_time_json(int64_t ms)
{
    return ms == WATERMARK_NONE ? json_null() : json_integer(ms);
}

void inputs_grow(struct inputs *inputs, size_t count, int64_t now_ms)
{
    if (count > inputs->count)
        inputs->items = mem_resize(inputs->items, count, sizeof *inputs->items);
    while (inputs->count < count)
        inputs->items[inputs->count++] = (struct input){WATERMARK_NONE, WATERMARK_NONE, now_ms};
}

struct inputs inputs_copy(const struct inputs *inputs)
{
    struct inputs copy = *inputs;
    if (copy.items)
        copy.items = (struct input *)mem_copy(copy.items, copy.count * sizeof *copy.items);
    return copy;
}

void inputs_free(struct inputs *inputs)
{
    free(inputs->items);
    *inputs = (struct inputs){0};
}

int64_t inputs_earliest_ms(const struct inputs *inputs, int64_t since_ms)
{
    int64_t ms = INT64_MAX;
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i].heard_ms >= since_ms)
            ms = MIN(ms, inputs->items[i].high_ms);
    return ms;
}

int64_t inputs_latest_ms(const struct inputs *inputs)
{
    int64_t high_ms = WATERMARK_NONE;
    int64_t doubted_ms = WATERMARK_NONE;
    for (size_t i = 0; i < inputs->count; i++) {
        high_ms = MAX(high_ms, inputs->items[i].high_ms);
        doubted_ms = MAX(doubted_ms, inputs->items[i].doubted_ms);
    }
    return high_ms == WATERMARK_NONE ? doubted_ms : high_ms;
}

int64_t inputs_last_heard_ms(const struct inputs *inputs)
{
    int64_t ms = 0;
    for (size_t i = 0; i < inputs->count; i++)
        ms = MAX(ms, inputs->items[i].heard_ms);
    return ms;
}

void inputs_store(const struct inputs *inputs, json_t *state)
{
    if (inputs->count == 0)
        return;
    json_t *list = json_array();
    for (const struct input *at = inputs->items; at < inputs->items + inputs->count; at++)
        json_array_append_new(list, json_pack("[o, o, I]", watermark_time_json(at->high_ms),
                                              watermark_time_json(at->doubted_ms),
                                              (json_int_t)at->heard_ms));
    json_object_set_new(state, "inputs", list);
    json_object_set_new(state, "idle_before_ms", json_integer(inputs->idle_before_ms));
}

struct inputs inputs_read(const json_t *state)
{
    const json_t *list = json_object_get(state, "inputs");
    struct inputs inputs = {.idle_before_ms =
                                json_integer_value(json_object_get(state, "idle_before_ms"))};
    inputs_grow(&inputs, json_array_size(list), 0);
    for (size_t i = 0; i < inputs.count; i++) {
        const json_t *item = json_array_get(list, i);
        inputs.items[i] = (struct input){watermark_time_of(json_array_get(item, 0)),
                                         watermark_time_of(json_array_get(item, 1)),
                                         json_integer_value(json_array_get(item, 2))};
    }
    return inputs;
}
