#include "table/build.h"

#include <assert.h>
#include <stdlib.h>

#include "base/map.h"
#include "formats/required.h"
#include "table/spill.h"

enum {
    GROUP_SHARE = 8,           /* a slice makes a row group from this share of a full buffer */
    SLICES_SOFT_MAX = 200000,  /* a commit comes early at this many */
    ROWS_SOFT_MAX = 1 << 30,   /* and at this many, whose numbers fit 32 bits */
    FINISH_BYTES = 16 << 20,   /* of rows encoded by one build_finish_some */
    FILE_COST_BYTES = 64 << 10 /* what finishing a file counts for, beside its rows */
};

struct partition {
    struct bytes key; /* the map's copy */
    uint32_t number;
    bool overflow;
    struct file file;
    size_t *slices; /* as indexes */
    size_t slice_count;
    size_t written_count;   /* of those, the first so many are in the file */
    uint64_t spilled_bytes; /* of the others, compressed */
    uint32_t placed_count;  /* rows in all of them */
    roaring_bitmap_t *deleted;
    struct data_file description;

    /* While the buffer is being split. */
    uint32_t row_count;
    uint32_t next_pick;
};

struct slice {
    struct partition *partition;
    uint32_t first_row;      /* in the build */
    uint32_t first_position; /* in the partition's file */
    bool is_spilled;
    size_t group; /* in that file, unless spilled */
    struct spilled spilled;
};

struct run {
    uint64_t first_row;
    size_t first_slice;
};

struct build {
    struct build_options options;
    struct schema *schema;
    struct schema *file_schema;
    struct partition_spec spec;
    struct rows buffer;
    struct rows gathered; /* one partition's share of it; kept, since fresh pages are costly */
    uint64_t buffer_first_row;
    uint64_t generation;
    roaring_bitmap_t *deleted;

    struct map partitions; /* by key */
    struct slice *slices;
    size_t slice_count;
    struct run *runs;
    size_t run_count;
    struct spill spill;
    uint64_t largest_file_bytes;
    size_t group_memory_bytes;

    size_t finished_count; /* partitions, in the map's order */
    struct arena arena;
};

struct build *build_new(const struct schema *schema, const struct partition_spec *spec,
                        const struct build_options *options)
{
    struct build *build = mem_alloc(sizeof *build);
    *build = (struct build){.options = *options, .schema = schema_copy(schema), .spec = *spec};
    build->deleted = roaring_bitmap_create();
    struct schema *files = build->file_schema = schema_copy(schema);
    if (options->has_row_id) {
        struct field *row_id = schema_add(files, &files->root, files->root.child_count,
                                          bytes_of(COLUMN_ROW_ID), (struct type){.id = TYPE_LONG});
        row_id->id = FIELD_ID_ROW_ID;
        files->last_field_id = schema->last_field_id;
    }
    rows_init(&build->buffer, build->file_schema);
    rows_init(&build->gathered, build->file_schema);
    return build;
}

static void free_partition(void *value)
{
    struct partition *partition = value;
    file_free(&partition->file);
    free(partition->slices);
    if (partition->deleted)
        roaring_bitmap_free(partition->deleted);
    free(partition);
}

void build_free(struct build *build)
{
    if (!build)
        return;
    rows_free(&build->buffer);
    rows_free(&build->gathered);
    map_free(&build->partitions, free_partition);
    free(build->slices);
    free(build->runs);
    spill_free(&build->spill);
    arena_free(&build->arena);
    schema_free(build->schema);
    schema_free(build->file_schema);
    roaring_bitmap_free(build->deleted);
    free(build);
}

const struct schema *build_schema(const struct build *build)
{
    return build->schema;
}

const struct partition_spec *build_spec(const struct build *build)
{
    return &build->spec;
}

struct rows *build_buffer(struct build *build)
{
    return &build->buffer;
}

uint64_t build_row_count(const struct build *build)
{
    return build->buffer_first_row + build->buffer.count;
}

size_t build_buffer_allocated(const struct build *build)
{
    return rows_allocated(&build->buffer) + rows_allocated(&build->gathered);
}

size_t build_allocated(const struct build *build)
{
    return sizeof *build + build_buffer_allocated(build) + build->group_memory_bytes +
           build->slice_count * (sizeof(struct slice) + sizeof(size_t)) +
           build->partitions.count * (sizeof(struct partition) + sizeof(struct map_entry));
}

bool build_has_full_file(const struct build *build)
{
    return build->largest_file_bytes >= build->options.target_file_bytes;
}

bool build_is_at_limit(const struct build *build)
{
    return build->partitions.count >= BUILD_PARTITIONS_SOFT_MAX ||
           build->slice_count >= SLICES_SOFT_MAX || build->buffer_first_row >= ROWS_SOFT_MAX;
}

