#include "protobuf/defaults.h"

#include <stdlib.h>

/* C's escapes, in place. Returns the size. */
static size_t unescape(char *text)
{
    static const char letters[] = "abfnrtv";
    static const char controls[] = "\a\b\f\n\r\t\v";
    char *out = text;
    for (const char *at = text; *at; out++) {
        bool is_escape = at[0] == '\\' && at[1];
        at += is_escape;
        if (is_escape && (*at == 'x' || (*at >= '0' && *at <= '7'))) {
            bool is_hex = *at == 'x';
            char digits[4] = {0};
            char *end;
            at += is_hex;
            memcpy(digits, at, is_hex ? 2 : 3);
            *out = (char)strtol(digits, &end, is_hex ? 16 : 8);
            at += end - digits;
        } else {
            const char *letter = is_escape ? strchr(letters, *at) : NULL;
            *out = *(letter ? &controls[letter - letters] : at);
            at++;
        }
    }
    return (size_t)(out - text);
}

static uint64_t parse_bits(const struct protobuf_field *field, const char *text)
{
    uint64_t bits = 0;
    double real = strtod(text, NULL);
    float narrow = strtof(text, NULL);
    int64_t integer = strtoll(text, NULL, 10);
    switch (field->type) {
    case PROTOBUF_DOUBLE:
        memcpy(&bits, &real, sizeof real);
        return bits;
    case PROTOBUF_FLOAT:
        return load_le32(&narrow);
    case PROTOBUF_BOOL:
        return strcmp(text, "true") == 0;
    case PROTOBUF_ENUM:
        for (size_t i = 0; i < field->enumeration->count; i++)
            if (strcmp(text, field->enumeration->symbols[i].name) == 0)
                return (uint64_t)(int64_t)field->enumeration->symbols[i].number;
        return 0;
    case PROTOBUF_SINT32:
    case PROTOBUF_SINT64:
        return (uint64_t)integer << 1 ^ (uint64_t)(integer >> 63);
    case PROTOBUF_SFIXED32:
        return (uint32_t)integer;
    default:
        return strtoull(text, NULL, 10);
    }
}

struct protobuf_value protobuf_parse_default(const struct protobuf_field *field, struct bytes text,
                                             struct arena *arena)
{
    char *copy =
        memcpy(arena_alloc(arena, text.size + BUFFER_SLACK_BYTES, 1), text.data, text.size);
    if (field->type == PROTOBUF_STRING)
        return (struct protobuf_value){.bytes = bytes_make(copy, text.size)};
    if (field->type == PROTOBUF_BYTES)
        return (struct protobuf_value){.bytes = bytes_make(copy, unescape(copy))};
    return (struct protobuf_value){.bits = parse_bits(field, copy)};
}
