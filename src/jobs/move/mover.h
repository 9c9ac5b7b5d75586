/* mover.h: takes tables from one store's root to another's, with every file that they name. A file
 * keeps its path below the root, and is written again if it names others. The first store is only
 * read. Calls block; one thread at a time. */
#pragma once

#include "base/arena.h"
#include "jobs/move/ferry.h"
#include "jobs/move/positions.h"

/* Set up the first two members, and zero the rest. */
struct mover {
    struct ferry ferry;
    struct positions positions;

    bool has_outer;        /* files under storage.roots, which stay there */
    bool has_named_damage; /* so that the files above a damaged one leave the error alone */
    struct map done;       /* `struct relocated`, by store_name */
    struct arena arena;    /* holds all that the calls below give */
};

/* The URI's counterpart under the new root; or itself, if it is not under the old one. */
const char *mover_rename(struct mover *mover, const char *uri);

/* Moves a table or view, unless its own `folder` or its metadata file is "", and changes `*file` to
 * the new one. ERROR_NOT_FOUND or ERROR_CORRUPT if a file that it needs is. */
bool mover_move_table(struct mover *mover, const char *folder, const char **file,
                      struct error *err);
/* For the folder of a dropped table: moves each of its metadata files, and what they name as far
 * as that still exists. */
bool mover_move_kept(struct mover *mover, const char *folder, struct error *err);
/* Copies the journal's offloaded objects, which name no others. */
bool mover_move_offloaded(struct mover *mover, struct error *err);
/* These change a topic's JSON, and move what it names. */
bool mover_move_settings(struct mover *mover, const char **settings, struct error *err);
bool mover_move_writer_state(struct mover *mover, const char **state, struct error *err);

void mover_free(struct mover *mover);
