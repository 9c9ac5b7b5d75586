#include "jobs/backup/relic.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/wire.h"
#include "catalog/label.h"
#include "catalog/reflect.h"
#include "iceberg/json.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata_text.h"
#include "iceberg/view_metadata.h"

/* A commit that began before a rename may end after it. One this much later did not, and so the
 * label of a later change was never stored. */
enum { COMMIT_MS_MAX = 60000 };

struct search {
    struct store *store;
    struct arena *arena;
    struct relic *relic;
    bool is_view;
    json_t *stored; /* the label in its own file, or NULL */
    struct object_list names;
    struct metadata *metadata; /* of the best file so far */
    int64_t written_ms;
};

static void note_name(void *names, const char *name, bool is_folder)
{
    if (!is_folder && *name != '.' && strstr(name, ".metadata.json"))
        object_list_add(names, name, 0);
}

static unsigned long number_of(const char *file)
{
    const char *slash = strrchr(file, '/');
    return strtoul(slash ? slash + 1 : file, NULL, 10);
}

static int newest_first(const void *a, const void *b)
{
    return strverscmp(((const struct object *)b)->uri, ((const struct object *)a)->uri);
}

static bool check_version(const json_t *label, struct error *err)
{
    if (json_integer_at(label, "version", 0) <= LABEL_VERSION)
        return true;
    error_set(err, ERROR_UNSUPPORTED, "its label is of a newer format");
    return error_hint(err, "Use the newer tarn that wrote it.");
}

static bool read_stored(struct search *search, struct error *err)
{
    struct buffer text = {0};
    const char *uri = arena_printf(search->arena, "%s/" LABEL_NAME, search->relic->folder);
    bool is_read = store_get(search->store, uri, METADATA_BYTES_MAX, &text, err);
    search->stored = is_read ? json_loadb(buffer_string(&text), text.size, 0, NULL) : NULL;
    buffer_free(&text);
    return is_read ? check_version(search->stored, err) : err->code == ERROR_NOT_FOUND;
}

static const json_t *label_of(const struct metadata *metadata)
{
    return json_object_get(metadata_json(metadata), MEMBER_LABEL);
}

static bool is_same_topic(const json_t *a, const json_t *b)
{
    return json_equal(json_object_get(a, "uuid"), json_object_get(b, "uuid"));
}

/* ERROR_CONFLICT if it was never the table's current one. */
static bool check_committed(const struct search *search, const struct metadata *metadata,
                            const char *name, struct error *err)
{
    const json_t *label = label_of(metadata);
    const json_t *log = json_object_get(metadata_json(metadata), "metadata-log");
    const char *parent =
        json_text_at(json_array_get(log, json_array_size(log) - 1), "metadata-file");
    const char *named = json_text_at(search->stored, "metadata-file");
    if (named && strcmp(name, named) == 0)
        return true;
    if (named && !is_same_topic(label, search->stored))
        return error_set(err, ERROR_CONFLICT, "it is from before the table was registered");
    return !label || !parent || number_of(parent) + 1 == number_of(name) ||
           error_set(err, ERROR_CONFLICT, "it does not follow the file before it");
}

static bool check_whole(const struct search *search, const struct metadata *metadata,
                        struct error *err)
{
    struct snapshot head;
    uint64_t size = 0;
    return check_version(label_of(metadata), err) &&
           (!metadata_current_snapshot(metadata, &head) ||
            store_size(search->store, head.manifest_list, &size, err));
}

/* Of two files with one number, the first did not commit, or there would be no second. */
static bool try_table(struct search *search, const char *uri, const char *name, struct error *err)
{
    struct metadata *metadata = NULL;
    bool ok = metadata_load(search->store, uri, &metadata, err) &&
              check_committed(search, metadata, name, err) && check_whole(search, metadata, err);
    if (ok && (!search->metadata || metadata_updated_ms(metadata) > search->written_ms)) {
        metadata_free(search->metadata);
        search->metadata = metadata;
        search->written_ms = metadata_updated_ms(metadata);
        search->relic->file = uri;
        search->relic->location = arena_strdup(search->arena, metadata_location(metadata));
        return true;
    }
    metadata_free(metadata);
    return ok;
}

