#include "jobs/table_writer.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/log.h"
#include "jobs/provenance.h"
#include "jobs/sort_key.h"
#include "jobs/sorter.h"

enum {
    POOL_SHARES = 10, /* of the site's memory */
    POOL_BYTES_MAX = 512 << 20,
    GROUP_SHARES = 32,
    GROUP_BYTES_MAX = 256 << 20,
    GROUP_ROWS_MAX = 1 << 17, /* readers share a file among their threads by row groups */
};

/* A key for the sorter is the partition's number, the sort key and the row's number. */
typedef uint32_t partition_number;

struct table_writer {
    struct table_writer_options options;
    struct store *store;
    struct parquet_options parquet;
    size_t group_bytes;
    struct workbenches benches;
    struct workbench *bench;

    uint64_t row_count;

    struct map partitions; /* from key to partition_number, in the order of the numbers */
    struct sorter *sorter; /* NULL if rows are written as they come */

    struct bytes partition; /* of the two below */
    struct rows group;
    size_t group_used_bytes;
    struct file file;

    struct data_file *files;
    struct upload **uploads;
    size_t file_count;
    bool is_published;
    struct arena arena;
};

static const struct sort_order unsorted;

struct table_writer *table_writer_new(const struct job_site *site,
                                      const struct table_writer_options *given)
{
    struct table_writer *writer = mem_alloc(sizeof *writer);
    *writer = (struct table_writer){.options = *given,
                                    .store = site->store,
                                    .parquet = file_options(given->settings),
                                    .benches = WORKBENCHES_EMPTY};
    struct table_writer_options *options = &writer->options;
    options->spec = given->spec ? given->spec : metadata_default_spec(given->metadata);
    options->order = given->order ? given->order : &unsorted;

    if (options->file_bytes == 0)
        options->file_bytes = (uint64_t)given->settings->target_file_bytes;
    if (options->group_rows == 0 || options->group_rows > GROUP_ROWS_MAX)
        options->group_rows = GROUP_ROWS_MAX;
    /* Sizes are only known once rows are encoded, so a file can pass its target by a row group. */
    writer->group_bytes = MIN(MIN(site->memory_bytes / GROUP_SHARES, GROUP_BYTES_MAX),
                              MIN((size_t)given->settings->row_group_bytes, options->file_bytes));

    writer->parquet.page_index = true;
    writer->bench = workbench_borrow(&writer->benches);
    writer->partition = given->partition ? *given->partition : bytes_of("");
    rows_init(&writer->group, options->schema);
    if (options->order->count > 0 || (options->spec->count > 0 && !given->partition))
        writer->sorter = sorter_new(options->schema, site->store, writer->bench,
                                    MIN(site->memory_bytes / POOL_SHARES, POOL_BYTES_MAX));
    return writer;
}

/* ---- Files ---- */

static bool end_group(struct table_writer *writer, struct error *err)
{
    struct rows *group = &writer->group;
    if (group->count == 0)
        return true;
    if (!writer->file.upload)
        file_begin(&writer->file, writer->store, writer->bench);
    TRY(file_add_rows(&writer->file, writer->bench, &writer->parquet, group, 0, group->count, err));
    rows_truncate(group, 0);
    writer->group_used_bytes = 0;
    return true;
}

static char *make_uri(struct table_writer *writer)
{
    const struct table_writer_options *options = &writer->options;
    uint8_t uuid[UUID_BYTES];
    if (options->first_name) {
        memcpy(uuid, options->first_name, sizeof uuid);
        uint8_t *index = uuid + sizeof uuid - sizeof(uint32_t);
        store_be32(index, load_be32(index) + (uint32_t)writer->file_count);
    } else {
        io_uuid(store_io(writer->store), uuid);
    }
    if (options->is_foreign)
        provenance_mark_foreign(uuid);
    char name[UUID_TEXT_BYTES];
    uuid_format(uuid, name);
    struct buffer folder = {0};
    partition_key_path(options->spec, writer->partition, &folder);
    buffer_text(&folder, folder.size ? "/" : "");
    char *uri = arena_printf(&writer->arena, "%s/data/%s%s.parquet",
                             metadata_location(options->metadata), buffer_string(&folder), name);
    buffer_free(&folder);
    return uri;
}

static bool end_file(struct table_writer *writer, struct error *err)
{
    const struct table_writer_options *options = &writer->options;
    TRY(end_group(writer, err));
    if (!writer->file.upload)
        return true;
    struct data_file file;
    TRY(file_finish(&writer->file, writer->bench, options->schema, &writer->arena, &file, err));
    file.path = make_uri(writer);
    file.spec_id = options->spec->id;
    file.partition = writer->partition;
    file.sort_order_id = sort_order_find(options->metadata, options->order);
    file.has_sort_order = file.sort_order_id != SORT_ORDER_UNSORTED;

    size_t upload_count = writer->file_count;
    *ARRAY_PUSH(writer->uploads, upload_count) = writer->file.upload;
    *ARRAY_PUSH(writer->files, writer->file_count) = file;
    writer->file.upload = NULL;
    file_free(&writer->file);
    return true;
}

