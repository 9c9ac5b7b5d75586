/* Values are encoded in the order of the fields in manifest_schema.c. */
#include "iceberg/manifest_write.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "avro/container.h"
#include "iceberg/decimal.h"
#include "iceberg/json.h"
#include "iceberg/manifest_schema.h"
#include "storage/overwrite.h"

enum { DRAIN_BYTES = 64 << 10 };

/* The values that one partition field has had so far. */
struct range {
    bool contains_null;
    bool contains_nan;
    bool has_bounds;
    struct buffer lower;
    struct buffer upper;
};

struct manifest_writer {
    struct upload *upload;
    const struct partition_spec *spec;
    int format_version;
    bool keeps_numbers;
    struct avro_writer avro;
    struct manifest manifest;
    struct range ranges[PARTITION_FIELDS_MAX];
};

static void start_file(struct avro_writer *avro, struct manifest_output output,
                       struct avro_header header)
{
    header.deflate = output.deflate;
    output.io->random(output.io, header.marker, sizeof header.marker);
    avro_writer_init(avro, &header);
}

static bool drain(struct avro_writer *avro, struct upload *upload, struct error *err)
{
    bool ok = upload_append(upload, buffer_bytes(&avro->out), err);
    avro->out.size = 0;
    return ok;
}

static bool finish_file(struct avro_writer *avro, struct upload *upload, struct error *err)
{
    avro_writer_flush(avro);
    for (size_t i = avro_writer_seal(avro); i-- > 0;)
        TRY(upload_overwrite(upload, avro->marker_offsets[i],
                             bytes_make(avro->marker, AVRO_MARKER_BYTES), err));
    return drain(avro, upload, err);
}

/* Starts an optional value, and returns `is_present`. */
static bool put_presence(struct buffer *out, bool is_present)
{
    buffer_zigzag(out, is_present);
    return is_present;
}

static void put_optional_long(struct buffer *out, bool is_present, int64_t value)
{
    if (put_presence(out, is_present))
        buffer_zigzag(out, value);
}

static void put_bound(struct buffer *out, struct bytes bound)
{
    if (put_presence(out, bound.data != NULL))
        avro_put_bytes(out, bound);
}

static void put_array_count(struct buffer *out, size_t count)
{
    if (count)
        buffer_zigzag(out, (int64_t)count);
}

static const char *format_in(struct arena *arena, const json_t *json)
{
    struct buffer text = {0};
    json_format(json, &text);
    const char *copy = arena_copy(arena, text.data, text.size);
    buffer_free(&text);
    return copy;
}

struct manifest_writer *manifest_writer_new(struct manifest_output output,
                                            const struct metadata *metadata,
                                            const struct snapshot *snapshot,
                                            const struct partition_spec *spec,
                                            enum manifest_content content)
{
    struct manifest_writer *writer = mem_zalloc(1, sizeof *writer);
    writer->upload = output.upload;
    writer->spec = spec;
    writer->keeps_numbers = output.keeps_numbers;
    writer->format_version = output.format_version;
    writer->manifest = (struct manifest){
        .spec_id = spec->id,
        .content = content,
        .sequence_number = snapshot->sequence_number,
        .min_sequence_number = snapshot->sequence_number,
        .snapshot_id = snapshot->id,
    };
    const json_t *schemas = json_object_get(metadata_json(metadata), "schemas");
    const json_t *specs = json_object_get(metadata_json(metadata), "partition-specs");
    struct arena arena = {0};
    const struct avro_property properties[] = {
        {"schema", format_in(&arena, json_find(schemas, "schema-id", snapshot->schema_id))},
        {"schema-id", arena_printf(&arena, "%d", snapshot->schema_id)},
        {"partition-spec",
         format_in(&arena, json_object_get(json_find(specs, "spec-id", spec->id), "fields"))},
        {"partition-spec-id", arena_printf(&arena, "%d", spec->id)},
        {"format-version", arena_printf(&arena, "%d", output.format_version)},
        {"content", content == MANIFEST_DATA ? "data" : "deletes"},
    };
    struct buffer schema = {0};
    manifest_schema_format(spec, output.format_version, &schema);
    start_file(&writer->avro, output,
               (struct avro_header){.schema = buffer_string(&schema),
                                    .properties = properties,
                                    .property_count = ARRAY_COUNT(properties)});
    buffer_free(&schema);
    arena_free(&arena);
    return writer;
}

static void put_partition_value(struct buffer *out, struct type type, struct value value)
{
    if (!put_presence(out, !value.is_null))
        return;
    switch (type.id) {
    case TYPE_BOOLEAN:
        buffer_byte(out, value.integer != 0);
        break;
    case TYPE_FLOAT:
        avro_put_float(out, (float)value.real);
        break;
    case TYPE_DOUBLE:
        avro_put_double(out, value.real);
        break;
    case TYPE_DECIMAL: {
        size_t size = decimal_type_size(type);
        decimal_store(buffer_extend(out, size), value.unscaled, size);
        break;
    }
    case TYPE_STRING:
    case TYPE_BINARY:
        avro_put_bytes(out, value.bytes);
        break;
    case TYPE_UUID:
    case TYPE_FIXED:
        buffer_append(out, value.bytes.data, value.bytes.size);
        break;
    default:
        buffer_zigzag(out, value.integer);
    }
}

