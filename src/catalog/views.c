/* Views change seldom and are small, so each change holds `naming` throughout. */
#include "catalog/views.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/label.h"
#include "catalog/names.h"
#include "catalog/uses.h"
#include "iceberg/view_metadata.h"
#include "storage/store.h"

#define VIEWS_AREA "views"

void view_file_free(struct view_file *file)
{
    free(file->location);
    buffer_free(&file->text);
    file->location = NULL;
}

static struct view_row *entry_new(struct view_row row)
{
    const char **strings[] = {&row.namespace_name, &row.name, &row.own_folder,
                              &row.metadata_location};
    struct view_row *entry = names_pack(sizeof row, strings, ARRAY_COUNT(strings));
    *entry = row;
    return entry;
}

/* Replaces `old` by `row` at one moment. Either may be NULL. */
static void remember(struct catalog *catalog, const struct view_row *old,
                     const struct view_row *row, struct view_binding binding)
{
    struct name_key key;
    struct view_row *added = row ? entry_new(*row) : NULL;
    struct view_row *removed = NULL;
    pthread_mutex_lock(&catalog->index);
    if (old)
        removed = map_remove(&catalog->views, names_key(old->namespace_name, old->name, &key));
    if (row) {
        map_put(&catalog->views, names_key(row->namespace_name, row->name, &key), added);
        namespaces_use(catalog, row->namespace_name);
    }
    view_topics_remember(catalog, (row ? row : old)->id, row, binding);
    if (old)
        namespaces_leave(catalog, old->namespace_name);
    pthread_mutex_unlock(&catalog->index);
    free(removed);
}

static bool load_one(void *context, const struct view_row *row, struct error *err)
{
    if (!identifier_check((struct identifier){row->namespace_name, row->name}, err))
        return error_set(err, ERROR_CORRUPT, "stored view \"%s\" is damaged", row->name);
    remember(context, NULL, row, view_topics_binding(context, row->id));
    return true;
}

bool views_load(struct catalog *catalog, struct error *err)
{
    return catalog->metastore->list_views(catalog->metastore, load_one, catalog, err);
}

/* A copy for the caller to free, or NULL. */
static struct view_row *find(struct catalog *catalog, struct identifier view, struct error *err)
{
    struct name_key key;
    struct view_row *copy = NULL;
    pthread_mutex_lock(&catalog->index);
    const struct view_row *entry =
        map_get(&catalog->views, names_key(view.namespace_name, view.name, &key));
    if (entry && strcmp(entry->namespace_name, view.namespace_name) == 0 &&
        strcmp(entry->name, view.name) == 0)
        copy = entry_new(*entry);
    pthread_mutex_unlock(&catalog->index);
    struct identifier_text text;
    if (!copy)
        error_format(err, ERROR_NOT_FOUND, "View does not exist: %s",
                     identifier_format(view, &text));
    return copy;
}

bool catalog_check_view(struct catalog *catalog, struct identifier view, struct error *err)
{
    struct view_row *entry = find(catalog, view, err);
    bool exists = entry != NULL;
    free(entry);
    return exists;
}

json_t *catalog_views(struct catalog *catalog, const char *namespace_name)
{
    const char **names = NULL;
    size_t count = 0;
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->views.count; i++) {
        const struct view_row *entry = catalog->views.entries[i].value;
        if (strcmp(entry->namespace_name, namespace_name) == 0)
            *ARRAY_PUSH(names, count) = entry->name;
    }
    json_t *array = names_sorted(names, count);
    pthread_mutex_unlock(&catalog->index);
    free(names);
    return array;
}

/* A file that is missing, or no view's, fails with `code`. */
static bool read_file(struct catalog *catalog, const char *location, enum error_code code,
                      struct view_file *file, json_t **metadata, struct error *err)
{
    file->location = mem_strdup(location);
    if (store_get(catalog->store, location, VIEW_BYTES_MAX, &file->text, err) &&
        view_metadata_parse(buffer_bytes(&file->text), metadata, err))
        return true;
    if (err->code == ERROR_NOT_FOUND || err->code == ERROR_INVALID)
        err->code = code;
    return error_wrap(err, "view metadata \"%s\"", location);
}

bool catalog_load_view(struct catalog *catalog, struct identifier view, struct view_file *out,
                       struct error *err)
{
    struct view_row *entry = find(catalog, view, err);
    TRY(entry);
    json_t *metadata = NULL;
    bool ok = read_file(catalog, entry->metadata_location, ERROR_CORRUPT, out, &metadata, err);
    if (!ok) /* It may just have been dropped. */
        catalog_check_view(catalog, view, err);
    json_decref(metadata);
    free(entry);
    return ok;
}

