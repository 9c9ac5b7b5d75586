#include "jobs/cdc/mysql/catalogue.h"

#include <stdlib.h>
#include <unistd.h>

#include "formats/mysql_types.h"
#include "jobs/cdc/mysql/files.h"
#include "jobs/cdc/mysql/words.h"

enum { TRIES = 4, TRY_AGAIN_MICROS = 50 * 1000 };

struct type catalogue_type(const char *spelling)
{
    if (strcmp(spelling, "uuid") == 0)
        return (struct type){.id = TYPE_UUID};
    return mysql_column_type(bytes_of(spelling));
}

/* ---- Queries ---- */

/* A view of information_schema, whose first two cells are a schema and a table's name. */
struct view {
    const char *select;
    const char *order;
    size_t width;
};

static const struct view tables_view = {
    "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE, ENGINE, TABLE_ROWS "
    "FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')",
    "1, 2", 5};
static const struct view columns_view = {
    "SELECT TABLE_SCHEMA, TABLE_NAME, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, "
    "COLLATION_NAME, IS_NULLABLE, EXTRA FROM information_schema.COLUMNS WHERE TRUE",
    "ORDINAL_POSITION", CATALOGUE_CELLS};
static const struct view keys_view = {"SELECT TABLE_SCHEMA, TABLE_NAME, INDEX_NAME, COLUMN_NAME "
                                      "FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0",

                                      "INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX", 4};

/* A NULL `schema` or `name` is any. */
static bool fetch(struct mysql_link *link, const struct view *view, const char *schema,
                  const char *name, struct arena *arena, struct link_rows *out, struct error *err)
{
    struct buffer query = {0};
    buffer_printf(&query, "%s AND TABLE_SCHEMA ", view->select);
    if (schema) {
        buffer_text(&query, "= _utf8mb4 ");
        link_put_hex(&query, bytes_of(schema));
    } else {
        buffer_text(&query, "NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')");
    }
    if (name) {
        buffer_text(&query, " AND TABLE_NAME = _utf8mb4 ");
        link_put_hex(&query, bytes_of(name));
    }
    buffer_printf(&query, " ORDER BY %s", view->order);
    bool ok = link_fetch(link, buffer_string(&query), view->width, arena, out, err);
    buffer_free(&query);
    return ok;
}

bool catalogue_columns(struct mysql_link *link, const char *schema, const char *name,
                       struct arena *arena, struct link_rows *out, struct error *err)
{
    return fetch(link, &columns_view, schema, name, arena, out, err);
}

/* ---- One table ---- */

enum part { PART_TABLE, PART_COLUMNS, PART_KEYS, PARTS };

/* A wanted table's rows of each view. */
struct entry {
    struct known_table *known;
    struct link_rows parts[PARTS];
};

static void fill_columns(struct cdc_table *table, const struct entry *entry)
{
    struct arena *arena = &table->arena;
    struct catalogue_column *own = table->own =
        arena_alloc(arena, table->column_count, sizeof *own);
    for (size_t i = 0; i < table->column_count; i++) {
        const char **row = entry->parts[PART_COLUMNS].rows[i];
        table->columns[i] = (struct cdc_column){
            .name = arena_strdup(arena, row[CATALOGUE_NAME]),
            .type = catalogue_type(row[CATALOGUE_TYPE]),
            .source_type = arena_strdup(arena, row[CATALOGUE_TYPE]),
            .is_in_old_rows = true,
            .is_auto_increment = strstr(row[CATALOGUE_EXTRA], "auto_increment") != NULL,
            .began_null = known_story(entry->known, row[CATALOGUE_NAME]) == STORY_BEGAN_NULL};
        own[i] = (struct catalogue_column){arena_strdup(arena, row[CATALOGUE_CHARSET]),
                                           arena_strdup(arena, row[CATALOGUE_COLLATION]),
                                           strcmp(row[CATALOGUE_IS_NULLABLE], "NO") != 0};
    }
}

/* Takes the first index whose parts are all columns with no nulls. False if an index names a
 * column that is not there: the table changed between two queries. */
