/* manifest.h: the files that make up a snapshot, and how to read their lists.
 * Fields are matched by id, so any engine's manifests read. Calls block; one thread at a time. */
#pragma once

#include "base/arena.h"
#include "columns/stats.h"
#include "iceberg/partition.h"
#include "storage/store.h"

enum { MANIFEST_BYTES_MAX = 256 << 20 }; /* of a manifest or manifest list that is read */

/* The numbers in these three are the format's. */
enum file_content { FILE_DATA, FILE_POSITION_DELETES, FILE_EQUALITY_DELETES };
enum manifest_content { MANIFEST_DATA, MANIFEST_DELETES };
enum entry_status { ENTRY_EXISTING, ENTRY_ADDED, ENTRY_DELETED };

/* The columns of a position-delete file. */
enum { FIELD_ID_DELETE_PATH = 2147483546, FIELD_ID_DELETE_POSITION = 2147483545 };

/* Borrows all that it points to. */
struct data_file {
    enum file_content content;
    const char *path;   /* a full URI */
    const char *format; /* NULL stands for "PARQUET" */
    int32_t spec_id;
    struct bytes partition; /* a key under that spec */
    int64_t record_count;
    int64_t size_bytes;
    const struct column_stats *stats;
    size_t stats_count;
    const int64_t *split_offsets;
    size_t split_count;
    bool has_sort_order;
    int32_t sort_order_id;

    /* In format 3, of a data file that is read: the `_row_id` that its first row inherits. */
    bool has_first_row_id;
    int64_t first_row_id;

    /* Of equality deletes: the fields that they compare. */
    const int32_t *equality_ids;
    size_t equality_id_count;

    /* Of position deletes: the only data file that they are for, or NULL. */
    const char *referenced_data_file;
    /* Of a deletion vector: its place in the Puffin file `path`. Otherwise the size is 0. */
    int64_t content_offset;
    int64_t content_size_bytes;
};

static inline bool data_file_is_vector(const struct data_file *file)
{
    return file->content_size_bytes > 0;
}

struct manifest_entry {
    enum entry_status status;
    int64_t snapshot_id;     /* that added the file */
    int64_t sequence_number; /* of its data */
    int64_t file_sequence_number;
    struct data_file file;
};

/* The values that one partition field has in a manifest. */
struct partition_summary {
    bool contains_null;
    bool contains_nan; /* true when unknown */
    /* As value_serialize writes the field's type. `data` is NULL where there is no bound. */
    struct bytes lower;
    struct bytes upper;
};

/* An entry of a manifest list. */
struct manifest {
    const char *path;
    int64_t size_bytes;
    int32_t spec_id;
    enum manifest_content content;
    int64_t sequence_number;
    int64_t min_sequence_number;
    int64_t snapshot_id;    /* that added the manifest */
    int64_t file_counts[3]; /* by entry_status */
    int64_t row_counts[3];
    const struct partition_summary *summaries; /* for each field of the spec, or none */
    size_t summary_count;
    bool has_first_row_id; /* in format 3, for data */
    int64_t first_row_id;  /* from which its files that have none of their own are numbered */
};

static inline int64_t manifest_live_files(const struct manifest *manifest)
{
    return manifest->file_counts[ENTRY_ADDED] + manifest->file_counts[ENTRY_EXISTING];
}

/* `{0}` is empty. */
struct manifest_list {
    struct manifest *items;
    size_t count;
    struct arena arena; /* holds what the items point to */
};

/* Appends the entries of the list at `uri`. Counts that format 1 leaves out are taken from the
 * manifests. Free `list` after a failure too. ERROR_CORRUPT; here and below, ERROR_UNSUPPORTED for
 * what is encrypted. */
bool manifest_list_read(struct store *store, const char *uri, struct manifest_list *list,
                        struct error *err);
void manifest_list_free(struct manifest_list *list);

struct manifest_reader;

/* `spec` is the one that `manifest->spec_id` names. Both must outlive the reader. */
bool manifest_open(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, struct manifest_reader **out,
                   struct error *err);
/* The next live entry, with inherited numbers filled in, valid until the next call; NULL at the
 * end. partition_key_values gives its partition's values. */
bool manifest_next(struct manifest_reader *reader, const struct manifest_entry **out,
                   struct error *err);
void manifest_close(struct manifest_reader *reader); /* takes NULL */

typedef bool manifest_visit(void *context, const struct manifest_entry *entry, struct error *err);
/* Visits each live entry, until a visit fails. */
bool manifest_each(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, manifest_visit *visit, void *context,
                   struct error *err);

/* The columns whose statistics are wanted, their sizes aside. */
struct stats_choice {
    const int32_t *field_ids;
    size_t count;
};

/* The same, but faster: entries have only those statistics. A NULL `choice` keeps all. */
bool manifest_skim(struct store *store, const struct manifest *manifest,
                   const struct partition_spec *spec, const struct stats_choice *choice,
                   manifest_visit *visit, void *context, struct error *err);

/* NULL if the file has none for that column. */
const struct column_stats *data_file_stats(const struct data_file *file, int32_t field_id);
/* The URI of the only data file that these deletes are for; `data` is NULL if there may be several.
 */
struct bytes data_file_target(const struct data_file *file);
