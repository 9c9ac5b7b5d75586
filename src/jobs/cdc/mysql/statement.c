#include "jobs/cdc/mysql/statement.h"

#include <stdlib.h>

struct reader {
    struct words words;
    struct effects *effects;
    const char *usual_schema;
    struct effect table; /* the one last named */
};

static char *take_name(struct reader *reader)
{
    return words_take_name(&reader->words, &reader->effects->arena);
}

static bool take_table_into(struct reader *reader, const char **schema, const char **name)
{
    *schema = reader->usual_schema;
    *name = take_name(reader);
    if (words_take(&reader->words, ".")) {
        *schema = *name ? *name : *schema;
        *name = take_name(reader);
    }
    return *name != NULL;
}

static bool take_table(struct reader *reader)
{
    if (!words_take(&reader->words, "IF EXISTS"))
        words_take(&reader->words, "IF NOT EXISTS");
    TRY(take_table_into(reader, &reader->table.schema, &reader->table.name));
    if (words_take(&reader->words, "WAIT"))
        words_next(&reader->words);
    words_take(&reader->words, "NOWAIT");
    return true;
}

static struct effect *add(struct reader *reader, enum effect_kind kind, const char *column)
{
    struct effect *effect = ARRAY_PUSH(reader->effects->items, reader->effects->count);
    *effect = reader->table;
    effect->kind = kind;
    effect->column = column;
    return effect;
}

/* Moves past the next `phrase` that is outside parentheses, or else to the end. */
static bool seek(struct words *words, const char *phrase)
{
    for (; words->kind != WORD_END; words_next(words))
        if (words->depth == 0 && words_take(words, phrase))
            return true;
    return false;
}

static void take_new_table_name(struct reader *reader)
{
    const char *schema, *name;
    if (take_table_into(reader, &schema, &name)) {
        struct effect *effect = add(reader, EFFECT_RENAME_TABLE, NULL);
        effect->new_schema = schema;
        effect->new_name = name;
    }
}

/* ---- A clause of ALTER TABLE ---- */

static bool is_in_clause(const struct words *words, size_t depth)
{
    return words->kind != WORD_END && words->depth >= depth &&
           !(words->depth == depth && words_are(words, ","));
}

static void skip_clause(struct words *words, size_t depth)
{
    while (is_in_clause(words, depth))
        words_next(words);
}

/* Whether the rest of the clause has `phrase`, outside parentheses of its own. */
static bool clause_has(struct words words, const char *phrase)
{
    for (size_t depth = words.depth; is_in_clause(&words, depth); words_next(&words))
        if (words.depth == depth && words_are(&words, phrase))
            return true;
    return false;
}

#define IS_COMPUTED "AS|AUTO_INCREMENT|SERIAL"

static bool begins_null(struct words definition)
{
    /* A TIMESTAMP may be NOT NULL without saying so. */
    if (words_are(&definition, "TIMESTAMP") && !clause_has(definition, "NULL"))
        return false;
    return !clause_has(definition, IS_COMPUTED "|KEY") && !clause_has(definition, "NOT NULL") &&
           clause_has(definition, "DEFAULT") == clause_has(definition, "DEFAULT NULL");
}

/* In a strict mode, a value that these types cannot hold as it is fails the statement. Others
 * round, pad or respell. From another family of types, the engine sees the change for itself. */
static bool keeps_values(struct words definition)
{
    return definition.sql_mode & SQL_MODE_STRICT && !clause_has(definition, IS_COMPUTED) &&
           words_are(&definition, "TINYINT|SMALLINT|MEDIUMINT|INT|INTEGER|BIGINT|VARCHAR|"
                                  "VARBINARY|TEXT|MEDIUMTEXT|LONGTEXT|BLOB|MEDIUMBLOB|LONGBLOB");
}

static void read_addition(struct reader *reader)
{
    struct words *words = &reader->words;
    size_t depth = words->depth;
    if (clause_has(*words, "UNIQUE|PRIMARY"))
        add(reader, EFFECT_ADD_UNIQUE_KEY, NULL);
    const char *name = NULL;
    if (!words_are(words, "CONSTRAINT|PRIMARY|UNIQUE|INDEX|KEY|FULLTEXT|SPATIAL|FOREIGN|CHECK|"
                          "PARTITION") &&
        !words_are(words, "PERIOD|VECTOR FOR|INDEX|KEY"))
        name = take_name(reader);
    if (name)
        add(reader, begins_null(*words) ? EFFECT_ADD_NULL_COLUMN : EFFECT_ADD_FILLED_COLUMN, name);
    skip_clause(words, depth);
}

static void skip_column_prefix(struct words *words)
{
    words_take(words, "COLUMN");
    if (!words_take(words, "IF EXISTS"))
        words_take(words, "IF NOT EXISTS");
}

