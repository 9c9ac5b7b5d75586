#include "jobs/flow/sink.h"

#include <inttypes.h>
#include <stdlib.h>

#include "catalog/keying.h"
#include "iceberg/schema_json.h"
#include "jobs/flow/link.h"
#include "jobs/flow/record.h"
#include "records/batch.h"
#include "stream/notes.h"
#include "stream/shipment.h"

enum {
    BATCHED_BYTES_MAX = 2 << 20,
    RECORD_OVERHEAD_BYTES = 16,
    KEPT_BATCHES_MAX = 4, /* past so many targets, each gives its memory back once shipped */
};

struct sink_target {
    char *topic;
    uint64_t id;
    struct schema *schema;
    struct record_speller key; /* no members unless the table has a key */
    struct record_speller value;
    struct buffer batch;
    struct batch_builder builder;
    uint32_t shipped_count;
};

struct sink {
    const struct job_site *site;
    const char *name;
    int64_t producer_id;
    int16_t epoch;
    struct map targets; /* by topic */
    struct sink_target **batched;
    size_t batched_count;
    size_t batched_bytes;
    int64_t record_ms;
    uint64_t count;
    struct buffer key;
    struct buffer value;
    struct buffer shipment;
};

bool sink_begin(const struct job_site *site, const char *name, struct sink **out, json_t **notes,
                struct error *err)
{
    json_t *session = NULL;
    TRY(link_post(site, name, "sessions", json_object(), &session, err));
    *out = mem_alloc(sizeof **out);
    **out = (struct sink){.site = site,
                          .name = name,
                          .producer_id = json_integer_at(session, "producer", -1),
                          .epoch = (int16_t)json_integer_at(session, "epoch", -1)};
    *notes = json_incref(json_object_get(session, "notes"));
    json_decref(session);
    return true;
}

static void forget_columns(struct sink_target *target)
{
    schema_free(target->schema);
    record_speller_free(&target->key);
    record_speller_free(&target->value);
    target->key = target->value = (struct record_speller){0};
}

static void target_free(void *freed)
{
    struct sink_target *target = freed;
    forget_columns(target);
    buffer_free(&target->batch);
    free(target->topic);
    free(target);
}

void sink_free(struct sink *sink)
{
    if (!sink)
        return;
    map_free(&sink->targets, target_free);
    free(sink->batched);
    buffer_free(&sink->key);
    buffer_free(&sink->value);
    buffer_free(&sink->shipment);
    free(sink);
}

/* ---- Targets ---- */

json_t *sink_describe_target(const char *topic, const struct schema *schema)
{
    struct buffer columns = {0};
    struct buffer key = {0};
    schema_format(schema, &columns);
    for (size_t i = 0; i < schema->root.child_count; i++) {
        if (!schema->root.children[i]->is_key)
            continue;
        buffer_text(&key, key.size ? ", " : "");
        duck_quote_name(&key, schema->root.children[i]->name);
    }
    json_t *target =
        json_pack("{s:s, s:s, s:s*}", "table", topic, "columns", buffer_string(&columns), "key",
                  key.size ? buffer_string(&key) : NULL);
    buffer_free(&columns);
    buffer_free(&key);
    return target;
}

static bool take_columns(struct sink_target *target, const struct schema *wanted,
                         const struct schema *table, struct error *err)
{
    forget_columns(target);
    struct schema *schema = target->schema = schema_new();
    for (size_t i = 0; i < wanted->root.child_count; i++) {
        const char *name = wanted->root.children[i]->name;
        const struct field *field = field_find_child(&table->root, bytes_of(name));
        if (!field) {
            error_set(err, ERROR_INVALID, "\"%s\" has no column \"%s\"", target->topic, name);
            return error_hint(err, "If it was renamed, give the query's column the new name.");
        }
        schema_add_copy(schema, &schema->root, i, field)->is_key = field->is_key;
        record_add_member(&target->value, field->name);
        if (field->is_key)
            record_add_member(&target->key, field->name);
    }
    return true;
}

bool sink_open(struct sink *sink, const char *topic, const struct schema *schema,
               const json_t *settings, struct sink_target **out, struct error *err)
{
    json_t *wish = sink_describe_target(topic, schema);
    json_t *answer = NULL;
    if (settings)
        json_object_set_new(wish, "settings", json_deep_copy(settings));
    TRY(link_post(sink->site, sink->name, "targets", wish, &answer, err));
    struct sink_target *target = *out = map_get(&sink->targets, bytes_of(topic));
    if (!target) {
        target = *out = mem_alloc(sizeof *target);
        *target = (struct sink_target){.topic = mem_strdup(topic),
                                       .id = (uint64_t)json_integer_at(answer, "id", 0)};
        map_put(&sink->targets, bytes_of(topic), target);
    }
    struct schema *present = NULL;
    bool ok = schema_from_json(json_object_get(answer, "schema"), &present, err) &&
              take_columns(target, schema, present, err);
    schema_free(present);
    json_decref(answer);
    return ok;
}

