#include "node/move.h"

#include <stdlib.h>
#include <unistd.h>

#include "catalog/settings.h"
#include "iceberg/objects.h"
#include "node/former.h"

/* One pass over all that a metastore names. */
struct haul {
    struct mover *mover;
    struct moved_rows rows;
    struct object_list kept;
};

struct move {
    const struct move_order *order;
    struct data_folder folder;
    struct storage storage;
    struct mover mover;
    struct haul haul;
    struct object_list former;
    json_t *report;
};

static void note(const struct move *move, json_t *text)
{
    json_array_append_new(json_object_get(move->report, "notes"), text);
}

static void report_count(const struct move *move, const char *name, int64_t count)
{
    json_object_set_new(move->report, name, json_integer(count));
}

/* ---- The two places ---- */

static bool open_source(struct move *move, struct error *err)
{
    struct node_config config = *move->order->config;
    if (access(arena_printf(&move->mover.arena, "%s/metastore.db", config.data), F_OK) != 0) {
        error_set(err, ERROR_NOT_FOUND, "\"%s\" is no node's data folder", config.data);
        return error_hint(err, "Give the node's folder with --data.");
    }
    if (!data_folder_open(io_system(), config.data, &move->folder, err))
        return err->code == ERROR_CONFLICT &&
               error_hint(err, "Tables cannot move under a running node. Stop it first.");
    /* Its config file may name either place by now. */
    if (move->folder.tables_root)
        config.storage = NULL;
    return storage_open(&move->storage, &config, &move->folder, err);
}

static void note_location(void *context, const char *location)
{
    object_list_add(context, location, 0);
}

static bool check_apart(struct move *move, const char *to, const char *used, struct error *err)
{
    if (storage_relate(&move->mover.arena, to, used) != PLACES_NESTED)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is in or above \"%s\", which has this node's files", to,
              used);
    return error_hint(err, "Choose a place apart from it.");
}

static bool open_destination(struct move *move, const char *root, struct error *err)
{
    struct ferry *ferry = &move->mover.ferry;
    TRY(check_apart(move, root, store_root(ferry->from), err));
    for (size_t i = 0; i < move->former.count; i++)
        TRY(check_apart(move, root, move->former.items[i].uri, err));
    TRY(storage_open_other(&move->storage, move->order->config, &move->folder, root,
                           !ferry->is_dry_run, &ferry->to, err));
    TRY(ferry->is_dry_run
            ? store_check_claim(ferry->to, err)
            : store_claim(ferry->to, err) && ferry_check_distinct(ferry->to, ferry->from, err));
    return ferry_survey(ferry, err);
}

/* ---- Tables and views ---- */

static bool explain(const char *kind, const char *name, struct error *err)
{
    if (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT)
        error_format_hint(err, "Nothing has changed. Restore the file, expire the snapshots that "
                               "name it, or drop what it belongs to.");
    else if (err->code == ERROR_FORBIDDEN)
        error_format_hint(err, "Give this command the node's storage.roots, by --set or --config.");
    return error_wrap(err, "%s \"%s\"", kind, name);
}

static bool move_topic(void *context, const struct topic_row *row, struct error *err)
{
    struct haul *haul = context;
    struct mover *mover = haul->mover;
    struct arena *arena = &mover->arena;
    struct topic_row *moved = ARRAY_PUSH(haul->rows.topics, haul->rows.topic_count);
    struct table_state *state = &moved->state;
    *moved = (struct topic_row){
        .id = row->id,
        .own_folder = mover_rename(mover, arena_strdup(arena, row->own_folder)),
        .state = {.location = mover_rename(mover, arena_strdup(arena, row->state.location)),
                  .settings = arena_strdup(arena, row->state.settings),
                  .metadata_location = arena_strdup(arena, row->state.metadata_location),
                  .writer_state = arena_strdup(arena, row->state.writer_state)}};
    return (mover_move_table(mover, row->own_folder, &state->metadata_location, err) &&
            mover_move_settings(mover, &state->settings, err) &&
            mover_move_writer_state(mover, &state->writer_state, err)) ||
           explain("table", row->name, err);
}

