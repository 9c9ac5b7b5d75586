#include "pg/command.h"

#include <ctype.h>
#include <stdlib.h>

#include "pg/statement.h"
#include "sql/text.h"

/* A statement as it is read. */
struct reading {
    struct pg_connection *connection;
    struct pg_portal *portal;
    struct pg_ask ask;
    struct arena arena;
    const char *rest;
    const char *tag; /* that ends it; NULL once it has been answered in another way */
};

static bool take(struct reading *reading, const char *words)
{
    return text_take_words(&reading->rest, words);
}

static bool take_mark(struct reading *reading, char mark)
{
    reading->rest = text_skip_blank(reading->rest);
    TRY(*reading->rest == mark);
    reading->rest++;
    return true;
}

/* A quoted name or string, or else all up to a space or comma, in lower case. */
static char *take_name(struct reading *reading)
{
    const char *start = text_skip_blank(reading->rest);
    reading->rest = *start == '"' || *start == '\'' ? text_token_end(start)
                                                    : start + strcspn(start, "=, \t\r\n");
    struct buffer name = {0};
    text_unquote(bytes_make(start, (size_t)(reading->rest - start)), &name);
    char *copy = arena_copy(&reading->arena, name.data, name.size);
    buffer_free(&name);
    return copy;
}

/* ---- Transactions ---- */

static bool begin(struct reading *reading, struct error *err)
{
    (void)err;
    if (reading->connection->transaction == 'I')
        pg_settings_begin(&reading->connection->settings);
    reading->connection->transaction = 'T';
    return true;
}

static bool end(struct reading *reading, struct error *err)
{
    struct pg_connection *connection = reading->connection;
    bool commits = strcmp(reading->tag, "COMMIT") == 0 && connection->transaction != 'E';
    reading->tag = commits ? "COMMIT" : "ROLLBACK";
    take(reading, "work");
    take(reading, "transaction");
    if (connection->transaction == 'I')
        return true;
    if (take(reading, "to"))
        return begin(reading, err);
    pg_settings_end(&connection->settings, commits);
    portals_close(connection, false);
    connection->transaction = 'I';
    return !take(reading, "and chain") || begin(reading, err);
}

/* ---- Settings ---- */

/* Letter case does not count in a setting's name, even in quotes. */
static const char *take_folded_name(struct reading *reading)
{
    char *name = take_name(reading);
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return name;
}

static const char *take_setting(struct reading *reading)
{
    return take(reading, "time zone")                     ? "timezone"
           : take(reading, "transaction isolation level") ? "transaction_isolation"
           : take(reading, "names")                       ? "client_encoding"
           : take(reading, "schema")                      ? "search_path"
                                                          : take_folded_name(reading);
}

static bool set(struct reading *reading, struct error *err)
{
    if (take(reading, "session characteristics") || take(reading, "transaction"))
        return true;
    if (take(reading, "session authorization"))
        return error_set(err, ERROR_UNSUPPORTED, "a session keeps the user that it began with");
    bool is_local = !take(reading, "session") && take(reading, "local");
    const char *name = take_setting(reading);
    if (!take_mark(reading, '='))
        take(reading, "to");
    const char *value = text_skip_blank(reading->rest);
    if ((take(reading, "default") || take(reading, "local")) && !*text_skip_blank(reading->rest))
        return pg_settings_set(&reading->connection->settings, name, NULL, is_local, err);
    reading->rest = value;
    const char *first = take_name(reading);
    if (*text_skip_blank(reading->rest) == '\0' && (*value == '\'' || *value == '"'))
        value = first;
    else if (*text_skip_blank(reading->rest) == '\0')
        value = arena_copy(&reading->arena, value, (size_t)(reading->rest - value));
    return pg_settings_set(&reading->connection->settings, name, value, is_local, err);
}

static bool reset(struct reading *reading, struct error *err)
{
    return pg_settings_set(&reading->connection->settings,
                           take(reading, "all") ? NULL : take_setting(reading), NULL, false, err);
}

static bool show(struct reading *reading, struct error *err)
{
    (void)err;
    struct pg_portal *portal = reading->portal;
    const char *name = take_setting(reading);
    if (!portal->has_started) {
        pg_put_text_column(&portal->answer, pg_settings_spell(name),
                           (int16_t)(*portal->formats == '1'));
        pg_put_text_row(&portal->answer,
                        bytes_of(pg_settings_get(&reading->connection->settings, name)));
    }
    portal->has_started = true;
    return true;
}

