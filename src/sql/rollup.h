/* rollup.h: the normal form of a query that filters, projects or groups one table.
 *
 * Expressions are nodes of DuckDB's syntax tree (tree.h). In them a column has its table's spelling
 * and no qualifier, an alias or a position is replaced by what it stands for, and nothing has a
 * place in the text. So two spellings of one expression are json_equal. None has a subquery, a
 * window or a volatile function. */
#pragma once

#include "sql/syntax.h"

enum rollup_function { ROLLUP_COUNT, ROLLUP_SUM, ROLLUP_AVG, ROLLUP_MIN, ROLLUP_MAX };

/* Of the nodes that replacing aliases may make, and of groups and aggregates each. */
enum { ROLLUP_NODES_MAX = 100000, ROLLUP_TERMS_MAX = 256 };

/* In a grouped query's results, the columns that stand for group 0 and aggregate 0 are "#g0" and
 * "#a0". */
#define ROLLUP_GROUP_NAME "#g%zu"
#define ROLLUP_AGGREGATE_NAME "#a%zu"

struct rollup_aggregate {
    enum rollup_function function;
    bool is_distinct; /* never for min and max */
    json_t *argument; /* NULL for count(*) */
    json_t *filter;   /* or NULL */
};

/* `{0}` is empty. */
struct rollup {
    /* NULL if the query has this form. Otherwise why not, as "it has a join", and the rest means
     * nothing. */
    const char *obstacle;

    /* Over the source's columns. */
    json_t *filter; /* or NULL */
    json_t *groups; /* an array, with no repeats. SELECT DISTINCT groups by its outputs. */
    struct rollup_aggregate *aggregates; /* no repeats */
    size_t aggregate_count;
    bool is_grouped; /* with no `groups`, the result then has one row even if the source has none */

    /* The results: over the names above if `is_grouped`, or else over the source's columns. */
    json_t *outputs; /* an array with one for each column, stars expanded. They have no names. */
    json_t *having;  /* or NULL */
    /* An array of DuckDB's ORDER_MODIFIER and LIMIT_MODIFIER nodes, as a SELECT_NODE has it. */
    json_t *modifiers;
    bool has_limit;
};

/* The obstacle that shows without the source's columns, or NULL. The source is then
 * `syntax->references[0]`. */
const char *rollup_find_obstacle(const struct syntax *syntax);
/* Reads a query that DuckDB can bind, and that has none of the user's macros left. `columns` are
 * the source's. The tree stays as it is. Free `out` after a failure too; its obstacle lives in
 * `arena`. */
bool rollup_read(struct duck_session *session, const struct syntax *syntax,
                 const struct source_column *columns, size_t column_count, struct arena *arena,
                 struct rollup *out, struct error *err);
void rollup_free(struct rollup *rollup);

bool rollup_aggregate_equal(const struct rollup_aggregate *a, const struct rollup_aggregate *b);
/* The index of an expression in an array of them, or else the array's size. */
size_t rollup_find(const json_t *array, const json_t *expression);
/* A new expression that is the column with this name. */
json_t *rollup_column(const char *name);
/* A copy of `expression` in which each outermost part that equals an item of the array `from` is
 * the same item of `to`. NULL if it has a column or a lambda outside those parts. */
json_t *rollup_substitute(const json_t *expression, const json_t *from, const json_t *to);
/* Appends an expression's SQL, in parentheses. */
bool rollup_format(struct duck_session *session, const json_t *expression, struct buffer *sql,
                   struct error *err);
