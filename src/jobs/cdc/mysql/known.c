#include "jobs/cdc/mysql/known.h"

#include <stdlib.h>

#include "jobs/cdc/mysql/catalogue.h"

/* ---- Which tables ---- */

/* gh-ost's and pt-online-schema-change's. */
bool known_is_working_table(const char *name)
{
    static const char *const endings[] = {"_gho", "_ghc", "_ghk", "_del", "_new", "_old"};
    const char *ending = strrchr(name, '_');
    for (size_t i = 0; name[0] == '_' && ending > name + 1 && i < ARRAY_COUNT(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return false;
}

static bool is_wanted(const struct cdc_options *options, const char *schema, const char *name)
{
    static const char *const own[] = {"mysql", "sys", "information_schema", "performance_schema"};
    for (size_t i = 0; i < ARRAY_COUNT(own); i++)
        if (strcmp(schema, own[i]) == 0)
            return false;
    return (!options->database || strcmp(schema, options->database) == 0) &&
           !known_is_working_table(name) && options->wants(options->context, schema, name);
}

static struct known_table *find(struct known_tables *tables, struct bytes key, const char *schema,
                                const char *name)
{
    struct known_table *table = map_get(&tables->by_names, key);
    if (table || !is_wanted(tables->charsets.link->options, schema, name))
        return table;
    table = mem_zalloc(1, sizeof *table);
    table->schema = mem_strdup(schema);
    table->name = mem_strdup(name);
    map_put(&tables->by_names, key, table);
    return table;
}

struct known_table *known_find(struct known_tables *tables, const char *schema, const char *name)
{
    tables->key.size = 0;
    buffer_printf(&tables->key, "%c%s%c%c%s%c", (char)strlen(schema), schema, 0, (char)strlen(name),
                  name, 0);
    return find(tables, buffer_bytes(&tables->key), schema, name);
}

struct known_table *known_find_logged(struct known_tables *tables,
                                      const struct binlog_map_head *head)
{
    return find(tables, head->names, (const char *)head->schema.data,
                (const char *)head->name.data);
}

static void undefine(struct known_table *table)
{
    cdc_table_free(table->definition);
    table->definition = NULL;
    table->flaw = NULL;
    table->logged.size = 0;
    arena_free(&table->arena);
}

void known_doubt(struct known_table *table)
{
    undefine(table);
    free(table->cascade);
    table->cascade = NULL;
    table->has_sought_cascade = false;
}

static void free_table(void *value)
{
    struct known_table *table = value;
    known_doubt(table);
    buffer_free(&table->logged);
    map_free(&table->stories, free);
    free(table->schema);
    free(table->name);
    free(table);
}

void known_free(struct known_tables *tables)
{
    map_free(&tables->by_names, free_table);
    mysql_charsets_free(&tables->charsets);
    buffer_free(&tables->key);
}

/* ---- Stories ---- */

enum column_story known_story(const struct known_table *table, const char *column)
{
    if (table->stories.count == 0)
        return STORY_NONE;
    struct buffer key = {0};
    name_fold(bytes_of(column), &key);
    const enum column_story *story = map_get(&table->stories, buffer_bytes(&key));
    buffer_free(&key);
    return story ? *story : STORY_NONE;
}

void known_set_story(struct known_table *table, const char *column, enum column_story story)
{
    struct buffer key = {0};
    name_fold(bytes_of(column), &key);
    free(map_put(&table->stories, buffer_bytes(&key), mem_copy(&story, sizeof story)));
    buffer_free(&key);
}

/* ---- Definitions ---- */

/* A type of the catalogue's that makes the same column. */
static const char *spell(const struct binlog_column *column, struct arena *arena)
{
    switch (column->type) {
    case BINLOG_TYPE_TINY:
    case BINLOG_TYPE_SHORT:
    case BINLOG_TYPE_INT24:
    case BINLOG_TYPE_YEAR:
        return "mediumint";
    case BINLOG_TYPE_LONG:
        return column->is_unsigned ? "int unsigned" : "int";
    case BINLOG_TYPE_LONGLONG:
        return column->is_unsigned ? "bigint unsigned" : "bigint";
    case BINLOG_TYPE_FLOAT:
        return "float";
    case BINLOG_TYPE_DOUBLE:
        return "double";
    case BINLOG_TYPE_DECIMAL:
        return arena_printf(arena, "decimal(%u,%u)", column->length, column->scale);
    case BINLOG_TYPE_BIT:
        return arena_printf(arena, "bit(%u)", column->length);
    case BINLOG_TYPE_DATE:
        return "date";
    case BINLOG_TYPE_TIME:
        return "time";
    case BINLOG_TYPE_DATETIME:
        return "datetime";
    case BINLOG_TYPE_TIMESTAMP:
        return "timestamp";
    case BINLOG_TYPE_JSON:
    case BINLOG_TYPE_ENUM:
    case BINLOG_TYPE_SET:
        return "text";
    default:
        if (column->guise != BINLOG_PLAIN)
            return column->guise == BINLOG_UUID ? "uuid" : "text";
        return column->collation == BINLOG_COLLATION_BINARY ? "blob" : "text";
    }
}

static bool may_be_disguised(const struct binlog_column *column)
{
    return column->type == BINLOG_TYPE_CHAR && column->collation == BINLOG_COLLATION_BINARY &&
           (column->length == 4 || column->length == 16);
}

/* For a type that the column is known to have had at some time. */
static enum binlog_guise guise_of(const struct binlog_column *column, enum type_id type)
{
    if (type == TYPE_UUID && column->length == 16)
        return BINLOG_UUID;
    return type == TYPE_STRING ? BINLOG_INET : BINLOG_PLAIN;
}

/* Gives whether the catalogue has the column with a type that is logged as this one is. */
static bool take_listed_guise(struct binlog_column *column, const struct link_rows *listed)
{
    for (size_t i = 0; i < listed->count; i++) {
        const char *type = listed->rows[i][CATALOGUE_TYPE];
        bool suits = column->length == 4 ? !strcmp(type, "binary(4)") || !strcmp(type, "inet4")
                                         : !strcmp(type, "binary(16)") || !strcmp(type, "inet6") ||
                                               !strcmp(type, "uuid");
        if (suits && strcmp(listed->rows[i][CATALOGUE_NAME], column->name) == 0) {
            column->guise = guise_of(column, catalogue_type(type).id);
            return true;
        }
    }
    return false;
}

/* The catalogue is of now, and the log may be behind a rename, a drop or a change of type. */
static bool find_guises(struct mysql_link *link, struct known_table *table, struct error *err)
{
    const struct cdc_options *options = link->options;
    struct link_rows listed = {0};
    for (size_t i = 0; link->is_mariadb && i < table->map.count; i++) {
        struct binlog_column *column = &table->map.columns[i];
        if (!may_be_disguised(column))
            continue;
        if (!listed.rows)
            TRY(catalogue_columns(link, table->schema, table->name, &table->arena, &listed, err));
        const struct type *type =
            options->recall_type(options->context, table->schema, table->name, column->name);
        if (!take_listed_guise(column, &listed) && type)
            column->guise = guise_of(column, type->id);
    }
    return true;
}

static bool find_charset(struct known_tables *tables, struct known_table *table,
                         struct binlog_column *column, struct error *err)
{
    TRY(mysql_charsets_find(&tables->charsets, column->collation, &column->charset, err));
    struct buffer room = {0};
    bool ok = true;
    for (size_t i = 0; ok && column->charset && i < column->member_count; i++) {
        struct bytes text;
        if ((ok = mysql_charset_convert(column->charset, column->members[i], &room, &text, err)))
            column->members[i] =
                bytes_make(arena_copy(&table->arena, text.data, text.size), text.size);
    }
    buffer_free(&room);
    return ok;
}

/* MariaDB keeps a long unique key as a hash, in a column that only its binlog shows. */
static bool is_hidden(const struct binlog_column *column)
{
    static const char prefix[] = "DB_ROW_HASH_";
    return column->type == BINLOG_TYPE_LONGLONG &&
           strncmp(column->name, prefix, sizeof prefix - 1) == 0;
}

static bool make_definition(struct known_tables *tables, struct known_table *table,
                            struct error *err)
{
    struct mysql_link *link = tables->charsets.link;
    TRY(find_guises(link, table, err));
    size_t count = table->map.count;
    while (link->is_mariadb && count > 1 && is_hidden(&table->map.columns[count - 1]))
        count--;
    struct cdc_table *made = table->definition = cdc_table_new(table->schema, table->name, count);
    for (size_t i = 0; i < count; i++) {
        struct binlog_column *column = &table->map.columns[i];
        TRY(find_charset(tables, table, column, err));
        made->columns[i] =
            (struct cdc_column){.name = arena_strdup(&made->arena, column->name),
                                .type = catalogue_type(spell(column, &table->arena)),
                                .is_in_old_rows = true,
                                .began_null = known_story(table, column->name) == STORY_BEGAN_NULL};
    }
    return true;
}

bool known_define(struct known_tables *tables, struct known_table *table, struct bytes columns,
                  struct error *err)
{
    if (columns.size > 0 && bytes_equal(columns, buffer_bytes(&table->logged)))
        return true;
    undefine(table);
    buffer_append(&table->logged, columns.data, columns.size);
    bool is_mariadb = tables->charsets.link->is_mariadb;
    if (binlog_map_parse(columns, is_mariadb, &table->arena, &table->map, err))
        return make_definition(tables, table, err);
    table->flaw = arena_strdup(&table->arena, err->message);
    return err->code == ERROR_UNSUPPORTED;
}
