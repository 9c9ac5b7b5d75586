/* Decides whether a rewrite still fits its table, and has it committed as an edit. */
#include <inttypes.h>
#include <stdlib.h>

#include "table/rewrite_private.h"
#include "table/tombstones.h"

bool rewrite_input_gone(const char *path, struct error *err)
{
    error_format(err, ERROR_CONFLICT, "the rewrite's input \"%s\" is no longer in the table", path);
    return error_hint(err, "Compact again.");
}

bool rewrite_refuse_file(const char *path, const char *fault, struct error *err)
{
    return error_set(err, ERROR_INVALID, "the rewrite's file \"%s\" %s", path, fault);
}

static bool outdated(struct error *err)
{
    error_format_context(err, "the rewrite is out of date");
    return error_hint(err, "Compact again.");
}

/* What follows the table's `folder` in the URI; NULL unless it lies under that. */
static const char *path_under(const struct metadata *table, const char *folder, const char *uri)
{
    const char *location = metadata_location(table);
    if (strncmp(uri, location, strlen(location)) != 0)
        return NULL;
    const char *rest = uri + strlen(location);
    bool is_under = strncmp(rest, folder, strlen(folder)) == 0 && !strstr(rest, "/../") &&
                    !strstr(rest, "/./") && !strstr(rest, "//");
    return is_under ? rest + strlen(folder) : NULL;
}

static bool find_name(const struct metadata *table, const char *uri, const char **out,
                      struct error *err)
{
    *out = path_under(table, "/metadata/", uri);
    const char *dot = *out ? strrchr(*out, '.') : NULL;
    if (dot && strcmp(dot + 1, REWRITE_EXTENSION) == 0)
        return true;
    error_format(err, ERROR_INVALID, "\"%s\" is not where this table's rewrites are", uri);
    return error_hint(err,
                      "They are the files named *." REWRITE_EXTENSION " in its metadata folder.");
}

static bool find_committed(const struct metadata *table, const char *name, struct snapshot *out)
{
    for (size_t i = metadata_snapshot_count(table); i-- > 0;) {
        *out = metadata_snapshot_at(table, i);
        const char *its_name = snapshot_text(out, SUMMARY_REWRITE);
        if (its_name && strcmp(its_name, name) == 0)
            return true;
    }
    return false;
}

static bool has_operation(const struct snapshot *snapshot, const char *operation)
{
    const char *text = snapshot_text(snapshot, "operation");
    return text && strcmp(text, operation) == 0;
}

/* Only a keyed table's ledger can tell what a snapshot deleted. */
static bool check_snapshot(struct rewrite_swap *swap, const struct snapshot *snapshot,
                           struct error *err)
{
    bool is_rewrite =
        has_operation(snapshot, "replace") && snapshot_text(snapshot, SUMMARY_REWRITE);
    bool is_upsert = swap->subject->keystore && snapshot_text(snapshot, "tarn.position");
    swap->follows_rewrite |= is_rewrite;
    if (snapshot_text(snapshot, SUMMARY_TRUNCATED))
        return error_set(err, ERROR_CONFLICT, "snapshot %" PRId64 " emptied the table",
                         snapshot->id);
    return is_rewrite || is_upsert || has_operation(snapshot, "append") ||
           error_set(err, ERROR_CONFLICT, "snapshot %" PRId64 " changed the table's files",
                     snapshot->id);
}

static bool check_history(struct rewrite_swap *swap, struct error *err)
{
    const struct metadata *table = swap->subject->before;
    int64_t base_id = swap->rewrite->base_id;
    struct snapshot snapshot;
    bool found = metadata_current_snapshot(table, &snapshot);
    /* Counted, since parents that came from outside could form a circle. */
    for (size_t left = metadata_snapshot_count(table); found && left > 0; left--) {
        if (snapshot.id == base_id)
            return true;
        TRY(check_snapshot(swap, &snapshot, err));
        if (snapshot.parent_id == base_id && base_id != -1)
            return true;
        found = metadata_find_snapshot(table, snapshot.parent_id, &snapshot);
    }
    return error_set(err, ERROR_CONFLICT,
                     "its base, snapshot %" PRId64 ", is not in the table's history", base_id);
}

