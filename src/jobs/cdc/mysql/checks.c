#include "jobs/cdc/mysql/checks.h"

#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "jobs/cdc/mysql/event.h"
#include "jobs/cdc/mysql/feed.h"
#include "jobs/cdc/mysql/files.h"

/* ---- Settings ---- */

static const struct setting {
    const char *name; /* One that a server lacks is fine. */
    const char *value;
    const char *otherwise;
} settings[] = {
    {"binlog_format", "ROW", "the binlog has statements in place of rows"},
    {"binlog_row_image", "FULL", "the binlog leaves columns out"},
    {"binlog_row_metadata", "FULL", "the binlog does not name its columns"},
    {"binlog_row_value_options", "", "the binlog has only the changed parts of JSON values"},
};

static bool fetch_variables(struct mysql_link *link, struct arena *arena, struct link_rows *out,
                            struct error *err)
{
    return link_fetch(link,
                      "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('binlog_format', "
                      "'binlog_row_image', 'binlog_row_metadata', 'binlog_row_value_options', "
                      "'log_bin', 'log_slave_updates', 'log_replica_updates', 'read_only', "
                      "'binlog_storage_engine', 'sync_binlog', 'innodb_flush_log_at_trx_commit')",
                      2, arena, out, err);
}

static const char *value_of(const struct link_rows *variables, const char *name, const char *absent)
{
    for (size_t i = 0; i < variables->count; i++)
        if (strcmp(variables->rows[i][0], name) == 0)
            return variables->rows[i][1];
    return absent;
}

static bool is_on(const struct link_rows *variables, const char *name)
{
    return strcmp(value_of(variables, name, "OFF"), "OFF") != 0;
}

static void check_setting(const struct mysql_link *link, const struct setting *setting,
                          const char *value, struct cdc_findings *findings)
{
    /* MariaDB's FULL_NODUP is not FULL. */
    if (strcasecmp(value, setting->value) == 0)
        return;
    struct error *finding = cdc_findings_add(findings);
    error_format(finding, ERROR_INVALID, "%s is %s, so %s", setting->name, value,
                 setting->otherwise);
    if (link->is_mariadb)
        error_format_hint(finding,
                          "SET GLOBAL %s = '%s'; -- and put it in the server's option file",
                          setting->name, setting->value);
    else
        error_format_hint(finding, "SET PERSIST %s = '%s';", setting->name, setting->value);
}

static void need_option(struct cdc_findings *findings, const char *fact, const char *remedy)
{
    struct error *finding = cdc_findings_add(findings);
    error_format(finding, ERROR_INVALID, "%s", fact);
    error_format_hint(finding, "%s in the server's option file, and restart it.", remedy);
}

static void check_settings(const struct mysql_link *link, const struct link_rows *variables,
                           struct cdc_findings *findings)
{
    if (!is_on(variables, "log_bin"))
        need_option(findings, "log_bin is OFF, so the server keeps no binlog", "Put log_bin");
    if (*value_of(variables, "binlog_storage_engine", ""))
        need_option(findings, "binlog_storage_engine is set, so the binlog has no file positions",
                    "Remove binlog_storage_engine");
    for (size_t i = 0; i < ARRAY_COUNT(settings); i++)
        check_setting(link, &settings[i], value_of(variables, settings[i].name, settings[i].value),
                      findings);
}

bool checks_require_settings(struct mysql_link *link, struct error *err)
{
    struct arena arena = {0};
    struct link_rows variables;
    struct cdc_findings findings = {0};
    bool ok = fetch_variables(link, &arena, &variables, err);
    if (ok)
        check_settings(link, &variables, &findings);
    if (findings.count > 0)
        *err = findings.items[0];
    free(findings.items);
    arena_free(&arena);
    return ok && findings.count == 0;
}

bool checks_warn_of_losses(struct mysql_link *link, struct error *err)
{
    static const char *const names[] = {"sync_binlog", "innodb_flush_log_at_trx_commit"};
    struct arena arena = {0};
    struct link_rows variables;
    bool ok = fetch_variables(link, &arena, &variables, err);
    for (size_t i = 0; ok && i < ARRAY_COUNT(names); i++)
        if (strcmp(value_of(&variables, names[i], "1"), "1") != 0)
            log_warn("%s is not 1 on %s, so after a power cut there its binlog and its tables may "
                     "differ: then run tarn cdc --verify",
                     names[i], link->options->host);
    arena_free(&arena);
    return ok;
}