/* `direction` is -1 for a lower bound and 1 for an upper one. */
static void widen(struct buffer *bound, bool is_set, int direction, struct type type,
                  struct value value)
{
    struct value old;
    if (is_set && value_deserialize(type, buffer_bytes(bound), &old)) {
        int order = value_compare(type, value, old);
        if (direction < 0 ? order >= 0 : order <= 0)
            return;
    }
    bound->size = 0;
    value_serialize(type, value, bound);
}

static void range_add(struct range *range, struct type type, struct value value)
{
    if (value.is_null) {
        range->contains_null = true;
    } else if ((type.id == TYPE_FLOAT || type.id == TYPE_DOUBLE) && isnan(value.real)) {
        range->contains_nan = true;
    } else {
        widen(&range->lower, range->has_bounds, -1, type, value);
        widen(&range->upper, range->has_bounds, 1, type, value);
        range->has_bounds = true;
    }
}

static void put_partition(struct manifest_writer *writer, struct bytes key)
{
    struct value values[PARTITION_FIELDS_MAX];
    partition_key_values(writer->spec, key, values);
    for (size_t i = 0; i < writer->spec->count; i++) {
        put_partition_value(&writer->avro.block, writer->spec->fields[i].type, values[i]);
        range_add(&writer->ranges[i], writer->spec->fields[i].type, values[i]);
    }
}

static const void *stat_of(const struct stats_map *map, const struct column_stats *stats)
{
    return (const char *)stats + map->offset;
}

static bool is_known(const struct stats_map *map, const void *member)
{
    return map->holds_bounds ? ((const struct bytes *)member)->data != NULL
                             : *(const int64_t *)member >= 0;
}

static void put_stats_map(struct buffer *out, const struct stats_map *map,
                          const struct data_file *file)
{
    size_t count = 0;
    for (size_t i = 0; i < file->stats_count; i++)
        count += is_known(map, stat_of(map, &file->stats[i]));
    /* An empty map, not null: some readers look into these without checking. */
    put_presence(out, true);
    put_array_count(out, count);
    for (size_t i = 0; i < file->stats_count; i++) {
        const void *member = stat_of(map, &file->stats[i]);
        if (!is_known(map, member))
            continue;
        buffer_zigzag(out, file->stats[i].field_id);
        if (map->holds_bounds)
            avro_put_bytes(out, *(const struct bytes *)member);
        else
            buffer_zigzag(out, *(const int64_t *)member);
    }
    buffer_zigzag(out, 0);
}

static void put_data_file(struct manifest_writer *writer, const struct data_file *file)
{
    struct buffer *out = &writer->avro.block;
    buffer_zigzag(out, file->content);
    avro_put_bytes(out, bytes_of(file->path));
    avro_put_bytes(out, bytes_of(file->format ? file->format : "PARQUET"));
    put_partition(writer, file->partition);
    buffer_zigzag(out, file->record_count);
    buffer_zigzag(out, file->size_bytes);
    for (size_t i = 0; i < STATS_MAP_COUNT; i++)
        put_stats_map(out, &stats_maps[i], file);
    if (put_presence(out, file->split_count > 0)) {
        put_array_count(out, file->split_count);
        for (size_t i = 0; i < file->split_count; i++)
            buffer_zigzag(out, file->split_offsets[i]);
        buffer_zigzag(out, 0);
    }
    if (put_presence(out, file->equality_id_count > 0)) {
        put_array_count(out, file->equality_id_count);
        for (size_t i = 0; i < file->equality_id_count; i++)
            buffer_zigzag(out, file->equality_ids[i]);
        buffer_zigzag(out, 0);
    }
    put_optional_long(out, file->has_sort_order, file->sort_order_id);
    if (put_presence(out, file->referenced_data_file != NULL))
        avro_put_bytes(out, bytes_of(file->referenced_data_file));
    if (writer->format_version < 3)
        return;
    put_optional_long(out, file->has_first_row_id, file->first_row_id);
    put_optional_long(out, data_file_is_vector(file), file->content_offset);
    put_optional_long(out, data_file_is_vector(file), file->content_size_bytes);
}

bool manifest_writer_add(struct manifest_writer *writer, const struct manifest_entry *entry,
                         struct error *err)
{
    struct manifest *manifest = &writer->manifest;
    struct buffer *out = &writer->avro.block;
    bool inherits = entry->status == ENTRY_ADDED && !writer->keeps_numbers;
    buffer_zigzag(out, entry->status);
    put_optional_long(out, true,
                      entry->status == ENTRY_EXISTING || writer->keeps_numbers
                          ? entry->snapshot_id
                          : manifest->snapshot_id);
    put_optional_long(out, !inherits, entry->sequence_number);
    put_optional_long(out, !inherits, entry->file_sequence_number);
    put_data_file(writer, &entry->file);
    avro_writer_next(&writer->avro);

