#include "jobs/row_record.h"

#include "formats/dead_letter.h"
#include "formats/number.h"
#include "formats/packed.h"

/* NULL unless the parent, which may be NULL, has it with that type. */
static const struct column *child_of(const struct column *parent, const char *name,
                                     enum type_id type)
{
    for (size_t i = 0; parent && i < parent->field->child_count; i++) {
        const struct field *field = parent->field->children[i];
        if (field->type.id == type && strcmp(field->name, name) == 0)
            return &parent->children[i];
    }
    return NULL;
}

static bool has(const struct column *column, uint32_t slot)
{
    return column && column_has(column, slot);
}

static struct bytes bytes_at(const struct column *column, uint32_t slot)
{
    return has(column, slot) ? column_bytes(column, slot) : bytes_make(NULL, 0);
}

bool row_place(const struct rows *rows, uint32_t row, int32_t *partition, int64_t *offset)
{
    const struct column *kafka = child_of(&rows->root, COLUMN_KAFKA, TYPE_STRUCT);
    const struct column *partitions = child_of(kafka, "partition", TYPE_INT);
    const struct column *offsets = child_of(kafka, "offset", TYPE_LONG);
    TRY(has(partitions, row) && has(offsets, row));
    *partition = (int32_t)column_get(partitions, row).integer;
    *offset = column_get(offsets, row).integer;
    return true;
}

static int32_t write_headers(const struct column *list, uint32_t row, struct buffer *out)
{
    if (!has(list, row))
        return 0;
    const struct column *keys = child_of(list->children, "key", TYPE_STRING);
    const struct column *values = child_of(list->children, "value", TYPE_BINARY);
    for (uint32_t slot = list->offsets[row]; slot < list->offsets[row + 1]; slot++) {
        batch_append_field(out, has(keys, slot) ? column_bytes(keys, slot) : bytes_of(""));
        batch_append_field(out, bytes_at(values, slot));
    }
    return (int32_t)(list->offsets[row + 1] - list->offsets[row]);
}

/* Gives a copy of a field that lies at `*at`, and moves that past it. */
static struct bytes place_field(struct bytes field, uint8_t **at)
{
    if (!field.data)
        return field;
    struct bytes copy = bytes_make(memcpy(*at, field.data, field.size), field.size);
    *at += field.size;
    return copy;
}

bool row_record(const struct rows *rows, uint32_t row, struct buffer *scratch, int32_t *partition,
                struct record *out)
{
    TRY(row_place(rows, row, partition, &out->offset));
    const struct column *kafka = child_of(&rows->root, COLUMN_KAFKA, TYPE_STRUCT);
    const struct column *times = child_of(kafka, "timestamp", TYPE_TIMESTAMPTZ);
    struct bytes key = bytes_at(child_of(kafka, "key", TYPE_BINARY), row);
    struct bytes value = bytes_at(child_of(&rows->root, COLUMN_RAW, TYPE_BINARY), row);
    out->timestamp_ms = has(times, row) ? column_get(times, row).integer / 1000 : -1;
    scratch->size = 0;
    int32_t count = write_headers(child_of(kafka, "headers", TYPE_LIST), row, scratch);
    uint8_t *at = buffer_extend(scratch, key.size + value.size);
    out->headers = (struct record_headers){scratch->data, at, count};
    out->key = place_field(key, &at);
    out->value = place_field(value, &at);
    return true;
}

bool row_digest(const struct rows *rows, uint32_t row, const int32_t *ids, size_t count,
                struct buffer *scratch, XXH128_hash_t *out)
{
    scratch->size = 0;
    for (size_t i = 0; i < count; i++) {
        const struct field *field = schema_find_id(rows->schema, ids[i]);
        TRY(field && column_has(rows_column(rows, field), row));
        packed_write_field(rows_column(rows, field), row, scratch);
    }
    *out = XXH3_128bits(scratch->data, scratch->size);
    return count > 0;
}

static bool read_number(struct bytes text, int64_t *out)
{
    struct number number;
    return text.data && number_parse(text, &number) && number_to_long(&number, out);
}

bool letter_unwrap(struct record *record, int32_t *partition, struct bytes *reason)
{
    enum { OWN_REASON = 1, OWN_PARTITION = 3, OWN_OFFSET = 4 };
    struct record_header own[DEAD_LETTER_HEADERS];
    struct record_headers left = record->headers;
    while (left.count > DEAD_LETTER_HEADERS)
        TRY(record_header_next(&left, own));
    const uint8_t *end = left.next;
    for (size_t i = 0; i < DEAD_LETTER_HEADERS; i++)
        TRY(record_header_next(&left, &own[i]));
    int64_t number = 0;
    TRY(read_number(own[OWN_PARTITION].value, &number) &&
        read_number(own[OWN_OFFSET].value, &record->offset));
    *partition = (int32_t)number;
    *reason = own[OWN_REASON].value;
    record->headers.end = end;
    record->headers.count -= DEAD_LETTER_HEADERS;
    return true;
}
