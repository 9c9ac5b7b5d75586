#include "jobs/move/mover.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "catalog/label.h"
#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "iceberg/metadata_text.h"
#include "iceberg/puffin.h"
#include "journal/offload.h"
#include "table/rewrite.h"
#include "table/tombstones.h"

/* The rewriting of one file. */
struct visit {
    struct relocator relocator;
    struct mover *mover;
    const char *folder;      /* the table's, under the old root */
    int64_t adopted_through; /* the former owner's last sequence number, or -1 */
    bool forgives;           /* that a file is missing */
    bool only_renames;       /* what it names has been moved, or has expired */
};

static bool follow(struct relocator *relocator, const struct reference *reference,
                   struct relocated *out, struct error *err);

static struct visit begin_visit(struct mover *mover, const char *folder)
{
    return (struct visit){
        .relocator.follow = follow, .mover = mover, .folder = folder, .adopted_through = -1};
}

/* NULL if it is not under the old root. */
static const char *rename_own(struct mover *mover, const char *uri)
{
    char *own = store_own_uri(mover->ferry.from, uri);
    const char *renamed = own ? arena_printf(&mover->arena, "%s%s", store_root(mover->ferry.to),
                                             own + strlen(store_root(mover->ferry.from)))
                              : NULL;
    free(own);
    return renamed;
}

const char *mover_rename(struct mover *mover, const char *uri)
{
    const char *renamed = rename_own(mover, uri);
    return renamed ? renamed : uri;
}

/* Under the new root, tarn would take another's file for its own. */
static bool leave(struct mover *mover, const char *uri, struct error *err)
{
    char *own = store_own_uri(mover->ferry.to, uri);
    bool is_outside = !own;
    free(own);
    mover->has_outer = true;
    if (is_outside)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is not tarn's file, but lies in the destination", uri);
    return error_hint(err, "Choose a place that holds no table of storage.roots.");
}

/* A file of others that names a moved one must stay as it is, so its table gets a copy. */
static const char *name_copy(const struct visit *visit, const char *uri)
{
    const char *slash = strrchr(uri, '/');
    return arena_printf(&visit->mover->arena, "%s/metadata/moved-%016" PRIx64 "%s",
                        mover_rename(visit->mover, visit->folder),
                        (uint64_t)XXH3_64bits(uri, strlen(uri)), slash ? slash : "");
}

static bool relocate_tombstones(struct relocator *relocator, json_t *metadata, struct error *err)
{
    json_t *snapshots = json_object_get(metadata, "snapshots");
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        json_t *summary = json_object_get(json_array_get(snapshots, i), "summary");
        TRY(relocate_member(relocator, summary, SUMMARY_TOMBSTONES, REFERENCE_PLAIN, err));
        TRY(relocate_member(relocator, summary, SUMMARY_REWRITE, REFERENCE_NAME, err));
    }
    const char *name;
    json_t *gap;
    json_object_foreach(json_object_get(json_object_get(metadata, MEMBER_TOMBSTONES), "gaps"), name,
                        gap) {
        json_t *files = json_object_get(gap, "files");
        for (size_t i = 0; i < json_array_size(files); i++)
            TRY(relocate_member(relocator, json_array_get(files, i), "uri", REFERENCE_PLAIN, err));
    }
    return true;
}

static bool rewrite_metadata(struct visit *visit, const char *uri, struct bytes text,
                             struct buffer *out, struct error *err)
{
    json_t *metadata = json_loadb(text.size ? (const char *)text.data : "", text.size, 0, NULL);
    visit->adopted_through =
        json_integer_at(json_object_get(metadata, MEMBER_ADOPTED), "last-sequence-number", -1);
    bool ok = (json_is_object(metadata) || error_set(err, ERROR_CORRUPT, "it is not JSON")) &&
              relocate_tombstones(&visit->relocator, metadata, err) &&
              relocate_properties(
                  &visit->relocator,
                  json_object_get(json_object_get(metadata, MEMBER_LABEL), "settings"), err) &&
              relocate_metadata(&visit->relocator, metadata, err);
    if (ok) {
        json_format(metadata, out);
        metadata_seal(out);
    }
    json_decref(metadata);
    /* Engines go by the name. */
    if (ok && (strstr(uri, ".gz.metadata.json") || strstr(uri, ".metadata.json.gz"))) {
        struct buffer plain = *out;
        *out = (struct buffer){0};
        metadata_compress(buffer_bytes(&plain), out);
        buffer_free(&plain);
    }
    return ok;
}