/* A user who may not ask whether it is a replica is left with read_only as the sign. */
static bool check_replica(struct mysql_link *link, const struct link_rows *variables,
                          struct arena *arena, struct cdc_findings *findings, struct error *err)
{
    if (is_on(variables, "log_slave_updates") || is_on(variables, "log_replica_updates"))
        return true;
    struct link_rows sources;
    bool may_ask =
        link_fetch(link, link->is_mariadb ? "SHOW ALL SLAVES STATUS" : "SHOW REPLICA STATUS", 1,
                   arena, &sources, err);
    TRY(may_ask || err->code == ERROR_FORBIDDEN);
    if (may_ask ? sources.count > 0 : is_on(variables, "read_only"))
        need_option(findings, "this replica's binlog lacks the changes that it replicates",
                    link->is_mariadb ? "Put log_slave_updates" : "Put log_replica_updates");
    return true;
}

/* ---- Grants. Each is tried, since it may come from a role. ---- */

static void hint_grant(struct mysql_link *link, const char *what, const char *on, struct error *err)
{
    struct arena arena = {0};
    struct buffer account = {0};
    struct error ignored;
    const char **row;
    char *user = arena_printf(&arena, "%s@%%", link->options->user ? link->options->user : "");
    if (link_fetch_row(link, "SELECT CURRENT_USER()", 1, &arena, &row, &ignored) &&
        strchr(row[0], '@'))
        user = arena_strdup(&arena, row[0]);
    char *host = strrchr(user, '@');
    *host++ = '\0';
    link_put_name(&account, user);
    buffer_byte(&account, '@');
    link_put_name(&account, host);
    error_format_hint(err, "GRANT %s ON %s TO %s;", what, on, buffer_string(&account));
    buffer_free(&account);
    arena_free(&arena);
}

void checks_hint_select(struct mysql_link *link, const char *schema, const char *name,
                        struct error *err)
{
    struct buffer on = {0};
    if (name) {
        link_put_table(&on, schema, name);
    } else {
        link_put_name(&on, schema);
        buffer_text(&on, ".*");
    }
    hint_grant(link, "SELECT", buffer_string(&on), err);
    buffer_free(&on);
}

/* After a failed try: a refusal is a finding, and anything else is still a failure. */
static bool need_grant(struct mysql_link *link, const char *grant, const char *purpose,
                       struct cdc_findings *findings, const struct error *err)
{
    TRY(err->code == ERROR_FORBIDDEN);
    struct error *finding = cdc_findings_add(findings);
    error_format(finding, ERROR_FORBIDDEN, "the user may not %s", purpose);
    hint_grant(link, grant, "*.*", finding);
    return true;
}

static bool check_database(struct mysql_link *link, struct cdc_findings *findings,
                           struct error *err)
{
    const char *database = link->options->database;
    struct buffer query = {0};
    buffer_text(&query, "SHOW CREATE DATABASE ");
    link_put_name(&query, database);
    bool ok = link_each(link, buffer_bytes(&query), NULL, NULL, err);
    buffer_free(&query);
    if (ok || (err->code != ERROR_FORBIDDEN && err->code != ERROR_CONFLICT))
        return ok;
    struct error *finding = cdc_findings_add(findings);
    if (err->code == ERROR_FORBIDDEN) {
        error_format(finding, ERROR_FORBIDDEN, "the user may not read database \"%s\"", database);
        checks_hint_select(link, database, NULL, finding);
    } else {
        error_format(finding, ERROR_NOT_FOUND, "the server has no database \"%s\"", database);
        error_format_hint(finding, "SHOW DATABASES; -- lists the names that the URL can end with");
    }
    return true;
}

static bool check_log_grants(struct mysql_link *link, struct arena *arena,
                             struct cdc_findings *findings, struct error *err)
{
    struct binlog_status status = {.file = ""};
    if (!binlog_status_fetch(link, arena, &status, err) && err->code != ERROR_NOT_FOUND)
        TRY(need_grant(link, "REPLICATION CLIENT", "ask for the binlog's position", findings, err));
    struct feed *feed = NULL;
    bool ok = feed_open(link->options, 0, status.file, BINLOG_FIRST_OFFSET, &feed, err);
    feed_close(feed);
    /* The grant is checked first, so a refusal of another kind shows that it is there. */
    return ok || err->code == ERROR_IO ||
           need_grant(link, "REPLICATION SLAVE", "read the binlog", findings, err);
}

static bool run(struct mysql_link *link, struct arena *arena, struct cdc_findings *findings,
                struct error *err)
{
    struct link_rows variables;
    TRY(fetch_variables(link, arena, &variables, err));
    check_settings(link, &variables, findings);
    TRY(check_replica(link, &variables, arena, findings, err));
    TRY(check_log_grants(link, arena, findings, err));
    return !link->options->database || check_database(link, findings, err);
}

bool checks_run(struct mysql_link *link, struct cdc_findings *findings, struct error *err)
{
    struct arena arena = {0};
    bool ok = run(link, &arena, findings, err);
    arena_free(&arena);
    return ok;
}
