#include "formats/typed/layouts.h"

#include <stdlib.h>

#include "catalog/descriptor.h"
#include "formats/connect_schema.h"
#include "formats/typed/avro.h"
#include "formats/typed/json_schema.h"
#include "formats/typed/protobuf.h"

enum {
    LAYOUTS_BYTES_MAX = 32 << 20,
    FORM_BYTES = 600, /* about what a form takes, with its field and its scratch column */
    BYTES_FOR_A_TEXT_BYTE = 8,
    SOURCE_BYTES = 16 << 10,
};

/* One schema, parsed. */
struct source {
    int32_t id;
    enum schema_type type;
    const struct avro_schema *avro;
    struct protobuf_set protobuf;
    struct schema_source *texts; /* for JSON */
    size_t text_count;
    struct map layouts; /* a layout_key, to the layout or to `fault` */
    struct map symbols;
    struct error fault; /* ERROR_NONE, unless it or one of its messages cannot be used */
    bool is_usable;
};

struct layout_key {
    const struct protobuf_message *message;
    uint64_t role;
};

static void free_source(void *value)
{
    struct source *source = value;
    map_free(&source->layouts, NULL);
    map_free(&source->symbols, NULL);
}

static void free_layout(struct layout *layout)
{
    if (layout->scratch.schema)
        rows_free(&layout->scratch);
    if (layout->schema != layout->carried.types)
        schema_free(layout->schema);
    schema_free(layout->carried.types);
    free(layout->carried.encodings);
    json_decref(layout->carried.defaults);
}

void layouts_clear(struct layouts *layouts)
{
    for (size_t i = 0; i < layouts->count; i++)
        free_layout(layouts->all[i]);
    free(layouts->all);
    map_free(&layouts->sources, free_source);
    arena_free(&layouts->arena);
    *layouts = (struct layouts){
        .shape = layouts->shape, .settings = layouts->settings, .finder = layouts->finder};
}

void layouts_trim(struct layouts *layouts)
{
    if (UNLIKELY(layouts->size_bytes > LAYOUTS_BYTES_MAX))
        layouts_clear(layouts);
}

static bool parse_source(struct layouts *layouts, const struct registry_schema *found,
                         struct source *out)
{
    struct arena *arena = &layouts->arena;
    out->type = found->type;
    layouts->size_bytes += BYTES_FOR_A_TEXT_BYTE * found->descriptors.size;
    if (found->type == SCHEMA_PROTOBUF)
        return protobuf_set_parse(found->descriptors, arena, &out->protobuf, &out->fault);
    struct bytes *texts = arena_alloc(arena, found->source_count, sizeof *texts);
    out->texts = arena_alloc(arena, found->source_count, sizeof *out->texts);
    out->text_count = found->source_count;
    for (size_t i = 0; i < found->source_count; i++) {
        texts[i] = found->sources[i].text;
        layouts->size_bytes += BYTES_FOR_A_TEXT_BYTE * texts[i].size;
        if (found->type == SCHEMA_JSON)
            out->texts[i] = (struct schema_source){
                arena_strdup(arena, found->sources[i].name),
                bytes_make(arena_copy(arena, texts[i].data, texts[i].size), texts[i].size)};
    }
    return found->type == SCHEMA_JSON ||
           avro_schema_parse_all(texts, found->source_count, arena, &out->avro, &out->fault);
}

static bool refuse(const struct source *source, struct error *err)
{
    *err = source->fault;
    err->code = ERROR_INVALID;
    return source->id == LAYOUT_NO_ID ? error_wrap(err, "the descriptor cannot be used")
                                      : error_wrap(err, "schema %d cannot be used", source->id);
}

/* One that cannot be used is remembered too. */
static bool add_source(struct layouts *layouts, int32_t id, struct arena *scratch,
                       struct source **out, struct error *err)
{
    struct registry_schema found;
    if (id != LAYOUT_NO_ID && !layouts->finder.find)
        return error_set(err, ERROR_NOT_FOUND, "no schema has id %d", id);
    TRY(id == LAYOUT_NO_ID ||
        layouts->finder.find(layouts->finder.context, id, scratch, &found, err));
    struct source *source = *out = arena_alloc(&layouts->arena, 1, sizeof *source);
    *source = (struct source){.id = id, .type = SCHEMA_PROTOBUF};
    source->is_usable = id != LAYOUT_NO_ID ? parse_source(layouts, &found, source)
                                           : descriptor_parse(layouts->settings, &layouts->arena,
                                                              &source->protobuf, &source->fault);
    map_put(&layouts->sources, MAP_KEY(id), source);
    layouts->size_bytes += SOURCE_BYTES;
    return true;
}

static bool find_source(struct layouts *layouts, int32_t id, struct source **out, struct error *err)
{
    struct arena scratch = {0};
    *out = map_get(&layouts->sources, MAP_KEY(id));
    bool ok = *out || add_source(layouts, id, &scratch, out, err);
    arena_free(&scratch);
    return ok && ((*out)->is_usable || refuse(*out, err));
}

