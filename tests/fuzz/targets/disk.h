/* disk.h: a simulated machine with a store, and copies of files to put on one. */
#pragma once

#include "fuzz.h"
#include "storage/store.h"
#include "support/sim.h"

struct disk {
    struct sim *sim;
    struct io *io;
    struct store *store; /* of the folder /store */
};

struct disk disk_open(void);
void disk_close(struct disk *disk);
/* Makes or replaces the file, and its folders. */
void disk_write(struct disk *disk, const char *path, struct bytes contents);

struct saved_file {
    char *path;
    struct buffer contents;
};

/* `{0}` is empty. They are kept until the program ends. */
struct saved_files {
    struct saved_file *items; /* in the order of their paths */
    size_t count;
};

/* Adds all files under the folder. */
void disk_save(struct disk *disk, const char *folder, struct saved_files *out);
void disk_restore(struct disk *disk, const struct saved_files *files);

/* A path for the real file system, to a file in memory that each call replaces. */
const char *memory_file(struct bytes contents);
