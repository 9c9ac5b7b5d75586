#include <inttypes.h>
#include <stdlib.h>

#include "avro/container.h"
#include "iceberg/manifest.h"
#include "iceberg/manifest_schema.h"
#include "iceberg/redact.h"

enum { COUNT_UNKNOWN = -1 };

/* Takes typed fields out of decoded records. As with a wire, a fault sticks: take all fields, then
 * check. */
struct picker {
    struct arena *arena; /* for what the results point to */
    bool failed;
    int32_t failed_id;
};

static void fail(struct picker *picker, int32_t id)
{
    if (!picker->failed)
        picker->failed_id = id;
    picker->failed = true;
}

static bool check(const struct picker *picker, struct error *err)
{
    return !picker->failed ||
           error_set(err, ERROR_CORRUPT, "field %d is missing or not valid", picker->failed_id);
}

static bool check_plain(const struct avro_value *record, int32_t key_id, struct error *err)
{
    const struct avro_value *key = avro_field(record, key_id);
    if (!key || (key->schema->type == AVRO_BYTES && key->bytes.size == 0))
        return true;
    error_set(err, ERROR_UNSUPPORTED, "it lists encrypted files, which tarn cannot read");
    return error_hint(err, "Read the table with an engine that has its keys.");
}

/* Whether the value is a `type`, or a narrower one that is held in the same way. */
static bool is_a(const struct avro_value *value, enum avro_type type)
{
    enum avro_type actual = value->schema->type;
    return actual == type || (type == AVRO_LONG && actual == AVRO_INT) ||
           (type == AVRO_DOUBLE && actual == AVRO_FLOAT) ||
           (type == AVRO_BYTES && (actual == AVRO_STRING || actual == AVRO_FIXED));
}

static const struct avro_value *pick_optional(struct picker *picker,
                                              const struct avro_value *record, int32_t id,
                                              enum avro_type type)
{
    const struct avro_value *value = avro_field(record, id);
    if (!value || is_a(value, type))
        return value;
    fail(picker, id);
    return NULL;
}

/* Gives an empty value after a fault. */
static const struct avro_value *pick(struct picker *picker, const struct avro_value *record,
                                     int32_t id, enum avro_type type)
{
    static const struct avro_schema null_schema = {.type = AVRO_NULL};
    static const struct avro_value empty = {.schema = &null_schema, .bytes = {NULL, 0}};
    const struct avro_value *value = pick_optional(picker, record, id, type);
    if (!value)
        fail(picker, id);
    return value ? value : &empty;
}

/* An array whose items were decoded, or NULL. */
static const struct avro_value *pick_items(struct picker *picker, const struct avro_value *record,
                                           int32_t id)
{
    const struct avro_value *array = pick_optional(picker, record, id, AVRO_ARRAY);
    if (!array || !avro_is_pairs(array->schema))
        return array;
    fail(picker, id);
    return NULL;
}

static int64_t pick_long_or(struct picker *picker, const struct avro_value *record, int32_t id,
                            int64_t otherwise)
{
    const struct avro_value *value = pick_optional(picker, record, id, AVRO_LONG);
    return value ? value->integer : otherwise;
}

static int64_t at_most(struct picker *picker, int32_t id, int64_t value, int64_t highest)
{
    if (value >= 0 && value <= highest)
        return value;
    fail(picker, id);
    return 0;
}

/* The bound keeps sums of counts from overflowing. */
static int64_t pick_count(struct picker *picker, const struct avro_value *record, int32_t id)
{
    return at_most(picker, id, pick(picker, record, id, AVRO_LONG)->integer, INT64_C(1) << 48);
}

/* Format 1 may leave a manifest's counts out. */
static int64_t pick_count_or_unknown(struct picker *picker, const struct avro_value *record,
                                     int32_t id)
{
    return avro_field(record, id) ? pick_count(picker, record, id) : COUNT_UNKNOWN;
}

/* Whether the record has one. The bound leaves room to add counts. */
static bool pick_row_id(struct picker *picker, const struct avro_value *record, int32_t id,
                        int64_t *out)
{
    const struct avro_value *value = pick_optional(picker, record, id, AVRO_LONG);
    *out = value ? at_most(picker, id, value->integer, INT64_MAX / 2) : 0;
    return value != NULL;
}

/* For enumerations, which are 0 where they are left out. */
static int64_t pick_code(struct picker *picker, const struct avro_value *record, int32_t id,
                         int64_t highest)
{
    return at_most(picker, id, pick_long_or(picker, record, id, 0), highest);
}