static void read_add(struct reader *reader)
{
    skip_column_prefix(&reader->words);
    bool is_list = words_take(&reader->words, "(");
    do
        read_addition(reader);
    while (is_list && words_take(&reader->words, ","));
}

static void read_drop(struct reader *reader)
{
    if (words_are(&reader->words, "INDEX|KEY|PRIMARY|FOREIGN|CHECK|CONSTRAINT") ||
        words_are(&reader->words, "PERIOD FOR|IF"))
        return;
    skip_column_prefix(&reader->words);
    const char *name = take_name(reader);
    if (name)
        add(reader, EFFECT_DROP_COLUMN, name);
}

enum change { MODIFY, CHANGE, RENAME };

static void read_change(struct reader *reader, enum change change)
{
    skip_column_prefix(&reader->words);
    const char *name = take_name(reader);
    words_take(&reader->words, "TO");
    const char *new_name = change == MODIFY ? name : take_name(reader);
    if (!name || !new_name)
        return;
    if (strcmp(name, new_name) != 0)
        add(reader, EFFECT_RENAME_COLUMN, name)->new_name = new_name;
    if (change != RENAME && !keeps_values(reader->words))
        add(reader, EFFECT_CONVERT, new_name);
    if (clause_has(reader->words, "UNIQUE|PRIMARY"))
        add(reader, EFFECT_ADD_UNIQUE_KEY, NULL);
}

/* After such a clause, all that matters is whether a second table is named. */
static bool read_moved_rows(struct reader *reader)
{
    struct words *words = &reader->words;
    bool moves = words_are(words, "DROP|TRUNCATE|EXCHANGE|CONVERT|DISCARD|IMPORT "
                                  "PARTITION|TABLESPACE|TABLE") ||
                 words_are(words, "ADD|DROP SYSTEM VERSIONING");
    /* New lists may leave values out, whose rows then vanish. */
    if (words_take(words, "REORGANIZE PARTITION"))
        while (words->kind != WORD_END && !(moves = words_take(words, "VALUES IN")))
            words_next(words);
    if (!moves)
        return false;
    add(reader, EFFECT_REPLACE_ROWS, NULL);
    if (seek(words, "TABLE") && take_table(reader))
        add(reader, EFFECT_REPLACE_ROWS, NULL);
    return true;
}

static void read_clause(struct reader *reader)
{
    struct words *words = &reader->words;
    if (words_take(words, "ADD")) {
        read_add(reader);
    } else if (words_take(words, "DROP")) {
        read_drop(reader);
    } else if (words_take(words, "MODIFY")) {
        read_change(reader, MODIFY);
    } else if (words_take(words, "CHANGE")) {
        read_change(reader, CHANGE);
    } else if (words_take(words, "RENAME COLUMN")) {
        read_change(reader, RENAME);
    } else if (words_take(words, "RENAME") && !words_are(words, "INDEX|KEY")) {
        words_take(words, "TO|AS|=");
        take_new_table_name(reader);
    } else if (words_take(words, "CONVERT TO") && !clause_has(*words, "SET|CHARSET UTF8MB4")) {
        add(reader, EFFECT_CONVERT, NULL);
    }
}

/* ---- ALTER TABLE as a whole ---- */

enum turn { TURN_OLD_COLUMNS, TURN_NEW_COLUMNS, TURN_TABLE_NAME, TURNS };

static enum turn turn_of(enum effect_kind kind)
{
    if (kind == EFFECT_DROP_COLUMN || kind == EFFECT_RENAME_COLUMN)
        return TURN_OLD_COLUMNS;
    return kind == EFFECT_RENAME_TABLE ? TURN_TABLE_NAME : TURN_NEW_COLUMNS;
}

/* Clauses happen at once, in whatever order they are written. */
static void put_in_order(struct effects *effects, size_t first)
{
    size_t count = effects->count - first;
    struct effect *clauses = arena_alloc(&effects->arena, count, sizeof *clauses);
    memcpy(clauses, effects->items + first, count * sizeof *clauses);
    for (enum turn turn = 0; turn < TURNS; turn++)
        for (size_t i = 0; i < count; i++)
            if (turn_of(clauses[i].kind) == turn)
                effects->items[first++] = clauses[i];
}

static void read_alter(struct reader *reader)
{
    struct words *words = &reader->words;
    words_take(words, "ONLINE");
    bool drops_duplicates = words_take(words, "IGNORE");
    if (!words_take(words, "TABLE") || !take_table(reader))
        return;
    size_t first = reader->effects->count;
    add(reader, EFFECT_ALTER, NULL);
    if (drops_duplicates)
        add(reader, EFFECT_REPLACE_ROWS, NULL);
    while (words->kind != WORD_END && !read_moved_rows(reader)) {
        read_clause(reader);
        skip_clause(words, 0);
        words_next(words);
    }
    put_in_order(reader->effects, first);
}

