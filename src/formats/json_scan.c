#include "formats/json_scan.h"

#include <assert.h>

#include "base/utf8.h"

bool json_object_text(struct bytes value, struct bytes *out)
{
    if (value.size < 2)
        return false;
    const uint8_t *start = value.data;
    const uint8_t *end = start + value.size;
    if (UNLIKELY(*start != '{' || end[-1] != '}')) {
        if (value.size > 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0)
            start += 3;
        while (start < end && json_is_space(*start))
            start++;
        while (start < end && json_is_space(end[-1]))
            end--;
        if (start == end || *start != '{' || end[-1] != '}')
            return false;
    }
    *out = bytes_make(start, (size_t)(end - start));
    return true;
}

const uint8_t *json_fail(struct json_scan *scan, const uint8_t *at, enum json_fault fault)
{
    scan->fault_at = at < scan->end ? at : scan->end;
    scan->fault = fault;
    return NULL;
}

/* The value of the four hexadecimal digits at `at`, or -1. */
static int32_t read_hex4(const uint8_t *at)
{
    int32_t value = 0;
    for (size_t i = 0; i < 4; i++) {
        int digit = json_hex_digit(at[i]);
        if (digit < 0)
            return -1;
        value = value << 4 | digit;
    }
    return value;
}

/* The byte that a backslash and `letter` stand for, or 0. */
static uint8_t short_escape(uint8_t letter)
{
    static const uint8_t meanings[128] = {
        ['"'] = '"',  ['\\'] = '\\', ['/'] = '/',  ['b'] = '\b',
        ['f'] = '\f', ['n'] = '\n',  ['r'] = '\r', ['t'] = '\t',
    };
    return letter < sizeof meanings ? meanings[letter] : 0;
}

static const uint8_t *skip_any_string(struct json_scan *scan, const uint8_t *at, bool *escaped)
{
    for (at++;;) {
        at = json_skip_plain(at, scan->end);
        if (at >= scan->end || *at < 0x20)
            return json_fail(scan, at, JSON_FAULT_SYNTAX);
        if (*at == '"')
            return at + 1;
        if (*at == '\\') {
            bool is_code = at[1] == 'u' && read_hex4(at + 2) >= 0;
            if (!is_code && !short_escape(at[1]))
                return json_fail(scan, at, JSON_FAULT_SYNTAX);
            at += is_code ? 6 : 2;
            *escaped = true;
        }
        while (*at >= 0x80) {
            size_t size = utf8_sequence_size(at, (size_t)(scan->end - at));
            if (size == 0)
                return json_fail(scan, at, JSON_FAULT_ENCODING);
            at += size;
        }
    }
}

static inline const uint8_t *skip_string(struct json_scan *scan, const uint8_t *at, bool *escaped)
{
    const uint8_t *close = json_skip_plain(at + 1, scan->end);
    if (LIKELY(close < scan->end && *close == '"'))
        return close + 1;
    return skip_any_string(scan, at, escaped);
}

static uint8_t *put_code_point(uint8_t *out, uint32_t code)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (uint8_t)(leads[more] | code >> (6 * more));
    while (more--)
        *out++ = 0x80 | (code >> (6 * more) & 0x3f);
    return out;
}

/* Takes checked contents. Half a surrogate pair becomes U+FFFD and makes the result false. */
static bool unescape(struct bytes contents, struct buffer *text)
{
    bool whole = true;
    text->size = 0;
    uint8_t *out = buffer_reserve(text, contents.size);
    for (const uint8_t *at = contents.data, *end = at + contents.size; at < end;) {
        if (*at != '\\') {
            *out++ = *at++;
        } else if (at[1] != 'u') {
            *out++ = short_escape(at[1]);
            at += 2;
        } else {
            int32_t code = read_hex4(at + 2);
            at += 6;
            int32_t low = at[0] == '\\' && at[1] == 'u' ? read_hex4(at + 2) : 0;
            if (code >> 10 == 0x36 && low >> 10 == 0x37) {
                code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
                at += 6;
            } else if (code >> 11 == 0x1b) {
                code = 0xfffd;
                whole = false;
            }
            out = put_code_point(out, (uint32_t)code);
        }
    }
    text->size = (size_t)(out - text->data);
    return whole;
}

static const uint8_t *skip_digits(struct json_scan *scan, const uint8_t *at)
{
    if (!json_is_digit(*at))
        return json_fail(scan, at, JSON_FAULT_SYNTAX);
    while (json_is_digit(*at))
        at++;
    return at;
}

static const uint8_t *skip_number(struct json_scan *scan, const uint8_t *at)
{
    at += *at == '-';
    at = *at == '0' ? at + 1 : skip_digits(scan, at);
    if (at && *at == '.')
        at = skip_digits(scan, at + 1);
    if (at && (*at | 0x20) == 'e')
        at = skip_digits(scan, at + 1 + (at[1] == '+' || at[1] == '-'));
    return at;
}