static bool reads_as(struct type written, struct type now)
{
    if (written.id == TYPE_DECIMAL && now.id == TYPE_DECIMAL)
        return written.scale == now.scale && written.precision <= now.precision;
    return type_equal(written, now) || (written.id == TYPE_INT && now.id == TYPE_LONG) ||
           (written.id == TYPE_FLOAT && now.id == TYPE_DOUBLE);
}

/* The outputs may lack only the columns that are newer than the inputs. */
static bool check_columns(const struct field *parent, const struct schema *written,
                          struct error *err)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *old = schema_find_id(written, field->id);
        if (old ? !reads_as(old->type, field->type) : field->id <= written->last_field_id)
            return error_set(err, ERROR_CONFLICT, "column \"%s\" has changed", field->name);
        TRY(check_columns(field, written, err));
    }
    return true;
}

static bool check_outputs(const struct rewrite_swap *swap, struct error *err)
{
    for (size_t i = 0; i < swap->rewrite->output_count; i++) {
        const struct data_file *file = &swap->rewrite->outputs[i];
        if (!path_under(swap->subject->before, "/data/", file->path))
            return rewrite_refuse_file(file->path, "is outside the table's data folder", err);
        uint64_t size_bytes = 0;
        if (!store_size(swap->subject->store, file->path, &size_bytes, err))
            return err->code == ERROR_NOT_FOUND &&
                   rewrite_refuse_file(file->path, "is missing", err);
        if (size_bytes != (uint64_t)file->size_bytes)
            return rewrite_refuse_file(file->path, "has another size than it is said to", err);
    }
    return true;
}

static bool swap_files(struct rewrite_swap *swap, const char *uri, struct error *err)
{
    const struct edit_subject *subject = swap->subject;
    struct stored_rewrite rewrite;
    swap->rewrite = &rewrite;
    bool ok = rewrite_load(subject->store, uri, subject->before, &rewrite, err) &&
              ((check_history(swap, err) &&
                check_columns(&metadata_schema(subject->before)->root, rewrite.schema, err)) ||
               outdated(err)) &&
              check_outputs(swap, err) &&
              (subject->keystore ? rewrite_swap_keyed(swap, err) : rewrite_swap_plain(swap, err));
    swap->rewrite = NULL;
    rewrite_free(&rewrite);
    return ok;
}

static void format_answer(const struct rewrite_swap *swap, int64_t snapshot_id, struct buffer *out)
{
    char *unused = json_dumps(swap->unused, JSON_COMPACT);
    buffer_printf(out,
                  "{\"snapshot_id\":%" PRId64 ",\"carried_deletes\":%" PRIu64 ",\"unused\":%s}",
                  snapshot_id, swap->carried_count, unused);
    free(unused);
}

bool rewrite_apply(struct edit_subject *subject, const char *uri, struct buffer *answer,
                   struct error *err)
{
    const char *name = NULL;
    TRY(find_name(subject->before, uri, &name, err));
    struct rewrite_swap swap = {.subject = subject,
                                .summary = json_pack("{s:s}", SUMMARY_REWRITE, name),
                                .unused = json_array()};
    /* A conflict in answer to a repeat would have its sender delete files that are in the table. */
    struct snapshot snapshot;
    bool ok =
        find_committed(subject->before, name, &snapshot) ||
        (swap_files(&swap, uri, err) && metadata_current_snapshot(subject->metadata, &snapshot));
    if (ok)
        format_answer(&swap, snapshot.id, answer);
    json_decref(swap.summary);
    json_decref(swap.unused);
    arena_free(&swap.arena);
    return ok;
}
