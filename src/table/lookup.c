#include "table/lookup.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "formats/packed.h"
#include "formats/speller.h"
#include "iceberg/schema_json.h"
#include "table/key.h"
#include "table/tables.h"

struct search {
    struct draft *draft;
    struct buffer text;
    struct rows rows; /* one for each key that a row could have */
    struct row_maker *maker;
    bool *fits; /* for each key */
    size_t key_count;
    struct digest *digests;
    size_t *ends;
    struct buffer found;
};

static bool read_keys(struct search *search, struct bytes keys, struct error *err)
{
    buffer_append(&search->text, keys.data, keys.size);
    buffer_byte(&search->text, '}'); /* what json_read needs to end the text */
    struct json_scan scan = {.end = search->text.data + search->text.size};
    struct json_token token;
    const uint8_t *at = json_skip_space(search->text.data);
    const uint8_t *after = *at == '[' ? json_read(&scan, at, &search->found, &token) : NULL;
    if (!after || json_skip_space(after) != scan.end - 1) {
        error_format(err, ERROR_INVALID, "the keys are not a JSON array");
        return error_hint(err, "Send a list such as [{\"id\": 1}, {\"id\": 2}].");
    }
    while (json_next(&at)) {
        if (search->key_count == LOOKUP_KEYS_MAX) {
            error_format(err, ERROR_LIMIT, "there are over %d keys", LOOKUP_KEYS_MAX);
            return error_hint(err, "Look up fewer keys at a time.");
        }
        at = json_read(&scan, at, &search->found, &token);
        bool *fits = ARRAY_PUSH(search->fits, search->key_count);
        if (search->maker && !row_maker_add_key(search->maker, token.source, fits, err))
            return error_wrap(err, "key %zu", search->key_count);
    }
    search->found.size = 0;
    return true;
}

static bool find_rows(struct search *search, const int32_t *ids, size_t id_count, struct error *err)
{
    uint32_t count = search->rows.count;
    struct key_hasher hasher;
    key_hasher_init(&hasher, search->draft->topic, &search->rows, ids, id_count);
    search->digests = mem_resize(NULL, count, sizeof *search->digests);
    search->ends = mem_zalloc((size_t)count + 1, sizeof *search->ends);
    for (uint32_t i = 0; i < count; i++)
        search->digests[i] = key_digest(&hasher, i);
    key_hasher_free(&hasher);
    return resolver_look_up(search->draft->resolver, search->digests, count,
                            LOOKUP_ANSWER_BYTES_MAX, &search->found, search->ends + 1, err);
}

static bool format_rows(const struct search *search, struct buffer *out, struct error *err)
{
    const size_t *bounds = search->ends;
    struct speller *speller = speller_new(search->rows.schema);
    buffer_byte(out, '[');
    for (size_t i = 0; i < search->key_count && out->size <= LOOKUP_ANSWER_BYTES_MAX; i++) {
        if (i > 0)
            buffer_byte(out, ',');
        if (search->fits[i] && bounds[1] > bounds[0])
            speller_row(speller, bytes_make(search->found.data + bounds[0], bounds[1] - bounds[0]),
                        out);
        else
            buffer_text(out, "null");
        bounds += search->fits[i];
    }
    speller_free(speller);
    if (out->size > LOOKUP_ANSWER_BYTES_MAX) {
        buffer_free(out);
        return resolver_refuse_size(LOOKUP_ANSWER_BYTES_MAX, err);
    }
    buffer_byte(out, ']');
    return true;
}

static void add_part(struct buffer *out, const void *data, size_t size)
{
    buffer_varint(out, size);
    buffer_append(out, data, size);
}

static void pack_rows(const struct search *search, const int32_t *ids, size_t id_count,
                      int64_t changelog_end, struct buffer *out)
{
    const struct topic *topic = search->draft->topic;
    buffer_zigzag(out, settings_has_changelog(&topic->settings) ? changelog_end : -1);
    add_part(out, topic->metadata_location, strlen(topic->metadata_location));
    json_t *key = json_array();
    for (size_t i = 0; i < id_count; i++)
        json_array_append_new(key, json_integer(ids[i]));
    json_t *layout =
        json_pack("{so so}", "schema", schema_to_json(search->rows.schema, 0), "key", key);
    char *text = json_dumps(layout, JSON_COMPACT);
    add_part(out, text, strlen(text));
    free(text);
    json_decref(layout);

    const size_t *bounds = search->ends;
    for (size_t i = 0; i < search->key_count; i++) {
        if (search->fits[i] && bounds[1] > bounds[0])
            add_part(out, search->found.data + bounds[0], bounds[1] - bounds[0]);
        else
            buffer_varint(out, 0);
        bounds += search->fits[i];
    }
}

void lookup_run(const struct lookup *lookup, struct draft *draft, int64_t changelog_end)
{
    const struct settings *settings = &draft->topic->settings;
    struct search search = {.draft = draft};
    int32_t ids[KEY_COLUMNS_MAX];
    rows_init(&search.rows, build_schema(draft->build));
    /* Until its first record a table may not have its key's columns, and then no key has a row. */
    size_t id_count = keying_key_ids(settings, search.rows.schema, ids);
    if (id_count > 0)
        search.maker = row_maker_new(draft->shape, &search.rows, settings, false);

    bool ok = read_keys(&search, lookup->keys, lookup->error) &&
              find_rows(&search, ids, id_count, lookup->error);
    if (ok && lookup->is_packed)
        pack_rows(&search, ids, id_count, changelog_end, lookup->answer);
    else if (ok)
        ok = format_rows(&search, lookup->answer, lookup->error);
    if (ok)
        lookup->error->code = ERROR_NONE;

    row_maker_free(search.maker);
    rows_free(&search.rows);
    buffer_free(&search.text);
    buffer_free(&search.found);
    free(search.fits);
    free(search.digests);
    free(search.ends);
}
