/* The binary files of a table: Avro containers, manifests, deletion vectors, Parquet, and
 * tarn's own rewrites, tombstones and ledger states. */
#include <stdlib.h>

#include "avro/container.h"
#include "avro/skip.h"
#include "formats/packed.h"
#include "formats/speller.h"
#include "iceberg/puffin.h"
#include "parquet/check.h"
#include "parquet/chunks.h"
#include "table/ledger.h"
#include "table/rewrite_private.h"
#include "table/tombstones.h"
#include "targets/disk.h"

#define COLUMNS "id long, at timestamptz, name string, price decimal(9,2), x double, l list<uuid>"
#define PARTITION_BY "day(at), truncate(4, name), price, x"
#define FOLDER "file:///store/t"
#define INPUT_PATH "/store/t/metadata/input.rewrite"

enum { FILE_ROWS = 100, NOW_MS = 1000 };

/* A table in format 3 with two data files, one of which has a deletion vector. */
static struct fixture {
    struct disk disk;
    struct metadata *metadata;
    struct data_file files[2];
    struct buffer partition, ledger;
    struct saved_files saved;
    const char *list_path;
    struct manifest_list manifests;
} fixture;

static struct metadata *make_metadata(void)
{
    struct schema *schema = NULL;
    struct partition_terms terms;
    struct partition_spec spec;
    struct error err;
    fuzz_require_ok(schema_parse(COLUMNS, &schema, &err) &&
                        partition_terms_parse(PARTITION_BY, &terms, &err),
                    &err);
    partition_spec_bind(&terms, schema, &spec);
    struct metadata *metadata =
        metadata_create(fixture.disk.io, FOLDER, schema, &spec, NULL, NOW_MS);
    metadata_upgrade(metadata, 3);
    partition_terms_free(&terms);
    schema_free(schema);
    return metadata;
}

static void describe_files(void)
{
    static const struct column_stats stats[] = {
        {1, 10, FILE_ROWS, 0, -1, {(const uint8_t *)"\1\0\0\0\0\0\0", 8}, {NULL, 0}},
        {3, 10, FILE_ROWS, 1, -1, {(const uint8_t *)"a", 1}, {(const uint8_t *)"z", 1}}};
    static const int64_t splits[] = {4};
    const struct partition_spec *spec = metadata_default_spec(fixture.metadata);
    struct value values[] = {
        {.integer = 19000}, {.bytes = bytes_of("abcd")}, {.unscaled = -150}, {.real = 0.5}};
    partition_key_make(spec, values, &fixture.partition);
    for (size_t i = 0; i < ARRAY_COUNT(fixture.files); i++)
        fixture.files[i] =
            (struct data_file){.path = i ? FOLDER "/data/b.parquet" : FOLDER "/data/a.parquet",
                               .spec_id = spec->id,
                               .partition = buffer_bytes(&fixture.partition),
                               .record_count = FILE_ROWS,
                               .size_bytes = 1000,
                               .stats = stats,
                               .stats_count = ARRAY_COUNT(stats),
                               .split_offsets = splits,
                               .split_count = ARRAY_COUNT(splits)};
}

static void make_fixture(void)
{
    if (fixture.metadata)
        return;
    fixture.disk = disk_open();
    fixture.metadata = make_metadata();
    describe_files();
    roaring_bitmap_t *deleted = roaring_bitmap_of(3, 1, 5, 70);
    struct ledger_file files[] = {{fixture.files[0], deleted}, {fixture.files[1], NULL}};
    struct workbenches benches = WORKBENCHES_EMPTY;
    struct ledger_change change = {fixture.disk.store, workbench_borrow(&benches), files,
                                   .file_count = ARRAY_COUNT(files)};
    struct ledger *empty = ledger_new(), *ledger = NULL;
    struct object_list written = {0};
    struct snapshot snapshot;
    struct error err;
    fuzz_require_ok(
        ledger_commit(empty, &change, fixture.metadata, NULL, NOW_MS, &written, &ledger, &err) &&
            metadata_current_snapshot(fixture.metadata, &snapshot) &&
            manifest_list_read(change.store, snapshot.manifest_list, &fixture.manifests, &err),
        &err);
    fixture.list_path = store_name(snapshot.manifest_list);
    ledger_serialize(ledger, &fixture.ledger);
    disk_save(&fixture.disk, "/store", &fixture.saved);
    ledger_free(ledger);
    ledger_free(empty);
    object_list_free(&written);
    workbench_return(&benches, change.bench);
    workbenches_free(&benches);
    roaring_bitmap_free(deleted);
}

