/* spark_text.h: what the two halves of the translation share. */
#pragma once

#include "sql/resolve.h"

struct spark_text {
    struct buffer *out;
    struct arena *arena;
    const struct resolver *tables;
    const char *obstacle; /* the first; what is written after it counts for nothing */
    bool counts_columns;  /* here it would matter that Spark's `*` has tarn's own columns too */
};

void spark_refuse(struct spark_text *text, const char *what);
void spark_name(struct spark_text *text, const char *name);
void spark_string(struct spark_text *text, const char *value);
/* Writes each item of an array, with `between` between them. */
void spark_list(struct spark_text *text, const json_t *items, const char *between,
                void (*write)(struct spark_text *text, const json_t *item));

/* Each takes a node of DuckDB's syntax tree. */
void spark_expression(struct spark_text *text, const json_t *node);
void spark_order(struct spark_text *text, const json_t *node);
void spark_query(struct spark_text *text, const json_t *node);
