/* The wanted tables, as the engine sees them. */
#include <stdlib.h>

#include "jobs/cdc/postgres/state.h"

bool pg_wants(const struct pg_source *source, const char *schema, const char *name)
{
    bool is_the_servers =
        !*schema || strncmp(schema, "pg_", 3) == 0 || strcmp(schema, "information_schema") == 0;
    /* The working tables of pg_repack and pg-osc. */
    bool is_a_tools = strcmp(schema, "repack") == 0 || strncmp(name, "pgosc_", 6) == 0;
    return !is_the_servers && !is_a_tools &&
           source->options->wants(source->options->context, schema, name);
}

static bool choose(struct pg_source *source, struct buffer *oids, struct error *err)
{
    struct pg_link *link = &source->link;
    TRY(pg_run(link, err,
               "SELECT c.oid, n.nspname, c.relname FROM pg_class c"
               " JOIN pg_namespace n ON n.oid = c.relnamespace"
               " WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition"));
    buffer_byte(oids, '{');
    for (size_t row = 0; row < pg_row_count(link); row++)
        if (pg_wants(source, pg_text(link, row, 1), pg_text(link, row, 2)))
            buffer_printf(oids, "%s%s", oids->size > 1 ? "," : "", pg_text(link, row, 0));
    buffer_byte(oids, '}');
    return true;
}

static void find_key(const struct pg_entry *entry, struct cdc_table *table)
{
    table->key = arena_alloc(&table->arena, strlen(entry->key), sizeof *table->key);
    char *end;
    for (const char *at = entry->key; *at; at = end) {
        unsigned long number = strtoul(at, &end, 10);
        for (size_t i = 0; i < table->column_count; i++)
            if (table->columns[i].identity == number)
                table->key[table->key_count++] = i;
    }
    if (table->key_count == 0 && entry->has_deferrable_key)
        table->key_flaw = "is deferrable, so rows may share it within a transaction";
    else if (table->key_count == 0 && entry->has_primary_key)
        table->key_flaw = "has a generated column, which the log lacks";
}

static void name_generated_columns(const struct pg_entry *entry, struct error *caution)
{
    struct buffer names = {0};
    for (size_t i = 0; i < entry->attribute_count; i++)
        if (entry->attributes[i].is_generated && !entry->attributes[i].is_dropped)
            buffer_printf(&names, "%s\"%s\"", names.size ? ", " : "", entry->attributes[i].name);
    if (names.size > 0) {
        error_format(caution, ERROR_UNSUPPORTED,
                     "the log lacks generated columns, so these are left out: %s",
                     buffer_string(&names));
        error_format_hint(caution, "Compute them in your queries.");
    }
    buffer_free(&names);
}

static bool define(struct pg_source *source, const struct pg_entry *entry, struct arena *arena,
                   struct cdc_table **out, struct error *err)
{
    const struct pg_attribute **kept = arena_alloc(arena, entry->attribute_count, sizeof(void *));
    struct pg_logged_table logged = {.schema = entry->schema, .name = entry->name};
    logged.columns = arena_alloc(arena, entry->attribute_count, sizeof *logged.columns);
    for (size_t i = 0; i < entry->attribute_count; i++) {
        const struct pg_attribute *attribute = &entry->attributes[i];
        if (attribute->is_dropped || attribute->is_generated)
            continue;
        kept[logged.column_count] = attribute;
        logged.columns[logged.column_count++] = (struct pg_logged_column){
            attribute->name, attribute->type, attribute->modifier, attribute->is_in_old_rows};
    }
    TRY(pg_table_define(source, entry->oid, &logged, out, err));
    for (size_t i = 0; i < logged.column_count; i++) {
        struct cdc_column *column = &(*out)->columns[i];
        column->source_type = arena_strdup(&(*out)->arena, kept[i]->spelled_type);
        column->identity = kept[i]->number;
        column->is_auto_increment = kept[i]->is_serial;
        column->began_null = kept[i]->began_null;
    }
    return true;
}

static void describe(const struct pg_source *source, const struct pg_entry *entry,
                     const struct map *enums, struct cdc_table *table)
{
    struct arena *arena = &table->arena;
    struct pg_layout *layout = table->own;
    /* A table that inherits from another is a table of its own. */
    layout->target =
        arena_printf(arena, "%s%s", entry->is_partitioned ? "" : "ONLY ", entry->quoted);
    find_key(entry, table);
    name_generated_columns(entry, &table->caution);
    table->row_estimate = entry->row_estimate;
    table->needs_admission = !entry->is_published;
    pg_check_table(source, entry, &table->obstacle);
    table->old_rows_remedy =
        arena_printf(arena, "ALTER TABLE %s REPLICA IDENTITY FULL;%s", entry->quoted,
                     entry->is_partitioned ? " -- and each of its partitions" : "");
    table->key_remedy =
        arena_printf(arena, "ALTER TABLE %s ADD PRIMARY KEY (COLUMN);", entry->quoted);
    struct buffer note = {0};
    pg_note_write(entry, table, enums, &note);
    table->note = arena_copy(arena, note.data, note.size);
    buffer_free(&note);
}

bool pg_list(struct cdc_source *base, struct cdc_tables *out, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct arena arena = {0};
    struct buffer oids = {0};
    struct map enums = {0};
    struct pg_entry *entries = NULL;
    size_t count = 0;
    bool ok = choose(source, &oids, err) &&
              pg_catalogue_read(source, buffer_string(&oids), &arena, &entries, &count, err) &&
              pg_note_enums(source, &arena, &enums, err);
    for (size_t i = 0; ok && i < count; i++) {
        struct cdc_table *table;
        /* It may have been renamed since it was chosen. */
        if (pg_wants(source, entries[i].schema, entries[i].name) &&
            (ok = define(source, &entries[i], &arena, &table, err))) {
            describe(source, &entries[i], &enums, table);
            cdc_tables_add(out, table);
        }
    }
    map_free(&enums, NULL);
    buffer_free(&oids);
    arena_free(&arena);
    return ok;
}