static bool fill_key(struct cdc_table *table, const struct link_rows *parts)
{
    enum { INDEX = 2, COLUMN = 3 };
    const struct catalogue_column *own = table->own;
    table->key = arena_alloc(&table->arena, parts->count, sizeof *table->key);
    bool is_usable = true;
    for (size_t i = 0; i < parts->count; i++) {
        const char **row = parts->rows[i];
        size_t column = 0;
        while (column < table->column_count &&
               strcmp(table->columns[column].name, row[COLUMN]) != 0)
            column++;
        if (column == table->column_count && *row[COLUMN] && strcmp(row[COLUMN], "row_end") != 0) {
            table->key_count = 0;
            return false;
        }
        is_usable = is_usable && column < table->column_count && !own[column].is_nullable;
        table->key[table->key_count++] = column;
        if (i + 1 < parts->count && strcmp(row[INDEX], parts->rows[i + 1][INDEX]) == 0)
            continue;
        if (is_usable)
            break;
        table->key_count = 0;
        is_usable = true;
    }
    return true;
}

static bool is_in_list(const char *list, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && (at[size] == ',' || at[size] == '\0'))
            return true;
    return false;
}

static bool is_logged(const struct binlog_status *status, const char *schema)
{
    if (*status->only_schemas)
        return is_in_list(status->only_schemas, schema);
    return !is_in_list(status->skipped_schemas, schema);
}

static void find_obstacle(struct cdc_table *table, const char *quoted, const char **row,
                          const struct binlog_status *status)
{
    enum { TYPE = 2, ENGINE = 3 };
    struct error *obstacle = &table->obstacle;
    for (size_t i = 0; i < table->column_count; i++) {
        if (strstr(table->columns[i].source_type, "/* mariadb-5.3 */")) {
            error_format(obstacle, ERROR_UNSUPPORTED,
                         "column \"%s\" is stored in a format that "
                         "the binlog does not describe",
                         table->columns[i].name);
            error_format_hint(obstacle, "ALTER TABLE %s FORCE;", quoted);
        }
        if (strcmp(table->columns[i].source_type, "year(2)") == 0) {
            struct buffer name = {0};
            link_put_name(&name, table->columns[i].name);
            error_format(obstacle, ERROR_UNSUPPORTED,
                         "column \"%s\" is a YEAR(2), whose century only the binlog has",
                         table->columns[i].name);
            error_format_hint(obstacle, "ALTER TABLE %s MODIFY %s YEAR;", quoted,
                              buffer_string(&name));
            buffer_free(&name);
        }
    }
    if (!is_in_list("InnoDB,MyISAM,Aria,MEMORY,ROCKSDB,ARCHIVE", row[ENGINE])) {
        error_format(obstacle, ERROR_UNSUPPORTED,
                     "with the engine \"%s\", its rows are not those that the binlog has",
                     row[ENGINE]);
        error_format_hint(obstacle, "ALTER TABLE %s ENGINE = InnoDB;", quoted);
    }
    if (strcmp(row[TYPE], "SYSTEM VERSIONED") == 0) {
        error_format(obstacle, ERROR_UNSUPPORTED,
                     "it is system-versioned, so the binlog mixes its history with its rows");
        error_format_hint(obstacle,
                          "Leave it out with --exclude, or give up its history: "
                          "ALTER TABLE %s DROP SYSTEM VERSIONING;",
                          quoted);
    }
    if (!is_logged(status, table->schema)) {
        error_format(obstacle, ERROR_UNSUPPORTED, "the binlog leaves its database out");
        error_format_hint(obstacle,
                          "Change binlog_do_db or binlog_ignore_db in the server's option "
                          "file, and restart it.");
    }
}

/* `*is_torn` is set if its parts do not agree. */
static struct cdc_table *make_table(const struct entry *entry, const struct binlog_status *status,
                                    bool *is_torn)
{
    enum { ROW_ESTIMATE = 4 };
    const char **row = entry->parts[PART_TABLE].rows[0];
    struct cdc_table *table = cdc_table_new(row[0], row[1], entry->parts[PART_COLUMNS].count);
    struct buffer quoted = {0};
    link_put_table(&quoted, table->schema, table->name);
    fill_columns(table, entry);
    *is_torn |= !fill_key(table, &entry->parts[PART_KEYS]) || table->column_count == 0;
    table->row_estimate = strtoll(row[ROW_ESTIMATE], NULL, 10);
    table->key_remedy = arena_printf(&table->arena, "ALTER TABLE %s ADD PRIMARY KEY (COLUMN);",
                                     buffer_string(&quoted));
    find_obstacle(table, buffer_string(&quoted), row, status);
    if (entry->known->cascade) {
        error_format(&table->caution, ERROR_UNSUPPORTED,
                     "the binlog lacks the rows that foreign key \"%s\" deletes or updates",
                     entry->known->cascade);
        error_format_hint(&table->caution, "Have the application change those rows itself, or "
                                           "repair them with tarn cdc --verify --repair.");
    }
    buffer_free(&quoted);
    return table;
}

