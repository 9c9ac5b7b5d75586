/* Deleting parcels: those that were dropped, and strays, which a survey of the store finds after a
 * crash or a failed write. One job runs at a time. */
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "journal/internal.h"
#include "storage/store.h"

enum {
    RETRY_MS = 5000,
    SURVEY_DELAY_MS = 2000,
    SECOND_SURVEY_MS = 15 * 60 * 1000,
    DELETIONS_MAX = 1000,
};

struct sweep {
    struct call call;
    struct journal *journal;
    struct parcel **parcels; /* found, or to be deleted */
    size_t count;
    uint64_t *bare_topics; /* of which no parcel is left */
    size_t bare_count;
    bool ok;
    struct error error;
};

static int64_t now_ms(const struct journal *journal)
{
    return journal->io->steady_ms(journal->io);
}

void sweep_want_survey(struct journal *journal)
{
    struct shelves *shelves = &journal->shelves;
    if (!shelves->survey_due_ms || shelves->survey_due_ms > now_ms(journal) + SURVEY_DELAY_MS)
        shelves->survey_due_ms = now_ms(journal) + SURVEY_DELAY_MS;
    shelves->second_survey_ms = now_ms(journal) + SECOND_SURVEY_MS;
}

static void end_sweep(struct sweep *sweep)
{
    struct shelves *shelves = &sweep->journal->shelves;
    if (!sweep->ok && !shelves->sweep_failed)
        log_error(&sweep->error, "offloaded objects that nobody needs will be deleted later");
    shelves->sweep_failed = !sweep->ok;
    shelves->sweep_due_ms = sweep->ok ? 0 : now_ms(sweep->journal) + RETRY_MS;
    shelves->is_sweeping = false;
    free(sweep->parcels);
    free(sweep->bare_topics);
    free(sweep);
}

/* ---- Surveys ---- */

static void note_object(void *context, const struct store_entry *entry)
{
    struct sweep *sweep = context;
    struct parcel found;
    if (parcel_parse_uri(entry->uri, &found))
        *ARRAY_PUSH(sweep->parcels, sweep->count) = (struct parcel *)mem_copy(&found, sizeof found);
}

static void list_objects(struct call *call)
{
    struct sweep *sweep = CONTAINER_OF(call, struct sweep, call);
    struct store *store = sweep->journal->shelves.store;
    char *uri = mem_printf("%s/" OFFLOAD_AREA, store_root(store));
    sweep->ok = store_walk(store, uri, note_object, sweep, &sweep->error);
    free(uri);
}

static bool is_in_use(const struct journal *journal, const struct parcel *found)
{
    const struct shelf *shelf = journal_shelf(journal, found->topic_id);
    size_t at = shelf ? shelf_find(shelf, found->start) : 0;
    const uint64_t *tags = journal->shelves.packing_tags;
    return found->tag == tags[0] || found->tag == tags[1] ||
           (shelf && at < shelf->count && shelf->parcels[at]->tag == found->tag);
}

/* A stray counts as dropped from the start. One that was dropped only lately keeps its turn. */
static void drop_strays(struct call *call)
{
    struct sweep *sweep = CONTAINER_OF(call, struct sweep, call);
    struct shelves *shelves = &sweep->journal->shelves;
    struct map waiting = {0};
    for (size_t i = 0; i < shelves->dropped_count; i++) {
        uint64_t key[] = {shelves->dropped[i]->topic_id, shelves->dropped[i]->tag};
        map_put(&waiting, MAP_KEY(key), shelves->dropped[i]);
    }
    for (size_t i = 0; i < sweep->count; i++) {
        struct parcel *found = sweep->parcels[i];
        uint64_t key[] = {found->topic_id, found->tag};
        if (is_in_use(sweep->journal, found) || map_get(&waiting, MAP_KEY(key)))
            free(found);
        else
            *ARRAY_PUSH(shelves->dropped, shelves->dropped_count) = found;
    }
    map_free(&waiting, NULL);
    if (!sweep->ok)
        sweep_want_survey(sweep->journal);
    end_sweep(sweep);
}

/* ---- Deletions ---- */

/* Only an empty folder can be removed, so a pack that has just filled it is safe. */
static void remove_folder(struct store *store, char *uri)
{
    struct error ignored;
    *strrchr(uri, '/') = '\0';
    if (!store_is_remote(uri))
        store_delete(store, uri, &ignored);
}

static void delete_objects(struct call *call)
{
    struct sweep *sweep = CONTAINER_OF(call, struct sweep, call);
    struct store *store = sweep->journal->shelves.store;
    char **uris = mem_zalloc(sweep->count, sizeof *uris);
    for (size_t i = 0; i < sweep->count; i++)
        uris[i] = parcel_uri(store, sweep->parcels[i]);
    sweep->ok = store_delete_many(store, (const char *const *)uris, sweep->count, &sweep->error);
    for (size_t i = 0; i < sweep->count; i++)
        free(uris[i]);
    free(uris);
    for (size_t i = 0; i < sweep->bare_count; i++) {
        char *uri = parcel_uri(store, &(struct parcel){.topic_id = sweep->bare_topics[i]});
        remove_folder(store, uri);
        free(uri);
    }
}

static void forget_deleted(struct call *call)
{
    struct sweep *sweep = CONTAINER_OF(call, struct sweep, call);
    struct journal *journal = sweep->journal;
    journal_lock(journal);
    for (size_t i = 0; i < sweep->count; i++) {
        if (sweep->ok)
            shelves_forget(journal, sweep->parcels[i]);
        else
            *ARRAY_PUSH(journal->shelves.dropped, journal->shelves.dropped_count) =
                sweep->parcels[i];
    }
    journal_unlock(journal);
    end_sweep(sweep);
}

static void take_deletable(struct journal *journal, struct sweep *sweep)
{
    struct shelves *shelves = &journal->shelves;
    journal_lock(journal);
    for (size_t i = shelves->dropped_count; i-- > 0 && sweep->count < DELETIONS_MAX;) {
        struct parcel *parcel = shelves->dropped[i];
        if (parcel->dropped_in > shelves->stored_edition || parcel->holder_count > 0)
            continue;
        *ARRAY_PUSH(sweep->parcels, sweep->count) = parcel;
        shelves->dropped[i] = shelves->dropped[--shelves->dropped_count];
        if (!journal_shelf(journal, parcel->topic_id) && !shelves->packing_tags[0])
            *ARRAY_PUSH(sweep->bare_topics, sweep->bare_count) = parcel->topic_id;
    }
    journal_unlock(journal);
}

void sweep_tick(struct journal *journal)
{
    struct shelves *shelves = &journal->shelves;
    const struct runtime *runtime = journal->runtime;
    int64_t now = now_ms(journal);
    if (shelves->is_sweeping || now < shelves->sweep_due_ms)
        return;
    struct sweep wanted = {.journal = journal};
    take_deletable(journal, &wanted);
    bool surveys = wanted.count == 0;
    if (surveys && (!shelves->survey_due_ms || now < shelves->survey_due_ms))
        return;
    if (surveys)
        shelves->survey_due_ms = now < shelves->second_survey_ms ? shelves->second_survey_ms : 0;
    struct sweep *sweep = (struct sweep *)mem_copy(&wanted, sizeof wanted);
    shelves->is_sweeping = true;
    runtime_call_on(runtime, runtime->cold, &sweep->call, surveys ? list_objects : delete_objects,
                    surveys ? drop_strays : forget_deleted);
}
