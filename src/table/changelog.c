#include "table/changelog.h"

#include "formats/packed.h"

enum { ENVELOPE_COLUMN_COUNT = 8 }; /* op, ts_ms and those of source */

void changelog_free(struct changelog *changelog)
{
    buffer_free(&changelog->key);
    buffer_free(&changelog->value);
}

static void format_columns(const struct schema *schema, struct buffer *out)
{
    struct schema *row = schema_copy(schema);
    schema_remove(field_find_child(&row->root, bytes_of(COLUMN_KAFKA)));
    /* What few records hold is left to be inferred, unless the limit on columns would stop that. */
    bool is_wide = 2 * field_count_leaves(&row->root) + ENVELOPE_COLUMN_COUNT > SCHEMA_COLUMNS_MAX;
    if (!is_wide) {
        schema_remove(field_find_child(&row->root, bytes_of(COLUMN_RAW)));
        schema_remove(field_find_child(&row->root, bytes_of(COLUMN_RESCUED)));
    }
    buffer_text(out, "before ");
    field_format_type(&row->root, out);
    buffer_text(out, ", after ");
    field_format_type(&row->root, out);
    buffer_text(out, ", op string, ts_ms long, source struct<version: long, topic: string, "
                     "partition: long, offset: long, ts_ms: long");
    buffer_text(out, is_wide ? ", cut: boolean>" : ">");
    schema_free(row);
}

/* False if it had to be cut. */
static bool format_row(const struct schema *schema, struct bytes row, struct buffer *out)
{
    size_t start = out->size;
    if (row.size == 0)
        buffer_text(out, "null");
    else
        packed_format(schema, row, out);
    if (out->size - start <= CHANGELOG_ROW_BYTES_MAX)
        return true;
    out->size = start;
    packed_format_key(schema, row, out);
    return false;
}

static void format_record(struct changelog *changelog, uint8_t op, struct bytes before,
                          struct bytes after, const struct origin *origin)
{
    struct buffer *out = &changelog->value;
    changelog->key.size = changelog->value.size = 0;
    packed_format_key(changelog->schema, after.size ? after : before, &changelog->key);
    buffer_text(out, "{\"before\":");
    bool whole = format_row(changelog->schema, before, out);
    buffer_text(out, ",\"after\":");
    whole &= format_row(changelog->schema, after, out);
    buffer_text(out, ",\"op\":\"");
    buffer_byte(out, op);
    buffer_text(out, "\",\"ts_ms\":");
    buffer_integer(out, origin->stored_ms);
    buffer_text(out, ",\"source\":{\"version\":1,\"topic\":\"");
    buffer_text(out, changelog->topic); /* A topic's name has nothing to escape. */
    buffer_text(out, "\",\"partition\":");
    buffer_integer(out, origin->partition);
    buffer_text(out, ",\"offset\":");
    buffer_integer(out, origin->offset);
    buffer_text(out, ",\"ts_ms\":");
    buffer_integer(out, origin->timestamp_ms);
    buffer_text(out, whole ? "}}" : ",\"cut\":true}}");
}

void changelog_add(struct changelog *changelog, struct batch_builder *batch, struct bytes before,
                   struct bytes after, const struct origin *origin)
{
    format_record(changelog,
                  before.size == 0  ? 'c'
                  : after.size == 0 ? 'd'
                                    : 'u',
                  before, after, origin);

    struct buffer columns = {0};
    if (!changelog->has_told_columns)
        format_columns(changelog->schema, &columns);
    changelog->has_told_columns = true;
    struct record_header header = {bytes_of("tarn.columns"), buffer_bytes(&columns)};
    batch_add(batch, origin->stored_ms, buffer_bytes(&changelog->key),
              buffer_bytes(&changelog->value), &header, columns.size > 0);
    buffer_free(&columns);
}

void changelog_format_read(struct changelog *changelog, struct bytes row, int64_t now_ms)
{
    struct origin none = {
        .partition = -1, .offset = -1, .timestamp_ms = now_ms, .stored_ms = now_ms};
    format_record(changelog, 'r', bytes_make(NULL, 0), row, &none);
}
