/* layout.h: fields as DuckDB spells them, and how to get them from files that hold them otherwise.
 *
 * DuckDB's Parquet reader matches columns by field id, but the fields inside them by name, and it
 * casts whatever it finds. That is enough for tarn's own files until a nested field is renamed or
 * dropped. All others are grouped by footer.h; each group is read under its own names and types,
 * and expressions make today's columns of those. */
#pragma once

#include "sql/footer.h"

/* Whether every nested field that the table has ever had is known to be there still, under the same
 * name, and no float or date has been promoted. */
bool layout_is_stable(const struct metadata *metadata);

/* For a stable table: whether tarn's files hold each of these columns, if at all, under its name
 * and as its type, and nothing else under that name. */
bool layout_goes_by_name(const struct metadata *metadata, const struct source_column *columns,
                         size_t count);

/* Appends a field's name, quoted. */
void layout_format_name(const struct field *field, struct buffer *sql);
/* Appends DuckDB's type for a field. */
void layout_format_type(const struct field *field, struct buffer *sql);

/* What a read_parquet() that goes by name is called. */
#define LAYOUT_ALIAS "\"the files\""

/* Files that one read_parquet() reads, in its order. */
struct layout {
    const struct footer_group *group; /* NULL if they hold their fields as the schema has them */
    struct source_file **files;
    size_t file_count;
    bool by_name;               /* only with no `group`, and if layout_goes_by_name */
    const struct map *defaults; /* from absent.h */
    bool lacks_nothing;         /* otherwise the query fails */
};

/* Appends the reader's `schema` option for these columns. */
void layout_format_reading(const struct layout *layout, const struct source_column *columns,
                           size_t count, struct buffer *sql);
/* Appends an expression for one of them. Where the files hold something that its type cannot be
 * read from, the expression raises an error: so only a query that uses it fails. */
void layout_format_column(const struct layout *layout, const struct field *field,
                          struct buffer *sql);
