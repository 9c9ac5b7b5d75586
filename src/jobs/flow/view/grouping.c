#include "jobs/flow/view/grouping.h"

#include <stdlib.h>

#include "flows/work.h"
#include "formats/value_json.h"
#include "jobs/flow/view/cell.h"

enum {
    STATE_VERSION = 1,
    STASH_MEMORY_DIVISOR = 8, /* of the worker's */
    MEASURE_BYTES = 512,      /* in memory, for a common one */
    TOTALS_ROWS_MAX = 8192,
    TOTALS_BYTES_MAX = 16 << 20,
};

struct group {
    struct stash_item *item;
    int64_t row_count;
    bool is_shown;
    struct measure measures[];
};

/* ---- Groups ---- */

static void spell_id(struct grouping *grouping, const struct rows *rows, uint32_t row)
{
    struct buffer *id = &grouping->id;
    struct buffer *cell = &grouping->cell;
    id->size = 0;
    buffer_byte(id, 'g');
    for (size_t i = 0; i < grouping->terms->group_count; i++) {
        const struct column *column = &rows->root.children[i];
        bool has_value = column_has(column, row);
        cell->size = 0;
        if (has_value)
            cell_write(column->field->type, column_get(column, row), cell);
        buffer_varint(id, cell->size + has_value);
        buffer_append(id, cell->data, cell->size);
    }
}

static struct group *touch(struct grouping *grouping, struct bytes id)
{
    struct group *group = map_get(&grouping->touched, id);
    if (group)
        return group;
    group = mem_zalloc(1, sizeof *group + grouping->terms->measure_count * sizeof(struct measure));
    group->item = stash_want(&grouping->stash, id);
    stash_change(&grouping->stash, group->item);
    map_put(&grouping->touched, id, group);
    return group;
}

/* Reads the groups that were touched from the `first` on. */
static bool read_groups(struct grouping *grouping, size_t first, struct error *err)
{
    const struct terms *terms = grouping->terms;
    TRY(stash_fetch(&grouping->stash, err));
    for (size_t i = first; i < grouping->touched.count; i++) {
        struct group *group = grouping->touched.entries[i].value;
        struct wire wire = wire_make(buffer_bytes(&group->item->value));
        if (wire.left == 0)
            continue;
        group->row_count = (int64_t)wire_varint(&wire);
        group->is_shown = wire_u8(&wire);
        for (size_t j = 0; j < terms->measure_count; j++)
            measure_read(&terms->plans[j], &group->measures[j], &wire);
        TRY((!wire.failed && wire.left == 0) || stash_fail(err));
    }
    return true;
}

/* With no GROUP BY, the one group stays. */
static bool is_gone(const struct grouping *grouping, const struct group *group)
{
    return group->row_count == 0 && grouping->terms->group_count > 0;
}

static void store_group(struct grouping *grouping, const struct group *group)
{
    const struct terms *terms = grouping->terms;
    struct buffer *value = &group->item->value;
    value->size = 0;
    if (is_gone(grouping, group))
        return;
    buffer_varint(value, (uint64_t)group->row_count);
    buffer_byte(value, group->is_shown);
    for (size_t i = 0; i < terms->measure_count; i++)
        measure_write(&terms->plans[i], &group->measures[i], &grouping->cell, value);
    stash_change(&grouping->stash, group->item);
}

static void forget_groups(struct grouping *grouping)
{
    for (size_t i = 0; i < grouping->touched.count; i++) {
        struct group *group = grouping->touched.entries[i].value;
        for (size_t j = 0; j < grouping->terms->measure_count; j++)
            measure_free(&group->measures[j]);
    }
    map_free(&grouping->touched, free);
}

/* ---- Taking terms ---- */

static void want_pages(struct grouping *grouping, const struct rows *rows, size_t measure)
{
    const struct column *column = &rows->root.children[grouping->terms->group_count + measure];
    for (uint32_t row = 0; row < rows->count; row++)
        if (column_has(column, row))
            measure_want_change(&grouping->terms->plans[measure],
                                &grouping->by_row[row]->measures[measure], column_get(column, row),
                                &grouping->pages, &grouping->cell);
}

/* One level of all the trees at a time. */
static bool fetch_pages(struct grouping *grouping, const struct rows *rows, struct error *err)
{
    while (grouping->stash.has_more) {
        for (size_t i = 0; i < grouping->terms->measure_count; i++)
            if (grouping->terms->plans[i].has_multiset)
                want_pages(grouping, rows, i);
        if (grouping->stash.wanted_count == 0)
            break;
        TRY(stash_fetch(&grouping->stash, err));
    }
    return true;
}

