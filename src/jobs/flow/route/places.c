#include "jobs/flow/route/places.h"

#include <stdio.h>

#define COLUMN_KEY "key_v1"
#define COLUMN_TOPIC "topic"

enum { FOUND_BYTES_MAX = 64 << 20 };

struct place {
    struct outlet *outlet; /* NULL for none */
    uint64_t batch_number; /* of the last that settled it */
};

static struct schema *make_schema(void)
{
    static const struct type text = {.id = TYPE_STRING};
    struct schema *schema = schema_new();
    schema_add(schema, &schema->root, 0, bytes_of(COLUMN_KEY), text)->is_key = true;
    schema_add(schema, &schema->root, 1, bytes_of(COLUMN_TOPIC), text);
    return schema;
}

void places_plan(struct flow *flow, const char *topic)
{
    struct schema *schema = make_schema();
    json_object_update_new(flow_plan_target(flow, topic, schema),
                           json_pack("{s:b, s:{s:s, s:s, s:s}}", "is_own", true, "settings",
                                     "tarn.changelog", "false", "retention.ms", "60000", "tarn.ttl",
                                     "none"));
    schema_free(schema);
}

bool places_open(struct places *places, struct outlets *outlets, const char *topic,
                 struct error *err)
{
    struct flow *flow = outlets->flow;
    places->outlets = outlets;
    places->schema = make_schema();
    rows_init(&places->asked, places->schema);
    TRY(sink_open(flow->sink, topic, places->schema, NULL, &places->target, err));
    TRY(flow_lookup_open(&places->lookup, flow->site->client, topic, err));
    rows_init(&places->found, places->lookup.schema);
    return true;
}

void places_committed(struct places *places)
{
    map_free(&places->recent, NULL);
    arena_free(&places->arena);
}

void places_close(struct places *places)
{
    places_committed(places);
    rows_free(&places->asked);
    rows_free(&places->found);
    flow_lookup_close(&places->lookup);
    schema_free(places->schema);
    record_speller_free(&places->speller);
    buffer_free(&places->key);
}

/* Leaves the key's text in `places->key`. */
static bool spell(struct places *places, const struct key_columns *key, uint32_t row,
                  struct error *err)
{
    for (size_t i = 0; i < key->count; i++) {
        if (i == places->speller.count) {
            char name[24];
            snprintf(name, sizeof name, "%zu", i);
            record_add_member(&places->speller, name);
        }
        record_set_column(&places->speller, i, key->items[i]);
    }
    return record_spell(&places->speller, row, &places->key, err);
}

static struct place *meet(struct places *places, struct bytes key)
{
    struct place *place = map_get(&places->recent, key);
    if (!place) {
        place = arena_alloc(&places->arena, 1, sizeof *place);
        map_put(&places->recent, key, place);
    }
    return place;
}

static bool take_found(struct places *places, struct error *err)
{
    const struct column *keys = rows_own_column(&places->found, COLUMN_KEY);
    const struct column *topics = rows_own_column(&places->found, COLUMN_TOPIC);
    for (uint32_t row = 0; row < places->found.count; row++) {
        struct bytes topic = column_has(topics, row) ? column_bytes(topics, row) : bytes_of("");
        places->key.size = 0;
        buffer_append(&places->key, topic.data, topic.size);
        struct outlet *outlet = outlets_find(places->outlets, buffer_string(&places->key));
        if (!outlet) {
            error_set(err, ERROR_CORRUPT, "a row is in \"%s\", which the route has never written",
                      buffer_string(&places->key));
            return error_hint(err, "Start it afresh with `tarn jobs rerun`.");
        }
        meet(places, column_bytes(keys, row))->outlet = outlet;
    }
    return true;
}

/* A key that only comes is new, and has no place to look up. */
bool places_begin(struct places *places, const struct flow_batch *batch, struct error *err)
{
    struct key_columns key = key_columns_of(batch->rows);
    struct column *asked = &places->asked.root.children[0];
    places->batch_number++;
    rows_truncate(&places->asked, 0);
    rows_truncate(&places->found, 0);
    for (uint32_t row = batch->first; row < batch->end; row++) {
        if (batch->signs[row] > 0)
            continue;
        TRY(spell(places, &key, row, err));
        if (!map_get(&places->recent, buffer_bytes(&places->key)))
            column_put_bytes(asked, places->asked.count++, buffer_bytes(&places->key));
    }
    return places->asked.count == 0 ||
           (flow_lookup_run(&places->lookup, (const struct column *const[]){asked},
                            places->asked.count, &places->found, FOUND_BYTES_MAX, err) &&
            take_found(places, err));
}

/* `outlet` is NULL for nowhere. */
static bool note(struct places *places, const struct outlet *outlet, struct error *err)
{
    struct sink *sink = places->outlets->flow->sink;
    struct rows *rows = &places->asked;
    const struct column *key = &rows->root.children[0];
    rows_truncate(rows, 0);
    column_put_bytes(&rows->root.children[0], rows->count++, buffer_bytes(&places->key));
    if (!outlet)
        return sink_delete(sink, places->target, &key, NULL, 1, err);
    column_put_bytes(&rows->root.children[1], 0, bytes_of(outlet->topic));
    return sink_write(sink, places->target, rows, NULL, 1, err);
}

/* The first call for a key in a batch decides. */
bool places_put(struct places *places, const struct key_columns *key, uint32_t row,
                struct outlet *outlet, struct error *err)
{
    TRY(spell(places, key, row, err));
    struct place *place = meet(places, buffer_bytes(&places->key));
    struct place former = *place;
    if (former.batch_number == places->batch_number)
        return true;
    *place = (struct place){outlet, places->batch_number};
    if (former.outlet == outlet)
        return true;
    TRY(!former.outlet || (outlets_connect(places->outlets, former.outlet, err) &&
                           sink_delete(places->outlets->flow->sink, former.outlet->target,
                                       key->items, &row, 1, err)));
    return note(places, outlet, err);
}

bool places_end(struct places *places, const struct flow_batch *batch, struct error *err)
{
    struct key_columns key = key_columns_of(batch->rows);
    for (uint32_t row = batch->first; row < batch->end; row++)
        TRY(batch->signs[row] > 0 || places_put(places, &key, row, NULL, err));
    return true;
}
