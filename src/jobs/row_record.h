/* row_record.h: what a row says of its record, and a dead letter of the one that it stands for. */
#pragma once

#include <xxhash.h>

#include "columns/rows.h"
#include "records/record.h"

/* False if the row has no COLUMN_KAFKA with a place in it. */
bool row_place(const struct rows *rows, uint32_t row, int32_t *partition, int64_t *offset);
/* The same, and gives the record, with COLUMN_RAW for its value. It lasts as long as the rows and
 * until `scratch` changes. JSON_PADDING_BYTES are readable after its key and its value. */
bool row_record(const struct rows *rows, uint32_t row, struct buffer *scratch, int32_t *partition,
                struct record *out);
/* A hash of the row's values in these fields. False if there are none, or one is null. */
bool row_digest(const struct rows *rows, uint32_t row, const int32_t *ids, size_t count,
                struct buffer *scratch, XXH128_hash_t *out);

/* Turns a dead letter into its original. `*reason` borrows from it. False if it is none. */
bool letter_unwrap(struct record *record, int32_t *partition, struct bytes *reason);
