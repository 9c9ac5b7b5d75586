/* io.h: the one seam for files, time and randomness, so that a simulation can replay a seed.
 * Any thread may call; file calls block, so they stay off the network loop. */
#pragma once

#include "base/buffer.h"

enum io_open_flag {
    IO_READ = 0,
    IO_WRITE = 1 << 0,
    IO_CREATE = 1 << 1,    /* creates the file if it is missing */
    IO_EXCLUSIVE = 1 << 2, /* with IO_CREATE: ERROR_EXISTS if it is there */
    /* Bypasses the page cache where the file system can. Memory, offsets and sizes must then be
     * multiples of IO_BLOCK_BYTES. */
    IO_DIRECT = 1 << 3,
    IO_LOCK = 1 << 4, /* holds the file until it is closed: ERROR_CONFLICT if another does */
};

enum { IO_BLOCK_BYTES = 4096, UUID_BYTES = 16, UUID_TEXT_BYTES = 37 };

struct io_file; /* Each implementation has its own. Threads may share one. */

/* Called for each name in a folder, in no order. */
typedef void io_visit(void *context, const char *name, bool is_folder);

struct io {
    bool (*open)(struct io *io, const char *path, unsigned flags, struct io_file **out,
                 struct error *err);
    void (*close)(struct io *io, struct io_file *file);
    /* `*got` is less than `size` only at the end of the file. */
    bool (*read)(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size,
                 size_t *got, struct error *err);
    /* Reads `size` bytes if that needs no wait for the disk. Otherwise it returns false and asks
     * for them in the background, so that many reads can wait together. Not with IO_DIRECT. */
    bool (*try_read)(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size);
    /* On failure any part of `data` may have been written. */
    bool (*write)(struct io *io, struct io_file *file, uint64_t offset, struct bytes data,
                  struct error *err);
    /* Makes the file's bytes and size durable, but not its name: see sync_folder. After a
     * failure the unsynced bytes are lost, whatever a second call says. */
    bool (*sync)(struct io *io, struct io_file *file, struct error *err);
    bool (*size)(struct io *io, struct io_file *file, uint64_t *out, struct error *err);
    bool (*truncate)(struct io *io, struct io_file *file, uint64_t size, struct error *err);

    /* ERROR_EXISTS if it is there. The parent must exist. */
    bool (*make_folder)(struct io *io, const char *path, struct error *err);
    /* Makes the folder's new, renamed and removed names durable. */
    bool (*sync_folder)(struct io *io, const char *path, struct error *err);
    bool (*list)(struct io *io, const char *path, io_visit *visit, void *context,
                 struct error *err);
    /* The wall time of a file's or folder's last change. ERROR_NOT_FOUND for a link or a device. */
    bool (*changed_ms)(struct io *io, const char *path, int64_t *out, struct error *err);
    /* Atomic; replaces `to`. */
    bool (*rename)(struct io *io, const char *from, const char *to, struct error *err);
    /* Removes a file or an empty folder. */
    bool (*remove)(struct io *io, const char *path, struct error *err);
    bool (*free_bytes)(struct io *io, const char *path, uint64_t *out, struct error *err);

    int64_t (*wall_ms)(struct io *io);   /* since 1970; may jump */
    int64_t (*steady_ms)(struct io *io); /* since any moment; never goes back */
    void (*random)(struct io *io, void *out, size_t size);
};

/* The operating system's. */
struct io *io_system(void);

/* Reads exactly `size` bytes: ERROR_CORRUPT if the file ends first. */
bool io_read_exact(struct io *io, struct io_file *file, uint64_t offset, void *out, size_t size,
                   struct error *err);
/* Appends the whole file to `out`: ERROR_LIMIT if it is larger than `size_max`. */
bool io_read_file(struct io *io, const char *path, size_t size_max, struct buffer *out,
                  struct error *err);
/* Makes the name at `path`, or its removal, durable. */
bool io_sync_parent(struct io *io, const char *path, struct error *err);
/* Makes the folder and its missing parents, durably. */
bool io_make_folders(struct io *io, const char *path, struct error *err);
/* Removes a folder and all that is in it, following no link. A missing one is no error. */
bool io_remove_tree(struct io *io, const char *path, struct error *err);

/* A random (version 4) UUID, and the usual text of one. */
void io_uuid(struct io *io, uint8_t out[UUID_BYTES]);
void uuid_format(const uint8_t uuid[UUID_BYTES], char out[UUID_TEXT_BYTES]);
