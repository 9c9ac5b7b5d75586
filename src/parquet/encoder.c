/* Writes a row group: a chunk of pages for each primitive column, and then any Bloom filters. */
#include <assert.h>
#include <isa-l/crc.h>
#include <stdlib.h>
#include <sys/param.h>

#include "parquet/bloom.h"
#include "parquet/bounds.h"
#include "parquet/codec.h"
#include "parquet/dictionary.h"
#include "parquet/group.h"
#include "parquet/levels.h"
#include "parquet/rle.h"
#include "parquet/thrift.h"

enum {
    PAGE_BYTES_MIN = 64,
    /* Larger pages leave the cache and swell every scratch buffer, to save under 1% in size. */
    PAGE_BYTES_MAX = 256 << 10,
    DICTIONARY_BYTES_DEFAULT = 1 << 20,
    DICTIONARY_BYTES_MAX = 8 << 20,
    /* Pages that wait for their dictionary, which must come before them. */
    WAITING_BYTES_MAX = 1 << 20,
    PIECE_BYTES_MIN = 64 << 10,
    PIECE_BYTES_MAX = 256 << 10,
    /* One huge row must not leave huge scratch buffers behind. */
    SCRATCH_KEPT_BYTES_MAX = 2 << 20,
    /* Longer than a manifest's, since URLs and paths differ only after a long shared start. */
    CHUNK_BOUND_LENGTH = 64,
    INDEXED_PAGE_ROWS_MAX = 20000,
    BLOOM_BYTES_DEFAULT = 1 << 20,
    BLOOM_ROWS_AT_ONCE = 4096,
};

struct parquet_encoder {
    struct compressor compressor;
    struct dictionary dictionary;
    struct levels levels;
    struct bounds bounds;
    struct bounds page_bounds;
    struct bloom bloom;
    struct buffer dense;   /* a page's values, without nulls */
    struct buffer indexes; /* a page's values, as the dictionary's indexes */
    struct buffer page;    /* before compression */
    struct buffer waiting; /* whole pages, until their dictionary is written */
    struct buffer ready;   /* whole pages, for the sink */
    struct buffer packed;  /* the group's chunks so far */
    struct buffer notes;   /* the chunk's pages so far, for a page index */
};

/* One call of parquet_encode. */
struct job {
    struct parquet_encoder *encoder;
    struct parquet_options options;
    struct parquet_sink sink;
    struct slots rows;
    const struct parquet_run *runs; /* of the next column, or NULL */
    size_t run_count;
    uint64_t size_bytes;
    struct path path;
    struct chunk chunk;
};

struct parquet_encoder *parquet_encoder_new(void)
{
    return mem_zalloc(1, sizeof(struct parquet_encoder));
}

static void free_scratch_above(struct parquet_encoder *encoder, size_t capacity_max)
{
    struct buffer *buffers[] = {&encoder->compressor.output,
                                &encoder->dictionary.data,
                                &encoder->levels.repetition,
                                &encoder->levels.definition,
                                &encoder->bounds.lower.bytes,
                                &encoder->bounds.upper.bytes,
                                &encoder->page_bounds.lower.bytes,
                                &encoder->page_bounds.upper.bytes,
                                &encoder->bloom.bits,
                                &encoder->notes,
                                &encoder->dense,
                                &encoder->indexes,
                                &encoder->page,
                                &encoder->waiting,
                                &encoder->ready,
                                &encoder->packed};
    for (size_t i = 0; i < ARRAY_COUNT(buffers); i++)
        if (buffers[i]->capacity > capacity_max)
            buffer_free(buffers[i]);
}

void parquet_encoder_free(struct parquet_encoder *encoder)
{
    if (!encoder)
        return;
    free_scratch_above(encoder, 0);
    compressor_free(&encoder->compressor);
    dictionary_free(&encoder->dictionary);
    free(encoder);
}

static bool append_piece(void *buffer, struct bytes piece, struct error *err)
{
    (void)err;
    buffer_append(buffer, piece.data, piece.size);
    return true;
}

