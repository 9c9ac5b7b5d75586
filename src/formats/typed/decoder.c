#include "formats/typed/decoder.h"

#include "formats/typed/avro.h"
#include "formats/typed/protobuf.h"

enum { SCRATCH_BYTES_MAX = 8 << 20 };

static const struct {
    const char *name;
    const char *reason;
} types[] = {
    [SCHEMA_AVRO] = {"Avro", "invalid_avro"},
    [SCHEMA_PROTOBUF] = {"Protobuf", "invalid_protobuf"},
    [SCHEMA_JSON] = {"JSON Schema", "invalid_json"},
};

void typed_init(struct typed_decoder *decoder, struct shape *shape, const struct settings *settings)
{
    *decoder = (struct typed_decoder){.layouts = {.shape = shape, .settings = settings}};
    converter_init(&decoder->reading.converter, settings);
    decoder->reading.converter.decimal_encoding = DECIMAL_TEXT;
}

void typed_free(struct typed_decoder *decoder)
{
    layouts_clear(&decoder->layouts);
    reading_free(&decoder->reading);
    for (size_t i = 0; i < ARRAY_COUNT(decoder->texts); i++)
        buffer_free(&decoder->texts[i]);
}

void typed_begin(struct typed_decoder *decoder)
{
    layouts_trim(&decoder->layouts);
    if (LIKELY(decoder->scratch_bytes <= SCRATCH_BYTES_MAX))
        return;
    decoder->scratch_bytes = 0;
    for (size_t i = 0; i < decoder->layouts.count; i++) {
        struct layout *layout = decoder->layouts.all[i];
        if (layout->scratch.schema)
            rows_free(&layout->scratch);
        layout->aim = AIM_NONE;
    }
}

/* The type that the table's format asks of values; or with `auto` and `debezium`, `found`. */
static enum schema_type wanted_type(enum table_format format, enum schema_type found)
{
    return format == FORMAT_AVRO       ? SCHEMA_AVRO
           : format == FORMAT_PROTOBUF ? SCHEMA_PROTOBUF
           : format == FORMAT_JSON     ? SCHEMA_JSON
                                       : found;
}

static enum typed_outcome refuse_schema(const struct error *err, struct bytes bytes,
                                        const char *part, struct rejection *rejection)
{
    if (!layout_error_lasts(err))
        return TYPED_UNAVAILABLE;
    if (err->code == ERROR_NOT_FOUND)
        reject(rejection, "unknown_schema",
               "The %s names schema %u, which the registry does not have. Give the serializer and "
               "the node the same registry.",
               part, load_be32(bytes.data + 1));
    else
        reject(rejection, err->code == ERROR_CORRUPT ? "invalid_protobuf" : "invalid_schema",
               "The %s cannot be read: %.180s. Send it with another schema.", part, err->message);
    return TYPED_BAD;
}

enum typed_outcome typed_open(struct typed_decoder *decoder, enum form_role role,
                              struct bytes bytes, struct typed_value *out,
                              struct rejection *rejection)
{
    const struct settings *settings = decoder->layouts.settings;
    *out = (struct typed_value){.bytes = bytes};
    if (UNLIKELY(!value_is_framed(bytes) && !*settings->protobuf_descriptor)) {
        reject(rejection, types[wanted_type(settings->format, SCHEMA_AVRO)].reason,
               "The value does not start with a zero byte and a schema's id. Use a Schema Registry "
               "serializer%s.",
               settings->format == FORMAT_PROTOBUF ? ", or give the table a --descriptor" : "");
        return TYPED_BAD;
    }
    if (UNLIKELY(!layouts_find(&decoder->layouts, role, bytes, &out->layout, &out->body,
                               &decoder->error)))
        return refuse_schema(&decoder->error, bytes, role == ROLE_KEY ? "key" : "value", rejection);
    enum schema_type type = out->layout->type;
    if (LIKELY(role != ROLE_ROW || wanted_type(settings->format, type) == type))
        return TYPED_OK;
    reject(rejection, "wrong_format",
           "The value's schema, %d, is %s, and tarn.format says otherwise. Set it to auto to take "
           "both.",
           out->layout->id, types[type].name);
    return TYPED_BAD;
}

static enum typed_outcome refuse_value(const struct typed_value *value, enum reading_fault fault,
                                       struct rejection *rejection)
{
    const struct layout *layout = value->layout;
    const char *part = layout->role == ROLE_KEY ? "key" : "value";
    if (fault == READING_TOO_WIDE) {
        reject(rejection, "too_large", "The %s is over %d MiB once decoded. Send smaller ones.",
               part, SHRED_ELEMENTS_BYTES_MAX >> 20);
        return TYPED_TOO_LARGE;
    }
    if (fault == READING_NOT_UTF8)
        reject(rejection, "invalid_utf8",
               "A string in the %s is not UTF-8. Send UTF-8, or give its field the type bytes.",
               part);
    else if (fault == READING_TOO_DEEP)
        reject(rejection, "too_deep", "The %s nests too deep. Flatten it.", part);
    else if (layout->id == LAYOUT_NO_ID)
        reject(rejection, types[layout->type].reason,
               "The %s is not a %.120s. Send that message, or change the table's --descriptor.",
               part, layout->message);
    else
        reject(rejection, types[layout->type].reason,
               "The %s is not what %s schema %d describes. Write it with the schema that it names.",
               part, types[layout->type].name, layout->id);
    return TYPED_BAD;
}

