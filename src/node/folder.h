/* folder.h: the data folder, held by one node at a time. docs/formats.md has its layout. */
#pragma once

#include "base/arena.h"
#include "metastore/metastore.h"

#define RESTORING_NAME "restoring" /* the file that marks an unfinished restore */

/* All paths are absolute. */
struct data_folder {
    const char *path;
    const char *journal;
    const char *staging;
    const char *store;
    const char *scratch;
    const char *index;
    /* Where its tables and views lie: `store` itself, another URI, or NULL if it has none yet. */
    const char *tables_root;
    bool is_shut;
    bool has_stored_tables; /* some table's metadata has reached that place */
    struct metastore *metastore;

    struct io *io;
    struct io_file *lock;
    struct arena arena;
};

/* Blocks. Makes the folder if need be, locks it and opens its metastore. Refuses a folder that
 * another node holds, that was moved, or that has lost its metastore. Close it either way. */
bool data_folder_open(struct io *io, const char *path, struct data_folder *folder,
                      struct error *err);
/* For a node that has users: leaves other accounts nothing, and the folder's group only the tables.
 * `tables_root` is the store's. What fails is logged. */
void data_folder_shut(struct data_folder *folder, const char *tables_root);
void data_folder_close(struct data_folder *folder); /* takes a zeroed one */

/* The rest is for commands that work on a stopped node. Each blocks. */

/* Only makes the folder if need be, and locks it. */
bool data_folder_lock(struct io *io, const char *path, struct data_folder *folder,
                      struct error *err);
/* Refuses one that a newer tarn has used, or that is half restored. */
bool data_folder_check_usable(struct data_folder *folder, struct error *err);
/* Appends an image of its metastore, or nothing if it has none. */
bool data_folder_read_metastore(struct data_folder *folder, struct buffer *out, struct error *err);
/* Makes `metastore` a copy in memory, unless it has none, and finds its tables. */
bool data_folder_load_image(struct data_folder *folder, struct error *err);
/* Replaces its metastore with such a copy. */
bool data_folder_store_metastore(struct data_folder *folder, struct error *err);
/* As data_folder_open, but changes nothing, and takes a folder whose metastore is lost. */
bool data_folder_inspect(struct io *io, const char *path, struct data_folder *folder,
                         struct error *err);
