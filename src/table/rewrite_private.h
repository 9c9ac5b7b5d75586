/* rewrite_private.h: a rewrite as the node reads it, and what its source files share. */
#pragma once

#include "base/wire.h"
#include "table/edit.h"
#include "table/rewrite.h"

#define REWRITE_EXTENSION "rewrite"

enum rewrite_map_kind { MAP_NONE, MAP_KEEPS_ORDER, MAP_REORDERS }; /* the format's numbers */

/* Rows are numbered through all the inputs, and likewise through all the outputs. */
struct rewrite_map {
    enum rewrite_map_kind kind;
    const uint8_t *kept;  /* a bit for each row of the inputs, in little-endian words of 64 */
    uint32_t *ranks;      /* for each word, the bits set before it */
    const uint8_t *order; /* if it reorders: the new number of each row that is kept, in 4 bytes */
};

/* All of it is consistent, but has yet to be held against the table's files. */
struct stored_rewrite {
    int64_t base_id;
    struct schema *schema; /* the outputs', with the last field id that the table then had */
    const char **paths;    /* distinct: the inputs', then the outputs', then the dropped files' */
    size_t input_count, output_count, dropped_count;
    /* The number of each file's first row, and then the total. */
    uint64_t *input_starts, *output_starts;
    struct data_file *outputs;
    struct rewrite_map map;

    struct buffer object;
    struct arena arena;
};

/* Free `out` after a failure too. ERROR_INVALID for anything but a sound rewrite of this table. */
bool rewrite_load(struct store *store, const char *uri, const struct metadata *table,
                  struct stored_rewrite *out, struct error *err);
void rewrite_free(struct stored_rewrite *rewrite);

static inline uint64_t rewrite_input_rows(const struct stored_rewrite *rewrite, size_t input)
{
    return rewrite->input_starts[input + 1] - rewrite->input_starts[input];
}

/* ---- rewrite_map.c ---- */

/* Appends the map's bytes, from its kind on. */
bool rewrite_map_write(const struct rewrite *rewrite, struct buffer *out, struct error *err);
/* False unless it maps the rows that it keeps one to one onto the outputs' rows. */
bool rewrite_map_read(struct wire *wire, uint64_t input_rows, uint64_t output_rows,
                      struct arena *arena, struct rewrite_map *out);

/* Gives an input row's number among the outputs' rows; false if they leave it out. */
static inline bool rewrite_map_find(const struct rewrite_map *map, uint64_t row, uint32_t *out)
{
    uint64_t word = load_le64(map->kept + row / 64 * 8);
    uint64_t bit = UINT64_C(1) << row % 64;
    if (!(word & bit))
        return false;
    uint32_t rank = map->ranks[row / 64] + (uint32_t)__builtin_popcountll(word & (bit - 1));
    *out = map->kind == MAP_REORDERS ? load_le32(map->order + (size_t)rank * 4) : rank;
    return true;
}

/* ---- Committing ---- */

/* One attempt, which has passed the checks of history and schema. */
struct rewrite_swap {
    const struct stored_rewrite *rewrite;
    struct edit_subject *subject;
    bool follows_rewrite; /* another has been committed since the base */
    json_t *summary;
    struct arena arena;

    uint64_t carried_count;
    json_t *unused;
};

/* Does all that tables_rewrite does off the loop, and appends its answer. */
bool rewrite_apply(struct edit_subject *subject, const char *uri, struct buffer *answer,
                   struct error *err);
/* Each adds the snapshot, for a table with a key or without. */
bool rewrite_swap_keyed(struct rewrite_swap *swap, struct error *err);
bool rewrite_swap_plain(struct rewrite_swap *swap, struct error *err);

/* Both are false: ERROR_CONFLICT for an input that has gone, and ERROR_INVALID for a file that is
 * not as the rewrite says. */
bool rewrite_input_gone(const char *path, struct error *err);
bool rewrite_refuse_file(const char *path, const char *fault, struct error *err);
