/* protobuf.h: Protobuf messages to columns and back. */
#pragma once

#include "formats/typed/reading.h"
#include "formats/typed/writing.h"

/* A form's `op`: one of Protobuf's types, or one of these. */
enum {
    PROTOBUF_OP_LIST = PROTOBUF_SINT64 + 1,
    PROTOBUF_OP_MAP,
    PROTOBUF_OP_OPAQUE,    /* a message, as its encoding */
    PROTOBUF_OP_MARK,      /* a message with no fields, as `true` */
    PROTOBUF_OP_WRAPPER,   /* a message whose field 1 is the value */
    PROTOBUF_OP_TIMESTAMP, /* google.protobuf */
    PROTOBUF_OP_DURATION,  /* google.protobuf */
    PROTOBUF_OP_DATE,      /* google.type */
    PROTOBUF_OP_TIME,      /* google.type.TimeOfDay */
    PROTOBUF_OP_DECIMAL,   /* confluent.type */
    PROTOBUF_OP_STRUCT,    /* these three are google.protobuf's, as JSON text */
    PROTOBUF_OP_LIST_VALUE,
    PROTOBUF_OP_VALUE,
};

/* Takes a struct protobuf_message. */
form_filler protobuf_fill_forms;

/* Fills `slot`, or leaves a fault in the report. */
void protobuf_read(struct reading *reading, const struct form *root, struct bytes value,
                   uint32_t slot);
void protobuf_write(struct writing *writing, const struct form *root, uint32_t slot);

/* ---- Between the files ---- */

void protobuf_make_scalar(struct form_builder *builder, struct form *form, enum protobuf_type type);
void protobuf_put_scalar(struct reading *reading, const struct form *form, uint32_t slot,
                         struct protobuf_value value);
struct protobuf_value protobuf_get_scalar(struct writing *writing, const struct form *form,
                                          uint32_t slot);

/* Makes the form a primitive, if its message is one of the well-known types. */
bool known_make(struct form_builder *builder, struct form *form,
                const struct protobuf_message *message);
/* For PROTOBUF_OP_MARK and after. Neither has the message's tag or size. */
void known_read(struct reading *reading, const struct form *form, struct bytes message,
                uint32_t slot);
void known_write(struct writing *writing, const struct form *form, uint32_t slot);

/* For PROTOBUF_OP_STRUCT and after. The first appends JSON to `reading->text`. */
void struct_to_json(struct reading *reading, uint8_t op, struct bytes message);
bool struct_from_json(uint8_t op, struct bytes json, struct buffer *out);

static inline bool protobuf_value_equal(struct protobuf_value a, struct protobuf_value b)
{
    return a.bits == b.bits && bytes_equal(a.bytes, b.bytes);
}
