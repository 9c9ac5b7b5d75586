/* tree.h: DuckDB's syntax trees and plans, as JSON.
 *
 * They hold numbers that jansson refuses or rounds: unsigned 64-bit ones, NaN and Infinity. So here
 * each number is the object {"#": "its text"}. */
#pragma once

#include <jansson.h>

#include "sql/duckdb.h"

/* Calls a DuckDB function such as "json_serialize_sql(?)" on `sql`. `*out` is the caller's. It has
 * "error": true if DuckDB could not do it. */
bool tree_serialize(struct duck_session *session, const char *call, const char *sql, json_t **out,
                    struct error *err);
/* Appends the SQL for a syntax tree. */
bool tree_to_sql(struct duck_session *session, const json_t *tree, struct buffer *out,
                 struct error *err);
/* Written back as SQL, 1e3 would be 1000.0, which is a decimal. So it becomes '1000.0'::DOUBLE. */
void tree_keep_double(json_t *node);

/* A member's text, or "" if it has none. Both take NULL. */
const char *tree_text(const json_t *object, const char *member);
bool tree_is(const json_t *object, const char *member, const char *text);
/* A number's text, or NULL if `value` is not a number. */
const char *tree_number(const json_t *value);
/* False if `value` is not a whole number that fits. */
bool tree_integer(const json_t *value, int64_t *out);

/* The tree of one query, which is not checked as syntax_read would. `*out` is the caller's, after a
 * failure too. */
bool tree_parse(struct duck_session *session, const char *sql, json_t **out, struct error *err);
/* Its query's node. */
json_t *tree_query(const json_t *tree);
/* Appends the SQL for an expression with no alias, which is also the name of its column. */
bool tree_expression_to_sql(struct duck_session *session, json_t *expression, struct buffer *out,
                            struct error *err);
/* A new constant. */
json_t *tree_string(const char *text);

/* Goes through the objects and arrays directly in one: set `parent`, and call tree_next. */
struct tree_cursor {
    json_t *parent;
    json_t *child;
    size_t index;
    void *member;
};

bool tree_next(struct tree_cursor *cursor);
/* Whether an expression of that class is at or below the node. */
bool tree_has_class(const json_t *node, const char *class);
/* In `name.upper()` the parser takes the value's name for the function's schema or catalog. */
bool tree_is_called_on(const json_t *node, const char *name);
