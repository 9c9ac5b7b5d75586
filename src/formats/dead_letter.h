/* dead_letter.h: a record that its table could not take, as a record of T__dead_letters.
 *
 * DEAD LETTER, version 1. Key, value and timestamp are the original's. Its headers come first, and
 * then these, in UTF-8, which also fill the columns of DEAD_LETTER_COLUMNS:
 *
 *   tarn.version           "1"
 *   tarn.reason            a word that programs may rely on, such as "invalid_json"
 *   tarn.message           the cause and the remedy, for people
 *   tarn.source_partition  in decimal
 *   tarn.source_offset     in decimal */
#pragma once

#include "columns/rows.h"
#include "formats/rejection.h"
#include "records/batch.h"

#define DEAD_LETTER_COLUMNS                                                                        \
    "reason string, message string, source_partition int, source_offset long"

enum { DEAD_LETTER_BYTES_MAX = 32 << 20, DEAD_LETTER_HEADERS = 5 };

/* Whether the record is small enough to be stored again as a dead letter. */
bool dead_letter_fits(const struct record *record);

/* Of a record that does not fit, it keeps only the timestamp. */
void dead_letter_add(struct batch_builder *batch, int32_t partition, const struct record *record,
                     const struct rejection *rejection);

/* Fills the dead-letter columns in slot `rows->count` from the record's headers. */
void dead_letter_fill(struct rows *rows, const struct record *record);
