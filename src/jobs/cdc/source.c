#include "jobs/cdc/source.h"

#include <stdlib.h>

#include "formats/packed.h"

struct cdc_table *cdc_table_new(const char *schema, const char *name, size_t column_count)
{
    static uint64_t last_serial;
    struct cdc_table *table = mem_zalloc(1, sizeof *table);
    table->serial = ++last_serial;
    table->schema = arena_strdup(&table->arena, schema);
    table->name = arena_strdup(&table->arena, name);
    table->columns = arena_alloc(&table->arena, column_count, sizeof *table->columns);
    table->column_count = column_count;
    return table;
}

void cdc_table_free(struct cdc_table *table)
{
    if (!table)
        return;
    arena_free(&table->arena);
    free(table);
}

void cdc_tables_add(struct cdc_tables *tables, struct cdc_table *table)
{
    *ARRAY_PUSH(tables->items, tables->count) = table;
}

void cdc_tables_free(struct cdc_tables *tables)
{
    for (size_t i = 0; i < tables->count; i++)
        cdc_table_free(tables->items[i]);
    free(tables->items);
    *tables = (struct cdc_tables){0};
}

void cdc_list_add(struct buffer *list, struct type element, const struct cdc_value *value)
{
    /* The unions have the same members, of which this is the widest. */
    struct value plain = {.is_null = value->state != CDC_SET, .unscaled = value->unscaled};
    packed_write_element(element, plain, list);
}

struct error *cdc_findings_add(struct cdc_findings *findings)
{
    return ARRAY_PUSH(findings->items, findings->count);
}

void cdc_findings_free(struct cdc_findings *findings)
{
    free(findings->items);
    *findings = (struct cdc_findings){0};
}
