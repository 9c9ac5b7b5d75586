#include "formats/restorer.h"

#include <stdlib.h>

#include "formats/typed/avro.h"
#include "formats/typed/layouts.h"
#include "formats/typed/protobuf.h"

enum { TEXT_BYTES_MAX = 256 << 20 };

/* Rows in a writer's own types, for values whose columns have been retyped since. */
struct conversion {
    struct shape *shape;
    struct rows rows;
    struct shredder *shredder;
};

struct restorer {
    const struct rows *rows;
    struct layouts layouts;
    const struct column *kafka;
    const struct column *raw;
    const struct column *rescued;
    struct writing writing;
    struct buffer message;

    const struct layout *noted; /* for which the next two are */
    struct json_note *notes;    /* by the table's field ids */
    struct conversion conversion;
    struct rescued_set rescues;
    struct row_json json;
    struct buffer text;
};

struct restorer *restorer_new(const struct rows *rows, const struct settings *settings,
                              struct schema_finder finder)
{
    const struct schema *schema = rows->schema;
    struct restorer *restorer = mem_alloc(sizeof *restorer);
    *restorer = (struct restorer){
        .rows = rows,
        .layouts = {.shape = shape_new(schema, settings), .settings = settings, .finder = finder},
        .kafka = rows_own_column(rows, COLUMN_KAFKA),
        .raw = rows_own_column(rows, COLUMN_RAW),
        .rescued = rows_own_column(rows, COLUMN_RESCUED),
        .notes = mem_zalloc((size_t)schema->last_field_id + 1, sizeof(struct json_note)),
    };
    return restorer;
}

static void forget_notes(struct restorer *restorer)
{
    struct conversion *conversion = &restorer->conversion;
    shredder_free(conversion->shredder);
    if (conversion->shape)
        rows_free(&conversion->rows);
    shape_free(conversion->shape);
    *conversion = (struct conversion){0};
    restorer->noted = NULL;
}

void restorer_free(struct restorer *restorer)
{
    if (!restorer)
        return;
    forget_notes(restorer);
    layouts_clear(&restorer->layouts);
    shape_free(restorer->layouts.shape);
    buffer_free(&restorer->writing.text);
    buffer_free(&restorer->message);
    free(restorer->notes);
    rescued_set_free(&restorer->rescues);
    buffer_free(&restorer->json.path);
    buffer_free(&restorer->text);
    free(restorer);
}

static struct value kafka_value(const struct restorer *restorer, uint32_t row,
                                enum kafka_field field)
{
    const struct column *kafka = restorer->kafka;
    return field < kafka->field->child_count ? column_get(&kafka->children[field], row)
                                             : (struct value){.is_null = true};
}

bool restorer_serves(const struct restorer *restorer, uint32_t row)
{
    return !kafka_value(restorer, row, KAFKA_FIELD_SCHEMA_ID).is_null ||
           !kafka_value(restorer, row, KAFKA_FIELD_MESSAGE).is_null;
}

static void note_fields(struct restorer *restorer, const struct layout *layout,
                        const struct field *parent, const struct field *twin)
{
    /* JSON may have more fields than its schema names. */
    for (size_t i = 0; layout->root && i < twin->child_count; i++)
        restorer->notes[twin->children[i]->id].is_hidden = true;
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *column =
            shape_find(restorer->layouts.shape, twin->id, bytes_of(field->name));
        if (!column)
            continue;
        restorer->notes[column->id] = (struct json_note){
            .name = field->name,
            .writes_null = !layout->root && layout->notes[field->id].writes_null};
        if (column->type.id == field->type.id)
            note_fields(restorer, layout, field, column);
    }
}

static void take_notes(struct restorer *restorer, const struct layout *layout)
{
    const struct field *root = &restorer->rows->schema->root;
    forget_notes(restorer);
    restorer->noted = layout;
    memset(restorer->notes, 0,
           ((size_t)restorer->rows->schema->last_field_id + 1) * sizeof *restorer->notes);
    note_fields(restorer, layout, &layout->schema->root, root);
    restorer->notes[restorer->kafka->field->id].is_hidden = true;
    restorer->notes[restorer->rescued->field->id].is_hidden = true;
}

static const struct field *find_column(void *shape, const struct field *parent, struct bytes name)
{
    return shape_find(shape, parent->id, name);
}

static bool write_json(struct restorer *restorer, const struct layout *layout, uint32_t row,
                       struct buffer *out, struct error *err)
{
    struct value rescued = column_get(restorer->rescued, row);
    if (restorer->noted != layout)
        take_notes(restorer, layout);
    rescued_set_clear(&restorer->rescues);
    if (!rescued.is_null)
        rescued_set_add(&restorer->rescues, rescued.bytes, &restorer->rows->schema->root,
                        find_column, restorer->layouts.shape);
    restorer->json = (struct row_json){.notes = restorer->notes,
                                       .rescued = rescued.is_null ? NULL : &restorer->rescues,
                                       .out = out,
                                       .size_max = out->size + TEXT_BYTES_MAX,
                                       .path = restorer->json.path};
    restorer->json.path.size = 0;
    return row_json_write(&restorer->json, &restorer->rows->root, row) ||
           error_set(err, ERROR_INVALID, "the row is over %d MiB as JSON", TEXT_BYTES_MAX >> 20);
}