static bool take_terms(struct grouping *grouping, const struct rows *rows, struct error *err)
{
    const struct terms *terms = grouping->terms;
    size_t known_count = grouping->touched.count;
    grouping->by_row = mem_resize(grouping->by_row, rows->count, sizeof(struct group *));
    for (uint32_t row = 0; row < rows->count; row++) {
        spell_id(grouping, rows, row);
        grouping->by_row[row] = touch(grouping, buffer_bytes(&grouping->id));
    }
    TRY(read_groups(grouping, known_count, err) && fetch_pages(grouping, rows, err));

    const struct column *arguments = &rows->root.children[terms->group_count];
    const int64_t *signs = arguments[terms->measure_count].values;
    for (uint32_t row = 0; row < rows->count; row++) {
        struct group *group = grouping->by_row[row];
        group->row_count += signs[row];
        TRY(group->row_count >= 0 || stash_fail(err));
        for (size_t i = 0; i < terms->measure_count; i++)
            TRY(!column_has(&arguments[i], row) ||
                measure_change(&terms->plans[i], &group->measures[i],
                               column_get(&arguments[i], row), (int)signs[row], &grouping->pages,
                               &grouping->cell, err));
    }
    return true;
}

bool grouping_take(struct grouping *grouping, struct error *err)
{
    struct flow_query *query = &grouping->terms->query;
    size_t bytes_max = grouping->flow->site->memory_bytes / STASH_MEMORY_DIVISOR;
    bool ok = true;
    do {
        stash_trim(&grouping->stash, bytes_max);
        ok = flow_query_next(query, err) &&
             (query->rows.count == 0 || take_terms(grouping, &query->rows, err));
    } while (ok && query->rows.count > 0);
    size_t group_bytes = (grouping->terms->measure_count + 1) * MEASURE_BYTES;
    grouping->flow->is_dirty |=
        grouping->stash.changed_bytes + grouping->touched.count * group_bytes > bytes_max / 2;
    /* The loop would give the batch again in halves, and some of it has been counted. */
    if (!ok && err->code == ERROR_LIMIT)
        err->code = ERROR_INVALID;
    return ok;
}

/* ---- Writing ---- */

static bool fetch_ends(struct grouping *grouping, struct error *err)
{
    const struct terms *terms = grouping->terms;
    while (grouping->stash.has_more) {
        for (size_t i = 0; i < grouping->touched.count; i++) {
            const struct group *group = grouping->touched.entries[i].value;
            for (size_t j = 0; j < terms->measure_count; j++)
                measure_want_results(&terms->plans[j], &group->measures[j], &grouping->pages);
        }
        if (grouping->stash.wanted_count == 0)
            break;
        TRY(stash_fetch(&grouping->stash, err));
    }
    return true;
}

/* The view's key is a JSON array of the group's values. */
static void put_group_values(struct grouping *grouping, struct bytes id)
{
    const struct terms *terms = grouping->terms;
    struct column *columns = grouping->totals.root.children;
    struct buffer *key = &grouping->id;
    struct wire wire = wire_make(bytes_make(id.data + 1, id.size - 1));
    key->size = 0;
    buffer_byte(key, '[');
    for (size_t i = 0; i < terms->group_count; i++) {
        struct type type = columns[i].field->type;
        uint64_t size = wire_varint(&wire);
        buffer_text(key, i ? "," : "");
        if (size == 0) {
            buffer_text(key, "null");
            continue;
        }
        struct value value = cell_read(type, wire_bytes(&wire, size - 1));
        column_put(&columns[i], grouping->totals.count, value);
        /* So that a key stays as it is when its column is widened. */
        type.id = type.id == TYPE_FLOAT ? TYPE_DOUBLE : type.id;
        if (terms->has_view_key)
            value_format_json(type, value, false, key);
    }
    buffer_byte(key, ']');
    if (terms->has_view_key)
        column_put_bytes(&columns[terms->key[0]], grouping->totals.count, buffer_bytes(key));
}

static bool add_totals(struct grouping *grouping, const struct group *group, struct error *err)
{
    const struct terms *terms = grouping->terms;
    const struct rollup *rollup = terms->rollup;
    put_group_values(grouping, group->item->id);
    uint32_t row = grouping->totals.count++;
    if (is_gone(grouping, group))
        return true;
    struct column *columns = &grouping->totals.root.children[terms->group_count];
    for (size_t i = 0; i < rollup->aggregate_count; i++) {
        size_t measure = terms->measures[i];
        struct value value = {.integer = group->row_count};
        TRY(measure == TERMS_ROWS ||
            measure_result(&terms->plans[measure], &group->measures[measure],
                           &rollup->aggregates[i], &grouping->pages, &value, err));
        column_put(&columns[i], row, value);
    }
    column_put_i64(&columns[rollup->aggregate_count + 1], row, row);
    return true;
}

