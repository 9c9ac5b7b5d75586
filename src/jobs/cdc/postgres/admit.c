/* Adds a table to the publication, and waits out the transactions that were writing it.
 *
 * What those wrote before it was published is not in the log, so a copy must see it. The same wait
 * covers a commit that an earlier run took from the log, and that queries do not see yet. */
#include <stdlib.h>

#include "jobs/cdc/postgres/state.h"

/* $2 is "all", or the array that this gave before. */
static const char writers_query[] =
    "SELECT array_agg(DISTINCT virtualtransaction) FROM pg_locks"
    " WHERE locktype = 'relation' AND granted AND mode = 'RowExclusiveLock'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    " AND relation IN (SELECT oid FROM leaves)"
    " AND coalesce(virtualtransaction = ANY (nullif($2, 'all')::text[]), true)";

static bool publish(struct pg_source *source, const struct cdc_table *table, struct arena *arena,
                    bool *is_new, struct error *err)
{
    struct pg_entry *entry;
    TRY(pg_catalogue_find(source, (uint32_t)table->identity, arena, &entry, err));
    if (!entry || strcmp(entry->schema, table->schema) != 0 ||
        strcmp(entry->name, table->name) != 0)
        return error_set(err, ERROR_CONFLICT, "the table has been dropped or renamed");
    TRY(pg_check_table(source, entry, err));
    if (*entry->anonymous) {
        error_set(err, ERROR_FORBIDDEN, "%s has no replica identity", entry->anonymous);
        return error_hint(err, "ALTER TABLE %s REPLICA IDENTITY FULL;", entry->anonymous);
    }
    *is_new = !entry->is_published;
    if (!*is_new)
        return true;
    const struct pg_layout *layout = table->own;
    const char *statement = arena_printf(arena, "ALTER PUBLICATION \"%s\" ADD TABLE %s;",
                                         source->options->label, layout->target);
    if (pg_run(&source->link, err, "%s", statement))
        return true;
    if (err->code == ERROR_INVALID)
        err->code = ERROR_FORBIDDEN;
    return err->code == ERROR_FORBIDDEN && error_hint(err, "As a superuser: %s", statement);
}

static bool await_writers(struct pg_source *source, struct pg_relation *relation, bool is_new,
                          struct arena *arena, struct error *err)
{
    struct pg_link *link = &source->link;
    bool has_waited = relation->writers != NULL;
    TRY(pg_query(link, arena_printf(arena, "%s%s", pg_with_leaves, writers_query),
                 arena_printf(arena, "{%u}", relation->oid),
                 has_waited && !is_new ? relation->writers : "all", err));
    if (*pg_text(link, 0, 0)) {
        free(relation->writers);
        relation->writers = mem_strdup(pg_text(link, 0, 0));
        return error_set(err, ERROR_CONFLICT, "a transaction that wrote the table is still open");
    }
    /* In older minor releases, decoding such a transaction can leave the table
     * marked as unpublished for those after it. Any change of the publication clears the mark. */
    if ((has_waited || is_new) &&
        !pg_run(link, err, "ALTER PUBLICATION \"%s\" SET (publish_via_partition_root = true)",
                source->options->label))
        TRY(err->code == ERROR_FORBIDDEN || err->code == ERROR_INVALID);
    free(relation->writers);
    relation->writers = NULL;
    return true;
}

bool pg_admit(struct cdc_source *base, const struct cdc_table *table, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct pg_relation *relation = pg_relation_of(source, (uint32_t)table->identity);
    struct arena arena = {0};
    bool is_new = false;
    bool ok = publish(source, table, &arena, &is_new, err) &&
              await_writers(source, relation, is_new, &arena, err);
    arena_free(&arena);
    if (ok && relation->name.size == 0)
        pg_relation_name(relation, table->schema, table->name);
    return ok;
}
