/* Reads tables and their columns from the server's catalogue, with no lock on any of them. */
#include "jobs/cdc/postgres/state.h"

#define WITH_LEAVES                                                                                \
    "WITH RECURSIVE family (root, oid, attacher) AS ("                                             \
    "  SELECT oid, oid, NULL::xid FROM pg_class WHERE oid = ANY ($1::oid[])"                       \
    "  UNION ALL SELECT f.root, c.oid, i.xmin FROM family f"                                       \
    "  JOIN pg_inherits i ON i.inhparent = f.oid"                                                  \
    "  JOIN pg_class c ON c.oid = i.inhrelid AND c.relispartition),"                               \
    " leaves AS ("                                                                                 \
    "  SELECT f.*, c.relfilenode, c.relkind = 'r' AND c.relpersistence = 'p' AS is_logged,"        \
    "   c.relreplident = 'f' AS is_full,"                                                          \
    "   (SELECT x.indkey[0:x.indnkeyatts - 1] FROM pg_index x"                                     \
    "    WHERE x.indrelid = c.oid AND x.indisvalid AND x.indimmediate AND CASE c.relreplident"     \
    "     WHEN 'd' THEN x.indisprimary WHEN 'i' THEN x.indisreplident END) AS identity,"           \
    "   greatest(c.reltuples, 0) AS estimate"                                                      \
    "  FROM family f JOIN pg_class c USING (oid) WHERE c.relkind <> 'p') "

const char pg_with_leaves[] = WITH_LEAVES;

/* The key is the replica identity's index if there is one, since old rows have no other. Servers
 * before 15 have no filters, which JSON reads as null. */
static const char tables_query[] = WITH_LEAVES
    "SELECT c.oid, n.nspname, c.relname, format('%I.%I', n.nspname, c.relname),"
    " quote_ident(n.nspname), c.relowner::regrole, quote_ident(current_user), k.name, k.numbers,"
    " concat('m=', r.oid, s.files), s.unlogged, s.anonymous, s.estimate::int8, c.relkind = 'p',"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate),"
    " EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate),"
    " has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),"
    " row_security_active(c.oid), pg_has_role(c.relowner, 'USAGE'),"
    " p.puballtables OR r.oid IS NOT NULL,"
    " coalesce(to_json(r) ->> 'prqual', to_json(r) ->> 'prattrs') IS NOT NULL"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
    " LEFT JOIN (SELECT root, sum(estimate) AS estimate,"
    "   string_agg(CASE WHEN oid = root THEN ' f=' || relfilenode"
    "    ELSE concat(' p', oid, '=', relfilenode, '.', attacher) END, '' ORDER BY oid) AS files,"
    "   (min(oid) FILTER (WHERE NOT is_logged))::regclass AS unlogged,"
    "   (min(oid) FILTER (WHERE NOT is_full AND identity IS NULL))::regclass AS anonymous"
    "  FROM leaves GROUP BY root) s ON s.root = c.oid"
    " LEFT JOIN LATERAL (SELECT quote_ident(i.relname) AS name,"
    "   array_to_string(x.indkey[0:x.indnkeyatts - 1], ' ') AS numbers"
    "  FROM pg_index x JOIN pg_class i ON i.oid = x.indexrelid"
    "  WHERE x.indrelid = c.oid AND x.indisunique AND x.indisvalid AND x.indimmediate"
    "   AND x.indpred IS NULL AND x.indexprs IS NULL AND NOT EXISTS (SELECT FROM pg_attribute a"
    "    WHERE a.attrelid = c.oid AND a.attnum = ANY (x.indkey[0:x.indnkeyatts - 1])"
    "     AND (NOT a.attnotnull OR a.attgenerated <> ''))"
    "  ORDER BY x.indisreplident DESC, x.indisprimary DESC, x.indnkeyatts, i.oid LIMIT 1) k ON true"
    " LEFT JOIN pg_publication p ON p.pubname = $2"
    " LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid"
    " WHERE c.oid = ANY ($1::oid[]) ORDER BY c.oid";

