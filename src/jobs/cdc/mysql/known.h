/* known.h: the wanted tables that this run has met, and each one's definition in the log. */
#pragma once

#include "jobs/cdc/mysql/charset.h"
#include "jobs/cdc/mysql/table_map.h"

/* What statements have told of a column's name. A reused one has meant another column. */
enum column_story { STORY_NONE, STORY_BEGAN_NULL, STORY_BEGAN_FILLED, STORY_REUSED };

struct known_table {
    char *schema;
    char *name;
    struct map stories; /* by folded name */
    uint64_t stale_in;  /* the caller's */

    bool has_tool_triggers; /* pt-online-schema-change is copying it */
    bool has_sought_cascade;
    char *cascade; /* a foreign key that changes its rows; or NULL */

    /* From its last table map. `definition` is NULL if that cannot be read, and `flaw` says why. */
    struct buffer logged;
    struct binlog_map map;
    struct cdc_table *definition; /* It leaves out hidden columns, which come last. */
    struct arena arena;
    char *flaw;
};

/* Set `charsets.link` in a zeroed one. */
struct known_tables {
    struct mysql_charsets charsets;
    struct map by_names;
    struct buffer key;
};

/* Whether a migration tool would give this name to a table of its own. */
bool known_is_working_table(const char *name);

/* Adds it if it is new. NULL if it is not wanted. */
struct known_table *known_find(struct known_tables *tables, const char *schema, const char *name);
struct known_table *known_find_logged(struct known_tables *tables,
                                      const struct binlog_map_head *head);
void known_free(struct known_tables *tables);

/* Brings the table's definition up to a table map's. It may ask the server. */
bool known_define(struct known_tables *tables, struct known_table *table, struct bytes columns,
                  struct error *err);
/* After a schema change: the next table map makes a new definition, even if it looks the same. */
void known_doubt(struct known_table *table);

enum column_story known_story(const struct known_table *table, const char *column);
void known_set_story(struct known_table *table, const char *column, enum column_story story);