static bool rewrite(struct visit *visit, const struct reference *reference, struct buffer *file,
                    struct buffer *out, struct error *err)
{
    struct store *store = visit->mover->ferry.from;
    struct relocator *relocator = &visit->relocator;
    if (reference->kind == REFERENCE_VERSION || reference->kind == REFERENCE_METADATA)
        return metadata_read_text(store, reference->uri, file, err) &&
               rewrite_metadata(visit, reference->uri, buffer_bytes(file), out, err);
    TRY(store_get(store, reference->uri, PUFFIN_BYTES_MAX, file, err));
    if (reference->kind == REFERENCE_LIST)
        return relocate_manifest_list(relocator, buffer_bytes(file), out, err);
    if (reference->kind == REFERENCE_MANIFEST)
        return relocate_manifest(relocator, buffer_bytes(file), out, err);
    if (reference->kind == REFERENCE_VECTORS)
        return relocate_vectors(relocator, buffer_bytes(file), out, err);
    return positions_relocate(&visit->mover->positions, relocator, buffer_bytes(file), out, err);
}

/* `out->uri` is the new name already, if the file is under the old root. One that is at the
 * destination is written again: it may be a plain copy that somebody made. */
static bool move_naming(const struct visit *parent, const struct reference *reference,
                        struct relocated *out, struct error *err)
{
    struct ferry *ferry = &parent->mover->ferry;
    struct visit visit = *parent;
    visit.relocator = (struct relocator){.follow = follow};
    visit.only_renames = reference->kind == REFERENCE_VERSION;
    struct buffer old = {0};
    struct buffer new = {0};
    bool ok = rewrite(&visit, reference, &old, &new, err);
    if (ok && !out->uri && visit.relocator.has_changed)
        out->uri = name_copy(parent, reference->uri);
    if (ok && out->uri) {
        out->size_bytes = (int64_t) new.size;
        out->growth_bytes = visit.relocator.growth_bytes;
        ok = ferry_put(ferry, out->uri, buffer_bytes(&new), err);
    }
    buffer_free(&old);
    buffer_free(&new);
    return ok;
}

static bool move_file(const struct visit *visit, const struct reference *reference,
                      struct relocated *out, struct error *err)
{
    if (reference->kind == REFERENCE_PLAIN)
        return !out->uri || ferry_copy(&visit->mover->ferry, reference->uri, out->uri, err);
    /* What a former owner wrote cannot name a file of tarn's. */
    if (!out->uri && (reference->kind == REFERENCE_VERSION ||
                      reference->sequence_number <= visit->adopted_through))
        return true;
    return move_naming(visit, reference, out, err);
}

static bool is_forgiven(const struct visit *visit, const struct reference *reference,
                        const struct error *err)
{
    return err->code == ERROR_NOT_FOUND &&
           (visit->forgives || reference->kind == REFERENCE_VERSION);
}

static bool follow(struct relocator *relocator, const struct reference *reference,
                   struct relocated *out, struct error *err)
{
    const struct visit *visit = CONTAINER_OF(relocator, struct visit, relocator);
    struct mover *mover = visit->mover;
    const char *name = *store_name(reference->uri) ? store_name(reference->uri) : reference->uri;
    const struct relocated *known = map_get(&mover->done, bytes_of(name));
    if (known) {
        *out = *known;
        return true;
    }
    out->uri = rename_own(mover, reference->uri);
    TRY(out->uri || leave(mover, reference->uri, err));
    if (reference->kind == REFERENCE_NAME || visit->only_renames)
        return true;
    if (!move_file(visit, reference, out, err)) {
        if (err->code == ERROR_CORRUPT && !mover->has_named_damage)
            error_format_context(err, "\"%s\"", reference->uri);
        mover->has_named_damage |= err->code == ERROR_CORRUPT;
        return is_forgiven(visit, reference, err);
    }
    struct relocated *kept = arena_alloc(&mover->arena, 1, sizeof *kept);
    *kept = *out;
    map_put(&mover->done, bytes_of(name), kept);
    return true;
}

