/* Records of one topic mostly repeat the same fields in the same order and spacing. So each field
 * remembers the text that led from its value to the next one, such as `, "price": `, and the usual
 * step is one vector comparison: no scan for the name, no hash and no look-up. */
#include "formats/shredder.h"

#include <stdlib.h>

#include "formats/convert.h"
#include "formats/json_fast.h"
#include "formats/moment.h"
#include "formats/padded.h"

enum { GUESS_BYTES = 2 * SIMD_BYTES, GUESS_WAYS = 2 };

struct guess {
    simd_bytes text[2]; /* zero past `size` */
    simd_bytes mask[2];
    struct node *node; /* NULL for no guess */
    size_t size;
};

/* What has followed one place in an object. */
struct edge {
    struct guess guesses[GUESS_WAYS];
    unsigned oldest;
};

/* Which reader in json_fast.h to try. */
enum route {
    ROUTE_GENERAL,
    ROUTE_STRING,
    ROUTE_LONG,
    ROUTE_INT,
    ROUTE_DOUBLE,
    ROUTE_BOOLEAN,
    ROUTE_TIMESTAMP,
    ROUTE_TIMESTAMPTZ,
};

struct node {
    struct edge next;   /* after this field's value */
    struct edge *first; /* for a struct: after its brace, then after an unknown field */
    struct column *column;
    const struct field *field;
    enum route route;
    bool provisional;
    uint64_t last_run;    /* that had a member for it */
    size_t depth;         /* containers around its value */
    size_t element_bytes; /* for a list or map */
    struct node *children;
};

struct shredder {
    struct shred_report report;
    bool too_wide;
    bool is_flat;
    uint64_t run;
    struct shape *shape;
    struct rows *rows;
    struct node root;
    struct node **nodes; /* by field id */
    struct converter converter;
    struct buffer scratch;
    struct arena arena;
};

size_t shred_slot_bytes(const struct column *column)
{
    size_t bytes = 1 + column->width;
    for (size_t i = 0; column->field->type.id == TYPE_STRUCT && i < column->field->child_count; i++)
        bytes += shred_slot_bytes(&column->children[i]);
    return bytes;
}

static enum route choose_route(enum type_id type)
{
    static const enum route routes[TYPE_MAP + 1] = {
        [TYPE_STRING] = ROUTE_STRING,
        [TYPE_LONG] = ROUTE_LONG,
        [TYPE_INT] = ROUTE_INT,
        [TYPE_DOUBLE] = ROUTE_DOUBLE,
        [TYPE_BOOLEAN] = ROUTE_BOOLEAN,
        [TYPE_TIMESTAMP] = ROUTE_TIMESTAMP,
        [TYPE_TIMESTAMPTZ] = ROUTE_TIMESTAMPTZ,
    };
    return routes[type];
}

static void init_node(struct shredder *shredder, struct node *node, struct column *column)
{
    const struct field *field = column->field;
    shredder->nodes[field->id] = node;
    node->column = column;
    node->field = field;
    node->provisional = shape_is_inferring(shredder->shape, field->id);
    node->route = node->provisional ? ROUTE_GENERAL : choose_route(field->type.id);
    if (!type_is_nested(field->type))
        return;
    node->first = arena_alloc(&shredder->arena, 2, sizeof *node->first);
    node->children = arena_alloc(&shredder->arena, field->child_count, sizeof *node->children);
    int32_t last_id = shape_schema(shredder->shape)->last_field_id;
    for (size_t i = 0; i < field->child_count && field->children[i]->id <= last_id; i++) {
        node->children[i].depth = node->depth + 1;
        init_node(shredder, &node->children[i], &column->children[i]);
        node->element_bytes += shred_slot_bytes(&column->children[i]);
    }
}

struct shredder *shredder_new(struct shape *shape, struct rows *rows,
                              const struct settings *settings)
{
    struct shredder *shredder = mem_zalloc(1, sizeof *shredder);
    shredder->shape = shape;
    shredder->rows = rows;
    shredder->nodes = arena_alloc(&shredder->arena, (size_t)shape_schema(shape)->last_field_id + 1,
                                  sizeof(struct node *));
    converter_init(&shredder->converter, settings);
    init_node(shredder, &shredder->root, &rows->root);
    return shredder;
}

void shredder_free(struct shredder *shredder)
{
    if (!shredder)
        return;
    rescues_free(&shredder->report.rescues);
    converter_free(&shredder->converter);
    buffer_free(&shredder->scratch);
    arena_free(&shredder->arena);
    free(shredder);
}

const struct shred_report *shredder_report(const struct shredder *shredder)
{
    return &shredder->report;
}

size_t shredder_format_rescues(struct shredder *shredder, struct buffer *out)
{
    return rescues_format(&shredder->report.rescues, out);
}

