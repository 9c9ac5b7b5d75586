/* Reads a table, its source and its topic into a tally. All three become packed rows. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/utf8.h"
#include "catalog/names.h"
#include "client/client.h"
#include "formats/packed.h"
#include "formats/packed_change.h"
#include "jobs/cdc/verify/state.h"
#include "jobs/table_reader.h"

enum {
    CHUNK_ROWS = 50000,
    CHUNK_TRIES = 25,
    CHUNK_PAUSE_US = 200000,
    LOOK_MS = 10000, /* at the topic, whose records do not last */
};

static bool has_id(const int32_t *ids, size_t count, int32_t id)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] == id)
            return true;
    return false;
}

/* Fields add up, so their order does not count. Mixing the sum keeps two rows from trading values
 * unseen. */
static bool add(struct verification *verification, enum verify_side side, struct bytes packed,
                struct error *err)
{
    struct verify_entry entry = {.side = side};
    struct wire fields = wire_make(packed);
    verification->key.size = 0;
    for (struct packed_field field; packed_next(&fields, &field);) {
        uint64_t hash = XXH3_64bits(field.whole.data, field.whole.size);
        entry.row_hash += hash;
        if (has_id(verification->key_ids, verification->key_count, field.id)) {
            entry.key_hash += hash;
            buffer_append(&verification->key, field.whole.data, field.whole.size);
        }
    }
    entry.row_hash = XXH3_64bits(&entry.row_hash, sizeof entry.row_hash);
    entry.key = buffer_bytes(&verification->key);
    return verify_tally_add(verification->tally, &entry, err);
}

/* ---- The topic ---- */

static bool add_change(struct verification *verification, struct bytes record, struct error *err)
{
    struct wire wire = wire_make(record);
    wire_u8(&wire);
    uint8_t op = wire_u8(&wire);
    if (op == PACKED_TRUNCATE)
        return error_set(err, ERROR_CONFLICT, "it was emptied meanwhile");
    struct bytes old_key = wire_bytes(&wire, wire_varint(&wire));
    TRY(old_key.size == 0 || add(verification, VERIFY_CHANGED, old_key, err));
    if (op == PACKED_DELETE)
        return true;
    for (uint64_t left = wire_varint(&wire); left > 0 && !wire.failed; left--)
        wire_varint(&wire);
    for (uint64_t left = wire_varint(&wire); left > 0 && !wire.failed; left--) {
        wire_varint(&wire);
        wire_take(&wire, wire_varint(&wire));
    }
    return add(verification, VERIFY_CHANGED, wire_bytes(&wire, wire.left), err);
}

static struct bytes bytes_of_json(const json_t *text)
{
    return bytes_make(json_string_value(text), json_string_length(text));
}

static bool add_changes(struct verification *verification, const json_t *records, struct error *err)
{
    struct buffer decoded = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(records); i++) {
        const json_t *value = json_object_get(json_array_get(records, i), "value");
        bool is_encoded =
            json_is_object(value) &&
            buffer_from_base64(&decoded, bytes_of_json(json_object_get(value, "base64")));
        ok = add_change(verification, is_encoded ? buffer_bytes(&decoded) : bytes_of_json(value),
                        err);
    }
    buffer_free(&decoded);
    return ok;
}

static int64_t first_of(const json_t *answer, const char *name)
{
    return json_integer_value(json_array_get(json_object_get(answer, name), 0));
}

bool verify_read_changes(struct verification *verification, struct error *err)
{
    verification->looked_ms = cdc_steady_ms();
    int64_t end = -1;
    do {
        char *query = verification->next_offset < 0
                          ? mem_strdup("/records?since=latest")
                          : mem_printf("/records?offsets=%" PRId64, verification->next_offset);
        char *path = client_table_path(verification->target->topic, query);
        json_t *answer = NULL;
        bool ok = client_call(verification->run->site->client, "GET", path, NULL, &answer, err) &&
                  add_changes(verification, json_object_get(answer, "records"), err);
        verification->next_offset = first_of(answer, "next");
        end = end < 0 ? first_of(answer, "end") : end;
        json_decref(answer);
        free(path);
        free(query);
        TRY(ok);
    } while (verification->next_offset < end);
    return true;
}

static bool keep_up(struct verification *verification, struct error *err)
{
    return cdc_steady_ms() - verification->looked_ms < LOOK_MS ||
           verify_read_changes(verification, err);
}

/* ---- The table ---- */

