/* definition.h: what a job follows, and how that maps to tables. Any thread.
 *
 * A definition is an object, in one spelling so that equal ones compare equal:
 *   {"sources": [URL], "namespace", "tables": [GLOB], "exclude": [GLOB], "merge": ["GLOB=TABLE"],
 *    "key": ["GLOB=COLUMN,..."], "omit": ["GLOB.COLUMN"], "chunk_rows", "settings": {NAME: VALUE}}
 * and perhaps "partition": ["GLOB=TERMS"], "shard_column" and "password_file". It holds no
 * secret. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum {
    CDC_SOURCES_MAX = 64,
    CDC_RULES_MAX = 1000, /* in each list */
    CDC_CHUNK_ROWS_MAX = 1000000,
};

/* Gives a new definition from a request's body, whose other members it ignores, and a new array
 * with the password of each URL, or null. */
bool cdc_read_definition(const char *name, json_t *body, const json_t *node_defaults, json_t **out,
                         json_t **passwords, struct error *err);
/* Whether a job can go from one to the other and keep its positions. ERROR_INVALID. */
bool cdc_check_replacement(const json_t *before, const json_t *after, struct error *err);
