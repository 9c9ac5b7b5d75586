#include "formats/dead_letter.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "formats/number.h"

#define PREFIX "tarn."

bool dead_letter_fits(const struct record *record)
{
    size_t header_bytes = (size_t)(record->headers.end - record->headers.next);
    return record->key.size + record->value.size + header_bytes <= DEAD_LETTER_BYTES_MAX;
}

void dead_letter_add(struct batch_builder *batch, int32_t partition, const struct record *record,
                     const struct rejection *rejection)
{
    struct record bare = {.offset = record->offset, .timestamp_ms = record->timestamp_ms};
    if (!dead_letter_fits(record))
        record = &bare;
    char partition_text[16];
    char offset_text[24];
    snprintf(partition_text, sizeof partition_text, "%" PRId32, partition);
    snprintf(offset_text, sizeof offset_text, "%" PRId64, record->offset);
    const struct record_header own[DEAD_LETTER_HEADERS] = {
        {bytes_of(PREFIX "version"), bytes_of("1")},
        {bytes_of(PREFIX "reason"), bytes_of(rejection->reason)},
        {bytes_of(PREFIX "message"), bytes_of(rejection->message)},
        {bytes_of(PREFIX "source_partition"), bytes_of(partition_text)},
        {bytes_of(PREFIX "source_offset"), bytes_of(offset_text)},
    };
    struct record_headers left = record->headers;
    struct record_header *headers =
        mem_zalloc((size_t)left.count + ARRAY_COUNT(own), sizeof *headers);
    size_t count = 0;
    while (record_header_next(&left, &headers[count]))
        count++;
    memcpy(headers + count, own, sizeof own);
    batch_add(batch, record->timestamp_ms, record->key, record->value, headers,
              count + ARRAY_COUNT(own));
    free(headers);
}

static void fill_column(struct column *column, uint32_t slot, struct bytes text)
{
    enum type_id type = column->field->type.id;
    struct number number;
    struct value value = {0};
    if (type == TYPE_STRING && utf8_valid(text))
        column_put_bytes(column, slot, text);
    else if ((type == TYPE_INT || type == TYPE_LONG) && number_parse(text, &number) &&
             number_to_long(&number, &value.integer))
        column_put(column, slot, value);
}

void dead_letter_fill(struct rows *rows, const struct record *record)
{
    const size_t skip = strlen(PREFIX);
    struct record_headers headers = record->headers;
    for (struct record_header header; record_header_next(&headers, &header);) {
        if (header.key.size <= skip || memcmp(header.key.data, PREFIX, skip) != 0 ||
            header.key.data[skip] == '_')
            continue;
        struct bytes name = bytes_make(header.key.data + skip, header.key.size - skip);
        const struct field *field = field_find_child(&rows->schema->root, name);
        if (field)
            fill_column(rows_column(rows, field), rows->count, header.value);
    }
}
