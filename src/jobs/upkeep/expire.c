/* The task that expires snapshots and refs, and a lease later deletes the files that only they had.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/upkeep/due.h"
#include "jobs/upkeep/notices.h"
#include "jobs/upkeep/tidying.h"
#include "table/tidy.h"
#include "table/tombstones.h"

enum { SNAPSHOTS_AT_ONCE_MAX = 10000, REFS_AT_ONCE_MAX = 1000 };

/* ---- Files ---- */

struct sweep {
    const struct upkeep *upkeep;
    struct object_list due; /* notices */
    struct holdings gone;
    struct holdings leased;
    struct holdings kept;
    struct holdings published;
    struct garbage garbage;
    struct object_list doomed;
};

static void keep_notices(struct sweep *sweep, struct upkeep_report *report)
{
    object_list_free(&sweep->due);
    tidying_again(report, sweep->upkeep->now_ms + dues_slack_ms(sweep->upkeep->lease_ms));
}

/* Whether an outside catalog, or a reader of one, has a snapshot whose notice is due. */
static bool is_still_published(const struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->gone.lists.count; i++) {
        struct bytes list = sweep->gone.lists.entries[i].key;
        if (map_get(&sweep->published.lists, list) && !map_get(&sweep->kept.lists, list))
            return true;
    }
    return false;
}

static bool sweep_notices(struct sweep *sweep, const struct object_list *notices,
                          struct upkeep_report *report, struct error *err)
{
    const struct upkeep *upkeep = sweep->upkeep;
    for (size_t i = 0; i < notices->count; i++) {
        int64_t due_ms = notice_due_ms(upkeep, notices->items[i].uri);
        if (due_ms <= upkeep->now_ms)
            object_list_add(&sweep->due, notices->items[i].uri, 0);
        else
            tidying_again(report, MAX(due_ms, upkeep->now_ms + dues_slack_ms(upkeep->lease_ms)));
    }
    if (sweep->due.count == 0)
        return true;
    bool is_known = false;
    TRY(holdings_add_published(&sweep->published, upkeep, &is_known, err));
    if (!is_known) {
        keep_notices(sweep, report);
        return true;
    }
    for (size_t i = 0; i < notices->count; i++) {
        const char *uri = notices->items[i].uri;
        TRY(notice_read(
            uri, notice_due_ms(upkeep, uri) <= upkeep->now_ms ? &sweep->gone : &sweep->leased,
            err));
    }
    TRY(holdings_add_table(&sweep->kept, upkeep->metadata, err));
    TRY(garbage_add_holdings(&sweep->garbage, &sweep->gone, &sweep->kept, err));
    TRY(garbage_spare(&sweep->garbage, &sweep->leased, err));
    TRY(garbage_spare(&sweep->garbage, &sweep->published, err));
    TRY(garbage_spare(&sweep->garbage, &sweep->kept, err));
    if (is_still_published(sweep))
        keep_notices(sweep, report);
    garbage_list(&sweep->garbage, &sweep->doomed);
    tidying_report(report, "deleted_files", (int64_t)sweep->doomed.count, "file", " deleted");
    return upkeep->is_dry_run || (object_list_delete(&sweep->doomed, upkeep->site->store, err) &&
                                  object_list_delete(&sweep->due, upkeep->site->store, err));
}

static bool delete_files(const struct upkeep *upkeep, struct upkeep_report *report,
                         struct error *err)
{
    struct store *store = upkeep->site->store;
    struct sweep sweep = {.upkeep = upkeep,
                          .gone = {.store = store, .forgives = true},
                          .leased = {.store = store, .forgives = true},
                          .kept = {.store = store},
                          .published = {.store = store, .forgives = true},
                          .garbage = {.upkeep = upkeep}};
    struct object_list notices = {0};
    bool ok = notices_list(upkeep, &notices, err) && sweep_notices(&sweep, &notices, report, err);
    object_list_free(&notices);
    object_list_free(&sweep.due);
    object_list_free(&sweep.doomed);
    holdings_free(&sweep.gone);
    holdings_free(&sweep.leased);
    holdings_free(&sweep.kept);
    holdings_free(&sweep.published);
    garbage_free(&sweep.garbage);
    return ok;
}

