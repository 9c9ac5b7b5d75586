/* words.h: a statement of MySQL's or MariaDB's, a token at a time. */
#pragma once

#include "base/arena.h"

/* Bits of `sql_mode`. */
enum {
    SQL_MODE_ANSI_QUOTES = 1 << 2,
    SQL_MODE_NO_BACKSLASH_ESCAPES = 1 << 20,
    SQL_MODE_STRICT = 1 << 21 | 1 << 22,
};

enum word_kind { WORD_END, WORD_BARE, WORD_QUOTED, WORD_STRING, WORD_SIGN };

/* Copy it to look ahead. Comments are skipped, but not those that the server executes. */
struct words {
    enum word_kind kind;
    struct bytes text; /* with its quotes */
    size_t depth;      /* parentheses around it; a parenthesis is outside itself */

    struct bytes rest;
    uint64_t sql_mode;
    bool is_in_comment;
};

/* At the first token of UTF-8 text. */
struct words words_start(struct bytes statement, uint64_t sql_mode);
void words_next(struct words *words);

/* A phrase is keywords in capitals, or signs, with spaces between; "A|B" is either keyword. */
bool words_are(const struct words *words, const char *phrase);
/* The same, and moves past it if it is there. */
bool words_take(struct words *words, const char *phrase);
/* Moves past a name and gives it unquoted; or NULL. */
char *words_take_name(struct words *words, struct arena *arena);