static bool refuse_field(const struct field *field, struct error *err)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    error_format(err, ERROR_INVALID,
                 "column \"%.200s\" holds a value that its writer's schema cannot",
                 buffer_string(&path));
    buffer_free(&path);
    return error_hint(err, "Retype the column to the type that it had.");
}

static void aim(struct layout *layout, const struct rows *rows, enum layout_aim target)
{
    for (size_t i = 0; i < layout->root->child_count; i++)
        form_aim(layout->root->children[i], rows, target == AIM_TABLE);
    layout->aim = target;
}

/* Puts the row in slot 0 of the conversion's rows, and aims the layout there. */
static bool convert_row(struct restorer *restorer, struct layout *layout, uint32_t row,
                        struct error *err)
{
    struct conversion *conversion = &restorer->conversion;
    restorer->text.size = 0;
    TRY(write_json(restorer, layout, row, &restorer->text, err));
    bool is_new = !conversion->shape;
    if (is_new) {
        struct settings plain;
        TRY(settings_parse(NULL, NULL, &plain, err));
        conversion->shape = shape_new(layout->schema, &plain);
        rows_init(&conversion->rows, shape_schema(conversion->shape));
        conversion->shredder = shredder_new(conversion->shape, &conversion->rows, &plain);
    }
    if (is_new || layout->aim != AIM_SCRATCH)
        aim(layout, &conversion->rows, AIM_SCRATCH);
    rows_truncate(&conversion->rows, 0);
    const struct rescues *rescues = &shredder_report(conversion->shredder)->rescues;
    if (shredder_run(conversion->shredder, buffer_bytes(&restorer->text)) != SHRED_OK)
        return error_set(err, ERROR_INVALID, "the row is too large to convert");
    return rescues->count == 0 || refuse_field(rescues->items[0].field, err);
}

static bool write_forms(struct restorer *restorer, struct layout *layout, uint32_t row,
                        struct buffer *out, struct error *err)
{
    bool is_direct = !layout->has_misfits && column_get(restorer->rescued, row).is_null;
    if (!is_direct)
        TRY(convert_row(restorer, layout, row, err));
    else if (layout->aim != AIM_TABLE)
        aim(layout, restorer->rows, AIM_TABLE);
    struct writing *writing = &restorer->writing;
    writing->out = out;
    writing->failed = NULL;
    writing->row = row;
    if (restorer->kafka->field->child_count > KAFKA_FIELD_NANOS)
        writing->nanos = &restorer->kafka->children[KAFKA_FIELD_NANOS];
    (layout->type == SCHEMA_AVRO ? avro_write : protobuf_write)(writing, layout->root,
                                                                is_direct ? row : 0);
    const struct form *failed = writing->failed;
    return !failed || refuse_field(failed->field ? failed->field : &layout->schema->root, err);
}

static bool find_layout(struct restorer *restorer, enum form_role role, uint32_t row,
                        struct layout **out, struct error *err)
{
    struct value id = kafka_value(restorer, row, KAFKA_FIELD_SCHEMA_ID);
    struct value message = kafka_value(restorer, row, KAFKA_FIELD_MESSAGE);
    layouts_trim(&restorer->layouts);
    if (restorer->layouts.count == 0)
        forget_notes(restorer);
    restorer->message.size = 0;
    if (!message.is_null)
        buffer_append(&restorer->message, message.bytes.data, message.bytes.size);
    if (layouts_get(&restorer->layouts, role, id.is_null ? LAYOUT_NO_ID : (int32_t)id.integer,
                    message.is_null ? NULL : buffer_string(&restorer->message), out, err))
        return true;
    err->code = layout_error_lasts(err) ? ERROR_INVALID : err->code;
    return false;
}

static bool write_as(struct restorer *restorer, enum form_role role, uint32_t row,
                     struct buffer *out, struct error *err)
{
    struct layout *layout;
    size_t start = out->size;
    TRY(find_layout(restorer, role, row, &layout, err));
    buffer_append(out, layout->framing.data, layout->framing.size);
    bool ok = layout->root ? write_forms(restorer, layout, row, out, err)
                           : write_json(restorer, layout, row, out, err);
    out->size = ok ? out->size : start;
    return ok;
}

bool restorer_write(struct restorer *restorer, uint32_t row, struct buffer *out, struct error *err)
{
    struct value raw = column_get(restorer->raw, row);
    if (!raw.is_null) {
        buffer_append(out, raw.bytes.data, raw.bytes.size);
        return true;
    }
    /* What a retype has rescued does not fit its column's type, but may fit the writer's. */
    return write_as(restorer, ROLE_ROW, row, out, err) ||
           (err->code == ERROR_INVALID && write_as(restorer, ROLE_AS_WRITTEN, row, out, err));
}
