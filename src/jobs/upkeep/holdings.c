#include "jobs/upkeep/holdings.h"

#include <stdlib.h>

#include "iceberg/json.h"
#include "table/tombstones.h"

#define CHECKSUM_SUFFIX ".crc"

static bool is_forgiven(const struct holdings *holdings, const struct error *err)
{
    return holdings->forgives && (err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT ||
                                  err->code == ERROR_FORBIDDEN);
}

void holdings_add_file(struct holdings *holdings, const char *uri)
{
    if (uri)
        map_put(&holdings->files, bytes_of(uri), holdings);
}

bool holdings_add_list(struct holdings *holdings, const char *uri, struct error *err)
{
    if (!uri || !*uri)
        return holdings->forgives ||
               error_set(err, ERROR_UNSUPPORTED, "a snapshot has no manifest list");
    if (map_put(&holdings->lists, bytes_of(uri), holdings))
        return true;
    struct manifest_list list = {0};
    bool ok = manifest_list_read(holdings->store, uri, &list, err);
    for (size_t i = 0; i < list.count; i++) {
        if (!list.items[i].path || map_get(&holdings->manifests, bytes_of(list.items[i].path)))
            continue;
        struct manifest *copy = mem_alloc(sizeof *copy);
        *copy = list.items[i];
        copy->summary_count = 0;
        map_put(&holdings->manifests, bytes_of(copy->path), copy);
        copy->path =
            (const char *)holdings->manifests.entries[holdings->manifests.count - 1].key.data;
    }
    manifest_list_free(&list);
    return ok || is_forgiven(holdings, err);
}

static void add_named(struct holdings *holdings, const struct metadata *metadata, const char *array,
                      const char *member)
{
    const json_t *items = json_object_get(metadata_json(metadata), array);
    for (size_t i = 0; i < json_array_size(items); i++)
        holdings_add_file(holdings, json_text_at(json_array_get(items, i), member));
}

bool holdings_add_attachments(struct holdings *holdings, const struct metadata *metadata,
                              struct error *err)
{
    add_named(holdings, metadata, "statistics", "statistics-path");
    add_named(holdings, metadata, "partition-statistics", "statistics-path");
    struct object_list tombstones = {0};
    bool ok = tombstones_list_files(metadata, &tombstones, err);
    for (size_t i = 0; i < tombstones.count; i++)
        holdings_add_file(holdings, tombstones.items[i].uri);
    object_list_free(&tombstones);
    return ok;
}

bool holdings_add_table(struct holdings *holdings, const struct metadata *metadata,
                        struct error *err)
{
    holdings_add_file(holdings, metadata_file(metadata));
    add_named(holdings, metadata, "metadata-log", "metadata-file");
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++)
        TRY(holdings_add_list(holdings, metadata_snapshot_at(metadata, i).manifest_list, err));
    return holdings_add_attachments(holdings, metadata, err);
}

bool holdings_add_leased(struct holdings *leased, const struct upkeep *upkeep,
                         const struct metadata *metadata, struct error *err)
{
    const json_t *log = json_object_get(metadata_json(metadata), "metadata-log");
    int64_t replaced_ms = metadata_updated_ms(metadata);
    bool ok = true;
    for (size_t i = json_array_size(log);
         ok && i-- > 0 && replaced_ms + upkeep->lease_ms > upkeep->now_ms;) {
        const char *uri = json_text_at(json_array_get(log, i), "metadata-file");
        struct metadata *version = NULL;
        struct snapshot head;
        if (uri && !metadata_load(leased->store, uri, &version, err))
            ok = err->code == ERROR_NOT_FOUND || err->code == ERROR_FORBIDDEN;
        else if (uri && metadata_current_snapshot(version, &head))
            ok = holdings_add_list(leased, head.manifest_list, err);
        metadata_free(version);
        replaced_ms = json_integer_at(json_array_get(log, i), "timestamp-ms", 0);
    }
    return ok;
}

/* A catalog may keep its metadata files where tarn has no access, and so could delete none. */
static bool add_published(struct holdings *holdings, const struct upkeep *upkeep, const char *uri,
                          bool is_mirror, bool *is_known, struct error *err)
{
    struct metadata *version = NULL;
    if (!metadata_load(holdings->store, uri, &version, err)) {
        *is_known &= is_mirror && err->code == ERROR_FORBIDDEN;
        return err->code == ERROR_NOT_FOUND || err->code == ERROR_FORBIDDEN;
    }
    bool ok = holdings_add_table(holdings, version, err) &&
              (!is_mirror || holdings_add_leased(holdings, upkeep, version, err));
    metadata_free(version);
    return ok;
}

