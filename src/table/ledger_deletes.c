/* MERGING. A new position-delete file takes in older ones, smallest first, while the next holds
 * fewer than a few times the positions gathered so far. So their number stays logarithmic, and so
 * does the number of times that a position is written. */
#include "table/ledger_deletes.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    OWN_MERGE_RATIO = 8,
    POOLED_MERGE_RATIO = 2,
    GROUP_ROWS_MAX = 1 << 17,
    READ_POSITIONS = 1024,
    FLUSH_BYTES = 512 << 10,
};

static int compare_partitions(const struct tracked *a, const struct tracked *b)
{
    return a->spec_id != b->spec_id ? a->spec_id - b->spec_id
                                    : bytes_compare(a->partition, b->partition);
}

static int compare_targets(const void *a, const void *b)
{
    const struct target *left = a;
    const struct target *right = b;
    int order = compare_partitions(left->file, right->file);
    return order ? order : strcmp(left->uri, right->uri);
}

void targets_sort(struct target *targets, size_t count)
{
    if (count > 0)
        qsort(targets, count, sizeof *targets, compare_targets);
}

size_t targets_in_partition(const struct target *targets, size_t count)
{
    size_t same = 1;
    while (same < count && compare_partitions(targets[0].file, targets[same].file) == 0)
        same++;
    return same;
}

void delete_writer_free(struct delete_writer *writer)
{
    for (size_t i = 0; i < writer->count; i++) {
        delete_file_release(writer->files[i]);
        upload_free(writer->uploads[i]);
    }
    free(writer->files);
    free(writer->uploads);
    rows_free(&writer->rows);
    schema_free(writer->schema);
}

static struct buffer *output_of(const struct delete_writer *writer)
{
    return &writer->change->bench->output;
}

/* The file's bytes then go through output_of and flush. */
static struct delete_file *begin_file(struct delete_writer *writer, enum delete_kind kind)
{
    uint8_t uuid[UUID_BYTES];
    char text[UUID_TEXT_BYTES];
    io_uuid(store_io(writer->change->store), uuid);
    uuid_format(uuid, text);
    const char *uri = arena_printf(writer->arena, "%s/%s-deletes.%s", writer->folder, text,
                                   kind == DELETES_PUFFIN ? "puffin" : "parquet");
    struct delete_file *file = delete_file_new(kind, ledger_name(writer->ledger, uri));
    size_t file_count = writer->count;
    *ARRAY_PUSH(writer->files, file_count) = file;
    *ARRAY_PUSH(writer->uploads, writer->count) = upload_new(writer->change->store);
    output_of(writer)->size = 0;
    return file;
}

static bool flush(struct delete_writer *writer, size_t size_min, struct error *err)
{
    struct bytes waiting = buffer_bytes(output_of(writer));
    if (waiting.size < size_min)
        return true;
    output_of(writer)->size = 0;
    writer->files[writer->count - 1]->size_bytes += (int64_t)waiting.size;
    return upload_append(writer->uploads[writer->count - 1], waiting, err);
}

static roaring_bitmap_t *copy_fresh(const struct target *target)
{
    return target->fresh ? roaring_bitmap_copy(target->fresh) : roaring_bitmap_create();
}

static struct part *add_part(const struct target *target, struct delete_file *file,
                             roaring_bitmap_t *positions)
{
    struct part *part = ledger_part_new(file, positions);
    tracked_add_part(target->file, part);
    file->position_count += part->count;
    return part;
}

bool deletes_write_vectors(struct delete_writer *writer, const struct target *targets, size_t count,
                           struct error *err)
{
    struct puffin_writer puffin = {0};
    struct delete_file *file = NULL;
    bool ok = true;
    for (const struct target *target = targets; ok && target < targets + count; target++) {
        if (!target->fresh)
            continue;
        if (!file)
            file = begin_file(writer, DELETES_PUFFIN);
        roaring_bitmap_t *positions = copy_fresh(target);
        while (target->file->part_count > 0)
            tracked_absorb_part(target->file, 0, positions);
        struct part *part = add_part(target, file, positions);
        part->span = puffin_add_vector(&puffin, target->uri, positions, output_of(writer));
        ok = flush(writer, FLUSH_BYTES, err);
    }
    if (ok && file) {
        puffin_finish(&puffin, output_of(writer));
        ok = flush(writer, 1, err);
    }
    puffin_writer_free(&puffin);
    return ok;
}

/* A position-delete file in the making. */
struct encoding {
    struct delete_writer *writer;
    struct delete_file *file;
    struct parquet_run *runs; /* the paths of the writer's rows */
    size_t run_count;
    struct parquet_placement *groups;
    size_t group_count;
};

static void add_column(struct schema *schema, const char *name, int32_t id, enum type_id type)
{
    struct field *field = schema_add(schema, &schema->root, schema->root.child_count,
                                     bytes_of(name), (struct type){.id = type});
    field->id = id;
    field->required = true;
}