struct parquet_sink parquet_buffer_sink(struct buffer *buffer)
{
    return (struct parquet_sink){append_piece, buffer};
}

/* Gives the sink all that is ready, if that is at least `size_min` bytes. */
static bool drain(struct job *job, size_t size_min, struct error *err)
{
    struct buffer *ready = &job->encoder->ready;
    if (ready->size < size_min)
        return true;
    for (size_t at = 0; at < ready->size; at += PIECE_BYTES_MAX) {
        struct bytes piece = bytes_make(ready->data + at, MIN(ready->size - at, PIECE_BYTES_MAX));
        TRY(job->sink.write(job->sink.context, piece, err));
    }
    ready->size = 0;
    return true;
}

/* Compresses the encoder's `page`, and appends it to `out` after its PageHeader. */
static void finish_page(struct job *job, enum page_content content, size_t count,
                        struct buffer *out)
{
    enum page_type type = content == CONTENT_DICTIONARY ? PAGE_DICTIONARY : PAGE_DATA;
    enum encoding encoding = content == CONTENT_INDEXES ? ENCODING_RLE_DICTIONARY : ENCODING_PLAIN;
    struct bytes page = buffer_bytes(&job->encoder->page);
    struct bytes stored = compressor_run(&job->encoder->compressor, content, page);
    size_t start = out->size;
    struct thrift header = thrift_begin(out);
    thrift_i32(&header, 1, type);
    thrift_i32(&header, 2, (int64_t)page.size);
    thrift_i32(&header, 3, (int64_t)stored.size);
    thrift_i32(&header, 4, (int32_t)crc32_gzip_refl(0, stored.data, stored.size));
    struct thrift detail = thrift_struct(&header, type == PAGE_DATA ? 5 : 7);
    thrift_i32(&detail, 1, (int64_t)count);
    thrift_i32(&detail, 2, encoding);
    if (type == PAGE_DATA) {
        thrift_i32(&detail, 3, ENCODING_RLE); /* of definition levels */
        thrift_i32(&detail, 4, ENCODING_RLE); /* of repetition levels */
    }
    thrift_end(&detail);
    thrift_end(&header);
    job->chunk.uncompressed_bytes += out->size - start + page.size;
    buffer_append(out, stored.data, stored.size);
    job->chunk.size_bytes += out->size - start;
}

static struct values take_values(struct job *job, struct slots rows)
{
    return values_take(path_leaf(&job->path), path_slots(&job->path, rows), &job->encoder->dense);
}

/* Starts the encoder's `page` with the levels of `rows`, and returns how many there are. */
static size_t start_data_page(struct job *job, struct slots rows, const struct values *values)
{
    struct parquet_encoder *encoder = job->encoder;
    encoder->page.size = 0;
    size_t count = levels_encode(&encoder->levels, &job->path, rows, &encoder->page);
    job->chunk.value_count += count;
    job->chunk.null_count += count - values->count;
    return count;
}

static void add_bounds(struct job *job, const struct values *values)
{
    bounds_add_values(&job->encoder->bounds, path_leaf(&job->path)->field->type, values);
}

static struct slots next_page_rows(const struct job *job, struct slots rows,
                                   struct page_limit limit)
{
    if (job->options.page_index && rows.end - rows.first > INDEXED_PAGE_ROWS_MAX)
        rows.end = rows.first + INDEXED_PAGE_ROWS_MAX;
    return path_page_rows(&job->path, rows, limit);
}

static size_t bound_length(const struct job *job)
{
    return job->options.whole_bounds ? SIZE_MAX : CHUNK_BOUND_LENGTH;
}

