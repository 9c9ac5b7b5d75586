#include "http/census.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    KEYS_BYTES_MAX = 16 << 20,
    /* The commits in which a column's bounds are compared, and the entries read to find them. */
    TREND_COMMITS_MIN = 4,
    TREND_COMMITS_MAX = 8,
    TREND_ROWS_MIN = 100,
    TREND_SNAPSHOTS_MAX = 32,
    TREND_ENTRIES_MAX = 50000,
};

static bool read_head(struct store *store, const struct metadata *metadata,
                      struct manifest_list *list, struct census_totals *out, struct error *err)
{
    struct snapshot head;
    *out = (struct census_totals){0};
    TRY(!metadata_current_snapshot(metadata, &head) ||
        manifest_list_read(store, head.manifest_list, list, err));
    for (const struct manifest *manifest = list->items;
         manifest && manifest < list->items + list->count; manifest++) {
        int64_t files = manifest_live_files(manifest);
        int64_t rows = manifest->row_counts[ENTRY_ADDED] + manifest->row_counts[ENTRY_EXISTING];
        bool is_data = manifest->content == MANIFEST_DATA;
        *(is_data ? &out->data_files : &out->delete_files) += files;
        *(is_data ? &out->stored_rows : &out->delete_rows) += rows;
        if (is_data && manifest->spec_id != metadata_default_spec(metadata)->id)
            out->old_spec_files += files;
    }
    return true;
}

bool census_count(struct store *store, const struct metadata *metadata, struct census_totals *out,
                  struct error *err)
{
    struct manifest_list list = {0};
    bool ok = read_head(store, metadata, &list, out, err);
    manifest_list_free(&list);
    return ok;
}

/* ---- Sizes ---- */

struct sample {
    struct bytes partition; /* `data` is NULL under an old spec, and under one with no fields */
    int64_t bytes;
    int64_t rows;
};

struct samples {
    struct sample *items;
    size_t count;
    size_t key_bytes;
    struct arena arena;
};

static bool is_full(const struct samples *samples)
{
    return samples->count >= CENSUS_FILES_MAX || samples->key_bytes >= KEYS_BYTES_MAX;
}

static struct bytes keep_key(struct samples *samples, struct bytes key)
{
    struct bytes last =
        samples->count ? samples->items[samples->count - 1].partition : bytes_of("");
    if (bytes_equal(last, key))
        return last;
    samples->key_bytes += key.size;
    return bytes_make(arena_copy(&samples->arena, key.data, key.size), key.size);
}

static bool sample_manifest(struct store *store, const struct metadata *metadata,
                            const struct manifest *manifest, struct samples *samples,
                            struct error *err)
{
    struct partition_spec spec;
    struct manifest_reader *reader = NULL;
    TRY(metadata_find_spec(metadata, manifest->spec_id, &spec, err));
    bool has_key = spec.count > 0 && spec.id == metadata_default_spec(metadata)->id;
    bool ok = manifest_open(store, manifest, &spec, &reader, err);
    const struct manifest_entry *entry;
    while (ok && !is_full(samples) && (ok = manifest_next(reader, &entry, err)) && entry) {
        struct sample sample = {.bytes = entry->file.size_bytes, .rows = entry->file.record_count};
        if (has_key)
            sample.partition = keep_key(samples, entry->file.partition);
        *ARRAY_PUSH(samples->items, samples->count) = sample;
    }
    manifest_close(reader);
    return ok;
}

static int by_bytes(const void *a, const void *b)
{
    int64_t left = ((const struct sample *)a)->bytes;
    int64_t right = ((const struct sample *)b)->bytes;
    return (left > right) - (left < right);
}

static int by_rows(const void *a, const void *b)
{
    int64_t left = ((const struct sample *)a)->rows;
    int64_t right = ((const struct sample *)b)->rows;
    return (left > right) - (left < right);
}

static int by_partition(const void *a, const void *b)
{
    return bytes_compare(((const struct sample *)a)->partition,
                         ((const struct sample *)b)->partition);
}

static int64_t measure_of(const struct sample *sample, bool of_rows)
{
    return of_rows ? sample->rows : sample->bytes;
}

