#include "table/arrivals.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

/* How many end by then. */
static size_t count_ended(const struct arrivals *arrivals, int64_t unix_ms)
{
    size_t low = 0;
    for (size_t high = arrivals->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (arrivals->items[middle].period.end_ms <= unix_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct arrival *arrivals_find(const struct arrivals *arrivals, int64_t unix_ms)
{
    size_t at = count_ended(arrivals, unix_ms);
    bool is_there = at < arrivals->count && arrivals->items[at].period.start_ms <= unix_ms;
    return is_there ? &arrivals->items[at] : NULL;
}

bool arrivals_are_past(const struct arrivals *arrivals, int64_t unix_ms)
{
    return arrivals->count == ARRIVALS_MAX && unix_ms < arrivals->items[0].period.start_ms;
}

const struct arrival *arrivals_last_by(const struct arrivals *arrivals, int64_t unix_ms)
{
    size_t count = count_ended(arrivals, unix_ms);
    return count > 0 ? &arrivals->items[count - 1] : NULL;
}

void arrivals_add(struct arrivals *arrivals, const struct arrival *arrival)
{
    const struct period *period = &arrival->period;
    struct arrival *same = arrivals_find(arrivals, period->start_ms);
    if (same && same->period.start_ms == period->start_ms &&
        same->period.end_ms == period->end_ms) {
        same->rows += arrival->rows;
        same->late_rows += arrival->late_rows;
        return;
    }
    size_t first = count_ended(arrivals, period->start_ms);
    size_t end = first;
    while (end < arrivals->count && arrivals->items[end].period.start_ms < period->end_ms)
        end++;
    struct arrival *items = mem_resize(arrivals->items, arrivals->count + 1, sizeof *items);
    memmove(items + first + 1, items + end, (arrivals->count - end) * sizeof *items);
    items[first] = *arrival;
    arrivals->items = items;
    arrivals->count = arrivals->count + 1 - (end - first);
    if (arrivals->count > ARRIVALS_MAX)
        memmove(items, items + 1, --arrivals->count * sizeof *items);
}

void arrivals_take(struct arrivals *arrivals, struct arrivals *from)
{
    for (size_t i = 0; i < from->count; i++)
        arrivals_add(arrivals, &from->items[i]);
    arrivals->late_rows += from->late_rows;
    arrivals_free(from);
}

struct arrivals arrivals_copy(const struct arrivals *arrivals)
{
    struct arrivals copy = *arrivals;
    if (copy.items)
        copy.items = (struct arrival *)mem_copy(copy.items, copy.count * sizeof *copy.items);
    return copy;
}

void arrivals_free(struct arrivals *arrivals)
{
    free(arrivals->items);
    *arrivals = (struct arrivals){0};
}

void arrivals_store(const struct arrivals *arrivals, json_t *state)
{
    if (arrivals->count == 0)
        return;
    json_t *list = json_array();
    for (const struct arrival *at = arrivals->items; at < arrivals->items + arrivals->count; at++)
        json_array_append_new(list, json_pack("[s, I, I, I, I]", at->period.name,
                                              (json_int_t)at->period.start_ms,
                                              (json_int_t)at->period.end_ms, (json_int_t)at->rows,
                                              (json_int_t)at->late_rows));
    json_object_set_new(state, "partitions", list);
    json_object_set_new(state, "late_rows", json_integer((json_int_t)arrivals->late_rows));
}

struct arrivals arrivals_read(const json_t *state)
{
    struct arrivals arrivals = {
        .late_rows = (uint64_t)json_integer_value(json_object_get(state, "late_rows"))};
    size_t index;
    json_t *item;
    json_array_foreach(json_object_get(state, "partitions"), index, item) {
        const char *name = "";
        json_int_t n[4] = {0};
        json_unpack(item, "[s, I, I, I, I]", &name, &n[0], &n[1], &n[2], &n[3]);
        struct arrival arrival = {{n[0], n[1], ""}, (uint64_t)n[2], (uint64_t)n[3]};
        snprintf(arrival.period.name, sizeof arrival.period.name, "%s", name);
        arrivals_add(&arrivals, &arrival);
    }
    return arrivals;
}
