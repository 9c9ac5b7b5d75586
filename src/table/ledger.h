/* ledger.h: a keyed table's data files, numbered for the index, and which of their rows are
 * deleted. It turns deletes into position-delete files or, in format 3, deletion vectors.
 * Deletes are pending until the next commit. One thread at a time; calls with a store block. */
#pragma once

#include <roaring/roaring.h>

#include "iceberg/append.h"
#include "iceberg/tail.h"
#include "index/index.h"
#include "table/workbench.h"

struct ledger;

/* Of a table with no files. */
struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger); /* takes NULL */
size_t ledger_allocated(const struct ledger *ledger);

/* Whether it is a URI or a plain full path: a name that cannot be taken for another. */
bool ledger_takes_path(const char *path);

/* The committed state, for the index to keep. */
void ledger_serialize(const struct ledger *ledger, struct buffer *out);
/* `committed` is the metadata that the state was made for. ERROR_CORRUPT if they disagree. */
bool ledger_load(struct bytes state, const struct metadata *committed, struct store *store,
                 struct ledger **out, struct error *err);

/* Committed files have numbers from 1 up to this, and the next commit's files those from here on.
 */
uint32_t ledger_next_file(const struct ledger *ledger);
/* Gives each URI's committed file number, or 0 if it is none of the ledger's. They are distinct. */
void ledger_find_files(const struct ledger *ledger, const char *const *uris, size_t count,
                       uint32_t *numbers);
/* In format 3: the `_row_id` that a committed row inherits from its file. */
int64_t ledger_row_id(const struct ledger *ledger, struct place place);

/* Deletes a committed row that is not yet deleted. Called for nearly every change, so it is quick.
 */
void ledger_delete(struct ledger *ledger, struct place place);
/* Deletes all rows of a committed file, so that the next commit removes it and its delete files. */
void ledger_delete_file(struct ledger *ledger, uint32_t file);
/* Deletes every committed row. */
void ledger_truncate(struct ledger *ledger);
bool ledger_has_pending(const struct ledger *ledger);
/* Forgets what is pending, and moves the delete files that live reads made to `retired`.
 * A ledger that a commit has replaced needs this too, for those files. */
void ledger_rollback(struct ledger *ledger, struct object_list *retired);
/* Forgets the tail, and adds its delete files to `retired` unless that is NULL. */
void ledger_reset_tail(struct ledger *ledger, struct object_list *retired);

/* A new data file, already stored, some of whose rows may be deleted from the start. */
struct ledger_file {
    struct data_file description;    /* with no path if all rows are deleted: it is then left out */
    const roaring_bitmap_t *deleted; /* positions; or NULL */
};

struct ledger_change {
    struct store *store;
    struct workbench *bench;
    const struct ledger_file *files;
    size_t file_count;
    /* Only for a commit. Removals are of files that the ledger does not track. */
    const struct removal *removals;
    size_t removal_count;
    const char *operation; /* as in struct append */
};

/* As append_commit, for the pending deletes and the new files, which are numbered in order from
 * ledger_next_file. `*out` is a new ledger for the new snapshot; `ledger` stays as it was. */
bool ledger_commit(struct ledger *ledger, const struct ledger_change *change,
                   struct metadata *metadata, const json_t *summary, int64_t now_ms,
                   struct object_list *written, struct ledger **out, struct error *err);

/* As tail_write, with the pending deletes and those of the change's files, which are unpartitioned;
 * `request->files` is ignored. A file's path stays the same from one call to the next while its
 * rows do, and its deletes only grow. Delete files that still hold are used again, so they are not
 * in `out->objects`; those that no longer do go to `retired`. */
bool ledger_write_tail(struct ledger *ledger, const struct ledger_change *change,
                       const struct tail_request *request, struct tail *out,
                       struct object_list *retired, struct error *err);
/* Of the delete files that the last tail uses. */
uint64_t ledger_tail_bytes(const struct ledger *ledger);

/* ---- Rebuilding an index ---- */

/* Of the current snapshot, from its manifests and deletion vectors. Its data files get the numbers
 * from 1 up to ledger_next_file, the same in any process. */
bool ledger_scan(const struct metadata *committed, struct store *store, struct ledger **out,
                 struct error *err);

struct ledger_entry {
    const char *path;
    uint32_t row_count;
    /* Position-delete files may apply to it, which the ledger cannot read. Nothing but the calls
     * below and ledger_free may be used until ledger_set_deleted has been called for it. */
    bool needs_deleted;
};

/* The committed file with that number. The path lives in `arena`. */
struct ledger_entry ledger_describe(const struct ledger *ledger, uint32_t file,
                                    struct arena *arena);
/* Copies all the deleted positions of a file that needs them; there may be none. */
void ledger_set_deleted(struct ledger *ledger, uint32_t file, const roaring_bitmap_t *positions);
/* A committed file's committed deletes, for the caller to free. */
roaring_bitmap_t *ledger_deleted(const struct ledger *ledger, uint32_t file);