static const struct protobuf_message *own_file(const struct source *source)
{
    return &source->protobuf.files[source->protobuf.file_count - 1];
}

static void put_path(const struct protobuf_message *message, int64_t count, struct buffer *out)
{
    if (!message->parent)
        return buffer_zigzag(out, count);
    put_path(message->parent, count + 1, out);
    buffer_zigzag(out, message - message->parent->nested);
}

static void set_framing(struct layouts *layouts, const struct source *source,
                        const struct protobuf_message *message, struct layout *layout)
{
    struct buffer framing = {0};
    bool is_first = message && message == own_file(source)->nested;
    if (source->id != LAYOUT_NO_ID) {
        buffer_byte(&framing, 0);
        store_be32(buffer_extend(&framing, sizeof(uint32_t)), (uint32_t)source->id);
        if (is_first)
            buffer_byte(&framing, 0);
        else if (message)
            put_path(message, 0, &framing);
    }
    layout->framing =
        bytes_make(arena_copy(&layouts->arena, framing.data, framing.size), framing.size);
    layout->message = message && !(is_first && framing.size) ? message->name : NULL;
    buffer_free(&framing);
}

static void note_forms(struct layout *layout, const struct form *parent)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct form *form = parent->children[i];
        if (!form->field)
            continue;
        /* A union that was one type when its column was made still fills it. */
        layout->notes[form->field->id] = (struct json_note){
            .writes_null = layout->type == SCHEMA_AVRO && !parent->is_choice,
            .is_bare = form->is_choice && form->twin && form->twin->type.id != TYPE_STRUCT,
            .is_json = form->is_json};
        note_forms(layout, form);
    }
}

/* Debezium fills the columns that a delete did not log with these. */
static json_t *find_defaults(const struct form *event)
{
    json_t *defaults = json_object();
    for (size_t i = 0; i < event->child_count; i++) {
        const struct form *row = event->children[i];
        for (size_t j = 0; row->twin && j < row->child_count; j++) {
            const struct form *form = row->children[j];
            if (form->field && form->avro.default_json)
                json_object_set_new(defaults, form->field->name,
                                    connect_load(bytes_of(form->avro.default_json)));
        }
    }
    return defaults;
}

static bool lay_forms(struct layouts *layouts, struct source *source,
                      const struct protobuf_message *message, struct layout *layout)
{
    struct form_builder builder = {.shape = layouts->shape,
                                   .role = layout->role,
                                   .arena = &layouts->arena,
                                   .symbols = &source->symbols,
                                   .is_partial = layouts->settings->merge == MERGE_PARTIAL};
    bool ok =
        message
            ? form_build(&builder, protobuf_fill_forms, message, &layout->root, &source->fault)
            : form_build(&builder, avro_fill_forms, source->avro, &layout->root, &source->fault);
    layouts->size_bytes += builder.form_count * FORM_BYTES;
    TRY(ok);
    layout->carried.types = layout->schema = builder.schema;
    layout->is_bare = builder.is_bare;
    layout->matches = layout->role == ROLE_ROW && form_matches(layout->root, false);
    layout->has_misfits = !form_matches(layout->root, true);
    layout->notes = arena_alloc(&layouts->arena, (size_t)builder.schema->last_field_id + 1,
                                sizeof *layout->notes);
    layout->detours =
        arena_alloc(&layouts->arena, layout->root->child_count, sizeof(struct column *));
    note_forms(layout, layout->root);
    if (layout->role == ROLE_EVENT && !message)
        layout->carried.defaults = find_defaults(layout->root);
    return true;
}

static bool has_same_types(struct shape *shape, const struct field *parent,
                           const struct field *twin)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *column = shape_find(shape, twin->id, bytes_of(field->name));
        TRY(!column ||
            (type_equal(column->type, field->type) && has_same_types(shape, field, column)));
    }
    return true;
}

static bool lay_json(struct layouts *layouts, struct source *source, struct layout *layout)
{
    struct carried *carried = &layout->carried;
    bool *allows_null = NULL;
    carried->types = layout->schema = schema_new();
    TRY(json_schema_declare(source->texts, source->text_count, carried, &allows_null,
                            &source->fault));
    size_t count = (size_t)layout->schema->last_field_id + 1;
    layout->notes = arena_alloc(&layouts->arena, count, sizeof *layout->notes);
    for (size_t i = 0; i < count; i++)
        layout->notes[i].writes_null = allows_null[i];
    free(allows_null);
    layouts->size_bytes += count * FORM_BYTES;
    layout->matches =
        has_same_types(layouts->shape, &layout->schema->root, &shape_schema(layouts->shape)->root);
    return true;
}

