#include "index/run_writer.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "index/residency.h"

enum { ROW_BUFFER_BYTES = 1 << 20, GUIDE_BYTES_MAX = SLICE_LINES * LINE_BYTES };

void run_writer_start(struct run_writer *writer, struct home *home, uint64_t count,
                      uint64_t row_bytes)
{
    struct index_run *run = run_new(part_new(home), count);
    ARRAY_PUSH(run->rows, run->row_part_count)->part = part_new(home);
    size_t entry_bytes = (count < SLICE_ENTRIES ? count : SLICE_ENTRIES) * ENTRY_BYTES;
    size_t table_bytes = (count / SLICE_ENTRIES + 1) * DIGEST_BYTES + CHECKSUM_BYTES;
    *writer = (struct run_writer){
        .run = run,
        .slice = mem_aligned(IO_BLOCK_BYTES,
                             round_to_blocks(GUIDE_BYTES_MAX + entry_bytes + table_bytes)),
        .rows_capacity =
            row_bytes < ROW_BUFFER_BYTES ? round_to_blocks(row_bytes + 1) : ROW_BUFFER_BYTES,
    };
    writer->entries = writer->slice + GUIDE_BYTES_MAX;
    writer->rows = mem_aligned(IO_BLOCK_BYTES, writer->rows_capacity);
}

void run_writer_free(struct run_writer *writer)
{
    run_release(writer->run);
    free(writer->slice);
    free(writer->rows);
}

static bool write_rows(struct run_writer *writer, size_t size, bool is_last, struct error *err)
{
    struct part *part = writer->run->rows[OWN_ROW_PART].part;
    if (size == 0)
        return true;
    if ((part->size + writer->rows_size) >> LOCATOR_OFFSET_BITS)
        return error_set(err, ERROR_LIMIT, "an index file would pass 2 TiB");
    TRY(part_append(part, part->home->rows_are_hot ? PART_CACHED : PART_DIRECT, writer->rows, size,
                    is_last, err));
    writer->rows_size -= size;
    memmove(writer->rows, writer->rows + size, writer->rows_size);
    return true;
}

bool run_writer_flush_rows(struct run_writer *writer, size_t span, struct error *err)
{
    TRY(write_rows(writer, writer->rows_size / IO_BLOCK_BYTES * IO_BLOCK_BYTES, false, err));
    if (span > writer->rows_capacity - writer->rows_size) {
        writer->rows_capacity = round_to_blocks(writer->rows_size + span);
        uint8_t *larger = mem_aligned(IO_BLOCK_BYTES, writer->rows_capacity);
        memcpy(larger, writer->rows, writer->rows_size);
        free(writer->rows);
        writer->rows = larger;
    }
    return true;
}

/* Fills a line, but for its own checksum, from entry `first` on. Returns the entry after its last.
 */
static size_t fill_line(uint8_t *line, size_t number, const struct slice *slice,
                        const uint8_t *entries, size_t first)
{
    uint64_t filter[FILTER_WORDS] = {0};
    size_t end = first;
    for (; end < slice->count; end++) {
        struct digest key = digest_load(entries + end * ENTRY_BYTES);
        if (spread_bin(slice->lines, key.high) != number)
            break;
#pragma GCC unroll 6
        for (size_t i = 0; i < FILTER_WORDS; i++)
            filter[i] |= 1ULL << (key.low >> 6 * i & 63);
    }
#pragma GCC unroll 6
    for (size_t i = 0; i < FILTER_WORDS; i++)
        store_le64(line + LINE_FILTER_AT + 8 * i, filter[i]);
    struct bytes own = bytes_make(entries + first * ENTRY_BYTES, (end - first) * ENTRY_BYTES);
    store_le32(line + LINE_ENTRIES_CRC_AT, checksum_crc32c(0, own));
    store_le32(line + LINE_FIRST_AT, (uint32_t)first);
    store_le32(line + LINE_COUNT_AT, (uint32_t)(end - first));
    return end;
}

static size_t put_slice_table(const struct index_run *run, uint8_t *out)
{
    size_t size = run->slice_count * DIGEST_BYTES;
    for (size_t i = 0; i < run->slice_count; i++)
        digest_store(out + i * DIGEST_BYTES, run->slices[i].last);
    store_le32(out + size, checksum_crc32c((uint32_t)run->keys->id, bytes_make(out, size)));
    return size + CHECKSUM_BYTES;
}

static bool write_slice(struct run_writer *writer, bool is_last, struct error *err)
{
    struct index_run *run = writer->run;
    TRY(write_rows(writer, writer->rows_size, is_last, err));
    struct digest last = digest_load(writer->entries + (writer->count - 1) * ENTRY_BYTES);
    run_add_slice(run, run_next_slice(run, last, writer->count));
    for (size_t i = 0; i < writer->count; i++)
        file_set_add(&run->files, entry_place(writer->entries + i * ENTRY_BYTES).file);
    writer->count = 0;

    struct slice *slice = &run->slices[run->slice_count - 1];
    for (size_t i = 0, first = 0; i < slice_lines(slice); i++) {
        uint8_t *line = writer->slice + i * LINE_BYTES;
        first = fill_line(line, i, slice, writer->entries, first);
        store_le32(line, run_line_checksum(run, run->slice_count - 1, i, line));
    }
    uint8_t *entries = writer->slice + slice_bytes(slice, SECTION_GUIDE);
    uint8_t *end = entries + slice_bytes(slice, SECTION_ENTRIES);
    if (entries != writer->entries)
        memmove(entries, writer->entries, end - entries);
    if (is_last)
        end += put_slice_table(run, end);

    /* What stays in memory need not be in the page cache as well. */
    bool resident = residency_keep(run, slice, SECTION_GUIDE, writer->slice) &&
                    residency_keep(run, slice, SECTION_ENTRIES, entries);
    return part_append(run->keys, resident ? PART_DIRECT : PART_CACHED, writer->slice,
                       end - writer->slice, is_last, err);
}

bool run_writer_flush_slice(struct run_writer *writer, struct error *err)
{
    return write_slice(writer, false, err);
}

bool run_writer_finish(struct run_writer *writer, struct index_run **out, struct error *err)
{
    struct index_run *run = writer->run;
    *out = NULL;
    if (writer->count == 0)
        return true;
    TRY(write_slice(writer, true, err));
    for (size_t i = 0; i < run->row_part_count; i++) {
        if (run->rows[i].used_bytes == 0) {
            part_release(run->rows[i].part);
            run->rows[i].part = NULL;
        }
    }
    run->planned_count = run->count;
    writer->run = NULL;
    *out = run;
    return true;
}
