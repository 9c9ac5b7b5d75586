/* redact.h: takes records out of a stored batch, as Kafka's compaction does. The others keep their
 * offsets and bytes, and the batch its range of offsets and its producer. Any thread. */
#pragma once

#include "records/batch.h"

typedef bool record_filter(const void *context, int64_t offset);

/* Rewrites the batch at `data` in place, without the records that `drops`, and fills the rest of
 * `size` with zeros. It may get another codec. `*has_changed` is left alone if no record goes.
 * Fails as batch_records does; also ERROR_LIMIT if no codec makes the others fit. */
bool batch_redact(uint8_t *data, size_t size, record_filter *drops, const void *context,
                  struct decoder *decoder, bool *has_changed, struct error *err);
