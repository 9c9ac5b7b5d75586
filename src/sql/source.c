#include "sql/source.h"

#include <stdlib.h>
#include <strings.h>

#include "sql/deletes.h"
#include "sql/reach.h"
#include "sql/text.h"
#include "storage/ahead.h"

enum {
    POSITIONS_AT_ONCE = 2048,
    CACHED_MANIFESTS_MAX = 10000,
    SHOWS_BOTH = SHOWS_RAW | SHOWS_RESCUED
};

static const struct own_column {
    const char *name;
    unsigned flag;
} own_columns[] = {{COLUMN_VIEW_KEY, 0},
                   {COLUMN_KAFKA, 0},
                   {COLUMN_RAW, SHOWS_RAW},
                   {COLUMN_RESCUED, SHOWS_RESCUED}};

bool table_name_equal(struct table_name a, struct table_name b)
{
    return strcasecmp(a.namespace, b.namespace) == 0 && strcasecmp(a.table, b.table) == 0;
}

const char *table_name_format(struct table_name name, struct arena *arena)
{
    if (strcmp(name.namespace, NAMESPACE_DEFAULT) == 0)
        return name.table;
    return arena_printf(arena, "%s.%s", name.namespace, name.table);
}

void source_free(struct source *source)
{
    metadata_free(source->metadata);
    for (size_t i = 0; i < source->file_count; i++)
        if (source->files[i]->deleted)
            roaring_bitmap_free(source->files[i]->deleted);
    free(source->files);
}

void source_file_delete(struct source_file *file, const int64_t *positions, size_t count)
{
    if (!file->deleted)
        file->deleted = roaring_bitmap_create();
    for (size_t i = 0; i < count;) {
        uint32_t narrow[POSITIONS_AT_ONCE];
        size_t kept = 0;
        for (; i < count && kept < POSITIONS_AT_ONCE; i++) {
            narrow[kept] = (uint32_t)positions[i];
            kept += positions[i] >= 0 && positions[i] < file->row_count;
        }
        roaring_bitmap_add_many(file->deleted, kept, narrow);
    }
}

static const struct field *find_own(const struct source *source, const struct own_column *own)
{
    return field_find_child(&metadata_schema(source->metadata)->root, bytes_of(own->name));
}

static bool is_own(const struct source *source, const struct field *field)
{
    for (size_t i = 0; i < ARRAY_COUNT(own_columns); i++)
        if (strcasecmp(field->name, own_columns[i].name) == 0)
            return field == find_own(source, &own_columns[i]);
    return false;
}

void source_choose_columns(struct source *source, unsigned shown, const char *query,
                           struct arena *arena)
{
    const struct field *root = &metadata_schema(source->metadata)->root;
    source->columns = arena_alloc(arena, root->child_count, sizeof *source->columns);
    for (size_t i = 0; i < root->child_count; i++)
        if (!is_own(source, root->children[i]))
            source->columns[source->column_count++].field = root->children[i];
    /* SQL has no rows without columns. */
    if (source->column_count == 0 && !shown)
        shown = SHOWS_RAW;

    for (size_t i = 0; i < ARRAY_COUNT(own_columns); i++) {
        const struct own_column *own = &own_columns[i];
        struct source_column column = {find_own(source, own), !(shown & own->flag)};
        bool is_named = !query || text_find_word(query, own->name) ||
                        (source->where && text_find_word(source->where, own->name));
        if (column.field && (!column.hidden || is_named))
            source->columns[source->column_count++] = column;
    }
}

/* ---- Reading manifests ---- */

struct walk {
    const struct source *source;
    struct store *store;
    struct partition_spec spec; /* of the manifest at hand */
    bool (*will_read)(struct walk *walk, const struct manifest *manifest);
    bool (*visit_manifest)(struct walk *walk, const struct manifest *manifest, struct error *err);
    manifest_visit *visit_file; /* its context is the walk */
    const struct stats_choice *choice;
};

static bool walk_files(struct walk *walk, const struct manifest *manifest, struct error *err)
{
    return manifest_skim(walk->store, manifest, &walk->spec, walk->choice, walk->visit_file, walk,
                         err);
}

