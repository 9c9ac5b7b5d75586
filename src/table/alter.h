/* alter.h: a change of a table's settings and columns, as the journal holds it and as it applies.
 * Any thread.
 *
 * ALTER, version 1: the payload of the journal's alter entry, a JSON object.
 *
 *   {"version": 1, "id": 7, "changes": {"tarn.evolve": "false", "retention.ms": null}}
 *
 * A string sets a setting and null restores its default. tarn.columns may also be an object with
 * any of these members, which apply in this order and before the other settings:
 *
 *   "drop": [PATH]            "rename": {PATH: NAME}
 *   "retype": {PATH: TYPE}    once a table has rows, all but promotions are left to a rewrite
 *   "add": LIST               more columns to declare
 *   "add_paths": LIST         the same, where a dotted name leads into a struct
 *
 * `id` lets the node that wrote the entry answer whoever asked. An alter that does not suit the
 * table at its position changes nothing. */
#pragma once

#include "catalog/catalog.h"
#include "columns/schema.h"

/* The caller frees the text. */
char *alter_encode(int64_t id, const json_t *changes);
/* The caller releases `*changes`. ERROR_UNSUPPORTED for another version. */
bool alter_decode(struct bytes payload, int64_t *id, json_t **changes, struct error *err);

/* Whether the changes do more to columns than "add" does. */
bool alter_changes_columns(const json_t *changes);
/* For any others: the topic's explicit settings with them, as settings_apply_changes gives them. */
bool alter_settings(const struct topic *topic, const json_t *node_defaults, const json_t *changes,
                    json_t **out, struct error *err);

/* What a table would be after an alter. */
struct altered {
    json_t *explicit_settings;
    struct settings settings;
    struct schema *schema; /* with the columns that are newly declared */
};

struct alter_subject {
    const struct topic *topic;
    const json_t *node_defaults;
    const struct schema *schema; /* provisional columns included */
    bool has_had_rows;
};

/* A failure is the changes' fault, and leaves `out` empty. */
bool alter_plan(const struct alter_subject *subject, const json_t *changes, struct altered *out,
                struct error *err);
/* What a table would be once the columns of `types`, an object from path to type, are rewritten.
 * `declares` adds them to tarn.columns. Fails likewise. */
bool alter_plan_rewrite(const struct schema *schema, const json_t *explicit,
                        const json_t *node_defaults, const json_t *types, bool declares,
                        struct altered *out, struct error *err);
void altered_free(struct altered *altered); /* takes an empty one */