static struct bytes saved_contents(const char *path)
{
    size_t i = 0;
    while (strcmp(fixture.saved.items[i].path, path) != 0)
        i++;
    return buffer_bytes(&fixture.saved.items[i].contents);
}

/* ---- Avro containers ---- */

/* A value, encoded again, decodes and is skipped to its very end. */
static void check_value(const struct avro_reader *reader, const struct avro_value *value,
                        struct arena *arena)
{
    struct buffer encoded = {0};
    struct avro_value again;
    struct error err;
    size_t values_left = SIZE_MAX;
    avro_encode(reader->schema, value, &encoded);
    struct wire decoding = wire_make(buffer_bytes(&encoded)), skipping = decoding;
    fuzz_require_ok(avro_decode(reader->schema, &decoding, arena, &again, &err), &err);
    fuzz_require(avro_skip(reader->schema, &skipping, &values_left) == AVRO_SKIPPED);
    fuzz_require(decoding.left == 0 && skipping.left == 0);
    buffer_free(&encoded);
}

static bool run_avro_file(struct fuzz_input *input)
{
    enum { VALUES_MAX = 100 };
    struct avro_reader reader;
    struct error err;
    const struct avro_value *value = NULL;
    bool ok = avro_reader_init(&reader, fuzz_bytes(input), &err);
    for (int i = 0; i < VALUES_MAX && ok && (ok = avro_reader_next(&reader, &value, &err)) && value;
         i++)
        check_value(&reader, value, &reader.value_arena);
    avro_reader_free(&reader);
    return ok;
}

FUZZ_TARGET(avro_file, run_avro_file, NULL)

/* ---- Manifests ---- */

/* Number 0 is the manifest list. */
static const char *manifest_path(size_t number)
{
    number %= fixture.manifests.count + 1;
    return number ? store_name(fixture.manifests.items[number - 1].path) : fixture.list_path;
}

static const char *schema_of(const char *path, struct arena *arena)
{
    struct avro_reader reader;
    struct error err;
    fuzz_require_ok(avro_reader_init(&reader, saved_contents(path), &err), &err);
    struct bytes schema = avro_reader_property(&reader, "avro.schema");
    const char *copy = arena_copy(arena, schema.data, schema.size);
    avro_reader_free(&reader);
    return copy;
}

static void replace_manifest(struct disk *disk, struct fuzz_input *input)
{
    struct wire wire = wire_make(fuzz_bytes(input));
    const char *path = manifest_path(wire_u8(&wire));
    const char *schema = fuzz_text(input);
    struct avro_writer writer;
    avro_writer_init(&writer, &(struct avro_header){
                                  .schema = *schema ? schema : schema_of(path, &input->arena)});
    for (int count = wire_u8(&wire) % 4; count > 0; count--)
        avro_writer_next(&writer);
    buffer_append(&writer.block, wire.next, wire.left);
    avro_writer_flush(&writer);
    disk_write(disk, path, buffer_bytes(&writer.out));
    avro_writer_free(&writer);
}

static bool visit_entry(void *spec, const struct manifest_entry *entry, struct error *err)
{
    (void)err;
    struct buffer path = {0};
    partition_key_path(spec, entry->file.partition, &path);
    buffer_free(&path);
    fuzz_touch(data_file_target(&entry->file));
    for (size_t i = 0; i < entry->file.stats_count; i++) {
        const struct column_stats *stats = &entry->file.stats[i];
        const struct field *field =
            schema_find_id(metadata_schema(fixture.metadata), stats->field_id);
        struct value bound;
        if (field && !type_is_nested(field->type) && stats->lower.data)
            value_deserialize(field->type, stats->lower, &bound);
    }
    return true;
}

static bool read_manifests(struct store *store, struct error *err)
{
    struct manifest_list list = {0};
    struct stats_choice choice = {(int32_t[]){3}, 1};
    bool ok = manifest_list_read(store, fixture.list_path, &list, err);
    for (size_t i = 0; ok && i < list.count; i++) {
        struct partition_spec spec;
        ok = metadata_find_spec(fixture.metadata, list.items[i].spec_id, &spec, err) &&
             manifest_skim(store, &list.items[i], &spec, &choice, visit_entry, &spec, err) &&
             manifest_each(store, &list.items[i], &spec, visit_entry, &spec, err);
    }
    manifest_list_free(&list);
    return ok;
}