static bool move_metadata(struct visit *visit, const char **file, struct error *err)
{
    struct relocated moved;
    TRY(relocator_follow(&visit->relocator,
                         (struct reference){REFERENCE_METADATA, *file, INT64_MAX}, &moved, err));
    *file = moved.uri ? moved.uri : *file;
    return true;
}

static bool move_label(struct mover *mover, const char *folder, struct error *err)
{
    const char *uri = arena_printf(&mover->arena, "%s/" LABEL_NAME, folder);
    const char *renamed = rename_own(mover, uri);
    return !renamed || ferry_copy(&mover->ferry, uri, renamed, err) || err->code == ERROR_NOT_FOUND;
}

bool mover_move_table(struct mover *mover, const char *folder, const char **file, struct error *err)
{
    struct visit visit = begin_visit(mover, folder);
    return !**file || (*folder ? move_metadata(&visit, file, err) && move_label(mover, folder, err)
                               : leave(mover, *file, err));
}

static void note_object(void *context, const struct store_entry *entry)
{
    object_list_add(context, entry->uri, entry->size);
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(((const struct object *)a)->uri, ((const struct object *)b)->uri);
}

bool mover_move_kept(struct mover *mover, const char *folder, struct error *err)
{
    struct visit visit = begin_visit(mover, folder);
    struct object_list objects = {0};
    visit.forgives = true;
    bool ok = !rename_own(mover, folder) ||
              store_walk(mover->ferry.from, arena_printf(&mover->arena, "%s/metadata", folder),
                         note_object, &objects, err);
    /* The oldest first: a file that is first met in another's log brings no snapshots along. */
    if (objects.count > 0)
        qsort(objects.items, objects.count, sizeof *objects.items, compare_versions);
    for (size_t i = 0; ok && i < objects.count; i++) {
        const char *uri = objects.items[i].uri;
        const char *name = strrchr(uri, '/') + 1;
        ok = *name == '.' || !strstr(name, ".metadata.json") || move_metadata(&visit, &uri, err);
    }
    object_list_free(&objects);
    return ok && move_label(mover, folder, err);
}

bool mover_move_offloaded(struct mover *mover, struct error *err)
{
    struct store *from = mover->ferry.from;
    struct object_list objects = {0};
    bool ok = store_walk(from, arena_printf(&mover->arena, "%s/" OFFLOAD_AREA, store_root(from)),
                         note_object, &objects, err);
    for (size_t i = 0; ok && i < objects.count; i++) {
        const char *uri = objects.items[i].uri;
        ok = ferry_copy(&mover->ferry, uri, mover_rename(mover, uri), err);
    }
    object_list_free(&objects);
    return ok;
}

/* Takes over `json`, and puts its text in `*out` if a name in it has changed. */
static void keep_json(const struct visit *visit, json_t *json, const char **out)
{
    char *text = visit->relocator.has_changed ? json_dumps(json, JSON_COMPACT) : NULL;
    if (text)
        *out = arena_strdup(&visit->mover->arena, text);
    free(text);
    json_decref(json);
}

bool mover_move_settings(struct mover *mover, const char **settings, struct error *err)
{
    struct visit visit = begin_visit(mover, "");
    json_t *json = json_loads(*settings, 0, NULL);
    bool ok = relocate_properties(&visit.relocator, json, err);
    keep_json(&visit, json, settings);
    return ok;
}

bool mover_move_writer_state(struct mover *mover, const char **state, struct error *err)
{
    struct visit visit = begin_visit(mover, "");
    struct object_list objects = {0};
    json_t *json = json_loads(*state, 0, NULL);
    json_t *edit = json_object_get(json, "edit");
    const char *folder = json_text_at(edit, "folder");
    bool ok = !folder || store_walk(mover->ferry.from, folder, note_object, &objects, err);
    for (size_t i = 0; ok && i < objects.count; i++)
        ok = ferry_copy(&mover->ferry, objects.items[i].uri,
                        mover_rename(mover, objects.items[i].uri), err);
    ok = ok && relocate_member(&visit.relocator, edit, "folder", REFERENCE_NAME, err);
    keep_json(&visit, json, state);
    object_list_free(&objects);
    return ok;
}

void mover_free(struct mover *mover)
{
    ferry_free(&mover->ferry);
    positions_free(&mover->positions);
    map_free(&mover->done, NULL);
    arena_free(&mover->arena);
}
