/* audit.h: follows every reference in what a node has stored, and checks each file that it meets.
 * A backup is an audit that copies each file first. Calls block.
 *
 * Nothing holds a running node's files in place. If one has gone by its turn, the audit takes a new
 * cut and looks only at what is new in that. A file counts as lost once several cuts have named it.
 */
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "jobs/backup/origin.h"
#include "metastore/metastore.h"
#include "storage/lens.h"

#define FORMATS_NAME "formats.json" /* in the data folder, like the next */
#define METASTORE_NAME "metastore.db"

enum file_nature {
    FILE_FIXED,   /* its name stands for its bytes */
    FILE_NAMING,  /* likewise, and it names other files */
    FILE_SEGMENT, /* it grows */
    FILE_CHANGING,
};

struct wanted_file {
    const char *name;
    uint64_t size_bytes; /* 0 if unknown */
    enum file_nature nature;
    bool has_parts; /* that are checked one by one */
};

/* What makes a backup of an audit. */
struct keeper {
    struct source *source; /* reads the copies */
    /* Comes before the file is read, and says whether the copy is new and so needs checking. */
    bool (*fetch)(struct keeper *keeper, const struct wanted_file *file, bool *is_new,
                  struct error *err);
    void (*discard)(struct keeper *keeper, const char *name);
    void (*begin_round)(struct keeper *keeper, bool follows_damage);
    struct error failure; /* of its own disk, which ends the audit */
};

struct audit_counts {
    int64_t tables, views, files, bytes;
    int64_t outer_files; /* under storage.roots, and not copied */
    int64_t cuts;
};

/* Set the first members, and zero the rest. */
struct audit {
    struct origin *origin;
    struct keeper *keeper;     /* or NULL */
    const char *const *topics; /* to check, with their companions; none means everything */
    size_t topic_count;
    bool checks_indexes;
    bool leaves_outside; /* as a backup does with files under storage.roots */
    void (*progress)(const struct audit_counts *counts); /* or NULL */

    /* Of the last cut. */
    struct cut cut;
    struct metastore *metastore;
    struct audit_counts counts;
    json_t *findings;       /* each has "file", "state", "owner" or none, "problem" and "remedy" */
    json_t *outer_tables;   /* the names of those that lie wholly under storage.roots */
    json_t *absent_indexes; /* the names of keyed tables that have none stored */

    struct lens lens;
    struct map sound;    /* files that are, with all that they name */
    struct map troubled; /* those that are not, in this cut */
    struct map chosen;   /* the ids of `topics` */
    size_t trouble_count;
    const char *owner;
    struct position first_end; /* of the journal, at the first cut */
    struct position journal_end;
    bool knows_journal_end;
};

/* Damage goes to `findings`, and is no failure. */
bool audit_run(struct audit *audit, struct error *err);
void audit_free(struct audit *audit);