/* The newest come first in the list; going backwards gives rows roughly as they arrived. */
static bool walk_content(struct walk *walk, const struct manifest_list *list,
                         enum manifest_content content, struct error *err)
{
    const struct metadata *metadata = walk->source->metadata;
    for (size_t next = list->count; next > 0;) {
        struct store_ahead ahead = {.store = walk->store};
        size_t last = next;
        for (bool has_room = true; has_room && last > 0;) {
            const struct manifest *manifest = &list->items[--last];
            if (manifest->content != content || !manifest->path || !store_is_remote(manifest->path))
                continue;
            TRY(metadata_find_spec(metadata, manifest->spec_id, &walk->spec, err));
            if (walk->will_read(walk, manifest))
                has_room = store_ahead_add(&ahead, manifest->path, manifest->size_bytes);
        }
        TRY(store_ahead_fetch(&ahead, err));
        while (next > last) {
            const struct manifest *manifest = &list->items[--next];
            if (manifest->content == content)
                TRY(metadata_find_spec(metadata, manifest->spec_id, &walk->spec, err) &&
                    walk->visit_manifest(walk, manifest, err));
        }
    }
    return true;
}

/* Visits the data manifests, and then those of deletes. */
static bool walk_manifests(struct walk *walk, struct error *err)
{
    const struct metadata *metadata = walk->source->metadata;
    struct snapshot snapshot;
    if (!metadata_current_snapshot(metadata, &snapshot))
        return true;
    struct manifest_list list = {0};
    bool ok = manifest_list_read(walk->store, snapshot.manifest_list, &list, err) &&
              walk_content(walk, &list, MANIFEST_DATA, err) &&
              walk_content(walk, &list, MANIFEST_DELETES, err);
    manifest_list_free(&list);
    return ok;
}

/* ---- Which columns hold anything ---- */

struct shown_walk {
    struct walk walk;
    struct map *cache;
    const struct field *fields[ARRAY_COUNT(own_columns)];
    unsigned in_manifest;
    unsigned in_table;
};

static bool note_shown_in_file(void *walk, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    const struct data_file *file = &entry->file;
    struct shown_walk *shown = CONTAINER_OF(walk, struct shown_walk, walk);
    for (size_t i = 0; i < ARRAY_COUNT(own_columns); i++) {
        if (!shown->fields[i] || !own_columns[i].flag)
            continue;
        /* A file with no counts for a column was written without it. */
        const struct column_stats *stats = data_file_stats(file, shown->fields[i]->id);
        if (stats && stats->null_count != file->record_count)
            shown->in_manifest |= own_columns[i].flag;
    }
    return true;
}

static bool may_show_more(struct walk *walk, const struct manifest *manifest)
{
    const struct shown_walk *shown = CONTAINER_OF(walk, struct shown_walk, walk);
    return shown->in_table != SHOWS_BOTH && manifest->content == MANIFEST_DATA;
}

static bool note_shown_in_manifest(struct walk *walk, const struct manifest *manifest,
                                   struct error *err)
{
    struct shown_walk *shown = CONTAINER_OF(walk, struct shown_walk, walk);
    if (!may_show_more(walk, manifest))
        return true;
    unsigned *flags = map_get(shown->cache, bytes_of(manifest->path));
    if (!flags) {
        shown->in_manifest = 0;
        TRY(walk_files(walk, manifest, err));
        if (shown->cache->count == CACHED_MANIFESTS_MAX)
            map_free(shown->cache, free);
        flags = mem_alloc(sizeof *flags);
        *flags = shown->in_manifest;
        map_put(shown->cache, bytes_of(manifest->path), flags);
    }
    shown->in_table |= *flags;
    return true;
}

bool source_find_shown(const struct source *source, struct store *store, struct map *cache,
                       unsigned *out, struct error *err)
{
    struct shown_walk shown = {.walk = {.source = source,
                                        .store = store,
                                        .will_read = may_show_more,
                                        .visit_manifest = note_shown_in_manifest,
                                        .visit_file = note_shown_in_file},
                               .cache = cache};
    int32_t field_ids[ARRAY_COUNT(own_columns)];
    struct stats_choice choice = {field_ids, 0};
    shown.walk.choice = &choice;
    for (size_t i = 0; i < ARRAY_COUNT(own_columns); i++) {
        shown.fields[i] = find_own(source, &own_columns[i]);
        if (shown.fields[i] && own_columns[i].flag)
            field_ids[choice.count++] = shown.fields[i]->id;
    }
    if (choice.count > 0)
        TRY(walk_manifests(&shown.walk, err));
    *out = shown.in_table;
    return true;
}

/* ---- Which files to read ---- */

struct plan_walk {
    struct walk walk;
    struct source *source;
    struct deletes deletes;
    int32_t *filter_ids; /* of the fields that the filter tests */
    size_t filter_id_count;
    struct stats_choice choice;
};