static inline bool guess_matches(const struct guess *guess, const uint8_t *at, const uint8_t *end)
{
    simd_bytes equal = ((simd_load(at) & guess->mask[0]) == guess->text[0]) &
                       ((simd_load(at + SIMD_BYTES) & guess->mask[1]) == guess->text[1]);
    return simd_first(~equal) == SIMD_BYTES && guess->size - 1 < (size_t)(end - at) - 1;
}

static void remember(struct edge *edge, struct bytes text, struct node *node)
{
    if (text.size > GUESS_BYTES)
        return;
    struct guess *guess = &edge->guesses[edge->oldest];
    edge->oldest = (edge->oldest + 1) % GUESS_WAYS;
    *guess = (struct guess){.node = node, .size = text.size};
    memcpy(guess->text, text.data, text.size);
    memset(guess->mask, 0xff, text.size);
}

static const uint8_t *shred_general(struct shredder *shredder, struct node *node, const uint8_t *at,
                                    uint32_t slot);

static inline const uint8_t *fast_timestamp(const struct shredder *shredder, const uint8_t *at,
                                            enum moment_kind wanted, int64_t *micros)
{
    struct bytes text;
    const uint8_t *after = json_fast_string(at, shredder->report.scan.end, &text);
    if (after)
        return moment_parse(text, micros) == wanted ? after : NULL;
    after = json_fast_integer(at, micros);
    return after && convert_epoch(shredder->converter.epoch_unit, *micros, micros) ? after : NULL;
}

static inline __attribute__((always_inline)) const uint8_t *
shred_value(struct shredder *shredder, struct node *node, const uint8_t *at, uint32_t slot)
{
    struct column *column = node->column;
    const uint8_t *after;
    struct bytes text;
    int64_t integer;
    double real;
    bool truth;
    switch (node->route) {
    case ROUTE_STRING:
        if (!(after = json_fast_string(at, shredder->report.scan.end, &text)))
            break;
        padded_put(column, slot, text);
        return after;
    case ROUTE_LONG:
        if (!(after = json_fast_integer(at, &integer)))
            break;
        column_put_i64(column, slot, integer);
        return after;
    case ROUTE_INT:
        if (!(after = json_fast_integer(at, &integer)) || integer != (int32_t)integer)
            break;
        column_put_i32(column, slot, (int32_t)integer);
        return after;
    case ROUTE_DOUBLE:
        if (!(after = json_fast_double(at, &real)))
            break;
        column_open(column, slot);
        ((double *)column->values)[slot] = real;
        return after;
    case ROUTE_BOOLEAN:
        if (!(after = json_fast_boolean(at, &truth)))
            break;
        column_open(column, slot);
        ((uint8_t *)column->values)[slot] = truth;
        return after;
    case ROUTE_TIMESTAMP:
    case ROUTE_TIMESTAMPTZ:
        after = fast_timestamp(
            shredder, at, node->route == ROUTE_TIMESTAMP ? MOMENT_LOCAL : MOMENT_ZONED, &integer);
        if (!after)
            break;
        column_put_i64(column, slot, integer);
        return after;
    case ROUTE_GENERAL:
        break;
    }
    return shred_general(shredder, node, at, slot);
}

/* Reads the value of a field that has no column. */
static const uint8_t *shred_unknown(struct shredder *shredder, const struct node *object,
                                    const uint8_t *start, struct bytes name, const uint8_t *at)
{
    struct shred_report *report = &shredder->report;
    struct buffer scratch = {0}; /* The name may be in the shredder's. */
    struct json_token token;
    size_t first = report->rescues.count;
    report->scan.depth = object->depth + 1;
    at = json_read(&report->scan, at, &scratch, &token);
    buffer_free(&scratch);
    if (at && !token.is_void) {
        report->needs_learning |= shape_may_add(shredder->shape);
        rescues_add(&report->rescues, object->field, false, token.source);
    }
    if (at && report->rescues.count)
        rescues_leave_member(&report->rescues, first, start, name, true);
    return at;
}

/* When no guess holds: reads up to the next member's value, and remembers the way. `*out` is NULL
 * at the object's closing brace, and after a member that has no column. */
static const uint8_t *find_member(struct shredder *shredder, const struct node *object,
                                  const uint8_t *start, struct edge *edge, const uint8_t *from,
                                  struct node **out)
{
    struct json_scan *scan = &shredder->report.scan;
    const uint8_t *at = json_skip_space(from);
    *out = NULL;
    if (*at == '}')
        return at;
    if (edge != object->first) {
        if (*at != ',')
            return json_fail(scan, at, JSON_FAULT_SYNTAX);
        at = json_skip_space(at + 1);
    }
    struct json_token name;
    at = json_read_name(scan, at, &shredder->scratch, &name);
    if (!at)
        return NULL;
    const struct field *field = name.kind == JSON_KIND_STRING
                                    ? shape_find(shredder->shape, object->field->id, name.text)
                                    : NULL;
    if (!field)
        return shred_unknown(shredder, object, start, name.text, at);
    *out = shredder->nodes[field->id];
    remember(edge, bytes_make(from, (size_t)(at - from)), *out);
    return at;
}