/* Leaves the samples in rising order. */
static struct spread find_spread(struct samples *samples, bool of_rows)
{
    struct sample *items = samples->items;
    size_t count = samples->count;
    if (count == 0)
        return (struct spread){0};
    qsort(items, count, sizeof *items, of_rows ? by_rows : by_bytes);
    struct spread spread = {.count = (int64_t)count,
                            .least = measure_of(&items[0], of_rows),
                            .median = measure_of(&items[(count - 1) / 2], of_rows),
                            .most = measure_of(&items[count - 1], of_rows)};
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(spread.total, measure_of(&items[i], of_rows), &spread.total))
            spread.total = INT64_MAX;
    return spread;
}

/* Makes the samples those of whole partitions. */
static void add_up_partitions(struct samples *samples)
{
    struct sample *items = samples->items;
    size_t count = 0;
    if (samples->count > 0)
        qsort(items, samples->count, sizeof *items, by_partition);
    for (size_t i = 0; i < samples->count; i++) {
        if (count > 0 && bytes_equal(items[count - 1].partition, items[i].partition)) {
            items[count - 1].bytes += items[i].bytes;
            items[count - 1].rows += items[i].rows;
        } else if (items[i].partition.data) {
            items[count++] = items[i];
        }
    }
    samples->count = count;
}

static void measure(struct samples *samples, const struct partition_spec *spec, struct census *out)
{
    out->file_bytes = find_spread(samples, false);
    out->is_partial = (int64_t)samples->count < out->totals.data_files;
    if (out->is_partial)
        return;
    add_up_partitions(samples);
    out->partition_bytes = find_spread(samples, false);
    out->partition_rows = find_spread(samples, true);
    struct buffer path = {0};
    if (samples->count > 0)
        partition_key_path(spec, samples->items[samples->count - 1].partition, &path);
    snprintf(out->largest_partition, sizeof out->largest_partition, "%s", buffer_string(&path));
    buffer_free(&path);
}

/* ---- Growth ----
 *
 * Compaction soon mixes old rows with new ones, so this looks at what recent commits added. */

/* The bounds of each bucket's column in the files of one commit. */
struct added {
    int64_t rows;
    bool has_bounds[PARTITION_FIELDS_MAX];
    double lower[PARTITION_FIELDS_MAX];
    double upper[PARTITION_FIELDS_MAX];
};

struct trend {
    struct store *store;
    const struct metadata *metadata;
    struct added commits[TREND_COMMITS_MAX]; /* newest first */
    size_t count;
    size_t entries_read;
};

static bool is_bucket_of_integer(const struct partition_field *field)
{
    return field->transform.id == TRANSFORM_BUCKET &&
           (field->source_type.id == TYPE_INT || field->source_type.id == TYPE_LONG);
}

static void add_bounds(const struct partition_spec *spec, const struct data_file *file,
                       struct added *added)
{
    added->rows += file->record_count;
    for (size_t i = 0; i < spec->count; i++) {
        const struct partition_field *field = &spec->fields[i];
        const struct column_stats *stats = data_file_stats(file, field->source_id);
        struct value lower;
        struct value upper;
        if (!is_bucket_of_integer(field) || !stats || !stats->lower.data || !stats->upper.data ||
            !value_deserialize(field->source_type, stats->lower, &lower) ||
            !value_deserialize(field->source_type, stats->upper, &upper))
            continue;
        if (!added->has_bounds[i] || (double)lower.integer < added->lower[i])
            added->lower[i] = (double)lower.integer;
        if (!added->has_bounds[i] || (double)upper.integer > added->upper[i])
            added->upper[i] = (double)upper.integer;
        added->has_bounds[i] = true;
    }
}

