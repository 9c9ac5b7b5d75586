#include "table/commit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "catalog/label.h"
#include "iceberg/append.h"
#include "iceberg/sort_order.h"
#include "table/edit.h"
#include "table/stamp.h"
#include "table/tables.h"

/* What one attempt makes. */
struct attempt {
    const struct commit *commit;
    struct metadata *metadata;
    struct ledger *ledger; /* of the new snapshot, if it is a keyed table's */
    int64_t now_ms;
    struct object_list written;
    struct object_list obsolete;
    bool may_be_applied;
    struct arena arena;
};

void commit_read_mishaps(const struct topic *topic, struct mishaps *out)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    mishaps_add_json(out, state);
    json_decref(state);
}

struct stream_progress commit_read_progress(const struct topic *topic)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    json_int_t open_since = json_integer_value(json_object_get(state, "open_since"));
    json_decref(state);
    return (struct stream_progress){topic->position, {(uint64_t)open_since}};
}

static char *format_state(const struct commit *commit)
{
    struct mishaps total = {0};
    commit_read_mishaps(commit->topic, &total);
    mishaps_add(&total, commit->mishaps);
    json_t *state = json_pack("{s:i}", "version", WRITER_STATE_VERSION);
    mishaps_to_json(&total, state);
    watermark_store(commit->watermark, state);
    int64_t restatements = edit_count_restatements(commit->topic);
    if (restatements > 0)
        json_object_set_new(state, STATE_RESTATEMENTS, json_integer(restatements));
    if (commit->open_since.opaque)
        json_object_set_new(state, "open_since",
                            json_integer((json_int_t)commit->open_since.opaque));
    char *text = json_dumps(state, JSON_COMPACT);
    json_decref(state);
    mishaps_free(&total);
    return text;
}

void commit_bind_spec(const struct settings *settings, const struct schema *schema,
                      struct partition_spec *out, struct error *left_out)
{
    struct partition_terms terms = {0};
    if (partition_terms_parse(settings->partition_by, &terms, left_out) &&
        partition_terms_check(&terms, schema, left_out))
        left_out->code = ERROR_NONE;
    partition_spec_bind(&terms, schema, out);
    partition_terms_free(&terms);
}

static char *make_uri(struct attempt *attempt, const struct built_file *file)
{
    const struct commit *commit = attempt->commit;
    struct buffer folder = {0};
    buffer_printf(&folder, "%s/data", commit->topic->location);
    if (file->description.partition.size > 0) {
        buffer_byte(&folder, '/');
        partition_key_path(metadata_default_spec(attempt->metadata), file->description.partition,
                           &folder);
    }
    char *uri = file_make_uri(commit->store, buffer_string(&folder), "parquet", &attempt->arena);
    buffer_free(&folder);
    return uri;
}

/* The objects that a snapshot needs in the store. */
struct publication {
    struct upload **uploads;
    const char **uris;
    size_t count;
};

static void add_object(struct attempt *attempt, struct publication *publication,
                       struct upload *upload, const char *uri)
{
    publication->uploads[publication->count] = upload;
    publication->uris[publication->count++] = uri;
    object_list_add(&attempt->written, uri, upload_size(upload));
}

static void describe_deletes(struct attempt *attempt, struct publication *publication,
                             json_t *summary)
{
    const struct commit *commit = attempt->commit;
    const struct tombstones *tombstones = &commit->resolved->tombstones;
    json_object_set_new(summary, SUMMARY_ROWS,
                        json_sprintf("%" PRId64, commit->resolved->row_count));
    if (commit->resolved->truncated)
        json_object_set_new(summary, SUMMARY_TRUNCATED, json_string("true"));
    if (!tombstones->upload)
        return;
    char *uri = file_make_uri(commit->store,
                              arena_printf(&attempt->arena, "%s/metadata", commit->topic->location),
                              "tombstones", &attempt->arena);
    add_object(attempt, publication, tombstones->upload, uri);
    json_object_set_new(summary, SUMMARY_TOMBSTONES, json_string(uri));
    json_object_set_new(summary, SUMMARY_TOMBSTONES_UNTIL,
                        json_sprintf("%" PRIu32, tombstones->until_s));
}