/* `start` is on the brace. The result may be the text's end. */
static const uint8_t *shred_members(struct shredder *shredder, struct node *object,
                                    const uint8_t *start, uint32_t slot)
{
    struct rescues *rescues = &shredder->report.rescues;
    const uint8_t *end = shredder->report.scan.end;
    const uint8_t *at = start + 1;
    struct edge *edge = &object->first[0];
    while (*at != '}') {
        struct node *node;
        if (LIKELY(guess_matches(&edge->guesses[0], at, end))) {
            node = edge->guesses[0].node;
            at += edge->guesses[0].size;
        } else if (guess_matches(&edge->guesses[1], at, end)) {
            node = edge->guesses[1].node;
            at += edge->guesses[1].size;
        } else {
            struct node *found;
            at = find_member(shredder, object, start, edge, at, &found);
            if (!at)
                return NULL;
            node = found;
            edge = &object->first[1];
            if (!node)
                continue;
        }
        size_t first = rescues->count;
        node->last_run = shredder->run;
        at = shred_value(shredder, node, at, slot);
        if (UNLIKELY(!at))
            return NULL;
        if (UNLIKELY(rescues->count))
            rescues_leave_member(rescues, first, start, bytes_of(node->field->name), true);
        edge = &node->next;
    }
    return at + 1;
}

static const uint8_t *shred_struct(struct shredder *shredder, struct node *node, const uint8_t *at,
                                   uint32_t slot)
{
    struct json_scan *scan = &shredder->report.scan;
    at = shred_members(shredder, node, at, slot);
    return at == scan->end ? json_fail(scan, at, JSON_FAULT_SYNTAX) : at;
}

static bool count_element(struct shredder *shredder, const struct node *list)
{
    shredder->report.element_bytes += list->element_bytes;
    shredder->too_wide = shredder->report.element_bytes > SHRED_ELEMENTS_BYTES_MAX;
    return !shredder->too_wide;
}

static const uint8_t *shred_list(struct shredder *shredder, struct node *list, const uint8_t *at,
                                 uint32_t slot)
{
    struct rescues *rescues = &shredder->report.rescues;
    column_open_list(list->column, slot);
    at = json_skip_space(at + 1);
    for (size_t index = 0; *at != ']'; index++) {
        if (index > 0 && *at++ != ',')
            return json_fail(&shredder->report.scan, at - 1, JSON_FAULT_SYNTAX);
        if (!count_element(shredder, list))
            return NULL;
        size_t first = rescues->count;
        at = shred_value(shredder, &list->children[0], at, column_add_element(list->column));
        if (!at)
            return NULL;
        if (UNLIKELY(rescues->count > first))
            rescues_leave_element(rescues, first, index);
        at = json_skip_space(at);
    }
    return at + 1;
}

/* Each key of a checked object, as a value of `type`, to where its last member starts.
 * False if a key does not fit the type. */
static bool collect_keys(struct shredder *shredder, struct type type, const uint8_t *at,
                         struct map *members)
{
    struct json_scan *scan = &shredder->report.scan;
    struct buffer key = {0};
    bool fits = true;
    while (fits && json_next(&at)) {
        const uint8_t *member = at;
        struct json_token token;
        struct value value;
        at = json_read_name(scan, at, &shredder->scratch, &token);
        fits = convert(&shredder->converter, type, &token, &value);
        if (fits) {
            key.size = 0;
            value_serialize(type, value, &key);
            map_put(members, buffer_bytes(&key), (void *)member);
            at = json_read(scan, at, &shredder->scratch, &token);
        }
    }
    buffer_free(&key);
    return fits;
}

static bool shred_entry(struct shredder *shredder, struct node *map, const uint8_t *start,
                        const struct map_entry *entry)
{
    struct shred_report *report = &shredder->report;
    struct node *key = &map->children[0];
    struct json_token name;
    struct value value;
    TRY(count_element(shredder, map));
    uint32_t slot = column_add_element(map->column);
    TRY(value_deserialize(key->field->type, entry->key, &value));
    column_put(key->column, slot, value);

    size_t first = report->rescues.count;
    const uint8_t *at = json_read_name(&report->scan, entry->value, &shredder->scratch, &name);
    TRY(shred_value(shredder, &map->children[1], at, slot));
    if (report->rescues.count > first) {
        json_read_name(&report->scan, entry->value, &shredder->scratch, &name);
        rescues_leave_member(&report->rescues, first, start, name.text, false);
    }
    return true;
}