static struct schema *copy_row(const struct schema *event)
{
    struct schema *types = schema_new();
    const struct field *row = field_find_child(&event->root, bytes_of("after"));
    for (size_t i = 0; row && row->type.id == TYPE_STRUCT && i < row->child_count; i++)
        schema_add_copy(types, &types->root, i, row->children[i]);
    return types;
}

static bool find_layout(struct layouts *layouts, struct source *source, struct layout_key key,
                        struct layout **out, struct error *err)
{
    void *known = map_get(&source->layouts, MAP_KEY(key));
    if (known) {
        *out = known;
        return known != &source->fault || refuse(source, err);
    }
    struct layout *layout = *out = arena_alloc(&layouts->arena, 1, sizeof *layout);
    *layout = (struct layout){.type = source->type,
                              .role = (enum form_role)key.role,
                              .id = source->id,
                              .carried = {.is_plain = true, .promotes = true}};
    *ARRAY_PUSH(layouts->all, layouts->count) = layout;
    bool ok = source->type == SCHEMA_JSON ? lay_json(layouts, source, layout)
                                          : lay_forms(layouts, source, key.message, layout);
    map_put(&source->layouts, MAP_KEY(key), ok ? (void *)layout : &source->fault);
    TRY(ok || refuse(source, err));
    set_framing(layouts, source, key.message, layout);
    if (layout->role == ROLE_EVENT)
        layout->carried.types = copy_row(layout->schema);
    return true;
}

/* A descriptor has an entry message for each map, which `.proto` text has not. So writers differ in
 * whether they count those. */
static const struct protobuf_message *find_nested(const struct protobuf_message *parent,
                                                  uint64_t index)
{
    if (index < parent->nested_count && !parent->nested[index].is_map_entry)
        return &parent->nested[index];
    for (size_t i = 0; i < parent->nested_count; i++)
        if (!parent->nested[i].is_map_entry && index-- == 0)
            return &parent->nested[i];
    return NULL;
}

static bool take_path(const struct source *source, struct bytes *body,
                      const struct protobuf_message **out, struct error *err)
{
    struct wire wire = wire_make(*body);
    int64_t count = wire_zigzag(&wire);
    *out = count < 0 ? NULL : count == 0 ? find_nested(own_file(source), 0) : own_file(source);
    for (; *out && count > 0; count--)
        *out = find_nested(*out, (uint64_t)wire_zigzag(&wire));
    *body = bytes_make(wire.next, wire.left);
    return (*out && !wire.failed) ||
           error_set(err, ERROR_CORRUPT, "its indexes name no message of schema %d", source->id);
}

static bool find_message(const struct source *source, const char *name,
                         const struct protobuf_message **out, struct error *err)
{
    struct bytes first = bytes_make("", 1);
    if (source->type != SCHEMA_PROTOBUF)
        return true;
    return name ? protobuf_set_find(&source->protobuf, name, out, err)
                : take_path(source, &first, out, err);
}

static inline bool has_framing(const struct layout *layout, struct bytes framed)
{
    TRY((int32_t)load_be32(framed.data + 1) == layout->id && framed.size >= layout->framing.size);
    for (size_t i = FRAME_BYTES; i < layout->framing.size; i++)
        TRY(framed.data[i] == layout->framing.data[i]);
    return true;
}

bool layouts_find(struct layouts *layouts, enum form_role role, struct bytes value,
                  struct layout **out, struct bytes *body, struct error *err)
{
    bool is_framed = value_is_framed(value);
    struct layout *last = *out = layouts->last[role];
    if (LIKELY(last && (is_framed ? has_framing(last, value) : last->id == LAYOUT_NO_ID))) {
        *body = bytes_make(value.data + last->framing.size, value.size - last->framing.size);
        return true;
    }
    struct source *source;
    struct layout_key key = {.role = role};
    *body = is_framed ? bytes_make(value.data + FRAME_BYTES, value.size - FRAME_BYTES) : value;
    TRY(find_source(layouts, is_framed ? (int32_t)load_be32(value.data + 1) : LAYOUT_NO_ID, &source,
                    err));
    if (!is_framed)
        TRY(find_message(source, layouts->settings->protobuf_message, &key.message, err));
    else if (source->type == SCHEMA_PROTOBUF)
        TRY(take_path(source, body, &key.message, err));
    TRY(find_layout(layouts, source, key, out, err));
    layouts->last[role] = *out;
    return true;
}

bool layouts_get(struct layouts *layouts, enum form_role role, int32_t id, const char *message,
                 struct layout **out, struct error *err)
{
    struct layout *last = *out = layouts->last[role];
    if (last && last->id == id &&
        (message && last->message ? strcmp(message, last->message) == 0 : message == last->message))
        return true;
    struct source *source;
    struct layout_key key = {.role = role};
    TRY(find_source(layouts, id, &source, err) && find_message(source, message, &key.message, err));
    TRY(find_layout(layouts, source, key, out, err));
    layouts->last[role] = *out;
    return true;
}
