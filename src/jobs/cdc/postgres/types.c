/* Sees through domains and arrays to the types that decide a column's. */
#include <stdio.h>

#include "jobs/cdc/postgres/state.h"

/* What no statement can change about a type. */
struct type_facts {
    uint32_t base;     /* of a domain */
    int32_t modifier;  /* of a domain */
    uint32_t element;  /* of an array */
    uint8_t delimiter; /* in arrays of it */
    bool is_enum;
    const char *operator_schema;
    const char *cast; /* to an enum, as it was named when it was first met */
};

static const char facts_query[] =
    "SELECT typbasetype, typtypmod, CASE WHEN typoutput = 'array_out'::regproc THEN typelem END,"
    " typdelim, typtype = 'e',"
    " (SELECT o.oprnamespace::regnamespace FROM pg_amop a JOIN pg_operator o ON o.oid = a.amopopr"
    "  JOIN pg_opclass c ON c.opcfamily = a.amopfamily AND c.opcintype = t.oid AND c.opcdefault"
    "  WHERE a.amoplefttype = t.oid AND o.oprname = '>' LIMIT 1), '::' || oid::regtype"
    " FROM pg_type t WHERE oid = $1";

static bool find_facts(struct pg_source *source, uint32_t oid, const struct type_facts **out,
                       struct error *err)
{
    if ((*out = map_get(&source->types, MAP_KEY(oid))))
        return true;
    struct pg_link *link = &source->link;
    char number[16];
    snprintf(number, sizeof number, "%u", oid);
    TRY(pg_query(link, facts_query, number, NULL, err));
    struct type_facts *facts = arena_alloc(&source->arena, 1, sizeof *facts);
    *facts = (struct type_facts){.delimiter = ',', .operator_schema = "pg_catalog"};
    if (pg_row_count(link) > 0) {
        facts->base = (uint32_t)pg_integer(link, 0, 0);
        facts->modifier = (int32_t)pg_integer(link, 0, 1);
        facts->element = (uint32_t)pg_integer(link, 0, 2);
        facts->delimiter = pg_text(link, 0, 3)[0];
        facts->is_enum = pg_flag(link, 0, 4);
        facts->cast = arena_strdup(&source->arena, pg_text(link, 0, 6));
        if (*pg_text(link, 0, 5))
            facts->operator_schema = arena_strdup(&source->arena, pg_text(link, 0, 5));
    }
    map_put(&source->types, MAP_KEY(oid), facts);
    *out = facts;
    return true;
}

static bool strip_domains(struct pg_source *source, uint32_t *oid, int32_t *modifier,
                          const struct type_facts **out, struct error *err)
{
    TRY(find_facts(source, *oid, out, err));
    while ((*out)->base) {
        *oid = (*out)->base;
        *modifier = (*out)->modifier;
        TRY(find_facts(source, *oid, out, err));
    }
    return true;
}

bool pg_type_find(struct pg_source *source, uint32_t oid, int32_t modifier, struct pg_type *out,
                  struct error *err)
{
    const struct type_facts *outer;
    uint32_t declared = oid;
    TRY(strip_domains(source, &oid, &modifier, &outer, err));
    const struct type_facts *inner = outer;
    if (outer->element) {
        oid = outer->element;
        TRY(strip_domains(source, &oid, &modifier, &inner, err));
    }
    *out = (struct pg_type){.form = pg_form_of(oid, modifier, source->money_scale),
                            .base_oid = oid,
                            /* A domain over an enum has no operators. */
                            .cast = outer->is_enum && oid != declared ? outer->cast : "",
                            .enum_oid = inner->is_enum ? oid : 0,
                            .operator_schema = outer->operator_schema};
    if (outer->element)
        out->form.delimiter = inner->delimiter;
    return true;
}

bool pg_table_define(struct pg_source *source, uint32_t oid, const struct pg_logged_table *logged,
                     struct cdc_table **out, struct error *err)
{
    size_t count = logged->column_count;
    struct cdc_table *table = cdc_table_new(logged->schema, logged->name, count);
    struct pg_layout *layout = table->own = arena_alloc(&table->arena, 1, sizeof *layout);
    table->identity = oid;
    layout->forms = arena_alloc(&table->arena, count, sizeof *layout->forms);
    layout->types = arena_alloc(&table->arena, count, sizeof *layout->types);
    layout->columns = arena_alloc(&table->arena, count, sizeof *layout->columns);
    for (size_t i = 0; i < count; i++) {
        struct pg_logged_column *own = &layout->columns[i];
        *own = logged->columns[i];
        own->name = arena_strdup(&table->arena, own->name);
        if (!pg_type_find(source, own->type, own->modifier, &layout->types[i], err)) {
            cdc_table_free(table);
            return false;
        }
        struct pg_form form = layout->forms[i] = layout->types[i].form;
        struct cdc_column *column = &table->columns[i];
        *column = (struct cdc_column){
            .name = own->name, .type = form.type, .is_in_old_rows = own->is_in_identity};
        if (form.delimiter) {
            column->type = (struct type){.id = TYPE_LIST};
            column->element = form.type;
        }
    }
    *out = table;
    return true;
}
