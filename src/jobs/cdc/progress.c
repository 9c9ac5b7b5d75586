/* PROGRESS, version 1: notes (stream/notes.h) that are JSON objects of three kinds.
 *
 *   {"version": 1, "order", "applied_us", "servers": [[log id, file, offset]]}
 *   {"topic", "id", "stale", "settings"}, and for a paused target "message" and "hint"
 *   {"server", "schema", "name", "target", "identity", "note", "phase", "cursor", "order_digest",
 *    "copied_rows", "again", "columns": [[name, type, element, identity, field id, is key,
 *    is renamed]]}
 *
 * A phase counts as `enum cdc_phase` does, a cursor is base64, and types have Iceberg's names. */
#include <stdio.h>

#include "jobs/cdc/engine.h"
#include "stream/notes.h"

#define LOG_NOTE "(log)"

enum { PROGRESS_VERSION = 1 };

/* ---- Writing ---- */

/* Takes `note`. */
static void add_note(struct buffer *changes, struct bytes name, json_t *note)
{
    struct buffer text = {0};
    json_format(note, &text);
    notes_add(changes, name, buffer_bytes(&text));
    buffer_free(&text);
    json_decref(note);
}

static json_t *spell_type(struct type type)
{
    struct buffer text = {0};
    type_format(type, &text);
    json_t *name = json_string(buffer_string(&text));
    buffer_free(&text);
    return name;
}

static json_t *shard_note(const struct cdc_shard *shard)
{
    json_t *columns = json_array();
    for (const struct cdc_binding *at = shard->columns; at < shard->columns + shard->column_count;
         at++)
        json_array_append_new(columns,
                              json_pack("[s, o, o, I, i, b, b]", at->name, spell_type(at->type),
                                        spell_type(at->element), (json_int_t)at->identity,
                                        at->field.id, at->field.is_key, at->is_renamed));
    struct buffer cursor = {0};
    buffer_base64(&cursor, buffer_bytes(&shard->cursor));
    json_t *note = json_pack(
        "{s:I, s:s, s:s, s:s, s:I, s:s*, s:i, s:s, s:I, s:I, s:b, s:o}", "server",
        (json_int_t)shard->server->index, "schema", shard->schema, "name", shard->name, "target",
        shard->target->topic, "identity", (json_int_t)shard->identity, "note", shard->note, "phase",
        shard->phase, "cursor", buffer_string(&cursor), "order_digest",
        (json_int_t)shard->order_digest, "copied_rows", (json_int_t)shard->copied_rows, "again",
        shard->needs_another_copy, "columns", columns);
    buffer_free(&cursor);
    return note;
}

static json_t *target_note(const struct cdc_target *target)
{
    const struct error *problem = target->problem.code ? &target->problem : NULL;
    return json_pack("{s:s, s:I, s:b, s:O*, s:s*, s:s*}", "topic", target->topic, "id",
                     (json_int_t)target->id, "stale", target->is_stale, "settings",
                     target->settings, "message", problem ? problem->message : NULL, "hint",
                     problem ? problem->hint : NULL);
}

static json_t *log_note(const struct cdc_run *run)
{
    json_t *servers = json_array();
    for (size_t i = 0; i < run->server_count; i++) {
        const struct cdc_bookmark *at = &run->servers[i].bookmark;
        json_array_append_new(servers,
                              json_pack("[s, I, I]", at->log_id, (json_int_t)at->position.file,
                                        (json_int_t)at->position.offset));
    }
    return json_pack("{s:i, s:I, s:I, s:o}", "version", PROGRESS_VERSION, "order",
                     (json_int_t)run->done_order, "applied_us",
                     (json_int_t)run->boundaries.applied_us, "servers", servers);
}

void cdc_progress_write(struct cdc_run *run, struct buffer *changes)
{
    buffer_append(changes, run->removed_notes.data, run->removed_notes.size);
    run->removed_notes.size = 0;
    add_note(changes, bytes_of(LOG_NOTE), log_note(run));
    for (size_t i = 0; run->has_unstored_notes && i < run->targets.count; i++) {
        struct cdc_target *target = cdc_target_at(run, i);
        if (target->is_unstored)
            add_note(changes, run->targets.entries[i].key, target_note(target));
        target->is_stored |= target->is_unstored;
        target->is_unstored = false;
    }
    for (size_t i = 0; run->has_unstored_notes && i < run->shards.count; i++) {
        struct cdc_shard *shard = cdc_shard_at(run, i);
        if (shard->is_unstored)
            add_note(changes, run->shards.entries[i].key, shard_note(shard));
        shard->is_unstored = false;
    }
    run->has_unstored_notes = false;
}

