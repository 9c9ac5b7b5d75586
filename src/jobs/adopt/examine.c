#include "jobs/adopt/examine.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "catalog/reflect.h"
#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "sql/duckdb.h"
#include "table/tidy.h"

static void note(struct adoption *adoption, json_t *text)
{
    json_array_append_new(json_object_get(adoption->report, "notes"), text);
}

static void report(struct adoption *adoption, const char *name, json_t *value)
{
    json_object_set_new(adoption->report, name, value);
}

static bool load(struct adoption *adoption, struct error *err)
{
    struct store *store = adoption->site->store;
    TRY(adopt_locate(store, adoption->order, &adoption->file, err));
    report(adoption, "metadata_location", json_string(adoption->file));
    TRY(adopt_check_place(store, adoption->file, err));
    if (metadata_load(store, adoption->file, &adoption->metadata, err))
        return true;
    if (err->code != ERROR_NOT_FOUND && err->code != ERROR_CORRUPT)
        return false;
    err->code = ERROR_INVALID;
    return error_hint(err, "Give the table's current .metadata.json file.");
}

/* Appends the identifier fields, as tarn.key spells them. */
static void format_identifier(const struct schema *schema, struct buffer *out)
{
    for (size_t i = 0; i < schema->root.child_count; i++) {
        const char *name = schema->root.children[i]->name;
        if (!schema->root.children[i]->is_key)
            continue;
        buffer_text(out, out->size ? ", " : "");
        if (strpbrk(name, TYPE_SPACES ",\"`"))
            duck_quote_name(out, name);
        else
            buffer_text(out, name);
    }
}

static bool choose_key(struct adoption *adoption, struct error *err)
{
    struct metadata *metadata = adoption->metadata;
    struct buffer fields = {0};
    format_identifier(metadata_schema(metadata), &fields);
    bool has_key = metadata_property(metadata, "tarn.key") != NULL;
    bool ok = true;
    if (!json_is_true(json_object_get(adoption->order, "identifier_key"))) {
        if (fields.size && !has_key)
            note(adoption, json_sprintf("Records will be appended. To upsert by the table's "
                                        "identifier fields (%s), adopt it with --identifier-key.",
                                        buffer_string(&fields)));
    } else if (json_object_get(json_object_get(adoption->order, "settings"), "tarn.key")) {
        ok = error_set(err, ERROR_INVALID, "give either a key or the identifier fields, not both");
    } else if (fields.size) {
        metadata_set_property(metadata, "tarn.key", buffer_string(&fields));
    } else {
        error_format(err, ERROR_INVALID, "the table has no top-level identifier fields");
        ok = error_hint(err, "Name the key's columns with --key.");
    }
    buffer_free(&fields);
    return ok;
}

/* A table with rows needs the columns of its key. */
static bool check_key(const struct adoption *adoption, struct error *err)
{
    const struct settings *settings = &adoption->settlement.filler.topic.settings;
    int32_t ids[KEY_COLUMNS_MAX];
    if (!settings_is_keyed(settings) || metadata_snapshot_count(adoption->metadata) == 0 ||
        keying_key_ids(settings, metadata_schema(adoption->metadata), ids) > 0)
        return true;
    error_set(err, ERROR_INVALID, "a table with rows can be keyed only by columns that it has");
    return error_hint(err, "Name them with --key.");
}

static bool define(struct adoption *adoption, struct error *err)
{
    /* These would send other engines' files to the former folder, or the table to a catalog that
     * only its former owner asked for. */
    static const char *const dropped[] = {
        "write.data.path",           "write.metadata.path", "write.object-storage.path",
        "write.folder-storage.path", "tarn.publish",        "tarn.publish-as"};
    struct metadata *metadata = adoption->metadata;
    const json_t *defaults = json_object_get(adoption->order, "defaults");
    json_t *origin =
        json_pack("{s:i, s:O, s:s, s:s, s:I}", "version", 1, "definition", adoption->definition,
                  "metadata-location", adoption->file, "location", metadata_location(metadata),
                  "last-sequence-number",
                  (json_int_t)json_integer_at(metadata_json(metadata), "last-sequence-number", 0));
    metadata_set_extension(metadata, MEMBER_ADOPTED, origin);
    json_decref(origin);
    for (size_t i = 0; i < ARRAY_COUNT(dropped); i++)
        metadata_set_property(metadata, dropped[i], NULL);
    const char *name;
    json_t *value;
    json_object_foreach(json_object_get(adoption->order, "settings"), name, value) {
        if (strcmp(name, "tarn.partition-by") == 0 || strcmp(name, "tarn.sort-by") == 0 ||
            strcmp(name, "format-version") == 0) {
            error_set(err, ERROR_INVALID, "an adopted table keeps its own %s", name);
            return error_hint(err, "%s",
                              strcmp(name, "format-version") == 0
                                  ? "Upgrade it with an engine before you adopt it."
                                  : "Change it afterwards, with `tarn alter`.");
        }
        metadata_set_property(metadata, name, json_string_value(value));
    }
    return choose_key(adoption, err) &&
           reflect_new_table(defaults, metadata, &adoption->settings, err) &&
           settings_read(adoption->settings, defaults, &adoption->settlement.filler.topic.settings,
                         err) &&
           check_key(adoption, err);
}