const struct schema *sink_schema(const struct sink_target *target)
{
    return target->schema;
}

/* ---- Shipping ---- */

static bool ship(struct sink *sink, struct bytes notes, bool commits, struct error *err)
{
    stream_shipment_begin(&sink->shipment, notes);
    for (size_t i = 0; i < sink->batched_count; i++) {
        struct sink_target *target = sink->batched[i];
        target->builder.flags = BATCH_TRANSACTIONAL;
        target->builder.producer_id = sink->producer_id;
        target->builder.producer_epoch = sink->epoch;
        target->builder.base_sequence = (int32_t)(target->shipped_count & INT32_MAX);
        target->shipped_count += (uint32_t)target->builder.record_count;
        stream_shipment_add(&sink->shipment, target->id, batch_finish(&target->builder));
        target->batch.size = 0;
        if (sink->targets.count > KEPT_BATCHES_MAX)
            buffer_free(&target->batch);
    }
    sink->batched_count = sink->batched_bytes = 0;
    struct buffer path = {0};
    link_format_path(sink->name, &path);
    buffer_printf(&path, "shipments?producer=%" PRId64 "&epoch=%d&commit=%s", sink->producer_id,
                  sink->epoch, commits ? "true" : "false");
    struct client_request request = {"POST", buffer_string(&path), "application/octet-stream",
                                     .body = buffer_bytes(&sink->shipment)};
    bool ok = client_send(sink->site->client, &request, NULL, err);
    buffer_free(&path);
    return ok;
}

bool sink_commit(struct sink *sink, json_t *notes, struct error *err)
{
    struct buffer changes = {0};
    const char *name;
    const json_t *note;
    json_object_foreach(notes, name, note) {
        sink->value.size = 0;
        if (!json_is_null(note))
            json_format(note, &sink->value);
        notes_add(&changes, bytes_of(name), buffer_bytes(&sink->value));
    }
    bool ok = ship(sink, buffer_bytes(&changes), true, err);
    buffer_free(&changes);
    return ok;
}

bool sink_add(struct sink *sink, struct sink_target *target, struct bytes key, struct bytes value,
              struct error *err)
{
    size_t size = key.size + value.size + RECORD_OVERHEAD_BYTES;
    if (UNLIKELY(size > MESSAGE_BYTES_MAX)) {
        error_set(err, ERROR_INVALID, "a row for \"%s\" takes %zu bytes, and a record at most %d",
                  target->topic, size, MESSAGE_BYTES_MAX);
        return error_hint(err, "Leave out or shorten its largest column.");
    }
    if (UNLIKELY(sink->batched_bytes + size > BATCHED_BYTES_MAX && sink->batched_count > 0))
        TRY(ship(sink, (struct bytes){0}, false, err));
    if (UNLIKELY(target->batch.size == 0)) {
        target->builder = batch_begin(&target->batch);
        *ARRAY_PUSH(sink->batched, sink->batched_count) = target;
        sink->batched_bytes += BATCH_HEADER_BYTES + sizeof target->id;
        sink->record_ms = io_system()->wall_ms(io_system());
    }
    batch_add(&target->builder, sink->record_ms, key, value, NULL, 0);
    sink->batched_bytes += size;
    sink->count++;
    return true;
}

uint64_t sink_count(const struct sink *sink)
{
    return sink->count;
}

/* ---- Rows ---- */

static bool add_rows(struct sink *sink, struct sink_target *target, bool has_values,
                     const uint32_t *picks, size_t count, struct error *err)
{
    bool has_keys = target->key.count > 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t row = picks ? picks[i] : (uint32_t)i;
        TRY(!has_keys || record_spell(&target->key, row, &sink->key, err));
        TRY(!has_values || record_spell(&target->value, row, &sink->value, err));
        TRY(sink_add(sink, target, has_keys ? buffer_bytes(&sink->key) : (struct bytes){0},
                     has_values ? buffer_bytes(&sink->value) : (struct bytes){0}, err));
    }
    return true;
}

bool sink_write(struct sink *sink, struct sink_target *target, const struct rows *rows,
                const uint32_t *picks, size_t count, struct error *err)
{
    const struct field *root = &target->schema->root;
    for (size_t i = 0, key_count = 0; i < root->child_count; i++) {
        const struct field *field =
            field_find_child(&rows->schema->root, bytes_of(root->children[i]->name));
        record_set_column(&target->value, i, rows_column(rows, field));
        if (root->children[i]->is_key)
            record_set_column(&target->key, key_count++, rows_column(rows, field));
    }
    return add_rows(sink, target, true, picks, count, err);
}

bool sink_delete(struct sink *sink, struct sink_target *target, const struct column *const *key,
                 const uint32_t *picks, size_t count, struct error *err)
{
    for (size_t i = 0; i < target->key.count; i++)
        record_set_column(&target->key, i, key[i]);
    return add_rows(sink, target, false, picks, count, err);
}
