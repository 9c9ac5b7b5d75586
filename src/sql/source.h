/* source.h: a table as one query sees it, and the files that the query must read of it. */
#pragma once

#include <roaring/roaring.h>

#include "base/map.h"
#include "iceberg/manifest.h"
#include "iceberg/metadata.h"
#include "sql/filter.h"

#define NAMESPACE_DEFAULT "default"
/* The key of a materialized view's table, which is none of its query's columns. */
#define COLUMN_VIEW_KEY "_view_key"

struct duck_session;
struct reach;

struct table_name {
    const char *namespace;
    const char *table;
};

struct source_column {
    const struct field *field;
    bool hidden; /* from `*` */
};

/* What the files of one partition share. */
struct source_partition {
    const struct partition_spec *spec;
    struct bytes key;
    size_t index;
    int64_t min_sequence_number; /* of its data files that are read */
};

/* A data file to read. */
struct source_file {
    const char *uri;
    const char *path; /* for DuckDB */
    size_t index;     /* among its source's */
    int64_t row_count;
    roaring_bitmap_t *deleted; /* positions; or NULL */

    const struct source_partition *partition;
    int64_t sequence_number;
    bool needs_footer; /* to be read right, as when another engine wrote it: see layout.h */
    bool is_one_group; /* its manifest says that it has a single row group */
    bool has_vector;
};

/* Files are data files. */
struct scan_counts {
    int64_t manifests_read;
    int64_t manifests_skipped;
    int64_t files_read;
    int64_t files_skipped;
    int64_t row_groups_skipped; /* in the files read, once row_groups_discount has looked */
    int64_t rows;               /* in the files read, less those */
    int64_t bytes;
};

/* What it points to lives in the query's arena, but for `metadata`, `files` and their bitmaps. */
struct source {
    struct table_name name;
    struct metadata *metadata;
    bool scanned;                  /* otherwise the query only lists it or its columns */
    struct source_column *columns; /* of its view, in order */
    size_t column_count;
    struct filter *filter;
    /* Unless NULL, its view has only the rows that meet this SQL, all of which meet the filter. */
    const char *where;
    struct filter *where_filter;
    /* Unless NULL, chooses among the data files that `filter` leaves. Those that it takes become
     * `files`, in the order of the calls. */
    bool (*wants)(void *context, const struct manifest_entry *entry);
    void *context;
    bool shows_places;   /* its view's rows end with their file's `index` and their position */
    bool lacks_nothing;  /* a file that lacks one of `columns` is an error */
    struct reach *reach; /* or NULL if the session may read any file */
    struct source_file **files;
    size_t file_count;
    struct scan_counts counts;
};

/* Which of tarn's own columns `*` shows. */
enum { SHOWS_RAW = 1 << 0, SHOWS_RESCUED = 1 << 1 };

/* As in SQL, letter case does not count. */
bool table_name_equal(struct table_name a, struct table_name b);
/* The table's name in SQL: "web.clicks", or "quakes" in the default namespace. */
const char *table_name_format(struct table_name name, struct arena *arena);

/* Sets `*out` to the SHOWS_ flags of the columns that hold anything. Manifests never change, so
 * `cache` keeps the answer for each, across queries; free it with map_free(cache, free). */
bool source_find_shown(const struct source *source, struct store *store, struct map *cache,
                       unsigned *out, struct error *err);
/* Fills `columns`: the user's, then those of tarn's own that `shown` has or `query` names. With a
 * NULL `query`, all of them. */
void source_choose_columns(struct source *source, unsigned shown, const char *query,
                           struct arena *arena);
/* Fills `files` and `counts` with the current snapshot's files that `filter` does not rule out, and
 * reads their deletes, of any kind. travel_to makes any snapshot the current one. If some file is
 * out of `reach`, no deletes are read, and the source is good for nothing but source_free. */
bool source_plan(struct source *source, struct duck_session *session, struct store *store,
                 struct arena *arena, struct error *err);
/* tarn names a file with a UUID and nothing more, which no engine does. NULL for any other name. */
const char *source_file_uuid(const char *uri);
/* ERROR_UNSUPPORTED unless it is Parquet. */
bool source_check_format(const struct data_file *file, struct error *err);
/* Adds to `deleted` the positions that the file has. */
void source_file_delete(struct source_file *file, const int64_t *positions, size_t count);
void source_free(struct source *source);
