/* remote.h: every byte that the store moves to or from S3 passes through these four, so a local
 * copy of objects belongs here. Names are "bucket/key", and lie under a root. */
#pragma once

#include "storage/internal.h"

bool remote_get(struct store *store, const char *name, size_t size_max, struct buffer *out,
                struct error *err);
bool remote_read(struct store *store, const struct s3_range *ranges, size_t count,
                 struct error *err);
/* Afterwards the staged files are only ever removed, so they may be moved away. */
bool remote_publish(struct store *store, const struct s3_write *writes, size_t count,
                    struct error *err);
bool remote_delete(struct store *store, const char *const *names, size_t count, struct error *err);