/* ---- Snapshots ---- */

/* Leaves the rest for another step. A ref goes before its snapshot, so many refs go alone. */
static bool cut_to_limits(struct expiry *expiry)
{
    size_t count_max =
        json_array_size(expiry->expired_refs) > REFS_AT_ONCE_MAX ? 0 : SNAPSHOTS_AT_ONCE_MAX;
    bool is_cut = count_max == 0 || expiry->expired_count > count_max;
    while (json_array_size(expiry->expired_refs) > REFS_AT_ONCE_MAX)
        json_array_remove(expiry->expired_refs, json_array_size(expiry->expired_refs) - 1);
    for (size_t i = expiry->snapshots.count; expiry->expired_count > count_max;) {
        expiry->expired_count -= !expiry->is_kept[--i];
        expiry->is_kept[i] = true;
    }
    return is_cut;
}

static bool post_notice(const struct upkeep *upkeep, const struct expiry *expiry,
                        struct object_list *written, struct error *err)
{
    struct holdings gone = {.store = upkeep->site->store};
    for (size_t i = 0; i < expiry->snapshots.count; i++)
        if (!expiry->is_kept[i] && expiry->snapshots.items[i].manifest_list)
            map_put(&gone.lists, bytes_of(expiry->snapshots.items[i].manifest_list), &gone);
    bool ok = holdings_add_attachments(&gone, upkeep->metadata, err) &&
              notices_post(upkeep, &gone, written, err);
    holdings_free(&gone);
    return ok;
}

static bool commit_expiry(const struct upkeep *upkeep, const struct expiry *expiry,
                          struct error *err)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < expiry->snapshots.count; i++)
        if (!expiry->is_kept[i])
            json_array_append_new(ids, json_integer(expiry->snapshots.items[i].id));
    struct object_list written = {0};
    json_t *tombstones = NULL;
    bool ok = tombstones_bridge(upkeep->metadata, expiry, upkeep->site->store,
                                (uint32_t)(upkeep->now_ms / 1000), &written, &tombstones, err) &&
              (!garbage_is_possible(upkeep) || post_notice(upkeep, expiry, &written, err)) &&
              tidying_send(upkeep, "expire",
                           json_pack("{s:O, s:O, s:O*}", "snapshots", ids, "refs",
                                     expiry->expired_refs, "tombstones", tombstones),
                           &written, err);
    json_decref(tombstones);
    json_decref(ids);
    object_list_free(&written);
    return ok;
}

static bool expire_snapshots(const struct upkeep *upkeep, struct upkeep_report *report,
                             struct error *err)
{
    struct expiry_policy policy = tidy_expiry_policy(upkeep->settings);
    struct expiry expiry;
    expiry_plan(upkeep->metadata, &policy, upkeep->now_ms, &expiry);
    report->has_more = !upkeep->is_dry_run && cut_to_limits(&expiry);
    size_t ref_count = json_array_size(expiry.expired_refs);
    tidying_report(report, "snapshots", (int64_t)expiry.expired_count, "snapshot", " expired");
    tidying_report(report, "refs", (int64_t)ref_count, "ref", " expired");
    tidying_again(
        report,
        MAX(expiry.next_ms, upkeep->now_ms + dues_slack_ms(MIN(policy.age_ms, policy.ref_age_ms))));
    bool has_work = expiry.expired_count + ref_count > 0;
    bool ok = !has_work || upkeep->is_dry_run || commit_expiry(upkeep, &expiry, err);
    expiry_free(&expiry);
    return ok;
}

/* Files come second, so that one which cannot be read or deleted does not let the metadata grow.
 * The version before the commit names all that the one after it does, and more. */
bool upkeep_expire(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    return expire_snapshots(upkeep, report, err) &&
           (!garbage_is_possible(upkeep) || delete_files(upkeep, report, err));
}