/* Removes a file, so that the entries are written again. */
static bool commit_on_top(struct store *store, struct error *err)
{
    const struct data_file *file = &fixture.files[1];
    struct metadata *metadata = metadata_copy(fixture.metadata);
    struct removal removal = {MANIFEST_DATA, file->spec_id, .sequence_number = 1, file->path};
    struct append append = {file, 1, .now_ms = NOW_MS, .removals = &removal, .removal_count = 1};
    struct object_list written = {0};
    bool ok = append_commit(metadata, store, &append, &written, err);
    object_list_free(&written);
    metadata_free(metadata);
    return ok;
}

/* One byte picks a file of the table, and the next counts the values that follow. A second part may
 * give their schema. The table is then read, scanned for its index and committed to. */
static bool run_manifest(struct fuzz_input *input)
{
    make_fixture();
    struct disk disk = disk_open();
    struct ledger *ledger = NULL;
    struct error err;
    disk_restore(&disk, &fixture.saved);
    replace_manifest(&disk, input);
    bool ok = read_manifests(disk.store, &err);
    if (ok) {
        ok = ledger_scan(fixture.metadata, disk.store, &ledger, &err);
        ok &= commit_on_top(disk.store, &err);
    }
    ledger_free(ledger);
    disk_close(&disk);
    return ok;
}

static void sow_manifests(struct fuzz_seeds *seeds)
{
    make_fixture();
    for (size_t number = 0; number <= fixture.manifests.count; number++) {
        struct avro_reader reader;
        struct buffer values = {0};
        struct error err;
        const struct avro_value *value;
        buffer_append(&values, (uint8_t[]){(uint8_t)number, 0}, 2);
        fuzz_require_ok(avro_reader_init(&reader, saved_contents(manifest_path(number)), &err),
                        &err);
        for (; avro_reader_next(&reader, &value, &err) && value; values.data[1]++)
            avro_encode(reader.schema, value, &values);
        seeds_finish(seeds, buffer_bytes(&values));
        seeds_add_part(seeds, buffer_bytes(&values));
        seeds_finish(seeds, avro_reader_property(&reader, "avro.schema"));
        avro_reader_free(&reader);
        buffer_free(&values);
    }
}

FUZZ_TARGET(manifest, run_manifest, sow_manifests)

/* ---- Deleted positions ---- */

/* CRoaring is not instrumented, so this looks for what would lead it astray: positions out of
 * order, or another count than the bitmap states. */
static void check_bitmap(const roaring_bitmap_t *bitmap)
{
    roaring_uint32_iterator_t at;
    uint64_t count = 0;
    int64_t last = -1;
    for (roaring_init_iterator(bitmap, &at); at.has_value; roaring_advance_uint32_iterator(&at)) {
        fuzz_require(at.current_value > last);
        last = at.current_value;
        count++;
    }
    fuzz_require(count == roaring_bitmap_get_cardinality(bitmap));
    fuzz_require(count == 0 || roaring_bitmap_maximum(bitmap) == last);
}

/* A vector, whose size is made true, and its count of positions in decimal. */
static bool run_puffin(struct fuzz_input *input)
{
    struct puffin_reader reader = {mem_strdup(INPUT_PATH), fuzz_buffer(input)};
    struct data_file vector = {.path = INPUT_PATH,
                               .content_size_bytes = (int64_t)reader.file.size,
                               .record_count = strtol(fuzz_text(input), NULL, 10) % (1 << 20)};
    if (reader.file.size >= 8)
        store_be32(reader.file.data, (uint32_t)reader.file.size - 8);
    roaring_bitmap_t *positions = NULL;
    struct error err;
    bool ok = puffin_read_vector(&reader, NULL, &vector, &positions, &err);
    if (ok) {
        check_bitmap(positions);
        roaring_bitmap_free(positions);
    }
    puffin_reader_free(&reader);
    return ok;
}

