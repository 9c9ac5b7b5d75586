#include "jobs/compact/label.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>
#include <xxhash.h>

#include "table/file.h"

enum { VERSION = 8, ORDER_MARK_BITS = 16, BLOOM_MARK_BITS = 12, INDEX_BITS = 20 };

static uint16_t mark_of(struct buffer *text, int bits)
{
    uint64_t mark = text->size ? XXH3_64bits(text->data, text->size) % ((1U << bits) - 1) + 1 : 0;
    buffer_free(text);
    return (uint16_t)mark;
}

uint16_t label_order_mark(const struct sort_order *order)
{
    struct buffer text = {0};
    for (size_t i = 0; i < order->count; i++) {
        const struct sort_field *field = &order->fields[i];
        transform_format(field->transform, &text);
        buffer_printf(&text, " %d %d %d %d,", field->source_id, field->descending,
                      field->nulls_last, order->is_zorder);
    }
    return mark_of(&text, ORDER_MARK_BITS);
}

static void list_filtered(const struct metadata *metadata, const struct field *field,
                          struct buffer *out)
{
    if (file_bloom_rate(metadata_properties(metadata), field) > 0)
        buffer_printf(out, "%d,", field->id);
    for (size_t i = 0; i < field->child_count; i++)
        list_filtered(metadata, field->children[i], out);
}

uint16_t label_bloom_mark(const struct metadata *metadata)
{
    struct buffer text = {0};
    list_filtered(metadata, &metadata_schema(metadata)->root, &text);
    return mark_of(&text, BLOOM_MARK_BITS);
}

void label_make_name(const struct label *label, struct io *io, uint8_t out[UUID_BYTES])
{
    io_uuid(io, out);
    store_be32(out, (uint32_t)MIN(label->origin, UINT32_MAX));
    store_be16(out + 4, label->order_mark);
    store_be16(out + 6, (uint16_t)(VERSION << BLOOM_MARK_BITS | label->bloom_mark));
    /* So that adding an index never changes the run. */
    store_be64(out + 8, load_be64(out + 8) & ~((uint64_t)1 << (INDEX_BITS - 1)));
}

bool label_parse(const char *uri, struct label *out)
{
    static const char shape[] = "xxxxxxxx-xxxx-8xxx-xxxx-xxxxxxxxxxxx.parquet";
    const char *name = strrchr(uri, '/');
    TRY(name && strlen(++name) == strlen(shape));
    for (size_t i = 0; shape[i]; i++)
        TRY(shape[i] == 'x' ? isxdigit((uint8_t)name[i]) : name[i] == shape[i]);
    uint64_t groups[5];
    for (size_t i = 0; i < ARRAY_COUNT(groups); i++) {
        char *end = NULL;
        groups[i] = strtoull(name, &end, 16);
        name = end + 1;
    }
    *out = (struct label){.origin = (int64_t)groups[0],
                          .order_mark = (uint16_t)groups[1],
                          .bloom_mark = (uint16_t)(groups[2] % (1 << BLOOM_MARK_BITS)),
                          .run = (groups[3] << 48 | groups[4]) >> INDEX_BITS};
    return true;
}
