#include "jobs/adopt/adopt.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "catalog/reflect.h"
#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "jobs/adopt/steps.h"
#include "jobs/outside.h"
#include "sql/duckdb.h"
#include "table/tidy.h"

struct adoption {
    const struct job_site *site;
    const json_t *order;
    struct table_name name;
    json_t *definition; /* what makes two adoptions the same */
    char *file;         /* the former owner's */
    struct metadata *metadata;
    json_t *settings; /* all explicit ones */
    struct inspection inspection;
    struct settlement settlement;
    struct object_list written;
    json_t *report;
};

static void note(struct adoption *adoption, json_t *text)
{
    json_array_append_new(json_object_get(adoption->report, "notes"), text);
}

static void report(struct adoption *adoption, const char *name, json_t *value)
{
    json_object_set_new(adoption->report, name, value);
}

/* ---- Before anything changes ---- */

/* Sets `*out` if this very adoption was made before. */
static bool find_earlier(struct adoption *adoption, bool *out, struct error *err)
{
    struct metadata *present = NULL;
    if (!outside_load(adoption->site->client, adoption->name, &present, err))
        return err->code == ERROR_NOT_FOUND;
    const json_t *origin = json_object_get(metadata_json(present), MEMBER_ADOPTED);
    *out = json_equal(json_object_get(origin, "definition"), adoption->definition);
    if (!*out) {
        error_format(err, ERROR_EXISTS, "table \"%s\" exists%s",
                     json_text_at(adoption->order, "topic"),
                     origin ? ", adopted from another source or with other settings" : " already");
        error_format_hint(err, "Choose another name, or change that table with `tarn alter`.");
    }
    metadata_free(present);
    return *out;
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
    /* These would send other engines' files to the former folder. */
    static const char *const dropped[] = {"write.data.path", "write.metadata.path",
                                          "write.object-storage.path", "write.folder-storage.path"};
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
            return error_hint(err, "Change it afterwards, with `tarn alter`.");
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

/* Fails only for the request's own faults. The table's become obstacles. */
static bool examine(struct adoption *adoption, struct error *err)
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

/* ---- The change ---- */

/* Takes over `body`. */
static bool post(const struct adoption *adoption, const char *action, json_t *body, json_t **out,
                 struct error *err)
{
    struct buffer path = {0};
    buffer_text(&path, "/v1/lake/namespaces");
    if (action) {
        buffer_byte(&path, '/');
        client_escape(&path, adoption->name.namespace);
        buffer_printf(&path, "/%s", action);
    }
    bool ok = client_call(adoption->site->client, "POST", buffer_string(&path), body, out, err);
    buffer_free(&path);
    json_decref(body);
    return ok;
}

/* A staged table's folder is the node's to delete until a table takes it. */
static bool take_folder(struct adoption *adoption, struct error *err)
{
    json_t *space = json_pack("{s:o}", "namespace", namespace_to_json(adoption->name.namespace));
    TRY(post(adoption, NULL, space, NULL, err) || err->code == ERROR_EXISTS);
    json_t *staged = NULL;
    TRY(post(adoption, "tables",
             json_pack("{s:s, s:b, s:{s:s, s:[]}}", "name", adoption->name.table, "stage-create",
                       true, "schema", "type", "struct", "fields"),
             &staged, err));
    const char *location = json_text_at(json_object_get(staged, "metadata"), "location");
    if (location) {
        metadata_set_location(adoption->metadata, location);
        report(adoption, "location", json_string(location));
    }
    json_decref(staged);
    return location || error_set(err, ERROR_PROTOCOL, "the node gave the table no folder");
}

/* A commit that was made while the rows were read would be lost without a word. */
static bool check_unchanged(const struct adoption *adoption, struct error *err)
{
    char *file = NULL;
    TRY(adopt_locate(adoption->site->store, adoption->order, &file, err));
    bool is_same = strcmp(file, adoption->file) == 0;
    free(file);
    if (is_same)
        return true;
    error_set(err, ERROR_CONFLICT, "the table had another commit while it was being adopted");
    return error_hint(err, "Stop its other writers, and adopt it again.");
}

static bool carry_out(struct adoption *adoption, struct error *err)
{
    struct store *store = adoption->site->store;
    struct metadata *metadata = adoption->metadata;
    TRY(take_folder(adoption, err));
    TRY(!adoption->settlement.ledger ||
        settlement_commit(&adoption->settlement, metadata, &adoption->written, err));
    TRY(metadata_write(metadata, store, store_io(store)->wall_ms(store_io(store)), NULL, NULL,
                       err));
    return check_unchanged(adoption, err) &&
           post(adoption, "register",
                json_pack("{s:s, s:s}", "name", adoption->name.table, "metadata-location",
                          metadata_file(metadata)),
                NULL, err);
}

static bool adopt(struct adoption *adoption, const char **result, struct error *err)
{
    const struct inspection *inspection = &adoption->inspection;
    bool was_made = false;
    *result = "unchanged";
    TRY(find_earlier(adoption, &was_made, err));
    if (was_made)
        return true;
    TRY(examine(adoption, err));
    if (json_is_true(json_object_get(adoption->order, "dry_run"))) {
        for (size_t i = 0; i < inspection->obstacle_count; i++)
            json_array_append_new(json_object_get(adoption->report, "obstacles"),
                                  json_pack("{s:s, s:s}", "message",
                                            inspection->obstacles[i].message, "hint",
                                            inspection->obstacles[i].hint));
        *result = inspection->obstacle_count ? "refused" : "valid";
        return true;
    }
    if (inspection->obstacle_count > 0) {
        *err = inspection->obstacles[0];
        return false;
    }
    *result = "adopted";
    return carry_out(adoption, err);
}

static json_t *read_definition(const json_t *order)
{
    json_t *settings = json_object_get(order, "settings");
    return json_pack("{s:O, s:O*, s:O*, s:b}", "source", json_object_get(order, "source"), "table",
                     json_object_get(order, "table"), "settings",
                     json_object_size(settings) ? settings : NULL, "identifier_key",
                     json_is_true(json_object_get(order, "identifier_key")));
}

bool job_adopt(const struct job_site *site, struct bytes input, struct error *err)
{
    json_t *order = json_loadb((const char *)input.data, input.size, 0, NULL);
    struct adoption adoption = {
        .site = site,
        .order = order,
        .name = {json_text_at(order, "namespace"), json_text_at(order, "name")},
        .definition = read_definition(order),
        .settlement.filler.site = site,
        .report = json_pack("{s:O, s:[], s:[]}", "name", json_object_get(order, "topic"), "notes",
                            "obstacles"),
    };
    const char *result = NULL;
    struct buffer text = {0};
    bool ok = adopt(&adoption, &result, err);
    if (ok) {
        report(&adoption, "result", json_string(result));
        json_format(adoption.report, &text);
        ok = site->write(buffer_bytes(&text), err);
    }
    buffer_free(&text);
    settlement_free(&adoption.settlement);
    object_list_free(&adoption.written);
    metadata_free(adoption.metadata);
    free(adoption.file);
    json_decref(adoption.settings);
    json_decref(adoption.definition);
    json_decref(adoption.report);
    json_decref(order);
    return ok;
}