static bool discard(struct reading *reading, struct error *err)
{
    if (!take(reading, "all"))
        return true;
    reading->tag = "DISCARD ALL";
    portals_close(reading->connection, true);
    statements_close(reading->connection);
    return pg_settings_set(&reading->connection->settings, NULL, NULL, false, err);
}

static bool deallocate(struct reading *reading, struct error *err)
{
    (void)err;
    take(reading, "prepare");
    if (take(reading, "all"))
        statements_close(reading->connection);
    else
        statement_close(reading->connection, take_name(reading));
    return true;
}

/* ---- Cursors ---- */

static bool declare(struct reading *reading, struct error *err)
{
    const char *name = take_name(reading);
    bool is_binary = take(reading, "binary");
    take(reading, "insensitive");
    take(reading, "no scroll");
    bool is_cursor = take(reading, "cursor");
    bool has_hold = !take(reading, "without hold") && take(reading, "with hold");
    if (!*name || !is_cursor || !take(reading, "for")) {
        error_set(err, ERROR_UNSUPPORTED, "a cursor only goes forward");
        return error_hint(err, "Write DECLARE name [BINARY] CURSOR [WITH HOLD] FOR query.");
    }
    if (!has_hold && reading->connection->transaction == 'I') {
        error_set(err, ERROR_INVALID, "a cursor ends with its transaction, and there is none");
        return error_hint(err, "Send BEGIN first, or declare it WITH HOLD.");
    }
    struct pg_portal *cursor = NULL;
    TRY(portal_open(reading->connection, name, reading->rest, is_binary ? "1" : "", NULL, &cursor,
                    err));
    cursor->outlasts_transaction = has_hold;
    return true;
}

static bool fetch(struct reading *reading, struct error *err)
{
    struct pg_run run = {
        .tag = reading->tag, .limit = 1, .discards = strcmp(reading->tag, "MOVE") == 0};
    if (!take(reading, "next"))
        take(reading, "forward");
    char *after = NULL;
    if (take(reading, "all")) {
        run.limit = UINT64_MAX;
    } else if (isdigit((unsigned char)*text_skip_blank(reading->rest))) {
        run.limit = strtoull(text_skip_blank(reading->rest), &after, 10);
        reading->rest = after;
    }
    if (!take(reading, "from"))
        take(reading, "in");
    const char *name = take_name(reading);
    if (*text_skip_blank(reading->rest))
        return error_set(err, ERROR_UNSUPPORTED, "a cursor only goes forward");
    reading->tag = NULL;
    run.portal = portal_find(reading->connection, name);
    if (!run.portal)
        return true;
    if (!run.discards && (*reading->portal->formats == '1') > (*run.portal->formats == '1'))
        return error_set(err, ERROR_UNSUPPORTED, "only a BINARY cursor gives its rows in binary");
    run.describes = reading->ask.describes && !run.discards;
    run.tag = reading->ask.executes ? run.tag : NULL;
    run.limit = reading->ask.executes ? run.limit : 0;
    portal_run(run);
    return true;
}

static bool close_cursor(struct reading *reading, struct error *err)
{
    (void)err;
    if (take(reading, "all")) {
        portals_close(reading->connection, true);
        return true;
    }
    struct pg_portal *cursor = portal_find(reading->connection, take_name(reading));
    if (cursor)
        portal_close(cursor);
    else
        reading->tag = NULL;
    return true;
}

/* ---- All ---- */

enum outcome { GIVES_TAG, GIVES_ROWS, GIVES_CURSORS_ROWS, ENDS_TRANSACTION, WRITES };

