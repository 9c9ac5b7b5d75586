/* inputs.h: how far in event time each of a topic's Kafka partitions has come. Any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define WATERMARK_NONE INT64_MIN

/* A time from and as JSON, where WATERMARK_NONE is null. */
int64_t watermark_time_of(const json_t *value);
json_t *watermark_time_json(int64_t ms);

struct input {
    int64_t high_ms;    /* the latest event time that is believed; or WATERMARK_NONE */
    int64_t doubted_ms; /* that of its last row, if it needs another to bear it out; likewise */
    int64_t heard_ms;   /* when its last row with a time was stored, or else when it became known */
};

/* `{0}` has none. */
struct inputs {
    struct input *items; /* by partition */
    size_t count;
    int64_t idle_before_ms; /* those that were last heard before this are idle */
};

/* Has `count` of them from now on, unless it has more. */
void inputs_grow(struct inputs *inputs, size_t count, int64_t now_ms);
struct inputs inputs_copy(const struct inputs *inputs);
void inputs_free(struct inputs *inputs);

/* The earliest time of those that were heard at `since_ms` or later: WATERMARK_NONE if one has no
 * time yet, and INT64_MAX if there are none. */
int64_t inputs_earliest_ms(const struct inputs *inputs, int64_t since_ms);
/* The latest time that is believed; with none, a doubted one. Or WATERMARK_NONE. */
int64_t inputs_latest_ms(const struct inputs *inputs);
int64_t inputs_last_heard_ms(const struct inputs *inputs);

/* As members of the object `state`: see watermark.h. */
void inputs_store(const struct inputs *inputs, json_t *state);
struct inputs inputs_read(const json_t *state);
