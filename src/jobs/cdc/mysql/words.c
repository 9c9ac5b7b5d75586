#include "jobs/cdc/mysql/words.h"

#include <ctype.h>
#include <strings.h>

static void advance(struct words *words, size_t size)
{
    size = size < words->rest.size ? size : words->rest.size;
    words->rest = bytes_make(words->rest.data + size, words->rest.size - size);
}

static bool skip(struct words *words, const char *text)
{
    size_t size = strlen(text);
    if (words->rest.size < size || memcmp(words->rest.data, text, size) != 0)
        return false;
    advance(words, size);
    return true;
}

static void skip_past(struct words *words, const char *end)
{
    while (words->rest.size > 0 && !skip(words, end))
        advance(words, 1);
}

/* A versioned comment that the server did not execute is logged without its "!". */
static void skip_space(struct words *words)
{
    while (words->rest.size > 0) {
        const uint8_t *at = words->rest.data;
        if (isspace(*at)) {
            advance(words, 1);
        } else if (skip(words, "/*!") || skip(words, "/*M!")) {
            while (words->rest.size > 0 && isdigit(*words->rest.data))
                advance(words, 1);
            words->is_in_comment = true;
        } else if (skip(words, "/*")) {
            skip_past(words, "*/");
        } else if (words->is_in_comment && skip(words, "*/")) {
            words->is_in_comment = false;
        } else if (*at == '#' || (words->rest.size > 2 && at[2] <= ' ' && skip(words, "--"))) {
            skip_past(words, "\n");
        } else {
            return;
        }
    }
}

static bool is_in_name(uint8_t byte)
{
    return byte >= 0x80 || isalnum(byte) || byte == '_' || byte == '$';
}

static size_t measure_quoted(struct bytes text, bool has_escapes)
{
    for (size_t at = 1; at < text.size; at++) {
        bool is_quote = text.data[at] == text.data[0];
        if (is_quote && (at + 1 == text.size || text.data[at + 1] != text.data[0]))
            return at + 1;
        at += is_quote || (has_escapes && text.data[at] == '\\');
    }
    return text.size;
}

void words_next(struct words *words)
{
    words->depth += words->kind == WORD_SIGN && words->text.data[0] == '(';
    skip_space(words);
    struct bytes rest = words->rest;
    uint8_t first = rest.size ? rest.data[0] : 0;
    size_t size = 0;
    if (rest.size == 0) {
        words->kind = WORD_END;
    } else if (first == '`' || (first == '"' && words->sql_mode & SQL_MODE_ANSI_QUOTES)) {
        words->kind = WORD_QUOTED;
        size = measure_quoted(rest, false);
    } else if (first == '\'' || first == '"') {
        words->kind = WORD_STRING;
        size = measure_quoted(rest, !(words->sql_mode & SQL_MODE_NO_BACKSLASH_ESCAPES));
    } else if (is_in_name(first)) {
        words->kind = WORD_BARE;
        while (size < rest.size && is_in_name(rest.data[size]))
            size++;
    } else {
        words->kind = WORD_SIGN;
        words->depth -= first == ')' && words->depth > 0;
        size = 1;
    }
    words->text = bytes_make(rest.data, size);
    advance(words, size);
}

struct words words_start(struct bytes statement, uint64_t sql_mode)
{
    struct words words = {.rest = statement.data ? statement : bytes_of(""), .sql_mode = sql_mode};
    words_next(&words);
    return words;
}

bool words_take(struct words *words, const char *phrase)
{
    struct words ahead = *words;
    bool is_found = false;
    for (const char *at = phrase;; at++) {
        size_t size = strcspn(at, " |");
        is_found |= (ahead.kind == WORD_BARE || ahead.kind == WORD_SIGN) &&
                    ahead.text.size == size &&
                    strncasecmp(at, (const char *)ahead.text.data, size) == 0;
        at += size;
        if (*at == '|')
            continue;
        if (!is_found)
            return false;
        words_next(&ahead);
        is_found = false;
        if (*at == '\0')
            break;
    }
    *words = ahead;
    return true;
}

bool words_are(const struct words *words, const char *phrase)
{
    struct words ahead = *words;
    return words_take(&ahead, phrase);
}

char *words_take_name(struct words *words, struct arena *arena)
{
    if (words->kind != WORD_BARE && words->kind != WORD_QUOTED)
        return NULL;
    struct bytes text = words->text;
    char *name = arena_copy(arena, text.data, text.size);
    if (words->kind == WORD_QUOTED) {
        size_t size = 0;
        for (size_t at = 1; at + 1 < text.size; at += 1 + (text.data[at] == text.data[0]))
            name[size++] = (char)text.data[at];
        name[size] = '\0';
    }
    words_next(words);
    return name;
}