/* Rows of one partition. */
struct stretch {
    const struct rows *rows;
    const uint32_t *sizes; /* of each of `rows` */
    const uint32_t *picks;
    const uint64_t *numbers; /* of each pick */
    size_t count;
};

static bool write_stretch(struct table_writer *writer, struct stretch stretch, struct error *err)
{
    const struct table_writer_options *options = &writer->options;
    struct rows *group = &writer->group;
    for (size_t first = 0, end = 0; first < stretch.count; first = end) {
        size_t limit = MIN(stretch.count, first + options->group_rows - group->count);
        while (end < limit && writer->group_used_bytes < writer->group_bytes)
            writer->group_used_bytes += stretch.sizes[stretch.picks[end++]];
        rows_gather(group, stretch.rows, stretch.picks + first, end - first);
        if (options->place)
            options->place(options->context, stretch.numbers + first, end - first);
        if (group->count == options->group_rows || writer->group_used_bytes >= writer->group_bytes)
            TRY(end_group(writer, err));
        if (writer->file.size_bytes >= options->file_bytes)
            TRY(end_file(writer, err));
    }
    return true;
}

static uint32_t *measure(const struct rows *rows)
{
    uint32_t *sizes = mem_resize(NULL, rows->count, sizeof *sizes);
    rows_measure(rows, sizes);
    return sizes;
}

static bool write_as_they_are(struct table_writer *writer, const struct rows *rows,
                              struct error *err)
{
    uint32_t *sizes = measure(rows);
    uint32_t *picks = mem_resize(NULL, rows->count, sizeof *picks);
    uint64_t *numbers = mem_resize(NULL, rows->count, sizeof *numbers);
    for (uint32_t row = 0; row < rows->count; row++) {
        picks[row] = row;
        numbers[row] = writer->row_count++;
    }
    bool ok =
        write_stretch(writer, (struct stretch){rows, sizes, picks, numbers, rows->count}, err);
    free(sizes);
    free(picks);
    free(numbers);
    return ok;
}

static bool write_sorted(struct table_writer *writer, const struct sorted *sorted,
                         struct error *err)
{
    uint32_t *sizes = measure(sorted->rows);
    uint64_t *numbers = mem_resize(NULL, sorted->count, sizeof *numbers);
    bool ok = true;
    for (size_t first = 0, end = 0; ok && first < sorted->count; first = end) {
        partition_number number = load_be32(sorter_key(sorted->keys, sorted->picks[first]).data);
        for (; end < sorted->count; end++) {
            struct bytes key = sorter_key(sorted->keys, sorted->picks[end]);
            if (load_be32(key.data) != number)
                break;
            numbers[end] = load_be64(key.data + key.size - sizeof *numbers);
        }
        struct bytes partition = writer->partitions.entries[number].key;
        ok = bytes_equal(partition, writer->partition) || end_file(writer, err);
        writer->partition = partition;
        struct stretch stretch = {sorted->rows, sizes, sorted->picks + first, numbers + first,
                                  end - first};
        ok = ok && write_stretch(writer, stretch, err);
    }
    free(sizes);
    free(numbers);
    return ok;
}

/* ---- Taking rows ---- */

/* Whether a slot below `count` is null, though it is there in `above`: a struct, or NULL. */
static bool lacks_value(const struct column *column, const struct column *above, uint32_t count)
{
    if (column->count >= count && column->null_count == 0)
        return false;
    for (uint32_t slot = 0; slot < count; slot++)
        if ((!above || above->valid[slot]) && (slot >= column->count || !column->valid[slot]))
            return true;
    return false;
}

static bool refuse_field(const struct field *field, enum error_code code, const char *reason,
                         struct error *err)
{
    struct buffer path = {0};
    field_format_path(field, &path);
    error_format(err, code, "column \"%s\" %s", buffer_string(&path), reason);
    buffer_free(&path);
    return false;
}

static bool check_children(const struct column *parent, uint32_t count, struct error *err)
{
    const struct field *field = parent->field;
    const struct column *above = field->parent && field->type.id == TYPE_STRUCT ? parent : NULL;
    if (field->child_count == 0)
        return refuse_field(field, ERROR_UNSUPPORTED, "has no fields, as Parquet needs", err);
    for (size_t i = 0; i < field->child_count; i++) {
        const struct column *column = &parent->children[i];
        if (column->field->required && lacks_value(column, above, count)) {
            refuse_field(column->field, ERROR_INVALID, "is required, and a row has a null", err);
            return error_hint(err, "Give it a value in every row.");
        }
        bool has_elements = column->width > 0 && column->count > 0;
        if (type_is_nested(column->field->type))
            TRY(check_children(column,
                               has_elements ? column->offsets[column->count] : column->count, err));
    }
    return true;
}

