/* run_writer.h: makes a run from entries in order. The slices so far can be read at any time. */
#pragma once

#include "index/run.h"

/* The row part that takes the rows written here. Others may be added to the run after it. */
enum { OWN_ROW_PART = 0 };

struct run_writer {
    struct index_run *run;
    uint8_t *slice;   /* room for a guide, then `entries` */
    uint8_t *entries; /* of the slice being filled */
    size_t count;
    uint8_t *rows; /* not yet written */
    size_t rows_size, rows_capacity;
};

/* For at most `count` entries and about `row_bytes` of records. */
void run_writer_start(struct run_writer *writer, struct home *home, uint64_t count,
                      uint64_t row_bytes);
/* Gives the run, or NULL if it has no entry. */
bool run_writer_finish(struct run_writer *writer, struct index_run **out, struct error *err);
/* Always needed. Deletes a run that is not finished. */
void run_writer_free(struct run_writer *writer);

bool run_writer_flush_slice(struct run_writer *writer, struct error *err);
bool run_writer_flush_rows(struct run_writer *writer, size_t span, struct error *err);

/* Gives the next entry, to be filled in. */
static inline bool run_writer_entry(struct run_writer *writer, uint8_t **entry, struct error *err)
{
    if (UNLIKELY(writer->count == SLICE_ENTRIES))
        TRY(run_writer_flush_slice(writer, err));
    *entry = writer->entries + writer->count++ * ENTRY_BYTES;
    return true;
}

/* Gives that entry a record of `span` bytes, to be filled in. */
static inline bool run_writer_record(struct run_writer *writer, uint8_t *entry, size_t span,
                                     uint8_t **record, struct error *err)
{
    if (UNLIKELY(span > writer->rows_capacity - writer->rows_size))
        TRY(run_writer_flush_rows(writer, span, err));
    struct row_part *own = &writer->run->rows[OWN_ROW_PART];
    store_le64(entry + ENTRY_LOCATOR_AT,
               locator_make(OWN_ROW_PART, own->part->size + writer->rows_size, span));
    *record = writer->rows + writer->rows_size;
    writer->rows_size += span;
    own->used_bytes += span;
    return true;
}

/* Gives that entry a row that is not empty. */
static inline bool run_writer_row(struct run_writer *writer, uint8_t *entry, struct bytes row,
                                  struct error *err)
{
    if (UNLIKELY(row.size > ROW_BYTES_MAX))
        return error_set(err, ERROR_LIMIT, "a row has %zu bytes, and an index takes at most %d",
                         row.size, ROW_BYTES_MAX);
    size_t span = record_span(row.size);
    size_t size = RECORD_HEADER_BYTES + row.size;
    uint8_t *record = NULL;
    TRY(run_writer_record(writer, entry, span, &record, err));
    store_le32(record, checksum_crc32c((uint32_t)row.size, row));
    store_le32(record + CHECKSUM_BYTES, (uint32_t)row.size);
    memcpy(record + RECORD_HEADER_BYTES, row.data, row.size);
    if (span > size)
        memset(record + size, 0, span - size);
    return true;
}

/* Makes a run of at least one entry, in any order. */
bool run_from_entries(struct home *home, struct index_entry *entries, size_t count,
                      struct index_run **out, struct error *err);
