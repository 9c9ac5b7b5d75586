/* The marker that keeps a second node off a root. Two nodes would give their tables the same
 * folders, and each would delete the other's files as orphans. docs/formats.md has its format.
 *
 * A copy of a data folder has the same cluster id, so the marker names the folder too. */
#include <jansson.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/memory.h"
#include "storage/internal.h"

enum { MARKER_VERSION = 1, MARKER_BYTES_MAX = 64 << 10 };

const char *const store_areas[] = {"tables", "views", "differences", "live", "offloaded", NULL};

void store_set_owner(struct store *store, const char *cluster_id, const char *data_folder)
{
    store->cluster_id = mem_strdup(cluster_id);
    store->data_folder = mem_strdup(data_folder);
}

/* "USE CLUSTER_ID DATA_FOLDER" */
const char *store_format_claim(const struct store *store, struct arena *arena)
{
    if (!store->cluster_id || store->is_claimed)
        return "";
    return arena_printf(arena, "%d %s %s", (int)store->use, store->cluster_id, store->data_folder);
}

void store_take_claim(struct store *store, const char *text)
{
    const char *id = strchr(text, ' ');
    const char *folder = id ? strchr(++id, ' ') : NULL;
    if (!folder)
        return;
    store->use = (enum store_use)(*text - '0');
    store->cluster_id = mem_copy(id, (size_t)(folder - id));
    store->data_folder = mem_strdup(folder + 1);
}

/* Never through a cache. */
static bool read_marker(struct store *store, const char *name, struct buffer *out,
                        struct error *err)
{
    return name_is_remote(name) ? store->s3->get(store->s3, name, MARKER_BYTES_MAX, out, err)
                                : io_read_file(store->io, name, MARKER_BYTES_MAX, out, err);
}

static bool create_file(struct store *store, const char *path, struct bytes text, struct error *err)
{
    struct upload *upload = upload_new(store);
    bool ok = upload_append(upload, text, err) && upload_seal(upload, STORE_DURABLE, err) &&
              local_place(upload, path, err) && io_sync_parent(store->io, path, err);
    upload_free(upload);
    return ok;
}

static void note_used(void *context, const char *name, bool is_folder)
{
    (void)name;
    (void)is_folder;
    *(bool *)context = true;
}

/* Gives the first of tarn's folders that has something in it, or NULL. */
static bool find_used_area(struct store *store, const char **out, struct error *err)
{
    bool is_used = false;
    for (const char *const *area = store_areas; !is_used && *area; area++) {
        char *uri = mem_printf("%s/%s", store->root, *area);
        bool ok = store_list(store, uri, note_used, &is_used, err);
        free(uri);
        TRY(ok);
        *out = is_used ? *area : NULL;
    }
    return true;
}

/* tarn would take others' files for its own, and delete them. And a place that lacks its own is
 * another place of the same name, where commits would go on from cached metadata. */
static bool check_unmarked(struct store *store, struct error *err)
{
    const char *area = NULL;
    TRY(store->use == STORE_MAYBE_USED || find_used_area(store, &area, err));
    if (store->use == STORE_UNUSED && area) {
        error_set(err, ERROR_CONFLICT, "\"%s/%s\" has files that are not this node's", store->root,
                  area);
        return error_hint(
            err, "Give --storage a new prefix or folder. `tarn adopt` takes over existing tables.");
    }
    if (store->use == STORE_USED && !area) {
        error_set(err, ERROR_CONFLICT, "\"%s\" has none of this node's tables", store->root);
        return error_hint(err, "Check that %s, or restore the files.",
                          store_is_remote(store->root)
                              ? "the endpoint is the store that they were written to"
                              : "the folder is mounted");
    }
    return true;
}

static bool create_marker(struct store *store, const char *name, struct error *err)
{
    struct buffer text = {0};
    buffer_printf(&text, "{\"version\": %d, \"cluster-id\": ", MARKER_VERSION);
    buffer_json_string(&text, bytes_of(store->cluster_id));
    buffer_text(&text, ", \"data-folder\": ");
    buffer_json_string(&text, bytes_of(store->data_folder));
    buffer_text(&text, "}\n");
    bool ok = name_is_remote(name) ? store->s3->create(store->s3, name, buffer_bytes(&text), err)
                                   : create_file(store, name, buffer_bytes(&text), err);
    buffer_free(&text);
    return ok;
}

static bool check_marker(const struct store *store, json_t *marker, struct error *err)
{
    int version = 0;
    const char *cluster_id = NULL;
    const char *folder = NULL;
    if (json_unpack(marker, "{s:i, s:s, s:s}", "version", &version, "cluster-id", &cluster_id,
                    "data-folder", &folder) != 0 ||
        version != MARKER_VERSION) {
        error_set(err, ERROR_CONFLICT, "\"%s/" STORE_MARKER "\" is damaged, or from a newer tarn",
                  store->root);
        return error_hint(err, "If no other node keeps its tables there, delete it.");
    }
    if (strcmp(cluster_id, store->cluster_id) != 0) {
        error_set(err, ERROR_CONFLICT, "\"%s\" belongs to another node, with its data in \"%s\"",
                  store->root, folder);
        return error_hint(err, "Give --storage a place of its own. Two nodes would delete each "
                               "other's files.");
    }
    if (strcmp(folder, store->data_folder) == 0)
        return true;
    error_set(err, ERROR_CONFLICT,
              "\"%s\" belongs to the data folder \"%s\", from which this one was moved or copied",
              store->root, folder);
    return error_hint(err, "If no node will run on that one again, delete " STORE_MARKER
                           " from the storage, and start this one again.");
}

static bool examine(struct store *store, bool marks, struct error *err)
{
    if (!store->is_apart || !store->cluster_id || store->is_claimed)
        return true;
    char *name = mem_printf("%s/" STORE_MARKER, store_name(store->root));
    struct buffer text = {0};
    bool ok = read_marker(store, name, &text, err);
    if (!ok && err->code == ERROR_NOT_FOUND && !marks) {
        buffer_free(&text);
        free(name);
        return check_unmarked(store, err);
    }
    if (!ok && err->code == ERROR_NOT_FOUND) {
        struct error failure;
        bool is_made = check_unmarked(store, &failure) && create_marker(store, name, &failure);
        /* Another thread or node may have come first. */
        ok = (is_made || failure.code == ERROR_CONFLICT) && read_marker(store, name, &text, err);
        if (!ok && !is_made)
            *err = failure;
    }
    json_t *marker = ok ? json_loads(buffer_string(&text), 0, NULL) : NULL;
    ok = ok && check_marker(store, marker, err);
    json_decref(marker);
    buffer_free(&text);
    free(name);
    if (ok)
        store->is_claimed = true;
    return ok;
}

bool store_claim(struct store *store, struct error *err)
{
    return examine(store, true, err);
}

bool store_check_claim(struct store *store, struct error *err)
{
    return examine(store, false, err);
}

bool claim_admit(struct store *store, const char *uri, const char **name, struct error *err)
{
    TRY(upload_check_writable(store, err) && roots_admit(store, uri, name, err));
    if (!roots_is_own(store, *name) || store_claim(store, err))
        return true;
    if (err->code != ERROR_UNAVAILABLE) /* Other codes would seem to be about `uri`. */
        err->code = ERROR_IO;
    return false;
}