struct keying_rows {
    struct table_writer *writer;
    struct partitioner partitioner;
    struct sort_keyer keyer;
    struct buffer partition;
    const partition_number *latest;
};

static partition_number number_partition(struct keying_rows *keying, uint32_t row)
{
    struct table_writer *writer = keying->writer;
    struct map *partitions = &writer->partitions;
    struct bytes key = writer->partition;
    if (!writer->options.partition && writer->options.spec->count > 0) {
        keying->partition.size = 0;
        partitioner_key(&keying->partitioner, row, &keying->partition);
        key = buffer_bytes(&keying->partition);
    }
    if (!keying->latest || !bytes_equal(partitions->entries[*keying->latest].key, key))
        keying->latest = map_get(partitions, key);
    if (!keying->latest) {
        partition_number *number = arena_alloc(&writer->arena, 1, sizeof *number);
        *number = (partition_number)partitions->count;
        map_put(partitions, key, number);
        keying->latest = number;
    }
    return *keying->latest;
}

static void make_key(void *context, uint32_t row, struct buffer *out)
{
    struct keying_rows *keying = context;
    store_be32(buffer_extend(out, sizeof(partition_number)), number_partition(keying, row));
    sort_keyer_key(&keying->keyer, row, out);
    store_be64(buffer_extend(out, sizeof(uint64_t)), keying->writer->row_count++);
}

bool table_writer_add(struct table_writer *writer, const struct rows *rows, struct error *err)
{
    const struct table_writer_options *options = &writer->options;
    if (rows->count == 0)
        return true;
    TRY(check_children(&rows->root, rows->count, err));
    for (size_t i = 0; !options->partition && i < options->spec->count; i++)
        if (!schema_find_id(rows->schema, options->spec->fields[i].source_id))
            return error_set(err, ERROR_UNSUPPORTED, "partition field \"%s\" has lost its column",
                             options->spec->fields[i].name);
    if (!writer->sorter)
        return write_as_they_are(writer, rows, err);
    struct keying_rows keying = {.writer = writer};
    if (!options->partition)
        partitioner_init(&keying.partitioner, options->spec, rows);
    sort_keyer_init(&keying.keyer, options->order, options->zorder, rows);
    bool ok = sorter_add(writer->sorter, rows, make_key, &keying, err);
    buffer_free(&keying.partition);
    if (!ok || writer->partitions.count <= TABLE_WRITER_PARTITIONS_MAX)
        return ok;
    error_format(err, ERROR_LIMIT, "the rows fall into more than %d partitions",
                 TABLE_WRITER_PARTITIONS_MAX);
    return error_hint(err, "Write fewer at once, or partition the table more coarsely.");
}

/* ---- The end ---- */

static bool drain_sorter(struct table_writer *writer, struct error *err)
{
    for (struct sorted sorted;;) {
        TRY(sorter_next(writer->sorter, &sorted, err));
        if (sorted.count == 0)
            return true;
        TRY(write_sorted(writer, &sorted, err));
    }
}

/* A caller may keep many finished writers. */
static void release_memory(struct table_writer *writer)
{
    sorter_free(writer->sorter);
    writer->sorter = NULL;
    rows_free(&writer->group);
    if (writer->bench)
        workbench_return(&writer->benches, writer->bench);
    writer->bench = NULL;
    workbenches_free(&writer->benches);
}

bool table_writer_finish(struct table_writer *writer, const struct data_file **files, size_t *count,
                         struct error *err)
{
    TRY((!writer->sorter || drain_sorter(writer, err)) && end_file(writer, err));
    release_memory(writer);
    const char **uris = arena_alloc(&writer->arena, writer->file_count + 1, sizeof *uris);
    for (size_t i = 0; i < writer->file_count; i++)
        uris[i] = writer->files[i].path;
    writer->is_published = true;
    *files = writer->files;
    *count = writer->file_count;
    return writer->file_count == 0 || store_publish(writer->store, writer->uploads, uris,
                                                    writer->file_count, STORE_DURABLE, err);
}

void table_writer_free(struct table_writer *writer, bool keeps_files)
{
    if (!writer)
        return;
    for (size_t i = 0; i < writer->file_count; i++) {
        struct error err;
        upload_free(writer->uploads[i]);
        if (writer->is_published && !keeps_files &&
            !store_delete(writer->store, writer->files[i].path, &err))
            log_error(&err, "a file that no table needs stays until orphans are removed");
    }
    release_memory(writer);
    file_free(&writer->file);
    map_free(&writer->partitions, NULL);
    arena_free(&writer->arena);
    free(writer->uploads);
    free(writer->files);
    free(writer);
}
