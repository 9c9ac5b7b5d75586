/* Whether the source still has the log that was being copied. Offsets alone cannot tell: a topic
 * that was truncated or made again may have grown past them. And librdkafka gives topic ids and
 * leader epochs only in versions that Debian 12 lacks. So the last record copied is read again. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/log.h"
#include "base/memory.h"
#include "jobs/mirror/state.h"

#define DIVERGED_HINT                                                                              \
    "This may be the only copy of those records. Rename the table to copy the topic afresh, or "   \
    "keep it with --exclude and `tarn alter --unset tarn.mirror`."

uint64_t record_digest(const rd_kafka_message_t *message)
{
    uint64_t digest = (uint64_t)rdk.message_timestamp(message, NULL);
    digest = XXH3_64bits(message->key, message->key_len) ^ digest;
    return XXH3_64bits(message->payload, message->len) + digest;
}

/* ANCHOR, version 1: "1:", the offset in decimal, ":", the digest in hexadecimal. */
void anchor_format(struct anchor anchor, char out[ANCHOR_TEXT_BYTES])
{
    snprintf(out, ANCHOR_TEXT_BYTES, "1:%" PRId64 ":%" PRIx64, anchor.offset, anchor.digest);
}

struct anchor anchor_parse(const char *text)
{
    char *rest = NULL;
    int64_t offset = text && strncmp(text, "1:", 2) == 0 ? strtoll(text + 2, &rest, 10) : -1;
    if (offset < 0 || *rest != ':')
        return (struct anchor){.offset = -1};
    return (struct anchor){offset, strtoull(rest + 1, NULL, 16)};
}

static bool check_bounds(const struct mirroring *run, const struct lane *lane, struct error *err)
{
    if (lane->high < lane->stored) {
        error_set(err, ERROR_EXISTS,
                  "partition %d ends at offset %" PRId64 " in the source, and %" PRId64
                  " were copied: it was truncated, or deleted and made again",
                  lane->partition, lane->high, lane->stored);
        return error_hint(err, DIVERGED_HINT);
    }
    if (!lane->is_begun || lane->low <= lane->stored)
        return true;
    error_set(err, ERROR_EXISTS,
              "the source deleted offsets %" PRId64 " to %" PRId64
              " of partition %d before they were copied",
              lane->stored, lane->low - 1, lane->partition);
    if (!json_is_true(json_object_get(run->definition, "skip_lost")))
        return error_hint(
            err, "To go on without them, define the mirror again with --replace --skip-lost.");
    if (!run->is_dry_run && lane->next < lane->low)
        log_warn("job \"%s\": \"%s\": %s; skipping them", run->name, lane->topic->name,
                 err->message);
    return true;
}

static bool read_bounds(struct mirroring *run, struct followed *topic, struct error *err)
{
    int32_t count = topic->lane_count;
    int64_t *lows = mem_zalloc(2 * (size_t)count, sizeof *lows);
    int64_t *highs = lows + count;
    bool ok =
        upstream_offsets(&run->source, topic->name, count, RD_KAFKA_OFFSET_BEGINNING, lows, err) &&
        upstream_offsets(&run->source, topic->name, count, RD_KAFKA_OFFSET_END, highs, err);
    for (int32_t i = 0; ok && i < count; i++) {
        topic->lanes[i].low = lows[i];
        topic->lanes[i].high = highs[i];
    }
    free(lows);
    return ok;
}

/* `message` is the first that a read from the anchor gave. */
static bool check_anchor(struct mirroring *run, const struct lane *lane,
                         const rd_kafka_message_t *message, struct error *err)
{
    const struct anchor *anchor = &lane->stored_anchor;
    if (message->err && message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
        return upstream_fail(&run->source, message->err, "the last record copied", err);
    bool is_there = !message->err && message->offset == anchor->offset;
    if (is_there ? record_digest(message) == anchor->digest : lane->topic->is_compacted)
        return true;
    error_set(err, ERROR_EXISTS,
              "offset %" PRId64 " of partition %d no longer holds the record that was copied: "
              "the source was truncated, or deleted and made again",
              anchor->offset, lane->partition);
    return error_hint(err, DIVERGED_HINT);
}

static bool check_anchors(struct mirroring *run, struct followed *topic, struct error *err)
{
    struct upstream *source = &run->source;
    rd_kafka_topic_t *handle = rdk.topic_new(source->prober, topic->name, NULL);
    bool *is_asked = mem_zalloc((size_t)topic->lane_count, sizeof *is_asked);
    int32_t asked_count = 0;
    for (int32_t i = 0; i < topic->lane_count; i++) {
        int64_t offset = topic->lanes[i].stored_anchor.offset;
        is_asked[i] = offset >= topic->lanes[i].low &&
                      rdk.consume_start_queue(handle, i, offset, source->answers) == 0;
        asked_count += is_asked[i];
    }
    bool ok = true;
    while (ok && asked_count > 0) {
        rd_kafka_message_t *message = rdk.consume_queue(source->answers, UPSTREAM_TIMEOUT_MS);
        if (!message) {
            ok =
                upstream_fail(source, RD_KAFKA_RESP_ERR__TIMED_OUT, "the last records copied", err);
            break;
        }
        int32_t at = message->partition;
        if (message->rkt == handle && at >= 0 && at < topic->lane_count && is_asked[at]) {
            ok = check_anchor(run, &topic->lanes[at], message, err);
            rdk.consume_stop(handle, at);
            is_asked[at] = false;
            asked_count--;
        }
        rdk.message_destroy(message);
    }
    for (int32_t i = 0; i < topic->lane_count; i++)
        if (is_asked[i])
            rdk.consume_stop(handle, i);
    free(is_asked);
    rdk.topic_destroy(handle);
    return ok;
}

bool continuity_check(struct mirroring *run, struct followed *topic, struct error *err)
{
    topic->trouble_count = run->source.trouble_count;
    TRY(read_bounds(run, topic, err));
    for (int32_t i = 0; i < topic->lane_count; i++)
        TRY(check_bounds(run, &topic->lanes[i], err));
    return check_anchors(run, topic, err);
}
