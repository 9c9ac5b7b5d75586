#include "jobs/flow/lookup.h"

#include <stdlib.h>

#include "client/client.h"
#include "formats/packed.h"
#include "formats/value_json.h"
#include "iceberg/schema_json.h"
#include "table/tables.h"

enum { REQUEST_BYTES_MAX = 1 << 20 }; /* and one key more */

static bool keep_answer(void *context, struct bytes data, struct error *err)
{
    (void)err;
    buffer_append(context, data.data, data.size);
    return true;
}

/* Sends `request`. `*parts` are those of table/lookup.h's answer. */
static bool ask(struct flow_lookup *lookup, struct wire *parts, struct error *err)
{
    lookup->answer.size = 0;
    struct client_request request = {.method = "POST",
                                     .path = lookup->path,
                                     .content_type = "application/json",
                                     .body = buffer_bytes(&lookup->request),
                                     .only_reads = true, .on_data = keep_answer,
                                     .context = &lookup->answer};
    TRY(client_stream(lookup->client, &request, err));
    *parts = wire_make(buffer_bytes(&lookup->answer));
    return true;
}

static struct bytes next_part(struct wire *parts)
{
    return wire_bytes(parts, wire_varint(parts));
}

bool flow_lookup_open(struct flow_lookup *lookup, struct client *client, const char *topic,
                      struct error *err)
{
    *lookup = (struct flow_lookup){
        .client = client, .topic = topic, .path = client_table_path(topic, "/lookup?packed=true")};
    buffer_text(&lookup->request, "[]");
    struct wire parts;
    TRY(ask(lookup, &parts, err));
    struct bytes text = next_part(&parts);
    buffer_append(&lookup->layout, text.data, text.size);

    json_t *layout = json_loads(buffer_string(&lookup->layout), 0, NULL);
    bool ok = schema_from_json(json_object_get(layout, "schema"), &lookup->schema, err);
    const json_t *ids = json_object_get(layout, "key");
    for (size_t i = 0; ok && i < json_array_size(ids) && i < KEY_COLUMNS_MAX; i++)
        lookup->key[lookup->key_count++] =
            schema_find_id(lookup->schema, (int32_t)json_integer_value(json_array_get(ids, i)));
    json_decref(layout);
    return ok;
}

void flow_lookup_close(struct flow_lookup *lookup)
{
    schema_free(lookup->schema);
    free(lookup->path);
    buffer_free(&lookup->layout);
    buffer_free(&lookup->request);
    buffer_free(&lookup->answer);
    *lookup = (struct flow_lookup){0};
}

static void add_key(struct flow_lookup *lookup, const struct column *const *key, uint32_t row)
{
    for (size_t i = 0; i < lookup->key_count; i++)
        if (!column_has(key[i], row))
            return;
    struct buffer *out = &lookup->request;
    if (out->size > 1)
        buffer_byte(out, ',');
    for (size_t i = 0; i < lookup->key_count; i++) {
        buffer_byte(out, i == 0 ? '{' : ',');
        buffer_json_string(out, bytes_of(lookup->key[i]->name));
        buffer_byte(out, ':');
        value_format_json(key[i]->field->type, column_get(key[i], row), false, out);
    }
    buffer_byte(out, '}');
}

/* Fills `request` with at most `count` keys from `first` on, and gives how many it has passed. */
static uint32_t list_keys(struct flow_lookup *lookup, const struct column *const *key,
                          uint32_t first, uint32_t count)
{
    lookup->request.size = 0;
    buffer_byte(&lookup->request, '[');
    uint32_t passed = 0;
    while (passed < count && lookup->request.size < REQUEST_BYTES_MAX)
        add_key(lookup, key, first + passed++);
    buffer_byte(&lookup->request, ']');
    return passed;
}

static bool read_rows(const struct flow_lookup *lookup, struct wire *parts, struct rows *found,
                      struct error *err)
{
    if (!bytes_equal(next_part(parts), buffer_bytes(&lookup->layout)))
        return error_set(err, ERROR_CONFLICT, "its columns have changed");
    while (parts->left > 0 && !parts->failed) {
        struct bytes row = next_part(parts);
        if (row.size > 0) {
            packed_read(row, found);
            found->count++;
        }
    }
    return !parts->failed || error_set(err, ERROR_PROTOCOL, "a look-up's answer is cut short");
}

static bool run(struct flow_lookup *lookup, const struct column *const *key, uint32_t count,
                struct rows *found, size_t bytes_max, struct error *err)
{
    uint32_t at_once = LOOKUP_KEYS_MAX;
    for (uint32_t first = 0; first < count;) {
        uint32_t asked =
            list_keys(lookup, key, first, count - first < at_once ? count - first : at_once);
        struct wire parts;
        if (!ask(lookup, &parts, err)) {
            TRY(err->code == ERROR_LIMIT && asked > 1);
            at_once = asked / 2;
            continue;
        }
        TRY(read_rows(lookup, &parts, found, err));
        if (found->count > 1 && rows_size(found) > bytes_max)
            return error_set(err, ERROR_LIMIT, "the rows of one batch take over %zu MiB",
                             bytes_max >> 20);
        first += asked;
    }
    return true;
}

bool flow_lookup_run(struct flow_lookup *lookup, const struct column *const *key, uint32_t count,
                     struct rows *found, size_t bytes_max, struct error *err)
{
    return run(lookup, key, count, found, bytes_max, err) ||
           error_wrap(err, "table \"%s\"", lookup->topic);
}
