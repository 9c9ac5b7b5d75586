/* fixture.h: rows to encode, and a reader for the hybrid of runs and bit-packing. */
#pragma once

#include "base/wire.h"
#include "columns/rows.h"
#include "support/test.h"

/* Returns the first column. The rows own their schema until fixture_free. */
static inline struct column *fixture_init(struct rows *rows, const char *columns)
{
    struct schema *schema = NULL;
    struct error err;
    assert_ok(schema_parse(columns, &schema, &err), &err);
    rows_init(rows, schema);
    return rows->root.children;
}

static inline void fixture_free(struct rows *rows)
{
    struct schema *schema = (struct schema *)rows->schema;
    rows_free(rows);
    schema_free(schema);
}

/* Works a bit at a time, to share nothing with the encoder. */
static inline uint16_t fixture_bits(const uint8_t *data, size_t first, unsigned width)
{
    uint16_t number = 0;
    for (unsigned i = 0; i < width; i++)
        number |= (data[(first + i) / 8] >> (first + i) % 8 & 1) << i;
    return number;
}

static inline void assert_rle(struct bytes encoded, unsigned width, const uint16_t *expected,
                              size_t count)
{
    struct wire wire = wire_make(encoded);
    for (size_t at = 0; at < count;) {
        uint64_t header = wire_varint(&wire);
        bool is_packed = header & 1;
        size_t size = is_packed ? (header >> 1) * 8 : header >> 1;
        const uint8_t *data = wire_take(&wire, is_packed ? size / 8 * width : (width + 7) / 8);
        assert_non_null(data);
        assert_in_range(size, 1, count - at + (is_packed ? 7 : 0));
        for (size_t i = 0; data && i < size && at < count; i++)
            assert_int_equal(fixture_bits(data, is_packed ? i * width : 0, width), expected[at++]);
    }
    assert_int_equal(wire.left, 0);
}
