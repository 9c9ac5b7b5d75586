/* layout.h: fields as DuckDB spells them, and as files that were written earlier hold them.
 *
 * DuckDB's Parquet reader matches columns by field id, but the fields inside them by name. That is
 * enough until a nested field is renamed or dropped. From then on files are grouped by layout, each
 * group is read under its own names, and expressions rebuild today's columns. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

/* Files whose nested fields have the same ids and names. */
struct layout {
    struct map names;       /* field id to its name in these files */
    struct map first_child; /* field id to the name of its first child in these files */
    struct source_file **files;
    size_t file_count;
};

/* Whether every nested field that the table has ever had is still there, under the same name. */
bool layout_is_stable(const struct metadata *metadata, bool *out, struct error *err);
/* Reads the footers of the source's files. `out` gains a `struct layout` for each group; free it
 * with map_free(out, layout_release), after a failure too. */
bool layout_group_files(struct duck_session *session, const struct source *source, struct map *out,
                        struct error *err);
void layout_release(void *layout);

/* Appends a field's name, quoted. */
void layout_format_name(const struct field *field, struct buffer *sql);
/* Appends DuckDB's type for a field: as such files hold it or, with a NULL `layout`, as it is. */
void layout_format_type(const struct layout *layout, const struct field *field, struct buffer *sql);
/* Appends an expression that makes `value`, of the first of those types, into the second. */
void layout_format_conversion(const struct layout *layout, const struct field *field,
                              const char *value, struct buffer *sql);
