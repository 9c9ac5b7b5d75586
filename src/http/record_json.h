/* record_json.h: a Kafka record as JSON that loses none of its bytes. Any thread. */
#pragma once

#include "base/buffer.h"
#include "records/record.h"

/* Appends {"partition", "offset", "timestamp_ms", "key", "value", "headers": [{"key", "value"}]}.
 * Each key and value is null, a string if it is UTF-8, or else {"base64": "..."}. */
void record_json(const struct record *record, int32_t partition, struct buffer *out);