static const char *pick_text(struct picker *picker, const struct avro_value *record, int32_t id)
{
    struct bytes text = pick(picker, record, id, AVRO_STRING)->bytes;
    char *copy = arena_copy(picker->arena, text.data, text.size);
    if (strlen(copy) != text.size)
        fail(picker, id);
    return copy;
}

static struct bytes pick_bound(struct picker *picker, const struct avro_value *record, int32_t id)
{
    const struct avro_value *value = pick_optional(picker, record, id, AVRO_BYTES);
    if (!value)
        return (struct bytes){0};
    struct bytes bound = value->bytes;
    return bytes_make(arena_copy(picker->arena, bound.data, bound.size), bound.size);
}

static void pick_summaries(struct picker *picker, const struct avro_value *record,
                           struct manifest *out)
{
    const struct avro_value *array = pick_items(picker, record, ID_SUMMARIES);
    if (!array)
        return;
    struct partition_summary *summaries =
        arena_alloc(picker->arena, array->count, sizeof *summaries);
    for (size_t i = 0; i < array->count; i++) {
        const struct avro_value *item = &array->items[i];
        const struct avro_value *nan = pick_optional(picker, item, ID_CONTAINS_NAN, AVRO_BOOLEAN);
        summaries[i].contains_null = pick(picker, item, ID_CONTAINS_NULL, AVRO_BOOLEAN)->integer;
        summaries[i].contains_nan = !nan || nan->integer;
        summaries[i].lower = pick_bound(picker, item, ID_SUMMARY_LOWER);
        summaries[i].upper = pick_bound(picker, item, ID_SUMMARY_UPPER);
    }
    out->summaries = summaries;
    out->summary_count = array->count;
}

static void pick_manifest(struct picker *picker, const struct avro_value *record,
                          struct manifest *out)
{
    out->path = pick_text(picker, record, ID_MANIFEST_PATH);
    out->size_bytes = pick_count(picker, record, ID_MANIFEST_SIZE);
    out->spec_id = (int32_t)pick(picker, record, ID_MANIFEST_SPEC, AVRO_INT)->integer;
    out->content = pick_code(picker, record, ID_MANIFEST_CONTENT, MANIFEST_DELETES);
    out->sequence_number = pick_long_or(picker, record, ID_MANIFEST_SEQUENCE, 0);
    out->min_sequence_number = pick_long_or(picker, record, ID_MANIFEST_MIN_SEQUENCE, 0);
    out->snapshot_id = pick_long_or(picker, record, ID_MANIFEST_SNAPSHOT, -1);
    out->file_counts[ENTRY_ADDED] = pick_count_or_unknown(picker, record, ID_ADDED_FILES);
    out->file_counts[ENTRY_EXISTING] = pick_count_or_unknown(picker, record, ID_EXISTING_FILES);
    out->file_counts[ENTRY_DELETED] = pick_count_or_unknown(picker, record, ID_DELETED_FILES);
    out->row_counts[ENTRY_ADDED] = pick_count_or_unknown(picker, record, ID_ADDED_ROWS);
    out->row_counts[ENTRY_EXISTING] = pick_count_or_unknown(picker, record, ID_EXISTING_ROWS);
    out->row_counts[ENTRY_DELETED] = pick_count_or_unknown(picker, record, ID_DELETED_ROWS);
    pick_summaries(picker, record, out);
    out->has_first_row_id =
        pick_row_id(picker, record, ID_MANIFEST_FIRST_ROW_ID, &out->first_row_id);
}

static bool open_avro(struct store *store, const char *kind, const char *uri, struct buffer *file,
                      struct avro_reader *avro, struct error *err)
{
    TRY(store_get(store, uri, MANIFEST_BYTES_MAX, file, err));
    if (file->size >= 4 && memcmp(file->data, "AGS1", 4) == 0)
        return error_set(err, ERROR_UNSUPPORTED, "%s \"%s\" is encrypted, so tarn cannot read it",
                         kind, uri);
    if (!avro_reader_init(avro, buffer_bytes(file), err))
        return error_wrap(err, "%s \"%s\"", kind, uri);
    avro->keeps_pairs = true;
    return true;
}

