/* thrift.h: Thrift's binary protocol. Values are read where they lie, so a struct can be sent back
 * with the fields that tarn does not know. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/wire.h"

enum thrift_type {
    THRIFT_STOP = 0,
    THRIFT_BOOL = 2,
    THRIFT_BYTE = 3,
    THRIFT_DOUBLE = 4,
    THRIFT_I16 = 6,
    THRIFT_I32 = 8,
    THRIFT_I64 = 10,
    THRIFT_STRING = 11,
    THRIFT_STRUCT = 12,
    THRIFT_MAP = 13,
    THRIFT_SET = 14,
    THRIFT_LIST = 15,
};

/* `{0}` is a value that is missing. */
struct thrift {
    enum thrift_type type;
    struct bytes bytes; /* all of it */
};

/* Fails the wire if the value is cut short or malformed. */
struct thrift thrift_take(struct wire *wire, enum thrift_type type);
/* The next field of a struct's bytes; false after the last. */
bool thrift_next_field(struct wire *wire, int *id, struct thrift *out);

/* These give nothing, or 0, for a value that is missing or has another type. */
struct thrift thrift_field(struct thrift structure, int id);
struct bytes thrift_text(struct thrift value);
int64_t thrift_integer(struct thrift value);
/* A wire over the structs of a list, to take while any bytes are left. */
struct wire thrift_structs(struct thrift list);
/* A new object from a map of strings, without the entries that are not UTF-8. */
json_t *thrift_texts(struct thrift map);

/* Each writes a field, or for a struct or a list its start. */
void thrift_put(struct buffer *out, int id, struct thrift value);
void thrift_put_bool(struct buffer *out, int id, bool value);
void thrift_put_i32(struct buffer *out, int id, int32_t value);
void thrift_put_i64(struct buffer *out, int id, int64_t value);
void thrift_put_text(struct buffer *out, int id, const char *text);
void thrift_put_texts(struct buffer *out, int id, const json_t *object); /* takes NULL */
void thrift_put_struct(struct buffer *out, int id);
void thrift_put_list(struct buffer *out, int id, enum thrift_type type, size_t count);
/* Ends a struct. */
void thrift_put_stop(struct buffer *out);

/* The start of a message that calls `method`; the fields of its arguments follow. */
void thrift_put_call(struct buffer *out, const char *method);

enum thrift_message { THRIFT_PARTIAL, THRIFT_NO_ANSWER, THRIFT_REPLY, THRIFT_EXCEPTION };

/* What the bytes are so far. For the last two, `*out` is the message's struct. */
enum thrift_message thrift_read_answer(struct bytes bytes, struct thrift *out);
