/* Turns the log's definitions of tables into the engine's, with what only the catalogue knows. */
#include <stdlib.h>

#include "jobs/cdc/postgres/state.h"

struct pg_relation *pg_relation_of(struct pg_source *source, uint32_t oid)
{
    struct pg_relation *relation = map_get(&source->relations, MAP_KEY(oid));
    if (!relation) {
        relation = mem_zalloc(1, sizeof *relation);
        relation->oid = oid;
        map_put(&source->relations, MAP_KEY(oid), relation);
    }
    return relation;
}

void pg_relation_free(void *item)
{
    struct pg_relation *relation = item;
    arena_free(&relation->arena);
    cdc_table_free(relation->table);
    buffer_free(&relation->schema);
    buffer_free(&relation->name);
    buffer_free(&relation->attribute_stamps);
    map_free(&relation->partitions, NULL);
    free(relation->writers);
    free(relation);
}

void pg_relation_name(struct pg_relation *relation, const char *schema, const char *name)
{
    relation->schema.size = relation->name.size = 0;
    buffer_text(&relation->schema, schema);
    buffer_text(&relation->name, name);
}

/* Notes since when the attributes are known to have been as they are. */
static bool date_attributes(struct pg_source *source, struct pg_relation *relation,
                            const struct pg_entry *entry, struct arena *arena, struct error *err)
{
    uint32_t *writers = arena_alloc(arena, entry->attribute_count, sizeof *writers);
    for (size_t i = 0; i < entry->attribute_count; i++)
        writers[i] = entry->attributes[i].writer;
    struct bytes now = bytes_make(writers, entry->attribute_count * sizeof *writers);
    if (relation->attributes_since && bytes_equal(now, buffer_bytes(&relation->attribute_stamps)))
        return true;
    struct pg_probe probe;
    TRY(pg_probe(source, &probe, err));
    relation->attributes_since = probe.lsn;
    relation->attribute_stamps.size = 0;
    buffer_append(&relation->attribute_stamps, now.data, now.size);
    return true;
}

static bool identify(struct pg_source *source, struct pg_relation *relation, struct arena *arena,
                     bool *is_sure, struct error *err)
{
    const struct pg_stream *stream = &source->stream;
    struct pg_entry *entry;
    /* The transaction may itself have altered the table. */
    TRY(pg_await(source, stream->begin.xid, is_sure, err));
    TRY(pg_catalogue_find(source, relation->oid, arena, &entry, err));
    if (!entry)
        return true;
    TRY(date_attributes(source, relation, entry, arena, err));

    struct cdc_table *table = relation->table;
    const struct pg_attribute **matches = arena_alloc(arena, table->column_count, sizeof(void *));
    struct pg_alignment alignment = {.logged = &relation->logged,
                                     .attributes = entry->attributes,
                                     .attribute_count = entry->attribute_count,
                                     .xid = stream->begin.xid,
                                     .horizon = stream->horizon,
                                     .is_settled = stream->begin.lsn >= relation->attributes_since};
    *is_sure &= pg_align(&alignment, matches);
    for (size_t i = 0; i < table->column_count && matches[i]; i++) {
        struct cdc_column *column = &table->columns[i];
        column->identity = matches[i]->number;
        column->began_null = matches[i]->began_null;
        /* The log has the identity of the whole, but each partition's own decides. */
        if (entry->is_partitioned && !matches[i]->is_dropped)
            column->is_in_old_rows = matches[i]->is_in_old_rows;
    }
    return true;
}

bool pg_relation_resolve(struct pg_source *source, struct pg_relation *relation, bool *is_sure,
                         struct error *err)
{
    cdc_table_free(relation->table);
    relation->table = NULL;
    relation->is_resolved = *is_sure = true;
    if (!pg_wants(source, relation->logged.schema, relation->logged.name))
        return true;
    struct cdc_table *table;
    TRY(pg_table_define(source, relation->oid, &relation->logged, &table, err));
    relation->table = table;
    struct arena arena = {0};
    bool ok = identify(source, relation, &arena, is_sure, err);
    arena_free(&arena);
    return ok;
}
