/* Makes, from a table's last commit, the key index that its writer would have. */
#include <stdlib.h>
#include <sys/param.h>

#include "catalog/keying.h"
#include "formats/packed.h"
#include "jobs/table_reader.h"
#include "table/key.h"
#include "table/keystore.h"
#include "table/reindex.h"
#include "table/tombstones.h"

enum {
    BATCH_BYTES_MAX = 32 << 20,
    MEMORY_SHARES = 16, /* of the worker's: one for a batch, and one for the index */
    MERGE_STEP_BYTES = 16 << 20,
    /* A deleted key matters to records that were stored before it could be forgotten. This is how
     * much older than the last commit the records after it are taken to be, at most. */
    BACKLOG_SECONDS_MAX = 30 * 86400,
};

struct rebuild {
    const struct job_site *site;
    struct reindex_order order;
    struct topic topic; /* only its UUID and settings */
    struct table_reader reader;
    struct key_hasher hasher;
    struct index_budget budget;
    struct keystore keystore;
    uint32_t *numbers; /* the ledger's, for each of the reader's files */
    uint64_t key_count;

    /* The next index_add. */
    struct index_entry *entries;
    size_t entry_count;
    struct buffer rows; /* those of the entries, in order; their `data` is not yet set */
    struct map latest;  /* among tombstones: the index of each digest's last entry */
};

static bool is_replaced(const struct rebuild *rebuild, size_t index)
{
    void *latest = map_get(&rebuild->latest, MAP_KEY(rebuild->entries[index].key));
    return latest && *(const size_t *)latest != index;
}

static bool store_batch(struct rebuild *rebuild, struct error *err)
{
    const uint8_t *row = rebuild->rows.data;
    size_t count = 0;
    for (size_t i = 0; i < rebuild->entry_count; i++) {
        rebuild->entries[i].row.data = row;
        row += rebuild->entries[i].row.size;
        if (!is_replaced(rebuild, i))
            rebuild->entries[count++] = rebuild->entries[i];
    }
    rebuild->entry_count = rebuild->rows.size = 0;
    map_free(&rebuild->latest, free);
    return count == 0 || index_add(rebuild->keystore.index, rebuild->entries, count, err);
}

/* The entry's row is what `rows` holds from `row_start` on. */
static bool add_entry(struct rebuild *rebuild, struct digest key, struct place place,
                      size_t row_start, struct error *err)
{
    *ARRAY_PUSH(rebuild->entries, rebuild->entry_count) =
        (struct index_entry){key, place, {.size = rebuild->rows.size - row_start}};
    size_t bytes = rebuild->rows.size + rebuild->entry_count * sizeof *rebuild->entries +
                   rebuild->latest.count * 4 * sizeof(struct map_entry);
    return bytes < MIN(rebuild->site->memory_bytes / MEMORY_SHARES, BATCH_BYTES_MAX) ||
           store_batch(rebuild, err);
}

static bool add_tombstone(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    struct rebuild *rebuild = context;
    struct rows *rows = &rebuild->reader.rows;
    rows_truncate(rows, 0);
    packed_read(row, rows);
    struct digest key = key_digest(&rebuild->hasher, rows->count++);
    size_t index = rebuild->entry_count;
    free(map_put(&rebuild->latest, MAP_KEY(key), mem_copy(&index, sizeof index)));
    size_t start = rebuild->rows.size;
    buffer_append(&rebuild->rows, row.data, row.size);
    return add_entry(rebuild, key, (struct place){PLACE_DELETED, until_s}, start, err);
}

static bool add_tombstones(struct rebuild *rebuild, struct error *err)
{
    const struct metadata *metadata = rebuild->reader.source.metadata;
    struct snapshot head = {0};
    metadata_current_snapshot(metadata, &head);
    uint32_t since_s = (uint32_t)MAX(head.timestamp_ms / 1000 - BACKLOG_SECONDS_MAX, 0);
    return tombstones_read(metadata, rebuild->site->store, since_s, add_tombstone, rebuild, err) &&
           store_batch(rebuild, err);
}

static bool add_rows(struct rebuild *rebuild, struct error *err)
{
    struct table_reader *reader = &rebuild->reader;
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++) {
            size_t start = rebuild->rows.size;
            packed_write(&reader->rows, row, &rebuild->rows);
            struct place place = {rebuild->numbers[reader->files[row]],
                                  (uint32_t)reader->positions[row]};
            TRY(add_entry(rebuild, key_digest(&rebuild->hasher, row), place, start, err));
        }
        rebuild->key_count += reader->rows.count;
    } while (reader->rows.count > 0);
    return store_batch(rebuild, err);
}

