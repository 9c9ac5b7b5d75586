#include "iceberg/manifest_schema.h"

#include "columns/stats.h"
#include "iceberg/decimal.h"
#include "iceberg/partition_names.h"

#define STAT(member) offsetof(struct column_stats, member)

const struct stats_map stats_maps[STATS_MAP_COUNT] = {
    {"column_sizes", ID_COLUMN_SIZES, ID_COLUMN_SIZES_KEY, false, STAT(size_bytes)},
    {"value_counts", ID_VALUE_COUNTS, ID_VALUE_COUNTS_KEY, false, STAT(value_count)},
    {"null_value_counts", ID_NULL_COUNTS, ID_NULL_COUNTS_KEY, false, STAT(null_count)},
    {"nan_value_counts", ID_NAN_COUNTS, ID_NAN_COUNTS_KEY, false, STAT(nan_count)},
    {"lower_bounds", ID_LOWER_BOUNDS, ID_LOWER_BOUNDS_KEY, true, STAT(lower)},
    {"upper_bounds", ID_UPPER_BOUNDS, ID_UPPER_BOUNDS_KEY, true, STAT(upper)},
};

enum presence { REQUIRED, OPTIONAL };

/* A field's type goes between these two. */
static void open_field(struct buffer *out, const char *name, int32_t id, enum presence presence)
{
    buffer_printf(out, "%s{\"name\":\"%s\",\"field-id\":%d,\"type\":%s",
                  out->data[out->size - 1] == '[' ? "" : ",", name, id,
                  presence == OPTIONAL ? "[\"null\"," : "");
}

static void close_field(struct buffer *out, enum presence presence)
{
    buffer_text(out, presence == OPTIONAL ? "],\"default\":null}" : "}");
}

static void put_field(struct buffer *out, const char *name, int32_t id, enum presence presence,
                      const char *type)
{
    open_field(out, name, id, presence);
    buffer_printf(out, "\"%s\"", type);
    close_field(out, presence);
}

/* Records inside others are named after their id, as Java's readers expect. */
static void open_record(struct buffer *out, int32_t id)
{
    buffer_printf(out, "{\"type\":\"record\",\"name\":\"r%d\",\"fields\":[", id);
}

static void put_partition_type(struct buffer *out, const struct partition_field *field)
{
    static const char *const types[] = {
        [TYPE_BOOLEAN] = "\"boolean\"",
        [TYPE_INT] = "\"int\"",
        [TYPE_LONG] = "\"long\"",
        [TYPE_FLOAT] = "\"float\"",
        [TYPE_DOUBLE] = "\"double\"",
        [TYPE_DATE] = "{\"type\":\"int\",\"logicalType\":\"date\"}",
        [TYPE_TIME] = "{\"type\":\"long\",\"logicalType\":\"time-micros\"}",
        [TYPE_TIMESTAMP] =
            "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\",\"adjust-to-utc\":false}",
        [TYPE_TIMESTAMPTZ] =
            "{\"type\":\"long\",\"logicalType\":\"timestamp-micros\",\"adjust-to-utc\":true}",
        [TYPE_STRING] = "\"string\"",
        [TYPE_BINARY] = "\"bytes\"",
    };
    struct type type = field->type;
    if (types[type.id]) {
        buffer_text(out, types[type.id]);
        return;
    }
    buffer_printf(out, "{\"type\":\"fixed\",\"name\":\"fixed_%d\",\"size\":", field->field_id);
    if (type.id == TYPE_DECIMAL)
        buffer_printf(out, "%zu,\"logicalType\":\"decimal\",\"precision\":%u,\"scale\":%u}",
                      decimal_type_size(type), type.precision, type.scale);
    else if (type.id == TYPE_UUID)
        buffer_text(out, "16,\"logicalType\":\"uuid\"}");
    else
        buffer_printf(out, "%u}", type.length);
}

static void put_partition(struct buffer *out, const struct partition_spec *spec)
{
    struct buffer name = {0};
    open_field(out, "partition", ID_PARTITION, REQUIRED);
    open_record(out, ID_PARTITION);
    for (const struct partition_field *field = spec->fields; field < spec->fields + spec->count;
         field++) {
        name.size = 0;
        if (partition_name_suits_avro(field->name))
            buffer_text(&name, field->name);
        else /* Another engine chose it. */
            buffer_printf(&name, "_field_%d", field->field_id);
        open_field(out, buffer_string(&name), field->field_id, OPTIONAL);
        put_partition_type(out, field);
        close_field(out, OPTIONAL);
    }
    buffer_text(out, "]}");
    close_field(out, REQUIRED);
    buffer_free(&name);
}

static void put_stats_map(struct buffer *out, const struct stats_map *map)
{
    open_field(out, map->name, map->id, OPTIONAL);
    buffer_printf(out,
                  "{\"type\":\"array\",\"logicalType\":\"map\",\"items\":{\"type\":\"record\","
                  "\"name\":\"k%d_v%d\",\"fields\":[",
                  map->key_id, map->key_id + 1);
    put_field(out, "key", map->key_id, REQUIRED, "int");
    put_field(out, "value", map->key_id + 1, REQUIRED, map->holds_bounds ? "bytes" : "long");
    buffer_text(out, "]}}");
    close_field(out, OPTIONAL);
}