static void sow_puffin(struct fuzz_seeds *seeds)
{
    /* Arrays; then runs as well; then a bitset too. */
    static const uint32_t ranges[][3] = {{0, 300000, 30000}, {70000, 70100, 1}, {0, 9000, 2}};
    roaring_bitmap_t *positions = roaring_bitmap_create();
    for (size_t i = 0; i < ARRAY_COUNT(ranges); i++) {
        for (uint32_t at = ranges[i][0]; at < ranges[i][1]; at += ranges[i][2])
            roaring_bitmap_add(positions, at);
        roaring_bitmap_run_optimize(positions);
        struct puffin_writer writer = {0};
        struct buffer file = {0};
        struct puffin_span span = puffin_add_vector(&writer, "f", positions, &file);
        seeds_add_part(seeds, bytes_make(file.data + span.offset, (size_t)span.size_bytes));
        file.size = 0;
        buffer_integer(&file, (int64_t)roaring_bitmap_get_cardinality(positions));
        seeds_finish(seeds, buffer_bytes(&file));
        puffin_writer_free(&writer);
        buffer_free(&file);
    }
    roaring_bitmap_free(positions);
}

FUZZ_TARGET(puffin, run_puffin, sow_puffin)

static bool run_ledger(struct fuzz_input *input)
{
    make_fixture();
    struct ledger *ledger = NULL;
    struct error err;
    TRY(ledger_load(fuzz_bytes(input), fixture.metadata, fixture.disk.store, &ledger, &err));
    uint32_t number = 0;
    ledger_find_files(ledger, &fixture.files[0].path, 1, &number);
    roaring_bitmap_t *deleted = ledger_deleted(ledger, number);
    check_bitmap(deleted);
    roaring_bitmap_free(deleted);
    ledger_free(ledger);
    return true;
}

static void sow_ledger(struct fuzz_seeds *seeds)
{
    make_fixture();
    seeds_finish(seeds, buffer_bytes(&fixture.ledger));
}

FUZZ_TARGET(ledger, run_ledger, sow_ledger)

/* ---- Rewrites ---- */

/* Its map leads each row that it keeps to a row of the outputs. */
static bool run_rewrite(struct fuzz_input *input)
{
    make_fixture();
    struct disk disk = disk_open();
    struct stored_rewrite rewrite = {0};
    struct error err;
    disk_write(&disk, INPUT_PATH, fuzz_bytes(input));
    bool ok = rewrite_load(disk.store, "file://" INPUT_PATH, fixture.metadata, &rewrite, &err);
    bool has_map = ok && rewrite.map.kind != MAP_NONE;
    for (uint64_t row = 0; has_map && row < rewrite.input_starts[rewrite.input_count]; row++) {
        uint32_t moved;
        fuzz_require(!rewrite_map_find(&rewrite.map, row, &moved) ||
                     moved < rewrite.output_starts[rewrite.output_count]);
    }
    rewrite_free(&rewrite);
    disk_close(&disk);
    return ok;
}

static void sow_rewrites(struct fuzz_seeds *seeds)
{
    make_fixture();
    static const uint32_t origins[] = {2, 0, 1};
    for (enum rewrite_map_kind kind = MAP_NONE; kind <= MAP_REORDERS; kind++) {
        struct rewrite_input source = {.path = fixture.files[0].path, .row_count = 3};
        struct rewrite_output output = {fixture.files[1], kind == MAP_REORDERS ? origins : NULL};
        output.file.record_count = 3;
        struct rewrite rewrite = {fixture.metadata,
                                  kind != MAP_NONE,
                                  &source,
                                  1,
                                  &output,
                                  1,
                                  (const char *[]){FOLDER "/d"},
                                  1};
        struct buffer object = {0};
        struct error err;
        char *uri = NULL;
        fuzz_require_ok(rewrite_store(&rewrite, fixture.disk.store, &uri, &err) &&
                            store_get(fixture.disk.store, uri, SIZE_MAX, &object, &err),
                        &err);
        seeds_finish(seeds, buffer_bytes(&object));
        buffer_free(&object);
        free(uri);
    }
}

FUZZ_TARGET(rewrite, run_rewrite, sow_rewrites)

/* ---- Tombstones, and the packed rows in them ---- */

static bool visit_tombstone(void *context, uint32_t until_s, struct bytes row, struct error *err)
{
    (void)context, (void)until_s, (void)err;
    const struct schema *schema = metadata_schema(fixture.metadata);
    struct speller *speller = speller_new(schema);
    struct buffer text = {0};
    struct rows rows;
    rows_init(&rows, schema);
    packed_read(row, &rows);
    packed_same(schema, row, row);
    speller_row(speller, row, &text);
    rows_free(&rows);
    buffer_free(&text);
    speller_free(speller);
    return true;
}

