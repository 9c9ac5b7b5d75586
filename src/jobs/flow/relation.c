#include "jobs/flow/relation.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/io.h"
#include "jobs/chunk.h"
#include "sql/view.h"

struct relation {
    size_t column_count; /* those of the rows; the sign and the order may follow */
    size_t type_count;
    int32_t *field_ids;
    char **names;
    duckdb_logical_type *types;
    struct relation_rows shown;
};

struct scan {
    uint32_t done_count;
    size_t column_count;
    idx_t columns[];
};

/* A column's slots that fill a vector from its start. */
struct slots {
    const uint32_t *picks; /* NULL for those from `first` on */
    uint32_t first;
    uint32_t count;
};

static inline uint32_t slot_at(struct slots slots, uint32_t index)
{
    return slots.picks ? slots.picks[index] : slots.first + index;
}

static inline bool is_stored_run(const struct column *column, struct slots slots)
{
    return !slots.picks && slots.first + slots.count <= column->count;
}

static uint64_t *writable_validity(duckdb_vector vector)
{
    duck.vector_ensure_validity_writable(vector);
    return duck.vector_get_validity(vector);
}

static void fill_validity(const struct column *column, struct slots slots, duckdb_vector vector)
{
    if (is_stored_run(column, slots) && !memchr(column->valid + slots.first, 0, slots.count))
        return;
    uint64_t *validity = writable_validity(vector);
    for (uint32_t i = 0; i < slots.count; i++)
        validity[i / 64] &= ~((uint64_t)!column_has(column, slot_at(slots, i)) << i % 64);
}

static inline __attribute__((always_inline)) void
fill_plain(const struct column *column, struct slots slots, uint8_t *out, size_t width)
{
    const uint8_t *values = column->values;
    if (is_stored_run(column, slots)) {
        memcpy(out, values + slots.first * width, slots.count * width);
        return;
    }
    for (uint32_t i = 0; i < slots.count; i++)
        if (slot_at(slots, i) < column->count)
            memcpy(out + i * width, values + slot_at(slots, i) * width, width);
}

/* A long text stays where it is. */
static void fill_texts(const struct column *column, struct slots slots, duckdb_string_t *out)
{
    bool is_fixed = column->field->type.id == TYPE_FIXED;
    memset(out, 0, slots.count * sizeof *out);
    for (uint32_t i = 0; i < slots.count; i++) {
        uint32_t slot = slot_at(slots, i);
        if (!column_has(column, slot))
            continue;
        struct bytes text = is_fixed ? column_get(column, slot).bytes : column_bytes(column, slot);
        out[i].value.inlined.length = (uint32_t)text.size;
        if (text.size <= sizeof out->value.inlined.inlined) {
            memcpy(out[i].value.inlined.inlined, text.data, text.size);
        } else {
            memcpy(out[i].value.pointer.prefix, text.data, sizeof out->value.pointer.prefix);
            out[i].value.pointer.ptr = (char *)text.data;
        }
    }
}

static void fill_decimals(const struct column *column, struct slots slots, void *out)
{
    uint8_t precision = column->field->type.precision;
    for (uint32_t i = 0; i < slots.count; i++) {
        uint32_t slot = slot_at(slots, i);
        int128 value = column_has(column, slot) ? ((const int128 *)column->values)[slot] : 0;
        if (precision <= DIGITS_IN_16_BITS)
            ((int16_t *)out)[i] = (int16_t)value;
        else if (precision <= DIGITS_IN_32_BITS)
            ((int32_t *)out)[i] = (int32_t)value;
        else if (precision <= DIGITS_IN_64_BITS)
            ((int64_t *)out)[i] = (int64_t)value;
        else
            ((duckdb_hugeint *)out)[i] = (duckdb_hugeint){(uint64_t)value, (int64_t)(value >> 64)};
    }
}

/* DuckDB flips the top bit. */
static void fill_uuids(const struct column *column, struct slots slots, duckdb_hugeint *out)
{
    for (uint32_t i = 0; i < slots.count; i++) {
        if (!column_has(column, slot_at(slots, i)))
            continue;
        const uint8_t *uuid = column_get(column, slot_at(slots, i)).bytes.data;
        out[i] = (duckdb_hugeint){load_be64(uuid + UUID_BYTES / 2),
                                  (int64_t)(load_be64(uuid) ^ (uint64_t)1 << 63)};
    }
}

