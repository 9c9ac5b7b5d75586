#include "jobs/index_filler.h"

#include <stdlib.h>
#include <sys/param.h>

#include "catalog/keying.h"
#include "formats/packed.h"
#include "table/tombstones.h"

enum {
    BATCH_BYTES_MAX = 32 << 20,
    MEMORY_SHARES = 16, /* of the worker's: one for a batch, and one for the index */
    MERGE_STEP_BYTES = 16 << 20,
    ENTRY_COST_BYTES = 128,
    /* A deleted key matters to records that were stored before it could be forgotten. This is how
     * much older than the last commit the records after it are taken to be, at most. */
    BACKLOG_SECONDS_MAX = 30 * 86400,
};

bool filler_open(struct index_filler *filler, json_t *order, struct error *err)
{
    TRY(reindex_order_read(order, &filler->order, err));
    memcpy(filler->topic.uuid, filler->order.uuid, sizeof filler->topic.uuid);
    TRY(settings_read(filler->order.explicit_settings, filler->order.node_defaults,
                      &filler->topic.settings, err));
    return filler_create(filler, filler->order.folder, err);
}

bool filler_create(struct index_filler *filler, const char *folder, struct error *err)
{
    filler->budget.limit_bytes = filler->site->memory_bytes / MEMORY_SHARES;
    struct index_options options = {
        .io = store_io(filler->site->store), .folder = folder, .budget = &filler->budget};
    return io_make_folders(options.io, options.folder, err) &&
           index_create(&options, &filler->index, err);
}

void filler_close(struct index_filler *filler)
{
    index_close(filler->index);
    free(filler->entries);
    buffer_free(&filler->rows);
}

bool filler_open_reader(const struct index_filler *filler, struct metadata *metadata,
                        struct table_reader *reader, struct key_hasher *hasher, struct error *err)
{
    const struct settings *settings = &filler->topic.settings;
    TRY(table_reader_open(reader, filler->site, metadata, settings_keys_by_record(settings), err));
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(settings, reader->schema, ids);
    key_hasher_init(hasher, &filler->topic, &reader->rows, ids, count);
    return count > 0 || reader->source.file_count == 0 ||
           error_set(err, ERROR_CORRUPT, "the table has rows, but not the columns of its key");
}

/* The ledger and the reader list the same files, each in its own order. */
bool filler_make_ledger(const struct index_filler *filler, struct table_reader *reader,
                        struct ledger **ledger, uint32_t **numbers, struct error *err)
{
    const struct source *source = &reader->source;
    TRY(ledger_scan(source->metadata, filler->site->store, ledger, err));
    struct map by_uri = {0};
    for (size_t i = 0; i < source->file_count; i++)
        map_put(&by_uri, bytes_of(source->files[i]->uri), source->files[i]);
    *numbers = mem_zalloc(source->file_count, sizeof **numbers);
    roaring_bitmap_t *none = roaring_bitmap_create();
    bool ok = by_uri.count == source->file_count;
    for (uint32_t number = 1; ok && number < ledger_next_file(*ledger); number++) {
        struct ledger_entry entry = ledger_describe(*ledger, number, &reader->arena);
        const struct source_file *file = map_get(&by_uri, bytes_of(entry.path));
        if (file)
            (*numbers)[file->index] = number;
        if (entry.needs_deleted)
            ledger_set_deleted(*ledger, number, file && file->deleted ? file->deleted : none);
    }
    roaring_bitmap_free(none);
    map_free(&by_uri, NULL);
    return ok || error_set(err, ERROR_CORRUPT, "the table lists a data file twice");
}

void filler_delete_rows(struct ledger *ledger, uint32_t number, const struct source_file *file,
                        const roaring_bitmap_t *positions)
{
    roaring_uint32_iterator_t walk;
    for (roaring_init_iterator(positions, &walk);
         walk.has_value && walk.current_value < file->row_count;
         roaring_advance_uint32_iterator(&walk))
        ledger_delete(ledger, (struct place){number, walk.current_value});
}

/* By key, and then as they came. */
static int compare_entries(const void *a, const void *b)
{
    const struct index_entry *left = a;
    const struct index_entry *right = b;
    if (left->key.high != right->key.high)
        return left->key.high < right->key.high ? -1 : 1;
    if (left->key.low != right->key.low)
        return left->key.low < right->key.low ? -1 : 1;
    return (left->row.data > right->row.data) - (left->row.data < right->row.data);
}

static bool wins(struct index_filler *filler, const struct index_entry *old,
                 const struct index_entry *entry)
{
    return !filler->replaces || filler->replaces(filler->context, old, entry);
}

static size_t drop_repeats(struct index_filler *filler)
{
    struct index_entry *entries = filler->entries;
    size_t count = 1;
    qsort(entries, filler->entry_count, sizeof *entries, compare_entries);
    for (size_t i = 1; i < filler->entry_count; i++) {
        if (!digest_equal(entries[i].key, entries[count - 1].key))
            entries[count++] = entries[i];
        else if (wins(filler, &entries[count - 1], &entries[i]))
            entries[count - 1] = entries[i];
    }
    return count;
}

