/* footer.h: how Parquet files hold their fields, from their footers. */
#pragma once

#include "sql/duckdb.h"
#include "sql/source.h"

enum stored_kind { STORED_LEAF, STORED_STRUCT, STORED_LIST, STORED_MAP };

/* A field in a file. As in a schema, a list has one child and a map two, whatever groups Parquet
 * puts between them. */
struct stored {
    enum stored_kind kind;
    int32_t id; /* the file's own or else the name mapping's; -1 if neither has one */
    const char *name;
    const char *type;  /* of a leaf: DuckDB's name for it */
    bool is_bare;      /* a struct of one member, which DuckDB reads as that member alone */
    bool is_ambiguous; /* DuckDB would take an earlier sibling for it */
    struct stored *children;
    size_t child_count;
};

/* Files with the same schema. */
struct footer_group {
    struct stored root;
    bool has_ids;
    struct source_file **files;
    size_t file_count;
};

/* `{0}` is empty. */
struct footer_groups {
    struct map by_schema; /* of struct footer_group */
    struct arena arena;
};

/* Reads the footers of these files of the table. Free `out` after a failure too. ERROR_UNSUPPORTED
 * for a file without field ids, unless the table has a name mapping. */
bool footer_group_files(struct duck_session *session, const struct metadata *metadata,
                        struct source_file *const *files, size_t count, struct footer_groups *out,
                        struct error *err);
void footer_groups_free(struct footer_groups *groups);

/* Whether the table has a name mapping, and so may have files without field ids. */
bool footer_may_lack_ids(const struct metadata *metadata);
