#include "table/build.h"

#include <assert.h>
#include <stdlib.h>

#include "base/map.h"
#include "table/spill.h"

enum {
    GROUP_SHARE = 8,           /* a slice makes a row group from this share of a full buffer */
    SLICES_SOFT_MAX = 200000,  /* a commit comes early at this many */
    FINISH_BYTES = 16 << 20,   /* of rows encoded by one build_finish_some */
    FILE_COST_BYTES = 64 << 10 /* what finishing a file counts for, beside its rows */
};

struct partition {
    struct bytes key; /* the map's copy */
    bool overflow;
    struct file file;
    size_t *spilled; /* its spilled slices, as indexes */
    size_t spilled_count;
    uint64_t spilled_bytes; /* compressed */
    struct data_file description;

    /* While the buffer is being split. */
    uint32_t row_count;
    uint32_t next_pick;
};

struct slice {
    struct partition *partition;
    bool is_spilled;
    size_t group; /* in the partition's file, unless spilled */
    struct spilled spilled;
};

struct run {
    uint64_t first_row;
    size_t first_slice;
};

struct build {
    struct build_options options;
    struct schema *schema;
    struct partition_spec spec;
    struct rows buffer;
    uint64_t buffer_first_row;

    struct map partitions; /* by key */
    struct slice *slices;
    size_t slice_count;
    struct run *runs;
    size_t run_count;
    struct spill spill;
    uint64_t largest_file_bytes;
    size_t group_memory_bytes;

    size_t finished_count;  /* partitions, in the map's order */
    size_t finished_slices; /* of the next one's spilled slices */
    struct arena arena;
};

struct build *build_new(const struct schema *schema, const struct partition_spec *spec,
                        const struct build_options *options)
{
    struct build *build = mem_alloc(sizeof *build);
    *build = (struct build){.options = *options, .schema = schema_copy(schema), .spec = *spec};
    rows_init(&build->buffer, build->schema);
    return build;
}

static void free_partition(void *value)
{
    struct partition *partition = value;
    file_free(&partition->file);
    free(partition->spilled);
    free(partition);
}

void build_free(struct build *build)
{
    if (!build)
        return;
    rows_free(&build->buffer);
    map_free(&build->partitions, free_partition);
    free(build->slices);
    free(build->runs);
    spill_free(&build->spill);
    arena_free(&build->arena);
    schema_free(build->schema);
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
    return rows_allocated(&build->buffer);
}

size_t build_allocated(const struct build *build)
{
    return sizeof *build + build_buffer_allocated(build) + build->group_memory_bytes +
           build->slice_count * (sizeof(struct slice) + sizeof(size_t)) +
           build->partitions.count * (sizeof(struct partition) + sizeof(struct map_entry));
}

bool build_is_ripe(const struct build *build)
{
    return build->largest_file_bytes >= build->options.target_file_bytes ||
           build->partitions.count >= BUILD_PARTITIONS_SOFT_MAX ||
           build->slice_count >= SLICES_SOFT_MAX;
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
    partition->overflow = key.size == 0 && build->spec.count > 0;
    return partition;
}

/* The buffer's rows by partition. */
struct split {
    struct partition **partitions; /* each has its `row_count` */
    size_t count;
    uint32_t *picks; /* the first one's rows, then the next one's; NULL if there is only one */
};

static void split_buffer(struct build *build, struct split *split)
{
    uint32_t row_count = build->buffer.count;
    struct partitioner partitioner;
    partitioner_init(&partitioner, &build->spec, &build->buffer);
    struct partition **owners = NULL; /* of each row, once there are two */
    struct partition *partition = NULL;
    struct buffer key = {0};
    for (uint32_t row = 0; row < (build->spec.count ? row_count : 1); row++) {
        key.size = 0;
        partitioner_key(&partitioner, row, &key);
        if (!partition || !bytes_equal(partition->key, buffer_bytes(&key)))
            partition = find_partition(build, buffer_bytes(&key));
        if (partition->row_count++ == 0)
            *ARRAY_PUSH(split->partitions, split->count) = partition;
        if (!owners && split->count > 1) {
            owners = mem_resize(NULL, row_count, sizeof(struct partition *));
            for (uint32_t i = 0; i < row; i++)
                owners[i] = split->partitions[0];
        }
        if (owners)
            owners[row] = partition;
    }
    buffer_free(&key);
    if (!owners) {
        assert(partition);
        partition->row_count = row_count;
        return;
    }
    for (size_t i = 0, first = 0; i < split->count; first += split->partitions[i++]->row_count)
        split->partitions[i]->next_pick = (uint32_t)first;
    split->picks = mem_resize(NULL, row_count, sizeof *split->picks);
    for (uint32_t row = 0; row < row_count; row++)
        split->picks[owners[row]->next_pick++] = row;
    free(owners);
}

static bool add_group(struct build *build, struct workbench *bench, struct file *file,
                      const struct rows *rows, struct error *err)
{
    return file_add_rows(file, bench, &build->options.parquet, rows, 0, rows->count, err);
}