static bool count_entries(struct avro_reader *avro, struct manifest *manifest, struct error *err)
{
    memset(manifest->file_counts, 0, sizeof manifest->file_counts);
    memset(manifest->row_counts, 0, sizeof manifest->row_counts);
    for (;;) {
        const struct avro_value *record = NULL;
        TRY(avro_reader_next(avro, &record, err));
        if (!record)
            return true;
        struct picker picker = {0};
        int64_t status = pick_code(&picker, record, ID_STATUS, ENTRY_DELETED);
        const struct avro_value *file = pick(&picker, record, ID_DATA_FILE, AVRO_RECORD);
        int64_t rows = manifest->row_counts[status] + pick_count(&picker, file, ID_RECORD_COUNT);
        manifest->row_counts[status] = at_most(&picker, ID_RECORD_COUNT, rows, INT64_MAX / 2);
        manifest->file_counts[status]++;
        TRY(check(&picker, err));
    }
}

static bool complete_counts(struct store *store, struct manifest *manifest, struct error *err)
{
    bool is_known = true;
    for (size_t i = 0; i < ARRAY_COUNT(manifest->file_counts); i++)
        is_known &=
            manifest->file_counts[i] != COUNT_UNKNOWN && manifest->row_counts[i] != COUNT_UNKNOWN;
    if (is_known)
        return true;
    struct buffer file = {0};
    struct avro_reader avro = {0};
    bool ok =
        open_avro(store, "manifest", manifest->path, &file, &avro, err) &&
        (count_entries(&avro, manifest, err) || error_wrap(err, "manifest \"%s\"", manifest->path));
    avro_reader_free(&avro);
    buffer_free(&file);
    return ok;
}

/* A list or a manifest in one of tarn's folders, ROOT/tables/NAMESPACE/TABLE, may name no other
 * file under ROOT. Whoever writes one table could otherwise have tarn read another for them. This
 * is checked on reading, since an engine can replace its files after a commit. */
static bool check_neighbour(const struct store *store, const char *holder, const char *named,
                            struct error *err)
{
    static const char area[] = "/tables/";
    const char *root = store_name(store_root(store));
    const char *from = store_name(holder), *to = store_name(named);
    size_t size = strlen(root);
    if (strncmp(to, root, size) != 0 || to[size] != '/' || strncmp(from, root, size) != 0 ||
        strncmp(from + size, area, strlen(area)) != 0)
        return true;
    const char *space_end = strchr(from + size + strlen(area), '/');
    const char *end = space_end ? strchr(space_end + 1, '/') : NULL;
    if (!end || strncmp(to, from, (size_t)(end - from) + 1) == 0)
        return true;
    error_set(err, ERROR_FORBIDDEN, "it names \"%.200s\", which is not its table's", named);
    return error_hint(err, "Roll the table back, and copy that file in place of adding it.");
}

static bool read_manifests(struct store *store, const char *uri, struct avro_reader *avro,
                           struct manifest_list *list, struct error *err)
{
    for (;;) {
        const struct avro_value *record = NULL;
        TRY(avro_reader_next(avro, &record, err));
        if (!record)
            return true;
        struct picker picker = {.arena = &list->arena};
        struct manifest *manifest = ARRAY_PUSH(list->items, list->count);
        pick_manifest(&picker, record, manifest);
        TRY(check(&picker, err));
        TRY(check_plain(record, ID_MANIFEST_KEY, err));
        TRY(check_neighbour(store, uri, manifest->path, err));
        TRY(complete_counts(store, manifest, err));
    }
}

bool manifest_list_read(struct store *store, const char *uri, struct manifest_list *list,
                        struct error *err)
{
    struct buffer file = {0};
    struct avro_reader avro = {0};
    bool ok = open_avro(store, "manifest list", uri, &file, &avro, err) &&
              (read_manifests(store, uri, &avro, list, err) ||
               error_wrap(err, "manifest list \"%s\"", uri));
    avro_reader_free(&avro);
    buffer_free(&file);
    return ok;
}

void manifest_list_free(struct manifest_list *list)
{
    free(list->items);
    arena_free(&list->arena);
    *list = (struct manifest_list){0};
}

struct manifest_reader {
    const struct store *store;
    const struct manifest *manifest;
    const struct partition_spec *spec;
    struct buffer file;
    struct avro_reader avro;
    bool shows_removed;
    int64_t live_count; /* read so far */
    int64_t next_row_id;
    struct manifest_entry entry;
    struct buffer key;
    struct buffer stats;               /* the entry's column_stats */
    const struct stats_choice *choice; /* or NULL for all */
};

