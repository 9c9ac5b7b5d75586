/* folder.h: the data folder, held by one node at a time. docs/formats.md has its layout. */
#pragma once

#include "base/arena.h"
#include "metastore/metastore.h"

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