static bool run_tombstones(struct fuzz_input *input)
{
    make_fixture();
    struct disk disk = disk_open();
    struct error err;
    disk_write(&disk, INPUT_PATH, fuzz_bytes(input));
    bool ok = tombstones_read_file(disk.store, INPUT_PATH, 1, visit_tombstone, NULL, &err);
    disk_close(&disk);
    return ok;
}

static void sow_tombstones(struct fuzz_seeds *seeds)
{
    make_fixture();
    struct field **columns = metadata_schema(fixture.metadata)->root.children;
    struct value values[] = {
        {.integer = 7}, {.integer = 1}, {.bytes = bytes_of("a")}, {.unscaled = 150}, {.real = 0.5}};
    struct tombstones tombstones = {0};
    struct buffer row = {0}, file = {0};
    struct error err;
    for (size_t i = 0; i < ARRAY_COUNT(values); i++)
        packed_write_value(columns[i], values[i], &row);
    buffer_append(&row, "\6\22\0\0210123456789abcdef", 20);
    tombstones_add(&tombstones, 1000, buffer_bytes(&row));
    fuzz_require_ok(tombstones_flush(&tombstones, fixture.disk.store, &err), &err);
    size_t size = upload_size(tombstones.upload);
    fuzz_require_ok(upload_read(tombstones.upload, 0, buffer_extend(&file, size), size, &err),
                    &err);
    seeds_finish(seeds, buffer_bytes(&file));
    tombstones_free(&tombstones);
    buffer_free(&row);
    buffer_free(&file);
}

FUZZ_TARGET(tombstones, run_tombstones, sow_tombstones)

/* ---- Parquet files ---- */

static bool read_parquet(void *context, uint64_t offset, size_t size, struct buffer *out,
                         struct error *err)
{
    const struct bytes *file = context;
    (void)err;
    fuzz_require(offset <= file->size && size <= file->size - offset);
    buffer_append(out, file->data + offset, size);
    return true;
}

/* The pages and the footer, which `tarn verify` checks and the cache finds its chunks in. */
static bool run_parquet(struct fuzz_input *input)
{
    struct buffer file = fuzz_buffer(input);
    struct bytes footer = fuzz_bytes(input);
    buffer_append(&file, footer.data, footer.size);
    store_le32(buffer_extend(&file, 4), (uint32_t)footer.size);
    buffer_text(&file, PARQUET_MAGIC);
    struct parquet_chunk *chunks = NULL;
    size_t count = parquet_find_chunks(footer, file.size, &chunks);
    for (size_t i = 0; i < count; i++)
        fuzz_require(chunks[i].offset <= file.size &&
                     chunks[i].size <= file.size - chunks[i].offset);
    struct bytes whole = buffer_bytes(&file);
    struct error err;
    int64_t row_count;
    bool ok =
        parquet_check(&(struct parquet_input){file.size, read_parquet, &whole}, &row_count, &err);
    free(chunks);
    buffer_free(&file);
    return ok && count > 0;
}

static void sow_parquet(struct fuzz_seeds *seeds)
{
    make_fixture();
    const struct schema *schema = metadata_schema(fixture.metadata);
    struct parquet_encoder *encoder = parquet_encoder_new();
    struct parquet_placement placement = {.offset = PARQUET_MAGIC_BYTES};
    struct buffer file = {0};
    struct rows rows;
    struct error err;
    rows_init(&rows, schema);
    column_put_i64(&rows.root.children[0], 0, 7);
    rows.count = 1;
    buffer_text(&file, PARQUET_MAGIC);
    fuzz_require_ok(parquet_encode(encoder, &(struct parquet_options){0}, &rows, 0, 1,
                                   parquet_buffer_sink(&file), &placement.group, &err),
                    &err);
    seeds_add_part(seeds, buffer_bytes(&file));
    parquet_footer(schema, &placement, 1, &file);
    uint32_t size = parquet_footer_size(buffer_bytes(&file));
    seeds_finish(seeds, bytes_make(file.data + file.size - PARQUET_END_BYTES - size, size));
    parquet_group_release(placement.group);
    parquet_encoder_free(encoder);
    rows_free(&rows);
    buffer_free(&file);
}

FUZZ_TARGET(parquet, run_parquet, sow_parquet)
