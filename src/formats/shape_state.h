/* shape_state.h: what the files behind shape.h share. */
#pragma once

#include "base/map.h"
#include "formats/kinds.h"
#include "formats/shape.h"
#include "iceberg/partition.h"

/* What is known of a field beside its schema. */
struct facts {
    bool declared;
    bool typed;     /* by a record, so that its values say nothing */
    unsigned kinds; /* of a provisional primitive's values */
    enum time_use time_use;
};

struct shape {
    struct schema *schema;
    int32_t last_fixed_id;
    bool evolve;
    size_t leaf_count;
    struct facts *facts; /* by field id */
    size_t fact_count;
    struct map names; /* a parent's id and a folded name, to the field */
    struct map paths; /* a folded dotted path, to the field */
    json_t *notes;
    struct partition_terms terms;
    struct buffer key;
    struct keying keying;
    bool key_is_set;
    bool is_wide; /* records may declare up to the wide limits */

    /* During shape_learn and shape_declare. */
    struct json_scan scan;
    struct buffer scratch;
    enum shape_change change;
};

struct facts *shape_facts(struct shape *shape, const struct field *field);
/* The place of a new last child. */
size_t shape_end_of(const struct field *parent);
/* Whether a column, or a reserved name, has the dotted path of a field that is not yet indexed. */
bool shape_path_is_taken(struct shape *shape, const struct field *field);
/* Lets shape_find see a new field. */
void shape_index(struct shape *shape, struct field *field);
enum time_use shape_time_use(struct shape *shape, const struct field *field);
void shape_retype(struct shape *shape, struct field *field, struct type type);
void shape_load_key(struct shape *shape, const struct settings *settings);
