/* row_maker.h: a Kafka record becomes a row, by the table's format. One thread at a time. */
#pragma once

#include "formats/changes.h"
#include "formats/dead_letter.h"
#include "formats/schema_finder.h"
#include "formats/shape.h"
#include "formats/tally.h"

/* A record header that declares the types of new and provisional columns, for schema_parse. */
#define HEADER_COLUMNS "tarn.columns"
enum { HEADER_COLUMNS_BYTES_MAX = 4 << 20 };

struct row_maker;

/* `rows` has a copy of the shape's schema. They and `settings` must outlive the maker.
 * `for_dead_letters` says that the table is a T__dead_letters. */
struct row_maker *row_maker_new(struct shape *shape, struct rows *rows,
                                const struct settings *settings, bool for_dead_letters);
void row_maker_free(struct row_maker *maker); /* takes NULL */
/* Until then it knows no schema of a registry. */
void row_maker_set_finder(struct row_maker *maker, struct schema_finder finder);

enum row_outcome {
    ROW_ADDED,
    ROW_REJECTED, /* for T__dead_letters: see row_maker_rejection */
    /* The shape has changed to fit the record, which was not added. The maker is of no more use. */
    ROW_NEEDS_NEW_COLUMNS,
    ROW_NEEDS_NEW_TYPES,
    ROW_UNAVAILABLE, /* its schema cannot be had now: see row_maker_failure */
};

/* JSON_PADDING_BYTES must be readable after the record. What goes amiss is added to `mishaps`. */
enum row_outcome row_maker_add(struct row_maker *maker, int32_t partition,
                               const struct record *record, struct mishaps *mishaps);
/* The same for a keyed table: appends to `changes` what the record asks for, which may be nothing,
 * and adds their rows. With any outcome but ROW_ADDED it leaves both as they were. */
enum row_outcome row_maker_add_changes(struct row_maker *maker, int32_t partition,
                                       const struct record *record, struct changes *changes,
                                       struct mishaps *mishaps);
/* Adds a row that holds one key of a look-up: a JSON object, or the bare value of a single column.
 * For a table keyed by record it is {"partition": 0, "key": "text" or {"base64": "..."}}.
 * Never changes the shape. `*fits` is false, and no row is added, if a value cannot be the key's,
 * so that no row can have it. ERROR_INVALID if a key column is left out. */
bool row_maker_add_key(struct row_maker *maker, struct bytes key, bool *fits, struct error *err);
const struct rejection *row_maker_rejection(const struct row_maker *maker);
const struct error *row_maker_failure(const struct row_maker *maker);

/* The most column memory, text aside, that all rows added so far can come to take. Nulls are only
 * stored once a later value follows them, so this can be far more than the rows take now. */
uint64_t row_maker_slot_bytes(const struct row_maker *maker);
/* About the memory that it keeps for the writers' schemas that it has met. */
size_t row_maker_schema_bytes(const struct row_maker *maker);
