/* skip.h: finds where an Avro value ends, and keeps nothing of it. */
#pragma once

#include "avro/binary.h"

enum { AVRO_SKIP_DEPTH_MAX = 1024 };

enum avro_skipped { AVRO_SKIPPED, AVRO_MALFORMED, AVRO_TOO_DEEP };

/* Takes one from `*values_left` for the value and for each inside it. Values of no size
 * could otherwise be endless; more than that are AVRO_MALFORMED. */
enum avro_skipped avro_skip(const struct avro_schema *schema, struct wire *wire,
                            size_t *values_left);
