#include "jobs/table_reader.h"

#include "sql/sandbox.h"
#include "sql/view.h"

/* The most digits of a decimal that DuckDB keeps in each size of integer. */
enum { DIGITS_IN_16_BITS = 4, DIGITS_IN_32_BITS = 9, DIGITS_IN_64_BITS = 18 };

static int128 read_decimal(const void *data, idx_t row, uint8_t precision)
{
    if (precision <= DIGITS_IN_16_BITS)
        return ((const int16_t *)data)[row];
    if (precision <= DIGITS_IN_32_BITS)
        return ((const int32_t *)data)[row];
    if (precision <= DIGITS_IN_64_BITS)
        return ((const int64_t *)data)[row];
    const duckdb_hugeint *wide = (const duckdb_hugeint *)data + row;
    return (int128)((uint128)(uint64_t)wide->upper << 64 | wide->lower);
}

/* DuckDB flips the top bit, so that UUIDs sort as signed numbers. */
static void put_uuid(struct column *column, uint32_t slot, const duckdb_hugeint *number)
{
    uint8_t uuid[UUID_BYTES];
    store_be64(uuid, (uint64_t)number->upper ^ (uint64_t)1 << 63);
    store_be64(uuid + 8, number->lower);
    column_put(column, slot, (struct value){.bytes = bytes_make(uuid, sizeof uuid)});
}

static void put_primitive(struct column *column, uint32_t slot, const void *data, idx_t row)
{
    struct type type = column->field->type;
    struct value value = {0};
    switch (type.id) {
    case TYPE_BOOLEAN:
        value.integer = ((const bool *)data)[row];
        break;
    case TYPE_INT:
    case TYPE_DATE:
        value.integer = ((const int32_t *)data)[row];
        break;
    case TYPE_FLOAT:
        value.real = ((const float *)data)[row];
        break;
    case TYPE_DOUBLE:
        value.real = ((const double *)data)[row];
        break;
    case TYPE_DECIMAL:
        value.unscaled = read_decimal(data, row, type.precision);
        break;
    case TYPE_UUID:
        put_uuid(column, slot, (const duckdb_hugeint *)data + row);
        return;
    case TYPE_STRING:
    case TYPE_BINARY:
    case TYPE_FIXED:
        value.bytes = duck_bytes(data, row);
        value.is_null = type.id == TYPE_FIXED && value.bytes.size != type.length;
        break;
    default:
        value.integer = ((const int64_t *)data)[row];
    }
    column_put(column, slot, value);
}

/* Some rows of a vector, and the slots that they go to. */
struct span {
    idx_t row;
    uint32_t slot;
    idx_t count;
};

static void put_span(struct column *column, duckdb_vector vector, struct span span);

static void put_members(struct column *column, duckdb_vector vector, struct span span)
{
    for (size_t i = 0; i < column->field->child_count; i++)
        put_span(&column->children[i], duck.struct_vector_get_child(vector, i), span);
}

static void put_elements(struct column *column, uint32_t slot, duckdb_vector vector,
                         duckdb_list_entry entry)
{
    column_open_list(column, slot);
    struct span span = {entry.offset, column->offsets[slot], entry.length};
    for (idx_t i = 0; i < entry.length; i++)
        column_add_element(column);
    duckdb_vector elements = duck.list_vector_get_child(vector);
    if (column->field->type.id == TYPE_MAP)
        put_members(column, elements, span);
    else
        put_span(&column->children[0], elements, span);
}

static void put_span(struct column *column, duckdb_vector vector, struct span span)
{
    const uint64_t *validity = duck.vector_get_validity(vector);
    const void *data = duck.vector_get_data(vector);
    struct type type = column->field->type;
    for (idx_t i = 0; i < span.count; i++) {
        idx_t row = span.row + i;
        uint32_t slot = span.slot + (uint32_t)i;
        if (duck_is_null(validity, row))
            continue;
        if (!type_is_nested(type)) {
            put_primitive(column, slot, data, row);
        } else if (type.id == TYPE_STRUCT) {
            column_open(column, slot);
            put_members(column, vector, (struct span){row, slot, 1});
        } else {
            put_elements(column, slot, vector, ((const duckdb_list_entry *)data)[row]);
        }
    }
}

static void choose_columns(struct table_reader *reader, bool with_kafka)
{
    struct source *source = &reader->source;
    struct schema *schema = reader->schema = schema_copy(metadata_schema(source->metadata));
    struct field *kafka = field_find_child(&schema->root, bytes_of(COLUMN_KAFKA));
    if (kafka && !with_kafka)
        schema_remove(kafka);
    if (metadata_format_version(source->metadata) >= 3)
        schema_add(schema, &schema->root, schema->root.child_count, bytes_of(COLUMN_ROW_ID),
                   (struct type){.id = TYPE_LONG})
            ->id = FIELD_ID_ROW_ID;
    source->column_count = schema->root.child_count;
    source->columns = arena_alloc(&reader->arena, source->column_count, sizeof *source->columns);
    for (size_t i = 0; i < source->column_count; i++)
        source->columns[i].field = schema->root.children[i];
    rows_init(&reader->rows, schema);
}

bool table_reader_open(struct table_reader *reader, const struct job_site *site,
                       struct metadata *metadata, bool with_kafka, struct error *err)
{
    *reader = (struct table_reader){.source = {.metadata = metadata, .shows_places = true}};
    struct duck_session *session = &reader->session;
    reader->source.filter = filter_group(&reader->arena, FILTER_AND);
    choose_columns(reader, with_kafka);
    TRY(sandbox_open(session, store_io(site->store), site->scratch_folder, site->memory_bytes,
                     err));
    /* Then DuckDB holds one row group at a time, and reads no chunk ahead: it measures its buffer
     * without the text of strings. */
    TRY(duck_run(session,
                 "SET threads = 1; SET preserve_insertion_order = false; "
                 "SET streaming_buffer_size = '1B'",
                 err));
    TRY(source_plan(&reader->source, session, site->store, &reader->arena, err));
    if (reader->source.file_count == 0)
        return true;
    struct buffer sql = {0};
    reader->is_reading = view_format_query(session, &reader->source, &sql, err) &&
                         duck_stream(session, buffer_string(&sql), &reader->result, err);
    buffer_free(&sql);
    return reader->is_reading;
}

bool table_reader_next(struct table_reader *reader, struct error *err)
{
    struct rows *rows = &reader->rows;
    rows_truncate(rows, 0);
    if (!reader->is_reading)
        return true;
    duck.destroy_data_chunk(&reader->chunk);
    TRY(duck_fetch(&reader->result, &reader->chunk, err));
    if (!reader->chunk)
        return true;
    size_t column_count = reader->source.column_count;
    idx_t count = duck.data_chunk_get_size(reader->chunk);
    for (size_t i = 0; i < column_count; i++)
        put_span(&rows->root.children[i], duck.data_chunk_get_vector(reader->chunk, i),
                 (struct span){.count = count});
    rows->count = (uint32_t)count;
    reader->files = duck_column(reader->chunk, column_count);
    reader->positions = duck_column(reader->chunk, column_count + 1);
    return true;
}

void table_reader_close(struct table_reader *reader)
{
    if (reader->is_reading) {
        duck.destroy_data_chunk(&reader->chunk);
        duck.destroy_result(&reader->result);
    }
    duck_close(&reader->session);
    rows_free(&reader->rows);
    schema_free(reader->schema);
    source_free(&reader->source);
    arena_free(&reader->arena);
}
