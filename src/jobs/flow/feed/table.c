#include "jobs/flow/feed/table.h"

#include <xxhash.h>

#include "catalog/keying.h"
#include "catalog/names.h"
#include "columns/declare.h"
#include "iceberg/travel.h"
#include "jobs/flow/feed/feed.h"
#include "jobs/flow/link.h"
#include "table/tables.h"

enum { PIN_ATTEMPTS_MAX = 8 };

bool table_read_settings(const struct flow *flow, const struct metadata *metadata,
                         struct settings *out, struct error *err)
{
    json_t *defaults =
        json_pack("{s:O*}", "tarn.time-zone", json_object_get(flow->order, "table_zone"));
    bool ok = settings_read(metadata_properties(metadata), defaults, out, err);
    json_decref(defaults);
    out->format_version = metadata_format_version(metadata);
    return ok;
}

/* As the table has them from its first record on. */
static void add_own_columns(struct metadata *metadata)
{
    struct schema *schema = schema_copy(metadata_schema(metadata));
    declare_own_columns(schema);
    metadata_set_schema(metadata, schema);
    schema_free(schema);
}

static bool check_followable(const char *topic, const struct settings *settings, struct error *err)
{
    if (!settings_is_keyed(settings) || settings_has_changelog(settings))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" has a key, and no changelog to follow", topic);
    if (settings_keys_by_record(settings))
        return error_hint(err, "Give the key as columns, with tarn.key, or query it with --batch.");
    return error_hint(err, "Turn it on: tarn alter %s --set tarn.changelog=true", topic);
}

static bool check_no_view(const struct flow *flow, struct error *err)
{
    const struct sql_library *library = flow->site->library;
    json_t *view = NULL;
    bool is_view = library->load_view(library->context, flow->source.name, &view, err);
    json_decref(view);
    if (!is_view)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is a plain view, and a job follows a table", flow->topic);
    return error_hint(err, "Follow the table that it reads, or make the view --materialized.");
}

bool feed_load_source(struct flow *flow, bool *is_usable, struct error *err)
{
    struct source *source = &flow->source;
    struct flat_name *name = arena_alloc(&flow->arena, 1, sizeof *name);
    names_split(flow->topic, name);
    source->name = (struct table_name){name->namespace_name, name->table};
    if (!link_load(flow->site, flow->topic, true, &source->metadata, err)) {
        TRY(err->code == ERROR_NOT_FOUND);
        TRY(check_no_view(flow, err));
        error_set(err, ERROR_NOT_FOUND, "table \"%s\" does not exist", flow->topic);
        return error_hint(err, "`tarn tables` lists them, and `tarn create` makes one.");
    }
    struct settings settings;
    int32_t key_ids[KEY_COLUMNS_MAX];
    TRY(metadata_check_readable(source->metadata, err));
    TRY(table_read_settings(flow, source->metadata, &settings, err));
    TRY(check_followable(flow->topic, &settings, err));
    const struct schema *schema = metadata_schema(source->metadata);
    flow->is_keyed = settings_is_keyed(&settings);
    *is_usable = flow->is_keyed ? keying_key_ids(&settings, schema, key_ids) > 0
                                : schema->root.child_count > 0;
    add_own_columns(source->metadata);
    return true;
}

const char *table_stream(struct flow *flow)
{
    return flow->is_keyed ? arena_printf(&flow->arena, "%s" CHANGELOG_SUFFIX, flow->topic)
                          : flow->topic;
}

bool table_read_ends(struct flow *flow, const char *which, struct offsets *out, struct error *err)
{
    json_t *ends = NULL;
    TRY(link_call_table(flow->site, table_stream(flow), "/ends", NULL, &ends, err));
    offsets_read(out, json_object_get(ends, which));
    json_decref(ends);
    return true;
}

bool feed_await_records(struct flow *flow, int64_t wait_ms, json_t **seen, struct error *err)
{
    struct offsets offsets = {0};
    struct buffer suffix = {0};
    offsets_read(&offsets, json_object_get(*seen, "end"));
    buffer_text(&suffix, "/ends?offsets=");
    offsets_format(&offsets, &suffix);
    buffer_text(&suffix, "&wait_ms=");
    buffer_integer(&suffix, wait_ms);
    json_decref(*seen);
    *seen = NULL;
    bool ok = link_call_table(flow->site, flow->topic, buffer_string(&suffix), NULL, seen, err);
    buffer_free(&suffix);
    offsets_clear(&offsets);
    return ok;
}

/* ---- Changes ---- */

static void describe_fields(const struct field *parent, int32_t last_id, struct buffer *out)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        if (field->id > last_id)
            continue;
        buffer_printf(out, "%d %d %s ", field->id, field->required, field->name);
        type_format(field->type, out);
        describe_fields(field, last_id, out);
    }
}

static int64_t digest(const struct schema *schema, const struct settings *settings, int32_t last_id)
{
    struct buffer text = {0};
    buffer_printf(&text, "%d %d %d %d %d %d %s %s %s ", settings->format, settings->evolve,
                  settings->epoch_unit, settings->decimal_encoding, settings_is_keyed(settings),
                  settings->changelog, settings->time_zone, settings->protobuf_descriptor,
                  settings->protobuf_message);
    /* Without tarn.evolve, a new column's earlier values were rescued. */
    describe_fields(&schema->root, settings->evolve ? last_id : INT32_MAX, &text);
    int64_t sum = (int64_t)(XXH3_64bits(text.data, text.size) >> 1);
    buffer_free(&text);
    return sum;
}