static bool read_added(struct trend *trend, const struct manifest *manifest, struct error *err)
{
    struct partition_spec spec;
    struct manifest_reader *reader = NULL;
    TRY(metadata_find_spec(trend->metadata, manifest->spec_id, &spec, err));
    bool ok = manifest_open(trend->store, manifest, &spec, &reader, err);
    const struct manifest_entry *entry;
    for (int64_t left = manifest->file_counts[ENTRY_ADDED];
         ok && left > 0 && trend->entries_read++ < TREND_ENTRIES_MAX &&
         (ok = manifest_next(reader, &entry, err)) && entry;
         left -= entry->status == ENTRY_ADDED)
        if (entry->status == ENTRY_ADDED)
            add_bounds(metadata_default_spec(trend->metadata), &entry->file,
                       &trend->commits[trend->count]);
    manifest_close(reader);
    return ok;
}

static bool read_commit(struct trend *trend, const struct snapshot *snapshot, struct error *err)
{
    struct manifest_list list = {0};
    bool ok = manifest_list_read(trend->store, snapshot->manifest_list, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        const struct manifest *manifest = &list.items[i];
        if (manifest->content == MANIFEST_DATA && manifest->snapshot_id == snapshot->id)
            ok = read_added(trend, manifest, err);
    }
    manifest_list_free(&list);
    ok = ok && trend->entries_read < TREND_ENTRIES_MAX;
    trend->count += ok && trend->commits[trend->count].rows > 0;
    return ok;
}

/* It grows if nearly every commit sets a new highest value, and by more than chance would. */
static double find_growth(const struct trend *trend, size_t field)
{
    const struct added *first = &trend->commits[trend->count - 1];
    double highest = first->upper[field];
    size_t rises = 0;
    int64_t rows = 0;
    for (size_t i = trend->count - 1; i-- > 0;) {
        const struct added *commit = &trend->commits[i];
        rows += commit->rows;
        if (commit->has_bounds[field] && commit->upper[field] > highest) {
            highest = commit->upper[field];
            rises++;
        }
    }
    double gain = highest - first->upper[field];
    /* With few rows in the first commit its range says little: the next ones only fill it in. */
    double range = first->upper[field] - first->lower[field];
    double by_chance = range * MIN(0.5, 20.0 / (double)first->rows);
    bool grows = first->has_bounds[field] && 5 * rises >= 4 * (trend->count - 1) &&
                 rows >= TREND_ROWS_MIN && gain > by_chance;
    return grows ? gain / (double)rows : 0;
}

static void find_trends(struct store *store, const struct metadata *metadata, struct census *out)
{
    const struct partition_spec *spec = metadata_default_spec(metadata);
    struct trend trend = {.store = store, .metadata = metadata};
    struct snapshot at;
    struct error ignored; /* An old snapshot may expire just now. */
    bool goes_on = false;
    for (size_t i = 0; i < spec->count; i++)
        goes_on |= is_bucket_of_integer(&spec->fields[i]);
    goes_on = goes_on && metadata_current_snapshot(metadata, &at);
    for (int i = 0; goes_on && i < TREND_SNAPSHOTS_MAX && trend.count < TREND_COMMITS_MAX; i++) {
        const char *operation = snapshot_text(&at, "operation");
        bool adds_rows =
            snapshot_text(&at, "tarn.position") || (operation && strcmp(operation, "append") == 0);
        adds_rows &= !operation || strcmp(operation, "replace") != 0;
        goes_on = (!adds_rows || read_commit(&trend, &at, &ignored)) &&
                  metadata_find_snapshot(metadata, at.parent_id, &at);
    }
    for (size_t i = 0; trend.count >= TREND_COMMITS_MIN && i < spec->count; i++)
        out->growth[i] = find_growth(&trend, i);
}

bool census_take(struct store *store, const struct metadata *metadata, struct census *out,
                 struct error *err)
{
    struct manifest_list list = {0};
    struct samples samples = {0};
    *out = (struct census){0};
    bool ok = read_head(store, metadata, &list, &out->totals, err);
    for (size_t i = 0; ok && i < list.count && !is_full(&samples); i++)
        if (list.items[i].content == MANIFEST_DATA)
            ok = sample_manifest(store, metadata, &list.items[i], &samples, err);
    if (ok) {
        measure(&samples, metadata_default_spec(metadata), out);
        find_trends(store, metadata, out);
    }
    free(samples.items);
    arena_free(&samples.arena);
    manifest_list_free(&list);
    return ok;
}
