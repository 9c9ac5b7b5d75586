/* mount.h: shows remote Parquet files to DuckDB as local ones.
 *
 * DuckDB's C API cannot add a file system, and its C++ one changes with each release. So the few C
 * library calls by which it reads a file are answered here, for paths that cannot exist and with
 * descriptors that cannot be read. A call that this does not know therefore fails, and never yields
 * other bytes. DuckDB gets no network, and no object but those that a plan has added. */
#pragma once

#include "storage/store.h"

/* The remote files of one session. */
struct mount;

/* `library` is DuckDB's. It keeps a sixteenth of `memory_bytes` of what it has fetched. Unless
 * `is_query`, its reads are no reason for the cache to keep anything. */
struct mount *mount_new(void *library, size_t memory_bytes, bool is_query);
void mount_free(struct mount *mount); /* after its session has closed; takes NULL */

/* The folder that holds its paths. */
const char *mount_folder(const struct mount *mount);
/* Gives the path for a remote file, valid as long as the mount. `size` is what its manifest says.
 * Files with the same `scan` are likely to be read in this order, and in the same columns. */
bool mount_add(struct mount *mount, struct store *store, const char *uri, int64_t size,
               const void *scan, const char **out, struct error *err);

/* `err` is DuckDB's. If it is about a remote file, this puts the real cause, or the URI, in it. */
void mount_explain(struct error *err);
