#include "protobuf/descriptor.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/utf8.h"
#include "protobuf/defaults.h"
#include "protobuf/numbers.h"

/* The features of an edition that bear on encoding. A file's syntax stands for some too. */
struct features {
    uint64_t presence;
    uint64_t repeated;
    uint64_t message;
};

/* A field whose type may be defined further on. */
struct link {
    struct protobuf_field *field;
    const struct protobuf_message *owner;
    struct bytes type_name;
    struct bytes default_text;
    bool is_delimited;
};

struct parser {
    struct arena *arena;
    struct map messages; /* by full name */
    struct map enums;
    struct link *links;
    size_t link_count;
    struct error *err;
};

enum wire_type protobuf_wire_type(enum protobuf_type type)
{
    static const enum wire_type types[PROTOBUF_SINT64 + 1] = {
        [PROTOBUF_DOUBLE] = WIRE_FIXED64,   [PROTOBUF_FIXED64] = WIRE_FIXED64,
        [PROTOBUF_SFIXED64] = WIRE_FIXED64, [PROTOBUF_FLOAT] = WIRE_FIXED32,
        [PROTOBUF_FIXED32] = WIRE_FIXED32,  [PROTOBUF_SFIXED32] = WIRE_FIXED32,
        [PROTOBUF_STRING] = WIRE_SIZED,     [PROTOBUF_BYTES] = WIRE_SIZED,
        [PROTOBUF_MESSAGE] = WIRE_SIZED,    [PROTOBUF_GROUP] = WIRE_GROUP,
    };
    return types[type];
}

static struct bytes bytes_at(struct bytes message, uint32_t number)
{
    return protobuf_find(message, number, WIRE_SIZED).bytes;
}

static uint64_t integer_at(struct bytes message, uint32_t number, uint64_t otherwise)
{
    struct wire wire = wire_make(message);
    for (struct protobuf_item item; protobuf_next(&wire, &item);)
        if (item.number == number && item.type == WIRE_VARINT)
            otherwise = item.value.bits;
    return otherwise;
}

static bool next_at(struct wire *wire, uint32_t number, struct bytes *out)
{
    for (struct protobuf_item item; protobuf_next(wire, &item);) {
        *out = item.value.bytes;
        if (item.number == number && item.type == WIRE_SIZED)
            return true;
    }
    return false;
}

static bool refuse(struct parser *parser, const char *what, const char *name)
{
    return error_set(parser->err, ERROR_INVALID, "the Protobuf descriptors have %s in \"%.200s\"",
                     what, name);
}

static bool count_at(struct parser *parser, struct bytes message, uint32_t number, size_t *out)
{
    struct wire wire = wire_make(message);
    *out = 0;
    for (struct bytes item; next_at(&wire, number, &item);)
        ++*out;
    return !wire.failed ||
           error_set(parser->err, ERROR_INVALID, "these are no Protobuf descriptors");
}

static bool take_name(struct parser *parser, struct bytes name, const char *scope, const char **out)
{
    if (name.size == 0 || name.size + strlen(scope) > NAME_BYTES_MAX || !utf8_valid(name) ||
        memchr(name.data, 0, name.size))
        return refuse(parser, "a name that is empty, too long or not text", scope);
    *out = arena_printf(parser->arena, "%s%s%.*s", scope, *scope ? "." : "", (int)name.size,
                        name.data);
    return true;
}

static struct features refine(struct features features, struct bytes set)
{
    return (struct features){integer_at(set, FEATURE_PRESENCE, features.presence),
                             integer_at(set, FEATURE_REPEATED, features.repeated),
                             integer_at(set, FEATURE_MESSAGE, features.message)};
}

static bool parse_enum(struct parser *parser, struct bytes bytes, const char *scope,
                       const struct protobuf_message *parent)
{
    struct protobuf_enum *out = arena_alloc(parser->arena, 1, sizeof *out);
    const char *name;
    TRY(take_name(parser, bytes_at(bytes, ANY_NAME), scope, &name));
    TRY(count_at(parser, bytes, ENUM_VALUE, &out->count));
    out->symbols = arena_alloc(parser->arena, out->count, sizeof *out->symbols);
    out->parent = parent;
    struct wire wire = wire_make(bytes);
    struct protobuf_symbol *symbol = out->symbols;
    for (struct bytes value; next_at(&wire, ENUM_VALUE, &value); symbol++) {
        TRY(take_name(parser, bytes_at(value, ANY_NAME), "", &symbol->name));
        symbol->number = (int32_t)integer_at(value, VALUE_NUMBER, 0);
    }
    map_put(&parser->enums, bytes_of(name), out);
    return true;
}