/* ---- All tables ---- */

struct listing {
    struct known_tables *known;
    struct arena arena;
    struct map entries; /* by the address of the known table */
    struct binlog_status status;
};

static bool gather(struct listing *listing, struct error *err)
{
    static const struct view *const views[PARTS] = {&tables_view, &columns_view, &keys_view};
    struct mysql_link *link = listing->known->charsets.link;
    /* Without the binlog or the grant, `check` has more to say, and a list is still of use. */
    listing->status = (struct binlog_status){.only_schemas = "", .skipped_schemas = ""};
    if (!binlog_status_fetch(link, &listing->arena, &listing->status, err))
        TRY(err->code == ERROR_FORBIDDEN || err->code == ERROR_NOT_FOUND);
    for (enum part part = 0; part < PARTS; part++) {
        struct link_rows found;
        TRY(fetch(link, views[part], link->options->database, NULL, &listing->arena, &found, err));
        for (size_t i = 0; i < found.count; i++) {
            const char **row = found.rows[i];
            struct known_table *known = known_find(listing->known, row[0], row[1]);
            uintptr_t address = (uintptr_t)known;
            struct entry *entry = map_get(&listing->entries, MAP_KEY(address));
            if (known && !entry && part == PART_TABLE) {
                entry = mem_zalloc(1, sizeof *entry);
                entry->known = known;
                map_put(&listing->entries, MAP_KEY(address), entry);
            }
            if (entry)
                *ARRAY_PUSH(entry->parts[part].rows, entry->parts[part].count) = row;
        }
    }
    return true;
}

/* MariaDB's information_schema hides foreign keys from a user who can only read, so this takes a
 * query for each table. The answer holds until the log shows a schema change. */
static bool look_for_cascade(struct mysql_link *link, struct known_table *table, struct error *err)
{
    if (table->has_sought_cascade)
        return true;
    struct arena arena = {0};
    struct buffer query = {0};
    buffer_text(&query, "SHOW CREATE TABLE ");
    link_put_table(&query, table->schema, table->name);
    const char **row;
    table->has_sought_cascade = link_fetch_row(link, buffer_string(&query), 2, &arena, &row, err);
    const char *name = NULL;
    struct words words = words_start(bytes_of(table->has_sought_cascade ? row[1] : ""), 0);
    for (; words.kind != WORD_END && !table->cascade; words_next(&words)) {
        if (words_take(&words, "CONSTRAINT"))
            name = words_take_name(&words, &arena);
        if (name && words_are(&words, "ON DELETE|UPDATE CASCADE|SET"))
            table->cascade = mem_strdup(name);
    }
    buffer_free(&query);
    arena_free(&arena);
    return table->has_sought_cascade || err->code != ERROR_UNAVAILABLE;
}

static void free_entry(void *value)
{
    struct entry *entry = value;
    for (enum part part = 0; part < PARTS; part++)
        free(entry->parts[part].rows);
    free(entry);
}

static bool list_once(struct known_tables *known, struct cdc_tables *out, bool *is_torn,
                      struct error *err)
{
    struct listing listing = {.known = known};
    bool ok = gather(&listing, err);
    for (size_t i = 0; ok && i < listing.entries.count; i++) {
        const struct entry *entry = listing.entries.entries[i].value;
        ok = look_for_cascade(known->charsets.link, entry->known, err);
        cdc_tables_add(out, make_table(entry, &listing.status, is_torn));
    }
    map_free(&listing.entries, free_entry);
    arena_free(&listing.arena);
    return ok;
}

/* The views are read one after another, with no lock, so a schema change can come between. */
bool catalogue_list(struct known_tables *known, struct cdc_tables *out, struct error *err)
{
    struct cdc_tables found = {0};
    for (int tries = 1;; tries++) {
        bool is_torn = false;
        bool ok = list_once(known, &found, &is_torn, err);
        if (ok && (!is_torn || tries == TRIES))
            break;
        cdc_tables_free(&found);
        TRY(ok || (err->code == ERROR_CONFLICT && tries < TRIES));
        usleep(TRY_AGAIN_MICROS);
    }
    for (size_t i = 0; i < found.count; i++)
        cdc_tables_add(out, found.items[i]);
    free(found.items);
    return true;
}