static bool drop_losers(struct index_filler *filler, size_t *count, struct error *err)
{
    struct index_entry *entries = filler->entries;
    struct digest *keys = mem_zalloc(*count, sizeof *keys);
    struct index_hit *hits = mem_zalloc(*count, sizeof *hits);
    for (size_t i = 0; i < *count; i++)
        keys[i] = entries[i].key;
    bool ok = index_find(filler->index, keys, *count, hits, err);
    size_t kept = 0;
    struct buffer row = {0};
    for (size_t i = 0; ok && i < *count; i++) {
        row.size = 0;
        if (hits[i].found && filler->compares_rows)
            ok = index_read_row(filler->index, &hits[i], &row, err);
        struct index_entry old = {keys[i], hits[i].place, buffer_bytes(&row)};
        if (ok && (!hits[i].found || wins(filler, &old, &entries[i])))
            entries[kept++] = entries[i];
    }
    *count = kept;
    buffer_free(&row);
    free(keys);
    free(hits);
    return ok;
}

static bool store_batch(struct index_filler *filler, struct error *err)
{
    if (filler->entry_count == 0)
        return true;
    const uint8_t *row = buffer_reserve(&filler->rows, 1) - filler->rows.size;
    for (size_t i = 0; i < filler->entry_count; row += filler->entries[i++].row.size)
        filler->entries[i].row.data = row;
    size_t count = drop_repeats(filler);
    filler->entry_count = filler->rows.size = 0;
    if (filler->replaces)
        TRY(drop_losers(filler, &count, err));
    return count == 0 || index_add(filler->index, filler->entries, count, err);
}

bool filler_add(struct index_filler *filler, struct digest key, struct place place,
                size_t row_start, struct error *err)
{
    *ARRAY_PUSH(filler->entries, filler->entry_count) =
        (struct index_entry){key, place, {.size = filler->rows.size - row_start}};
    size_t bytes = filler->rows.size + filler->entry_count * ENTRY_COST_BYTES;
    return bytes < MIN(filler->site->memory_bytes / MEMORY_SHARES, BATCH_BYTES_MAX) ||
           store_batch(filler, err);
}

bool filler_add_row(struct index_filler *filler, struct digest key, struct place place,
                    struct bytes row, struct error *err)
{
    size_t start = filler->rows.size;
    buffer_append(&filler->rows, row.data, row.size);
    return filler_add(filler, key, place, start, err);
}

struct visiting {
    struct rows *rows;
    struct key_hasher *hasher;
    filler_visit *visit;
    void *context;
};

static bool visit_tombstone(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    struct visiting *visiting = context;
    rows_truncate(visiting->rows, 0);
    packed_read(row, visiting->rows);
    struct digest key = key_digest(visiting->hasher, visiting->rows->count++);
    return visiting->visit(visiting->context, key, until_s, row, err);
}

bool filler_visit_tombstones(const struct index_filler *filler, struct table_reader *reader,
                             struct key_hasher *hasher, filler_visit *visit, void *context,
                             struct error *err)
{
    const struct metadata *metadata = reader->source.metadata;
    struct snapshot head = {0};
    metadata_current_snapshot(metadata, &head);
    uint32_t since_s = (uint32_t)MAX(head.timestamp_ms / 1000 - BACKLOG_SECONDS_MAX, 0);
    struct visiting visiting = {&reader->rows, hasher, visit, context};
    return tombstones_read(metadata, filler->site->store, since_s, visit_tombstone, &visiting, err);
}

static bool check_key(const struct table_reader *reader, const struct key_hasher *hasher,
                      uint32_t row, struct error *err)
{
    for (size_t i = 0; i < hasher->count; i++)
        if (column_get(hasher->columns[i], row).is_null)
            return error_set(
                err, ERROR_INVALID, "a row of \"%s\" has no value for the key's \"%s\"",
                reader->source.files[reader->files[row]]->uri, hasher->columns[i]->field->name);
    return true;
}

bool filler_add_rows(struct index_filler *filler, struct table_reader *reader,
                     struct key_hasher *hasher, const uint32_t *numbers, uint64_t *count,
                     struct error *err)
{
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++) {
            size_t start = filler->rows.size;
            TRY(check_key(reader, hasher, row, err));
            packed_write(&reader->rows, row, &filler->rows);
            struct place place = {numbers[reader->files[row]], (uint32_t)reader->positions[row]};
            TRY(filler_add(filler, key_digest(hasher, row), place, start, err));
        }
        *count += reader->rows.count;
    } while (reader->rows.count > 0);
    return true;
}

bool filler_finish(struct index_filler *filler, struct error *err)
{
    TRY(store_batch(filler, err));
    while (index_wants_merging(filler->index))
        TRY(index_merge(filler->index, MERGE_STEP_BYTES, err));
    return true;
}
