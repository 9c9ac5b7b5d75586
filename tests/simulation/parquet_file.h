/* parquet_file.h: reads the Parquet files that the simulation's tables have, by the specification
 * and with none of the writer's code: integers and byte strings outside lists, plain or from a
 * dictionary, uncompressed or under zstd. Anything wrong fails the seed. */
#pragma once

#include "base/arena.h"
#include "columns/value.h"

struct parquet_file {
    struct parquet_leaf *leaves;
    size_t leaf_count;
    int64_t row_count;
};

/* The result lives in `arena`. `uri` is for messages. */
struct parquet_file parquet_file_read(struct bytes contents, const char *uri, struct arena *arena);
/* Null too if the file lacks that field. */
struct value parquet_file_value(const struct parquet_file *file, int32_t field_id, int64_t row);