/* Takes a checked object. False if its keys do not fit, and then nothing is stored. */
static bool shred_map(struct shredder *shredder, struct node *map, const uint8_t *start,
                      uint32_t slot)
{
    struct map members = {0};
    bool fits = collect_keys(shredder, map->children[0].field->type, start, &members);
    if (fits)
        column_open_list(map->column, slot);
    for (size_t i = 0; fits && i < members.count; i++)
        if (!shred_entry(shredder, map, start, &members.entries[i]))
            break;
    map_free(&members, NULL);
    return fits;
}

static bool shred_primitive(struct shredder *shredder, const struct node *node,
                            const struct json_token *token, uint32_t slot)
{
    const struct field *field = node->field;
    struct value value = {.bytes = token->source};
    if (node->provisional && shape_may_retype(shredder->shape, field->id, token))
        shredder->report.needs_learning = true;
    /* Declaring a string is how a user keeps a part of the record as JSON text. */
    bool as_json = (token->kind == JSON_KIND_OBJECT || token->kind == JSON_KIND_ARRAY) &&
                   field->type.id == TYPE_STRING && !field->is_key &&
                   shape_is_declared(shredder->shape, field->id);
    TRY(as_json || convert(&shredder->converter, field->type, token, &value));
    column_put(node->column, slot, value);
    return true;
}

static const uint8_t *shred_general(struct shredder *shredder, struct node *node, const uint8_t *at,
                                    uint32_t slot)
{
    enum type_id type = node->field->type.id;
    struct column *column = node->column;
    if (UNLIKELY(column->count > slot)) /* Of a repeated field the last stands. */
        column_truncate(column, slot);
    at = json_skip_space(at);
    if (memcmp(at, "null", 4) == 0)
        return at + 4;
    if (type == TYPE_STRUCT && *at == '{') {
        column_open(column, slot);
        return shred_struct(shredder, node, at, slot);
    }
    if (type == TYPE_LIST && *at == '[' && !shredder->is_flat)
        return shred_list(shredder, node, at, slot);

    struct json_token token;
    shredder->report.scan.depth = node->depth;
    const uint8_t *after = json_read(&shredder->report.scan, at, &shredder->scratch, &token);
    if (!after)
        return NULL;
    bool stored = type_is_nested(node->field->type)
                      ? type == TYPE_MAP && *at == '{' && !shredder->is_flat &&
                            shred_map(shredder, node, at, slot)
                      : shred_primitive(shredder, node, &token, slot);
    if (!stored) {
        column_truncate(column, slot);
        rescues_add(&shredder->report.rescues, node->field, true, token.source);
    }
    return shredder->too_wide ? NULL : after;
}

static inline void begin_run(struct shredder *shredder, const uint8_t *end)
{
    struct shred_report *report = &shredder->report;
    if (UNLIKELY(report->rescues.count))
        rescues_reset(&report->rescues);
    report->scan.end = end;
    report->needs_learning = false;
    report->element_bytes = 0;
    shredder->too_wide = false;
    shredder->run++;
}

bool shredder_run_value(struct shredder *shredder, const struct field *field, uint32_t slot,
                        struct bytes text, struct bytes path)
{
    struct rescues *rescues = &shredder->report.rescues;
    struct node *node = shredder->nodes[field->id];
    begin_run(shredder, text.data + text.size + 1);
    bool ok = shred_value(shredder, node, text.data, slot) != NULL;
    if (rescues->count)
        rescues_leave_member(rescues, 0, NULL, path, false);
    if (ok && !rescues->overflowed)
        return true;
    column_truncate(node->column, slot);
    return false;
}

enum shred_outcome shredder_run(struct shredder *shredder, struct bytes text)
{
    struct shred_report *report = &shredder->report;
    begin_run(shredder, text.data + text.size);
    const uint8_t *after =
        shred_members(shredder, &shredder->root, text.data, shredder->rows->count);
    if (LIKELY(after == report->scan.end))
        return SHRED_OK;
    if (after)
        json_fail(&report->scan, after, JSON_FAULT_SYNTAX);
    return shredder->too_wide ? SHRED_TOO_WIDE : SHRED_MALFORMED;
}

enum shred_outcome shredder_run_flat(struct shredder *shredder, struct bytes text)
{
    shredder->is_flat = true;
    enum shred_outcome outcome = shredder_run(shredder, text);
    shredder->is_flat = false;
    return outcome;
}

void shredder_mark_given(const struct shredder *shredder, uint64_t *given)
{
    for (size_t i = 0; i < shredder->root.field->child_count; i++)
        given[i / 64] |= (uint64_t)(shredder->root.children[i].last_run == shredder->run)
                         << (i % 64);
}