/* For a page index. Also widens the chunk's bounds, as add_bounds would. */
static void note_page(struct job *job, const struct values *values, struct page_note page)
{
    struct type type = path_leaf(&job->path)->field->type;
    struct bounds *bounds = &job->encoder->page_bounds;
    bounds_reset(bounds);
    bounds_add_values(bounds, type, values);
    job->encoder->bounds.nan_count += bounds->nan_count;
    if (bounds->lower.known) {
        bounds_add_serialized(&job->encoder->bounds, type, bound_bytes(&bounds->lower));
        bounds_add_serialized(&job->encoder->bounds, type, bound_bytes(&bounds->upper));
    }
    bound_cut_lower(&bounds->lower, type, bound_length(job));
    bound_cut_upper(&bounds->upper, type, bound_length(job));
    page.has_values = values->count > 0;
    if (bounds->nan_count == 0) {
        page.lower = bound_bytes(&bounds->lower);
        page.upper = bound_bytes(&bounds->upper);
    }
    page_pack(&page, &job->encoder->notes);
}

/* A dictionary has all that bounds need, but not how often NaN occurs. */
static bool may_hold_nan(struct physical physical)
{
    return physical.id == PHYSICAL_FLOAT || physical.id == PHYSICAL_DOUBLE;
}

/* Ends the page of `rows`, which has `count` levels. */
static void finish_data_page(struct job *job, enum page_content content, struct slots rows,
                             const struct values *values, size_t count)
{
    bool is_plain = content == CONTENT_VALUES;
    struct buffer *out = is_plain ? &job->encoder->ready : &job->encoder->waiting;
    size_t start = out->size;
    finish_page(job, content, count, out);
    ++*(is_plain ? &job->chunk.plain_pages : &job->chunk.indexed_pages);
    if (job->options.page_index)
        note_page(job, values,
                  (struct page_note){.size_bytes = out->size - start,
                                     .row_count = rows.end - rows.first,
                                     .null_count = count - values->count});
    else if (is_plain || may_hold_nan(values->physical))
        add_bounds(job, values);
}

static bool write_plain_pages(struct job *job, struct physical physical, struct slots rows,
                              struct error *err)
{
    struct page_limit limit = {job->options.page_bytes, physical.width ? physical.width : 4,
                               physical.id == PHYSICAL_BYTE_ARRAY};
    while (rows.first < rows.end) {
        struct slots page_rows = next_page_rows(job, rows, limit);
        struct values values = take_values(job, page_rows);
        size_t count = start_data_page(job, page_rows, &values);
        values_encode_plain(&values, &job->encoder->page);
        finish_data_page(job, CONTENT_VALUES, page_rows, &values, count);
        TRY(drain(job, PIECE_BYTES_MIN, err));
        rows.first = page_rows.end;
    }
    return true;
}

/* False, with nothing written, if the dictionary does not take the values. */
static bool write_indexed_page(struct job *job, struct slots rows)
{
    struct parquet_encoder *encoder = job->encoder;
    struct values values = take_values(job, rows);
    uint16_t *indexes =
        (uint16_t *)buffer_reserve(&encoder->indexes, values.count * sizeof *indexes);
    TRY(dictionary_encode(&encoder->dictionary, &values, indexes));
    size_t count = start_data_page(job, rows, &values);
    unsigned width = rle_width((uint32_t)MAX(encoder->dictionary.count, 1) - 1);
    buffer_byte(&encoder->page, (uint8_t)width);
    rle_encode(indexes, values.count, width, &encoder->page);
    finish_data_page(job, CONTENT_INDEXES, rows, &values, count);
    return true;
}

static void write_dictionary_page(struct job *job)
{
    struct parquet_encoder *encoder = job->encoder;
    struct values entries = dictionary_entries(&encoder->dictionary);
    if (!may_hold_nan(entries.physical))
        add_bounds(job, &entries);
    encoder->page.size = 0;
    values_encode_plain(&entries, &encoder->page);
    size_t start = encoder->ready.size;
    finish_page(job, CONTENT_DICTIONARY, entries.count, &encoder->ready);
    job->chunk.dictionary_bytes = encoder->ready.size - start;
}

