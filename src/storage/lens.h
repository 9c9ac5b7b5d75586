/* lens.h: shows a source as files and as a store, so that the usual readers work on it. Nothing can
 * be written through it. */
#pragma once

#include "storage/source.h"
#include "storage/store.h"

struct lens {
    struct io io;
    struct s3 s3;
    struct source *source;
    struct store *store;
};

/* `root` and `outer_roots`, which may be NULL, are those of the node whose files these are. `lens`
 * must stay in place, and be closed even if this fails. */
bool lens_open(struct lens *lens, struct source *source, const char *root, const char *outer_roots,
               struct error *err);
void lens_close(struct lens *lens); /* takes a zeroed one */
