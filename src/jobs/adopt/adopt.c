#include "jobs/adopt/adopt.h"

#include <stdlib.h>

#include "iceberg/adopted.h"
#include "iceberg/json.h"
#include "jobs/adopt/examine.h"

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
        json_object_set_new(adoption->report, "location", json_string(location));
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
    TRY(adopt_examine(adoption, err));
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
        json_object_set_new(adoption.report, "result", json_string(result));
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