static bool write_snapshot(struct attempt *attempt, const struct ledger_file *files, size_t count,
                           const json_t *summary, struct error *err)
{
    const struct commit *commit = attempt->commit;
    if (commit->keystore) {
        struct ledger_change change = {
            .store = commit->store, .bench = commit->bench, .files = files, .file_count = count};
        return ledger_commit(commit->keystore->ledger, &change, attempt->metadata, summary,
                             attempt->now_ms, &attempt->written, &attempt->ledger, err);
    }
    struct data_file *added = arena_alloc(&attempt->arena, count, sizeof *added);
    for (size_t i = 0; i < count; i++)
        added[i] = files[i].description;
    struct append append = {
        .files = added, .file_count = count, .summary = summary, .now_ms = attempt->now_ms};
    return append_commit(attempt->metadata, commit->store, &append, &attempt->written, err);
}

static bool add_snapshot(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    metadata_set_schema(attempt->metadata, build_schema(commit->build));
    int32_t spec_id = metadata_set_default_spec(attempt->metadata, build_spec(commit->build));

    size_t count = build_file_count(commit->build);
    struct ledger_file *files = arena_alloc(&attempt->arena, count, sizeof *files);
    struct publication publication = {
        .uploads = arena_alloc(&attempt->arena, count + 1, sizeof(struct upload *)),
        .uris = arena_alloc(&attempt->arena, count + 1, sizeof *publication.uris)};
    for (size_t i = 0; i < count; i++) {
        struct built_file file = build_file(commit->build, i);
        file.description.spec_id =
            file.partitioned ? spec_id
                             : metadata_add_spec(attempt->metadata, &(struct partition_spec){0});
        if (!file_is_all_deleted(&file.description, file.deleted)) {
            file.description.path = make_uri(attempt, &file);
            add_object(attempt, &publication, file.upload, file.description.path);
        }
        files[i] = (struct ledger_file){file.description, file.deleted};
    }
    json_t *summary =
        json_pack("{s:o}", "tarn.position", json_sprintf("%" PRIu64, commit->position.opaque));
    if (commit->open_since.opaque)
        json_object_set_new(summary, "tarn.open-since",
                            json_sprintf("%" PRIu64, commit->open_since.opaque));
    if (commit->changelog_end)
        json_object_set_new(summary, PROPERTY_CHANGELOG_OFFSET,
                            json_sprintf("%" PRId64, *commit->changelog_end));
    if (commit->keystore)
        describe_deletes(attempt, &publication, summary);
    store_gather(commit->store);
    bool ok = store_publish(commit->store, publication.uploads, publication.uris, publication.count,
                            STORE_DURABLE, err) &&
              write_snapshot(attempt, files, count, summary, err);
    json_decref(summary);
    return store_send_gathered(commit->store, ok, err);
}

static void apply_alter(struct attempt *attempt)
{
    const struct commit *commit = attempt->commit;
    const struct altered *altered = commit->altered;
    struct partition_spec spec;
    struct error left_out;
    commit_bind_spec(&altered->settings, altered->schema, &spec, &left_out);
    metadata_set_schema(attempt->metadata, altered->schema);
    metadata_set_default_spec(attempt->metadata, &spec);

    const json_t *defaults = catalog_node_defaults(commit->catalog);
    json_t *before = settings_properties(commit->topic->explicit_settings, defaults);
    json_t *after = settings_properties(altered->explicit_settings, defaults);
    const char *name;
    json_t *value;
    json_object_foreach(before, name, value)
        metadata_set_property(attempt->metadata, name, NULL);
    json_object_foreach(after, name, value)
        metadata_set_property(attempt->metadata, name, json_string_value(value));
    json_decref(before);
    json_decref(after);
}

/* Its columns may only just have been inferred. Another engine's order that tarn.sort-by cannot
 * spell stays. */
static void follow_sort_order(struct attempt *attempt)
{
    const struct commit *commit = attempt->commit;
    const char *before = commit->topic->settings.sort_by;
    const char *after = commit->altered ? commit->altered->settings.sort_by : before;
    if (*before || *after)
        sort_order_set_default(attempt->metadata, after);
}

