/* The commit, on top of whatever came since the work began, where that is sound.
 *
 * It stands for a change made at the base, which later commits follow. So it takes out only the
 * base's files. If its rows were made from the base's, a later change of those would be undone, and
 * the query has to run again. */
#include <stdlib.h>

#include "catalog/keying.h"
#include "jobs/into/state.h"

static int64_t head_id(const struct metadata *metadata)
{
    struct snapshot head;
    return metadata_current_snapshot(metadata, &head) ? head.id : -1;
}

/* Whether files written for `field` still fill it. */
static bool is_still_there(const struct field *field, const struct schema *schema)
{
    const struct field *now = field->parent ? schema_find_id(schema, field->id) : &schema->root;
    TRY(now && (field->required || !now->required));
    for (size_t i = 0; i < field->child_count; i++)
        TRY(is_still_there(field->children[i], schema));
    return true;
}

static bool take_layout(const struct into *into, struct metadata *metadata, struct error *err)
{
    const struct schema *base = metadata_schema(into->base);
    const struct schema *now = metadata_schema(metadata);
    const struct partition_spec *spec = metadata_default_spec(into->next);
    if (strcmp(metadata_uuid(metadata), metadata_uuid(into->base)) != 0)
        return error_set(err, ERROR_CONFLICT, "the table was dropped and made again");
    bool suits = is_still_there(&base->root, now);
    if (suits && into->has_new_layout) {
        suits = schema_equal(base, now) && base->last_field_id == now->last_field_id &&
                metadata_default_spec(metadata)->id == metadata_default_spec(into->base)->id;
        metadata_set_schema(metadata, metadata_schema(into->next));
        suits = suits && metadata_set_default_spec(metadata, spec) == spec->id;
    }
    return suits ||
           error_set(err, ERROR_CONFLICT, "another commit has changed the table's columns");
}

/* In a keyed table even an append may bring a row that a new one would replace unseen. */
static bool check_commits_since(const struct into *into, const struct metadata *metadata,
                                struct error *err)
{
    bool is_keyed = settings_is_keyed(&into->settings);
    bool depends = into->reads_base && (is_keyed || into->overwrite != OVERWRITE_NONE);
    if (!depends && !into->replacement.moves_rows)
        return true;
    struct snapshot snapshot;
    for (int64_t id = head_id(metadata); id != head_id(into->base); id = snapshot.parent_id) {
        const char *operation = metadata_find_snapshot(metadata, id, &snapshot)
                                    ? snapshot_text(&snapshot, "operation")
                                    : NULL;
        if (!operation ||
            (strcmp(operation, "replace") != 0 && (is_keyed || strcmp(operation, "append") != 0)))
            return error_set(err, ERROR_CONFLICT, "another commit has changed the rows it read");
    }
    return true;
}

static bool add_snapshot(void *context, struct metadata *metadata, struct object_list *written,
                         struct error *err)
{
    struct into *into = context;
    struct replacement *replacement = &into->replacement;
    struct io *io = store_io(into->site->store);
    struct append append = {.file_count = replacement->file_count + into->file_count,
                            .now_ms = io->wall_ms(io)};
    into->parent_id = head_id(metadata);
    TRY(take_layout(into, metadata, err));
    TRY(check_commits_since(into, metadata, err));
    TRY(replacement_fill(replacement, metadata, &append, err));
    if (append.file_count == 0 && append.removal_count == 0)
        return true;

    /* The result's come last, so that its rows stand where a row that only moved has their key. */
    struct data_file *files = arena_alloc(&into->arena, append.file_count + 1, sizeof *files);
    for (size_t i = 0; i < append.file_count; i++)
        files[i] = i < replacement->file_count ? replacement->files[i]
                                               : into->files[i - replacement->file_count];
    json_t *summary = json_pack("{s:s}", "engine-name", "tarn sql");
    append.files = files;
    append.summary = summary;
    bool ok = append_commit(metadata, into->site->store, &append, written, err);
    json_decref(summary);
    return ok;
}

bool into_commit(struct into *into, struct error *err)
{
    if (into->file_count == 0 && into->replacement.paths.count == 0 && !into->has_new_layout)
        return true;
    struct outside_table table = {.client = into->site->client, .name = into->name};
    bool ok = outside_change(&table, into->site->store, add_snapshot, into, err);
    into->keeps_files = ok || outside_may_be_applied(err);
    if (!ok && into->keeps_files)
        error_format_hint(err, "The commit may have been made. See `tarn history` before you try "
                               "again.");
    return ok;
}
