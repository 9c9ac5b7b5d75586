#include "sql/text.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

static bool is_name_byte(char byte)
{
    return is_word_byte(byte) || (unsigned char)byte >= 0x80;
}

/* Past the comment at `text`: `text` if there is none, NULL if it has no end. They nest. */
static const char *skip_comment(const char *text)
{
    if (strncmp(text, "--", 2) == 0)
        return text + strcspn(text, "\r\n");
    if (strncmp(text, "/*", 2) != 0)
        return text;
    for (size_t depth = 0; *text;) {
        bool opens = strncmp(text, "/*", 2) == 0;
        bool closes = strncmp(text, "*/", 2) == 0;
        text += opens || closes ? 2 : 1;
        depth += opens;
        if (closes && --depth == 0)
            return text;
    }
    return NULL;
}

const char *text_skip_blank(const char *text)
{
    for (;;) {
        const char *next = isspace((unsigned char)*text) ? text + 1 : skip_comment(text);
        if (!next || next == text)
            return text;
        text = next;
    }
}

/* These give NULL for what has no end. */

static const char *skip_quoted(const char *text, bool has_escapes)
{
    char mark = *text++;
    for (; *text; text++) {
        bool escapes_next = *text == mark ? text[1] == mark : has_escapes && *text == '\\';
        if (escapes_next && text[1])
            text++;
        else if (*text == mark)
            return text + 1;
    }
    return NULL;
}

/* $tag$...$tag$, or just the sign if no tag follows it. */
static const char *skip_dollar_quoted(const char *text)
{
    size_t tag_size = 1;
    while (is_name_byte(text[tag_size]) && !isdigit((unsigned char)text[1]))
        tag_size++;
    if (text[tag_size++] != '$')
        return text + 1;
    for (const char *at = strchr(text + tag_size, '$'); at; at = strchr(at + 1, '$'))
        if (strncmp(at, text, tag_size) == 0)
            return at + tag_size;
    return NULL;
}

static const char *skip_token(const char *text)
{
    if (*text == '\'' || *text == '"')
        return skip_quoted(text, false);
    if ((*text == 'e' || *text == 'E') && text[1] == '\'')
        return skip_quoted(text + 1, true);
    if (*text == '$')
        return skip_dollar_quoted(text);
    if (is_name_byte(*text)) {
        while (is_name_byte(*text) || *text == '$')
            text++;
        return text;
    }
    const char *next = skip_comment(text);
    return next == text ? text + 1 : next;
}

const char *text_token_end(const char *text)
{
    const char *next = skip_token(text);
    return next ? next : text + strlen(text);
}

const char *text_statement_end(const char *text)
{
    while (*text && *text != ';')
        text = text_token_end(text);
    return text;
}

const char *text_group_end(const char *text)
{
    for (size_t depth = 0; text && *text; text = skip_token(text)) {
        depth += *text == '(';
        if (*text == ')' && --depth == 0)
            return text + 1;
    }
    return NULL;
}

void text_quote_default(const char *text, struct buffer *out)
{
    while (*text) {
        size_t size = (size_t)(text_token_end(text) - text);
        if (size == strlen("default") && strncasecmp(text, "default.", size + 1) == 0)
            buffer_text(out, "\"default\"");
        else
            buffer_append(out, text, size);
        text += size;
    }
}

void text_unquote(struct bytes token, struct buffer *out)
{
    bool has_escapes = token.size > 2 && tolower(token.data[0]) == 'e' && token.data[1] == '\'';
    uint8_t mark = token.size > 1 ? token.data[has_escapes] : '\0';
    if (mark != '\'' && mark != '"') {
        for (size_t i = 0; i < token.size; i++)
            buffer_byte(out, (uint8_t)tolower(token.data[i]));
        return;
    }
    for (size_t i = 1 + has_escapes; i + 1 < token.size; i++) {
        i += token.data[i] == mark || (has_escapes && token.data[i] == '\\');
        buffer_byte(out, token.data[i]);
    }
}

bool text_take_words(const char **text, const char *words)
{
    const char *at = *text;
    while (*words) {
        size_t size = strcspn(words, " ");
        at = text_skip_blank(at);
        if (strncasecmp(at, words, size) != 0 || is_name_byte(at[size]))
            return false;
        at += size;
        words += size + (words[size] == ' ');
    }
    *text = at;
    return true;
}

const char *text_find_word(const char *text, const char *word)
{
    size_t size = strlen(word);
    for (const char *at = text; *at; at++)
        if ((at == text || !is_word_byte(at[-1])) && strncasecmp(at, word, size) == 0 &&
            !is_word_byte(at[size]))
            return at + size;
    return NULL;
}
