#include "table/changelog.h"

#include "formats/speller.h"

enum { ENVELOPE_COLUMN_COUNT = 8 }; /* op, ts_ms and those of source */

void changelog_free(struct changelog *changelog)
{
    speller_free(changelog->speller);
    changelog->speller = NULL;
    buffer_free(&changelog->key);
    buffer_free(&changelog->value);
}

/* Empties `key` and `value`. */
static void begin(struct changelog *changelog)
{
    if (UNLIKELY(!changelog->speller))
        changelog->speller = speller_new(changelog->schema);
    changelog->key.size = changelog->value.size = 0;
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
static bool format_row(struct speller *speller, struct bytes row, struct buffer *out)
{
    size_t start = out->size;
    if (row.size == 0)
        buffer_text(out, "null");
    else
        speller_row(speller, row, out);
    if (out->size - start <= CHANGELOG_ROW_BYTES_MAX)
        return true;
    out->size = start;
    speller_key(speller, row, out);
    return false;
}

/* Gives whether the row before was whole. */
static bool begin_record(struct changelog *changelog, struct bytes before, struct bytes after)
{
    begin(changelog);
    speller_key(changelog->speller, after.size ? after : before, &changelog->key);
    buffer_text(&changelog->value, "{\"before\":");
    return format_row(changelog->speller, before, &changelog->value);
}

static void end_record(struct changelog *changelog, uint8_t op, bool whole, struct bytes after,
                       const struct origin *origin)
{
    struct buffer *out = &changelog->value;
    buffer_text(out, ",\"after\":");
    whole &= format_row(changelog->speller, after, out);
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

static uint8_t op_of(struct bytes before, struct bytes after)
{
    if (before.size == 0)
        return 'c';
    return after.size == 0 ? 'd' : 'u';
}

static void add_to_batch(struct changelog *changelog, struct batch_builder *batch, int64_t time_ms)
{
    struct buffer columns = {0};
    if (!changelog->has_told_columns)
        format_columns(changelog->schema, &columns);
    changelog->has_told_columns = true;
    struct record_header header = {bytes_of("tarn.columns"), buffer_bytes(&columns)};
    batch_add(batch, time_ms, buffer_bytes(&changelog->key), buffer_bytes(&changelog->value),
              &header, columns.size > 0);
    buffer_free(&columns);
}

void changelog_add(struct changelog *changelog, struct batch_builder *batch, struct bytes before,
                   struct bytes after, const struct origin *origin)
{
    bool whole = begin_record(changelog, before, after);
    end_record(changelog, op_of(before, after), whole, after, origin);
    add_to_batch(changelog, batch, origin->stored_ms);
}

struct changelog_text changelog_spell(struct changelog *changelog, struct bytes row)
{
    if (row.size == 0)
        return (struct changelog_text){0};
    begin(changelog);
    speller_key(changelog->speller, row, &changelog->key);
    bool whole = format_row(changelog->speller, row, &changelog->value);
    return (struct changelog_text){buffer_bytes(&changelog->key), buffer_bytes(&changelog->value),
                                   !whole};
}

static struct origin no_origin(int64_t now_ms)
{
    return (struct origin){
        .partition = -1, .offset = -1, .timestamp_ms = now_ms, .stored_ms = now_ms};
}

void changelog_add_edit(struct changelog *changelog, struct batch_builder *batch,
                        struct changelog_text before, struct bytes after, int64_t now_ms)
{
    struct bytes row = before.row.size ? before.row : bytes_of("null");
    struct origin origin = no_origin(now_ms);
    begin(changelog);
    if (after.size)
        speller_key(changelog->speller, after, &changelog->key);
    else
        buffer_append(&changelog->key, before.key.data, before.key.size);
    buffer_text(&changelog->value, "{\"before\":");
    buffer_append(&changelog->value, row.data, row.size);
    end_record(changelog, op_of(before.row, after), !before.is_cut, after, &origin);
    add_to_batch(changelog, batch, now_ms);
}

void changelog_format_read(struct changelog *changelog, struct bytes row, int64_t now_ms)
{
    struct origin origin = no_origin(now_ms);
    end_record(changelog, 'r', begin_record(changelog, bytes_make(NULL, 0), row), row, &origin);
}
