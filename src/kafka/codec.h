/* codec.h: the field types of Kafka's protocol. Integers are big-endian.
 *
 * In older versions a string follows a 16-bit size, and bytes and arrays a 32-bit one; -1 is null.
 * In "flexible" versions each follows a varint of its size plus one, and every struct ends with
 * tagged fields, which tarn skips and never writes. */
#pragma once

#include "base/buffer.h"
#include "base/wire.h"

enum {
    /* Array elements in one request: enough to name every topic and partition of a full node. */
    REQUEST_ITEMS_MAX = 1 << 17,
    RESPONSE_BYTES_MAX = 32 << 20,
};

/* Fails once and stays failed, as a wire does. Texts are views of the request. */
struct reader {
    struct wire wire;
    bool flexible;
    size_t item_count;
};

int8_t read_i8(struct reader *in);
int16_t read_i16(struct reader *in);
int32_t read_i32(struct reader *in);
int64_t read_i64(struct reader *in);
bool read_bool(struct reader *in);
struct bytes read_string(struct reader *in);
struct bytes read_nullable_string(struct reader *in);
struct bytes read_nullable_bytes(struct reader *in);
/* An array's length, which is safe to allocate and loop for. Null counts as empty. */
size_t read_count(struct reader *in);
size_t read_nullable_count(struct reader *in, bool *is_null);
void read_tags(struct reader *in);

/* Stops growing at RESPONSE_BYTES_MAX. */
struct writer {
    struct buffer buffer;
    bool flexible;
    bool overflowed;
};

void write_raw(struct writer *out, struct bytes bytes);
void write_i8(struct writer *out, int8_t value);
void write_i16(struct writer *out, int16_t value);
void write_i32(struct writer *out, int32_t value);
void write_i64(struct writer *out, int64_t value);
void write_bool(struct writer *out, bool value);
/* These two write null as empty. */
void write_string(struct writer *out, struct bytes text);
void write_bytes(struct writer *out, struct bytes bytes);
void write_nullable_string(struct writer *out, struct bytes text);
/* NULL is null. */
void write_text(struct writer *out, const char *text);
/* The length of an array, or of bytes that follow raw. */
void write_count(struct writer *out, size_t count);
void write_tags(struct writer *out);
