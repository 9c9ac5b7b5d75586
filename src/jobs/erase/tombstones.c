/* Erasing from the files that keep the sequence values of deleted keys. */
#include "table/tombstones.h"

#include <stdlib.h>

#include "jobs/erase/erasing.h"
#include "table/file.h"

struct copying {
    struct judge *judge;
    struct places erased; /* by their numbers in the file */
    struct tombstones kept;
    int64_t count;
};

static void note_erased(void *erased, struct mark_of_record mark)
{
    places_add(erased, 0, mark.number);
}

static bool judge_one(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    (void)until_s;
    struct copying *copying = context;
    struct mark_of_record mark = {0, copying->count++};
    return row.size == 0 || judge_packed(copying->judge, row, mark, err);
}

static bool copy_one(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    (void)err;
    struct copying *copying = context;
    if (!places_has(&copying->erased, 0, copying->count++))
        tombstones_add(&copying->kept, until_s, row);
    return true;
}

static bool write_copy(struct copying *copying, struct store *store, const char *from,
                       const char *to, struct error *err)
{
    copying->count = 0;
    TRY(tombstones_read_file(store, from, 0, copy_one, copying, err));
    /* A file needs a block, and readers pass over one that has long been forgotten. */
    if (copying->kept.block.size == 0)
        tombstones_add(&copying->kept, 0, bytes_of(""));
    return tombstones_flush(&copying->kept, store, err) &&
           store_publish(store, &copying->kept.upload, &to, 1, STORE_DURABLE, err);
}

/* Gives the file's own URI if it has none of the keys. */
static bool copy_file(struct erasing *erasing, const struct metadata *metadata, const char *uri,
                      char **out, struct error *err)
{
    struct store *store = erasing->site->store;
    struct copying copying = {.judge = &erasing->judge};
    struct arena arena = {0};
    copying.judge->found = note_erased;
    copying.judge->context = &copying.erased;
    bool ok = (tombstones_read_file(store, uri, 0, judge_one, &copying, err) ||
               err->code == ERROR_NOT_FOUND) &&
              judge_finish(copying.judge, err);
    const char *copy = uri;
    if (ok && copying.erased.count > 0) {
        copy =
            file_make_uri(store, arena_printf(&arena, "%s/metadata", metadata_location(metadata)),
                          "tombstones", &arena);
        ok = write_copy(&copying, store, uri, copy, err);
        findings_add_replaced(&erasing->findings, uri);
    }
    *out = mem_strdup(copy);
    copying.judge->context = NULL;
    tombstones_free(&copying.kept);
    places_free(&copying.erased);
    arena_free(&arena);
    return ok;
}

static void rename_files(json_t *json, const struct map *copies, bool *has_changed)
{
    const char *copy =
        json_is_string(json) ? map_get(copies, bytes_of(json_string_value(json))) : NULL;
    if (copy && strcmp(copy, json_string_value(json)) != 0) {
        json_string_set(json, copy);
        *has_changed = true;
    }
    for (size_t i = 0; i < json_array_size(json); i++)
        rename_files(json_array_get(json, i), copies, has_changed);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at))
        rename_files(json_object_iter_value(at), copies, has_changed);
}

bool erase_tombstones(struct erasing *erasing, const struct metadata *metadata, struct map *copies,
                      json_t *json, bool *has_changed, struct error *err)
{
    struct object_list files = {0};
    bool ok = tombstones_list_files(metadata, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        char *copy = NULL;
        if (map_get(copies, bytes_of(files.items[i].uri)))
            continue;
        ok = copy_file(erasing, metadata, files.items[i].uri, &copy, err);
        map_put(copies, bytes_of(files.items[i].uri), copy);
    }
    object_list_free(&files);
    rename_files(json, copies, has_changed);
    return ok;
}
