/* update_private.h: what the files that apply updates share. */
#pragma once

#include "base/map.h"
#include "iceberg/members.h"
#include "iceberg/metadata_private.h"
#include "iceberg/update.h"

/* One commit's updates under way. The lists and objects directly below `json` are its own. */
struct updating {
    struct metadata *metadata;
    json_t *json;
    const json_t *before; /* the whole JSON as it was */
    int64_t now_ms;
    bool is_new;            /* the table is being created */
    int32_t last_schema_id; /* these three are of the one last added, or -1 */
    int32_t last_spec_id;
    int32_t last_order_id;
    struct map removed_snapshots; /* by id; they stay in the JSON until the end */
    struct map removed_schemas;
    struct error *err;
};

typedef bool update_action(struct updating *updating, const json_t *update);

update_action update_add_schema, update_set_current_schema, update_remove_schemas;
update_action update_add_spec, update_set_default_spec, update_remove_specs;
update_action update_add_sort_order, update_set_default_sort_order;
/* Checks schemas, specs and orders against each other, once all updates are in. */
bool update_finish_layout(struct updating *updating);

update_action update_add_snapshot, update_remove_snapshots, update_set_ref, update_remove_ref;
update_action update_set_statistics, update_remove_statistics;
update_action update_set_partition_statistics, update_remove_partition_statistics;
/* Takes out the removed snapshots, and logs a move of `main`. */
bool update_finish_snapshots(struct updating *updating);

/* A list directly below the JSON, which is added if there is none. */
json_t *update_list(struct updating *updating, const char *name);
/* Takes out of that list the objects whose member `key` equals `value`. */
void update_remove_where(struct updating *updating, const char *name, const char *key,
                         const json_t *value);

/* A new, checked copy of a schema, without its id. */
bool update_take_schema(const json_t *given, int format_version, json_t **out, struct error *err);