    manifest->file_counts[entry->status]++;
    manifest->row_counts[entry->status] += entry->file.record_count;
    if (entry->status == ENTRY_EXISTING && entry->sequence_number < manifest->min_sequence_number)
        manifest->min_sequence_number = entry->sequence_number;
    return writer->avro.out.size < DRAIN_BYTES || drain(&writer->avro, writer->upload, err);
}

static struct bytes copy_bound(struct arena *arena, const struct buffer *bound)
{
    return bytes_make(arena_copy(arena, bound->data, bound->size), bound->size);
}

/* Java orders UUIDs as two signed numbers and the specification as bytes, so any bounds would make
 * one kind of reader skip a manifest that it needs. Nor can one field's bounds be left out, since
 * that means "all null". */
static bool can_summarize(const struct partition_spec *spec)
{
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].type.id == TYPE_UUID && spec->fields[i].transform.id != TRANSFORM_VOID)
            return false;
    return true;
}

bool manifest_writer_finish(struct manifest_writer *writer, struct arena *arena,
                            struct manifest *out, struct error *err)
{
    TRY(finish_file(&writer->avro, writer->upload, err));
    *out = writer->manifest;
    out->size_bytes = (int64_t)upload_size(writer->upload);
    if (!can_summarize(writer->spec))
        return true;
    struct partition_summary *summaries =
        arena_alloc(arena, writer->spec->count, sizeof *summaries);
    for (size_t i = 0; i < writer->spec->count; i++) {
        const struct range *range = &writer->ranges[i];
        summaries[i].contains_null = range->contains_null;
        summaries[i].contains_nan = range->contains_nan;
        if (range->has_bounds) {
            summaries[i].lower = copy_bound(arena, &range->lower);
            summaries[i].upper = copy_bound(arena, &range->upper);
        }
    }
    out->summaries = summaries;
    out->summary_count = writer->spec->count;
    return true;
}

void manifest_writer_free(struct manifest_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < PARTITION_FIELDS_MAX; i++) {
        buffer_free(&writer->ranges[i].lower);
        buffer_free(&writer->ranges[i].upper);
    }
    avro_writer_free(&writer->avro);
    free(writer);
}

static void put_counts(struct buffer *out, const int64_t *counts)
{
    buffer_zigzag(out, counts[ENTRY_ADDED]);
    buffer_zigzag(out, counts[ENTRY_EXISTING]);
    buffer_zigzag(out, counts[ENTRY_DELETED]);
}

static void put_manifest(struct buffer *out, const struct manifest *manifest)
{
    avro_put_bytes(out, bytes_of(manifest->path));
    buffer_zigzag(out, manifest->size_bytes);
    buffer_zigzag(out, manifest->spec_id);
    buffer_zigzag(out, manifest->content);
    buffer_zigzag(out, manifest->sequence_number);
    buffer_zigzag(out, manifest->min_sequence_number);
    buffer_zigzag(out, manifest->snapshot_id);
    put_counts(out, manifest->file_counts);
    put_counts(out, manifest->row_counts);
    if (!put_presence(out, manifest->summaries != NULL))
        return;
    put_array_count(out, manifest->summary_count);
    for (size_t i = 0; i < manifest->summary_count; i++) {
        const struct partition_summary *summary = &manifest->summaries[i];
        buffer_byte(out, summary->contains_null);
        put_presence(out, true);
        buffer_byte(out, summary->contains_nan);
        put_bound(out, summary->lower);
        put_bound(out, summary->upper);
    }
    buffer_zigzag(out, 0);
}

bool manifest_list_write(struct manifest_output output, const struct snapshot *snapshot,
                         const struct manifest_list *list, struct error *err)
{
    struct arena arena = {0};
    const struct avro_property properties[] = {
        {"snapshot-id", arena_printf(&arena, "%" PRId64, snapshot->id)},
        {"parent-snapshot-id", snapshot->parent_id == -1
                                   ? "null"
                                   : arena_printf(&arena, "%" PRId64, snapshot->parent_id)},
        {"sequence-number", arena_printf(&arena, "%" PRId64, snapshot->sequence_number)},
        {"format-version", arena_printf(&arena, "%d", output.format_version)},
        {"first-row-id", arena_printf(&arena, "%" PRId64, snapshot->first_row_id)},
    };
    bool has_lineage = output.format_version >= 3;
    struct buffer schema = {0};
    manifest_list_schema_format(output.format_version, &schema);
    struct avro_writer avro;
    start_file(&avro, output,
               (struct avro_header){.schema = buffer_string(&schema),
                                    .properties = properties,
                                    .property_count = ARRAY_COUNT(properties) - !has_lineage});
    for (size_t i = 0; i < list->count; i++) {
        const struct manifest *manifest = &list->items[i];
        put_manifest(&avro.block, manifest);
        if (has_lineage)
            put_optional_long(&avro.block, manifest->has_first_row_id, manifest->first_row_id);
        avro_writer_next(&avro);
    }
    bool ok = finish_file(&avro, output.upload, err);
    avro_writer_free(&avro);
    buffer_free(&schema);
    arena_free(&arena);
    return ok;
}
