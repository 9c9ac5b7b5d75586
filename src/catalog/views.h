/* views.h: the catalog's Iceberg views. They share identifiers with tables, and only
 * a filter has a topic (view_topics.h). Any thread. Calls that say "Blocks" stay off the loop, and
 * their ERROR_IO leaves the outcome unknown. ERROR_NOT_FOUND means that the view is missing, or for
 * a new name its namespace. */
#pragma once

#include "catalog/names.h"

enum { CATALOG_VIEWS_MAX = 10000 };

/* A view's metadata file. `{0}` is empty. */
struct view_file {
    char *location;
    struct buffer text;
};

void view_file_free(struct view_file *file);

/* ERROR_NOT_FOUND unless it exists. Names match exactly. */
bool catalog_check_view(struct catalog *catalog, struct identifier view, struct error *err);
/* A new, sorted array of the names in a namespace. */
json_t *catalog_views(struct catalog *catalog, const char *namespace_name);

/* These block. The caller frees `out`, also after a failure. */

bool catalog_load_view(struct catalog *catalog, struct identifier view, struct view_file *out,
                       struct error *err);
/* `request` is the REST catalog's CreateViewRequest. Names and locations are checked as a table's
 * are, and the rest as in iceberg/view_metadata.h. */
bool catalog_create_view(struct catalog *catalog, struct identifier view, const json_t *request,
                         struct view_file *out, struct error *err);
/* From a file under an outer root, or in the folder that a dropped view left. */
bool catalog_register_view(struct catalog *catalog, struct identifier view, const char *file,
                           struct view_file *out, struct error *err);
/* `request` is a CommitViewRequest. ERROR_CONFLICT if a requirement fails. */
bool catalog_commit_view(struct catalog *catalog, struct identifier view, const json_t *request,
                         struct view_file *out, struct error *err);
bool catalog_rename_view(struct catalog *catalog, struct identifier from, struct identifier to,
                         struct error *err);
/* Deletes its own folder too, unless its property gc.enabled is false. */
bool catalog_drop_view(struct catalog *catalog, struct identifier view, struct error *err);

/* ---- By the names that commands use ---- */

/* The member of a version's summary in which tarn lists the tables and views that its query names:
 * a JSON array of their names, as commands take them. */
#define VIEW_SUMMARY_READS "tarn.reads"
/* And the one that says why its text for Spark only fails. */
#define VIEW_SUMMARY_OBSTACLE "tarn.spark-obstacle"
/* The table that it only filters; or else why its query is no such filter. */
#define VIEW_SUMMARY_FILTERS "tarn.filters"
#define VIEW_SUMMARY_NO_FILTER "tarn.filter-obstacle"

/* Finds the view that goes by a name such as "web.recent", whatever its letter case. */
bool catalog_find_view(struct catalog *catalog, const char *name, struct flat_name *out);
/* A new array of {"id", "name", "namespace", "view", "reads"} for each view with such a name. */
json_t *catalog_list_views(struct catalog *catalog);
/* A new array of the names of the views that read the table or view with this name. */
json_t *catalog_view_readers(struct catalog *catalog, const char *name);

/* Blocks. For a rebuilt metastore: stores again what follows from the view's metadata. */
bool catalog_restate_view(struct catalog *catalog, struct identifier view, struct error *err);
