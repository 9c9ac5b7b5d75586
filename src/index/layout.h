/* layout.h: the bytes of a run, which are the same in memory and on disk. They belong to the format
 * version in version.c. Integers are unsigned and little-endian.
 *
 * A KEY PART holds entries in order of digest, cut into slices of SLICE_ENTRIES; only the last may
 * have fewer. Each slice is its guide, then its entries. After the last comes each slice's highest
 * digest (high, low), and a CRC-32C of those that starts from the low half of the part's id.
 *
 * ENTRY   offset  size  field
 *              0    16  digest: high, low
 *             16     8  place: file, position
 *             24     8  locator: 0 for an empty row, or from the top bit down
 *                         7 bits  which of the run's row parts
 *                        41 bits  the record's offset there
 *                        16 bits  its span: bytes, or with the top bit set, units of 4096
 *
 * A guide has one line for each LINE_ENTRIES entries, rounded up. The lines share out evenly the
 * values of `high` from the previous slice's highest (or 0) to this one's: see struct spread.
 *
 * LINE         0     4  CRC-32C of the rest, starting from the low half of the sum of the part's id
 *                       and the line's number in the run
 *              4     4  CRC-32C of its entries
 *              8     4  its first entry, counted in the slice
 *             12     4  its number of entries
 *             16    48  Bloom filter: word i of 6 has bit (low >> 6 * i) % 64 set for each entry
 *
 * A ROW PART holds records in order of digest, perhaps with gaps.
 *
 * RECORD       0     4  CRC-32C of the row, starting from N
 *              4     4  the row's size N
 *              8     N  the row, then zeros to fill the span */
#pragma once

#include "base/checksum.h"
#include "index/index.h"

enum {
    DIGEST_BYTES = 16,
    CHECKSUM_BYTES = 4,

    ENTRY_BYTES = 32,
    ENTRY_PLACE_AT = 16,
    ENTRY_LOCATOR_AT = 24,

    LINE_BYTES = 64,
    LINE_ENTRIES = 32,
    LINE_ENTRIES_CRC_AT = 4,
    LINE_FIRST_AT = 8,
    LINE_COUNT_AT = 12,
    LINE_FILTER_AT = 16,
    FILTER_WORDS = 6,

    SLICE_ENTRIES = 8192,
    SLICE_LINES = SLICE_ENTRIES / LINE_ENTRIES,
    SLICE_BYTES = SLICE_LINES * LINE_BYTES + SLICE_ENTRIES * ENTRY_BYTES,

    RECORD_HEADER_BYTES = 8,
    SPAN_IN_UNITS = 1 << 15,
    SPAN_UNIT_BYTES = 4096,
    ROW_BYTES_MAX = (SPAN_IN_UNITS - 1) * SPAN_UNIT_BYTES - RECORD_HEADER_BYTES,
    LOCATOR_OFFSET_SHIFT = 16,
    LOCATOR_OFFSET_BITS = 41,
    LOCATOR_PART_SHIFT = 57,
    LOCATOR_PARTS = 128,
};
_Static_assert(SLICE_BYTES % IO_BLOCK_BYTES == 0, "full slices need no padding");

static inline bool digest_before(struct digest a, struct digest b)
{
    return ((__uint128_t)a.high << 64 | a.low) < ((__uint128_t)b.high << 64 | b.low);
}

static inline struct digest digest_load(const uint8_t *at)
{
    return (struct digest){load_le64(at), load_le64(at + 8)};
}

static inline void digest_store(uint8_t *at, struct digest key)
{
    store_le64(at, key.high);
    store_le64(at + 8, key.low);
}

static inline struct place entry_place(const uint8_t *entry)
{
    return (struct place){load_le32(entry + ENTRY_PLACE_AT), load_le32(entry + ENTRY_PLACE_AT + 4)};
}

static inline void entry_set_place(uint8_t *entry, struct place place)
{
    store_le32(entry + ENTRY_PLACE_AT, place.file);
    store_le32(entry + ENTRY_PLACE_AT + 4, place.position);
}

static inline uint64_t entry_locator(const uint8_t *entry)
{
    return load_le64(entry + ENTRY_LOCATOR_AT);
}

static inline struct index_hit entry_hit(const uint8_t *entry, const struct index_run *run)
{
    return (struct index_hit){true, entry_place(entry), entry_locator(entry), run};
}

static inline size_t record_span(size_t row_size)
{
    size_t size = RECORD_HEADER_BYTES + row_size;
    return size < SPAN_IN_UNITS ? size
                                : (size + SPAN_UNIT_BYTES - 1) / SPAN_UNIT_BYTES * SPAN_UNIT_BYTES;
}

/* The row in a record of `span` bytes. False if the record is damaged. */
static inline bool record_row(const uint8_t *record, size_t span, struct bytes *out)
{
    *out = bytes_make(record + RECORD_HEADER_BYTES, load_le32(record + CHECKSUM_BYTES));
    return record_span(out->size) == span &&
           load_le32(record) == checksum_crc32c((uint32_t)out->size, *out);
}

static inline uint64_t locator_make(size_t part, uint64_t offset, size_t span)
{
    return (uint64_t)part << LOCATOR_PART_SHIFT | offset << LOCATOR_OFFSET_SHIFT |
           (span < SPAN_IN_UNITS ? span : SPAN_IN_UNITS | span / SPAN_UNIT_BYTES);
}

static inline size_t locator_part(uint64_t locator)
{
    return locator >> LOCATOR_PART_SHIFT;
}

static inline uint64_t locator_offset(uint64_t locator)
{
    return locator >> LOCATOR_OFFSET_SHIFT & ((1ULL << LOCATOR_OFFSET_BITS) - 1);
}

static inline size_t locator_span(uint64_t locator)
{
    size_t count = locator % SPAN_IN_UNITS;
    return locator & SPAN_IN_UNITS ? count * SPAN_UNIT_BYTES : count;
}

static inline size_t line_first(const uint8_t *line)
{
    return load_le32(line + LINE_FIRST_AT);
}

static inline size_t line_count(const uint8_t *line)
{
    return load_le32(line + LINE_COUNT_AT);
}

static inline bool line_may_hold(const uint8_t *line, struct digest key)
{
    uint64_t all = 1;
#pragma GCC unroll 6
    for (size_t i = 0; i < FILTER_WORDS; i++)
        all &= load_le64(line + LINE_FILTER_AT + 8 * i) >> (key.low >> 6 * i & 63);
    return all;
}

/* Shares the values from `base` to a top out among a number of bins, in order. */
struct spread {
    uint64_t base;
    uint64_t scale;
};

static inline struct spread spread_make(uint64_t base, uint64_t top, uint64_t bins)
{
    __uint128_t scale = ((__uint128_t)bins << 64) / ((__uint128_t)(top - base) + 1);
    return (struct spread){base, scale > UINT64_MAX ? UINT64_MAX : (uint64_t)scale};
}

static inline size_t spread_bin(struct spread spread, uint64_t value)
{
    return (size_t)((__uint128_t)(value - spread.base) * spread.scale >> 64);
}

/* How far into its bin the value lies, as a number below `steps`. */
static inline size_t spread_step(struct spread spread, uint64_t value, size_t steps)
{
    return ((value - spread.base) * spread.scale >> 32) * steps >> 32;
}