bool holdings_add_published(struct holdings *holdings, const struct upkeep *upkeep, bool *is_known,
                            struct error *err)
{
    *is_known = !json_is_false(json_object_get(upkeep->published, "is_known"));
    for (int is_mirror = 0; is_mirror <= 1; is_mirror++) {
        const json_t *uris = json_object_get(upkeep->published, is_mirror ? "mirrors" : "sources");
        for (size_t i = 0; *is_known && i < json_array_size(uris); i++)
            TRY(add_published(holdings, upkeep, json_string_value(json_array_get(uris, i)),
                              is_mirror, is_known, err));
    }
    return true;
}

void holdings_free(struct holdings *holdings)
{
    map_free(&holdings->files, NULL);
    map_free(&holdings->lists, NULL);
    map_free(&holdings->manifests, free);
}

/* ---- Garbage ---- */

struct scrap {
    struct scrap *namesake;
    size_t number;
    const char *uri;
};

/* Hadoop keeps the checksums of "a" in ".a.crc", which so shares its fate. */
static struct bytes last_name(const char *uri)
{
    const char *slash = strrchr(uri, '/');
    const char *name = slash ? slash + 1 : uri;
    size_t size = strlen(name);
    size_t stem_size = size - strlen(CHECKSUM_SUFFIX);
    if (*name == '.' && size > strlen("." CHECKSUM_SUFFIX) &&
        strcmp(name + stem_size, CHECKSUM_SUFFIX) == 0)
        return bytes_make(name + 1, stem_size - 1);
    return bytes_make(name, size);
}

bool garbage_is_possible(const struct upkeep *upkeep)
{
    char *location = store_own_uri(upkeep->site->store, metadata_location(upkeep->metadata));
    bool is_own = location && strcmp(location, upkeep->own_folder) == 0;
    free(location);
    return is_own;
}

void garbage_add(struct garbage *garbage, const char *uri)
{
    if (!store_is_under(garbage->upkeep->site->store, uri, garbage->upkeep->own_folder))
        return;
    const struct scrap *known = map_get(&garbage->by_name, last_name(uri));
    if (known && strcmp(known->uri, uri) == 0)
        return;
    struct scrap *scrap = arena_alloc(&garbage->arena, 1, sizeof *scrap);
    scrap->number = garbage->added_count++;
    scrap->uri = arena_strdup(&garbage->arena, uri);
    scrap->namesake = map_put(&garbage->by_name, last_name(uri), scrap);
}

static void spare(struct garbage *garbage, const char *uri)
{
    map_remove(&garbage->by_name, last_name(uri));
}

struct walk {
    struct garbage *garbage;
    void (*take)(struct garbage *garbage, const char *uri);
};

static bool take_entry(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    const struct walk *walk = context;
    walk->take(walk->garbage, entry->file.path);
    return true;
}

/* Only paths are wanted, so a spec that the table has lost, or that tarn does not know, is no harm.
 */
static bool take_entries(struct walk *walk, const struct holdings *holdings,
                         const struct manifest *manifest, struct error *err)
{
    struct partition_spec spec = {.id = manifest->spec_id};
    return manifest_skim(holdings->store, manifest, &spec, &(struct stats_choice){0}, take_entry,
                         walk, err) ||
           is_forgiven(holdings, err);
}

static void take_keys(const struct walk *walk, const struct map *uris)
{
    for (size_t i = 0; i < uris->count; i++)
        walk->take(walk->garbage, (const char *)uris->entries[i].key.data);
}

bool garbage_add_holdings(struct garbage *garbage, const struct holdings *gone,
                          const struct holdings *kept, struct error *err)
{
    struct walk walk = {garbage, garbage_add};
    for (size_t i = 0; i < gone->manifests.count; i++) {
        const struct map_entry *at = &gone->manifests.entries[i];
        TRY(map_get(&kept->manifests, at->key) || take_entries(&walk, gone, at->value, err));
    }
    take_keys(&walk, &gone->files);
    take_keys(&walk, &gone->manifests);
    take_keys(&walk, &gone->lists);
    return true;
}

bool garbage_spare(struct garbage *garbage, const struct holdings *holdings, struct error *err)
{
    struct walk walk = {garbage, spare};
    take_keys(&walk, &holdings->files);
    take_keys(&walk, &holdings->manifests);
    take_keys(&walk, &holdings->lists);
    for (size_t i = 0; i < holdings->manifests.count && garbage->by_name.count > 0; i++)
        TRY(take_entries(&walk, holdings, holdings->manifests.entries[i].value, err));
    return true;
}

void garbage_list(const struct garbage *garbage, struct object_list *out)
{
    const char **uris = mem_zalloc(garbage->added_count, sizeof *uris);
    for (size_t i = 0; i < garbage->by_name.count; i++)
        for (const struct scrap *at = garbage->by_name.entries[i].value; at; at = at->namesake)
            uris[at->number] = at->uri;
    for (size_t i = 0; i < garbage->added_count; i++)
        if (uris[i])
            object_list_add(out, uris[i], 0);
    free(uris);
}

void garbage_free(struct garbage *garbage)
{
    map_free(&garbage->by_name, NULL);
    arena_free(&garbage->arena);
}
