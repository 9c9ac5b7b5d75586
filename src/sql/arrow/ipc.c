#include "sql/arrow/ipc.h"

#include <assert.h>
#include <stdlib.h>

#include "sql/arrow/flat.h"

enum { VERSION_5 = 4, HEADER_SCHEMA = 1, HEADER_BATCH = 3, FLAG_NULLABLE = 2, PAIR_BYTES = 16 };

/* The members of the union Type. */
enum type_tag {
    TAG_NULL = 1,
    TAG_INT,
    TAG_FLOAT,
    TAG_BINARY,
    TAG_UTF8,
    TAG_BOOL,
    TAG_DECIMAL,
    TAG_DATE,
    TAG_TIME,
    TAG_TIMESTAMP,
    TAG_INTERVAL,
    TAG_LIST,
    TAG_STRUCT,
    TAG_FIXED_LIST = 16,
    TAG_MAP,
};

static const struct form {
    const char *format; /* what the interface's starts with */
    enum type_tag tag;
    int bits;      /* of a value, if they are all alike */
    int fields[2]; /* of the type's table */
} forms[] = {
    {"n", TAG_NULL, 0, {0}},          {"b", TAG_BOOL, 1, {0}},
    {"c", TAG_INT, 8, {8, 1}},        {"C", TAG_INT, 8, {8, 0}},
    {"s", TAG_INT, 16, {16, 1}},      {"S", TAG_INT, 16, {16, 0}},
    {"i", TAG_INT, 32, {32, 1}},      {"I", TAG_INT, 32, {32, 0}},
    {"l", TAG_INT, 64, {64, 1}},      {"L", TAG_INT, 64, {64, 0}},
    {"f", TAG_FLOAT, 32, {1}},        {"g", TAG_FLOAT, 64, {2}},
    {"z", TAG_BINARY, 0, {0}},        {"u", TAG_UTF8, 0, {0}},
    {"d:", TAG_DECIMAL, 128, {0}},    {"tdD", TAG_DATE, 32, {0}},
    {"ttu", TAG_TIME, 64, {2, 64}},   {"ttn", TAG_TIME, 64, {3, 64}},
    {"tss:", TAG_TIMESTAMP, 64, {0}}, {"tsm:", TAG_TIMESTAMP, 64, {1}},
    {"tsu:", TAG_TIMESTAMP, 64, {2}}, {"tsn:", TAG_TIMESTAMP, 64, {3}},
    {"tin", TAG_INTERVAL, 128, {2}},  {"+l", TAG_LIST, 0, {0}},
    {"+s", TAG_STRUCT, 0, {0}},       {"+m", TAG_MAP, 0, {0}},
    {"+w:", TAG_FIXED_LIST, 0, {0}},
};

static const struct form *find_form(const struct ArrowSchema *schema)
{
    for (size_t i = 0; !schema->dictionary && i < ARRAY_COUNT(forms); i++)
        if (strncmp(schema->format, forms[i].format, strlen(forms[i].format)) == 0)
            return &forms[i];
    return NULL;
}

/* Starts a message's metadata, and gives the hole for its header. */
static size_t begin_message(struct buffer *flat, int header, size_t body_bytes)
{
    struct flat_field fields[] = {
        {2, VERSION_5, 0}, {1, header, 0}, FLAT_HOLE, {8, (int64_t)body_bytes, 0}};
    flat_table(flat, flat_hole(flat), fields, ARRAY_COUNT(fields));
    return fields[2].place;
}

/* Takes `flat`. */
static void end_message(struct buffer *flat, struct buffer *out)
{
    flat_pad(flat, 8, 0);
    store_le32(buffer_extend(out, 4), UINT32_MAX);
    store_le32(buffer_extend(out, 4), (uint32_t)flat->size);
    buffer_append(out, flat->data, flat->size);
    buffer_free(flat);
}

void ipc_write_end(struct buffer *out)
{
    end_message(&(struct buffer){0}, out);
}

/* ---- The schema ---- */

static void write_type(struct buffer *flat, size_t hole, const struct form *form,
                       const char *format)
{
    const char *rest = format + strlen(form->format);
    struct flat_field fields[] = {{4, form->fields[0], 0}, {4, form->fields[1], 0}};
    if (form->tag == TAG_DECIMAL || form->tag == TAG_FIXED_LIST) {
        char *end = NULL;
        fields[0].value = strtol(rest, &end, 10);
        fields[1].value = *end ? strtol(end + 1, NULL, 10) : 0;
    }
    bool has_zone = form->tag == TAG_TIMESTAMP && *rest;
    bool has_second = form->tag == TAG_INT || form->tag == TAG_DECIMAL || form->tag == TAG_TIME;
    flat_table(flat, hole, fields, has_second || has_zone ? 2 : 1);
    if (has_zone)
        flat_string(flat, fields[1].place, bytes_of(rest));
}

