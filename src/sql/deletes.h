/* deletes.h: which rows of a scan's data files are deleted, by Iceberg's rules.
 *
 * Position deletes apply to a data file that they name, if it is of their partition and its
 * sequence number is not above theirs. A deletion vector, under the same terms, takes their place.
 * equality.h has the rule for the third kind. */
#pragma once

#include "sql/duckdb.h"
#include "sql/equality.h"

/* Start with `{.source, .session, .store, .arena}`. */
struct deletes {
    struct source *source;
    struct duck_session *session;
    struct store *store;
    struct arena *arena;
    struct map files;            /* by URI: the data files to read */
    struct map partitions;       /* of those files */
    struct map specs;            /* of those partitions */
    int64_t min_sequence_number; /* of those files */
    struct equalities equalities;
    struct delete_entry *chosen; /* the delete files that may apply to them */
    size_t chosen_count;
};

/* Fills in what `file` needs of its entry. It must outlive `deletes`. */
void deletes_add_data(struct deletes *deletes, struct source_file *file,
                      const struct partition_spec *spec, const struct manifest_entry *entry);
/* After all data files. */
bool deletes_add(struct deletes *deletes, const struct partition_spec *spec,
                 const struct manifest_entry *entry, struct error *err);
/* Sets `deleted` in the data files that have deleted rows. */
bool deletes_read(struct deletes *deletes, struct error *err);
void deletes_free(struct deletes *deletes);