static bool move_view(void *context, const struct view_row *row, struct error *err)
{
    struct haul *haul = context;
    struct mover *mover = haul->mover;
    struct view_row *moved = ARRAY_PUSH(haul->rows.views, haul->rows.view_count);
    *moved = (struct view_row){
        .id = row->id,
        .own_folder = mover_rename(mover, arena_strdup(&mover->arena, row->own_folder)),
        .metadata_location = arena_strdup(&mover->arena, row->metadata_location)};
    return mover_move_table(mover, row->own_folder, &moved->metadata_location, err) ||
           explain("view", row->name, err);
}

static bool move_kept(struct haul *haul, struct metastore *metastore, struct error *err)
{
    TRY(metastore->list_unowned(metastore, UNOWNED_KEPT, note_location, &haul->kept, err));
    for (size_t i = 0; i < haul->kept.count; i++)
        if (!mover_move_kept(haul->mover, haul->kept.items[i].uri, err))
            return explain("the dropped table in", haul->kept.items[i].uri, err);
    return true;
}

static bool has_own_table(const struct topic_row *row)
{
    json_t *explicit = json_loads(row->state.settings, 0, NULL);
    struct settings settings;
    struct error ignored; /* The row is moved either way. */
    bool is_plain = settings_read(explicit, NULL, &settings, &ignored) && !settings.has_table;
    json_decref(explicit);
    return *row->own_folder && !is_plain;
}

static void report_files(const struct move *move)
{
    const struct ferry_counts *counts = &move->mover.ferry.counts;
    int64_t tables = 0;
    int64_t views = 0;
    for (size_t i = 0; i < move->haul.rows.topic_count; i++)
        tables += has_own_table(&move->haul.rows.topics[i]);
    for (size_t i = 0; i < move->haul.rows.view_count; i++)
        views += *move->haul.rows.views[i].own_folder != '\0';
    report_count(move, "tables", tables);
    report_count(move, "views", views);
    report_count(move, "copied_files", counts->copied);
    report_count(move, "rewritten_files", counts->rewritten);
    report_count(move, "present_files", counts->present);
    report_count(move, "bytes", counts->bytes);
    if (move->mover.has_outer)
        note(move, json_string("Files under storage.roots stay where they are, and the node still "
                               "needs that setting."));
}

static bool visit_all(struct haul *haul, const struct data_folder *folder, struct error *err)
{
    struct metastore *metastore = folder->metastore;
    struct mover *mover = haul->mover;
    haul->rows.from = store_root(mover->ferry.from);
    haul->rows.to = store_root(mover->ferry.to);
    mover->positions = (struct positions){.io = folder->io, .scratch_folder = folder->staging};
    TRY(metastore->list_topics(metastore, move_topic, haul, err));
    TRY(metastore->list_views(metastore, move_view, haul, err));
    return move_kept(haul, metastore, err) && mover_move_offloaded(mover, err) &&
           ferry_flush(&mover->ferry, err);
}

static void haul_free(struct haul *haul)
{
    free(haul->rows.topics);
    free(haul->rows.views);
    object_list_free(&haul->kept);
}

bool move_catalog(struct mover *mover, const struct data_folder *folder, struct error *err)
{
    struct haul haul = {.mover = mover};
    bool ok = visit_all(&haul, folder, err) &&
              folder->metastore->move_tables(folder->metastore, &haul.rows, err);
    haul_free(&haul);
    return ok;
}

/* The old files may be all that is left of a table that has lost some since it moved. */
static bool check_whole(struct move *move, struct error *err)
{
    struct ferry *ferry = &move->mover.ferry;
    ferry->to = ferry->from;
    ferry->is_dry_run = true;
    bool ok = ferry_survey(ferry, err) && visit_all(&move->haul, &move->folder, err);
    ferry->to = NULL;
    return ok || error_wrap(err, "the old files were not deleted");
}