static struct partition *find_partition(struct build *build, struct bytes key)
{
    struct partition *partition = map_get(&build->partitions, key);
    if (partition)
        return partition;
    /* No row of a partitioned table has an empty key, so that one is free for the overflow. */
    if (key.size > 0 && build->partitions.count >= BUILD_PARTITIONS_MAX)
        return find_partition(build, bytes_of(""));
    partition = mem_zalloc(1, sizeof *partition);
    map_put(&build->partitions, key, partition);
    partition->key = build->partitions.entries[build->partitions.count - 1].key;
    partition->number = (uint32_t)build->partitions.count - 1;
    partition->overflow = key.size == 0 && build->spec.count > 0;
    return partition;
}

/* The buffer's rows by partition, but for the deleted ones. */
struct split {
    struct partition **partitions; /* each has its `row_count` */
    size_t count;
    uint32_t *picks; /* the first one's rows, then the next one's; NULL if one has every row */
};

/* A flag for each row of the buffer, or NULL if none is deleted. The build then forgets them. */
static bool *take_deleted(struct build *build)
{
    uint32_t first = (uint32_t)build->buffer_first_row;
    roaring_uint32_iterator_t walk;
    roaring_init_iterator(build->deleted, &walk);
    if (!roaring_move_uint32_iterator_equalorlarger(&walk, first))
        return NULL;
    bool *flags = mem_zalloc(build->buffer.count, sizeof *flags);
    for (; walk.has_value; roaring_advance_uint32_iterator(&walk))
        flags[walk.current_value - first] = true;
    roaring_bitmap_remove_range(build->deleted, first, (uint64_t)first + build->buffer.count);
    return flags;
}

static void split_buffer(struct build *build, struct split *split)
{
    uint32_t row_count = build->buffer.count;
    bool *deleted = take_deleted(build);
    if (!deleted && build->spec.count == 0) {
        struct partition *whole = find_partition(build, bytes_of(""));
        whole->row_count = row_count;
        *ARRAY_PUSH(split->partitions, split->count) = whole;
        return;
    }
    struct partitioner partitioner;
    partitioner_init(&partitioner, &build->spec, &build->buffer);
    struct partition **owners = mem_zalloc(row_count, sizeof(struct partition *));
    struct partition *partition = NULL;
    struct buffer key = {0};
    for (uint32_t row = 0; row < row_count; row++) {
        if (deleted && deleted[row])
            continue;
        key.size = 0;
        partitioner_key(&partitioner, row, &key);
        if (!partition || !bytes_equal(partition->key, buffer_bytes(&key)))
            partition = find_partition(build, buffer_bytes(&key));
        if (partition->row_count++ == 0)
            *ARRAY_PUSH(split->partitions, split->count) = partition;
        owners[row] = partition;
    }
    if (deleted || split->count > 1) {
        for (size_t i = 0, first = 0; i < split->count; first += split->partitions[i++]->row_count)
            split->partitions[i]->next_pick = (uint32_t)first;
        split->picks = mem_resize(NULL, row_count, sizeof *split->picks);
        for (uint32_t row = 0; row < row_count; row++)
            if (owners[row])
                split->picks[owners[row]->next_pick++] = row;
    }
    buffer_free(&key);
    free(owners);
    free(deleted);
}

/* Makes a row group of the rows, if there are any, and empties them. */
static bool drain(struct build *build, struct workbench *bench, struct rows *rows,
                  struct file *file, struct error *err)
{
    bool ok = rows->count == 0 ||
              file_add_rows(file, bench, &build->options.parquet, rows, 0, rows->count, err);
    rows_truncate(rows, 0);
    return ok;
}

/* Encodes one row group from the partition's spilled slices, collecting them in `collected`. */
static bool write_spilled(struct build *build, struct workbench *bench, struct partition *partition,
                          struct rows *collected, size_t *work_bytes, struct error *err)
{
    while (partition->written_count < partition->slice_count &&
           rows_size(collected) < build->options.buffer_bytes) {
        const struct slice *slice = &build->slices[partition->slices[partition->written_count++]];
        TRY(spill_read(&build->spill, bench, slice->spilled, collected, err));
        partition->spilled_bytes -= slice->spilled.size_bytes;
    }
    *work_bytes += rows_size(collected);
    return drain(build, bench, collected, &partition->file, err);
}

