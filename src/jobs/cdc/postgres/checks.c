/* What the server, the user and each table must have, with the statement that gives it. */
#include "jobs/cdc/postgres/state.h"

/* $1 is the name of the slot and the publication. Each row is a finding and its remedy. */
static const char findings_query[] =
    "SELECT message, hint FROM quote_ident(current_user) AS me,"
    " LATERAL (SELECT count(*) AS slots, count(*) FILTER (WHERE slot_name = $1) AS own_slots"
    "  FROM pg_replication_slots) s"
    " LEFT JOIN pg_publication p ON p.pubname = $1, LATERAL (VALUES"
    " (current_setting('wal_level') <> 'logical',"
    "  format('wal_level is %s, not logical', current_setting('wal_level')),"
    "  'ALTER SYSTEM SET wal_level = logical; -- and restart the server'),"
    " (pg_is_in_recovery(), 'the server is a standby', 'Give the URL of its primary.'),"
    " (own_slots = 0 AND slots >= current_setting('max_replication_slots')::int,"
    "  format('all %s replication slots are taken', slots),"
    "  format('ALTER SYSTEM SET max_replication_slots = %s; -- and restart the server', slots + "
    "4)),"
    " (p.oid IS NULL AND NOT has_database_privilege(current_database(), 'CREATE'),"
    "  format('user %s may not create a publication', me),"
    "  format('GRANT CREATE ON DATABASE %I TO %s;', current_database(), me)),"
    " (NOT (SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc"
    "   WHERE proname = 'pg_logical_emit_message' AND proargtypes[2] = 'text'::regtype),"
    "  format('user %s may not write heartbeats to the log', me),"
    "  (SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s;', oid::regprocedure, me) FROM pg_proc"
    "   WHERE proname = 'pg_logical_emit_message' AND proargtypes[2] = 'text'::regtype LIMIT 1))"
    ") finding (is_found, message, hint) WHERE is_found";

static const char refusal_query[] =
    "SELECT quote_ident(rolname), rolreplication OR rolsuper,"
    " current_setting('max_wal_senders')::int,"
    " (SELECT count(*) FROM pg_stat_replication) FROM pg_roles WHERE rolname = current_user";

/* Hosted servers grant replication in ways of their own, so only trying tells. */
static bool check_replication(struct pg_source *source, struct cdc_findings *findings,
                              struct error *err)
{
    struct pg_link trial = {0};
    struct error refusal = {0};
    if (source->stream.link.connection ||
        pg_connect(&trial, source->options, PG_LINK_LOG, &refusal)) {
        pg_disconnect(&trial);
        return true;
    }
    struct pg_link *link = &source->link;
    TRY(pg_query(link, refusal_query, NULL, NULL, err));
    const char *user = pg_text(link, 0, 0);
    bool may_replicate = pg_flag(link, 0, 1);
    long long senders_max = pg_integer(link, 0, 2);
    bool has_sender = pg_integer(link, 0, 3) < senders_max;
    if (!may_replicate) {
        struct error *finding = cdc_findings_add(findings);
        error_format(finding, ERROR_FORBIDDEN, "user %s may not replicate", user);
        error_format_hint(finding, "ALTER ROLE %s REPLICATION;", user);
    }
    if (!has_sender) {
        struct error *finding = cdc_findings_add(findings);
        error_format(finding, ERROR_INVALID, "all %lld WAL senders are taken", senders_max);
        error_format_hint(finding,
                          "ALTER SYSTEM SET max_wal_senders = %lld; -- and restart the server",
                          senders_max + 4);
    }
    if (may_replicate && has_sender)
        *cdc_findings_add(findings) = refusal;
    return true;
}

bool pg_check(struct cdc_source *base, struct cdc_findings *findings, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct pg_link *link = &source->link;
    TRY(pg_query(link, findings_query, source->options->label, NULL, err));
    for (size_t row = 0; row < pg_row_count(link); row++) {
        struct error *finding = cdc_findings_add(findings);
        error_format(finding, ERROR_INVALID, "%s", pg_text(link, row, 0));
        error_format_hint(finding, "%s", pg_text(link, row, 1));
    }
    return check_replication(source, findings, err);
}

/* Once a table is published, the server refuses its updates and deletes unless the log can tell
 * which row they mean. So tarn publishes none for which that is, or will be, in doubt. */
static bool check_identity(const struct pg_source *source, const struct pg_entry *entry,
                           struct error *err)
{
    if (entry->is_partitioned && !entry->has_primary_key) {
        error_set(err, ERROR_FORBIDDEN,
                  "it is partitioned and has no primary key, so its next "
                  "partition would have no replica identity");
        return error_hint(err, "ALTER TABLE %s ADD PRIMARY KEY (COLUMN, ...);", entry->quoted);
    }
    if (*entry->anonymous && *entry->key_index) {
        error_set(err, ERROR_FORBIDDEN, "%s has no replica identity", entry->anonymous);
        if (entry->has_primary_key)
            return error_hint(err, "ALTER TABLE %s REPLICA IDENTITY DEFAULT;", entry->anonymous);
        return error_hint(err, "ALTER TABLE %s REPLICA IDENTITY USING INDEX %s;", entry->quoted,
                          entry->key_index);
    }
    if (pq.serverVersion(source->link.connection) < 180000)
        return true;
    for (size_t i = 0; i < entry->attribute_count; i++) {
        const struct pg_attribute *attribute = &entry->attributes[i];
        if (attribute->is_generated && attribute->is_in_old_rows && !attribute->is_dropped) {
            error_set(err, ERROR_FORBIDDEN, "its replica identity has the generated column \"%s\"",
                      attribute->name);
            return error_hint(err, "ALTER TABLE %s REPLICA IDENTITY USING INDEX %s;", entry->quoted,
                              *entry->key_index ? entry->key_index : "UNIQUE_INDEX");
        }
    }
    return true;
}

bool pg_check_table(const struct pg_source *source, const struct pg_entry *entry, struct error *err)
{
    const char *publication = source->options->label;
    if (*entry->unlogged) {
        error_set(err, ERROR_FORBIDDEN, "%s is unlogged or foreign", entry->unlogged);
        return error_hint(err, "ALTER TABLE %s SET LOGGED;", entry->unlogged);
    }
    if (!entry->is_published && !entry->is_owned) {
        error_set(err, ERROR_FORBIDDEN,
                  "only its owner or a superuser can add it to publication %s", publication);
        return error_hint(err, "GRANT %s TO %s;", entry->owner, entry->user);
    }
    if (!entry->is_readable) {
        error_set(err, ERROR_FORBIDDEN, "user %s may not read it", entry->user);
        return error_hint(err, "GRANT USAGE ON SCHEMA %s TO %s; GRANT SELECT ON %s TO %s;",
                          entry->quoted_schema, entry->user, entry->quoted, entry->user);
    }
    if (entry->has_row_security) {
        error_set(err, ERROR_FORBIDDEN, "row-level security hides rows from user %s", entry->user);
        return error_hint(err, "ALTER ROLE %s BYPASSRLS;", entry->user);
    }
    if (entry->is_filtered) {
        error_set(err, ERROR_FORBIDDEN, "publication %s has only some of its rows or columns",
                  publication);
        return error_hint(err, "ALTER PUBLICATION %s DROP TABLE %s;", publication, entry->quoted);
    }
    return check_identity(source, entry, err);
}
