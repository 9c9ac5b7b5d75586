/* message.h: writes the messages of PostgreSQL's protocol, version 3.0. Each is a type (1 byte), a
 * size that counts itself (4) and a body. Integers are big-endian. */
#pragma once

#include "base/buffer.h"

enum { PG_HEADER_BYTES = 5, PG_FORMAT_TEXT = 0, PG_FORMAT_BINARY = 1 };

static inline void pg_put16(struct buffer *out, int32_t value)
{
    store_be16(buffer_extend(out, 2), (uint16_t)value);
}

static inline void pg_put32(struct buffer *out, int64_t value)
{
    store_be32(buffer_extend(out, 4), (uint32_t)value);
}

static inline void pg_put_string(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text) + 1);
}

/* Gives what pg_end takes. */
static inline size_t pg_begin(struct buffer *out, char type)
{
    buffer_byte(out, (uint8_t)type);
    pg_put32(out, 0);
    return out->size - 4;
}

static inline void pg_end(struct buffer *out, size_t start)
{
    store_be32(out->data + start, (uint32_t)(out->size - start));
}

static inline void pg_put_empty(struct buffer *out, char type)
{
    pg_end(out, pg_begin(out, type));
}

/* One column of a RowDescription. */
struct pg_column {
    const char *name;
    uint32_t oid;
    int32_t modifier;
    int16_t size;
    int16_t format;
};

static inline void pg_put_column(struct buffer *out, const struct pg_column *column)
{
    pg_put_string(out, column->name);
    pg_put32(out, 0); /* no table, and no place in one */
    pg_put16(out, 0);
    pg_put32(out, column->oid);
    pg_put16(out, column->size);
    pg_put32(out, column->modifier);
    pg_put16(out, column->format);
}

/* Starts an answer that has one column of text. */
static inline void pg_put_text_column(struct buffer *out, const char *name, int16_t format)
{
    enum { OID_OF_TEXT = 25 };
    size_t start = pg_begin(out, 'T');
    pg_put16(out, 1);
    pg_put_column(out, &(struct pg_column){name, OID_OF_TEXT, -1, -1, format});
    pg_end(out, start);
}

static inline void pg_put_text_row(struct buffer *out, struct bytes text)
{
    size_t start = pg_begin(out, 'D');
    pg_put16(out, 1);
    pg_put32(out, (int64_t)text.size);
    buffer_append(out, text.data, text.size);
    pg_end(out, start);
}
