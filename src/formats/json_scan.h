/* json_scan.h: the tokens of RFC 8259 JSON, read in place.
 *
 * Text comes from json_object_text, so its last byte is '}'. That byte ends every run of digits or
 * spaces, which spares those loops a bounds check. Functions take the position of a token and
 * return the one after it, which is still inside the text, or NULL if the text is not JSON. */
#pragma once

#include "base/buffer.h"
#include "formats/simd.h"

enum {
    JSON_PADDING_BYTES = 64, /* must be readable after the text */
    JSON_DEPTH_MAX = 1024,
};

enum json_fault { JSON_FAULT_SYNTAX, JSON_FAULT_ENCODING, JSON_FAULT_DEPTH };

struct json_scan {
    const uint8_t *end;      /* just past the last '}' */
    size_t depth;            /* containers open around the next value */
    const uint8_t *fault_at; /* set with `fault` when a call returns NULL */
    enum json_fault fault;
};

enum json_kind {
    JSON_KIND_NULL,
    JSON_KIND_BOOLEAN,
    JSON_KIND_NUMBER,
    JSON_KIND_STRING,
    JSON_KIND_BROKEN_STRING, /* has half a surrogate pair, so no UTF-8 can stand for it */
    JSON_KIND_OBJECT,
    JSON_KIND_ARRAY,
};

struct json_token {
    enum json_kind kind;
    struct bytes source; /* as written */
    struct bytes text;   /* a string's contents, unescaped; otherwise the same as `source` */
    bool is_void;        /* null, or containers with nothing but nulls in them */
};

/* Trims a byte order mark and white space. False unless '{' and '}' then enclose the rest. */
bool json_object_text(struct bytes value, struct bytes *out);

const uint8_t *json_fail(struct json_scan *scan, const uint8_t *at, enum json_fault fault);

static inline bool json_is_space(uint8_t byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static inline bool json_is_digit(uint8_t byte)
{
    return (uint8_t)(byte - '0') < 10;
}

/* The digit's value, or -1. */
static inline int json_hex_digit(uint8_t byte)
{
    uint8_t letter = (uint8_t)((byte | 0x20) - 'a');
    return json_is_digit(byte) ? byte - '0' : letter < 6 ? letter + 10 : -1;
}

static inline const uint8_t *json_skip_space(const uint8_t *at)
{
    while (json_is_space(*at))
        at++;
    return at;
}

/* From inside a string, the next quote, backslash, control or non-ASCII byte. It may be past the
 * text's end. */
static inline const uint8_t *json_skip_plain(const uint8_t *at, const uint8_t *end)
{
    size_t plain;
    do {
        simd_bytes bytes = simd_load(at);
        plain = simd_first((bytes == '"') | (bytes == '\\') | (bytes < 0x20));
        at += plain;
    } while (plain == SIMD_BYTES && at < end);
    return at;
}

/* Reads and checks any value. An escaped string's text is put in `scratch`, which it replaces. */
const uint8_t *json_read(struct json_scan *scan, const uint8_t *at, struct buffer *scratch,
                         struct json_token *out);

/* Reads `"name":` and the space around it. */
const uint8_t *json_read_name(struct json_scan *scan, const uint8_t *at, struct buffer *scratch,
                              struct json_token *out);

/* Steps through a container whose text json_read has already checked. Start with `*at` on its
 * bracket. Each call moves it to the next member or element; the caller then reads that, and sets
 * `*at` to what follows. False at the container's end. */
bool json_next(const uint8_t **at);
