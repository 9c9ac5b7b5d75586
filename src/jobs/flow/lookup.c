#include "jobs/flow/lookup.h"

#include <stdlib.h>

#include "client/client.h"
#include "formats/packed.h"
#include "formats/speller.h"
#include "iceberg/schema_json.h"
#include "table/tables.h"

enum { REQUEST_BYTES_MAX = 1 << 20 }; /* and one key more */

/* As table/lookup.h specifies it. */
struct answer {
    int64_t changelog_end;
    struct bytes commit;
    struct bytes layout;
    struct wire rows;
};

static struct bytes next_part(struct wire *parts)
{
    return wire_bytes(parts, wire_varint(parts));
}

/* Each of the keys has a comma after it. */
static bool ask(struct flow_lookup *lookup, struct bytes keys, struct answer *out,
                struct error *err)
{
    lookup->request.size = 0;
    buffer_byte(&lookup->request, '[');
    buffer_append(&lookup->request, keys.data, keys.size - (keys.size > 0));
    buffer_byte(&lookup->request, ']');
    struct client_request request = {.method = "POST",
                                     .path = lookup->path,
                                     .content_type = "application/json",
                                     .body = buffer_bytes(&lookup->request),
                                     .only_reads = true};
    TRY(client_download(lookup->client, request, &lookup->answer, err));
    out->rows = wire_make(buffer_bytes(&lookup->answer));
    out->changelog_end = wire_zigzag(&out->rows);
    out->commit = next_part(&out->rows);
    out->layout = next_part(&out->rows);
    return !lookup->schema || bytes_equal(out->layout, buffer_bytes(&lookup->layout)) ||
           error_set(err, ERROR_CONFLICT, "its columns have changed");
}

bool flow_lookup_open(struct flow_lookup *lookup, struct client *client, const char *topic,
                      struct error *err)
{
    *lookup = (struct flow_lookup){
        .client = client, .topic = topic, .path = client_table_path(topic, "/lookup?packed=true")};
    struct answer answer;
    TRY(ask(lookup, bytes_of(""), &answer, err));
    buffer_append(&lookup->layout, answer.layout.data, answer.layout.size);

    json_t *layout = json_loads(buffer_string(&lookup->layout), 0, NULL);
    bool ok = schema_from_json(json_object_get(layout, "schema"), &lookup->schema, err);
    const json_t *ids = json_object_get(layout, "key");
    for (size_t i = 0; ok && i < json_array_size(ids) && i < KEY_COLUMNS_MAX; i++)
        lookup->key[lookup->key_count++] =
            schema_find_id(lookup->schema, (int32_t)json_integer_value(json_array_get(ids, i)));
    json_decref(layout);
    lookup->speller = ok ? speller_new(lookup->schema) : NULL;
    return ok;
}

void flow_lookup_close(struct flow_lookup *lookup)
{
    speller_free(lookup->speller);
    schema_free(lookup->schema);
    lookup_cache_free(&lookup->cache);
    free(lookup->path);
    buffer_free(&lookup->layout);
    buffer_free(&lookup->missed);
    buffer_free(&lookup->request);
    buffer_free(&lookup->answer);
    *lookup = (struct flow_lookup){0};
}

bool flow_lookup_refresh(struct flow_lookup *lookup, size_t bytes_max, struct error *err)
{
    struct answer answer;
    if (!ask(lookup, bytes_of(""), &answer, err))
        return error_wrap(err, "table \"%s\"", lookup->topic);
    lookup->cache.bytes_max = bytes_max;
    lookup_cache_catch_up(&lookup->cache, lookup->client, lookup->topic, answer.changelog_end,
                          answer.commit);
    return true;
}

struct search {
    struct flow_lookup *lookup;
    struct rows *found;
    size_t bytes_max;
    size_t *bounds; /* of the keys in `missed` */
    size_t missed_count;
};

static void add_row(struct rows *found, struct bytes row)
{
    if (row.size > 0) {
        packed_read(row, found);
        found->count++;
    }
}

static bool check_size(const struct search *search, struct error *err)
{
    return search->found->count <= 1 || rows_size(search->found) <= search->bytes_max ||
           error_set(err, ERROR_LIMIT, "the rows of one batch take over %zu MiB",
                     search->bytes_max >> 20);
}

/* Appends the key to `missed`, unless it has a null. */
static bool spell_key(struct flow_lookup *lookup, const struct column *const *key, uint32_t row)
{
    struct buffer *packed = &lookup->request;
    packed->size = 0;
    for (size_t i = 0; i < lookup->key_count; i++) {
        TRY(column_has(key[i], row));
        packed_write_value(lookup->key[i], column_get(key[i], row), packed);
    }
    speller_key(lookup->speller, buffer_bytes(packed), &lookup->missed);
    return true;
}

static void take_cached(struct search *search, const struct column *const *key, uint32_t count)
{
    struct flow_lookup *lookup = search->lookup;
    struct buffer *missed = &lookup->missed;
    missed->size = 0;
    for (uint32_t i = 0; i < count; i++) {
        size_t start = missed->size;
        struct bytes row;
        if (!spell_key(lookup, key, i))
            continue;
        if (lookup_cache_get(&lookup->cache, bytes_make(missed->data + start, missed->size - start),
                             &row)) {
            add_row(search->found, row);
            missed->size = start;
        } else {
            buffer_byte(missed, ',');
            search->bounds[++search->missed_count] = missed->size;
        }
    }
}

static struct bytes missed_keys(const struct search *search, size_t first, size_t end)
{
    return bytes_make(search->lookup->missed.data + search->bounds[first],
                      search->bounds[end] - search->bounds[first]);
}

static bool take_missed(struct search *search, struct error *err)
{
    size_t at_once = LOOKUP_KEYS_MAX;
    for (size_t first = 0; first < search->missed_count;) {
        size_t end = first + 1;
        while (end < search->missed_count && end - first < at_once &&
               missed_keys(search, first, end).size < REQUEST_BYTES_MAX)
            end++;
        struct answer answer;
        if (!ask(search->lookup, missed_keys(search, first, end), &answer, err)) {
            at_once = (end - first) / 2;
            TRY(err->code == ERROR_LIMIT && at_once > 0);
            continue;
        }
        for (; first < end; first++) {
            struct bytes key = missed_keys(search, first, first + 1);
            struct bytes row = next_part(&answer.rows);
            if (answer.rows.failed)
                return error_set(err, ERROR_PROTOCOL, "a look-up's answer is cut short");
            lookup_cache_put(&search->lookup->cache, bytes_make(key.data, key.size - 1), row);
            add_row(search->found, row);
        }
        TRY(check_size(search, err));
    }
    return true;
}

bool flow_lookup_run(struct flow_lookup *lookup, const struct column *const *key, uint32_t count,
                     struct rows *found, size_t bytes_max, struct error *err)
{
    struct search search = {.lookup = lookup,
                            .found = found,
                            .bytes_max = bytes_max,
                            .bounds = mem_zalloc((size_t)count + 1, sizeof(size_t))};
    take_cached(&search, key, count);
    lookup->asked_count += search.missed_count;
    bool ok = check_size(&search, err) && take_missed(&search, err);
    free(search.bounds);
    return ok || error_wrap(err, "table \"%s\"", lookup->topic);
}
