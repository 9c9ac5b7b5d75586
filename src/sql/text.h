/* text.h: the little that tarn reads of SQL without DuckDB's parser: where statements end, and
 * which words they have. */
#pragma once

#include "base/buffer.h"

/* Past any white space and whole comments. */
const char *text_skip_blank(const char *text);
/* Past the word, string, quoted name, comment or other byte at `text`, which is not its end. */
const char *text_token_end(const char *text);
/* The first semicolon outside strings, quoted names and comments, or else the NUL. */
const char *text_statement_end(const char *text);
/* Just past the bracket that closes the one at `text`; or NULL. */
const char *text_group_end(const char *text);
/* If the next words are those of `words`, which single spaces divide, in any letter case, moves
 * `*text` past them. */
bool text_take_words(const char **text, const char *words);
/* Appends what a token stands for: a word in lower case, or what is within its quotes. */
void text_unquote(struct bytes token, struct buffer *out);
/* Just past the first place where `word` stands alone, in any letter case, even in a string or a
 * comment; or NULL. */
const char *text_find_word(const char *text, const char *word);
/* Appends the text with quotes around each `default` that a dot follows. That is a namespace here,
 * and to DuckDB a keyword. */
void text_quote_default(const char *text, struct buffer *out);