static enum avro_type avro_type_of(enum type_id type)
{
    switch (type) {
    case TYPE_BOOLEAN:
        return AVRO_BOOLEAN;
    case TYPE_INT:
    case TYPE_DATE:
        return AVRO_INT;
    case TYPE_LONG:
    case TYPE_TIME:
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return AVRO_LONG;
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
        return AVRO_DOUBLE;
    default:
        return AVRO_BYTES;
    }
}

static struct value pick_partition_value(struct picker *picker, const struct avro_value *record,
                                         const struct partition_field *field)
{
    enum avro_type type = avro_type_of(field->type.id);
    const struct avro_value *found = pick_optional(picker, record, field->field_id, type);
    struct value value = {.is_null = !found};
    if (!found)
        return value;
    if (type == AVRO_DOUBLE) {
        value.real = found->real;
    } else if (type != AVRO_BYTES) {
        value.integer = found->integer;
    } else if (!value_deserialize(field->type, found->bytes, &value) ||
               (field->type.id == TYPE_FIXED && found->bytes.size != field->type.length)) {
        fail(picker, field->field_id);
        value.is_null = true;
    }
    return value;
}

static struct bytes pick_partition(struct manifest_reader *reader, struct picker *picker,
                                   const struct avro_value *file)
{
    const struct avro_value *record = pick(picker, file, ID_PARTITION, AVRO_RECORD);
    struct value values[PARTITION_FIELDS_MAX];
    for (size_t i = 0; i < reader->spec->count; i++)
        values[i] = pick_partition_value(picker, record, &reader->spec->fields[i]);
    reader->key.size = 0;
    partition_key_make(reader->spec, values, &reader->key);
    return buffer_bytes(&reader->key);
}

/* Finds or adds a column. Maps tend to share one order, so the search starts after the last hit. */
static struct column_stats *stats_of(struct buffer *all, int32_t field_id, size_t *next)
{
    struct column_stats *stats = (struct column_stats *)all->data;
    size_t count = all->size / sizeof *stats;
    for (size_t tried = 0, at = *next; tried < count; tried++, at++) {
        at = at < count ? at : 0;
        if (stats[at].field_id == field_id) {
            *next = at + 1;
            return &stats[at];
        }
    }
    stats = (struct column_stats *)buffer_extend(all, sizeof *stats);
    *stats = (struct column_stats){field_id, -1, -1, -1, -1, {0}, {0}};
    return stats;
}

static bool is_chosen(const struct stats_choice *choice, int64_t field_id)
{
    for (size_t i = 0; choice && i < choice->count; i++)
        if (choice->field_ids[i] == field_id)
            return true;
    return !choice;
}

static void pick_stats_map(struct manifest_reader *reader, struct picker *picker,
                           const struct avro_value *file, const struct stats_map *map)
{
    const struct avro_value *array = pick_optional(picker, file, map->id, AVRO_ARRAY);
    if (!array)
        return;
    if (!avro_is_pairs(array->schema) ||
        (array->schema->items->members[1].schema->type == AVRO_BYTES) != map->holds_bounds) {
        fail(picker, map->id);
        return;
    }
    struct wire wire = wire_make(array->bytes);
    size_t next = 0;
    for (uint64_t count = 0; count > 0 || (count = avro_take_count(&wire)) > 0; count--) {
        int64_t field_id = wire_zigzag(&wire);
        int64_t number = wire_zigzag(&wire); /* the count, or the bound's size */
        struct bytes bound = wire_bytes(&wire, map->holds_bounds ? (size_t)number : 0);
        if (!is_chosen(reader->choice, field_id))
            continue;
        void *member = (char *)stats_of(&reader->stats, (int32_t)field_id, &next) + map->offset;
        if (map->holds_bounds)
            *(struct bytes *)member = bound;
        else
            *(int64_t *)member = number;
    }
    if (wire.failed)
        fail(picker, map->id);
}

static void pick_stats(struct manifest_reader *reader, struct picker *picker,
                       const struct avro_value *file, struct data_file *out)
{
    reader->stats.size = 0;
    for (size_t i = 0; i < STATS_MAP_COUNT && (!reader->choice || reader->choice->count > 0); i++)
        if (!reader->choice || stats_maps[i].id != ID_COLUMN_SIZES)
            pick_stats_map(reader, picker, file, &stats_maps[i]);
    out->stats = (const struct column_stats *)reader->stats.data;
    out->stats_count = reader->stats.size / sizeof *out->stats;
}