/* The ledger and the reader list the same files, each in its own order. */
static bool make_ledger(struct rebuild *rebuild, struct error *err)
{
    const struct source *source = &rebuild->reader.source;
    TRY(ledger_scan(source->metadata, rebuild->site->store, &rebuild->keystore.ledger, err));
    struct ledger *ledger = rebuild->keystore.ledger;
    struct map by_uri = {0};
    for (size_t i = 0; i < source->file_count; i++)
        map_put(&by_uri, bytes_of(source->files[i]->uri), source->files[i]);
    rebuild->numbers = mem_zalloc(source->file_count, sizeof *rebuild->numbers);
    roaring_bitmap_t *none = roaring_bitmap_create();
    bool ok = by_uri.count == source->file_count;
    for (uint32_t number = 1; ok && number < ledger_next_file(ledger); number++) {
        struct ledger_entry entry = ledger_describe(ledger, number, &rebuild->reader.arena);
        const struct source_file *file = map_get(&by_uri, bytes_of(entry.path));
        rebuild->numbers[file->index] = number;
        if (entry.needs_deleted)
            ledger_set_deleted(ledger, number, file->deleted ? file->deleted : none);
    }
    roaring_bitmap_free(none);
    map_free(&by_uri, NULL);
    return ok || error_set(err, ERROR_CORRUPT, "the table lists a data file twice");
}

static bool open_table(struct rebuild *rebuild, struct error *err)
{
    const struct reindex_order *order = &rebuild->order;
    struct settings *settings = &rebuild->topic.settings;
    struct metadata *metadata = NULL;
    memcpy(rebuild->topic.uuid, order->uuid, sizeof order->uuid);
    TRY(settings_read(order->explicit_settings, order->node_defaults, settings, err));
    TRY(metadata_load(rebuild->site->store, order->metadata_location, &metadata, err));
    TRY(table_reader_open(&rebuild->reader, rebuild->site, metadata,
                          settings_keys_by_record(settings), err));
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(settings, rebuild->reader.schema, ids);
    key_hasher_init(&rebuild->hasher, &rebuild->topic, &rebuild->reader.rows, ids, count);
    return count > 0 || rebuild->reader.source.file_count == 0 ||
           error_set(err, ERROR_CORRUPT, "the table has rows, but not the columns of its key");
}

static bool make_index(struct rebuild *rebuild, struct error *err)
{
    const struct reindex_order *order = &rebuild->order;
    struct keystore *keystore = &rebuild->keystore;
    rebuild->budget.limit_bytes = rebuild->site->memory_bytes / MEMORY_SHARES;
    struct index_options options = {
        .io = store_io(rebuild->site->store), .folder = order->folder, .budget = &rebuild->budget};
    TRY(io_make_folders(options.io, order->folder, err));
    TRY(index_create(&options, &keystore->index, err));
    /* A key that has a row again replaces its tombstone. */
    TRY(add_tombstones(rebuild, err) && add_rows(rebuild, err));
    while (index_wants_merging(keystore->index))
        TRY(index_merge(keystore->index, MERGE_STEP_BYTES, err));
    TRY(keystore_prepare(keystore, keystore->ledger, order->position, order->metadata_location,
                         err));
    index_commit(keystore->index, 0);
    return true;
}

bool job_reindex(const struct job_site *site, struct bytes input, struct error *err)
{
    struct rebuild rebuild = {.site = site};
    json_t *json = json_loadb((const char *)input.data, input.size, 0, NULL);
    bool ok = reindex_order_read(json, &rebuild.order, err) && open_table(&rebuild, err) &&
              make_ledger(&rebuild, err) && make_index(&rebuild, err) &&
              site->write(bytes_make(&rebuild.key_count, sizeof rebuild.key_count), err);
    index_close(rebuild.keystore.index);
    ledger_free(rebuild.keystore.ledger);
    key_hasher_free(&rebuild.hasher);
    table_reader_close(&rebuild.reader);
    map_free(&rebuild.latest, free);
    buffer_free(&rebuild.rows);
    free(rebuild.entries);
    free(rebuild.numbers);
    json_decref(json);
    return ok;
}