static bool try_view(struct search *search, const char *uri, struct error *err)
{
    struct buffer text = {0};
    json_t *view = NULL;
    bool ok = metadata_read_text(search->store, uri, &text, err) &&
              view_metadata_parse(buffer_bytes(&text), &view, err);
    if (ok) {
        search->relic->file = uri;
        search->relic->location = arena_strdup(search->arena, view_metadata_location(view));
    }
    json_decref(view);
    buffer_free(&text);
    return ok;
}

static bool is_about_file(const struct error *err)
{
    return err->code == ERROR_NOT_FOUND || err->code == ERROR_CORRUPT ||
           err->code == ERROR_INVALID || err->code == ERROR_CONFLICT;
}

static bool choose_file(struct search *search, struct error *err)
{
    struct relic *relic = search->relic;
    struct object_list *names = &search->names;
    const char *folder = arena_printf(search->arena, "%s/metadata", relic->folder);
    TRY(store_list(search->store, folder, note_name, names, err));
    if (names->count == 0)
        return error_set(err, ERROR_NOT_FOUND, "it has no metadata file");
    qsort(names->items, names->count, sizeof *names->items, newest_first);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i].uri;
        const char *uri = arena_printf(search->arena, "%s/%s", folder, name);
        if (relic->file && number_of(name) != number_of(relic->file))
            break;
        if (search->is_view ? try_view(search, uri, err) : try_table(search, uri, name, err))
            continue;
        TRY(is_about_file(err));
        if (!relic->passed_over)
            relic->passed_over = arena_printf(search->arena, "%s: %s", name, err->message);
    }
    return relic->file ||
           error_set(err, ERROR_CORRUPT, "no metadata file is whole: %s", relic->passed_over);
}

/* ---- For files that have no label ---- */

struct highest {
    int32_t field_ids[2]; /* the partition's and the offset's */
    int64_t values[2];
};

static bool note_bounds(void *context, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct highest *highest = context;
    for (size_t i = 0; i < ARRAY_COUNT(highest->values); i++) {
        const struct column_stats *stats = data_file_stats(&entry->file, highest->field_ids[i]);
        struct bytes upper = stats ? stats->upper : (struct bytes){0};
        if (upper.size == 4 || upper.size == 8)
            highest->values[i] =
                MAX(highest->values[i], upper.size == 4 ? (int32_t)load_le32(upper.data)
                                                        : (int64_t)load_le64(upper.data));
    }
    return true;
}