static const uint8_t *skip_word(struct json_scan *scan, const uint8_t *at, const char *word)
{
    size_t size = strlen(word);
    return memcmp(at, word, size) == 0 ? at + size : json_fail(scan, at, JSON_FAULT_SYNTAX);
}

static const uint8_t *skip_scalar(struct json_scan *scan, const uint8_t *at, enum json_kind *kind,
                                  bool *escaped)
{
    switch (*at) {
    case '"':
        *kind = JSON_KIND_STRING;
        return skip_string(scan, at, escaped);
    case 'n':
        *kind = JSON_KIND_NULL;
        return skip_word(scan, at, "null");
    case 't':
    case 'f':
        *kind = JSON_KIND_BOOLEAN;
        return skip_word(scan, at, *at == 't' ? "true" : "false");
    default:
        *kind = JSON_KIND_NUMBER;
        return skip_number(scan, at);
    }
}

static const uint8_t *skip_colon(struct json_scan *scan, const uint8_t *at)
{
    at = json_skip_space(at);
    return *at == ':' ? json_skip_space(at + 1) : json_fail(scan, at, JSON_FAULT_SYNTAX);
}

static const uint8_t *skip_name(struct json_scan *scan, const uint8_t *at)
{
    bool escaped = false;
    if (*at != '"')
        return json_fail(scan, at, JSON_FAULT_SYNTAX);
    at = skip_string(scan, at, &escaped);
    return at ? skip_colon(scan, at) : NULL;
}

/* Keeps its own stack, so that no input can exhaust the thread's. */
static const uint8_t *skip_container(struct json_scan *scan, const uint8_t *at, bool *is_void)
{
    uint8_t closers[JSON_DEPTH_MAX];
    size_t depth = 0;
    while (at) {
        bool opened = *at == '{' || *at == '[';
        if (opened) {
            if (scan->depth + depth >= JSON_DEPTH_MAX)
                return json_fail(scan, at, JSON_FAULT_DEPTH);
            closers[depth++] = *at++ == '{' ? '}' : ']';
        } else {
            enum json_kind kind;
            bool escaped = false;
            at = skip_scalar(scan, at, &kind, &escaped);
            if (!at)
                return NULL;
            *is_void &= kind == JSON_KIND_NULL;
        }
        assert(depth > 0); /* The first turn opens a container, and closing it returns. */
        for (at = json_skip_space(at); *at == closers[depth - 1]; at = json_skip_space(at)) {
            opened = false;
            at++;
            if (--depth == 0)
                return at;
            if (at == scan->end)
                return json_fail(scan, at, JSON_FAULT_SYNTAX);
        }
        if (!opened) {
            if (*at != ',')
                return json_fail(scan, at, JSON_FAULT_SYNTAX);
            at = json_skip_space(at + 1);
        }
        if (closers[depth - 1] == '}')
            at = skip_name(scan, at);
    }
    return NULL;
}

const uint8_t *json_read(struct json_scan *scan, const uint8_t *at, struct buffer *scratch,
                         struct json_token *out)
{
    const uint8_t *after;
    bool escaped = false;
    if (*at == '"') {
        out->kind = JSON_KIND_STRING;
        out->is_void = false;
        after = skip_string(scan, at, &escaped);
    } else if (*at == '{' || *at == '[') {
        out->kind = *at == '{' ? JSON_KIND_OBJECT : JSON_KIND_ARRAY;
        out->is_void = true;
        after = skip_container(scan, at, &out->is_void);
        if (after == scan->end) /* The text's own brace closes nothing inside it. */
            return json_fail(scan, after, JSON_FAULT_SYNTAX);
    } else {
        after = skip_scalar(scan, at, &out->kind, &escaped);
        out->is_void = out->kind == JSON_KIND_NULL;
    }
    if (!after)
        return NULL;
    size_t quotes = *at == '"';
    out->source = bytes_make(at, (size_t)(after - at));
    out->text = bytes_make(at + quotes, (size_t)(after - at) - 2 * quotes);
    if (escaped) {
        if (!unescape(out->text, scratch))
            out->kind = JSON_KIND_BROKEN_STRING;
        out->text = buffer_bytes(scratch);
    }
    return after;
}

const uint8_t *json_read_name(struct json_scan *scan, const uint8_t *at, struct buffer *scratch,
                              struct json_token *out)
{
    if (*at != '"')
        return json_fail(scan, at, JSON_FAULT_SYNTAX);
    at = json_read(scan, at, scratch, out);
    return at ? skip_colon(scan, at) : NULL;
}

bool json_next(const uint8_t **at)
{
    const uint8_t *next = json_skip_space(*at);
    if (*next != '}' && *next != ']')
        next = json_skip_space(next + 1); /* past the opening bracket or the comma */
    *at = next;
    return *next != '}' && *next != ']';
}
