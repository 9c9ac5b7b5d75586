#include "stream/progress.h"

#include <sys/param.h>

#include "base/metrics.h"
#include "base/utf8.h"
#include "catalog/catalog.h"
#include "stream/stream.h"

/* Stored offsets never expire, so clients that make up group names would swell the page. */
enum { LAGS_MAX = 20000 };

#define OFFSETS "tarn_topic_offsets_total"
#define LAG "tarn_group_lag_records"

static void write_topics(struct stream *stream, struct catalog *catalog, struct buffer *out)
{
    metrics_family(out, OFFSETS, METRIC_COUNTER,
                   "The sum of the topic's end offsets: records, and ends of transactions.");
    struct topic_list list = catalog_list(catalog, NULL);
    for (size_t i = 0; i < list.count; i++) {
        int64_t sum = 0;
        struct stream_bounds bounds;
        for (int32_t at = 0; stream_bounds(stream, list.topics[i]->id, at, &bounds); at++)
            sum += bounds.high_watermark;
        metrics_sample(out, OFFSETS, (double)sum, "topic", list.topics[i]->name, NULL);
    }
    topic_list_free(&list);
}

/* Of the offsets from `*next` on that are of one topic, which it passes. */
static double sum_lag(struct stream *stream, const struct stream_offset **next,
                      const struct stream_offset *end)
{
    double lag = 0;
    for (uint64_t id = (*next)->topic_id; *next < end && (*next)->topic_id == id; ++*next) {
        struct stream_bounds bounds;
        if (stream_bounds(stream, id, (*next)->partition, &bounds))
            lag += (double)MAX(bounds.high_watermark - MAX((*next)->offset, bounds.log_start), 0);
    }
    return lag;
}

static void write_groups(struct stream *stream, struct catalog *catalog, struct buffer *out)
{
    size_t written = 0;
    size_t omitted = 0;
    metrics_family(out, LAG, METRIC_GAUGE,
                   "Offsets of the topic after those that the group committed.");
    for (size_t i = 0; i < stream_group_count(stream); i++) {
        struct bytes name = stream_group_name(stream, i);
        /* Any other name could give the same label as another group's. */
        bool is_text = utf8_valid(name) && strlen((const char *)name.data) == name.size;
        size_t count = 0;
        const struct stream_offset *next = stream_group_offsets(stream, name, &count);
        for (const struct stream_offset *end = next + count; next < end;) {
            const struct topic *topic = catalog_find_id(catalog, next->topic_id);
            double lag = sum_lag(stream, &next, end);
            if (topic && is_text && written++ < LAGS_MAX)
                metrics_sample(out, LAG, lag, "group", (const char *)name.data, "topic",
                               topic->name, NULL);
            else
                omitted += topic != NULL;
            topic_release(topic);
        }
    }
    metrics_single(out, "tarn_group_lags_omitted", METRIC_GAUGE,
                   "Pairs of group and topic that are left out: too many, or not named in text.",
                   (double)omitted);
}

void progress_metrics(struct stream *stream, struct catalog *catalog, struct buffer *out)
{
    write_topics(stream, catalog, out);
    write_groups(stream, catalog, out);
}
