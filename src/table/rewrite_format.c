/* REWRITE, version 1. A number is a zigzag varint. A string is a number of bytes, or -1 for none,
 * and then those. Other integers are little-endian.
 *
 *   8 bytes  "TARNRWR1"
 *   string   the table's UUID
 *   numbers  the base snapshot's id; the id of the outputs' schema; the table's last column id
 *   numbers  of inputs, of outputs, and of dropped delete files
 *   strings  the paths of all these, in that order
 *   numbers  each input's rows
 *   For each output:
 *     numbers  its rows, its bytes, its sort order or -1, and its spec
 *     strings  for each of the spec's fields, the value, serialized as a bound is
 *     number   of split offsets, and those numbers
 *     number   of columns, and for each: its id, bytes, values, nulls and NaNs, and two strings for
 *              its bounds
 *   1 byte   0 for no map, 1 if the rows keep their order, 2 if they do not
 *   With a map, a bit for each row of the inputs, lowest first and padded with zeros to 8 bytes:
 *            whether the outputs have it
 *   With a map of kind 2, for each of the rows that they have:
 *   4 bytes  its number among all the outputs' rows
 *   4 bytes  CRC-32C of all before */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/map.h"
#include "base/utf8.h"
#include "table/file.h"
#include "table/ledger.h"
#include "table/rewrite_private.h"

#define MAGIC "TARNRWR1"

enum {
    CRC_BYTES = 4,
    PATH_BYTES_MAX = 4096,
    ARRAY_BYTES_MAX = 64 << 20, /* of all the outputs' statistics and split offsets, once read */
    RESERVED_FIELD_ID_MIN = INT32_MAX - 200,
};

#define FILE_COUNT_MAX (INT64_C(1) << 40) /* of a file's rows or bytes, so that sums fit */

static void put_string(struct buffer *out, struct bytes string)
{
    buffer_zigzag(out, string.data ? (int64_t)string.size : -1);
    buffer_append(out, string.data, string.data ? string.size : 0);
}

static void put_partition(const struct partition_spec *spec, struct bytes key, struct buffer *out)
{
    struct value values[PARTITION_FIELDS_MAX];
    struct buffer value = {0};
    partition_key_values(spec, key, values);
    for (size_t i = 0; i < spec->count; i++) {
        value.size = 0;
        if (!values[i].is_null)
            value_serialize(spec->fields[i].type, values[i], &value);
        put_string(out, bytes_make(values[i].is_null ? NULL : buffer_string(&value), value.size));
    }
    buffer_free(&value);
}

static bool put_output(const struct metadata *base, const struct data_file *file,
                       struct buffer *out, struct error *err)
{
    struct partition_spec spec;
    TRY(metadata_find_spec(base, file->spec_id, &spec, err));
    buffer_zigzag(out, file->record_count);
    buffer_zigzag(out, file->size_bytes);
    buffer_zigzag(out, file->has_sort_order ? file->sort_order_id : -1);
    buffer_zigzag(out, file->spec_id);
    put_partition(&spec, file->partition, out);
    buffer_zigzag(out, (int64_t)file->split_count);
    for (size_t i = 0; i < file->split_count; i++)
        buffer_zigzag(out, file->split_offsets[i]);
    buffer_zigzag(out, (int64_t)file->stats_count);
    for (size_t i = 0; i < file->stats_count; i++) {
        const struct column_stats *stats = &file->stats[i];
        const int64_t numbers[] = {stats->field_id, stats->size_bytes, stats->value_count,
                                   stats->null_count, stats->nan_count};
        for (size_t k = 0; k < ARRAY_COUNT(numbers); k++)
            buffer_zigzag(out, numbers[k]);
        put_string(out, stats->lower);
        put_string(out, stats->upper);
    }
    return true;
}

