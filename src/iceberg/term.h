/* term.h: a column or a transform of one, as tarn.partition-by and tarn.sort-by spell it. Private
 * to this folder.
 *
 *   term   path | transform "(" [number ","] path ")"
 *   path   name {"." name}
 *   name   letters, digits, "_", "-", "$", "@" and all beyond ASCII; or any text in double quotes
 *          or backticks, with that quote doubled inside it */
#pragma once

#include "iceberg/transform.h"

/* Set all but `path`, and free that afterwards. */
struct term_parser {
    const char *text;
    const char *at;
    const char *example; /* the hint of a syntax error */
    struct buffer path;
    struct error *err;
};

/* These skip white space, and then take the symbol, or the word in any letter case, if it is next.
 * The symbol NUL stands for the end. */
bool term_accept(struct term_parser *parser, char symbol);
bool term_accept_word(struct term_parser *parser, const char *word);
/* Sets a syntax error, and returns false. */
bool term_expected(struct term_parser *parser, const char *what);
/* Leaves the column in `parser->path`, and `*transform` as it is if the term has none. */
bool term_parse(struct term_parser *parser, struct transform *transform);

/* `otherwise` stands for a column that was dropped. */
void term_format(struct transform transform, const struct field *source, const char *otherwise,
                 struct buffer *out);
