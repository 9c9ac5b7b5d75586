#include "jobs/flow/feed/scan.h"

#include <stdlib.h>

#include "formats/shape.h"
#include "jobs/flow/feed/table.h"
#include "jobs/flow/link.h"
#include "jobs/table_reader.h"

struct scan {
    struct flow *flow;
    struct scan_range range;
    const struct field *kafka;
    bool takes_all;     /* whatever their records */
    bool takes_foreign; /* rows that no record made */
    int64_t since_us;
    struct map left_out; /* a bitmap of offsets by `struct span` */
    struct table_reader reader;
    uint32_t *picks;
};

/* 2^32 offsets of a partition. */
struct span {
    int32_t partition;
    uint32_t number;
};

/* The record that made a row. */
struct origin {
    int32_t partition;
    int64_t offset;
};

static bool find_origin(const struct column *kafka, uint32_t row, struct origin *out)
{
    const struct column *partitions = &kafka->children[KAFKA_FIELD_PARTITION];
    const struct column *offsets = &kafka->children[KAFKA_FIELD_OFFSET];
    TRY(column_has(partitions, row) && column_has(offsets, row));
    *out = (struct origin){((const int32_t *)partitions->values)[row],
                           ((const int64_t *)offsets->values)[row]};
    return out->partition >= 0 && out->offset >= 0;
}

static struct span span_of(struct origin origin)
{
    return (struct span){origin.partition, (uint32_t)(origin.offset >> 32)};
}

/* ---- The records of an earlier snapshot ---- */

static void leave_out(struct scan *scan, const struct rows *rows)
{
    const struct column *kafka = rows_own_column(rows, COLUMN_KAFKA);
    for (uint32_t row = 0; row < rows->count; row++) {
        struct origin origin;
        if (!find_origin(kafka, row, &origin))
            continue;
        struct span span = span_of(origin);
        roaring_bitmap_t *offsets = map_get(&scan->left_out, MAP_KEY(span));
        if (!offsets)
            map_put(&scan->left_out, MAP_KEY(span), offsets = roaring_bitmap_create());
        roaring_bitmap_add(offsets, (uint32_t)origin.offset);
    }
}

/* Transactions may leave gaps in them, so the highest offsets would not do. */
static bool leave_out_snapshot(struct scan *scan, int64_t snapshot_id, struct error *err)
{
    struct metadata *metadata = NULL;
    struct table_reader reader;
    TRY(table_load_at(scan->flow, snapshot_id, &metadata, err));
    bool ok = table_reader_open_some(&reader, scan->flow->site, metadata, NULL, NULL, err);
    if (ok)
        table_reader_seek(&reader, 0, reader.source.file_count, &scan->kafka->id, 1);
    while (ok && (ok = table_reader_next(&reader, err)) && reader.rows.count > 0)
        leave_out(scan, &reader.rows);
    table_reader_close(&reader);
    return ok;
}

static void free_bitmap(void *bitmap)
{
    roaring_bitmap_free(bitmap);
}

/* ---- Files ---- */

static int64_t find_bound(const struct scan *scan, const struct data_file *file,
                          enum kafka_field which, bool is_upper)
{
    const struct field *field = scan->kafka->children[which];
    const struct column_stats *stats = data_file_stats(file, field->id);
    struct bytes bound = !stats ? (struct bytes){0} : is_upper ? stats->upper : stats->lower;
    struct value value;
    if (bound.data && value_deserialize(field->type, bound, &value))
        return value.integer;
    return is_upper ? INT64_MAX : INT64_MIN;
}

static bool wants_file(void *context, const struct manifest_entry *entry)
{
    const struct scan *scan = context;
    const struct data_file *file = &entry->file;
    if (scan->takes_all || scan->takes_foreign)
        return true;
    TRY(find_bound(scan, file, KAFKA_FIELD_TIMESTAMP, true) >= scan->since_us);
    int64_t lowest = find_bound(scan, file, KAFKA_FIELD_OFFSET, false);
    int64_t highest = find_bound(scan, file, KAFKA_FIELD_OFFSET, true);
    int64_t first = find_bound(scan, file, KAFKA_FIELD_PARTITION, false);
    int64_t last = find_bound(scan, file, KAFKA_FIELD_PARTITION, true);
    for (int64_t i = first > 0 ? first : 0; i <= last && i < (int64_t)scan->range.until->count; i++)
        if (lowest < scan->range.until->items[i] &&
            (!scan->range.from || highest >= offsets_get(scan->range.from, (size_t)i)))
            return true;
    return false;
}

