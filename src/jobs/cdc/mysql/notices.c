#include "jobs/cdc/mysql/notices.h"

#include <stdlib.h>

static const char *keep(struct arena *arena, const char *text)
{
    return text ? arena_strdup(arena, text) : NULL;
}

/* ---- Wanted tables ---- */

static struct cdc_event *tell(struct notices *notices, const struct known_table *table,
                              enum cdc_event_kind kind, const char *column)
{
    struct cdc_event *event = ARRAY_PUSH(notices->events, notices->count);
    *event = (struct cdc_event){.kind = kind,
                                .schema = table->schema,
                                .name = table->name,
                                .old_column = keep(&notices->effects.arena, column)};
    return event;
}

static void apply_to_column(struct notices *notices, struct known_table *table,
                            const struct effect *effect)
{
    if (effect->kind == EFFECT_ADD_NULL_COLUMN) {
        /* Otherwise it is there already, and the statement had IF NOT EXISTS. */
        if (known_story(table, effect->column) != STORY_BEGAN_FILLED)
            known_set_story(table, effect->column, STORY_BEGAN_NULL);
    } else if (effect->kind == EFFECT_ADD_FILLED_COLUMN) {
        /* A list made meanwhile may have taken it for the earlier column of that name. */
        if (known_story(table, effect->column) == STORY_REUSED)
            tell(notices, table, CDC_STALE_VALUES, NULL);
        known_set_story(table, effect->column, STORY_BEGAN_FILLED);
    } else {
        tell(notices, table, CDC_RENAME_COLUMN, effect->column)->new_column =
            keep(&notices->effects.arena, effect->new_name);
        known_set_story(table, effect->column, STORY_REUSED);
        if (effect->new_name)
            known_set_story(table, effect->new_name, STORY_REUSED);
    }
}

static void apply(struct notices *notices, struct known_table *table, const struct effect *effect)
{
    known_doubt(table);
    switch (effect->kind) {
    case EFFECT_CREATE:
    case EFFECT_ALTER:
    case EFFECT_ADD_UNIQUE_KEY:
        tell(notices, table, CDC_ALTERED, NULL);
        break;
    case EFFECT_ADD_TRIGGER:
        table->has_tool_triggers |= strncmp(effect->column, "pt_osc_", strlen("pt_osc_")) == 0;
        break;
    case EFFECT_TRUNCATE:
        tell(notices, table, CDC_TRUNCATE, NULL);
        break;
    case EFFECT_RENAME_COLUMN:
    case EFFECT_DROP_COLUMN:
    case EFFECT_ADD_NULL_COLUMN:
    case EFFECT_ADD_FILLED_COLUMN:
        apply_to_column(notices, table, effect);
        break;
    case EFFECT_CONVERT:
        tell(notices, table, CDC_STALE_VALUES, effect->column);
        break;
    case EFFECT_WRITE_ROWS:
    case EFFECT_REPLACE_ROWS:
    case EFFECT_RENAME_TABLE:
        notices->has_unlogged_rows |= effect->kind == EFFECT_WRITE_ROWS;
        map_free(&table->stories, free);
        tell(notices, table, CDC_STALE_ROWS, NULL);
        tell(notices, table, CDC_ALTERED, NULL);
        break;
    }
}

static void apply_by_name(struct notices *notices, struct known_tables *tables, const char *schema,
                          const char *name, const struct effect *effect)
{
    struct known_table *table = name ? known_find(tables, schema, name) : NULL;
    if (table)
        apply(notices, table, effect);
    for (size_t i = 0; !name && i < tables->by_names.count; i++) {
        table = tables->by_names.entries[i].value;
        if (!schema || strcmp(schema, table->schema) == 0)
            apply(notices, table, effect);
    }
}

/* ---- Migration tools' copies ---- */

static void free_copy(void *copy)
{
    if (copy)
        effects_free(copy);
    free(copy);
}

static struct bytes key_of(struct notices *notices, const struct effect *effect)
{
    return bytes_of(arena_printf(&notices->effects.arena, "%zu %s%s", strlen(effect->schema),
                                 effect->schema, effect->name));
}