static void pick_equality_ids(struct picker *picker, const struct avro_value *file,
                              struct data_file *out)
{
    const struct avro_value *array = pick_items(picker, file, ID_EQUALITY_IDS);
    if (!array || array->count == 0) {
        fail(picker, ID_EQUALITY_IDS);
        return;
    }
    int32_t *ids = arena_alloc(picker->arena, array->count, sizeof *ids);
    for (size_t i = 0; i < array->count; i++) {
        int64_t id = is_a(&array->items[i], AVRO_LONG) ? array->items[i].integer : -1;
        ids[i] = (int32_t)at_most(picker, ID_EQUALITY_IDS, id, INT32_MAX);
    }
    out->equality_ids = ids;
    out->equality_id_count = array->count;
}

static void pick_split_offsets(struct picker *picker, const struct avro_value *file,
                               struct data_file *out)
{
    const struct avro_value *array = pick_items(picker, file, ID_SPLIT_OFFSETS);
    if (!array)
        return;
    int64_t *offsets = arena_alloc(picker->arena, array->count, sizeof *offsets);
    for (size_t i = 0; i < array->count; i++) {
        if (!is_a(&array->items[i], AVRO_LONG))
            fail(picker, ID_SPLIT_OFFSETS);
        offsets[i] = array->items[i].integer;
    }
    out->split_offsets = offsets;
    out->split_count = array->count;
}

static void pick_target(struct picker *picker, const struct avro_value *file, struct data_file *out)
{
    bool is_vector =
        out->content == FILE_POSITION_DELETES && strcasecmp(out->format, "PUFFIN") == 0;
    if (is_vector || avro_field(file, ID_REFERENCED_FILE))
        out->referenced_data_file = pick_text(picker, file, ID_REFERENCED_FILE);
    if (!is_vector)
        return;
    out->content_offset = pick_count(picker, file, ID_CONTENT_OFFSET);
    out->content_size_bytes = pick_count(picker, file, ID_CONTENT_SIZE);
    if (out->content_size_bytes == 0)
        fail(picker, ID_CONTENT_SIZE);
}

static void pick_data_file(struct manifest_reader *reader, struct picker *picker,
                           const struct avro_value *file, struct data_file *out)
{
    const struct avro_value *order = pick_optional(picker, file, ID_SORT_ORDER, AVRO_INT);
    *out = (struct data_file){
        .spec_id = reader->spec->id,
        .has_sort_order = order != NULL,
        .sort_order_id = order ? (int32_t)order->integer : 0,
    };
    out->content = pick_code(picker, file, ID_CONTENT, FILE_EQUALITY_DELETES);
    out->path = pick_text(picker, file, ID_FILE_PATH);
    out->format = pick_text(picker, file, ID_FILE_FORMAT);
    out->partition = pick_partition(reader, picker, file);
    out->record_count = pick_count(picker, file, ID_RECORD_COUNT);
    out->size_bytes = pick_count(picker, file, ID_FILE_SIZE);
    pick_stats(reader, picker, file, out);
    if (out->content == FILE_EQUALITY_DELETES)
        pick_equality_ids(picker, file, out);
    pick_split_offsets(picker, file, out);
    out->has_first_row_id = pick_row_id(picker, file, ID_FIRST_ROW_ID, &out->first_row_id);
    pick_target(picker, file, out);
}

static void inherit_row_id(struct manifest_reader *reader, struct data_file *file)
{
    if (file->has_first_row_id || file->content != FILE_DATA || !reader->manifest->has_first_row_id)
        return;
    file->has_first_row_id = true;
    file->first_row_id = reader->next_row_id;
    reader->next_row_id += file->record_count;
}

static bool read_entry(struct manifest_reader *reader, const struct avro_value *record,
                       struct error *err)
{
    const struct manifest *manifest = reader->manifest;
    struct manifest_entry *entry = &reader->entry;
    struct picker picker = {.arena = &reader->avro.value_arena};
    entry->status = pick_code(&picker, record, ID_STATUS, ENTRY_DELETED);
    entry->snapshot_id = pick_long_or(&picker, record, ID_SNAPSHOT, manifest->snapshot_id);
    /* Only added entries inherit, but in a manifest from format 1 every number is 0. */
    if (entry->status == ENTRY_ADDED || manifest->sequence_number == 0)
        entry->sequence_number =
            pick_long_or(&picker, record, ID_SEQUENCE, manifest->sequence_number);
    else
        entry->sequence_number = pick(&picker, record, ID_SEQUENCE, AVRO_LONG)->integer;
    entry->file_sequence_number = pick_long_or(
        &picker, record, ID_FILE_SEQUENCE,
        entry->status == ENTRY_ADDED ? manifest->sequence_number : entry->sequence_number);
    const struct avro_value *file = pick(&picker, record, ID_DATA_FILE, AVRO_RECORD);
    pick_data_file(reader, &picker, file, &entry->file);
    return check(&picker, err) && check_plain(file, ID_FILE_KEY, err);
}

