/* What each view reads, kept apart from its metadata so that a drop need read no files.
 *
 * FACT "view-reads", named by the view's id: {"version": 1, "reads": [NAME]}. It is
 * stored before the view's row. One with no such row counts for nothing. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/views.h"
#include "iceberg/view_metadata.h"

#define FACT_KIND "view-reads"

enum { FACT_VERSION = 1 };

/* Takes `reads`, which may be NULL. */
static void remember(struct catalog *catalog, uint64_t id, json_t *reads)
{
    pthread_mutex_lock(&catalog->index);
    json_decref(reads ? map_put(&catalog->view_reads, MAP_KEY(id), reads)
                      : map_remove(&catalog->view_reads, MAP_KEY(id)));
    pthread_mutex_unlock(&catalog->index);
}

static bool load_one(void *catalog, const struct fact *fact, struct error *err)
{
    json_t *value = json_loads(fact->value, 0, NULL);
    bool ok = json_integer_value(json_object_get(value, "version")) == FACT_VERSION;
    if (ok)
        remember(catalog, strtoull(fact->name, NULL, 10),
                 json_incref(json_object_get(value, "reads")));
    json_decref(value);
    return ok || error_set(err, ERROR_CORRUPT, "what view %s reads is stored in an unknown form",
                           fact->name);
}

bool view_reads_load(struct catalog *catalog, struct error *err)
{
    return facts_list(catalog_facts(catalog), FACT_KIND, load_one, catalog, err);
}

bool view_reads_put(struct catalog *catalog, uint64_t view_id, const json_t *metadata,
                    struct error *err)
{
    const json_t *summary = json_object_get(view_metadata_version(metadata), "summary");
    const char *text = json_string_value(json_object_get(summary, VIEW_SUMMARY_READS));
    json_t *reads = text ? json_loads(text, 0, NULL) : NULL;
    if (!reads && !map_get(&catalog->view_reads, MAP_KEY(view_id)))
        return true;
    json_t *value = reads ? json_pack("{si sO}", "version", FACT_VERSION, "reads", reads) : NULL;
    char *stored = json_dumps(value, JSON_COMPACT);
    char *name = mem_printf("%" PRIu64, view_id);
    bool ok = facts_put(catalog_facts(catalog), &(struct fact){FACT_KIND, name, stored}, 1, err);
    if (ok)
        remember(catalog, view_id, json_incref(reads));
    free(name);
    free(stored);
    json_decref(value);
    json_decref(reads);
    return ok;
}

void view_reads_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->view_reads.count; i++)
        json_decref(catalog->view_reads.entries[i].value);
    map_free(&catalog->view_reads, NULL);
}

bool catalog_find_view(struct catalog *catalog, const char *name, struct flat_name *out)
{
    struct name_key key;
    TRY(strlen(name) < NAME_BYTES);
    pthread_mutex_lock(&catalog->index);
    const struct view_row *row = map_get(&catalog->views, names_flat_key(name, &key));
    if (row) {
        snprintf(out->namespace_name, sizeof out->namespace_name, "%s", row->namespace_name);
        snprintf(out->table, sizeof out->table, "%s", row->name);
    }
    pthread_mutex_unlock(&catalog->index);
    return row != NULL;
}

static json_t *command_name(const struct view_row *row)
{
    return strcmp(row->namespace_name, NAMESPACE_DEFAULT) == 0
               ? json_string(row->name)
               : json_sprintf("%s.%s", row->namespace_name, row->name);
}

static int compare_rows(const void *a, const void *b)
{
    const struct view_row *one = *(const struct view_row *const *)a;
    const struct view_row *other = *(const struct view_row *const *)b;
    int order = strcmp(one->namespace_name, other->namespace_name);
    return order ? order : strcmp(one->name, other->name);
}

json_t *catalog_list_views(struct catalog *catalog)
{
    const struct view_row **rows = NULL;
    size_t count = 0;
    json_t *views = json_array();
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->views.count; i++) {
        const struct view_row *row = catalog->views.entries[i].value;
        if (!strpbrk(row->namespace_name, "." NAMESPACE_SEPARATOR) && !strchr(row->name, '.'))
            *ARRAY_PUSH(rows, count) = row;
    }
    if (count > 0)
        qsort(rows, count, sizeof(struct view_row *), compare_rows);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            views, json_pack("{sI so ss ss so?}", "id", (json_int_t)rows[i]->id, "name",
                             command_name(rows[i]), "namespace", rows[i]->namespace_name, "view",
                             rows[i]->name, "reads",
                             json_deep_copy(map_get(&catalog->view_reads, MAP_KEY(rows[i]->id)))));
    pthread_mutex_unlock(&catalog->index);
    free(rows);
    return views;
}

static bool is_among(const json_t *reads, struct bytes wanted)
{
    struct name_key key;
    for (size_t i = 0; i < json_array_size(reads); i++) {
        const char *name = json_string_value(json_array_get(reads, i));
        if (name && bytes_equal(names_stem_key(name, &key), wanted))
            return true;
    }
    return false;
}

json_t *catalog_view_readers(struct catalog *catalog, const char *name)
{
    struct name_key key;
    struct bytes wanted = names_stem_key(name, &key);
    json_t *readers = json_array();
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->views.count; i++) {
        const struct view_row *row = catalog->views.entries[i].value;
        if (is_among(map_get(&catalog->view_reads, MAP_KEY(row->id)), wanted))
            json_array_append_new(readers, command_name(row));
    }
    pthread_mutex_unlock(&catalog->index);
    return readers;
}

bool view_reads_check(struct catalog *catalog, const char *name, struct error *err)
{
    json_t *readers = catalog_view_readers(catalog, name);
    size_t count = json_array_size(readers);
    if (count > 0) {
        error_format(err, ERROR_CONFLICT, "view \"%s\" reads \"%s\"%s",
                     json_string_value(json_array_get(readers, 0)), name,
                     count > 1 ? ", and so do others" : "");
        error_format_hint(err,
                          "Drop or replace the view first. `tarn tables` shows what each reads.");
    }
    json_decref(readers);
    return count == 0;
}
