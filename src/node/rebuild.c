/* Makes a metastore from the tables' files, or a journal in which they go on, or both. The new
 * metastore grows in memory, and is stored last. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "catalog/dropped.h"
#include "catalog/kept.h"
#include "catalog/label.h"
#include "catalog/names.h"
#include "catalog/views.h"
#include "iceberg/json.h"
#include "jobs/backup/relic.h"
#include "journal/survey.h"
#include "metastore/image.h"
#include "node/recovery.h"
#include "node/storage.h"
#include "stream/salvage.h"

/* Starts that committed nothing left no trace, and clients refuse an epoch that has gone back. */
enum { EPOCHS_UNSEEN = 10000 };

struct relics {
    struct relic *items;
    size_t count;
};

struct rebuild {
    const struct node_config *config;
    struct data_folder folder;
    struct s3 *s3;
    struct store *store;
    struct arena arena;
    json_t *report;

    struct topic_census census;
    struct position journal_end;
    struct relics tables, views;
    struct map names; /* that are taken, by names_key */
    struct map by_id; /* the topics that are back, as relics */
    struct seeded_topic *seeds;
    size_t seed_count;
    const char *cluster_id; /* or NULL */
    int64_t epoch;
    uint64_t last_id;
    bool has_metastore, has_journal, is_dry_run;
};

static void report_item(struct rebuild *rebuild, const char *list, json_t *item)
{
    json_array_append_new(json_object_get(rebuild->report, list), item);
}

static uint64_t id_of(const struct relic *relic)
{
    return (uint64_t)json_integer_at(relic->label, "id", 0);
}

static struct position position_of(const struct relic *relic)
{
    return (struct position){(uint64_t)json_integer_at(relic->label, "position", 0)};
}

/* ---- What is there ---- */

static bool read_journal(struct rebuild *rebuild, struct error *err)
{
    struct survey survey = {.options = {.io = rebuild->folder.io,
                                        .folder = rebuild->folder.journal,
                                        .store = rebuild->store,
                                        .context = &rebuild->census,
                                        .state = census_take_state,
                                        .entry = census_take_entry}};
    bool ok = journal_survey_open(&survey, err) && journal_survey_list(&survey, NULL, err);
    for (const struct journal_part *part = survey.parts;
         ok && part < survey.parts + survey.part_count; part++) {
        rebuild->census.last_id = MAX(rebuild->census.last_id, part->topic_id);
        ok = part->parcel || journal_survey_check(&survey, part, err) ||
             error_wrap(err, "\"%s\"", part->uri);
    }
    rebuild->journal_end = survey.end;
    rebuild->has_journal = survey.end.opaque > 0;
    journal_survey_close(&survey);
    if (!ok && (err->code == ERROR_CORRUPT || err->code == ERROR_NOT_FOUND))
        error_format_hint(err,
                          "Restore the file. Or move journal/ aside, which loses what no table "
                          "has committed.");
    return ok;
}

static void note_folder(void *names, const char *name, bool is_folder)
{
    if (is_folder)
        object_list_add(names, name, 0);
}

static void leave_out(struct rebuild *rebuild, const char *folder, const char *reason)
{
    report_item(rebuild, "left_out", json_pack("{s:s?, s:s}", "folder", folder, "reason", reason));
}

static bool take_folder(struct rebuild *rebuild, const char *folder, struct relics *relics,
                        struct error *err)
{
    struct relic relic;
    bool ok =
        relic_find(rebuild->store, folder, relics == &rebuild->views, &rebuild->arena, &relic, err);
    rebuild->last_id = MAX(rebuild->last_id, MAX(relic.folder_id, id_of(&relic)));
    if (ok) {
        *ARRAY_PUSH(relics->items, relics->count) = relic;
        return true;
    }
    json_decref(relic.label);
    if (err->code == ERROR_FORBIDDEN)
        error_format_hint(err, "Tables name their files by absolute path. Give the node's "
                               "storage.roots, and put a folder that has moved back in its place.");
    if (err->code != ERROR_NOT_FOUND && err->code != ERROR_CORRUPT && err->code != ERROR_INVALID)
        return error_wrap(err, "\"%s\"", folder);
    leave_out(rebuild, folder, err->message);
    return true;
}

