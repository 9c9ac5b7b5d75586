#include "table/stamp.h"

#include <sys/param.h>

#include "base/log.h"
#include "catalog/kept.h"
#include "iceberg/travel.h"
#include "table/periods.h"

/* "" removes it. True if that is a change. */
static bool set_property(struct metadata *metadata, const char *name, const char *text)
{
    const char *before = metadata_property(metadata, name);
    TRY(strcmp(before ? before : "", text) != 0);
    metadata_set_property(metadata, name, *text ? text : NULL);
    return true;
}

static bool set_time(struct metadata *metadata, const char *name, int64_t ms)
{
    char text[TRAVEL_TIME_BYTES];
    return set_property(metadata, name, ms == WATERMARK_NONE ? "" : travel_format_time(ms, text));
}

static bool set_partition(struct metadata *metadata, const char *name, const struct arrival *which)
{
    return set_property(metadata, name, which ? which->period.name : "");
}

/* Iceberg counts a tag's age from its snapshot, which in an idle table may be long past. */
static json_t *make_tag(const struct snapshot *head, int64_t retention_ms, int64_t now_ms)
{
    json_t *tag = json_pack("{s:I, s:s}", "snapshot-id", (json_int_t)head->id, "type", "tag");
    if (retention_ms > 0)
        json_object_set_new(tag, "max-ref-age-ms",
                            json_integer(retention_ms + MAX(now_ms - head->timestamp_ms, 0)));
    return tag;
}

static bool add_tags(struct metadata *metadata, const struct watermark *watermark,
                     const struct topic *topic, int64_t now_ms)
{
    const struct settings *settings = &topic->settings;
    struct snapshot head;
    TRY(watermark_ends_period(watermark, settings) && metadata_current_snapshot(metadata, &head));
    int64_t reach_ms = STAMP_TAGS_MAX * settings->tag_every_ms;
    if (settings->tag_retention_ms > 0)
        reach_ms = MIN(reach_ms, MAX(settings->tag_retention_ms, settings->tag_every_ms));
    json_t *tag = make_tag(&head, settings->tag_retention_ms, now_ms);
    for (struct period period =
             period_at(settings, MAX(watermark->settled_ms, watermark->ms - reach_ms));
         period.end_ms <= watermark->ms; period = period_at(settings, period.end_ms)) {
        const json_t *refs = json_object_get(metadata_json(metadata), "refs");
        if (json_object_size(refs) >= STAMP_REFS_MAX) {
            log_warn("table \"%s\" gets no tag %s, since it has %d: lower tarn.tag-retention",
                     topic->name, period.name, STAMP_REFS_MAX);
            break;
        }
        if (!json_object_get(refs, period.name))
            metadata_set_ref(metadata, period.name, tag);
    }
    json_decref(tag);
    return true;
}

bool stamp_watermark(struct metadata *metadata, const struct watermark *watermark,
                     const struct topic *topic, int64_t now_ms)
{
    const struct arrivals *arrivals = &watermark->arrivals;
    int64_t ready_ms = level_ready_ms(watermark_level(watermark));
    bool has_changed = add_tags(metadata, watermark, topic, now_ms);
    has_changed |= set_time(metadata, PROPERTY_WATERMARK, watermark->ms);
    has_changed |= set_time(metadata, PROPERTY_READY_BEFORE, ready_ms);
    has_changed |=
        set_partition(metadata, PROPERTY_ARRIVED_PARTITION, arrivals_last_by(arrivals, INT64_MAX));
    has_changed |=
        set_partition(metadata, PROPERTY_READY_PARTITION, arrivals_last_by(arrivals, ready_ms));
    return has_changed;
}
