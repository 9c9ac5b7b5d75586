/* remote.h: every byte that the store moves to or from S3 passes through these four, which keep
 * the cache filled and true. Ranged reads pass it by: see sql/remote for those that use it. Names
 * are "bucket/key", and lie under a root. */
#pragma once

#include "storage/internal.h"

/* Whether no other object will ever have its name: it is of a kind that snapshots refer to, or has
 * a UUID. Only such an object is cached whole: others, such as version-hint.text, may be written
 * again. */
bool remote_is_lasting(const char *name);

bool remote_get(struct store *store, const char *name, size_t size_max, struct buffer *out,
                struct error *err);
bool remote_read(struct store *store, const struct s3_range *ranges, size_t count,
                 struct error *err);
/* Afterwards the staged files are only ever removed, so they may be moved away. */
bool remote_publish(struct store *store, const struct s3_write *writes, size_t count,
                    struct error *err);
bool remote_delete(struct store *store, const char *const *names, size_t count, struct error *err);