static void put_header(const struct rewrite *rewrite, struct buffer *out)
{
    struct snapshot base = {.id = -1};
    metadata_current_snapshot(rewrite->base, &base);
    buffer_text(out, MAGIC);
    put_string(out, bytes_of(metadata_uuid(rewrite->base)));
    const int64_t numbers[] = {base.id,
                               metadata_schema_id(rewrite->base),
                               metadata_schema(rewrite->base)->last_field_id,
                               (int64_t)rewrite->input_count,
                               (int64_t)rewrite->output_count,
                               (int64_t)rewrite->dropped_count};
    for (size_t i = 0; i < ARRAY_COUNT(numbers); i++)
        buffer_zigzag(out, numbers[i]);
}

static bool too_large(struct error *err)
{
    error_format(err, ERROR_LIMIT, "a rewrite may name %d files of each kind, in %d MiB",
                 REWRITE_FILES_MAX, REWRITE_BYTES_MAX >> 20);
    return error_hint(err, "Rewrite fewer files at a time.");
}

static bool encode(const struct rewrite *rewrite, struct buffer *out, struct error *err)
{
    if (rewrite->input_count > REWRITE_FILES_MAX || rewrite->output_count > REWRITE_FILES_MAX ||
        rewrite->dropped_count > REWRITE_FILES_MAX)
        return too_large(err);
    put_header(rewrite, out);
    for (size_t i = 0; i < rewrite->input_count; i++)
        put_string(out, bytes_of(rewrite->inputs[i].path));
    for (size_t i = 0; i < rewrite->output_count; i++)
        put_string(out, bytes_of(rewrite->outputs[i].file.path));
    for (size_t i = 0; i < rewrite->dropped_count; i++)
        put_string(out, bytes_of(rewrite->dropped[i]));
    for (size_t i = 0; i < rewrite->input_count; i++)
        buffer_zigzag(out, rewrite->inputs[i].row_count);
    for (size_t i = 0; i < rewrite->output_count; i++)
        TRY(put_output(rewrite->base, &rewrite->outputs[i].file, out, err));
    TRY(rewrite_map_write(rewrite, out, err));
    uint32_t crc = checksum_crc32c(0, buffer_bytes(out));
    store_le32(buffer_extend(out, CRC_BYTES), crc);
    return out->size <= REWRITE_BYTES_MAX || too_large(err);
}

bool rewrite_store(const struct rewrite *rewrite, struct store *store, char **uri,
                   struct error *err)
{
    struct buffer object = {0};
    struct arena arena = {0};
    const char *folder = arena_printf(&arena, "%s/metadata", metadata_location(rewrite->base));
    const char *name = file_make_uri(store, folder, REWRITE_EXTENSION, &arena);
    bool ok = encode(rewrite, &object, err) &&
              store_put(store, name, buffer_bytes(&object), STORE_VOLATILE, err);
    if (ok)
        *uri = mem_strdup(name);
    arena_free(&arena);
    buffer_free(&object);
    return ok;
}

struct reading {
    struct wire wire;
    const struct metadata *table;
    struct stored_rewrite *rewrite;
    struct map fields; /* the primitive ones of its schema, by id */
    size_t array_bytes_left;
    struct buffer key;
};

static int64_t take_number(struct wire *wire, int64_t min, int64_t max)
{
    int64_t number = wire_zigzag(wire);
    if (number < min || number > max)
        wire_fail(wire);
    return wire->failed ? min : number;
}

static struct bytes take_string(struct wire *wire)
{
    int64_t size = take_number(wire, -1, REWRITE_BYTES_MAX);
    return size < 0 ? (struct bytes){0} : wire_bytes(wire, (size_t)size);
}

static bool take_paths(struct wire *wire, struct stored_rewrite *rewrite)
{
    size_t count = rewrite->input_count + rewrite->output_count + rewrite->dropped_count;
    rewrite->paths = arena_alloc(&rewrite->arena, count, sizeof *rewrite->paths);
    struct map distinct = {0};
    bool ok = count > 0;
    for (size_t i = 0; ok && i < count; i++) {
        struct bytes path = take_string(wire);
        ok = path.size > 0 && path.size <= PATH_BYTES_MAX && !memchr(path.data, 0, path.size) &&
             utf8_valid(path) && !map_put(&distinct, path, rewrite);
        rewrite->paths[i] = ok ? arena_copy(&rewrite->arena, path.data, path.size) : NULL;
        ok = ok && (path.data[0] != '/' || ledger_takes_path(rewrite->paths[i]));
    }
    map_free(&distinct, NULL);
    return ok;
}