/* ---- Other statements ---- */

static void read_whole_schema(struct reader *reader)
{
    words_take(&reader->words, "IF EXISTS");
    if ((reader->table.schema = take_name(reader)))
        add(reader, EFFECT_REPLACE_ROWS, NULL);
}

static void read_index(struct reader *reader)
{
    bool is_unique = words_take(&reader->words, "UNIQUE");
    if (!words_are(&reader->words, "INDEX") || !seek(&reader->words, "ON") || !take_table(reader))
        return;
    add(reader, EFFECT_ALTER, NULL);
    if (is_unique)
        add(reader, EFFECT_ADD_UNIQUE_KEY, NULL);
}

static void read_trigger(struct reader *reader)
{
    const char *name =
        seek(&reader->words, "TRIGGER") && take_table(reader) ? reader->table.name : NULL;
    if (name && seek(&reader->words, "ON") && take_table(reader))
        add(reader, EFFECT_ADD_TRIGGER, name);
}

static void read_create(struct reader *reader)
{
    struct words *words = &reader->words;
    bool replaces = words_take(words, "OR REPLACE");
    if (replaces && words_take(words, "DATABASE|SCHEMA")) {
        read_whole_schema(reader);
    } else if (words_are(words, "DEFINER|TRIGGER")) {
        read_trigger(reader);
    } else if (!words_take(words, "TABLE")) {
        read_index(reader);
    } else if (take_table(reader)) {
        if (replaces)
            add(reader, EFFECT_REPLACE_ROWS, NULL);
        add(reader, EFFECT_CREATE, NULL);
        if (seek(words, "SELECT"))
            add(reader, EFFECT_WRITE_ROWS, NULL);
    }
}

static void read_drop_statement(struct reader *reader)
{
    if (words_take(&reader->words, "DATABASE|SCHEMA"))
        read_whole_schema(reader);
    else if (!words_take(&reader->words, "TABLE|TABLES"))
        read_index(reader);
    else
        while (take_table(reader)) {
            add(reader, EFFECT_REPLACE_ROWS, NULL);
            if (!words_take(&reader->words, ","))
                return;
        }
}

static void read_renames(struct reader *reader)
{
    while (take_table(reader) && words_take(&reader->words, "TO")) {
        take_new_table_name(reader);
        words_take(&reader->words, ",");
    }
}

/* Takes every name before `end` for a table's: one that is not does no harm. */
static void read_written(struct reader *reader, const char *end)
{
    struct words *words = &reader->words;
    while (words->kind != WORD_END && !(words->depth == 0 && words_are(words, end))) {
        if ((words->kind != WORD_BARE && words->kind != WORD_QUOTED) ||
            words_are(words, "INTO|FROM|IGNORE|LOW_PRIORITY|AS|JOIN|ON|USING"))
            words_next(words);
        else if (take_table(reader))
            add(reader, EFFECT_WRITE_ROWS, NULL);
    }
}

void statement_read(struct words start, struct bytes schema, struct effects *effects)
{
    struct reader reader = {.words = start,
                            .effects = effects,
                            .usual_schema = arena_copy(&effects->arena, schema.data, schema.size)};
    struct words *words = &reader.words;
    if (words_take(words, "SET STATEMENT"))
        seek(words, "FOR");
    if (words_take(words, "ALTER")) {
        read_alter(&reader);
    } else if (words_take(words, "CREATE")) {
        read_create(&reader);
    } else if (words_take(words, "DROP")) {
        read_drop_statement(&reader);
    } else if (words_take(words, "RENAME TABLE|TABLES")) {
        read_renames(&reader);
    } else if (words_take(words, "TRUNCATE")) {
        words_take(words, "TABLE");
        if (take_table(&reader))
            add(&reader, EFFECT_TRUNCATE, NULL);
    } else if (words_take(words, "INSERT|REPLACE")) {
        read_written(&reader, "(|VALUES|VALUE|SET|SELECT");
    } else if (words_take(words, "UPDATE|DELETE")) {
        read_written(&reader, "SET|WHERE");
    } else if (words_take(words, "LOAD")) {
        if (seek(words, "TABLE") && take_table(&reader))
            add(&reader, EFFECT_WRITE_ROWS, NULL);
    } else if (words_are(words, "SELECT|DO|WITH")) { /* A function may have written anywhere. */
        add(&reader, EFFECT_WRITE_ROWS, NULL);
    }
}

void effects_free(struct effects *effects)
{
    arena_free(&effects->arena);
    free(effects->items);
    *effects = (struct effects){0};
}