static int meta_parameter(struct bytes options, const char *name)
{
    struct wire wire = wire_make(bytes_at(options, OPTION_CONFLUENT_META));
    for (struct bytes entry; next_at(&wire, META_PARAMS, &entry);) {
        char digits[6] = {0};
        struct bytes value = bytes_at(entry, 2);
        if (bytes_equal(bytes_at(entry, 1), bytes_of(name)) && value.size - 1 < sizeof digits - 1)
            return (int)strtol(memcpy(digits, value.data, value.size), NULL, 10);
    }
    return 0;
}

static bool parse_field(struct parser *parser, struct bytes bytes, struct features features,
                        const struct protobuf_message *owner, struct protobuf_field *out)
{
    struct bytes options = bytes_at(bytes, FIELD_OPTIONS);
    uint64_t number = integer_at(bytes, FIELD_NUMBER, 0);
    uint64_t type = integer_at(bytes, FIELD_TYPE, 0);
    uint64_t label = integer_at(bytes, FIELD_LABEL, 0);
    uint64_t oneof = integer_at(bytes, FIELD_ONEOF, UINT64_MAX);
    if (number == 0 || number > PROTOBUF_NUMBER_MAX || type == 0 || type > PROTOBUF_SINT64 ||
        (oneof != UINT64_MAX && (oneof >= owner->oneof_count || label == LABEL_REPEATED)))
        return refuse(parser, "a field with no valid number, type or oneof", owner->name);
    features = refine(features, bytes_at(options, OPTION_FIELD_FEATURES));
    enum wire_type wire_type = protobuf_wire_type((enum protobuf_type)type);
    bool is_message = type == PROTOBUF_MESSAGE || type == PROTOBUF_GROUP;
    *out = (struct protobuf_field){
        .number = (uint32_t)number,
        .type = (enum protobuf_type)type,
        .is_repeated = label == LABEL_REPEATED,
        .is_packed = wire_type != WIRE_SIZED && wire_type != WIRE_GROUP &&
                     integer_at(options, OPTION_PACKED, features.repeated == REPEATED_PACKED),
        .is_required = label == LABEL_REQUIRED || features.presence == PRESENCE_REQUIRED,
        .has_presence = is_message || oneof != UINT64_MAX || features.presence != PRESENCE_IMPLICIT,
        /* Proto3's `optional` is written as a oneof of one field. */
        .oneof = integer_at(bytes, FIELD_PROTO3_OPTIONAL, 0) ? -1 : (int32_t)oneof,
        .precision = meta_parameter(options, "precision"),
        .scale = meta_parameter(options, "scale"),
    };
    *ARRAY_PUSH(parser->links, parser->link_count) =
        (struct link){out, owner, bytes_at(bytes, FIELD_TYPE_NAME), bytes_at(bytes, FIELD_DEFAULT),
                      features.message == MESSAGE_DELIMITED};
    return take_name(parser, bytes_at(bytes, ANY_NAME), "", &out->name);
}

static bool check_map_entry(struct parser *parser, const struct protobuf_message *entry)
{
    const struct protobuf_field *fields = entry->fields;
    bool ok = entry->field_count == 2;
    for (uint32_t i = 0; ok && i < 2; i++)
        ok = fields[i].number == i + 1 && !fields[i].is_repeated && fields[i].oneof < 0;
    enum protobuf_type key = ok ? fields[0].type : PROTOBUF_DOUBLE;
    ok = key > PROTOBUF_FLOAT && key != PROTOBUF_ENUM &&
         (key < PROTOBUF_GROUP || key > PROTOBUF_BYTES);
    return ok || refuse(parser, "a map's entry that is not a key and a value", entry->name);
}

/* What a file or a message gives the types inside it. */
struct scope {
    const char *name;
    struct features features;
    unsigned depth;
};

static bool parse_nested(struct parser *parser, struct bytes bytes, struct scope scope,
                         struct protobuf_message *parent);

static bool parse_message(struct parser *parser, struct bytes bytes, struct scope scope,
                          struct protobuf_message *out)
{
    if (++scope.depth > PROTOBUF_DEPTH_MAX)
        return refuse(parser, "messages that nest too deep", scope.name);
    TRY(take_name(parser, bytes_at(bytes, ANY_NAME), scope.name, &out->name));
    TRY(count_at(parser, bytes, MESSAGE_FIELD, &out->field_count));
    TRY(count_at(parser, bytes, MESSAGE_ONEOF, &out->oneof_count));
    out->is_map_entry = integer_at(bytes_at(bytes, MESSAGE_OPTIONS), OPTION_MAP_ENTRY, 0);
    out->fields = arena_alloc(parser->arena, out->field_count, sizeof *out->fields);
    map_put(&parser->messages, bytes_of(out->name), out);
    struct wire wire = wire_make(bytes);
    struct protobuf_field *next = out->fields;
    for (struct bytes field; next_at(&wire, MESSAGE_FIELD, &field);)
        TRY(parse_field(parser, field, scope.features, out, next++));
    TRY(!out->is_map_entry || check_map_entry(parser, out));
    scope.name = out->name;
    return parse_nested(parser, bytes, scope, out);
}

