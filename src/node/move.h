/* move.h: takes a stopped node's tables to another storage. Blocks.
 *
 * All is first written at the destination, and one metastore transaction then switches the node
 * over. So a move that is cut short changes nothing, and the next keeps what it had copied. */
#pragma once

#include "jobs/move/mover.h"
#include "node/config.h"
#include "node/folder.h"

struct move_order {
    const struct node_config *config;
    const char *destination; /* as --storage takes it, or the data folder */
    bool is_dry_run;
    bool deletes_old; /* what this and earlier moves left behind */
    void (*progress)(const struct ferry_counts *counts); /* or NULL */
};

/* Fills the object `report`, as docs/moving.md specifies. */
bool move_run(const struct move_order *order, json_t *report, struct error *err);

/* For a restore: moves all that the folder's metastore names between the mover's two stores, and
 * changes the rows. */
bool move_catalog(struct mover *mover, const struct data_folder *folder, struct error *err);