/* Encodes the rows if they make a row group, or if no more can come to join them. */
static bool add_slice(struct build *build, struct workbench *bench, struct partition *partition,
                      const struct rows *rows, bool alone, struct error *err)
{
    struct file *file = &partition->file;
    struct slice *slice = ARRAY_PUSH(build->slices, build->slice_count);
    *slice = (struct slice){.partition = partition, .group = file->group_count};
    slice->is_spilled = !alone && rows_size(rows) < build->options.buffer_bytes / GROUP_SHARE;
    if (slice->is_spilled) {
        TRY(spill_add(&build->spill, build->options.store, bench, rows, &slice->spilled, err));
        *ARRAY_PUSH(partition->spilled, partition->spilled_count) = build->slice_count - 1;
        partition->spilled_bytes += slice->spilled.size_bytes;
    } else {
        if (!file->upload)
            file_begin(file, build->options.store, bench);
        TRY(add_group(build, bench, file, rows, err) && file_pause(file, bench, err));
        build->group_memory_bytes += parquet_group_allocated(file->groups[slice->group].group);
    }
    /* Parquet takes about half of what a spill does. */
    uint64_t file_bytes = file->size_bytes + partition->spilled_bytes / 2;
    if (file_bytes > build->largest_file_bytes)
        build->largest_file_bytes = file_bytes;
    return true;
}

static bool make_run(struct build *build, struct workbench *bench, bool is_last, struct error *err)
{
    if (build->buffer.count == 0)
        return true;
    *ARRAY_PUSH(build->runs, build->run_count) =
        (struct run){build->buffer_first_row, build->slice_count};
    struct split split = {0};
    split_buffer(build, &split);

    struct rows gathered;
    rows_init(&gathered, build->schema);
    bool ok = true;
    for (size_t i = 0, first = 0; ok && i < split.count; i++) {
        struct partition *partition = split.partitions[i];
        if (split.picks) {
            rows_truncate(&gathered, 0);
            rows_gather(&gathered, &build->buffer, split.picks + first, partition->row_count);
        }
        bool alone = is_last && split.count == 1 && partition->spilled_count == 0;
        ok = add_slice(build, bench, partition, split.picks ? &gathered : &build->buffer, alone,
                       err);
        first += partition->row_count;
        partition->row_count = 0;
    }
    rows_free(&gathered);
    free(split.partitions);
    free(split.picks);

    build->buffer_first_row += build->buffer.count;
    rows_truncate(&build->buffer, 0);
    return ok && spill_flush(&build->spill, err);
}

bool build_make_run(struct build *build, struct workbench *bench, struct error *err)
{
    return make_run(build, bench, false, err);
}

void build_release_buffer(struct build *build)
{
    assert(build->buffer.count == 0);
    rows_free(&build->buffer);
    rows_init(&build->buffer, build->schema);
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

bool build_can_export(const struct build *build, uint64_t row)
{
    return row >= build->buffer_first_row || find_run(build, row);
}

/* Makes a row group of what was read back from the spill, if there is any. */
static bool drain(struct build *build, struct workbench *bench, struct rows *collected,
                  struct file *file, struct error *err)
{
    bool ok = collected->count == 0 || add_group(build, bench, file, collected, err);
    rows_truncate(collected, 0);
    return ok;
}

static bool export_slices(struct build *build, struct workbench *bench, size_t first,
                          struct rows *collected, struct file *file, struct error *err)
{
    for (size_t i = first; i < build->slice_count; i++) {
        const struct slice *slice = &build->slices[i];
        if (!slice->is_spilled) {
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

bool build_export(struct build *build, struct workbench *bench, uint64_t row, struct file *file,
                  struct error *err)
{
    assert(build_can_export(build, row));
    if (row < build->buffer_first_row) {
        struct rows collected;
        rows_init(&collected, build->schema);
        size_t first = find_run(build, row)->first_slice;
        bool ok = export_slices(build, bench, first, &collected, file, err);
        rows_free(&collected);
        TRY(ok);
        row = build->buffer_first_row;
    }
    uint32_t first = (uint32_t)(row - build->buffer_first_row);
    return first == build->buffer.count ||
           file_add_rows(file, bench, &build->options.parquet, &build->buffer, first,
                         build->buffer.count - first, err);
}

/* Encodes a row group from the next partition's spilled slices, and finishes its file if they were
 * the last. The buffer, which is empty by now, collects them. */
static bool finish_next(struct build *build, struct workbench *bench, size_t *work_bytes,
                        struct error *err)
{
    struct partition *partition = build->partitions.entries[build->finished_count].value;
    struct rows *collected = &build->buffer;
    if (!partition->file.upload)
        file_begin(&partition->file, build->options.store, bench);
    while (build->finished_slices < partition->spilled_count &&
           rows_size(collected) < build->options.buffer_bytes) {
        const struct slice *slice = &build->slices[partition->spilled[build->finished_slices++]];
        TRY(spill_read(&build->spill, bench, slice->spilled, collected, err));
    }
    *work_bytes += rows_size(collected) + FILE_COST_BYTES;
    TRY(drain(build, bench, collected, &partition->file, err));
    if (build->finished_slices < partition->spilled_count)
        return file_pause(&partition->file, bench, err);

    build->finished_slices = 0;
    build->finished_count++;
    TRY(file_finish(&partition->file, bench, build->schema, &build->arena, &partition->description,
                    err));
    partition->description.partition = partition->key;
    return true;
}

bool build_finish_some(struct build *build, struct workbench *bench, bool *done, struct error *err)
{
    TRY(make_run(build, bench, true, err));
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
    return (struct built_file){partition->file.upload, partition->description,
                               !partition->overflow};
}