int64_t table_digest(const struct flow *flow, const struct settings *settings, int32_t last_id)
{
    return digest(metadata_schema(flow->source.metadata), settings, last_id);
}

static bool differs(struct flow *flow, bool is_live, bool *out, struct error *err)
{
    struct metadata *now = NULL;
    struct settings settings[2];
    TRY(link_load(flow->site, flow->topic, is_live, &now, err));
    add_own_columns(now);
    bool ok = table_read_settings(flow, now, &settings[0], err) &&
              table_read_settings(flow, flow->source.metadata, &settings[1], err);
    *out = ok && (digest(metadata_schema(now), &settings[0], INT32_MAX) !=
                      table_digest(flow, &settings[1], INT32_MAX) ||
                  strcmp(settings[0].columns, settings[1].columns) != 0);
    metadata_free(now);
    return ok;
}

bool table_has_changed(struct flow *flow, bool may_be_uncommitted, bool *out, struct error *err)
{
    *out = true;
    TRY(may_be_uncommitted || differs(flow, false, out, err));
    return !*out || differs(flow, true, out, err);
}

/* ---- Snapshots ---- */

/* A flush would end the hold. */
static bool commit_unless_held(struct flow *flow, struct error *err)
{
    json_t *table = NULL;
    TRY(link_call_table(flow->site, flow->topic, "?wait_ms=0", NULL, &table, err));
    bool is_held = json_integer_at(table, "held_ms", 0) > 0;
    json_decref(table);
    if (!is_held)
        return link_call_table(flow->site, flow->topic, "/flush", json_object(), NULL, err);
    error_set(err, ERROR_UNAVAILABLE, "the commits of \"%s\" are held", flow->topic);
    return error_hint(err, "The job starts when the hold ends, or after `tarn flush %s`.",
                      flow->topic);
}

/* Maintenance moves rows between files, and the changelog hears nothing of it. */
static int64_t find_changelog_offset(const struct metadata *metadata, struct snapshot snapshot)
{
    for (;;) {
        const char *operation = snapshot_text(&snapshot, "operation");
        if (!operation || strcmp(operation, "replace") != 0)
            return snapshot_count(&snapshot, PROPERTY_CHANGELOG_OFFSET);
        if (!metadata_find_snapshot(metadata, snapshot.parent_id, &snapshot))
            return -1;
    }
}

/* Leaves `*changelog_offset` at -1 if the last commit does not tell it. */
static bool try_to_pin(struct flow *flow, int64_t *snapshot_id, int64_t *changelog_offset,
                       struct error *err)
{
    struct metadata *live = NULL;
    struct metadata *lake = NULL;
    bool ok = link_load(flow->site, flow->topic, true, &live, err) &&
              link_load(flow->site, flow->topic, false, &lake, err);
    bool is_whole = ok && strcmp(metadata_file(live), metadata_file(lake)) == 0;
    if (ok && !is_whole) {
        metadata_free(lake);
        lake = NULL;
        ok = commit_unless_held(flow, err) && link_load(flow->site, flow->topic, false, &lake, err);
    }
    struct snapshot snapshot;
    *snapshot_id = ok && metadata_current_snapshot(lake, &snapshot) ? snapshot.id : -1;
    if (is_whole)
        *changelog_offset = count_parse(metadata_property(live, PROPERTY_CHANGELOG_OFFSET), -1);
    else if (*snapshot_id != -1)
        *changelog_offset = find_changelog_offset(lake, snapshot);
    metadata_free(live);
    metadata_free(lake);
    return ok;
}

bool table_pin(struct flow *flow, int64_t *snapshot_id, struct offsets *until, struct error *err)
{
    int64_t offset = -1;
    if (!flow->is_keyed)
        return table_read_ends(flow, "end", until, err) &&
               try_to_pin(flow, snapshot_id, &offset, err);
    for (unsigned attempt = 0; offset < 0 && attempt < PIN_ATTEMPTS_MAX; attempt++)
        TRY(try_to_pin(flow, snapshot_id, &offset, err));
    if (offset < 0)
        return error_set(err, ERROR_UNAVAILABLE, "other commits keep changing \"%s\"", flow->topic);
    offsets_set(until, 0, offset);
    return true;
}

bool table_load_at(struct flow *flow, int64_t snapshot_id, struct metadata **out, struct error *err)
{
    struct metadata *now = NULL;
    struct snapshot snapshot;
    TRY(link_load(flow->site, flow->topic, snapshot_id == -1, &now, err));
    metadata_set_schema(now, metadata_schema(flow->source.metadata));
    if (snapshot_id == -1) {
        *out = now;
        return true;
    }
    bool ok =
        travel_find_id(now, snapshot_id, &snapshot, err) ||
        error_hint(err, "It expired before the job had read it. `tarn jobs rerun %s` starts again.",
                   flow->name);
    ok = ok && travel_to(now, &snapshot, TRAVEL_SCHEMA_NOW, out, err);
    metadata_free(now);
    return ok;
}
