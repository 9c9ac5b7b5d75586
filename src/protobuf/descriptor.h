/* descriptor.h: the messages of a serialized FileDescriptorSet, of proto2, proto3 or an edition.
 * Any number of threads may share them. */
#pragma once

#include "base/arena.h"
#include "protobuf/wire.h"

/* With the numbers that descriptors give them. */
enum protobuf_type {
    PROTOBUF_DOUBLE = 1,
    PROTOBUF_FLOAT,
    PROTOBUF_INT64,
    PROTOBUF_UINT64,
    PROTOBUF_INT32,
    PROTOBUF_FIXED64,
    PROTOBUF_FIXED32,
    PROTOBUF_BOOL,
    PROTOBUF_STRING,
    PROTOBUF_GROUP,
    PROTOBUF_MESSAGE,
    PROTOBUF_BYTES,
    PROTOBUF_UINT32,
    PROTOBUF_ENUM,
    PROTOBUF_SFIXED32,
    PROTOBUF_SFIXED64,
    PROTOBUF_SINT32,
    PROTOBUF_SINT64,
};

enum wire_type protobuf_wire_type(enum protobuf_type type);

struct protobuf_symbol {
    const char *name;
    int32_t number;
};

struct protobuf_enum {
    struct protobuf_symbol *symbols; /* as declared */
    size_t count;
    const struct protobuf_message *parent;
};

struct protobuf_field {
    const char *name;
    uint32_t number;
    enum protobuf_type type;
    bool is_repeated;
    bool is_packed;
    bool is_required;
    bool has_presence; /* a reader can tell that it was left out */
    bool has_default;  /* one that the schema spells out */
    int32_t oneof;     /* the index of its oneof, or -1 */
    struct protobuf_value fallback;
    const struct protobuf_message *message;  /* of a message or group */
    const struct protobuf_enum *enumeration; /* of an enum */
    int precision; /* these two are from Confluent's field_meta; 0 if it has none */
    int scale;
};

/* Whether a reader gets a default of the schema's own for a field that is left out. */
static inline bool protobuf_fills_default(const struct protobuf_field *field)
{
    return field->has_default && field->oneof < 0 && !field->is_required;
}

struct protobuf_message {
    const char *name; /* in full, with no dot in front */
    struct protobuf_field *fields;
    size_t field_count;
    size_t oneof_count;
    bool is_map_entry; /* its fields are then a key and a value */
    /* A file is the parent of its top-level messages, and has none itself. */
    const struct protobuf_message *parent;
    struct protobuf_message *nested;
    size_t nested_count;
};

struct protobuf_set {
    struct protobuf_message *files; /* each has only its name and nested messages */
    size_t file_count;
};

/* `*out` lives in `arena`. ERROR_INVALID, also if the set lacks a type that it uses. */
bool protobuf_set_parse(struct bytes set, struct arena *arena, struct protobuf_set *out,
                        struct error *err);

/* By its full name; or with "", the only top-level message of the last file. ERROR_INVALID, with
 * the nearest name as a hint. */
bool protobuf_set_find(const struct protobuf_set *set, const char *name,
                       const struct protobuf_message **out, struct error *err);

/* Appends a set with only the files that `message` needs, and without their comments or services.
 * `set` is what was parsed from `bytes`. */
void protobuf_set_trim(struct bytes bytes, const struct protobuf_set *set,
                       const struct protobuf_message *message, struct buffer *out);