/* Writes rows with a dictionary for as long as that pays, and returns the rest. */
static struct slots write_with_dictionary(struct job *job, struct physical physical)
{
    struct parquet_encoder *encoder = job->encoder;
    struct slots rows = job->rows;
    size_t total = values_count(path_leaf(&job->path), path_slots(&job->path, rows));
    if (total < 2 || !dictionary_suits(physical))
        return rows;
    dictionary_start(&encoder->dictionary, physical, total, job->options.dictionary_bytes);
    encoder->waiting.size = 0;
    struct page_limit limit = {.bytes = job->options.page_bytes, .slot_bytes = sizeof(uint16_t)};
    while (rows.first < rows.end && encoder->waiting.size < WAITING_BYTES_MAX) {
        struct slots page_rows = next_page_rows(job, rows, limit);
        if (!write_indexed_page(job, page_rows))
            break;
        rows.first = page_rows.end;
    }
    if (encoder->dictionary.count == 0) { /* Any pages so far hold only nulls. */
        job->chunk = (struct chunk){0};
        encoder->notes.size = 0;
        return job->rows;
    }
    write_dictionary_page(job);
    buffer_append(&encoder->ready, encoder->waiting.data, encoder->waiting.size);
    return rows;
}

static void write_runs(struct job *job, struct type type)
{
    struct parquet_encoder *encoder = job->encoder;
    struct buffer *page = &encoder->page;
    page->size = 0;
    for (const struct parquet_run *run = job->runs; run < job->runs + job->run_count; run++) {
        store_le32(buffer_extend(page, 4), (uint32_t)run->value.size);
        buffer_append(page, run->value.data, run->value.size);
        bounds_add_serialized(&encoder->bounds, type, run->value);
    }
    finish_page(job, CONTENT_DICTIONARY, job->run_count, &encoder->ready);
    job->chunk.dictionary_bytes = job->chunk.size_bytes;

    unsigned width = rle_width((uint32_t)job->run_count - 1);
    page->size = 0;
    buffer_byte(page, (uint8_t)width);
    for (size_t i = 0; i < job->run_count; i++) {
        rle_encode_run((uint16_t)i, job->runs[i].count, width, page);
        job->chunk.value_count += job->runs[i].count;
    }
    assert(job->chunk.value_count == job->rows.end);
    finish_page(job, CONTENT_INDEXES, job->rows.end, &encoder->ready);
    job->chunk.indexed_pages = 1;
    job->runs = NULL;
}

static void finish_chunk(struct job *job, const struct field *field)
{
    struct bounds *bounds = &job->encoder->bounds;
    struct chunk *chunk = &job->chunk;
    size_t length = bound_length(job);
    chunk->field_id = field->id;
    chunk->nan_count = bounds->nan_count;
    chunk->lower_is_exact = bound_cut_lower(&bounds->lower, field->type, length);
    chunk->upper_is_exact = bound_cut_upper(&bounds->upper, field->type, length);
    chunk->lower = bound_bytes(&bounds->lower);
    chunk->upper = bound_bytes(&bounds->upper);
    chunk->pages = buffer_bytes(&job->encoder->notes);
    chunk_pack(chunk, &job->encoder->packed);
    job->size_bytes += chunk->size_bytes;
}

static bool write_chunk(struct job *job, const struct field *field, struct error *err)
{
    struct physical physical = physical_of(field->type);
    job->chunk = (struct chunk){0};
    job->encoder->notes.size = 0;
    bounds_reset(&job->encoder->bounds);
    compressor_start(&job->encoder->compressor, job->options.codec, job->options.level);
    if (job->runs)
        write_runs(job, field->type);
    else
        TRY(write_plain_pages(job, physical, write_with_dictionary(job, physical), err));
    finish_chunk(job, field);
    return drain(job, PIECE_BYTES_MIN, err);
}

