/* bloom.h: Parquet's split-block Bloom filter of one column chunk. One thread at a time. */
#pragma once

#include "parquet/values.h"

/* `{0}` is ready for bloom_start. Memory is kept from one filter to the next. */
struct bloom {
    struct buffer bits;
    double false_positive_rate; /* that is wanted */
};

/* For up to `value_count` values, which may repeat. */
void bloom_start(struct bloom *bloom, size_t value_count, double false_positive_rate,
                 size_t bytes_max);
/* They are not booleans. */
void bloom_add(struct bloom *bloom, const struct values *values);
/* Shrinks it as far as its rate allows, and appends it after its BloomFilterHeader. */
void bloom_finish(struct bloom *bloom, struct buffer *out);