/* `previous` is the file that the metadata came from, or NULL. */
static bool write_file(struct catalog *catalog, const char *own, const char *previous,
                       const json_t *metadata, struct view_file *out, struct error *err)
{
    const char *location = view_metadata_location(metadata);
    TRY(folders_check_move(catalog, own, location, err));
    out->location = view_metadata_next_file(metadata, previous, store_io(catalog->store));
    if (!store_is_outer(catalog->store, out->location) &&
        !store_is_under(catalog->store, out->location, own)) {
        error_set(err, ERROR_FORBIDDEN, "write.metadata.path is not under any of storage.roots");
        return error_hint(err, "Leave the property out.");
    }
    TRY(view_metadata_format(metadata, &out->text, err));
    return store_put(catalog->store, out->location, buffer_bytes(&out->text), STORE_DURABLE, err);
}

/* `old` is NULL for a new view, and `metadata` for one that is only renamed. */
static bool put(struct catalog *catalog, const struct view_row *old, const struct view_row *row,
                const json_t *metadata, struct error *err)
{
    struct view_binding binding = view_topics_binding(catalog, row->id);
    TRY(!metadata || view_topics_bind(catalog, row, metadata, &binding, err));
    TRY(!metadata || view_reads_put(catalog, row->id, metadata, err));
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->put_view(catalog->metastore, row, err);
    if (ok)
        remember(catalog, old, row, binding);
    pthread_mutex_unlock(&catalog->writing);
    return ok;
}

static bool check_new(struct catalog *catalog, struct identifier view, struct error *err)
{
    TRY(clashes_check_identifier(catalog, view, (struct claimant){.is_view = true}, err));
    if (catalog->views.count < CATALOG_VIEWS_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "the node has its limit of %d views", CATALOG_VIEWS_MAX);
    return error_hint(err, "Drop one that is no longer used.");
}

static bool add(struct catalog *catalog, struct identifier view, const char *own, const char *file,
                const json_t *metadata, struct error *err)
{
    struct view_row row = {0, view.namespace_name, view.name, own, file};
    TRY(catalog_take_id(catalog, &row.id, err));
    return put(catalog, NULL, &row, metadata, err);
}

static bool is_named_by(const char *folder, struct identifier view)
{
    char *end = mem_printf("/%s/%s", view.namespace_name, view.name);
    const char *dash = strrchr(folder, '-');
    size_t size = strlen(end);
    bool is_same = dash && (size_t)(dash - folder) >= size && memcmp(dash - size, end, size) == 0;
    free(end);
    return is_same;
}

static bool create(struct catalog *catalog, struct identifier view, json_t *metadata,
                   const char *requested, struct view_file *out, struct error *err)
{
    char *location = NULL;
    pthread_mutex_lock(&catalog->naming);
    bool is_placed = check_new(catalog, view, err) &&
                     folders_place(catalog, VIEWS_AREA, view, requested, &location, err);
    const char *own = is_placed && !requested ? location : "";
    folders_unstage(catalog, own);
    pthread_mutex_unlock(&catalog->naming);
    TRY(is_placed);
    view_metadata_set_location(metadata, location);
    bool written = write_file(catalog, own, NULL, metadata, out, err);
    pthread_mutex_lock(&catalog->naming);
    bool ok = written && check_new(catalog, view, err) &&
              add(catalog, view, own, out->location, metadata, err);
    pthread_mutex_unlock(&catalog->naming);
    /* A row whose fate is unknown may be there after a restart, and would need its file. */
    if (!written || (!ok && err->code != ERROR_IO))
        folders_sweep(catalog, own);
    if (ok && !is_named_by(own, view))
        label_store_view(catalog, own, view, false);
    free(location);
    return ok;
}

bool catalog_create_view(struct catalog *catalog, struct identifier view, const json_t *request,
                         struct view_file *out, struct error *err)
{
    json_t *metadata = NULL;
    TRY(view_metadata_create(request, store_io(catalog->store), &metadata, err));
    bool ok = create(catalog, view, metadata,
                     json_string_value(json_object_get(request, "location")), out, err);
    json_decref(metadata);
    return ok;
}

bool catalog_register_view(struct catalog *catalog, struct identifier view, const char *file,
                           struct view_file *out, struct error *err)
{
    json_t *metadata = NULL;
    char *own = NULL;
    bool is_read = read_file(catalog, file, ERROR_INVALID, out, &metadata, err);
    pthread_mutex_lock(&catalog->naming);
    bool ok = check_new(catalog, view, err) && is_read &&
              folders_admit(catalog, view_metadata_location(metadata), file, &own, err) &&
              add(catalog, view, own, file, metadata, err);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_store_view(catalog, own, view, false);
    json_decref(metadata);
    free(own);
    return ok;
}

/* A view's file is read and written without `naming`, so the change may be overtaken. Call with it
 * held. */
static bool is_overtaken(struct catalog *catalog, const struct view_row *old)
{
    struct error gone;
    struct view_row *now =
        find(catalog, (struct identifier){old->namespace_name, old->name}, &gone);
    bool is_same =
        now && now->id == old->id && strcmp(now->metadata_location, old->metadata_location) == 0;
    free(now);
    return !is_same;
}