/* Writes the rows of the totals, whose groups start at `entries`, and deletes those with none. */
static bool write_totals(struct grouping *grouping, const struct map_entry *entries,
                         struct error *err)
{
    const struct terms *terms = grouping->terms;
    const struct rows *totals = &grouping->totals;
    bool written[TOTALS_ROWS_MAX] = {0};
    relation_show(terms->totals, (struct relation_rows){.rows = totals, .count = totals->count});
    TRY(outlet_run(grouping->outlet, grouping->flow, written, err));

    uint32_t gone[TOTALS_ROWS_MAX];
    size_t gone_count = 0;
    for (uint32_t row = 0; row < totals->count; row++) {
        struct group *group = entries[row].value;
        if (group->is_shown && !written[row])
            gone[gone_count++] = row;
        group->is_shown = written[row];
        store_group(grouping, group);
    }
    const struct column *key[KEY_COLUMNS_MAX];
    for (size_t i = 0; i < terms->key_count; i++)
        key[i] = &totals->root.children[terms->key[i]];
    return sink_delete(grouping->flow->sink, grouping->outlet->target, key, gone, gone_count, err);
}

static void tell(struct grouping *grouping)
{
    struct flow *flow = grouping->flow;
    json_object_update_new(flow->note, json_pack("{si sI sI}", "version", STATE_VERSION, "types",
                                                 (json_int_t)terms_fingerprint(grouping->terms),
                                                 "pages", (json_int_t)grouping->pages.made_count));
    flow->is_dirty = true;
    json_object_update_new(flow->status,
                           json_pack("{sI sI sI}", "state_read",
                                     (json_int_t)grouping->stash.fetched_count, "state_written",
                                     (json_int_t)grouping->stash.written_count, "state_held_bytes",
                                     (json_int_t)grouping->stash.held_bytes));
}

bool grouping_write(struct grouping *grouping, struct error *err)
{
    const struct map *touched = &grouping->touched;
    struct rows *totals = &grouping->totals;
    if (touched->count == 0)
        return true;
    TRY(fetch_ends(grouping, err));
    for (size_t first = 0; first < touched->count; first += totals->count) {
        rows_truncate(totals, 0);
        while (first + totals->count < touched->count && totals->count < TOTALS_ROWS_MAX &&
               rows_size(totals) < TOTALS_BYTES_MAX)
            TRY(add_totals(grouping, touched->entries[first + totals->count].value, err));
        TRY(write_totals(grouping, &touched->entries[first], err));
    }
    forget_groups(grouping);
    TRY(stash_write(&grouping->stash, err));
    tell(grouping);
    return true;
}

/* ---- Opening ---- */

const char *grouping_state_topic(struct flow *flow)
{
    return arena_printf(&flow->arena, "%s" FLOW_STATE_SUFFIX, flow->name);
}

static bool check_note(const struct grouping *grouping, const json_t *note, struct error *err)
{
    json_int_t version = json_integer_value(json_object_get(note, "version"));
    if (version != STATE_VERSION)
        error_set(err, ERROR_UNSUPPORTED,
                  "the view's state has version %lld, and this tarn reads %d", version,
                  STATE_VERSION);
    else if (json_integer_value(json_object_get(note, "types")) !=
             terms_fingerprint(grouping->terms))
        error_set(err, ERROR_INVALID, "what the view groups or aggregates has changed its type");
    else
        return true;
    return error_hint(err, "Compute it anew with `tarn jobs rerun`.");
}

bool grouping_open(struct grouping *grouping, struct terms *terms, struct outlet *outlet,
                   struct flow *flow, struct error *err)
{
    *grouping = (struct grouping){.terms = terms, .outlet = outlet, .flow = flow};
    bool is_new = !json_object_get(flow->note, "version");
    TRY(is_new || check_note(grouping, flow->note, err));
    TRY(stash_open(&grouping->stash, flow->site->client, flow->sink, grouping_state_topic(flow),
                   is_new, err));
    grouping->pages.stash = &grouping->stash;
    grouping->pages.made_count = (uint64_t)json_integer_value(json_object_get(flow->note, "pages"));
    rows_init(&grouping->totals, terms->totals_schema);
    if (is_new && terms->group_count == 0)
        touch(grouping, bytes_of("g"));
    return true;
}

void grouping_close(struct grouping *grouping)
{
    forget_groups(grouping);
    stash_close(&grouping->stash);
    buffer_free(&grouping->pages.scratch);
    free(grouping->by_row);
    rows_free(&grouping->totals);
    buffer_free(&grouping->id);
    buffer_free(&grouping->cell);
}
