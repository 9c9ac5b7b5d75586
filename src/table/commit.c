#include "table/commit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "iceberg/append.h"

enum { WRITER_STATE_VERSION = 1, UNPARTITIONED_SPEC_ID = 0 };

/* What one attempt makes. */
struct attempt {
    const struct commit *commit;
    struct metadata *metadata;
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

static char *format_state(const struct commit *commit)
{
    struct mishaps total = {0};
    commit_read_mishaps(commit->topic, &total);
    mishaps_add(&total, commit->mishaps);
    json_t *state = json_pack("{s:i}", "version", WRITER_STATE_VERSION);
    mishaps_to_json(&total, state);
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
    char *uri = file_make_uri(commit->store, buffer_string(&folder), &attempt->arena);
    buffer_free(&folder);
    return uri;
}

static bool append_files(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    metadata_set_schema(attempt->metadata, build_schema(commit->build));
    int32_t spec_id = metadata_set_default_spec(attempt->metadata, build_spec(commit->build));

    size_t count = build_file_count(commit->build);
    struct data_file *files = arena_alloc(&attempt->arena, count, sizeof *files);
    struct upload **uploads = arena_alloc(&attempt->arena, count, sizeof(struct upload *));
    const char **uris = arena_alloc(&attempt->arena, count, sizeof *uris);
    for (size_t i = 0; i < count; i++) {
        struct built_file file = build_file(commit->build, i);
        files[i] = file.description;
        files[i].spec_id = file.partitioned ? spec_id : UNPARTITIONED_SPEC_ID;
        files[i].path = uris[i] = make_uri(attempt, &file);
        uploads[i] = file.upload;
        object_list_add(&attempt->written, uris[i], (uint64_t)files[i].size_bytes);
    }
    TRY(store_publish(commit->store, uploads, uris, count, STORE_DURABLE, err));

    json_t *summary = json_pack("{s:s}", "tarn.position",
                                arena_printf(&attempt->arena, "%" PRIu64, commit->position.opaque));
    struct append append = {files, count, summary, attempt->now_ms};
    bool ok = append_commit(attempt->metadata, commit->store, &append, &attempt->written, err);
    json_decref(summary);
    return ok;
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

static bool try_commit(struct attempt *attempt, struct error *err)
{
    const struct commit *commit = attempt->commit;
    bool has_files = commit->build && build_file_count(commit->build) > 0;
    if (has_files)
        TRY(append_files(attempt, err));
    if (commit->altered)
        apply_alter(attempt);
    if (has_files || commit->altered)
        TRY(metadata_write(attempt->metadata, commit->store, attempt->now_ms, &attempt->written,
                           &attempt->obsolete, err));
    return swap_pointer(attempt, err);
}

bool commit_run(const struct commit *commit, struct metadata **out, struct error *err)
{
    struct io *io = store_io(commit->store);
    struct attempt attempt = {
        .commit = commit, .metadata = metadata_copy(commit->metadata), .now_ms = io->wall_ms(io)};
    bool ok = try_commit(&attempt, err);

    struct error cleanup;
    if ((ok || !attempt.may_be_applied) &&
        !object_list_delete(ok ? &attempt.obsolete : &attempt.written, commit->store, &cleanup))
        log_error(&cleanup, "table \"%s\" keeps a file that it does not need", commit->topic->name);
    if (ok)
        *out = attempt.metadata;
    else
        metadata_free(attempt.metadata);
    object_list_free(&attempt.written);
    object_list_free(&attempt.obsolete);
    arena_free(&attempt.arena);
    return ok;
}