static bool swap_pointer(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    char *state = format_state(commit);
    struct catalog_change change = {
        .topic_id = commit->topic->id,
        .epoch = catalog_owner(commit->catalog, commit->topic->id).epoch,
        .previous_metadata_location = commit->topic->metadata_location,
        .metadata_location = metadata_file(attempt->metadata),
        .position = commit->position,
        .writer_state = state,
        .settings = commit->altered ? commit->altered->explicit_settings : NULL,
    };
    bool ok = catalog_commit(commit->catalog, &change, 1, err);
    attempt->may_be_applied = ok || err->code == ERROR_IO;
    free(state);
    return ok;
}

static void stamp_label(struct attempt *attempt)
{
    const struct commit *commit = attempt->commit;
    char *state = format_state(commit);
    struct label_change change = {commit->altered ? commit->altered->explicit_settings : NULL,
                                  state, &commit->position, commit->offsets};
    label_stamp(commit->catalog, commit->topic, &change, attempt->metadata);
    free(state);
}

/* A tag needs a snapshot, even of a table that has never had a row. */
static bool needs_empty_snapshot(const struct commit *commit)
{
    struct snapshot head;
    return commit->build && !metadata_current_snapshot(commit->metadata, &head) &&
           watermark_ends_period(commit->watermark, &commit->topic->settings);
}

/* The metadata goes last, so that no such file names another that is missing. */
static bool write_files(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    bool has_changes = commit->resolved ? commit->resolved->change_count > 0
                                        : commit->build && build_file_count(commit->build) > 0;
    if (has_changes || needs_empty_snapshot(commit))
        TRY(add_snapshot(attempt, err));
    has_changes |=
        stamp_watermark(attempt->metadata, commit->watermark, commit->topic, attempt->now_ms);
    if (commit->altered)
        apply_alter(attempt);
    if (has_changes || commit->altered) {
        follow_sort_order(attempt);
        stamp_label(attempt);
        TRY(metadata_write(attempt->metadata, commit->store, attempt->now_ms, &attempt->written,
                           &attempt->obsolete, err));
    }
    return true;
}

/* The index goes first, so that whichever state a crash leaves the table in has its own. */
static bool make_current(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    struct keystore *keystore = commit->keystore;
    if (keystore)
        TRY(keystore_prepare(keystore, attempt->ledger ? attempt->ledger : keystore->ledger,
                             commit->position, attempt->metadata, err));
    return swap_pointer(attempt, err);
}

static void commit_keys(struct attempt *attempt)
{
    const struct commit *commit = attempt->commit;
    struct resolved resolved = commit->resolved ? *commit->resolved : (struct resolved){0};
    keystore_commit(commit->keystore, &attempt->ledger, resolved.row_count, resolved.last_stored_s,
                    commit->retired);
}

void commit_discard(const struct object_list *files, struct store *store,
                    struct object_list *unwanted)
{
    for (size_t i = 0; i < files->count; i++) {
        const char *uri = files->items[i].uri;
        struct error err;
        if (store_is_remote(uri))
            object_list_add(unwanted, uri, 0);
        else if (!store_delete(store, uri, &err))
            log_error(&err, "a table keeps a file that it does not need");
    }
}

bool commit_run(const struct commit *commit, struct metadata **out, bool *is_unsent,
                struct error *err)
{
    struct io *io = store_io(commit->store);
    struct attempt attempt = {
        .commit = commit, .metadata = metadata_copy(commit->metadata), .now_ms = io->wall_ms(io)};
    *is_unsent = !write_files(&attempt, err);
    bool ok = !*is_unsent && make_current(&attempt, err);
    if (ok && commit->keystore)
        commit_keys(&attempt);
    ledger_free(attempt.ledger);

    if (ok || !attempt.may_be_applied)
        commit_discard(ok ? &attempt.obsolete : &attempt.written, commit->store, commit->unwanted);
    if (ok)
        *out = attempt.metadata;
    else
        metadata_free(attempt.metadata);
    object_list_free(&attempt.written);
    object_list_free(&attempt.obsolete);
    arena_free(&attempt.arena);
    return ok;
}