struct schema *position_deletes_schema(void)
{
    struct schema *schema = schema_new();
    add_column(schema, "file_path", FIELD_ID_DELETE_PATH, TYPE_STRING);
    add_column(schema, "pos", FIELD_ID_DELETE_POSITION, TYPE_LONG);
    return schema;
}

static struct encoding begin_encoding(struct delete_writer *writer, enum delete_kind kind)
{
    if (!writer->schema) {
        writer->schema = position_deletes_schema();
        rows_init(&writer->rows, writer->schema);
    }
    struct encoding encoding = {.writer = writer, .file = begin_file(writer, kind)};
    buffer_text(output_of(writer), PARQUET_MAGIC);
    return encoding;
}

static bool end_group(struct encoding *encoding, struct error *err)
{
    /* Positions hardly repeat, so a dictionary is not tried. */
    static const struct parquet_options options = {.dictionary_bytes = 1, .whole_bounds = true};
    struct delete_writer *writer = encoding->writer;
    struct parquet_placement group = {.offset = (uint64_t)encoding->file->size_bytes +
                                                output_of(writer)->size};
    TRY(parquet_encode_runs(writer->change->bench->encoder, &options, &writer->rows, encoding->runs,
                            encoding->run_count, parquet_buffer_sink(output_of(writer)),
                            &group.group, err));
    *ARRAY_PUSH(encoding->groups, encoding->group_count) = group;
    rows_truncate(&writer->rows, 0);
    encoding->run_count = 0;
    return flush(writer, FLUSH_BYTES, err);
}

static void add_rows(struct rows *rows, roaring_uint32_iterator_t *iterator, uint32_t count)
{
    uint32_t positions[READ_POSITIONS];
    while (count > 0) {
        uint32_t read =
            roaring_read_uint32_iterator(iterator, positions, MIN(count, READ_POSITIONS));
        for (uint32_t i = 0; i < read; i++)
            column_put_i64(&rows->root.children[1], rows->count++, positions[i]);
        count -= read;
    }
}

/* Takes over `positions`. Targets come in the order of their URIs. */
static bool encode_part(struct encoding *encoding, const struct target *target,
                        roaring_bitmap_t *positions, struct error *err)
{
    struct rows *rows = &encoding->writer->rows;
    uint32_t left = add_part(target, encoding->file, positions)->count;
    roaring_uint32_iterator_t iterator;
    roaring_init_iterator(positions, &iterator);
    while (left > 0) {
        if (rows->count == GROUP_ROWS_MAX || encoding->run_count == PARQUET_RUNS_MAX)
            TRY(end_group(encoding, err));
        uint32_t count = MIN(left, GROUP_ROWS_MAX - rows->count);
        *ARRAY_PUSH(encoding->runs, encoding->run_count) =
            (struct parquet_run){bytes_of(target->uri), count};
        add_rows(rows, &iterator, count);
        left -= count;
    }
    return true;
}

static bool finish_encoding(struct encoding *encoding, struct error *err)
{
    struct delete_writer *writer = encoding->writer;
    TRY(end_group(encoding, err));
    parquet_footer(writer->schema, encoding->groups, encoding->group_count, output_of(writer));
    return flush(writer, 1, err);
}

static void encoding_free(struct encoding *encoding)
{
    for (size_t i = 0; i < encoding->group_count; i++)
        parquet_group_release(encoding->groups[i].group);
    free(encoding->groups);
    free(encoding->runs);
}

bool deletes_write_own(struct delete_writer *writer, const struct target *target, bool absorbs_all,
                       struct error *err)
{
    struct tracked *file = target->file;
    roaring_bitmap_t *positions = copy_fresh(target);
    for (size_t i = file->part_count; i-- > 0;)
        if (absorbs_all || file->parts[i]->file->kind == DELETES_POOLED)
            tracked_absorb_part(file, i, positions);
    while (file->part_count > 0 && file->parts[file->part_count - 1]->count <
                                       OWN_MERGE_RATIO * roaring_bitmap_get_cardinality(positions))
        tracked_absorb_part(file, file->part_count - 1, positions);
    struct encoding encoding = begin_encoding(writer, DELETES_OWN);
    bool ok = encode_part(&encoding, target, positions, err) && finish_encoding(&encoding, err);
    encoding_free(&encoding);
    return ok;
}

/* A pooled file, and how many of its positions are still needed. */
struct pool {
    const struct delete_file *file;
    uint64_t count;
};

struct pools {
    struct pool *items;
    size_t count;
};

static struct pool *find_pool(const struct pools *pools, const struct delete_file *file)
{
    for (size_t i = 0; i < pools->count; i++)
        if (pools->items[i].file == file)
            return &pools->items[i];
    return NULL;
}

static int compare_pools(const void *a, const void *b)
{
    uint64_t left = ((const struct pool *)a)->count;
    uint64_t right = ((const struct pool *)b)->count;
    return (left > right) - (left < right);
}

