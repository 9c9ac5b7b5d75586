/* former.h: deletes what `tarn move` left in a root that the tables have gone from. Blocks. */
#pragma once

#include "node/storage.h"

struct former {
    struct storage *storage;
    const struct node_config *config;
    struct data_folder *folder;
    const char *root;
    struct store *current; /* where the tables are */
};

/* Adds the number of files to `*count`, and has the metastore forget the root. ERROR_CONFLICT, with
 * nothing deleted, if the files may now be another's, or the current ones. */
bool former_clear(const struct former *former, bool is_dry_run, int64_t *count, struct error *err);