bool source_check_format(const struct data_file *file, struct error *err)
{
    if (!file->format || strcasecmp(file->format, "PARQUET") == 0)
        return true;
    error_set(err, ERROR_UNSUPPORTED, "\"%s\" is in %s format, and tarn reads only Parquet",
              file->path, file->format);
    return error_hint(err,
                      "Rewrite the table's files as Parquet, with Spark's rewrite_data_files.");
}

const char *source_file_uuid(const char *uri)
{
    const char *slash = strrchr(uri, '/');
    const char *name = slash ? slash + 1 : uri;
    size_t size = strspn(name, "0123456789abcdef-");
    return size == UUID_TEXT_BYTES - 1 && strcmp(name + size, ".parquet") == 0 ? name : NULL;
}

static bool plan_data_file(void *walk, const struct manifest_entry *entry, struct error *err)
{
    struct plan_walk *plan = CONTAINER_OF(walk, struct plan_walk, walk);
    struct source *source = plan->source;
    struct arena *arena = plan->deletes.arena;
    if (!filter_may_match_file(source->filter, &plan->walk.spec, &entry->file) ||
        (source->wants && !source->wants(source->context, entry))) {
        source->counts.files_skipped++;
        return true;
    }
    struct source_file *file = arena_alloc(arena, 1, sizeof *file);
    *file = (struct source_file){.uri = arena_strdup(arena, entry->file.path),
                                 .index = source->file_count,
                                 .row_count = entry->file.record_count,
                                 .is_one_group = entry->file.split_count == 1,
                                 .needs_footer = !source_file_uuid(entry->file.path)};
    TRY(source_check_format(&entry->file, err));
    struct data_file lasting = {.path = file->uri, .size_bytes = entry->file.size_bytes};
    TRY(reach_locate(source->reach, plan->deletes.session, plan->walk.store, &lasting, source,
                     &file->path, err));
    *ARRAY_PUSH(source->files, source->file_count) = file;
    deletes_add_data(&plan->deletes, file, &plan->walk.spec, entry);
    source->counts.files_read++;
    source->counts.rows += entry->file.record_count;
    source->counts.bytes += entry->file.size_bytes;
    return true;
}

static bool plan_delete_file(void *walk, const struct manifest_entry *entry, struct error *err)
{
    struct plan_walk *plan = CONTAINER_OF(walk, struct plan_walk, walk);
    return deletes_add(&plan->deletes, &plan->walk.spec, entry, err);
}

/* Deletes in a partition that the filter rules out are for rows that it rules out too. */
static bool is_needed(struct walk *walk, const struct manifest *manifest)
{
    return (manifest->content == MANIFEST_DATA || walk->source->file_count > 0) &&
           filter_may_match_manifest(walk->source->filter, &walk->spec, manifest);
}

static bool plan_manifest(struct walk *walk, const struct manifest *manifest, struct error *err)
{
    static const int32_t path_id = FIELD_ID_DELETE_PATH;
    struct plan_walk *plan = CONTAINER_OF(walk, struct plan_walk, walk);
    struct source *source = plan->source;
    bool is_data = manifest->content == MANIFEST_DATA;
    if (!is_needed(walk, manifest)) {
        source->counts.manifests_skipped++;
        source->counts.files_skipped += is_data ? manifest_live_files(manifest) : 0;
        return true;
    }
    source->counts.manifests_read++;
    plan->choice = is_data ? (struct stats_choice){plan->filter_ids, plan->filter_id_count}
                           : (struct stats_choice){&path_id, 1};
    walk->choice = is_data && source->wants ? NULL : &plan->choice;
    walk->visit_file = is_data ? plan_data_file : plan_delete_file;
    return walk_files(walk, manifest, err);
}

bool source_plan(struct source *source, struct duck_session *session, struct store *store,
                 struct arena *arena, struct error *err)
{
    struct plan_walk plan = {
        .walk = {.source = source,
                 .store = store,
                 .will_read = is_needed,
                 .visit_manifest = plan_manifest},
        .source = source,
        .deletes = {.source = source, .session = session, .store = store, .arena = arena}};
    filter_find_fields(source->filter, &plan.filter_ids, &plan.filter_id_count);
    bool ok = walk_manifests(&plan.walk, err) &&
              (reach_fell_short(source->reach) || deletes_read(&plan.deletes, err));
    free(plan.filter_ids);
    deletes_free(&plan.deletes);
    return ok;
}