static bool move_all(struct move *move, struct error *err)
{
    struct metastore *metastore = move->folder.metastore;
    struct ferry *ferry = &move->mover.ferry;
    struct io *io = move->folder.io;
    TRY(visit_all(&move->haul, &move->folder, err));
    report_files(move);
    object_list_add(&move->former, move->haul.rows.from, 0);
    if (ferry->is_dry_run)
        return true;
    /* A move that was killed may have placed files and not synced their folders. */
    if (ferry->counts.present > 0 && !store_is_remote(move->haul.rows.to))
        sync();
    /* A place that the tables return to has other bytes under names that the cache knows. */
    TRY(io_remove_tree(io, arena_printf(&move->mover.arena, "%s/cache", move->folder.path), err));
    TRY(io->sync_folder(io, move->folder.path, err));
    TRY(metastore->move_tables(metastore, &move->haul.rows, err));
    note(move, json_string("Start the node, with its --storage changed to match or left out. "
                           "Published tables follow then."));
    return true;
}

static bool clear_former(struct move *move, const char *root, struct error *err)
{
    struct store *current = move->mover.ferry.to ? move->mover.ferry.to : move->storage.store;
    int64_t count = 0;
    for (size_t i = 0; i < move->former.count; i++) {
        const char *uri = move->former.items[i].uri;
        struct former former = {&move->storage, move->order->config, &move->folder, uri, current};
        if (storage_relate(&move->mover.arena, uri, root) != PLACES_APART)
            continue;
        if (!move->order->deletes_old)
            note(move, json_sprintf("The old files stay in %s. Run this again with --delete-old to "
                                    "delete them.",
                                    uri));
        else if (former_clear(&former, move->order->is_dry_run, &count, err))
            continue;
        else if (err->code == ERROR_CONFLICT)
            note(move, json_sprintf("Nothing was deleted in %s: %s.", uri, err->message));
        else
            return error_wrap(err, "the tables have moved, but old files remain");
    }
    report_count(move, "deleted_files", count);
    return true;
}

static bool run(struct move *move, struct error *err)
{
    const struct move_order *order = move->order;
    struct arena *arena = &move->mover.arena;
    TRY(open_source(move, err));
    struct metastore *metastore = move->folder.metastore;
    const char *from = store_root(move->storage.store);
    const char *root = order->destination;
    if (storage_relate(arena, root, move->folder.path) == PLACES_SAME)
        root = NULL;
    TRY(storage_choose(&move->folder, root, &root, err));
    TRY(metastore->list_unowned(metastore, UNOWNED_FORMER_ROOT, note_location, &move->former, err));
    bool is_there = storage_relate(arena, root, from) == PLACES_SAME;
    move->mover.ferry = (struct ferry){
        .from = move->storage.store, .is_dry_run = order->is_dry_run, .progress = order->progress};
    TRY(is_there || open_destination(move, root, err));
    const char *result = is_there ? "unchanged" : "moved";
    json_object_update_new(move->report,
                           json_pack("{s:s, s:s, s:s, s:[]}", "result",
                                     order->is_dry_run ? "valid" : result, "from", from, "to",
                                     is_there ? from : store_root(move->mover.ferry.to), "notes"));
    if (!is_there)
        TRY(move_all(move, err));
    else if (order->deletes_old && move->former.count > 0)
        TRY(check_whole(move, err));
    return clear_former(move, root, err);
}

bool move_run(const struct move_order *order, json_t *report, struct error *err)
{
    struct move move = {.order = order, .report = report};
    move.haul.mover = &move.mover;
    bool ok = run(&move, err);
    struct store *destination = move.mover.ferry.to;
    mover_free(&move.mover);
    store_close(destination);
    haul_free(&move.haul);
    object_list_free(&move.former);
    storage_close(&move.storage);
    data_folder_close(&move.folder);
    return ok;
}