static void aim(struct layout *layout, const struct rows *table)
{
    if (!layout->scratch.schema)
        rows_init(&layout->scratch, layout->schema);
    layout->aim = table ? AIM_TABLE : AIM_SCRATCH;
    layout->detour_count = 0;
    for (size_t i = 0; i < layout->root->child_count; i++) {
        struct form *form = layout->root->children[i];
        bool is_direct = table && form_matches(form, false);
        form_aim(form, is_direct ? table : &layout->scratch, is_direct);
        form->slot_mask = is_direct ? UINT32_MAX : 0;
        if (!is_direct && form->field)
            layout->detours[layout->detour_count++] = form->column;
    }
}

static inline void read_forms(struct typed_decoder *decoder, struct typed_value *value,
                              uint32_t slot)
{
    struct layout *layout = value->layout;
    const struct reading_report *report = &decoder->reading.report;
    if (layout->detour_count)
        rows_truncate(&layout->scratch, 0);
    reading_begin(&decoder->reading, value->body.size);
    (layout->type == SCHEMA_AVRO ? avro_read : protobuf_read)(&decoder->reading, layout->root,
                                                              value->body, slot);
    if (layout->detour_count)
        decoder->scratch_bytes += value->body.size + report->element_bytes;
    value->is_inexact = report->is_inexact || !layout->matches;
    value->nanos = buffer_bytes(&decoder->reading.nanos);
    value->has_unknown = report->has_unknown;
}

static enum typed_outcome write_detours(struct typed_decoder *decoder, struct typed_value *value,
                                        struct rejection *rejection)
{
    const struct layout *layout = value->layout;
    struct row_json json = {.notes = layout->notes,
                            .misfits = &decoder->reading.misfits,
                            .out = &decoder->texts[layout->role],
                            .size_max = CARRIED_IMAGE_BYTES_MAX};
    json.out->size = 0;
    bool fits = layout->role == ROLE_KEY && layout->is_bare && layout->detour_count
                    ? row_json_write(&json, layout->detours[0], 0)
                    : row_json_write_some(&json, layout->detours, layout->detour_count, 0);
    value->text = buffer_bytes(json.out);
    return fits ? TYPED_OK : refuse_value(value, READING_TOO_WIDE, rejection);
}

enum typed_outcome typed_read_text(struct typed_decoder *decoder, struct typed_value *value,
                                   struct rejection *rejection)
{
    struct layout *layout = value->layout;
    value->element_bytes = 0;
    if (layout->type == SCHEMA_JSON) {
        value->text = value->body;
        value->is_inexact = !layout->matches;
        return TYPED_OK;
    }
    if (layout->aim != AIM_SCRATCH)
        aim(layout, NULL);
    read_forms(decoder, value, 0);
    enum reading_fault fault = decoder->reading.report.fault;
    return fault ? refuse_value(value, fault, rejection) : write_detours(decoder, value, rejection);
}

enum typed_outcome typed_read_row(struct typed_decoder *decoder, struct typed_value *value,
                                  struct rows *rows, struct rejection *rejection)
{
    struct layout *layout = value->layout;
    const struct reading_report *report = &decoder->reading.report;
    if (layout->type == SCHEMA_JSON || UNLIKELY(!layout->carried.is_declared))
        return typed_read_text(decoder, value, rejection);
    if (UNLIKELY(layout->aim != AIM_TABLE))
        aim(layout, rows);
    read_forms(decoder, value, rows->count);
    value->element_bytes = report->element_bytes;
    value->text = (struct bytes){0};
    if (LIKELY(!report->fault && !report->is_irregular) &&
        (!layout->detour_count || write_detours(decoder, value, rejection) == TYPED_OK))
        return TYPED_OK;
    rows_truncate(rows, rows->count);
    /* How wide a value is in the table's columns must not decide whether it is a dead letter. */
    return report->fault && report->fault != READING_TOO_WIDE
               ? refuse_value(value, report->fault, rejection)
               : typed_read_text(decoder, value, rejection);
}

void typed_mark_given(const struct layout *layout, const struct rows *rows, uint64_t *given)
{
    for (size_t i = 0; i < layout->root->child_count; i++) {
        const struct form *form = layout->root->children[i];
        if (!form->field || !form->slot_mask)
            continue;
        size_t index = (size_t)(form->column - rows->root.children);
        bool is_given =
            layout->notes[form->field->id].writes_null || form->column->count > rows->count;
        given[index / 64] |= (uint64_t)is_given << (index % 64);
    }
}