/* A file holds its rows in the order in which they were placed, so spilled ones go first. */
static bool encode_slice(struct build *build, struct workbench *bench, struct partition *partition,
                         struct rows *rows, struct error *err)
{
    struct file *file = &partition->file;
    size_t first_group = file->group_count;
    if (!file->upload)
        file_begin(file, build->options.store, bench);
    struct rows collected;
    rows_init(&collected, build->file_schema);
    size_t work_bytes = 0;
    bool ok = spill_flush(&build->spill, err);
    while (ok && partition->written_count < partition->slice_count)
        ok = write_spilled(build, bench, partition, &collected, &work_bytes, err);
    rows_free(&collected);
    TRY(ok && drain(build, bench, rows, file, err) && file_pause(file, bench, err));
    partition->written_count++;
    for (size_t i = first_group; i < file->group_count; i++)
        build->group_memory_bytes += parquet_group_allocated(file->groups[i].group);
    return true;
}

/* Encodes the rows if they make a row group, or if no others are there or can come to join them. */
static bool add_slice(struct build *build, struct workbench *bench, struct partition *partition,
                      struct rows *rows, bool alone, struct error *err)
{
    struct slice slice = {.partition = partition,
                          .first_row = (uint32_t)build->buffer_first_row,
                          .first_position = partition->placed_count};
    build->buffer_first_row += rows->count;
    partition->placed_count += rows->count;
    slice.is_spilled = !alone && rows_size(rows) < build->options.buffer_bytes / GROUP_SHARE;
    if (slice.is_spilled) {
        TRY(spill_add(&build->spill, build->options.store, bench, rows, &slice.spilled, err));
        partition->spilled_bytes += slice.spilled.size_bytes;
    } else {
        TRY(encode_slice(build, bench, partition, rows, err));
        slice.group = partition->file.group_count - 1;
    }
    *ARRAY_PUSH(partition->slices, partition->slice_count) = build->slice_count;
    *ARRAY_PUSH(build->slices, build->slice_count) = slice;

    /* Parquet takes about half of what a spill does. */
    uint64_t file_bytes = partition->file.size_bytes + partition->spilled_bytes / 2;
    if (file_bytes > build->largest_file_bytes)
        build->largest_file_bytes = file_bytes;
    return true;
}

bool build_make_run(struct build *build, struct workbench *bench, bool is_last,
                    struct build_place *places, struct error *err)
{
    if (build->buffer.count == 0)
        return true;
    struct split split = {0};
    split_buffer(build, &split);
    if (split.count > 0)
        *ARRAY_PUSH(build->runs, build->run_count) =
            (struct run){build->buffer_first_row, build->slice_count};

    bool ok = true;
    for (size_t i = 0, first = 0; ok && i < split.count; i++) {
        struct partition *partition = split.partitions[i];
        for (uint32_t j = 0; places && j < partition->row_count; j++)
            places[split.picks ? split.picks[first + j] : j] =
                (struct build_place){partition->number, partition->placed_count + j};
        if (split.picks) {
            rows_truncate(&build->gathered, 0);
            rows_gather(&build->gathered, &build->buffer, split.picks + first,
                        partition->row_count);
        }
        bool alone =
            is_last && split.count == 1 && partition->written_count == partition->slice_count;
        ok = add_slice(build, bench, partition, split.picks ? &build->gathered : &build->buffer,
                       alone, err);
        first += partition->row_count;
        partition->row_count = 0;
    }

    free(split.partitions);
    free(split.picks);
    rows_truncate(&build->buffer, 0);
    build->generation++;
    return ok && spill_flush(&build->spill, err);
}

uint64_t build_buffer_first_row(const struct build *build)
{
    return build->buffer_first_row;
}

uint64_t build_generation(const struct build *build)
{
    return build->generation;
}

void build_delete_buffered(struct build *build, uint32_t row)
{
    roaring_bitmap_add(build->deleted, (uint32_t)build->buffer_first_row + row);
}

static roaring_bitmap_t *deleted_of(struct partition *partition)
{
    if (!partition->deleted)
        partition->deleted = roaring_bitmap_create();
    return partition->deleted;
}

void build_delete_placed(struct build *build, struct build_place place)
{
    struct partition *partition = build->partitions.entries[place.partition].value;
    const size_t *slices = partition->slices;
    for (size_t count = partition->slice_count; count > 1; count -= count / 2)
        slices += build->slices[slices[count / 2]].first_position <= place.position ? count / 2 : 0;
    const struct slice *slice = &build->slices[*slices];
    roaring_bitmap_add(build->deleted, slice->first_row + place.position - slice->first_position);
    roaring_bitmap_add(deleted_of(partition), place.position);
}

void build_delete_all(struct build *build)
{
    roaring_bitmap_add_range(build->deleted, 0, build_row_count(build));
    for (size_t i = 0; i < build->partitions.count; i++) {
        struct partition *partition = build->partitions.entries[i].value;
        roaring_bitmap_add_range(deleted_of(partition), 0, partition->placed_count);
    }
}