static void fill(const struct column *column, struct slots slots, duckdb_vector vector);

static void fill_members(const struct column *column, struct slots slots, duckdb_vector vector)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        fill(&column->children[i], slots, duck.struct_vector_get_child(vector, i));
    /* SQL's stand-in for a struct with no fields has one. */
    if (column->field->child_count == 0)
        memset(writable_validity(duck.struct_vector_get_child(vector, 0)), 0,
               (slots.count + CHAR_BIT - 1) / CHAR_BIT);
}

static void fill_elements(const struct column *column, struct slots slots, duckdb_vector vector)
{
    duckdb_list_entry *entries = duck.vector_get_data(vector);
    uint32_t total = 0;
    for (uint32_t i = 0; i < slots.count; i++) {
        uint32_t slot = slot_at(slots, i);
        uint32_t length =
            column_has(column, slot) ? column->offsets[slot + 1] - column->offsets[slot] : 0;
        entries[i] = (duckdb_list_entry){total, length};
        total += length;
    }
    duck.list_vector_reserve(vector, total);
    duck.list_vector_set_size(vector, total);
    if (total == 0)
        return;
    uint32_t *picks = mem_resize(NULL, total, sizeof *picks);
    for (uint32_t i = 0; i < slots.count; i++)
        for (uint32_t at = 0; at < entries[i].length; at++)
            picks[entries[i].offset + at] = column->offsets[slot_at(slots, i)] + at;
    struct slots inner = {.picks = picks, .count = total};
    if (column->field->type.id == TYPE_MAP)
        fill_members(column, inner, duck.list_vector_get_child(vector));
    else
        fill(&column->children[0], inner, duck.list_vector_get_child(vector));
    free(picks);
}

static void fill(const struct column *column, struct slots slots, duckdb_vector vector)
{
    fill_validity(column, slots, vector);
    void *data = duck.vector_get_data(vector);
    switch (column->field->type.id) {
    case TYPE_STRUCT:
        return fill_members(column, slots, vector);
    case TYPE_LIST:
    case TYPE_MAP:
        return fill_elements(column, slots, vector);
    case TYPE_STRING:
    case TYPE_BINARY:
    case TYPE_FIXED:
        return fill_texts(column, slots, data);
    case TYPE_DECIMAL:
        return fill_decimals(column, slots, data);
    case TYPE_UUID:
        return fill_uuids(column, slots, data);
    case TYPE_BOOLEAN:
        return fill_plain(column, slots, data, sizeof(bool));
    case TYPE_INT:
    case TYPE_DATE:
    case TYPE_FLOAT:
        return fill_plain(column, slots, data, sizeof(int32_t));
    default:
        return fill_plain(column, slots, data, sizeof(int64_t));
    }
}

/* ---- The table function ---- */

static void bind_scan(duckdb_bind_info info)
{
    const struct relation *relation = duck.bind_get_extra_info(info);
    for (size_t i = 0; i < relation->type_count; i++)
        duck.bind_add_result_column(info, relation->names[i], relation->types[i]);
}

static void begin_scan(duckdb_init_info info)
{
    size_t count = duck.init_get_column_count(info);
    struct scan *scan = mem_zalloc(1, sizeof *scan + count * sizeof *scan->columns);
    scan->column_count = count;
    for (size_t i = 0; i < count; i++)
        scan->columns[i] = duck.init_get_column_index(info, i);
    duck.init_set_init_data(info, scan, free);
}

static void fill_column(const struct relation *relation, idx_t index, struct slots slots,
                        duckdb_vector vector)
{
    const struct relation_rows *shown = &relation->shown;
    void *data = duck.vector_get_data(vector);
    if (index < relation->column_count) {
        const struct field *field = schema_find_id(shown->rows->schema, relation->field_ids[index]);
        fill(rows_column(shown->rows, field), slots, vector);
    } else if (index == relation->column_count) {
        for (uint32_t i = 0; i < slots.count; i++)
            ((int32_t *)data)[i] = !shown->signs || shown->signs[slot_at(slots, i)] > 0 ? 1 : -1;
    } else if (index < relation->type_count) {
        for (uint32_t i = 0; i < slots.count; i++)
            ((int64_t *)data)[i] = slot_at(slots, i);
    }
}