static bool take_partition(struct reading *reading, struct data_file *file)
{
    struct partition_spec spec;
    struct value values[PARTITION_FIELDS_MAX];
    struct error unknown;
    TRY(metadata_find_spec(reading->table, file->spec_id, &spec, &unknown));
    for (size_t i = 0; i < spec.count; i++) {
        struct bytes value = take_string(&reading->wire);
        values[i] = (struct value){.is_null = true};
        struct type type = spec.fields[i].type;
        TRY(!value.data || (value_deserialize(type, value, &values[i]) &&
                            (type.id != TYPE_FIXED || value.size == type.length) &&
                            (type.id != TYPE_STRING || utf8_valid(value))));
    }
    struct buffer *key = &reading->key;
    key->size = 0;
    partition_key_make(&spec, values, key);
    file->partition =
        bytes_make(arena_copy(&reading->rewrite->arena, key->data, key->size), key->size);
    return true;
}

/* A byte of the object can stand for many in memory, so that is bounded too. */
static void *take_array(struct reading *reading, size_t item_bytes, size_t *count)
{
    *count =
        (size_t)take_number(&reading->wire, 0, (int64_t)(reading->array_bytes_left / item_bytes));
    reading->array_bytes_left -= *count * item_bytes;
    return arena_alloc(&reading->rewrite->arena, *count, item_bytes);
}

static void take_splits(struct reading *reading, struct data_file *file)
{
    int64_t *splits = take_array(reading, sizeof *splits, &file->split_count);
    for (size_t i = 0; i < file->split_count; i++)
        splits[i] = take_number(&reading->wire, i ? splits[i - 1] + 1 : 0, file->size_bytes - 1);
    file->split_offsets = splits;
}

/* Lineage columns are in no schema, and are longs. */
static bool is_bound(const struct field *field, struct bytes bound)
{
    struct value value;
    return !bound.data ||
           value_deserialize(field ? field->type : (struct type){.id = TYPE_LONG}, bound, &value);
}

static bool take_stats(struct reading *reading, struct data_file *file)
{
    struct wire *wire = &reading->wire;
    struct column_stats *all = take_array(reading, sizeof *all, &file->stats_count);
    file->stats = all;
    for (struct column_stats *stats = all; stats < all + file->stats_count; stats++) {
        stats->field_id = (int32_t)take_number(wire, 1, INT32_MAX);
        int64_t *counts[] = {&stats->size_bytes, &stats->value_count, &stats->null_count,
                             &stats->nan_count};
        for (size_t i = 0; i < ARRAY_COUNT(counts); i++)
            *counts[i] = take_number(wire, -1, INT64_MAX);
        stats->lower = take_string(wire);
        stats->upper = take_string(wire);
        const struct field *field = map_get(&reading->fields, MAP_KEY(stats->field_id));
        TRY(!wire->failed && (field || stats->field_id >= RESERVED_FIELD_ID_MIN));
        TRY(is_bound(field, stats->lower) && is_bound(field, stats->upper));
    }
    return true;
}

static bool take_output(struct reading *reading, struct data_file *file)
{
    struct wire *wire = &reading->wire;
    file->record_count = take_number(wire, 1, FILE_COUNT_MAX);
    file->size_bytes = take_number(wire, 1, FILE_COUNT_MAX);
    int64_t order = take_number(wire, -1, INT32_MAX);
    file->has_sort_order = order >= 0;
    file->sort_order_id = order >= 0 ? (int32_t)order : 0;
    file->spec_id = (int32_t)take_number(wire, 0, INT32_MAX);
    TRY(take_partition(reading, file));
    take_splits(reading, file);
    return take_stats(reading, file) && !wire->failed;
}