static const struct verb {
    const char *words;
    const char *tag;
    bool (*run)(struct reading *reading, struct error *err); /* or NULL */
    enum outcome outcome;
} verbs[] = {
    {"begin", "BEGIN", begin, GIVES_TAG},
    {"start transaction", "START TRANSACTION", begin, GIVES_TAG},
    {"commit", "COMMIT", end, ENDS_TRANSACTION},
    {"end", "COMMIT", end, ENDS_TRANSACTION},
    {"rollback", "ROLLBACK", end, ENDS_TRANSACTION},
    {"abort", "ROLLBACK", end, ENDS_TRANSACTION},
    {"savepoint", "SAVEPOINT", NULL, GIVES_TAG},
    {"release", "RELEASE", NULL, GIVES_TAG},
    {"unlisten", "UNLISTEN", NULL, GIVES_TAG},
    {"set", "SET", set, GIVES_TAG},
    {"reset", "RESET", reset, GIVES_TAG},
    {"show", "SHOW", show, GIVES_ROWS},
    {"discard", "DISCARD", discard, GIVES_TAG},
    {"deallocate", "DEALLOCATE", deallocate, GIVES_TAG},
    {"declare", "DECLARE CURSOR", declare, GIVES_TAG},
    {"fetch", "FETCH", fetch, GIVES_CURSORS_ROWS},
    {"move", "MOVE", fetch, GIVES_TAG},
    {"close", "CLOSE CURSOR", close_cursor, GIVES_TAG},
    {"insert", NULL, NULL, WRITES},
    {"update", NULL, NULL, WRITES},
    {"delete", NULL, NULL, WRITES},
    {"merge", NULL, NULL, WRITES},
    {"truncate", NULL, NULL, WRITES},
    {"create", NULL, NULL, WRITES},
    {"alter", NULL, NULL, WRITES},
    {"drop", NULL, NULL, WRITES},
};

static const struct verb query = {"", "SELECT", NULL, GIVES_ROWS};
static const struct verb nothing = {"", NULL, NULL, GIVES_TAG};

/* SHOW TABLES and its kin are DuckDB's. */
static bool names_setting(const struct pg_connection *connection, const char *text)
{
    struct reading reading = {.rest = text};
    bool is_setting = pg_settings_get(&connection->settings, take_setting(&reading));
    arena_free(&reading.arena);
    return is_setting;
}

/* Moves `*text` past its words. */
static const struct verb *find_verb(const struct pg_connection *connection, const char **text)
{
    for (const struct verb *verb = verbs; verb < verbs + ARRAY_COUNT(verbs); verb++)
        if (text_take_words(text, verb->words))
            return verb->run != show || names_setting(connection, *text) ? verb : &query;
    return *text_skip_blank(*text) ? &query : &nothing;
}

bool command_is_query(const struct pg_connection *connection, const char *text)
{
    return find_verb(connection, &text) == &query;
}

static bool has_open_quote(const char *text)
{
    bool is_open = false;
    for (const char *end = NULL; *text; text = end) {
        end = text_token_end(text);
        for (const char *at = text; (*text == '\'' || *text == '"') && at < end; at++)
            is_open ^= *at == *text;
    }
    return is_open;
}

bool command_may_run(struct pg_connection *connection, const char *text)
{
    const struct verb *verb = find_verb(connection, &text);
    struct error err;
    if (connection->transaction == 'E' && verb->outcome != ENDS_TRANSACTION) {
        error_format(&err, ERROR_INVALID, "an error has ended this transaction");
        error_format_hint(&err, "Send ROLLBACK.");
        pg_fail(connection, "25P02", &err);
        return false;
    }
    if (verb->run && has_open_quote(text)) {
        error_format(&err, ERROR_INVALID, "a quoted name or string has no end");
        error_format_hint(&err, "Close its quotes.");
        pg_fail(connection, "42601", &err);
        return false;
    }
    if (verb->outcome != WRITES)
        return true;
    error_format(&err, ERROR_FORBIDDEN, "tarn's PostgreSQL port only reads");
    error_format_hint(&err, "Write with a Kafka client, `tarn load` or `tarn sql --into`.");
    pg_fail(connection, "25006", &err);
    return false;
}

void command_run(struct pg_portal *portal, struct pg_ask ask)
{
    struct pg_connection *connection = portal->connection;
    if (!command_may_run(connection, portal->text))
        return;
    struct reading reading = {.connection = connection, .portal = portal, .ask = ask};
    reading.rest = arena_strdup(&reading.arena, portal->text);
    const struct verb *verb = find_verb(connection, &reading.rest);
    reading.tag = verb->tag;
    struct error err;
    if (!ask.executes && verb->outcome != GIVES_ROWS && verb->outcome != GIVES_CURSORS_ROWS)
        pg_put_empty(&connection->output, 'n');
    else if (verb->run && !verb->run(&reading, &err))
        pg_fail(connection, NULL, &err);
    else if (verb->outcome == GIVES_ROWS)
        portal_run((struct pg_run){.portal = portal,
                                   .tag = ask.executes ? reading.tag : NULL,
                                   .limit = ask.executes ? ask.limit : 0,
                                   .describes = ask.describes,
                                   .suspends = ask.executes});
    else if (reading.tag)
        pg_complete(connection, reading.tag);
    else if (verb == &nothing)
        pg_put_empty(&connection->output, 'I');
    arena_free(&reading.arena);
}