static bool parse_nested(struct parser *parser, struct bytes bytes, struct scope scope,
                         struct protobuf_message *parent)
{
    uint32_t messages = parent->parent ? MESSAGE_NESTED : FILE_MESSAGE;
    TRY(count_at(parser, bytes, messages, &parent->nested_count));
    parent->nested = arena_alloc(parser->arena, parent->nested_count, sizeof *parent->nested);
    struct wire wire = wire_make(bytes);
    struct bytes item;
    for (struct protobuf_message *next = parent->nested; next_at(&wire, messages, &item); next++) {
        next->parent = parent;
        TRY(parse_message(parser, item, scope, next));
    }
    for (wire = wire_make(bytes); next_at(&wire, parent->parent ? MESSAGE_ENUM : FILE_ENUM, &item);)
        TRY(parse_enum(parser, item, scope.name, parent));
    return true;
}

static bool parse_file(struct parser *parser, struct bytes bytes, struct protobuf_message *out)
{
    struct bytes syntax = bytes_at(bytes, FILE_SYNTAX);
    struct bytes package = bytes_at(bytes, FILE_PACKAGE);
    bool is_proto3 = bytes_equal(syntax, bytes_of("proto3"));
    struct features features = {
        .presence = is_proto3 ? PRESENCE_IMPLICIT : 0,
        .repeated = is_proto3 || bytes_equal(syntax, bytes_of("editions")) ? REPEATED_PACKED : 0};
    struct scope scope = {
        "", refine(features, bytes_at(bytes_at(bytes, FILE_OPTIONS), OPTION_FILE_FEATURES)), 0};
    TRY(package.size == 0 || take_name(parser, package, "", &scope.name));
    out->name = scope.name;
    return parse_nested(parser, bytes, scope, out);
}

static bool resolve(struct parser *parser, const struct link *link)
{
    struct protobuf_field *field = link->field;
    struct bytes name = link->type_name;
    if (name.size > 0 && name.data[0] == '.')
        name = bytes_make(name.data + 1, name.size - 1);
    bool is_message = field->type == PROTOBUF_MESSAGE || field->type == PROTOBUF_GROUP;
    if (is_message)
        field->message = map_get(&parser->messages, name);
    else if (field->type == PROTOBUF_ENUM)
        field->enumeration = map_get(&parser->enums, name);
    if ((is_message || field->type == PROTOBUF_ENUM) && !field->message && !field->enumeration) {
        error_format(parser->err, ERROR_INVALID,
                     "the Protobuf descriptors lack the type of field \"%.100s\" in \"%.200s\"",
                     field->name, link->owner->name);
        return error_hint(parser->err, "Give protoc --include_imports.");
    }
    if (field->message && link->is_delimited && !field->message->is_map_entry &&
        !link->owner->is_map_entry)
        field->type = PROTOBUF_GROUP;
    field->has_default = link->default_text.data && !is_message && !field->is_repeated;
    if (field->has_default)
        field->fallback = protobuf_parse_default(field, link->default_text, parser->arena);
    return true;
}

static bool parse_set(struct parser *parser, struct bytes set, struct protobuf_set *out)
{
    TRY(count_at(parser, set, SET_FILE, &out->file_count));
    if (out->file_count == 0)
        return error_set(parser->err, ERROR_INVALID, "the Protobuf descriptors have no file");
    out->files = arena_alloc(parser->arena, out->file_count, sizeof *out->files);
    struct wire wire = wire_make(set);
    struct protobuf_message *next = out->files;
    for (struct bytes file; next_at(&wire, SET_FILE, &file);)
        TRY(parse_file(parser, file, next++));
    for (size_t i = 0; i < parser->link_count; i++)
        TRY(resolve(parser, &parser->links[i]));
    return true;
}

bool protobuf_set_parse(struct bytes set, struct arena *arena, struct protobuf_set *out,
                        struct error *err)
{
    struct parser parser = {.arena = arena, .err = err};
    bool ok = parse_set(&parser, set, out);
    map_free(&parser.messages, NULL);
    map_free(&parser.enums, NULL);
    free(parser.links);
    return ok;
}
