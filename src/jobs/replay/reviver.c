#include "jobs/replay/reviver.h"

#include <stdlib.h>

#include "formats/dead_letter.h"
#include "formats/object_writer.h"
#include "formats/restorer.h"
#include "formats/shape.h"
#include "records/batch.h"

struct reviver {
    const struct rows *rows;
    const struct column *partitions, *offsets;
    const struct column *kafka;   /* its fields */
    const struct column *raw;     /* or NULL */
    const struct column *reasons; /* of dead letters; otherwise NULL */
    struct object_writer *json;   /* NULL for dead letters */
    bool has_no_null_values;
    struct buffer value;

    struct restorer *restorer; /* or NULL */
};

static const struct column *find_column(const struct rows *rows, const char *name,
                                        enum type_id type)
{
    const struct field *field = field_find_child(&rows->schema->root, bytes_of(name));
    return field && field->type.id == type ? rows_column(rows, field) : NULL;
}

struct reviver *reviver_new(const struct archive *archive, const struct fonds *fonds)
{
    const struct rows *rows = &fonds->reader.rows;
    struct reviver *reviver = mem_alloc(sizeof *reviver);
    *reviver = (struct reviver){.rows = rows,
                                .partitions = rows_column(rows, fonds->partition),
                                .offsets = rows_column(rows, fonds->offset),
                                .kafka = rows_column(rows, fonds->kafka)->children,
                                .raw = find_column(rows, COLUMN_RAW, TYPE_BINARY),
                                .has_no_null_values = archive->settings.format == FORMAT_JSON};
    if (!fonds->holds_letters && reviver->raw && find_column(rows, COLUMN_RESCUED, TYPE_STRING))
        reviver->restorer =
            restorer_new(rows, &archive->settings, job_schema_finder(archive->site));
    if (fonds->holds_letters)
        reviver->reasons = find_column(rows, "reason", TYPE_STRING);
    else
        reviver->json =
            object_writer_new(rows, &archive->settings,
                              json_is_true(json_object_get(archive->order, "is_changelog")));
    return reviver;
}

void reviver_free(struct reviver *reviver)
{
    if (!reviver)
        return;
    object_writer_free(reviver->json);
    restorer_free(reviver->restorer);
    buffer_free(&reviver->value);
    free(reviver);
}

static struct bytes bytes_or_null(const struct column *column, uint32_t slot)
{
    return column && column_has(column, slot) ? column_bytes(column, slot) : bytes_make(NULL, 0);
}

static void add_headers(const struct reviver *reviver, uint32_t row, struct buffer *out)
{
    const struct column *list = &reviver->kafka[KAFKA_FIELD_HEADERS];
    uint32_t count = column_has(list, row) ? list->offsets[row + 1] - list->offsets[row] : 0;
    if (!reviver->json && count >= DEAD_LETTER_HEADERS)
        count -= DEAD_LETTER_HEADERS;
    buffer_zigzag(out, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct column *fields = list->children[0].children;
        struct bytes key = bytes_or_null(&fields[0], list->offsets[row] + i);
        batch_append_field(out, key.data ? key : bytes_of(""));
        batch_append_field(out, bytes_or_null(&fields[1], list->offsets[row] + i));
    }
}

/* ERROR_INVALID if the row no longer tells its value. */
static bool find_value(struct reviver *reviver, uint32_t row, struct bytes *out, struct error *err)
{
    *out = bytes_or_null(reviver->raw, row);
    if (out->data)
        return true;
    if (!reviver->json)
        return !bytes_equal(bytes_or_null(reviver->reasons, row), bytes_of("too_large")) ||
               error_set(err, ERROR_INVALID, "the dead letter holds none of its record");
    reviver->value.size = 0;
    const struct column *ids = &reviver->kafka[KAFKA_FIELD_SCHEMA_ID];
    bool is_empty_object =
        column_has(ids, row) && ((const int32_t *)ids->values)[row] == SCHEMA_ID_EMPTY_OBJECT;
    if (!is_empty_object && reviver->restorer && restorer_serves(reviver->restorer, row)) {
        TRY(restorer_write(reviver->restorer, row, &reviver->value, err));
        *out = reviver->value.size ? buffer_bytes(&reviver->value) : bytes_of("");
        return true;
    }
    if (object_writer_add(reviver->json, row, &reviver->value) || is_empty_object ||
        reviver->has_no_null_values)
        *out = buffer_bytes(&reviver->value);
    return true;
}

bool reviver_take(struct reviver *reviver, struct harvest *harvest, struct error *err)
{
    const struct column *times = &reviver->kafka[KAFKA_FIELD_TIMESTAMP];
    struct buffer *out = &harvest->bodies;
    if (reviver->json)
        object_writer_begin(reviver->json);
    for (uint32_t row = 0; row < reviver->rows->count; row++) {
        if (!column_has(reviver->offsets, row) || !column_has(reviver->partitions, row))
            continue;
        int64_t offset = ((const int64_t *)reviver->offsets->values)[row];
        struct sheaf *sheaf =
            harvest_find(harvest, ((const int32_t *)reviver->partitions->values)[row], offset);
        struct bytes value;
        if (!sheaf)
            continue;
        if (!find_value(reviver, row, &value, err)) {
            TRY(err->code == ERROR_INVALID);
            continue;
        }
        size_t start = out->size;
        batch_append_field(out, bytes_or_null(&reviver->kafka[KAFKA_FIELD_KEY], row));
        batch_append_field(out, value);
        add_headers(reviver, row, out);
        int64_t time_ms =
            column_has(times, row) ? ((const int64_t *)times->values)[row] / 1000 : -1;
        harvest_add(harvest, sheaf, offset, time_ms, start);
    }
    return true;
}