/* Manifests know only the highest of all partitions, so each goes on from that. */
static bool guess_offsets(struct search *search, json_t *label, struct error *err)
{
    const struct schema *schema = metadata_schema(search->metadata);
    const struct field *partition = schema_find_path(schema, COLUMN_KAFKA ".partition");
    const struct field *offset = schema_find_path(schema, COLUMN_KAFKA ".offset");
    struct snapshot head;
    if (!partition || !offset || !metadata_current_snapshot(search->metadata, &head))
        return true;
    struct highest highest = {{partition->id, offset->id}, {0, -1}};
    struct stats_choice choice = {highest.field_ids, ARRAY_COUNT(highest.field_ids)};
    struct manifest_list list = {0};
    bool ok = manifest_list_read(search->store, head.manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = manifest_skim(search->store, &list.items[i],
                           &(struct partition_spec){.id = list.items[i].spec_id}, &choice,
                           note_bounds, &highest, err);
    manifest_list_free(&list);
    int64_t count = MAX(json_integer_at(label, "partitions", 1),
                        MIN(highest.values[0], TOPIC_PARTITIONS_MAX - 1) + 1);
    json_t *offsets = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(offsets, json_integer(MIN(highest.values[1], INT64_MAX / 2) + 1));
    json_set_integer(label, "partitions", count);
    json_object_set_new(label, "offsets", offsets);
    return ok;
}

static void read_position(const struct metadata *metadata, json_t *label)
{
    for (size_t i = 0; i < metadata_snapshot_count(metadata); i++) {
        struct snapshot snapshot = metadata_snapshot_at(metadata, i);
        int64_t position = snapshot_count(&snapshot, "tarn.position");
        int64_t open_since = snapshot_count(&snapshot, "tarn.open-since");
        if (position < json_integer_at(label, "position", 0))
            continue;
        json_set_integer(label, "position", position);
        json_object_del(label, "writer-state");
        if (open_since > 0)
            json_object_set_new(
                label, "writer-state",
                json_pack("{s:i, s:I}", "version", 1, "open_since", (json_int_t)open_since));
    }
}

static bool make_label(struct search *search, struct error *err)
{
    struct relic *relic = search->relic;
    char *namespace_name = arena_strdup(search->arena, relic->folder);
    char *table = strrchr(namespace_name, '/');
    *table++ = '\0';
    *strrchr(table, '-') = '\0';
    namespace_name = strrchr(namespace_name, '/') + 1;
    const char *name = strcmp(namespace_name, "default") == 0
                           ? table
                           : arena_printf(search->arena, "%s.%s", namespace_name, table);
    relic->label =
        json_pack("{s:I, s:s, s:s, s:s, s:i}", "id", (json_int_t)relic->folder_id, "name", name,
                  "namespace", namespace_name, "table", table, "partitions", 1);
    if (!relic->label)
        return error_set(err, ERROR_CORRUPT, "its name is not UTF-8");
    if (search->is_view)
        return true;
    json_t *settings = NULL;
    read_position(search->metadata, relic->label);
    TRY(reflect_new_table(NULL, search->metadata, &settings, err));
    json_object_set_new(relic->label, "settings", settings);
    return true;
}

/* ---- Together ---- */

static void take_names(json_t *label, const json_t *stored)
{
    static const char *const members[] = {"name", "namespace", "table"};
    for (size_t i = 0; i < ARRAY_COUNT(members); i++)
        if (json_is_string(json_object_get(stored, members[i])))
            json_object_set(label, members[i], json_object_get(stored, members[i]));
    json_set_integer(
        label, "partitions",
        MAX(json_integer_at(label, "partitions", 1), json_integer_at(stored, "partitions", 1)));
}

static bool settle_label(struct search *search, struct error *err)
{
    struct relic *relic = search->relic;
    const json_t *stored = search->stored;
    const json_t *inner = search->is_view ? NULL : label_of(search->metadata);
    if (inner && (!stored || is_same_topic(inner, stored)))
        relic->label = json_deep_copy(inner);
    else if (stored && !search->is_view)
        relic->label = json_deep_copy(stored);
    else
        TRY(make_label(search, err));
    if (stored && search->written_ms - COMMIT_MS_MAX < json_integer_at(stored, "ms", 0)) {
        take_names(relic->label, stored);
        relic->is_dropped = json_is_true(json_object_get(stored, "dropped"));
    }
    return search->is_view || json_object_get(relic->label, "offsets") ||
           guess_offsets(search, relic->label, err);
}

bool relic_find(struct store *store, const char *folder, bool is_view, struct arena *arena,
                struct relic *out, struct error *err)
{
    const char *dash = strrchr(strrchr(folder, '/'), '-');
    *out = (struct relic){.folder = folder, .folder_id = dash ? strtoull(dash + 1, NULL, 10) : 0};
    if (out->folder_id == 0)
        return error_set(err, ERROR_NOT_FOUND, "tarn did not make it");
    struct search search = {.store = store, .arena = arena, .relic = out, .is_view = is_view};
    bool ok = read_stored(&search, err) && choose_file(&search, err) && settle_label(&search, err);
    object_list_free(&search.names);
    metadata_free(search.metadata);
    json_decref(search.stored);
    return ok;
}