/* Sets `*again`, and fails, if another change came first. */
static bool commit(struct catalog *catalog, const struct view_row *old, const json_t *request,
                   struct view_file *out, bool *again, struct error *err)
{
    json_t *base = NULL, *next = NULL;
    bool ok = read_file(catalog, old->metadata_location, ERROR_CORRUPT, out, &base, err) &&
              view_metadata_commit(base, request, store_io(catalog->store), &next, err);
    bool is_written = false;
    if (ok && !json_equal(base, next)) {
        view_file_free(out);
        ok = is_written =
            write_file(catalog, old->own_folder, old->metadata_location, next, out, err);
    }
    struct view_row row = *old;
    row.metadata_location = out->location;
    pthread_mutex_lock(&catalog->naming);
    *again = is_overtaken(catalog, old);
    ok = ok && !*again && (!is_written || put(catalog, old, &row, next, err));
    pthread_mutex_unlock(&catalog->naming);
    struct error ignored;
    if (*again && is_written)
        (void)store_delete(catalog->store, out->location, &ignored);
    if (*again)
        view_file_free(out);
    json_decref(base);
    json_decref(next);
    return ok;
}

bool catalog_commit_view(struct catalog *catalog, struct identifier view, const json_t *request,
                         struct view_file *out, struct error *err)
{
    bool ok = false;
    for (bool again = true; again;) {
        struct view_row *entry = find(catalog, view, err);
        TRY(entry);
        ok = commit(catalog, entry, request, out, &again, err);
        free(entry);
    }
    return ok;
}

bool catalog_restate_view(struct catalog *catalog, struct identifier view, struct error *err)
{
    struct view_file file = {0};
    json_t *metadata = NULL;
    pthread_mutex_lock(&catalog->naming);
    struct view_row *entry = find(catalog, view, err);
    bool ok = entry &&
              read_file(catalog, entry->metadata_location, ERROR_CORRUPT, &file, &metadata, err) &&
              put(catalog, entry, entry, metadata, err);
    pthread_mutex_unlock(&catalog->naming);
    json_decref(metadata);
    view_file_free(&file);
    free(entry);
    return ok;
}

static bool move(struct catalog *catalog, const struct view_row *old, struct identifier to,
                 struct error *err)
{
    struct claimant claimant = {true, old->id, {old->namespace_name, old->name}};
    struct view_row row = *old;
    row.namespace_name = to.namespace_name;
    row.name = to.name;
    return clashes_check_identifier(catalog, to, claimant, err) &&
           put(catalog, old, &row, NULL, err);
}

static bool check_unused(struct catalog *catalog, struct identifier view, struct error *err)
{
    char name[NAME_BYTES];
    names_topic(view, name);
    return catalog_check_unused(catalog, name, err);
}

bool catalog_rename_view(struct catalog *catalog, struct identifier from, struct identifier to,
                         struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    struct view_row *entry = find(catalog, from, err);
    bool ok = entry && check_unused(catalog, from, err) && move(catalog, entry, to, err);
    pthread_mutex_unlock(&catalog->naming);
    if (ok)
        label_store_view(catalog, entry->own_folder, to, false);
    free(entry);
    return ok;
}

/* Also when the metadata is lost or damaged, and so might have asked for it. */
static bool keeps_files(struct catalog *catalog, const struct view_row *row, bool *out,
                        struct error *err)
{
    struct view_file file = {0};
    json_t *metadata = NULL;
    bool ok = read_file(catalog, row->metadata_location, ERROR_CORRUPT, &file, &metadata, err);
    *out = !ok || strcasecmp(view_metadata_property(metadata, "gc.enabled", "true"), "false") == 0;
    json_decref(metadata);
    view_file_free(&file);
    return ok || (err->code != ERROR_IO && err->code != ERROR_UNAVAILABLE);
}

static bool drop(struct catalog *catalog, const struct view_row *row, bool *again,
                 struct error *err)
{
    bool keeps = true;
    *again = false;
    TRY(keeps_files(catalog, row, &keeps, err));
    pthread_mutex_lock(&catalog->naming);
    *again = is_overtaken(catalog, row);
    pthread_mutex_lock(&catalog->writing);
    bool ok = !*again && catalog->metastore->drop_view(catalog->metastore, row->id, keeps, err);
    pthread_mutex_unlock(&catalog->writing);
    struct view_binding none;
    struct error ignored; /* What is left of its topic or its reads counts for nothing. */
    if (ok) {
        (void)view_topics_bind(catalog, row, NULL, &none, &ignored);
        (void)view_reads_put(catalog, row->id, NULL, &ignored);
        remember(catalog, row, NULL, (struct view_binding){0});
    }
    pthread_mutex_unlock(&catalog->naming);
    if (ok && !keeps)
        folders_sweep(catalog, row->own_folder);
    else if (ok)
        label_store_view(catalog, row->own_folder,
                         (struct identifier){row->namespace_name, row->name}, true);
    return ok;
}

bool catalog_drop_view(struct catalog *catalog, struct identifier view, struct error *err)
{
    bool ok = false;
    for (bool again = true; again;) {
        struct view_row *entry = find(catalog, view, err);
        TRY(entry);
        again = false;
        ok = check_unused(catalog, view, err) && drop(catalog, entry, &again, err);
        free(entry);
    }
    return ok;
}