/* A partition numbers its columns in its own way, and only it knows a value for its old rows. */
static const char columns_query[] = WITH_LEAVES
    "SELECT a.attrelid, a.attname, format_type(a.atttypid, a.atttypmod), a.attnum, a.atttypid,"
    " a.atttypmod, a.xmin, a.attisdropped, a.attgenerated <> '',"
    " a.attidentity <> '' OR (a.atthasdef AND EXISTS (SELECT FROM pg_depend d"
    "  JOIN pg_sequence q ON q.seqrelid = d.objid WHERE d.refclassid = 'pg_class'::regclass"
    "  AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum AND d.classid = d.refclassid)),"
    " NOT (a.atthasdef OR a.attnotnull OR a.attisdropped OR coalesce(s.was_filled, false)),"
    " coalesce(s.is_in_old_rows, true), age(a.xmin) NOT BETWEEN 0 AND 2147483646"
    " FROM pg_attribute a LEFT JOIN (SELECT l.root, b.attname, bool_or(b.atthasmissing) AS "
    "was_filled,"
    "   bool_and(l.is_full OR coalesce(b.attnum = ANY (l.identity), false)) AS is_in_old_rows"
    "  FROM leaves l JOIN pg_attribute b ON b.attrelid = l.oid AND b.attnum > 0 GROUP BY 1, 2) s"
    "  ON s.root = a.attrelid AND s.attname = a.attname"
    " WHERE a.attrelid = ANY ($1::oid[]) AND a.attnum > 0 ORDER BY a.attrelid, a.attnum";

static void read_entry(const struct pg_link *link, size_t row, struct arena *arena,
                       struct pg_entry *out)
{
    const char **texts[] = {&out->schema, &out->name,     &out->quoted,    &out->quoted_schema,
                            &out->owner,  &out->user,     &out->key_index, &out->key,
                            &out->files,  &out->unlogged, &out->anonymous};
    bool *flags[] = {&out->is_partitioned, &out->has_primary_key,  &out->has_deferrable_key,
                     &out->is_readable,    &out->has_row_security, &out->is_owned,
                     &out->is_published,   &out->is_filtered};
    int column = 0;
    out->oid = (uint32_t)pg_integer(link, row, column++);
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        *texts[i] = arena_strdup(arena, pg_text(link, row, column++));
    out->row_estimate = pg_integer(link, row, column++);
    for (size_t i = 0; i < ARRAY_COUNT(flags); i++)
        *flags[i] = pg_flag(link, row, column++);
}

static struct pg_attribute read_attribute(const struct pg_link *link, size_t row,
                                          struct arena *arena)
{
    return (struct pg_attribute){.name = arena_strdup(arena, pg_text(link, row, 1)),
                                 .spelled_type = arena_strdup(arena, pg_text(link, row, 2)),
                                 .number = (uint32_t)pg_integer(link, row, 3),
                                 .type = (uint32_t)pg_integer(link, row, 4),
                                 .modifier = (int32_t)pg_integer(link, row, 5),
                                 .writer = (uint32_t)pg_integer(link, row, 6),
                                 .is_dropped = pg_flag(link, row, 7),
                                 .is_generated = pg_flag(link, row, 8),
                                 .is_serial = pg_flag(link, row, 9),
                                 .began_null = pg_flag(link, row, 10),
                                 .is_in_old_rows = pg_flag(link, row, 11),
                                 .is_ancient = pg_flag(link, row, 12)};
}

static bool read_entries(struct pg_source *source, const char *oids, struct arena *arena,
                         struct pg_entry **out, size_t *count, struct error *err)
{
    struct pg_link *link = &source->link;
    TRY(pg_run(link, err, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
    TRY(pg_query(link, tables_query, oids, source->options->label, err));
    *count = pg_row_count(link);
    struct pg_entry *entries = *out = arena_alloc(arena, *count, sizeof *entries);
    for (size_t i = 0; i < *count; i++)
        read_entry(link, i, arena, &entries[i]);

    TRY(pg_query(link, columns_query, oids, NULL, err));
    size_t rows = pg_row_count(link);
    struct pg_attribute *attributes = arena_alloc(arena, rows, sizeof *attributes);
    for (size_t i = 0, row = 0; i < *count; i++) {
        entries[i].attributes = attributes + row;
        for (; row < rows && pg_integer(link, row, 0) == entries[i].oid; row++)
            entries[i].attributes[entries[i].attribute_count++] = read_attribute(link, row, arena);
    }
    return pg_run(link, err, "COMMIT");
}

bool pg_catalogue_read(struct pg_source *source, const char *oids, struct arena *arena,
                       struct pg_entry **out, size_t *count, struct error *err)
{
    if (read_entries(source, oids, arena, out, count, err))
        return true;
    err->code = ERROR_UNAVAILABLE; /* It is no fault of one table, and leaves a transaction open. */
    return false;
}

bool pg_catalogue_find(struct pg_source *source, uint32_t oid, struct arena *arena,
                       struct pg_entry **out, struct error *err)
{
    size_t count;
    TRY(pg_catalogue_read(source, arena_printf(arena, "{%u}", oid), arena, out, &count, err));
    if (count == 0)
        *out = NULL;
    return true;
}
