/* defaults.h: the encoding of a field that has no value. */
#pragma once

#include "avro/binary.h"

enum { AVRO_DEFAULT_BYTES_MAX = 1 << 20 };

/* Appends the default that `json` spells. Where that is NULL or of another type, it appends a null,
 * a zero or something empty. False if that has no end, or is over AVRO_DEFAULT_BYTES_MAX. */
bool avro_put_default(struct buffer *out, const struct avro_schema *schema, const char *json);
