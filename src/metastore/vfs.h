/* vfs.h: gives SQLite its files, time and randomness through `struct io`.
 *
 * It serves one connection, which must use exclusive locking and keep temporary data in memory:
 * there is no shared memory here, and no nameless file. */
#pragma once

#include <sqlite3.h>

#include "base/io.h"

struct vfs {
    sqlite3_vfs sqlite;
    char name[32]; /* for sqlite3_open_v2 */
    struct io *io;
    /* The first call that failed since the owner cleared this. SQLite's own codes say less. */
    struct error failure;
};

/* `vfs` must stay in place until it is unregistered. */
void vfs_register(struct vfs *vfs, struct io *io);
void vfs_unregister(struct vfs *vfs);
/* Writes a log's frames again as they are, so that its next sync covers them all. */
bool vfs_write_again(sqlite3_file *handle, struct error *err);