static struct pools list_pools(const struct target *targets, size_t count)
{
    struct pools pools = {0};
    for (const struct target *target = targets; target < targets + count; target++) {
        for (size_t i = 0; i < target->file->part_count; i++) {
            const struct part *part = target->file->parts[i];
            if (part->file->kind != DELETES_POOLED)
                continue;
            struct pool *pool = find_pool(&pools, part->file);
            pool = pool ? pool : ARRAY_PUSH(pools.items, pools.count);
            *pool = (struct pool){part->file, pool->count + part->count};
        }
    }
    if (pools.count > 0)
        qsort(pools.items, pools.count, sizeof *pools.items, compare_pools);
    return pools;
}

static void keep_mergeable(struct pools *pools, uint64_t gathered, uint64_t positions_max)
{
    size_t kept = 0;
    while (kept < pools->count && pools->items[kept].count < POOLED_MERGE_RATIO * gathered &&
           gathered + pools->items[kept].count <= positions_max)
        gathered += pools->items[kept++].count;
    pools->count = kept;
}

static bool encode_pooled(struct encoding *encoding, const struct target *target,
                          const struct pools *merged, struct error *err)
{
    roaring_bitmap_t *positions = copy_fresh(target);
    for (size_t i = target->file->part_count; i-- > 0;)
        if (find_pool(merged, target->file->parts[i]->file))
            tracked_absorb_part(target->file, i, positions);
    if (!roaring_bitmap_is_empty(positions))
        return encode_part(encoding, target, positions, err);
    roaring_bitmap_free(positions);
    return true;
}

bool deletes_write_pooled(struct delete_writer *writer, const struct target *targets, size_t count,
                          uint64_t merged_positions_max, struct error *err)
{
    uint64_t fresh_count = 0;
    for (size_t i = 0; i < count; i++)
        fresh_count += targets[i].fresh ? roaring_bitmap_get_cardinality(targets[i].fresh) : 0;
    if (fresh_count == 0)
        return true;
    struct pools merged = list_pools(targets, count);
    keep_mergeable(&merged, fresh_count, merged_positions_max);
    struct encoding encoding = begin_encoding(writer, DELETES_POOLED);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = encode_pooled(&encoding, &targets[i], &merged, err);
    ok = ok && finish_encoding(&encoding, err);
    encoding_free(&encoding);
    free(merged.items);
    return ok;
}

bool deletes_publish(struct delete_writer *writer, enum store_durability durability,
                     struct object_list *written, struct error *err)
{
    const char **uris = arena_alloc(writer->arena, writer->count, sizeof *uris);
    for (size_t i = 0; i < writer->count; i++) {
        uris[i] = ledger_uri(writer->ledger, writer->files[i]->name, writer->arena);
        object_list_add(written, uris[i], (uint64_t)writer->files[i]->size_bytes);
    }
    return writer->count == 0 || store_publish(writer->change->store, writer->uploads, uris,
                                               writer->count, durability, err);
}

static struct data_file describe_part(const struct delete_writer *writer,
                                      const struct target *target, const struct part *part)
{
    struct data_file entry = {.content = FILE_POSITION_DELETES,
                              .path = ledger_uri(writer->ledger, part->file->name, writer->arena),
                              .spec_id = target->file->spec_id,
                              .partition = target->file->partition,
                              .record_count = part->count,
                              .size_bytes = part->file->size_bytes};
    switch (part->file->kind) {
    case DELETES_OWN: { /* Older readers know its data file only by the bounds. */
        struct column_stats *paths = arena_alloc(writer->arena, 1, sizeof *paths);
        struct bytes uri = bytes_of(target->uri);
        *paths = (struct column_stats){FIELD_ID_DELETE_PATH, -1, part->count, 0, -1, uri, uri};
        entry.stats = paths;
        entry.stats_count = 1;
        entry.referenced_data_file = target->uri;
        break;
    }
    case DELETES_POOLED:
        entry.record_count = part->file->position_count;
        break;
    case DELETES_PUFFIN:
        entry.format = "PUFFIN";
        entry.referenced_data_file = target->uri;
        entry.content_offset = part->span.offset;
        entry.content_size_bytes = part->span.size_bytes;
        break;
    }
    return entry;
}

void deletes_describe(const struct delete_writer *writer, const struct target *targets,
                      size_t count, struct data_file **files, size_t *file_count)
{
    struct map pooled = {0};
    for (const struct target *target = targets; target < targets + count; target++) {
        for (size_t i = 0; i < target->file->part_count; i++) {
            struct part *part = target->file->parts[i];
            if (part->file->sequence_number != SEQUENCE_UNCOMMITTED ||
                (part->file->kind == DELETES_POOLED &&
                 map_put(&pooled, bytes_of(part->file->name), part)))
                continue;
            *ARRAY_PUSH(*files, *file_count) = describe_part(writer, target, part);
        }
    }
    map_free(&pooled, NULL);
}