static void note_expiry(struct adoption *adoption)
{
    const struct settings *settings = &adoption->settlement.filler.topic.settings;
    struct io *io = store_io(adoption->site->store);
    struct expiry_policy policy = tidy_expiry_policy(settings);
    struct expiry expiry;
    expiry_plan(adoption->metadata, &policy, io->wall_ms(io), &expiry);
    if (settings->collects_garbage && expiry.expired_count > 0)
        note(adoption,
             json_sprintf("Maintenance will expire %zu of its snapshots. To keep them, raise "
                          "history.expire.max-snapshot-age-ms, or set gc.enabled=false.",
                          expiry.expired_count));
    expiry_free(&expiry);
}

/* It is no obstacle, since a commit that failed may have left that file. */
static void note_newer(struct adoption *adoption)
{
    if (strcmp(adoption->file, json_text_at(adoption->order, "source")) != 0)
        return;
    char *newer = adopt_find_newer(adoption->site->store, adoption->file);
    if (newer)
        note(adoption, json_sprintf("%s is newer than this file, and its commits are left out. Ask "
                                    "the table's catalog which is current.",
                                    newer));
    free(newer);
}

static void describe(struct adoption *adoption)
{
    const struct inspection *inspection = &adoption->inspection;
    const struct metadata *metadata = adoption->metadata;
    const struct schema *schema = metadata_schema(metadata);
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(&adoption->settlement.filler.topic.settings, schema, ids);
    json_t *key = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(key, json_string(schema_find_id(schema, ids[i])->name));
    report(adoption, "key", key);
    report(adoption, "format_version", json_integer(metadata_format_version(metadata)));
    report(adoption, "snapshots", json_integer((json_int_t)metadata_snapshot_count(metadata)));
    report(adoption, "files", json_integer(inspection->file_count));
    report(adoption, "bytes", json_integer(inspection->size_bytes));
    report(adoption, "equality_delete_files", json_integer(inspection->equality_count));
    report(adoption, "duplicate_rows", json_integer(adoption->settlement.duplicate_count));
    note_newer(adoption);
    note_expiry(adoption);
    note(adoption, json_string("Stop the table's other writers, its clean-up jobs included: tarn "
                               "does not see their commits, and needs the files that it has now."));
    if (!json_object_get(adoption->settings, "tarn.publish"))
        note(adoption, json_string("An entry in another catalog stays as it is, unless "
                                   "tarn.publish names that catalog."));
    const char *root = store_root(adoption->site->store);
    if (!store_is_remote(root) && store_is_remote(adoption->file))
        note(adoption, json_sprintf("New files go to %s, which engines on other machines cannot "
                                    "read. `tarn move` takes the node's tables to S3.",
                                    root));
}

bool adopt_examine(struct adoption *adoption, struct error *err)
{
    struct inspection *inspection = &adoption->inspection;
    struct snapshot head;
    if (!load(adoption, err)) {
        inspection_add(inspection, err);
        return err->code == ERROR_FORBIDDEN;
    }
    adopt_inspect(adoption->site->store, adoption->metadata, inspection);
    if (inspection->obstacle_count > 0)
        return true;
    TRY(define(adoption, err));
    if (metadata_current_snapshot(adoption->metadata, &head) &&
        (inspection->equality_count > 0 ||
         settings_is_keyed(&adoption->settlement.filler.topic.settings)) &&
        !settlement_find(&adoption->settlement, adoption->metadata, err))
        inspection_add(inspection, err);
    describe(adoption);
    return true;
}