static void continue_scan(duckdb_function_info info, duckdb_data_chunk chunk)
{
    const struct relation *relation = duck.function_get_extra_info(info);
    const struct relation_rows *shown = &relation->shown;
    struct scan *scan = duck.function_get_init_data(info);
    uint32_t done = MIN(scan->done_count, shown->count);
    struct slots slots = {shown->picks ? shown->picks + done : NULL, shown->first + done,
                          MIN(shown->count - done, (uint32_t)duck.vector_size())};
    for (size_t i = 0; slots.count > 0 && i < scan->column_count; i++)
        fill_column(relation, scan->columns[i], slots, duck.data_chunk_get_vector(chunk, i));
    scan->done_count += slots.count;
    duck.data_chunk_set_size(chunk, slots.count);
}

static void relation_free(void *freed)
{
    struct relation *relation = freed;
    for (size_t i = 0; i < relation->type_count; i++) {
        duck.destroy_logical_type(&relation->types[i]);
        free(relation->names[i]);
    }
    free(relation->types);
    free(relation->names);
    free(relation->field_ids);
    free(relation);
}

/* Takes `relation`. */
static bool register_function(struct duck_session *session, const char *name,
                              struct relation *relation, struct error *err)
{
    duckdb_table_function function = duck.create_table_function();
    duck.table_function_set_name(function, name);
    duck.table_function_set_extra_info(function, relation, relation_free);
    duck.table_function_set_bind(function, bind_scan);
    duck.table_function_set_init(function, begin_scan);
    duck.table_function_set_function(function, continue_scan);
    duck.table_function_supports_projection_pushdown(function, true);
    bool ok = duck.register_table_function(session->connection, function) == DuckDBSuccess;
    duck.destroy_table_function(&function);
    return ok || duck_fail(NULL, err);
}

/* A row of nulls, which has the relation's types. */
static bool prepare_sample(struct duck_session *session, const struct source_column *columns,
                           size_t count, bool is_signed, duckdb_prepared_statement *out,
                           struct error *err)
{
    struct source shape = {.columns = (struct source_column *)columns, .column_count = count};
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT ");
    view_format_nulls(&shape, &sql);
    buffer_text(&sql, is_signed ? ", NULL::INTEGER, NULL::BIGINT" : "");
    bool ok = duck.prepare(session->connection, buffer_string(&sql), out) == DuckDBSuccess ||
              duck_fail(duck.prepare_error(*out), err);
    buffer_free(&sql);
    return ok;
}

static struct relation *relation_new(const struct source_column *columns, size_t count,
                                     duckdb_prepared_statement sample)
{
    size_t type_count = duck.prepared_statement_column_count(sample);
    struct relation *relation = mem_alloc(sizeof *relation);
    *relation = (struct relation){.column_count = count,
                                  .type_count = type_count,
                                  .field_ids = mem_zalloc(type_count, sizeof(int32_t)),
                                  .names = mem_zalloc(type_count, sizeof(char *)),
                                  .types = mem_zalloc(type_count, sizeof(duckdb_logical_type))};
    for (size_t i = 0; i < type_count; i++) {
        const char *other = i == count ? COLUMN_SIGN : COLUMN_ORDER;
        relation->field_ids[i] = i < count ? columns[i].field->id : 0;
        relation->names[i] = mem_strdup(i < count ? columns[i].field->name : other);
        relation->types[i] = duck.prepared_statement_column_logical_type(sample, i);
    }
    return relation;
}

bool relation_create(struct duck_session *session, const struct source_column *columns,
                     size_t count, bool is_signed, struct buffer *sql, struct relation **out,
                     struct error *err)
{
    duckdb_prepared_statement sample = NULL;
    char *name = mem_printf("tarn_rows_%u", ++session->function_count);
    bool ok = prepare_sample(session, columns, count, is_signed, &sample, err);
    if (ok) {
        *out = relation_new(columns, count, sample);
        ok = register_function(session, name, *out, err);
    }
    buffer_printf(sql, "SELECT * FROM %s()", name);
    duck.destroy_prepare(&sample);
    free(name);
    return ok;
}

void relation_show(struct relation *relation, struct relation_rows shown)
{
    relation->shown = shown;
}
