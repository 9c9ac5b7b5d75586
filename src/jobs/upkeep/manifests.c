/* The task that rewrites manifests. */
#include "iceberg/regroup.h"
#include "jobs/upkeep/tidying.h"

enum {
    SMALL_MANIFESTS_MIN = 24, /* tarn's own commits leave fewer */
    FORCED_SMALL_MANIFESTS_MIN = 8,
};

static bool rewrite(const struct upkeep *upkeep, const struct manifest_list *chosen,
                    const json_t *replaced, struct error *err)
{
    struct store *store = upkeep->site->store;
    struct object_list written = {0};
    struct error ignored; /* What stays is an orphan. */
    bool ok = regroup_write(upkeep->metadata, store, chosen, &written, err);
    if (ok) {
        const char *list = written.items[written.count - 1].uri;
        ok = tidying_send(upkeep, "regroup",
                          json_pack("{s:O, s:s}", "replaced", replaced, "list", list), &written,
                          err);
        if (ok)
            (void)store_delete(store, list, &ignored);
    } else {
        (void)object_list_delete(&written, store, &ignored);
    }
    object_list_free(&written);
    return ok;
}

static bool rewrite_some(const struct upkeep *upkeep, struct manifest_list *chosen,
                         struct upkeep_report *report, struct error *err)
{
    json_t *replaced = json_array();
    size_t count = 0;
    for (size_t size = 0; count < chosen->count && size < TIDYING_BYTES_MAX; count++) {
        json_array_append_new(replaced, json_string(chosen->items[count].path));
        size += strlen(chosen->items[count].path);
    }
    report->has_more = count < chosen->count;
    chosen->count = count;
    tidying_report(report, "manifests", (int64_t)count, "manifest", " regrouped");
    bool ok = count == 0 || upkeep->is_dry_run || rewrite(upkeep, chosen, replaced, err);
    json_decref(replaced);
    return ok;
}

bool upkeep_manifests(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    const struct metadata *metadata = upkeep->metadata;
    struct snapshot head;
    struct error obstacle;
    if (!metadata_current_snapshot(metadata, &head) || metadata_format_version(metadata) < 2 ||
        !metadata_check_writable(metadata, &obstacle))
        return true;
    struct manifest_list list = {0};
    bool ok =
        manifest_list_read(upkeep->site->store, head.manifest_list, &list, err) &&
        regroup_choose(metadata, &list,
                       upkeep->is_forced ? FORCED_SMALL_MANIFESTS_MIN : SMALL_MANIFESTS_MIN, err) &&
        rewrite_some(upkeep, &list, report, err);
    manifest_list_free(&list);
    if (ok || err->code != ERROR_UNSUPPORTED)
        return ok;
    /* Manifests that tarn cannot read stay as they are. */
    report->summary.size = 0;
    report->has_more = false;
    return true;
}