const roaring_bitmap_t *build_deleted(const struct build *build)
{
    return build->deleted;
}

void build_release_buffer(struct build *build)
{
    assert(build->buffer.count == 0);
    rows_free(&build->buffer);
    rows_free(&build->gathered);
    rows_init(&build->buffer, build->file_schema);
    rows_init(&build->gathered, build->file_schema);
}

bool build_truncate(struct build *build, uint64_t row)
{
    if (row < build->buffer_first_row)
        return false;
    rows_truncate(&build->buffer, (uint32_t)(row - build->buffer_first_row));
    return true;
}

/* The run that starts at `row`, or NULL. Those asked for are near the end. */
static const struct run *find_run(const struct build *build, uint64_t row)
{
    size_t count = build->run_count;
    while (count > 0 && build->runs[count - 1].first_row > row)
        count--;
    return count > 0 && build->runs[count - 1].first_row == row ? &build->runs[count - 1] : NULL;
}

static bool export_slices(struct build *build, struct workbench *bench, size_t first,
                          struct rows *collected, struct file *file, struct error *err)
{
    for (size_t i = first; i < build->slice_count; i++) {
        const struct slice *slice = &build->slices[i];
        if (!slice->is_spilled) {
            TRY(drain(build, bench, collected, file, err));
            TRY(file_add_copy(file, bench, &slice->partition->file, slice->group, err));
            continue;
        }
        TRY(spill_read(&build->spill, bench, slice->spilled, collected, err));
        /* The buffer is still held, so this takes only a share of what it may. */
        if (rows_size(collected) >= build->options.buffer_bytes / 4)
            TRY(drain(build, bench, collected, file, err));
    }
    return drain(build, bench, collected, file, err);
}

/* The rows of deletes are among them, marked as deleted, and may have no value but their key. */
static bool export_buffer(struct build *build, struct workbench *bench, uint32_t first,
                          struct file *file, struct error *err)
{
    uint32_t count = build->buffer.count - first;
    if (!required_has_gaps(&build->buffer))
        return file_add_rows(file, bench, &build->options.parquet, &build->buffer, first, count,
                             err);
    uint32_t *picks = mem_resize(NULL, count, sizeof *picks);
    for (uint32_t i = 0; i < count; i++)
        picks[i] = first + i;
    rows_truncate(&build->gathered, 0);
    rows_gather(&build->gathered, &build->buffer, picks, count);
    free(picks);
    required_fill_gaps(&build->gathered);
    return drain(build, bench, &build->gathered, file, err);
}

bool build_export(struct build *build, struct workbench *bench, uint64_t row, struct file *file,
                  struct error *err)
{
    if (row >= build->buffer_first_row)
        return export_buffer(build, bench, (uint32_t)(row - build->buffer_first_row), file, err);
    const struct run *run = find_run(build, row);
    assert(run);
    struct rows collected;
    rows_init(&collected, build->file_schema);
    bool ok = export_slices(build, bench, run->first_slice, &collected, file, err);
    rows_free(&collected);
    return ok;
}

/* Encodes a row group from the next partition's spilled slices, and finishes its file if they were
 * the last. The buffer, which is empty by now, collects them. */
static bool finish_next(struct build *build, struct workbench *bench, size_t *work_bytes,
                        struct error *err)
{
    struct partition *partition = build->partitions.entries[build->finished_count].value;
    if (!partition->file.upload)
        file_begin(&partition->file, build->options.store, bench);
    *work_bytes += FILE_COST_BYTES;
    TRY(write_spilled(build, bench, partition, &build->buffer, work_bytes, err));
    if (partition->written_count < partition->slice_count)
        return file_pause(&partition->file, bench, err);

    build->finished_count++;
    TRY(file_finish(&partition->file, bench, build->file_schema, &build->arena,
                    &partition->description, err));
    partition->description.partition = partition->key;
    return true;
}

bool build_finish_some(struct build *build, struct workbench *bench, bool *done, struct error *err)
{
    assert(build->buffer.count == 0);
    size_t work_bytes = 0;
    while (build->finished_count < build->partitions.count && work_bytes < FINISH_BYTES)
        TRY(finish_next(build, bench, &work_bytes, err));
    *done = build->finished_count == build->partitions.count;
    return true;
}

size_t build_file_count(const struct build *build)
{
    return build->finished_count;
}

struct built_file build_file(const struct build *build, size_t index)
{
    const struct partition *partition = build->partitions.entries[index].value;
    return (struct built_file){partition->file.upload, partition->description, partition->deleted,
                               !partition->overflow};
}