static bool take_files(struct reading *reading)
{
    struct wire *wire = &reading->wire;
    struct stored_rewrite *rewrite = reading->rewrite;
    struct arena *arena = &rewrite->arena;
    size_t inputs = rewrite->input_count = (size_t)take_number(wire, 0, REWRITE_FILES_MAX);
    size_t outputs = rewrite->output_count = (size_t)take_number(wire, 0, REWRITE_FILES_MAX);
    rewrite->dropped_count = (size_t)take_number(wire, 0, REWRITE_FILES_MAX);
    TRY(take_paths(wire, rewrite));
    uint64_t *from = rewrite->input_starts = arena_alloc(arena, inputs + 1, sizeof *from);
    uint64_t *to = rewrite->output_starts = arena_alloc(arena, outputs + 1, sizeof *to);
    rewrite->outputs = arena_alloc(arena, outputs, sizeof *rewrite->outputs);
    for (size_t i = 0; i < inputs; i++)
        from[i + 1] = from[i] + (uint64_t)take_number(wire, 0, FILE_COUNT_MAX);
    for (size_t i = 0; i < outputs; i++) {
        rewrite->outputs[i].path = rewrite->paths[inputs + i];
        TRY(take_output(reading, &rewrite->outputs[i]));
        to[i + 1] = to[i] + (uint64_t)rewrite->outputs[i].record_count;
    }
    return rewrite_map_read(wire, from[inputs], to[outputs], arena, &rewrite->map) &&
           !wire->failed && wire->left == 0;
}

static void list_fields(struct field *parent, struct map *out)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        struct field *field = parent->children[i];
        if (type_is_nested(field->type))
            list_fields(field, out);
        else
            map_put(out, MAP_KEY(field->id), field);
    }
}

static bool decode(struct reading *reading, struct error *err)
{
    struct stored_rewrite *rewrite = reading->rewrite;
    struct wire whole = wire_make(buffer_bytes(&rewrite->object));
    struct bytes body = wire_bytes(&whole, whole.left - CRC_BYTES);
    struct wire *wire = &reading->wire;
    *wire = wire_make(body);
    if (!bytes_equal(wire_bytes(wire, strlen(MAGIC)), bytes_of(MAGIC)))
        return error_set(err, ERROR_INVALID, "it is not a rewrite of version 1");
    if (wire_le32(&whole) != checksum_crc32c(0, body))
        return error_set(err, ERROR_INVALID, "it fails its checksum");
    if (!bytes_equal(take_string(wire), bytes_of(metadata_uuid(reading->table))))
        return error_set(err, ERROR_INVALID, "it is for another table");
    rewrite->base_id = wire_zigzag(wire);
    int32_t schema_id = (int32_t)take_number(wire, 0, INT32_MAX);
    int32_t last_field_id = (int32_t)take_number(wire, 0, INT32_MAX);
    if (!metadata_find_schema(reading->table, schema_id, &rewrite->schema, err))
        return error_set(err, ERROR_CONFLICT, "the table no longer has its schema, %d", schema_id);
    rewrite->schema->last_field_id = last_field_id;
    list_fields(&rewrite->schema->root, &reading->fields);
    return take_files(reading) ||
           error_set(err, ERROR_INVALID, "its files or its map are malformed, or past a limit");
}

bool rewrite_load(struct store *store, const char *uri, const struct metadata *table,
                  struct stored_rewrite *out, struct error *err)
{
    *out = (struct stored_rewrite){0};
    if (!store_get(store, uri, REWRITE_BYTES_MAX, &out->object, err)) {
        if (err->code == ERROR_NOT_FOUND) /* which would say that of the table */
            err->code = ERROR_INVALID;
        return false;
    }
    struct reading reading = {.table = table, .rewrite = out, .array_bytes_left = ARRAY_BYTES_MAX};
    bool ok = decode(&reading, err) || error_wrap(err, "rewrite \"%s\"", uri);
    map_free(&reading.fields, NULL);
    buffer_free(&reading.key);
    return ok;
}

void rewrite_free(struct stored_rewrite *rewrite)
{
    schema_free(rewrite->schema);
    buffer_free(&rewrite->object);
    arena_free(&rewrite->arena);
}
