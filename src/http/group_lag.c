#include "http/group_lag.h"

#include <sys/param.h>

#include "catalog/view_topics.h"

uint64_t group_log_of(const struct topic *topic)
{
    return topic_is_view(topic) ? topic->source_id : topic->id;
}

int64_t group_lag(const struct stream_bounds *bounds, int64_t offset)
{
    return bounds->high_watermark - MIN(MAX(offset, bounds->log_start), bounds->high_watermark);
}

static int64_t lag_of_group(struct catalog *catalog, struct stream *stream, struct bytes name)
{
    size_t count = 0;
    const struct stream_offset *offsets = stream_group_offsets(stream, name, &count);
    int64_t lag = 0;
    uint64_t log_id = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || offsets[i].topic_id != offsets[i - 1].topic_id) {
            const struct topic *topic = catalog_find_readable_id(catalog, offsets[i].topic_id);
            log_id = topic ? group_log_of(topic) : 0;
            topic_release(topic);
        }
        struct stream_bounds bounds;
        if (stream_bounds(stream, log_id, offsets[i].partition, &bounds))
            lag += group_lag(&bounds, offsets[i].offset);
    }
    return lag;
}

int64_t group_lag_of_all(struct catalog *catalog, struct stream *stream)
{
    int64_t lag = 0;
    for (size_t i = 0; i < stream_group_count(stream); i++)
        lag += lag_of_group(catalog, stream, stream_group_name(stream, i));
    return lag;
}