/* A manifest that ends early at a block's end is valid Avro, and would lose files in silence. */
static bool check_whole(const struct manifest_reader *reader, struct error *err)
{
    int64_t expected = manifest_live_files(reader->manifest);
    if (reader->live_count == expected)
        return true;
    return error_set(err, ERROR_CORRUPT,
                     "it has %" PRId64 " live files, but its manifest list says %" PRId64,
                     reader->live_count, expected);
}

static bool read_live_entry(struct manifest_reader *reader, const struct manifest_entry **out,
                            struct error *err)
{
    *out = NULL;
    do {
        const struct avro_value *record = NULL;
        TRY(avro_reader_next(&reader->avro, &record, err));
        if (!record)
            return check_whole(reader, err);
        TRY(read_entry(reader, record, err));
    } while (reader->entry.status == ENTRY_DELETED && !reader->shows_removed);
    if (reader->entry.status != ENTRY_DELETED) {
        TRY(check_neighbour(reader->store, reader->manifest->path, reader->entry.file.path, err));
        reader->live_count++;
        inherit_row_id(reader, &reader->entry.file);
    }
    *out = &reader->entry;
    return true;
}

bool manifest_next(struct manifest_reader *reader, const struct manifest_entry **out,
                   struct error *err)
{
    return read_live_entry(reader, out, err) ||
           error_wrap(err, "manifest \"%s\"", reader->manifest->path);
}

bool manifest_open(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, struct manifest_reader **out,
                   struct error *err)
{
    struct manifest_reader *reader = mem_zalloc(1, sizeof *reader);
    reader->store = store;
    reader->manifest = manifest;
    reader->spec = spec;
    reader->next_row_id = manifest->first_row_id;
    bool ok = open_avro(store, "manifest", manifest->path, &reader->file, &reader->avro, err);
    if (ok)
        *out = reader;
    else
        manifest_close(reader);
    return ok;
}

void manifest_close(struct manifest_reader *reader)
{
    if (!reader)
        return;
    avro_reader_free(&reader->avro);
    buffer_free(&reader->file);
    buffer_free(&reader->key);
    buffer_free(&reader->stats);
    free(reader);
}

/* Closes the reader. */
static bool visit_entries(struct manifest_reader *reader, manifest_visit *visit, void *context,
                          struct error *err)
{
    const struct manifest_entry *entry = NULL;
    bool ok = manifest_next(reader, &entry, err);
    while (ok && entry)
        ok = visit(context, entry, err) && manifest_next(reader, &entry, err);
    manifest_close(reader);
    return ok;
}

bool manifest_skim(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, const struct stats_choice *choice,
                   manifest_visit *visit, void *context, struct error *err)
{
    struct manifest_reader *reader = NULL;
    TRY(manifest_open(store, manifest, spec, &reader, err));
    reader->choice = choice;
    return visit_entries(reader, visit, context, err);
}

bool manifest_each_listed(struct store *store, const struct manifest *manifest,
                          const struct partition_spec *spec, manifest_visit *visit, void *context,
                          struct error *err)
{
    struct manifest_reader *reader = NULL;
    TRY(manifest_open(store, manifest, spec, &reader, err));
    reader->shows_removed = true;
    return visit_entries(reader, visit, context, err);
}

bool manifest_each(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, manifest_visit *visit, void *context,
                   struct error *err)
{
    return manifest_skim(store, manifest, spec, NULL, visit, context, err);
}

const struct column_stats *data_file_stats(const struct data_file *file, int32_t field_id)
{
    for (size_t i = 0; i < file->stats_count; i++)
        if (file->stats[i].field_id == field_id)
            return &file->stats[i];
    return NULL;
}

struct bytes data_file_target(const struct data_file *file)
{
    if (file->referenced_data_file)
        return bytes_of(file->referenced_data_file);
    const struct column_stats *paths = data_file_stats(file, FIELD_ID_DELETE_PATH);
    return paths && bytes_equal(paths->lower, paths->upper) ? paths->lower : (struct bytes){0};
}