static bool seek(struct scan *scan, size_t first_file, struct error *err)
{
    const struct source *source = &scan->flow->source;
    const struct field *root = &metadata_schema(source->metadata)->root;
    size_t file_count = scan->reader.source.file_count;
    if (first_file > file_count)
        return error_set(err, ERROR_CORRUPT, "the job's position is past its snapshot's files");
    int32_t *ids = mem_zalloc(source->column_count + root->child_count, sizeof *ids);
    size_t count = 0;
    for (size_t i = 0; i < source->column_count; i++)
        ids[count++] = source->columns[i].field->id;
    for (size_t i = 0; i < root->child_count; i++)
        if (root->children[i]->is_key)
            ids[count++] = root->children[i]->id;
    if (!scan->takes_all)
        ids[count++] = scan->kafka->id;
    table_reader_seek(&scan->reader, first_file, file_count - first_file, ids, count);
    free(ids);
    return true;
}

bool feed_scan_open(struct flow *flow, const struct scan_range *range, struct scan_place place,
                    struct scan **out, struct error *err)
{
    const json_t *start =
        range->from ? NULL : json_object_get(json_object_get(flow->order, "plan"), "start");
    const struct schema *schema = metadata_schema(flow->source.metadata);
    struct scan *scan = *out = mem_alloc(sizeof *scan);
    *scan = (struct scan){.flow = flow,
                          .range = *range,
                          .kafka = field_find_child(&schema->root, bytes_of(COLUMN_KAFKA)),
                          .takes_all = flow->is_keyed,
                          .takes_foreign = !range->from && !start,
                          .since_us = json_integer_at(start, "time_us", INT64_MIN)};
    scan->takes_all |= scan->takes_foreign && !offsets_trail(range->until, range->written);
    int64_t earlier_id = json_integer_at(start, "snapshot", -1);
    struct metadata *metadata = NULL;
    TRY(earlier_id == -1 || leave_out_snapshot(scan, earlier_id, err));
    TRY(table_load_at(flow, range->snapshot_id, &metadata, err));
    return table_reader_open_some(&scan->reader, flow->site, metadata, wants_file, scan, err) &&
           seek(scan, (size_t)place.file, err);
}

void feed_scan_free(struct scan *scan)
{
    if (!scan)
        return;
    table_reader_close(&scan->reader);
    map_free(&scan->left_out, free_bitmap);
    free(scan->picks);
    free(scan);
}

/* ---- Rows ---- */

static bool is_wanted(const struct scan *scan, const struct column *kafka, uint32_t row)
{
    struct origin origin;
    if (scan->takes_all)
        return true;
    if (!find_origin(kafka, row, &origin))
        return scan->takes_foreign;
    size_t partition = (size_t)origin.partition;
    /* An engine may have copied COLUMN_KAFKA from another table. */
    if (origin.offset >= offsets_get(scan->range.until, partition))
        return scan->takes_foreign && origin.offset >= offsets_get(scan->range.written, partition);
    if (scan->range.from)
        return origin.offset >= offsets_get(scan->range.from, partition);
    if (scan->since_us != INT64_MIN) {
        struct value time = column_get(&kafka->children[KAFKA_FIELD_TIMESTAMP], row);
        return !time.is_null && time.integer >= scan->since_us;
    }
    struct span span = span_of(origin);
    const roaring_bitmap_t *left_out =
        scan->left_out.count ? map_get(&scan->left_out, MAP_KEY(span)) : NULL;
    return !left_out || !roaring_bitmap_contains(left_out, (uint32_t)origin.offset);
}

bool feed_scan_next(struct scan *scan, struct rows *rows, struct scan_place *place, bool *is_done,
                    struct error *err)
{
    struct table_reader *reader = &scan->reader;
    for (size_t read = 0; read < FEED_ROWS_MAX && rows_size(rows) < FEED_BYTES_MAX;) {
        TRY(table_reader_next(reader, err));
        uint32_t count = reader->rows.count;
        if ((*is_done = count == 0))
            break;
        const struct column *kafka = rows_own_column(&reader->rows, COLUMN_KAFKA);
        scan->picks = mem_resize(scan->picks, count, sizeof *scan->picks);
        size_t pick_count = 0;
        for (uint32_t row = 0; row < count; row++) {
            if (reader->files[row] == place->file && reader->positions[row] < place->row)
                continue;
            *place = (struct scan_place){reader->files[row], reader->positions[row] + 1};
            scan->picks[pick_count] = row;
            pick_count += is_wanted(scan, kafka, row);
        }
        rows_gather(rows, &reader->rows, scan->picks, pick_count);
        read += count;
    }
    return true;
}
