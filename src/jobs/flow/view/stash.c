#include "jobs/flow/view/stash.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    /* Of the map's entry and slots, and of the allocator's and the buffer's margins. */
    ITEM_OVERHEAD_BYTES = sizeof(struct stash_item) + 96 + BUFFER_SLACK_BYTES,
    FETCH_ITEMS_MAX = 4096,
    FETCH_BYTES_MAX = 1 << 30,
};

struct schema *stash_schema(void)
{
    struct schema *schema = schema_new();
    struct type binary = {.id = TYPE_BINARY};
    struct field *id = schema_add(schema, &schema->root, 0, bytes_of("id"), binary);
    id->is_key = id->required = true;
    schema_add(schema, &schema->root, 1, bytes_of("value"), binary);
    return schema;
}

/* Nobody consumes the topic, and no default of the node or a namespace may expire its rows. */
json_t *stash_settings(void)
{
    return json_pack("{ss ss ss}", "tarn.changelog", "false", "retention.ms", "60000", "tarn.ttl",
                     "none");
}

bool stash_open(struct stash *stash, struct client *client, struct sink *sink, const char *topic,
                bool is_empty, struct error *err)
{
    *stash = (struct stash){.sink = sink, .has_more = !is_empty};
    struct schema *schema = stash_schema();
    json_t *settings = stash_settings();
    bool ok = sink_open(sink, topic, schema, settings, &stash->target, err) &&
              flow_lookup_open(&stash->lookup, client, topic, err);
    json_decref(settings);
    schema_free(schema);
    TRY(ok);
    const struct schema *stored = stash->lookup.schema;
    const struct field *id = schema_find_path(stored, "id");
    const struct field *value = schema_find_path(stored, "value");
    if (!id || !value || id->type.id != TYPE_BINARY || value->type.id != TYPE_BINARY)
        return stash_fail(err);
    rows_init(&stash->ids, sink_schema(stash->target));
    return true;
}

static void free_item(void *pointer)
{
    struct stash_item *item = pointer;
    buffer_free(&item->value);
    free(item);
}

void stash_close(struct stash *stash)
{
    map_free(&stash->items, free_item);
    free(stash->wanted);
    free(stash->changed);
    rows_free(&stash->ids);
    flow_lookup_close(&stash->lookup);
}

bool stash_fail(struct error *err)
{
    error_set(err, ERROR_CORRUPT, "the view's state does not fit the rows of its source");
    return error_hint(err, "Compute it anew with `tarn jobs rerun`.");
}

static void recount(struct stash *stash, struct stash_item *item)
{
    size_t bytes = ITEM_OVERHEAD_BYTES + item->id.size + item->value.capacity;
    stash->held_bytes += bytes - item->counted_bytes;
    stash->changed_bytes += item->is_changed ? bytes - item->counted_bytes : 0;
    item->counted_bytes = bytes;
}

struct stash_item *stash_create(struct stash *stash, struct bytes id)
{
    struct stash_item *item = mem_zalloc(1, sizeof *item);
    map_put(&stash->items, id, item);
    item->id = stash->items.entries[stash->items.count - 1].key;
    item->is_loaded = item->is_used = true;
    recount(stash, item);
    return item;
}

struct stash_item *stash_want(struct stash *stash, struct bytes id)
{
    struct stash_item *item = map_get(&stash->items, id);
    if (item) {
        item->is_used = true;
        return item;
    }
    item = stash_create(stash, id);
    item->is_loaded = !stash->has_more;
    if (!item->is_loaded)
        *ARRAY_PUSH(stash->wanted, stash->wanted_count) = item;
    return item;
}

static bool fetch_some(struct stash *stash, struct stash_item *const *items, uint32_t count,
                       struct error *err)
{
    struct column *ids = &stash->ids.root.children[0];
    rows_truncate(&stash->ids, 0);
    for (; stash->ids.count < count; stash->ids.count++) {
        column_put_bytes(ids, stash->ids.count, items[stash->ids.count]->id);
        items[stash->ids.count]->is_loaded = true;
    }
    const struct schema *schema = stash->lookup.schema;
    struct rows found;
    rows_init(&found, schema);
    const struct column *found_ids = rows_column(&found, schema_find_path(schema, "id"));
    const struct column *values = rows_column(&found, schema_find_path(schema, "value"));
    bool ok = flow_lookup_run(&stash->lookup, (const struct column *[]){ids}, count, &found,
                              FETCH_BYTES_MAX, err);
    for (uint32_t row = 0; ok && row < found.count; row++) {
        struct stash_item *item = map_get(&stash->items, column_bytes(found_ids, row));
        ok = (item && column_has(values, row)) || stash_fail(err);
        if (!ok)
            break;
        struct bytes value = column_bytes(values, row);
        buffer_append(&item->value, value.data, value.size);
        item->is_stored = true;
        recount(stash, item);
    }
    stash->fetched_count += found.count;
    rows_free(&found);
    return ok;
}

bool stash_fetch(struct stash *stash, struct error *err)
{
    while (stash->wanted_count > 0) {
        size_t count =
            stash->wanted_count < FETCH_ITEMS_MAX ? stash->wanted_count : FETCH_ITEMS_MAX;
        stash->wanted_count -= count;
        TRY(fetch_some(stash, stash->wanted + stash->wanted_count, (uint32_t)count, err));
    }
    return true;
}

void stash_change(struct stash *stash, struct stash_item *item)
{
    if (!item->is_changed) {
        item->is_changed = true;
        stash->changed_bytes += item->counted_bytes;
        *ARRAY_PUSH(stash->changed, stash->changed_count) = item;
    }
    recount(stash, item);
}

static bool write_item(struct stash *stash, const struct stash_item *item, struct buffer *text,
                       struct error *err)
{
    text->size = 0;
    buffer_text(text, "{\"id\":\"");
    buffer_base64(text, item->id);
    stash->written_count++;
    if (item->value.size == 0) {
        buffer_text(text, "\"}");
        return sink_add(stash->sink, stash->target, buffer_bytes(text), (struct bytes){0}, err);
    }
    buffer_text(text, "\",\"value\":\"");
    buffer_base64(text, buffer_bytes(&item->value));
    buffer_text(text, "\"}");
    return sink_add(stash->sink, stash->target, (struct bytes){0}, buffer_bytes(text), err);
}

bool stash_write(struct stash *stash, struct error *err)
{
    struct buffer text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < stash->changed_count; i++) {
        struct stash_item *item = stash->changed[i];
        if (item->is_stored || item->value.size > 0)
            ok = write_item(stash, item, &text, err);
        item->is_stored = item->value.size > 0;
        item->is_changed = false;
    }
    stash->changed_count = stash->changed_bytes = 0;
    buffer_free(&text);
    return ok;
}

void stash_trim(struct stash *stash, size_t bytes_max)
{
    struct map *items = &stash->items;
    for (size_t left = 2 * items->count; left > 0 && items->count > 0; left--) {
        if (stash->held_bytes <= bytes_max)
            return;
        stash->hand = (stash->hand + 1) % items->count;
        struct stash_item *item = items->entries[stash->hand].value;
        if (item->is_changed || item->is_used) {
            item->is_used = false;
            continue;
        }
        stash->has_more |= item->is_stored;
        stash->held_bytes -= item->counted_bytes;
        free_item(map_remove(items, item->id));
    }
}
