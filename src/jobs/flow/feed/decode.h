/* decode.h: a feed's rows from the records of an append table, or of a keyed table's changelog. */
#pragma once

#include "catalog/settings.h"
#include "jobs/flow/operator.h"
#include "records/record.h"

/* How far the rows can be trusted to be the table's, from best to worst. */
enum doubt {
    DOUBT_NONE,
    DOUBT_COMMITTED,   /* they are, unless the table's committed columns have changed */
    DOUBT_UNCOMMITTED, /* they are, unless any of its columns have */
    DOUBT_UNDECODED,   /* the record is not among them, and the decoder is of no more use */
};

struct record_decoder;

/* `rows` has the source's schema. It and `settings` must outlive the decoder. */
struct record_decoder *record_decoder_new(const struct flow *flow, const struct settings *settings,
                                          struct rows *rows);
void record_decoder_free(struct record_decoder *decoder); /* takes NULL */

/* Appends the record's rows, and for a keyed table a byte for each to `signs`. May raise `*doubt`.
 * JSON_PADDING_BYTES must be readable after the record. */
bool record_decode(struct record_decoder *decoder, int32_t partition, const struct record *record,
                   struct buffer *signs, enum doubt *doubt, struct error *err);
/* About the memory that all rows so far have taken. */
uint64_t record_decoder_bytes(const struct record_decoder *decoder);