/* Folders lie two levels below their area. */
static bool search(struct rebuild *rebuild, const char *uri, int depth, struct relics *relics,
                   struct error *err)
{
    struct object_list names = {0};
    bool ok = store_list(rebuild->store, uri, note_folder, &names, err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *below = arena_printf(&rebuild->arena, "%s/%s", uri, names.items[i].uri);
        ok = depth == 0 ? search(rebuild, below, 1, relics, err)
                        : take_folder(rebuild, below, relics, err);
    }
    object_list_free(&names);
    return ok;
}

static int newest_first(const void *a, const void *b)
{
    return (id_of(a) < id_of(b)) - (id_of(a) > id_of(b));
}

static bool find_relics(struct rebuild *rebuild, const char *area, struct relics *relics,
                        struct error *err)
{
    TRY(search(rebuild, arena_printf(&rebuild->arena, "%s/%s", store_root(rebuild->store), area), 0,
               relics, err));
    if (relics->count > 0)
        qsort(relics->items, relics->count, sizeof *relics->items, newest_first);
    return true;
}

/* ---- The new metastore ---- */

/* Of two with one name, the older was dropped. Call it for the newest first. One that was dropped
 * is set aside as of `aside_ms`, or for 0 left out. */
static bool take_name(struct rebuild *rebuild, struct relic *relic, int64_t aside_ms)
{
    const char *namespace_name = json_text_at(relic->label, "namespace");
    const char *table = json_text_at(relic->label, "table");
    struct name_key key;
    const char *reason = relic->is_dropped ? "it was dropped" : NULL;
    bool is_named = namespace_name && table && json_text_at(relic->label, "name");
    if (!reason && !is_named)
        reason = "its label is damaged";
    if (!reason && map_put(&rebuild->names, names_key(namespace_name, table, &key), rebuild))
        reason = "a newer one has its name";
    if (reason && is_named && aside_ms) {
        relic->set_aside_ms = aside_ms;
        reason = NULL;
    }
    if (reason)
        leave_out(rebuild, relic->folder, reason);
    else if (relic->passed_over)
        recovery_note(rebuild->report, "In %s a newer file was passed over: %s.", relic->folder,
                      relic->passed_over);
    return !reason;
}

