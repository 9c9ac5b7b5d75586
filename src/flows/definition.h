/* definition.h: what a user asks of a flow. Any thread.
 *
 * A definition is an object, in one spelling so that equal ones compare equal. It has "kind", and
 * those of the kind's members that were given and are not false or empty. definition.c lists them.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "flows/work.h"

enum { FLOW_TEXT_BYTES_MAX = 256 << 10 }; /* of one member */

/* A route also has two tables of its own. */
enum { ROUTE_TABLES_DEFAULT = 100, ROUTE_TABLES_MAX = FLOW_TARGETS_MAX - 2 };

#define FLOW_PIPELINE "pipeline"
#define FLOW_ROUTE "route"
#define FLOW_VIEW "view"
#define FLOW_CHECK "check"

/* Gives a new definition from a request's body, which may also have "replace" and "dry_run". */
bool flow_read_definition(const char *kind, json_t *body, json_t **out, struct error *err);