/* ---- Reading ---- */

static bool read_type(const char *name, struct type *out)
{
    struct error ignored;
    *out = (struct type){.id = TYPE_LIST};
    return strcmp(name, "list") == 0 || type_parse(name, out, &ignored);
}

static bool read_column(json_t *given, struct cdc_binding *out)
{
    const char *name, *type, *element;
    json_int_t identity;
    int is_key, is_renamed;
    TRY(json_unpack(given, "[s, s, s, I, i, b, b]", &name, &type, &element, &identity,
                    &out->field.id, &is_key, &is_renamed) == 0);
    out->name = mem_strdup(name);
    out->identity = (uint32_t)identity;
    out->field.is_key = is_key;
    out->is_renamed = is_renamed;
    return read_type(type, &out->type) && read_type(element, &out->element);
}

static bool read_shard(struct cdc_run *run, json_t *note)
{
    const char *schema, *name, *topic, *cursor;
    json_int_t server;
    int phase;
    json_t *columns;
    TRY(json_unpack(note, "{s:I, s:s, s:s, s:s, s:i, s:s, s:o}", "server", &server, "schema",
                    &schema, "name", &name, "target", &topic, "phase", &phase, "cursor", &cursor,
                    "columns", &columns) == 0);
    TRY((size_t)server < run->server_count && phase >= 0 && phase <= CDC_FOLLOWING);
    struct cdc_shard *shard =
        cdc_shard_add(&run->servers[server], cdc_target_open(run, topic), schema, name);
    shard->identity = (uint64_t)json_integer_at(note, "identity", 0);
    shard->note = json_text_at(note, "note") ? mem_strdup(json_text_at(note, "note")) : NULL;
    shard->phase = (enum cdc_phase)phase;
    shard->order_digest = (uint64_t)json_integer_at(note, "order_digest", 0);
    shard->copied_rows = json_integer_at(note, "copied_rows", 0);
    shard->needs_another_copy = json_is_true(json_object_get(note, "again"));
    for (size_t i = 0; i < json_array_size(columns); i++)
        TRY(read_column(json_array_get(columns, i),
                        ARRAY_PUSH(shard->columns, shard->column_count)));
    return !*cursor || buffer_from_base64(&shard->cursor, bytes_of(cursor));
}

static bool read_target(struct cdc_run *run, const json_t *note)
{
    struct cdc_target *target = cdc_target_open(run, json_text_at(note, "topic"));
    const char *message = json_text_at(note, "message");
    const char *hint = json_text_at(note, "hint");
    target->is_stored = true;
    target->id = (uint64_t)json_integer_at(note, "id", 0);
    target->is_stale = json_is_true(json_object_get(note, "stale"));
    target->settings = json_incref(json_object_get(note, "settings"));
    if (message && hint) {
        error_format(&target->problem, ERROR_UNSUPPORTED, "%s", message);
        error_format_hint(&target->problem, "%s", hint);
    }
    return !message == !hint;
}

static bool read_log(struct cdc_run *run, const json_t *note)
{
    const json_t *servers = json_object_get(note, "servers");
    TRY(json_integer_at(note, "version", 0) == PROGRESS_VERSION &&
        json_array_size(servers) <= run->server_count);
    run->done_order = run->stored_order = json_integer_at(note, "order", 0);
    run->boundaries.applied_us = json_integer_at(note, "applied_us", 0);
    for (size_t i = 0; i < json_array_size(servers); i++) {
        struct cdc_server *server = &run->servers[i];
        const char *log_id;
        json_int_t file, offset;
        TRY(json_unpack(json_array_get(servers, i), "[s, I, I]", &log_id, &file, &offset) == 0);
        snprintf(server->bookmark.log_id, sizeof server->bookmark.log_id, "%s", log_id);
        server->stored = (struct cdc_position){(uint64_t)file, (uint64_t)offset};
        server->bookmark.position = server->stored;
    }
    return true;
}

bool cdc_progress_read(struct cdc_run *run, const json_t *notes, struct error *err)
{
    for (size_t i = 0; i < json_array_size(notes); i++) {
        json_t *note = json_array_get(notes, i);
        bool ok = json_text_at(note, "topic")       ? read_target(run, note)
                  : json_object_get(note, "server") ? read_shard(run, note)
                                                    : read_log(run, note);
        if (!ok) {
            error_set(err, ERROR_UNSUPPORTED, "this tarn cannot read the job's progress");
            return error_hint(err, "Run the newer tarn that stored it.");
        }
    }
    return true;
}
