/* ledger_private.h: what the ledger's source files share.
 *
 * A data file's deleted positions are the union of its parts, and each part is what one delete
 * file holds for it. A ledger shares with its successor all the records that a commit leaves alone,
 * so records count their references, and never change once a second ledger can see them. */
#pragma once

#include "base/map.h"
#include "iceberg/append.h"
#include "iceberg/puffin.h"
#include "table/ledger.h"

enum delete_kind {
    DELETES_OWN,    /* position deletes for one data file */
    DELETES_POOLED, /* position deletes for any data files of one partition */
    DELETES_PUFFIN, /* deletion vectors */
};

enum { SEQUENCE_UNCOMMITTED = -1 };

struct delete_file {
    atomic_uint references;
    enum delete_kind kind;
    int64_t sequence_number;
    int64_t size_bytes;
    int64_t position_count;
    char name[]; /* from ledger_name */
};

struct part {
    atomic_uint references;
    uint32_t count; /* of `positions` */
    struct delete_file *file;
    /* NULL until ledger_set_deleted, which can only give all of the data file's. So parts may
     * overlap, but each holds at least what its file does. */
    roaring_bitmap_t *positions;
    struct puffin_span span;
};

/* A data file. */
struct tracked {
    atomic_uint references;
    uint32_t row_count;
    int32_t spec_id;
    int64_t sequence_number;
    int64_t first_row_id;
    struct bytes partition;
    struct part **parts; /* oldest first */
    size_t part_count;
    char name[]; /* from ledger_name, and then the partition's bytes */
};

struct slot {
    uint32_t number;
    uint32_t recent_count;
    struct tracked *file;
    /* Pending deletes: as they came, and after ledger_settle. Either may be NULL. */
    uint32_t *recent;
    roaring_bitmap_t *pending;
};

/* The delete files of live reads. `{0}` has none. */
struct ledger_tail {
    struct map shown; /* from a data file's URI to what ledger_tail.c knows of it */
    struct delete_file **files;
    size_t file_count;
    size_t allocated;
};

struct ledger {
    char *location;      /* the table's; NULL while it has no snapshot */
    int64_t snapshot_id; /* or -1 */
    uint32_t next_file;
    struct slot *slots; /* in the order of their numbers */
    size_t slot_count;
    size_t committed_bytes;
    size_t recent_count;  /* in all slots */
    size_t pending_bytes; /* of their bitmaps */
    bool is_truncated;
    struct ledger_tail tail;
    struct removal *equality; /* the equality-delete files of another engine's snapshot */
    size_t equality_count;
    struct arena arena; /* for their paths */
};

/* ---- ledger_records.c ---- */

/* A URI, without the table's location if it lies under that. This saves half of its memory. */
const char *ledger_name(const struct ledger *ledger, const char *uri);
const char *ledger_uri(const struct ledger *ledger, const char *name, struct arena *arena);

size_t bitmap_allocated(const roaring_bitmap_t *bitmap); /* roughly; takes NULL */

/* Whatever these make has one reference. */
struct delete_file *delete_file_new(enum delete_kind kind, const char *name);
struct delete_file *delete_file_retain(struct delete_file *file);
void delete_file_release(struct delete_file *file);

/* Retains `file`, and takes over `positions`, which may be NULL. */
struct part *ledger_part_new(struct delete_file *file, roaring_bitmap_t *positions);
struct part *ledger_part_retain(struct part *part);
void ledger_part_release(struct part *part);

struct tracked *tracked_new(const char *name, const struct data_file *description);
/* One that can be changed. */
struct tracked *tracked_copy(const struct tracked *file);
struct tracked *tracked_retain(struct tracked *file);
void tracked_release(struct tracked *file); /* takes NULL */
/* Takes over the reference. */
void tracked_add_part(struct tracked *file, struct part *part);
void tracked_remove_part(struct tracked *file, size_t index);
/* Moves a part's positions into `into`, and removes it. */
void tracked_absorb_part(struct tracked *file, size_t index, roaring_bitmap_t *into);
/* The positions in its parts of one kind. */
uint64_t tracked_count(const struct tracked *file, enum delete_kind kind);
/* The union of its parts, for the caller to free. */
roaring_bitmap_t *tracked_deleted(const struct tracked *file);
size_t tracked_allocated(const struct tracked *file);
/* What takes one of its parts out of the table. Its text lives in `arena`. */
struct removal part_removal(const struct ledger *ledger, const struct tracked *file,
                            const struct part *part, struct arena *arena);

/* ---- ledger.c ---- */

/* Takes over the reference. Numbers must rise. */
void ledger_add_slot(struct ledger *ledger, uint32_t number, struct tracked *file);
struct slot *ledger_slot(const struct ledger *ledger, uint32_t number);
/* Moves all recent deletes into `pending`. */
void ledger_settle(struct ledger *ledger);
/* Sets `committed_bytes`. */
void ledger_measure(struct ledger *ledger);

/* ---- ledger_scan.c ---- */

/* As ledger_scan, but no part has its positions yet, not even a vector. */
bool ledger_scan_manifests(const struct metadata *committed, struct store *store,
                           struct ledger **out, struct error *err);

/* ---- ledger_state.c ---- */

/* After their numbers have changed. */
void ledger_sort_slots(struct ledger *ledger);

/* ---- ledger_tail.c ---- */
