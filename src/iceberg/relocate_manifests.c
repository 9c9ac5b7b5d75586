/* Relocates manifests and their lists. Each is written again under its own Avro schema. */
#include "iceberg/relocate.h"

#include "avro/container.h"
#include "iceberg/manifest.h"
#include "iceberg/manifest_schema.h"

struct edit {
    struct relocator *relocator;
    struct arena *arena; /* lasts for one record */
};

typedef bool record_edit(const struct edit *edit, struct avro_value *record, struct error *err);

/* NULL unless it is there, and of that type. */
static struct avro_value *field_of(const struct avro_value *record, int32_t id, enum avro_type type)
{
    const struct avro_value *value = avro_field(record, id);
    return value && value->schema->type == type ? (struct avro_value *)value : NULL;
}

static int64_t number_of(const struct avro_value *record, int32_t id, int64_t otherwise)
{
    const struct avro_value *value = field_of(record, id, AVRO_LONG);
    value = value ? value : field_of(record, id, AVRO_INT);
    return value ? value->integer : otherwise;
}

static bool follow(const struct edit *edit, struct avro_value *path, enum reference_kind kind,
                   int64_t sequence_number, struct relocated *out, struct error *err)
{
    if (!path)
        return error_set(err, ERROR_CORRUPT, "an entry has no path");
    const char *uri = arena_copy(edit->arena, path->bytes.data, path->bytes.size);
    TRY(relocator_follow(edit->relocator, (struct reference){kind, uri, sequence_number}, out,
                         err));
    if (out->uri)
        path->bytes = bytes_of(out->uri);
    return true;
}

/* Returns by how much it grew. */
static int64_t resize(struct avro_value *size, const struct relocated *moved)
{
    if (!size || moved->size_bytes == 0)
        return 0;
    int64_t growth = size->integer < 0 ? 0 : moved->size_bytes - size->integer;
    size->integer = moved->size_bytes;
    return growth;
}

static bool edit_manifest(const struct edit *edit, struct avro_value *record, struct error *err)
{
    struct relocated moved;
    TRY(follow(edit, field_of(record, ID_MANIFEST_PATH, AVRO_STRING), REFERENCE_MANIFEST,
               number_of(record, ID_MANIFEST_SEQUENCE, 0), &moved, err));
    resize(field_of(record, ID_MANIFEST_SIZE, AVRO_LONG), &moved);
    edit->relocator->growth_bytes += moved.growth_bytes;
    return true;
}

/* Finds the bound of a delete file's paths, and with `removes` takes it out instead. */
static struct avro_value *path_bound(struct avro_value *file, int32_t id, int32_t key_id,
                                     bool removes)
{
    struct avro_value *bounds = field_of(file, id, AVRO_ARRAY);
    for (size_t i = 0; bounds && i < bounds->count; i++) {
        if (number_of(&bounds->items[i], key_id, 0) != FIELD_ID_DELETE_PATH)
            continue;
        if (!removes)
            return field_of(&bounds->items[i], key_id + 1, AVRO_BYTES);
        bounds->items[i] = bounds->items[--bounds->count];
        break;
    }
    return NULL;
}

/* Unequal bounds may be cut short, and the paths between them may now sort another way. */
static bool edit_bounds(const struct edit *edit, struct avro_value *file, struct error *err)
{
    struct avro_value *lower = path_bound(file, ID_LOWER_BOUNDS, ID_LOWER_BOUNDS_KEY, false);
    struct avro_value *upper = path_bound(file, ID_UPPER_BOUNDS, ID_UPPER_BOUNDS_KEY, false);
    struct relocated moved;
    if (lower && upper && bytes_equal(lower->bytes, upper->bytes)) {
        TRY(follow(edit, lower, REFERENCE_NAME, INT64_MAX, &moved, err));
        upper->bytes = lower->bytes;
        return true;
    }
    path_bound(file, ID_LOWER_BOUNDS, ID_LOWER_BOUNDS_KEY, true);
    path_bound(file, ID_UPPER_BOUNDS, ID_UPPER_BOUNDS_KEY, true);
    return true;
}