static void remember(struct notices *notices, const struct effect *effect)
{
    struct bytes key = key_of(notices, effect);
    struct effects *copy = map_get(&notices->copies, key);
    if (effect->kind == EFFECT_CREATE) {
        if (notices->copies.count == NOTICES_COPIES_MAX)
            map_free(&notices->copies, free_copy);
        free_copy(map_put(&notices->copies, key, mem_zalloc(1, sizeof *copy)));
    } else if (effect->kind == EFFECT_REPLACE_ROWS || effect->kind == EFFECT_RENAME_TABLE ||
               effect->kind == EFFECT_TRUNCATE) {
        free_copy(map_remove(&notices->copies, key));
    } else if (copy && effect->kind != EFFECT_WRITE_ROWS && effect->kind != EFFECT_ADD_TRIGGER) {
        /* The tools leave out the rows that a new unique key refuses. */
        *ARRAY_PUSH(copy->items, copy->count) = (struct effect){
            .kind = effect->kind == EFFECT_ADD_UNIQUE_KEY ? EFFECT_REPLACE_ROWS : effect->kind,
            .column = keep(&copy->arena, effect->column),
            .new_name = keep(&copy->arena, effect->new_name)};
    }
}

/* Takes a statement that renames T to another name and then _T_gho or _T_new to T. */
static bool take_swap(struct notices *notices, struct known_tables *tables)
{
    const struct effect *away = notices->effects.items;
    if (notices->effects.count != 2 || away[0].kind != EFFECT_RENAME_TABLE ||
        away[1].kind != EFFECT_RENAME_TABLE)
        return false;
    const struct effect *in = away + 1;
    struct known_table *table = known_find(tables, away->schema, away->name);
    const char *stem = in->name + strspn(in->name, "_");
    const char *own = away->name + strspn(away->name, "_");
    if (!table || table != known_find(tables, in->new_schema, in->new_name) ||
        strncmp(stem, own, strlen(own)) != 0)
        return false;
    struct effects *copy = map_remove(&notices->copies, key_of(notices, in));
    /* Anybody may call a table _T_new, and fill it with other rows. */
    bool is_tools =
        table->has_tool_triggers || (copy && strcmp(strrchr(in->name, '_'), "_gho") == 0);
    table->has_tool_triggers = false;
    if (!copy || !is_tools) {
        free_copy(copy);
        return false;
    }
    for (size_t i = 0; i < copy->count; i++)
        apply(notices, table, &copy->items[i]);
    apply(notices, table, &(struct effect){.kind = EFFECT_CONVERT});
    apply(notices, table, &(struct effect){.kind = EFFECT_ALTER});
    apply_by_name(notices, tables, away->new_schema, away->new_name, away);
    free_copy(copy);
    return true;
}

/* ---- Statements ---- */

static void fold(struct arena *arena, const char **name)
{
    if (!*name)
        return;
    struct buffer folded = {0};
    name_fold(bytes_of(*name), &folded);
    *name = arena_copy(arena, folded.data, folded.size);
    buffer_free(&folded);
}

static void forget_statement(struct notices *notices)
{
    effects_free(&notices->effects);
    free(notices->events);
    notices->events = NULL;
    notices->count = 0;
    notices->has_unlogged_rows = false;
}

void notices_read(struct notices *notices, struct known_tables *tables,
                  const struct binlog_query *query)
{
    forget_statement(notices);
    struct effects *effects = &notices->effects;
    statement_read(words_start(query->text, query->sql_mode), query->schema, effects);
    for (size_t i = 0; notices->folds_names && i < effects->count; i++) {
        fold(&effects->arena, &effects->items[i].schema);
        fold(&effects->arena, &effects->items[i].name);
        fold(&effects->arena, &effects->items[i].new_schema);
        if (effects->items[i].kind == EFFECT_RENAME_TABLE)
            fold(&effects->arena, &effects->items[i].new_name);
    }
    if (take_swap(notices, tables))
        return;
    for (size_t i = 0; i < effects->count; i++) {
        const struct effect *effect = &effects->items[i];
        if (effect->name && known_is_working_table(effect->name))
            remember(notices, effect);
        apply_by_name(notices, tables, effect->schema, effect->name, effect);
        if (effect->kind == EFFECT_RENAME_TABLE)
            apply_by_name(notices, tables, effect->new_schema, effect->new_name, effect);
    }
}

void notices_free(struct notices *notices)
{
    forget_statement(notices);
    map_free(&notices->copies, free_copy);
}