static void put_data_file(struct buffer *out, const struct partition_spec *spec, int format_version)
{
    open_record(out, ID_DATA_FILE);
    put_field(out, "content", ID_CONTENT, REQUIRED, "int");
    put_field(out, "file_path", ID_FILE_PATH, REQUIRED, "string");
    put_field(out, "file_format", ID_FILE_FORMAT, REQUIRED, "string");
    put_partition(out, spec);
    put_field(out, "record_count", ID_RECORD_COUNT, REQUIRED, "long");
    put_field(out, "file_size_in_bytes", ID_FILE_SIZE, REQUIRED, "long");
    for (size_t i = 0; i < STATS_MAP_COUNT; i++)
        put_stats_map(out, &stats_maps[i]);
    open_field(out, "split_offsets", ID_SPLIT_OFFSETS, OPTIONAL);
    buffer_printf(out, "{\"type\":\"array\",\"element-id\":%d,\"items\":\"long\"}",
                  ID_SPLIT_OFFSET);
    close_field(out, OPTIONAL);
    open_field(out, "equality_ids", ID_EQUALITY_IDS, OPTIONAL);
    buffer_printf(out, "{\"type\":\"array\",\"element-id\":%d,\"items\":\"int\"}", ID_EQUALITY_ID);
    close_field(out, OPTIONAL);
    put_field(out, "sort_order_id", ID_SORT_ORDER, OPTIONAL, "int");
    put_field(out, "referenced_data_file", ID_REFERENCED_FILE, OPTIONAL, "string");
    if (format_version >= 3) {
        put_field(out, "first_row_id", ID_FIRST_ROW_ID, OPTIONAL, "long");
        put_field(out, "content_offset", ID_CONTENT_OFFSET, OPTIONAL, "long");
        put_field(out, "content_size_in_bytes", ID_CONTENT_SIZE, OPTIONAL, "long");
    }
    buffer_text(out, "]}");
}

void manifest_schema_format(const struct partition_spec *spec, int format_version,
                            struct buffer *out)
{
    buffer_text(out, "{\"type\":\"record\",\"name\":\"manifest_entry\",\"fields\":[");
    put_field(out, "status", ID_STATUS, REQUIRED, "int");
    put_field(out, "snapshot_id", ID_SNAPSHOT, OPTIONAL, "long");
    put_field(out, "sequence_number", ID_SEQUENCE, OPTIONAL, "long");
    put_field(out, "file_sequence_number", ID_FILE_SEQUENCE, OPTIONAL, "long");
    open_field(out, "data_file", ID_DATA_FILE, REQUIRED);
    put_data_file(out, spec, format_version);
    close_field(out, REQUIRED);
    buffer_text(out, "]}");
}

static void put_summaries(struct buffer *out)
{
    buffer_printf(out, "{\"type\":\"array\",\"element-id\":%d,\"items\":", ID_SUMMARY);
    open_record(out, ID_SUMMARY);
    put_field(out, "contains_null", ID_CONTAINS_NULL, REQUIRED, "boolean");
    put_field(out, "contains_nan", ID_CONTAINS_NAN, OPTIONAL, "boolean");
    put_field(out, "lower_bound", ID_SUMMARY_LOWER, OPTIONAL, "bytes");
    put_field(out, "upper_bound", ID_SUMMARY_UPPER, OPTIONAL, "bytes");
    buffer_text(out, "]}}");
}

void manifest_list_schema_format(int format_version, struct buffer *out)
{
    buffer_text(out, "{\"type\":\"record\",\"name\":\"manifest_file\",\"fields\":[");
    put_field(out, "manifest_path", ID_MANIFEST_PATH, REQUIRED, "string");
    put_field(out, "manifest_length", ID_MANIFEST_SIZE, REQUIRED, "long");
    put_field(out, "partition_spec_id", ID_MANIFEST_SPEC, REQUIRED, "int");
    put_field(out, "content", ID_MANIFEST_CONTENT, REQUIRED, "int");
    put_field(out, "sequence_number", ID_MANIFEST_SEQUENCE, REQUIRED, "long");
    put_field(out, "min_sequence_number", ID_MANIFEST_MIN_SEQUENCE, REQUIRED, "long");
    put_field(out, "added_snapshot_id", ID_MANIFEST_SNAPSHOT, REQUIRED, "long");
    put_field(out, "added_files_count", ID_ADDED_FILES, REQUIRED, "int");
    put_field(out, "existing_files_count", ID_EXISTING_FILES, REQUIRED, "int");
    put_field(out, "deleted_files_count", ID_DELETED_FILES, REQUIRED, "int");
    put_field(out, "added_rows_count", ID_ADDED_ROWS, REQUIRED, "long");
    put_field(out, "existing_rows_count", ID_EXISTING_ROWS, REQUIRED, "long");
    put_field(out, "deleted_rows_count", ID_DELETED_ROWS, REQUIRED, "long");
    open_field(out, "partitions", ID_SUMMARIES, OPTIONAL);
    put_summaries(out);
    close_field(out, OPTIONAL);
    if (format_version >= 3)
        put_field(out, "first_row_id", ID_MANIFEST_FIRST_ROW_ID, OPTIONAL, "long");
    buffer_text(out, "]}");
}
