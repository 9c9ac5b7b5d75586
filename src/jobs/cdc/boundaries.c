#include "jobs/cdc/boundaries.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"

enum {
    PUBLISH_EVERY_MS = 500,
    ASK_AGAIN_MS = 100,
    /* A session can give its transaction any time. One that is this far ahead moves nothing. */
    AHEAD_MS_MAX = 3600 * 1000,
    CHECKED_STEP_US = 1000 * 1000, /* a smaller step is not worth a look at the clock */
};

void boundaries_init(struct boundaries *boundaries, struct io *io, const char *job,
                     size_t source_count, int64_t applied_us)
{
    struct buffer path = {0};
    buffer_text(&path, "/api/v1/watermarks/");
    client_escape(&path, job);
    *boundaries = (struct boundaries){.applied_us = applied_us,
                                      .limit_us = INT64_MAX,
                                      .io = io,
                                      .path = mem_strdup(buffer_string(&path)),
                                      .reached_us = mem_zalloc(source_count, sizeof(int64_t)),
                                      .source_count = source_count,
                                      .next_us = 1}; /* Only the node knows the first. */
    buffer_free(&path);
}

void boundaries_free(struct boundaries *boundaries)
{
    free(boundaries->path);
    free(boundaries->reached_us);
}

/* False for a time that is not to be believed. */
static bool reach(struct boundaries *boundaries, size_t source, int64_t time_us)
{
    int64_t *reached_us = &boundaries->reached_us[source];
    TRY(time_us > 0);
    TRY(time_us - *reached_us < CHECKED_STEP_US ||
        time_us / 1000 <= boundaries->io->wall_ms(boundaries->io) + AHEAD_MS_MAX);
    *reached_us = MAX(*reached_us, time_us);
    return true;
}

void boundaries_hear(struct boundaries *boundaries, size_t source, int64_t time_us)
{
    reach(boundaries, source, time_us);
}

bool boundaries_admit(struct boundaries *boundaries, size_t source, int64_t commit_us)
{
    /* The log's order decides: a transaction is never earlier than the one before it. */
    reach(boundaries, source, commit_us);
    int64_t time_us = boundaries->reached_us[source];
    TRY(time_us < boundaries->next_us);
    boundaries->applied_us = MAX(boundaries->applied_us, time_us);
    return true;
}

static int64_t earliest_us(const struct boundaries *boundaries)
{
    int64_t time_us = INT64_MAX;
    for (size_t i = 0; i < boundaries->source_count; i++)
        time_us = MIN(time_us, boundaries->reached_us[i]);
    return time_us;
}

int64_t boundaries_watermark_us(const struct boundaries *boundaries)
{
    return MAX(MIN(earliest_us(boundaries), boundaries->limit_us), boundaries->published_us);
}

bool boundaries_are_due(const struct boundaries *boundaries)
{
    int64_t quiet_ms = boundaries->io->steady_ms(boundaries->io) - boundaries->published_ms;
    if (boundaries->is_waiting)
        return quiet_ms >= ASK_AGAIN_MS;
    return quiet_ms >= PUBLISH_EVERY_MS ||
           boundaries_watermark_us(boundaries) >= boundaries->next_us;
}

bool boundaries_publish(struct boundaries *boundaries, struct client *client, const json_t *whole,
                        const json_t *loading, const json_t *left, struct error *err)
{
    int64_t time_us = boundaries->published_us = boundaries_watermark_us(boundaries);
    json_t *body = json_pack("{s:O, s:O}", "loading", loading, "left", left);
    if (time_us > 0)
        json_object_update_new(body, json_pack("{s:O, s:I}", "tables", whole, "watermark_ms",
                                               (json_int_t)(time_us / 1000)));
    if (time_us > 0 && boundaries->applied_us > 0)
        json_object_set_new(body, "since_ms",
                            json_integer(MIN(boundaries->applied_us, time_us) / 1000));
    json_t *answer = NULL;
    bool ok = client_call(client, "POST", boundaries->path, body, &answer, err);
    json_decref(body);
    TRY(ok);
    const json_t *next_ms = json_object_get(answer, "next_boundary_ms");
    boundaries->published_ms = boundaries->io->steady_ms(boundaries->io);
    boundaries->is_waiting = json_object_size(json_object_get(answer, "waiting_for")) > 0;
    if (boundaries->is_waiting)
        boundaries->next_us = 1;
    else if (time_us > 0)
        boundaries->next_us =
            json_is_integer(next_ms) ? json_integer_value(next_ms) * 1000 : INT64_MAX;
    json_decref(answer);
    return true;
}
