#include "catalog/retention.h"

#include <sys/param.h>

#include "catalog/keying.h"
#include "catalog/setting_rows.h"

struct log_retention retention_of(struct catalog *catalog, const struct topic *topic, bool replays)
{
    const struct settings *settings = &topic->settings;
    struct log_retention given = {settings->retention_ms, settings->retention_bytes};
    bool deletes = settings->cleanup_policy != CLEANUP_COMPACT;
    if (settings->cleanup_policy == CLEANUP_DELETE || !replays)
        return deletes ? given : (struct log_retention){-1, -1};

    const json_t *defaults = catalog_node_defaults(catalog);
    int64_t lag_min_ms = settings_quantity(settings, defaults, "min.compaction.lag.ms");
    int64_t lag_max_ms = settings_quantity(settings, defaults, "max.compaction.lag.ms");
    /* The table has no tombstones, which consumers need for a while. */
    int64_t least_ms = MAX(lag_min_ms, settings->delete_retention_ms);
    int64_t retention_ms = given.ms < 0 ? INT64_MAX : given.ms;
    int64_t ms = MAX(MIN(retention_ms, lag_max_ms), least_ms);
    if (deletes)
        ms = MIN(ms, retention_ms);
    return (struct log_retention){ms == INT64_MAX ? -1 : ms, deletes ? given.bytes : -1};
}

bool retention_check_compacts(struct catalog *catalog, const struct topic *topic, struct error *err)
{
    const struct settings *settings = &topic->settings;
    if (settings->cleanup_policy != CLEANUP_COMPACT ||
        retention_of(catalog, topic, settings_replays(settings)).ms >= 0)
        return true;
    const char *cause = "no setting limits how long its records stay";
    const char *remedy = "Set max.compaction.lag.ms, such as to 7d.";
    if (!settings->has_table) {
        cause = "it is a plain stream";
        remedy = "Use a topic with " SETTING_TABLE "=true, or set cleanup.policy=compact,delete "
                 "if old keys may expire.";
    } else if (settings_keys_by_columns(settings)) {
        cause = "its table is keyed by columns";
        remedy = "Set cleanup.policy=delete, unless consumers must read it from the start. The "
                 "table keeps its rows.";
    } else if (!settings->replay) {
        cause = "it has tarn.replay=false";
        remedy = "Set tarn.replay=true.";
    }
    error_set(err, ERROR_INVALID, "topic \"%s\" is not compacted and grows without bound, since %s",
              topic->name, cause);
    return error_hint(err, "%s", remedy);
}