static bool write_fields(struct buffer *flat, size_t hole, const struct ArrowSchema *parent,
                         struct error *err)
{
    size_t first = flat_holes(flat, hole, (size_t)parent->n_children);
    for (int64_t i = 0; i < parent->n_children; i++) {
        const struct ArrowSchema *child = parent->children[i];
        const struct form *form = find_form(child);
        if (!form)
            return error_set(err, ERROR_UNSUPPORTED, "\"%s\" has Arrow's type \"%s\"", child->name,
                             child->format);
        /* Readers refuse a map whose entries or keys may be null. */
        bool is_nullable = child->flags & FLAG_NULLABLE && strcmp(parent->format, "+m") != 0;
        struct flat_field fields[] = {
            FLAT_HOLE, {1, is_nullable, 0}, {1, form->tag, 0}, FLAT_HOLE, {0}, FLAT_HOLE};
        flat_table(flat, first + 4 * (size_t)i, fields, ARRAY_COUNT(fields));
        flat_string(flat, fields[0].place, bytes_of(child->name ? child->name : ""));
        write_type(flat, fields[3].place, form, child->format);
        TRY(write_fields(flat, fields[5].place, child, err));
    }
    return true;
}

bool ipc_write_schema(const struct ArrowSchema *schema, struct buffer *out, struct error *err)
{
    struct buffer flat = {0};
    struct flat_field fields[] = {{0}, FLAT_HOLE};
    flat_table(&flat, begin_message(&flat, HEADER_SCHEMA, 0), fields, ARRAY_COUNT(fields));
    bool ok = write_fields(&flat, fields[1].place, schema, err);
    end_message(&flat, out);
    return ok;
}

/* ---- A batch ---- */

struct batch {
    struct buffer nodes;   /* for each array, its length and null count */
    struct buffer buffers; /* for each buffer, its place in the body and size */
    struct buffer body;
};

static void add_pair(struct buffer *pairs, size_t first, size_t second)
{
    store_le64(buffer_extend(pairs, 8), first);
    store_le64(buffer_extend(pairs, 8), second);
}

static void add_buffer(struct batch *batch, const void *data, size_t size)
{
    add_pair(&batch->buffers, batch->body.size, size);
    buffer_append(&batch->body, data, size);
    flat_pad(&batch->body, 8, 0);
}

/* Gives the last offset. An empty array need not have any. */
static size_t add_offsets(struct batch *batch, const struct ArrowArray *array)
{
    static const int32_t none[1] = {0};
    const int32_t *offsets = array->length > 0 ? array->buffers[1] : none;
    add_buffer(batch, offsets, ((size_t)array->length + 1) * sizeof *offsets);
    return (size_t)offsets[array->length];
}

static void add_array(struct batch *batch, const struct ArrowSchema *schema,
                      const struct ArrowArray *array)
{
    const struct form *form = find_form(schema);
    size_t length = (size_t)array->length;
    assert(form && array->offset == 0 && array->null_count >= 0);
    add_pair(&batch->nodes, length, form->tag == TAG_NULL ? length : (size_t)array->null_count);
    if (form->tag == TAG_NULL)
        return;
    add_buffer(batch, array->buffers[0], array->null_count > 0 ? (length + 7) / 8 : 0);
    if (form->bits)
        add_buffer(batch, array->buffers[1], (length * (size_t)form->bits + 7) / 8);
    else if (form->tag == TAG_BINARY || form->tag == TAG_UTF8)
        add_buffer(batch, array->buffers[2], add_offsets(batch, array));
    else if (form->tag == TAG_LIST || form->tag == TAG_MAP)
        add_offsets(batch, array);
    for (int64_t i = 0; i < array->n_children; i++)
        add_array(batch, schema->children[i], array->children[i]);
}

void ipc_write_batch(const struct ArrowSchema *schema, const struct ArrowArray *array,
                     struct buffer *out)
{
    struct batch batch = {0};
    for (int64_t i = 0; i < array->n_children; i++)
        add_array(&batch, schema->children[i], array->children[i]);
    struct buffer flat = {0};
    struct flat_field fields[] = {{8, array->length, 0}, FLAT_HOLE, FLAT_HOLE};
    flat_table(&flat, begin_message(&flat, HEADER_BATCH, batch.body.size), fields,
               ARRAY_COUNT(fields));
    flat_structs(&flat, fields[1].place, buffer_bytes(&batch.nodes), batch.nodes.size / PAIR_BYTES);
    flat_structs(&flat, fields[2].place, buffer_bytes(&batch.buffers),
                 batch.buffers.size / PAIR_BYTES);
    end_message(&flat, out);
    buffer_append(out, batch.body.data, batch.body.size);
    buffer_free(&batch.nodes);
    buffer_free(&batch.buffers);
    buffer_free(&batch.body);
}
