/* From a definition's "since" to the START that feed.h specifies. */
#include <inttypes.h>

#include "jobs/flow/feed/feed.h"
#include "jobs/flow/feed/table.h"
#include "jobs/flow/link.h"
#include "sql/point.h"
#include "table/tables.h"

static json_t *start_at_change(int64_t offset)
{
    return json_pack("{s:[I]}", "offsets", (json_int_t)offset);
}

static bool start_now(struct flow *flow, json_t **out, struct error *err)
{
    if (flow->is_keyed) {
        const char *offset = metadata_property(flow->source.metadata, PROPERTY_CHANGELOG_OFFSET);
        *out = start_at_change(count_parse(offset, 0));
        return true;
    }
    json_t *ends = NULL;
    TRY(link_call_table(flow->site, flow->topic, "/ends", NULL, &ends, err));
    *out = json_pack("{s:O}", "offsets", json_object_get(ends, "end"));
    json_decref(ends);
    return true;
}

static bool find_change_at(struct flow *flow, int64_t time_ms, json_t **out, struct error *err)
{
    struct offsets start = {0};
    struct offsets end = {0};
    json_t *page = NULL;
    const char *suffix =
        arena_printf(&flow->arena, "/records?limit=1&since=%" PRId64, time_ms > 0 ? time_ms : 0);
    bool ok = table_read_ends(flow, "start", &start, err) &&
              table_read_ends(flow, "end", &end, err) &&
              link_call_table(flow->site, table_stream(flow), suffix, NULL, &page, err);
    int64_t offset = json_integer_at(json_array_get(json_object_get(page, "records"), 0), "offset",
                                     offsets_get(&end, 0));
    if (ok && offset > 0 && offset <= offsets_get(&start, 0)) {
        error_format(err, ERROR_INVALID, "the changelog of \"%s\" no longer goes back that far",
                     flow->topic);
        ok = error_hint(err, "Leave --since out, to start with all of its rows.");
    }
    *out = ok ? start_at_change(offset) : NULL;
    json_decref(page);
    offsets_clear(&start);
    offsets_clear(&end);
    return ok;
}

static bool start_at_time(struct flow *flow, int64_t time_us, json_t **out, struct error *err)
{
    if (time_us / 1000 > io_system()->wall_ms(io_system())) {
        error_set(err, ERROR_INVALID, "--since names a time that has yet to come");
        return error_hint(err, "Give an earlier one, or \"now\". A time with no zone is in the "
                               "table's tarn.time-zone.");
    }
    if (flow->is_keyed)
        return find_change_at(flow, time_us / 1000, out, err);
    *out = json_pack("{s:I}", "time_us", (json_int_t)time_us);
    return true;
}

/* Where a keyed table's snapshot does not tell its place in the changelog, an earlier one does.
 * Some changes then come again, which leaves the same rows. */
static json_t *start_after(const struct flow *flow, struct snapshot snapshot)
{
    if (!flow->is_keyed)
        return json_pack("{s:I}", "snapshot", (json_int_t)snapshot.id);
    int64_t offset = -1;
    do
        offset = snapshot_count(&snapshot, PROPERTY_CHANGELOG_OFFSET);
    while (offset < 0 &&
           metadata_find_snapshot(flow->source.metadata, snapshot.parent_id, &snapshot));
    return start_at_change(offset < 0 ? 0 : offset);
}

bool feed_find_start(struct flow *flow, const char *since, json_t **out, struct error *err)
{
    *out = NULL;
    if (!since || strcmp(since, "earliest") == 0)
        return true;
    if (strcmp(since, "now") == 0 || strcmp(since, "latest") == 0)
        return start_now(flow, out, err);
    const struct metadata *metadata = flow->source.metadata;
    struct settings settings;
    struct snapshot snapshot;
    int64_t time_us = 0;
    TRY(table_read_settings(flow, metadata, &settings, err));
    if (!travel_find_ref(metadata, since, &snapshot, err)) {
        if (point_is_time(since))
            return point_read_time(since, settings.time_zone, &time_us, err) &&
                   start_at_time(flow, time_us, out, err);
        if (!point_find(metadata, since, POINT_ANY, settings.time_zone, &snapshot, err))
            return error_hint(err, "--since takes earliest, now, a time such as 2024-06-01T10:00Z, "
                                   "or a snapshot or tag from `tarn history`.");
    }
    *out = start_after(flow, snapshot);
    return true;
}