static void read_uuid(struct io *io, const char *text, uint8_t out[UUID_BYTES])
{
    io_uuid(io, out);
    for (size_t i = 0; text && i < UUID_BYTES && strlen(text += *text == '-') >= 2; i++, text += 2)
        out[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
}

static const char *dump(struct rebuild *rebuild, const json_t *json, const char *otherwise)
{
    char *text = json_is_object(json) ? json_dumps(json, JSON_COMPACT) : NULL;
    const char *copy = text ? arena_strdup(&rebuild->arena, text) : otherwise;
    free(text);
    return copy;
}

static int32_t count_partitions(const struct rebuild *rebuild, uint64_t id, int64_t labelled)
{
    const int32_t *seen = map_get(&rebuild->census.partition_counts, MAP_KEY(id));
    return (int32_t)MIN(MAX(MAX(labelled, 1), seen ? *seen : 1), TOPIC_PARTITIONS_MAX);
}

static bool drop_index(struct rebuild *rebuild, uint64_t id, struct error *err)
{
    const struct data_folder *folder = &rebuild->folder;
    const char *path = arena_printf(&rebuild->arena, "%s/%" PRIu64, folder->index, id);
    return io_remove_tree(folder->io, path, err) &&
           (io_sync_parent(folder->io, path, err) || err->code == ERROR_NOT_FOUND);
}

static bool add_table(struct rebuild *rebuild, struct relic *relic, uint64_t source_id,
                      struct error *err)
{
    /* These would keep the table for a job that is gone. */
    static const char *const claims[] = {SETTING_FLOW, SETTING_CDC, SETTING_MIRROR,
                                         SETTING_LOADING};
    const json_t *label = relic->label;
    json_t *settings = json_object_get(label, "settings");
    for (size_t i = 0; i < ARRAY_COUNT(claims); i++)
        json_object_del(settings, claims[i]);
    struct topic_row row = {
        .id = id_of(relic),
        .name = json_text_at(label, "name"),
        .namespace_name = json_text_at(label, "namespace"),
        .table_name = json_text_at(label, "table"),
        .partition_count =
            count_partitions(rebuild, id_of(relic), json_integer_at(label, "partitions", 1)),
        .source_id = source_id,
        .own_folder = relic->folder,
        .state = {dump(rebuild, settings, "{}"), relic->file, position_of(relic),
                  dump(rebuild, json_object_get(label, "writer-state"), ""), relic->location}};
    if (rebuild->has_journal && position_before(rebuild->journal_end, row.state.position)) {
        error_set(err, ERROR_CORRUPT, "the journal ends before the last commit of \"%s\"",
                  row.name);
        return error_hint(err, "Move journal/ aside, which loses what no table has committed.");
    }
    /* A key index is hashed under its topic's UUID, so with a new one it would find no key. */
    TRY(rebuild->is_dry_run || json_text_at(label, "uuid") || drop_index(rebuild, row.id, err));
    read_uuid(rebuild->folder.io, json_text_at(label, "uuid"), row.uuid);
    map_put(&rebuild->by_id, MAP_KEY(row.id), relic);
    report_item(rebuild, relic->set_aside_ms ? "dropped" : "tables",
                json_pack("{s:s, s:i, s:s}", "name", row.name, "partitions", row.partition_count,
                          "metadata", relic->file));
    /* A label may be out of date, so no file is ever deleted on its word. */
    struct dropped how = {.dropped_ms = relic->set_aside_ms, .keeps_files = true};
    if (relic->set_aside_ms)
        row.name = dropped_format_name(&rebuild->arena, how, row.id, row.name);
    return rebuild->folder.metastore->add_topic(rebuild->folder.metastore, &row, err);
}

/* "" unless it is a companion. A table that was registered again is none, whatever its name. */
static const char *suffix_of(const struct relic *relic)
{
    const char *name = json_text_at(relic->label, "name");
    return name && json_integer_at(relic->label, "source-id", -1) != 0
               ? name + names_stem_size(name)
               : "";
}

static const struct relic *find_source(const struct rebuild *rebuild, const struct relic *companion)
{
    uint64_t id = (uint64_t)json_integer_at(companion->label, "source-id", 0);
    const char *name = json_text_at(companion->label, "name");
    size_t size = names_stem_size(name);
    for (size_t i = 0; id == 0 && i < rebuild->by_id.count; i++) {
        const struct relic *table = rebuild->by_id.entries[i].value;
        if (id_of(table) < id_of(companion) &&
            bytes_equal(bytes_of(json_text_at(table->label, "name")), bytes_make(name, size)))
            return table;
    }
    return map_get(&rebuild->by_id, MAP_KEY(id));
}

/* It has its table's name, which its own label may not have followed. */
static bool add_companion(struct rebuild *rebuild, struct relic *relic, struct error *err)
{
    const struct relic *source = find_source(rebuild, relic);
    const char *suffix = arena_strdup(&rebuild->arena, suffix_of(relic));
    relic->is_dropped |= !source || source->set_aside_ms;
    if (source)
        json_object_update_new(relic->label,
                               json_pack("{s:s+, s:s, s:s+}", "name",
                                         json_text_at(source->label, "name"), suffix, "namespace",
                                         json_text_at(source->label, "namespace"), "table",
                                         json_text_at(source->label, "table"), suffix));
    return !take_name(rebuild, relic, source ? source->set_aside_ms : 0) ||
           add_table(rebuild, relic, source ? id_of(source) : 0, err);
}

/* A journal forgets those of a table that is dropped for good, and would give them again. */
static bool has_offsets(const struct rebuild *rebuild, const struct relic *relic)
{
    uint64_t id = id_of(relic);
    return !rebuild->has_journal || position_of(relic).opaque == 0 ||
           map_get(&rebuild->census.partition_counts, MAP_KEY(id));
}

static bool add_tables(struct rebuild *rebuild, struct error *err)
{
    int64_t now_ms = rebuild->folder.io->wall_ms(rebuild->folder.io);
    struct relic *first = rebuild->tables.items;
    for (size_t i = 0; i < rebuild->tables.count; i++) {
        struct relic *relic = &first[i];
        rebuild->epoch = MAX(rebuild->epoch, json_integer_at(relic->label, "epoch", 0));
        if (!rebuild->cluster_id)
            rebuild->cluster_id = json_text_at(relic->label, "cluster-id");
        /* Of several with one name, the newest is to count as the last dropped. */
        int64_t aside_ms = has_offsets(rebuild, relic) ? now_ms - (int64_t)i : 0;
        TRY(*suffix_of(relic) || !take_name(rebuild, relic, aside_ms) ||
            add_table(rebuild, relic, 0, err));
    }
    for (size_t i = 0; i < rebuild->tables.count; i++)
        TRY(!*suffix_of(&first[i]) || add_companion(rebuild, &first[i], err));
    for (size_t i = 0; i < rebuild->tables.count; i++) {
        uint64_t id = id_of(&first[i]);
        free(map_remove(&rebuild->census.partition_counts, MAP_KEY(id)));
    }
    return true;
}

/* Records whose topic has left no files, as a plain stream does, would be deleted at the start. */
static bool add_nameless(struct rebuild *rebuild, struct error *err)
{
    const struct map *counts = &rebuild->census.partition_counts;
    for (size_t i = 0; i < counts->count; i++) {
        uint64_t id = 0;
        memcpy(&id, counts->entries[i].key.data, sizeof id);
        const char *table = arena_printf(&rebuild->arena, "topic_%" PRIu64, id);
        const char *folder = arena_printf(&rebuild->arena, "%s/tables/recovered/%s-%" PRIu64,
                                          store_root(rebuild->store), table, id);
        struct topic_row row = {
            .id = id,
            .name = arena_printf(&rebuild->arena, "recovered.%s", table),
            .namespace_name = "recovered",
            .table_name = table,
            .partition_count = count_partitions(rebuild, id, 1),
            .own_folder = folder,
            .state = {
                "{\"" SETTING_TABLE "\":\"false\",\"retention.ms\":\"-1\"}", "", {0}, "", folder}};
        io_uuid(rebuild->folder.io, row.uuid);
        report_item(rebuild, "nameless", json_string(row.name));
        TRY(rebuild->folder.metastore->add_topic(rebuild->folder.metastore, &row, err));
    }
    return true;
}

static bool add_views(struct rebuild *rebuild, struct error *err)
{
    struct metastore *metastore = rebuild->folder.metastore;
    for (size_t i = 0; i < rebuild->views.count; i++) {
        struct relic *relic = &rebuild->views.items[i];
        if (!take_name(rebuild, relic, 0)) {
            relic->is_dropped = true;
            continue;
        }
        struct view_row row = {relic->folder_id, json_text_at(relic->label, "namespace"),
                               json_text_at(relic->label, "table"), relic->folder, relic->file};
        char name[NAME_BYTES];
        names_topic((struct identifier){row.namespace_name, row.name}, name);
        report_item(rebuild, "views", json_string(name));
        TRY(metastore->put_view(metastore, &row, err));
    }
    return true;
}

/* It also shows that a node can start from these rows. */
static bool restate_views(struct rebuild *rebuild, struct error *err)
{
    struct catalog_options options = {.node_id = 1,
                                      .node_defaults = rebuild->config->table_defaults};
    struct catalog *catalog = NULL;
    bool ok = catalog_open(rebuild->folder.metastore, rebuild->store, &options, &catalog, err);
    for (size_t i = 0; ok && i < rebuild->views.count; i++) {
        const struct relic *view = &rebuild->views.items[i];
        ok = view->is_dropped ||
             catalog_restate_view(catalog,
                                  (struct identifier){json_text_at(view->label, "namespace"),
                                                      json_text_at(view->label, "table")},
                                  err);
    }
    catalog_close(catalog);
    return ok;
}

/* The marker of a storage apart has the cluster's id, and keeps this off a live node's tables. */
static bool check_owner(struct rebuild *rebuild, struct error *err)
{
    struct buffer text = {0};
    const char *uri = arena_printf(&rebuild->arena, "%s/" STORE_MARKER, store_root(rebuild->store));
    bool is_read = store_get(rebuild->store, uri, IO_BLOCK_BYTES * 16, &text, err);
    json_t *marker = is_read ? json_loadb(buffer_string(&text), text.size, 0, NULL) : NULL;
    const char *id = json_text_at(marker, "cluster-id");
    if (id)
        rebuild->cluster_id = arena_strdup(&rebuild->arena, id);
    json_decref(marker);
    buffer_free(&text);
    if (!is_read)
        return err->code == ERROR_NOT_FOUND;
    store_set_owner(rebuild->store, rebuild->cluster_id ? rebuild->cluster_id : "",
                    rebuild->folder.path);
    return store_check_claim(rebuild->store, err);
}

static bool make_metastore(struct rebuild *rebuild, struct error *err)
{
    struct data_folder *folder = &rebuild->folder;
    TRY(find_relics(rebuild, "views", &rebuild->views, err));
    if (rebuild->tables.count + rebuild->views.count + rebuild->census.partition_counts.count ==
        0) {
        error_set(err, ERROR_NOT_FOUND, "\"%s\" has no tables", store_root(rebuild->store));
        return error_hint(err, "Give the node's --data and --storage.");
    }
    TRY(metastore_open_image(folder->io, (struct bytes){0}, &folder->metastore, err) &&
        add_tables(rebuild, err) && add_nameless(rebuild, err) && add_views(rebuild, err) &&
        metastore_succeed(folder->metastore, rebuild->cluster_id,
                          MAX(rebuild->epoch, rebuild->census.last_epoch) + EPOCHS_UNSEEN,
                          MAX(rebuild->last_id, rebuild->census.last_id), err));
    recovery_note(
        rebuild->report,
        "Users, jobs, macros and the registry's schemas are gone, and so are tables under "
        "storage.roots. Define them again before clients connect.");
    return restate_views(rebuild, err);
}

/* ---- The new journal ---- */

/* For a table that the search did not meet. Leaves `*out` NULL if the file is lost. */
static bool load_unsought(struct rebuild *rebuild, const struct topic_row *row,
                          struct metadata **out, struct error *err)
{
    const char *file = row->state.metadata_location;
    if (!*file || metadata_load(rebuild->store, file, out, err) || err->code == ERROR_NOT_FOUND ||
        err->code == ERROR_CORRUPT || err->code == ERROR_INVALID)
        return true;
    if (err->code == ERROR_FORBIDDEN)
        error_format_hint(err, "Give this command the node's storage.roots, by --set or --config.");
    return error_wrap(err, "table \"%s\"", row->name);
}

static bool add_seed(void *context, const struct topic_row *row, struct error *err)
{
    struct rebuild *rebuild = context;
    const struct relic *relic = map_get(&rebuild->by_id, MAP_KEY(row->id));
    const json_t *label = relic ? relic->label : NULL;
    struct metadata *metadata = NULL;
    TRY(relic || load_unsought(rebuild, row, &metadata, err));
    if (metadata)
        label = json_object_get(metadata_json(metadata), MEMBER_LABEL);
    const json_t *known = json_object_get(label, "offsets");
    int64_t *offsets = arena_alloc(&rebuild->arena, (size_t)row->partition_count, sizeof *offsets);
    for (int32_t p = 0; p < row->partition_count; p++)
        offsets[p] = json_integer_value(json_array_get(known, (size_t)p));
    metadata_free(metadata);
    *ARRAY_PUSH(rebuild->seeds, rebuild->seed_count) =
        (struct seeded_topic){row->id, row->state.position, offsets, row->partition_count};
    return true;
}

static bool has_position(const struct job_row *row)
{
    return strcmp(row->kind, "cdc") == 0 || strcmp(row->kind, "mirror") == 0 ||
           strcmp(row->kind, "flow") == 0;
}

/* The journal had their positions. */
static bool pause_jobs(struct rebuild *rebuild, struct error *err)
{
    json_t *paused = json_object_get(rebuild->report, "paused_jobs");
    TRY(recovery_pause_jobs(rebuild->folder.metastore, has_position, paused, err));
    if (json_array_size(paused) > 0)
        recovery_note(rebuild->report,
                      "Jobs have lost their positions, and are paused. Rerun each, "
                      "or drop it and define it again.");
    return true;
}

static bool make_journal(struct rebuild *rebuild, struct error *err)
{
    struct data_folder *folder = &rebuild->folder;
    for (size_t i = 0; rebuild->has_metastore && i < rebuild->tables.count; i++) {
        uint64_t id = id_of(&rebuild->tables.items[i]);
        map_put(&rebuild->by_id, MAP_KEY(id), &rebuild->tables.items[i]);
    }
    recovery_note(rebuild->report, "Records that no table had committed are gone, with plain "
                                   "streams' records and consumer groups' offsets. A re-drive "
                                   "would send again the dead letters that earlier ones sent.");
    return folder->metastore->list_topics(folder->metastore, add_seed, rebuild, err) &&
           pause_jobs(rebuild, err) &&
           (rebuild->is_dry_run || !rebuild->has_metastore ||
            data_folder_store_metastore(folder, err)) &&
           (rebuild->is_dry_run ||
            (io_remove_tree(folder->io, folder->journal, err) &&
             stream_seed(folder->io, folder->journal, rebuild->seeds, rebuild->seed_count, err)));
}

static bool open_places(struct rebuild *rebuild, struct error *err)
{
    const struct node_config *config = rebuild->config;
    struct data_folder *folder = &rebuild->folder;
    struct store_options options = {0};
    TRY(data_folder_lock(io_system(), config->data, folder, err) &&
        data_folder_check_usable(folder, err) && data_folder_load_image(folder, err) &&
        storage_find(config, folder, &options.root, &rebuild->s3, err));
    rebuild->has_metastore = folder->metastore != NULL;
    options.s3 = rebuild->s3;
    options.is_apart = options.root != folder->store;
    return store_open(folder->io, &options, &rebuild->store, err) &&
           (!config->storage_roots ||
            store_add_roots(rebuild->store, config->storage_roots, folder->path, err));
}

static bool run(struct rebuild *rebuild, struct error *err)
{
    TRY(open_places(rebuild, err) && read_journal(rebuild, err));
    if (rebuild->has_metastore && rebuild->has_journal) {
        error_set(err, ERROR_EXISTS, "\"%s\" has its metastore and its journal",
                  rebuild->folder.path);
        return error_hint(err, "If `tarn verify` finds one damaged, move it aside first: journal/, "
                               "or metastore.db with metastore.db-wal.");
    }
    json_object_update_new(rebuild->report,
                           json_pack("{s:s, s:s, s:[], s:[], s:[], s:[], s:[], s:[]}", "metastore",
                                     rebuild->has_metastore ? "kept" : "rebuilt", "journal",
                                     rebuild->has_journal ? "kept" : "new", "tables", "dropped",
                                     "views", "nameless", "left_out", "paused_jobs"));
    return check_owner(rebuild, err) && find_relics(rebuild, "tables", &rebuild->tables, err) &&
           (rebuild->has_metastore || make_metastore(rebuild, err)) &&
           (rebuild->has_journal || make_journal(rebuild, err)) &&
           (rebuild->has_metastore || rebuild->is_dry_run ||
            data_folder_store_metastore(&rebuild->folder, err));
}

static void free_relics(struct relics *relics)
{
    for (size_t i = 0; i < relics->count; i++)
        json_decref(relics->items[i].label);
    free(relics->items);
}

bool recovery_rebuild(const struct node_config *config, bool is_dry_run, json_t *report,
                      struct error *err)
{
    struct rebuild rebuild = {.config = config, .report = report, .is_dry_run = is_dry_run};
    bool ok = run(&rebuild, err);
    free_relics(&rebuild.tables);
    free_relics(&rebuild.views);
    free(rebuild.seeds);
    map_free(&rebuild.names, NULL);
    map_free(&rebuild.by_id, NULL);
    topic_census_free(&rebuild.census);
    store_close(rebuild.store);
    s3_close(rebuild.s3);
    data_folder_close(&rebuild.folder);
    arena_free(&rebuild.arena);
    return ok;
}
