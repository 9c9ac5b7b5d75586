/* transfer.h: a schema with all that it refers to, as a worker gets it from its node. Never stored.
 *
 * Varints: the id, the type and the count of sources. Then each source's name and text, and the
 * descriptors, each as a varint size, the bytes and a NUL. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "registry/schema.h"

void schema_transfer_write(const struct registry_schema *schema, struct buffer *out);
/* `out` borrows from `data` and `arena`. */
bool schema_transfer_read(struct bytes data, struct arena *arena, struct registry_schema *out,
                          struct error *err);
