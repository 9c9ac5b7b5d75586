/* sink.h: rows and deletes become JSON records and tombstones of any number of topics, inside the
 * flow's open transaction. It ships them a few MiB at a time, so a batch may fan out freely. */
#pragma once

#include <jansson.h>

#include "columns/rows.h"

struct job_site;
struct sink;
struct sink_target;

/* Makes the table if there is none, with `schema`'s columns, its `is_key` fields as the key, and
 * `settings` (an object of strings, or NULL). One that exists gains the columns that it lacks.
 * ERROR_INVALID if `schema` has a key and the table another. The target goes with the sink. */
bool sink_open(struct sink *sink, const char *topic, const struct schema *schema,
               const json_t *settings, struct sink_target **out, struct error *err);
/* The columns that it was opened with, in their order, with the table's own types and key. */
const struct schema *sink_schema(const struct sink_target *target);

/* Adds a record for each of the rows that `picks` names, or with NULL for the first `count`. The
 * rows have the target's columns by name, and may have others after them, which are left out. */
bool sink_write(struct sink *sink, struct sink_target *target, const struct rows *rows,
                const uint32_t *picks, size_t count, struct error *err);
/* The same with a tombstone for each. `key` has, for each of the target's key columns in
 * sink_schema's order, the column that holds its values. */
bool sink_delete(struct sink *sink, struct sink_target *target, const struct column *const *key,
                 const uint32_t *picks, size_t count, struct error *err);
/* Adds a record as it is. A `data` of NULL is null. */
bool sink_add(struct sink *sink, struct sink_target *target, struct bytes key, struct bytes value,
              struct error *err);

/* A new TARGET, as flows/work.h specifies it. */
json_t *sink_describe_target(const char *topic, const struct schema *schema);

/* The rest is for the loop. */

/* Fences the flow's earlier workers. `*notes` is the caller's. */
bool sink_begin(const struct job_site *site, const char *name, struct sink **out, json_t **notes,
                struct error *err);
/* `notes` is an object of those that change, with null for one that goes. */
bool sink_commit(struct sink *sink, json_t *notes, struct error *err);
/* The records added since sink_begin. */
uint64_t sink_count(const struct sink *sink);
void sink_free(struct sink *sink); /* takes NULL */