static bool write_filter(struct job *job, const struct field *field, struct error *err)
{
    struct parquet_encoder *encoder = job->encoder;
    double rate = job->options.bloom_rate(job->options.bloom_context, field);
    size_t count = rate > 0 && field->type.id != TYPE_BOOLEAN
                       ? values_count(path_leaf(&job->path), path_slots(&job->path, job->rows))
                       : 0;
    size_t start = encoder->ready.size;
    if (count > 0) {
        bloom_start(&encoder->bloom, count, MIN(rate, 1), job->options.bloom_bytes);
        for (struct slots rows = job->rows; rows.first < job->rows.end; rows.first = rows.end) {
            rows.end = rows.first + MIN(job->rows.end - rows.first, BLOOM_ROWS_AT_ONCE);
            struct values values = take_values(job, rows);
            bloom_add(&encoder->bloom, &values);
        }
        bloom_finish(&encoder->bloom, &encoder->ready);
    }
    buffer_varint(&encoder->packed, encoder->ready.size - start);
    job->size_bytes += encoder->ready.size - start;
    return drain(job, PIECE_BYTES_MIN, err);
}

typedef bool leaf_writer(struct job *job, const struct field *field, struct error *err);

static bool write_children(struct job *job, const struct column *parent, size_t depth,
                           leaf_writer *write_leaf, struct error *err)
{
    assert(parent->field->child_count > 0 && depth < PATH_DEPTH_MAX);
    for (size_t i = 0; i < parent->field->child_count; i++) {
        const struct column *column = &parent->children[i];
        job->path.columns[depth] = column;
        job->path.depth = depth + 1;
        TRY(type_is_nested(column->field->type)
                ? write_children(job, column, depth + 1, write_leaf, err)
                : write_leaf(job, column->field, err));
    }
    return true;
}

static struct parquet_options settle_options(struct parquet_options options)
{
    if (options.level == 0)
        options.level = 1;
    if (options.page_bytes == 0)
        options.page_bytes = PAGE_BYTES_MAX;
    if (options.dictionary_bytes == 0)
        options.dictionary_bytes = DICTIONARY_BYTES_DEFAULT;
    if (options.bloom_bytes == 0)
        options.bloom_bytes = BLOOM_BYTES_DEFAULT;
    options.page_bytes = MAX(PAGE_BYTES_MIN, MIN(options.page_bytes, PAGE_BYTES_MAX));
    options.dictionary_bytes = MIN(options.dictionary_bytes, DICTIONARY_BYTES_MAX);
    return options;
}

static bool run_job(struct job *job, const struct rows *rows, struct parquet_group **out,
                    struct error *err)
{
    struct parquet_encoder *encoder = job->encoder;
    job->options = settle_options(job->options);
    encoder->ready.size = 0;
    encoder->packed.size = 0;
    bool ok = write_children(job, &rows->root, 0, write_chunk, err);
    size_t chunk_bytes = encoder->packed.size;
    ok = ok &&
         (!job->options.bloom_rate || write_children(job, &rows->root, 0, write_filter, err)) &&
         drain(job, 1, err);
    if (ok)
        *out = group_new(&job->options, job->rows.end - job->rows.first, job->size_bytes,
                         buffer_bytes(&encoder->packed), encoder->packed.size - chunk_bytes);
    free_scratch_above(encoder, SCRATCH_KEPT_BYTES_MAX);
    return ok;
}

bool parquet_encode(struct parquet_encoder *encoder, const struct parquet_options *options,
                    const struct rows *rows, uint32_t first, uint32_t count,
                    struct parquet_sink sink, struct parquet_group **out, struct error *err)
{
    assert(count > 0 && first <= rows->count && count <= rows->count - first);
    struct job job = {
        .encoder = encoder, .options = *options, .sink = sink, .rows = {first, first + count}};
    return run_job(&job, rows, out, err);
}

bool parquet_encode_runs(struct parquet_encoder *encoder, const struct parquet_options *options,
                         const struct rows *rows, const struct parquet_run *runs, size_t run_count,
                         struct parquet_sink sink, struct parquet_group **out, struct error *err)
{
    assert(run_count > 0 && run_count <= PARQUET_RUNS_MAX && !options->page_index &&
           !options->bloom_rate);
    struct job job = {.encoder = encoder,
                      .options = *options,
                      .sink = sink,
                      .rows = {0, rows->count},
                      .runs = runs,
                      .run_count = run_count};
    return run_job(&job, rows, out, err);
}