static bool add_rows(struct verification *verification, const struct rows *rows,
                     const bool *is_filled, struct error *err)
{
    for (uint32_t row = 0; row < rows->count; row++) {
        verification->row.size = 0;
        for (size_t i = 0; i < rows->schema->root.child_count; i++)
            if (is_filled[i])
                packed_write_field(&rows->root.children[i], row, &verification->row);
        TRY(add(verification, VERIFY_TABLE, buffer_bytes(&verification->row), err));
    }
    verification->table_rows += rows->count;
    return keep_up(verification, err);
}

static bool scan(struct verification *verification, struct table_reader *reader, struct error *err)
{
    const struct field *root = &reader->schema->root;
    bool *is_filled = arena_alloc(&reader->arena, root->child_count, sizeof *is_filled);
    for (size_t i = 0; i < root->child_count; i++)
        is_filled[i] = has_id(verification->ids, verification->id_count, root->children[i]->id);
    do
        TRY(table_reader_next(reader, err) &&
            add_rows(verification, &reader->rows, is_filled, err));
    while (reader->rows.count > 0);
    return true;
}

bool verify_read_table(struct verification *verification, struct error *err)
{
    const struct job_site *site = verification->run->site;
    struct flat_name name;
    names_split(verification->target->topic, &name);
    struct metadata *metadata = NULL;
    TRY(site->catalog->load(site->catalog->context,
                            (struct table_name){name.namespace_name, name.table}, &metadata, err));
    verification->target->schema = schema_copy(metadata_schema(metadata));
    struct table_reader reader = {0};
    bool ok =
        table_reader_open(&reader, site, metadata, false, err) && scan(verification, &reader, err);
    table_reader_close(&reader);
    return ok;
}

/* ---- The source ---- */

struct copying {
    struct verification *verification;
    const struct cdc_shard *shard;
};

/* The table has null for text that is not UTF-8. */
static bool is_stored(const struct cdc_binding *column, const struct cdc_value *value)
{
    TRY(column->field.id && value->state == CDC_SET);
    if (column->type.id == TYPE_STRING)
        return utf8_valid(value->bytes);
    if (column->type.id != TYPE_LIST || column->element.id != TYPE_STRING)
        return true;
    struct wire elements = wire_make(value->bytes);
    for (struct bytes text; packed_next_element(&elements, &text);)
        TRY(utf8_valid(text));
    return true;
}

static bool take_row(void *context, const struct cdc_value *values, struct error *err)
{
    struct copying *copying = context;
    const struct cdc_shard *shard = copying->shard;
    struct buffer *row = &copying->verification->row;
    row->size = 0;
    for (size_t i = 0; i < shard->listed->column_count; i++)
        if (is_stored(&shard->columns[i], &values[i]))
            packed_write_value(&shard->columns[i].field,
                               (struct value){.unscaled = values[i].unscaled}, row);
    buffer_append(row, shard->constant.data, shard->constant.size);
    copying->verification->source_rows++;
    return add(copying->verification, VERIFY_SOURCE, buffer_bytes(row), err);
}

/* A table may be locked for a moment. */
static bool copy_chunk(const struct cdc_server *server, struct cdc_chunk *chunk, struct error *err)
{
    for (int tries = 1; !server->driver->copy(server->source, chunk, err); tries++) {
        TRY(err->code == ERROR_CONFLICT && tries < CHUNK_TRIES);
        usleep(CHUNK_PAUSE_US);
    }
    return true;
}

bool verify_read_shard(struct verification *verification, const struct cdc_shard *shard,
                       struct error *err)
{
    const struct cdc_table *table = shard->listed;
    struct cdc_key key;
    TRY(cdc_choose_key(verification->run, table, &key, err));
    struct copying copying = {verification, shard};
    struct buffer cursor = {0};
    bool ok = true;
    for (bool is_last = false; ok && !is_last;) {
        struct cdc_chunk chunk = {.table = table,
                                  .order = table->key_count ? table->key : key.columns,
                                  .order_count = table->key_count ? table->key_count : key.count,
                                  .after = buffer_bytes(&cursor),
                                  .rows_wanted = CHUNK_ROWS,
                                  .take = take_row,
                                  .context = &copying};
        ok = copy_chunk(shard->server, &chunk, err) && keep_up(verification, err);
        is_last = chunk.is_last;
        buffer_free(&cursor);
        cursor = chunk.cursor;
    }
    buffer_free(&cursor);
    return ok;
}
