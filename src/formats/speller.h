/* speller.h: packed rows of one schema as JSON objects. One thread at a time.
 *
 * The object converts back to the row: numbers are exact, times in ISO 8601 and bytes in base64.
 * Users' columns are all there, null or not; COLUMN_RAW and COLUMN_RESCUED only if they hold
 * something. A column keeps the text of its last number or time, since most columns of an updated
 * row are as they were. */
#pragma once

#include "base/buffer.h"
#include "columns/schema.h"

struct speller;

/* The schema must outlive it, unchanged. */
struct speller *speller_new(const struct schema *schema);
void speller_free(struct speller *speller); /* takes NULL */

/* These append the row, and its key's columns alone. */
void speller_row(struct speller *speller, struct bytes packed, struct buffer *out);
void speller_key(struct speller *speller, struct bytes packed, struct buffer *out);
