/* ledger_deletes.h: writes a ledger's delete files, for a commit or for a live tail. Blocks. */
#pragma once

#include "table/ledger_private.h"

/* A data file whose deletes may be written. Writing changes its parts, after a failure too. */
struct target {
    struct tracked *file;
    const char *uri;
    const roaring_bitmap_t *fresh; /* positions that no part holds yet; or NULL */
};

/* A new schema, of a position-delete file. */
struct schema *position_deletes_schema(void);

/* Orders by partition, and within one by URI. */
void targets_sort(struct target *targets, size_t count);
/* How many sorted targets share the first one's partition. */
size_t targets_in_partition(const struct target *targets, size_t count);

/* Fill the first four members, and zero the others. */
struct delete_writer {
    const struct ledger *ledger;
    const struct ledger_change *change;
    const char *folder;
    struct arena *arena; /* for URIs and descriptions */

    /* What was made, each with its upload. */
    struct delete_file **files;
    struct upload **uploads;
    size_t count;

    struct schema *schema; /* of position deletes, made on first use */
    struct rows rows;
};

void delete_writer_free(struct delete_writer *writer);

/* Gives each target with fresh positions one vector in place of its parts, in one Puffin file. */
bool deletes_write_vectors(struct delete_writer *writer, const struct target *targets, size_t count,
                           struct error *err);
/* Gives the target a position-delete file of its own, in place of its pooled parts and of all
 * others or only the small ones. */
bool deletes_write_own(struct delete_writer *writer, const struct target *target, bool absorbs_all,
                       struct error *err);
/* Puts the fresh positions of one partition's sorted targets, if there are any, into one file. It
 * replaces small pooled files, so every data file that has a part in one must be among the targets.
 */
bool deletes_write_pooled(struct delete_writer *writer, const struct target *targets, size_t count,
                          uint64_t merged_positions_max, struct error *err);

/* Stores what was made. Whatever may have been stored is added to `written`. */
bool deletes_publish(struct delete_writer *writer, enum store_durability durability,
                     struct object_list *written, struct error *err);
/* Appends a manifest's entries for the targets' uncommitted parts to the array. */
void deletes_describe(const struct delete_writer *writer, const struct target *targets,
                      size_t count, struct data_file **files, size_t *file_count);
