/* source.h: a table as one query sees it, and the files that the query must read of it. */
#pragma once

#include "base/map.h"
#include "iceberg/metadata.h"
#include "sql/filter.h"

#define NAMESPACE_DEFAULT "default"

struct table_name {
    const char *namespace;
    const char *table;
};

struct source_column {
    const struct field *field;
    bool hidden; /* from `*` */
};

struct scan_counts {
    int64_t manifests_read;
    int64_t manifests_skipped;
    int64_t files_read;
    int64_t files_skipped;
    int64_t rows; /* in the files read */
    int64_t bytes;
};

/* What it points to lives in the query's arena, but for `metadata` and `paths`. */
struct source {
    struct table_name name;
    struct metadata *metadata;
    bool scanned;                  /* otherwise the query only lists it or its columns */
    struct source_column *columns; /* of its view, in order */
    size_t column_count;
    struct filter *filter;
    const char **paths; /* of the local files to read */
    size_t path_count;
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
/* Fills `paths` and `counts` with the files that `filter` does not rule out. */
bool source_plan(struct source *source, struct store *store, struct arena *arena,
                 struct error *err);
void source_free(struct source *source);
