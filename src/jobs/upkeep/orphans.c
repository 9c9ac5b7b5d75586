/* The task that deletes old files which nothing names: what a crash or a failed commit left. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/outside.h"
#include "jobs/upkeep/notices.h"
#include "jobs/upkeep/tidying.h"

enum { DEPTH_MAX = 64, LOOKS_IN_AN_AGE_MAX = 4 };

struct search {
    const struct upkeep *upkeep;
    struct garbage garbage;
    struct object_list empty_folders;
    struct object_list old;
};

struct listing {
    struct search *search;
    const char *folder;
    int depth;
    size_t name_count;
    struct object_list folders;
};

static void note_file(struct search *search, const char *uri)
{
    if (strcmp(strrchr(uri, '/'), "/version-hint.text") != 0)
        garbage_add(&search->garbage, uri);
}

static void note_entry(void *search, const struct store_entry *entry)
{
    note_file(search, entry->uri);
}

static void note_name(void *context, const char *name, bool is_folder)
{
    struct listing *listing = context;
    char *uri = mem_printf("%s/%s", listing->folder, name);
    listing->name_count++;
    if (is_folder &&
        (listing->depth > 0 || strcmp(name, "data") == 0 || strcmp(name, "metadata") == 0))
        object_list_add(&listing->folders, uri, 0);
    else if (listing->depth > 0)
        note_file(listing->search, uri);
    free(uri);
}

/* A link is never listed as a folder, so none is followed. */
static bool list_files(struct search *search, const char *folder, int depth, struct error *err)
{
    /* A remote store has no empty folders, and would take a request for each partition. */
    if (depth > 0 && store_is_remote(folder))
        return store_walk(search->upkeep->site->store, folder, note_entry, search, err);
    struct listing listing = {.search = search, .folder = folder, .depth = depth};
    bool ok = store_list(search->upkeep->site->store, folder, note_name, &listing, err);
    if (listing.name_count == 0 && depth > 1)
        object_list_add(&search->empty_folders, folder, 0);
    for (size_t i = 0; ok && depth < DEPTH_MAX && i < listing.folders.count; i++)
        ok = list_files(search, listing.folders.items[i].uri, depth + 1, err);
    object_list_free(&listing.folders);
    return ok;
}

/* `with_versions` is for a live read that began with a snapshot which another engine has expired.
 */
static bool spare_needed(struct search *search, const struct metadata *metadata, bool with_versions,
                         struct error *err)
{
    const struct upkeep *upkeep = search->upkeep;
    struct holdings kept = {.store = upkeep->site->store};
    struct holdings leased = {.store = upkeep->site->store, .forgives = true};
    struct object_list notices = {0};
    bool ok = notices_list(upkeep, &notices, err);
    for (size_t i = 0; ok && i < notices.count; i++)
        ok = notice_read(notices.items[i].uri, &leased, err);
    ok = ok && (!with_versions || holdings_add_leased(&leased, upkeep, metadata, err)) &&
         holdings_add_table(&kept, metadata, err) && garbage_spare(&search->garbage, &kept, err) &&
         garbage_spare(&search->garbage, &leased, err);
    object_list_free(&notices);
    holdings_free(&kept);
    holdings_free(&leased);
    return ok;
}

/* Adds those of `uris` that are old enough to `out`. The others ask for another look. */
static bool pick_old(const struct upkeep *upkeep, const struct object_list *uris,
                     struct object_list *out, struct upkeep_report *report, struct error *err)
{
    int64_t age_ms = upkeep->settings->orphan_age_ms;
    for (size_t i = 0; i < uris->count; i++) {
        int64_t changed_ms = 0;
        if (!store_changed_ms(upkeep->site->store, uris->items[i].uri, &changed_ms, err))
            TRY(err->code == ERROR_NOT_FOUND);
        else if (changed_ms <= upkeep->now_ms - age_ms)
            object_list_add(out, uris->items[i].uri, 0);
        else
            tidying_again(report,
                          MAX(changed_ms + age_ms, upkeep->now_ms + age_ms / LOOKS_IN_AN_AGE_MAX));
    }
    return true;
}

static bool find_old(struct search *search, struct upkeep_report *report, struct error *err)
{
    struct object_list unnamed = {0};
    garbage_list(&search->garbage, &unnamed);
    object_list_free(&search->old);
    bool ok = pick_old(search->upkeep, &unnamed, &search->old, report, err);
    object_list_free(&unnamed);
    return ok;
}

/* A commit that was under way during the listing may add a file that was written long ago. */
static bool look_again(struct search *search, struct upkeep_report *report, struct error *err)
{
    const struct upkeep *upkeep = search->upkeep;
    struct metadata *metadata = NULL;
    TRY(upkeep->is_dry_run || tidying_send(upkeep, NULL, NULL, NULL, err));
    TRY(outside_load(upkeep->site->client, upkeep->name, &metadata, err));
    bool ok = (strcmp(metadata_uuid(metadata), metadata_uuid(upkeep->metadata)) == 0 ||
               error_set(err, ERROR_CONFLICT, "\"%s\" is now another table", upkeep->topic)) &&
              spare_needed(search, metadata, true, err) && find_old(search, report, err);
    metadata_free(metadata);
    return ok;
}

static bool remove_empty_folders(struct search *search, struct upkeep_report *report,
                                 struct error *err)
{
    struct object_list old = {0};
    struct error ignored; /* One may have got a file meanwhile. */
    bool ok = pick_old(search->upkeep, &search->empty_folders, &old, report, err);
    (void)object_list_delete(&old, search->upkeep->site->store, &ignored);
    object_list_free(&old);
    return ok;
}

static bool spare_published(struct search *search, bool *is_known, struct error *err)
{
    struct holdings published = {.store = search->upkeep->site->store, .forgives = true};
    bool ok = holdings_add_published(&published, search->upkeep, is_known, err) &&
              garbage_spare(&search->garbage, &published, err);
    holdings_free(&published);
    return ok;
}

static bool search_folder(struct search *search, struct upkeep_report *report, struct error *err)
{
    const struct upkeep *upkeep = search->upkeep;
    TRY(list_files(search, upkeep->own_folder, 0, err));
    bool is_known = false;
    TRY(spare_published(search, &is_known, err));
    if (!is_known) {
        tidying_again(report,
                      upkeep->now_ms + upkeep->settings->orphan_age_ms / LOOKS_IN_AN_AGE_MAX);
        return true;
    }
    TRY(spare_needed(search, upkeep->metadata, false, err) && find_old(search, report, err));
    TRY(search->old.count == 0 || look_again(search, report, err));
    tidying_report(report, "deleted_files", (int64_t)search->old.count, "file", " deleted");
    return upkeep->is_dry_run || (object_list_delete(&search->old, upkeep->site->store, err) &&
                                  remove_empty_folders(search, report, err));
}

bool upkeep_orphans(const struct upkeep *upkeep, struct upkeep_report *report, struct error *err)
{
    struct search search = {.upkeep = upkeep, .garbage = {.upkeep = upkeep}};
    bool ok = !garbage_is_possible(upkeep) || search_folder(&search, report, err);
    garbage_free(&search.garbage);
    object_list_free(&search.empty_folders);
    object_list_free(&search.old);
    return ok;
}