static bool edit_entry(const struct edit *edit, struct avro_value *entry, struct error *err)
{
    struct avro_value *file = field_of(entry, ID_DATA_FILE, AVRO_RECORD);
    struct avro_value *target = field_of(file, ID_REFERENCED_FILE, AVRO_STRING);
    enum reference_kind kind = REFERENCE_PLAIN;
    if (number_of(file, ID_CONTENT, FILE_DATA) == FILE_POSITION_DELETES)
        kind = number_of(file, ID_CONTENT_SIZE, 0) > 0 ? REFERENCE_VECTORS : REFERENCE_POSITIONS;
    bool is_live = number_of(entry, ID_STATUS, ENTRY_ADDED) != ENTRY_DELETED;
    struct relocated moved;
    TRY(!target || follow(edit, target, REFERENCE_NAME, INT64_MAX, &moved, err));
    TRY(follow(edit, field_of(file, ID_FILE_PATH, AVRO_STRING), is_live ? kind : REFERENCE_NAME,
               number_of(entry, ID_FILE_SEQUENCE, INT64_MAX), &moved, err));
    int64_t growth = resize(field_of(file, ID_FILE_SIZE, AVRO_LONG), &moved);
    if (kind != REFERENCE_POSITIONS || !moved.uri)
        return true;
    edit->relocator->growth_bytes += is_live ? growth : 0;
    struct avro_value *splits = field_of(file, ID_SPLIT_OFFSETS, AVRO_ARRAY);
    if (splits && splits->count > 0) {
        splits->items[0].integer = strlen("PAR1");
        splits->count = 1;
    }
    return edit_bounds(edit, file, err);
}

static void copy_header(struct avro_reader *reader, struct avro_writer *writer)
{
    struct arena *arena = &reader->header_arena;
    struct avro_property *kept = arena_alloc(arena, reader->properties.count, sizeof *kept);
    struct avro_header header = {.properties = kept, .deflate = true};
    for (size_t i = 0; i < reader->properties.count; i += 2) {
        const struct avro_value *pair = &reader->properties.items[i];
        const char *name = arena_copy(arena, pair[0].bytes.data, pair[0].bytes.size);
        const char *value = arena_copy(arena, pair[1].bytes.data, pair[1].bytes.size);
        if (strcmp(name, "avro.schema") == 0)
            header.schema = value;
        else if (strcmp(name, "avro.codec") != 0)
            kept[header.property_count++] = (struct avro_property){name, value};
    }
    memcpy(header.marker, reader->marker.data, AVRO_MARKER_BYTES);
    avro_writer_init(writer, &header);
}

static bool edit_records(struct relocator *relocator, struct avro_reader *reader,
                         record_edit *change, struct avro_writer *writer, struct error *err)
{
    struct edit edit = {relocator, &reader->value_arena};
    copy_header(reader, writer);
    for (;;) {
        const struct avro_value *record = NULL;
        TRY(avro_reader_next(reader, &record, err));
        if (!record)
            break;
        TRY(change(&edit, &reader->value, err));
        avro_encode(reader->schema, record, &writer->block);
        avro_writer_next(writer);
    }
    avro_writer_flush(writer);
    avro_writer_seal(writer);
    return true;
}

static bool edit_file(struct relocator *relocator, struct bytes file, record_edit *change,
                      struct buffer *out, struct error *err)
{
    struct avro_reader reader;
    struct avro_writer writer = {0};
    bool ok = avro_reader_init(&reader, file, err) &&
              edit_records(relocator, &reader, change, &writer, err);
    buffer_append(out, writer.out.data, writer.out.size);
    avro_writer_free(&writer);
    avro_reader_free(&reader);
    return ok;
}

bool relocate_manifest_list(struct relocator *relocator, struct bytes file, struct buffer *out,
                            struct error *err)
{
    return edit_file(relocator, file, edit_manifest, out, err);
}

bool relocate_manifest(struct relocator *relocator, struct bytes file, struct buffer *out,
                       struct error *err)
{
    return edit_file(relocator, file, edit_entry, out, err);
}
