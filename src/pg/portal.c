#include "pg/portal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "pg/statement.h"
#include "sql/postgres/work.h"

enum { BUFFERED_BYTES = 256 << 10, COLUMN_BYTES = 18, COLUMN_OID_AT = 6 };

void portal_close(struct pg_portal *portal)
{
    struct pg_connection *connection = portal->connection;
    if (connection->run.portal == portal)
        connection->run.portal = NULL;
    work_cancel(&portal->work);
    map_remove(&connection->portals, bytes_of(portal->name));
    connection->server->held_bytes -= portal->held_bytes;
    buffer_free(&portal->answer);
    arena_free(&portal->arena);
    free(portal);
}

void portals_close(struct pg_connection *connection, bool even_lasting)
{
    struct map *all = &connection->portals;
    for (size_t i = all->count; i-- > 0;) {
        struct pg_portal *portal = all->entries[i].value;
        if (even_lasting || !portal->outlasts_transaction)
            portal_close(portal);
    }
    if (all->count == 0)
        map_free(all, NULL);
}

bool portal_open(struct pg_connection *connection, const char *name, const char *text,
                 const char *formats, const char *statement_name, struct pg_portal **out,
                 struct error *err)
{
    struct pg_portal *portal = map_get(&connection->portals, bytes_of(name));
    if (portal && *name && strcmp(name, PORTAL_FOR_DESCRIBING) != 0)
        return error_set(err, ERROR_EXISTS, "cursor \"%s\" already exists", name);
    if (portal)
        portal_close(portal);
    if (connection->portals.count >= PG_PORTALS_MAX || strlen(name) > PG_NAME_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "a session can have %d cursors, with names of %d bytes",
                         PG_PORTALS_MAX, PG_NAME_BYTES_MAX);
    size_t held_bytes =
        strlen(text) + strlen(formats) + (statement_name ? strlen(statement_name) : 0);
    TRY(pg_hold(connection->server, held_bytes, err));
    portal = *out = mem_alloc(sizeof *portal);
    *portal = (struct pg_portal){.connection = connection, .held_bytes = held_bytes};
    portal->name = arena_strdup(&portal->arena, name);
    portal->text = arena_strdup(&portal->arena, text);
    portal->formats = arena_strdup(&portal->arena, formats);
    portal->statement_name = statement_name ? arena_strdup(&portal->arena, statement_name) : NULL;
    map_put(&connection->portals, bytes_of(name), portal);
    return true;
}

struct pg_portal *portal_find(struct pg_connection *connection, const char *name)
{
    struct pg_portal *portal = map_get(&connection->portals, bytes_of(name));
    if (!portal) {
        struct error err;
        error_format(&err, ERROR_NOT_FOUND, "cursor \"%s\" does not exist", name);
        pg_fail(connection, STATE_NO_PORTAL, &err);
    }
    return portal;
}

/* ---- The worker ---- */

/* The next whole message of the answer; empty if there is none yet. */
static struct bytes peek(const struct pg_portal *portal)
{
    size_t left = portal->answer.size - portal->answer_taken;
    if (left < PG_HEADER_BYTES)
        return (struct bytes){0};
    const uint8_t *start = portal->answer.data + portal->answer_taken;
    size_t size = 1 + (size_t)load_be32(start + 1);
    return bytes_make(start, size <= left ? size : 0);
}

static bool is_full(const struct pg_portal *portal)
{
    return portal->answer.size - portal->answer_taken > BUFFERED_BYTES && peek(portal).size > 0;
}

static void on_output(struct work *work, struct bytes piece)
{
    struct pg_portal *portal = CONTAINER_OF(work, struct pg_portal, work);
    struct buffer *answer = &portal->answer;
    if (portal->answer_taken > 0) {
        answer->size -= portal->answer_taken;
        memmove(answer->data, answer->data + portal->answer_taken, answer->size);
        portal->answer_taken = 0;
    }
    buffer_append(answer, piece.data, piece.size);
    portal->answer_bytes += piece.size;
    if (is_full(portal))
        work_pause(work);
    pg_advance(portal->connection);
}

static void on_done(struct work *work)
{
    struct pg_portal *portal = CONTAINER_OF(work, struct pg_portal, work);
    portal->is_running = false;
    pg_advance(portal->connection);
}

static bool check_running(const struct pg_connection *connection, struct error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < connection->portals.count; i++) {
        const struct pg_portal *portal = connection->portals.entries[i].value;
        count += portal->is_running && portal->answer_bytes >= ANSWER_FLUSH_BYTES;
    }
    if (count < PG_RUNNING_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "%d cursors of this session keep a worker each", PG_RUNNING_MAX);
    return error_hint(err, "Read one to its end, or close it.");
}

/* Takes `types`, which is NULL unless the statement is only to be described. */
static bool start(struct pg_portal *portal, json_t *types, struct error *err)
{
    struct pg_connection *connection = portal->connection;
    const struct pg_options *options = &connection->server->options;
    json_t *session = json_pack("{ss ss sI}", "user", connection->user, "database",
                                connection->database, "pid", (json_int_t)connection->pid);
    pg_settings_describe(&connection->settings, session);
    json_t *input = json_pack("{ss ss so so*}", "query", portal->text, "formats", portal->formats,
                              "session", session, "types", types);
    char *text = json_dumps(input, JSON_COMPACT);
    portal->work = (struct work){.output = on_output, .done = on_done};
    portal->is_running = check_running(connection, err) &&
                         (text || error_set(err, ERROR_INVALID, "the query is not UTF-8")) &&
                         auth_submit(options->auth, &connection->principal, options->workers,
                                     WORK_POSTGRES, bytes_of(text), &portal->work, err);
    portal->has_started = true;
    connection->server->query_count += portal->is_running;
    free(text);
    json_decref(input);
    return portal->is_running;
}

static void run_with(struct pg_run run, json_t *types)
{
    struct pg_connection *connection = run.portal->connection;
    struct error err;
    connection->run = run;
    connection->run.began_ms = pg_now_ms(connection);
    if (!run.portal->has_started && !start(run.portal, types, &err))
        pg_fail(connection, NULL, &err);
}

void portal_run(struct pg_run run)
{
    run_with(run, NULL);
}

void portal_describe_statement(struct pg_connection *connection, const char *name)
{
    const struct pg_statement *statement = statement_find(connection, name);
    struct pg_portal *portal = NULL;
    struct error err;
    if (!portal_open(connection, PORTAL_FOR_DESCRIBING, statement->text, "", name, &portal, &err)) {
        pg_fail(connection, NULL, &err);
        return;
    }
    json_t *types = json_array();
    for (size_t i = 0; i < statement->parameter_count; i++)
        json_array_append_new(types, json_integer(statement->oids[i]));
    run_with((struct pg_run){.portal = portal, .limit = UINT64_MAX, .describes = true}, types);
}

/* ---- The client ---- */

static struct pg_statement *find_statement(const struct pg_portal *portal)
{
    return portal->statement_name
               ? map_get(&portal->connection->statements, bytes_of(portal->statement_name))
               : NULL;
}

static uint64_t hash_types(struct bytes description)
{
    struct wire wire = wire_make(description);
    wire_take(&wire, PG_HEADER_BYTES);
    uint64_t hash = 1;
    for (size_t count = wire_be16(&wire); count > 0; count--) {
        pg_read_string(&wire);
        const uint8_t *column = wire_take(&wire, COLUMN_BYTES);
        hash = column ? XXH3_64bits_withSeed(column + COLUMN_OID_AT, sizeof(uint32_t), hash) : hash;
    }
    return hash;
}

/* A client that does not ask again reads the rows by the types that it was told before. */
static bool settle_description(struct pg_connection *connection, struct pg_portal *portal)
{
    struct pg_statement *statement = find_statement(portal);
    uint64_t hash = hash_types(portal->description);
    if (connection->run.describes) {
        buffer_append(&connection->output, portal->description.data, portal->description.size);
        if (statement)
            statement->columns_hash = hash;
    } else if (!portal->is_described && statement && statement->columns_hash &&
               statement->columns_hash != hash) {
        struct error err;
        error_format(&err, ERROR_CONFLICT, "cached plan must not change result type");
        error_format_hint(&err, "The table's columns have changed. Prepare the statement again.");
        pg_fail(connection, STATE_STALE_PLAN, &err);
        return false;
    }
    connection->run.describes = false;
    portal->is_described = true;
    return true;
}

/* The client sends its parameters in these types from now on. */
static void adopt_types(struct pg_portal *portal, struct bytes message)
{
    struct pg_statement *statement = find_statement(portal);
    for (size_t i = 0; i < statement->parameter_count; i++)
        statement->oids[i] = load_be32(message.data + PG_HEADER_BYTES + 2 + 4 * i);
}

static void take(struct pg_connection *connection, struct pg_portal *portal, struct bytes message)
{
    uint8_t type = message.data[0];
    if (type == 'T')
        portal->description =
            bytes_make(arena_copy(&portal->arena, message.data, message.size), message.size);
    else if (!connection->run.discards)
        buffer_append(&connection->output, message.data, message.size);
    if (type == 't')
        adopt_types(portal, message);
    connection->run.count += type == 'D';
    portal->answer_taken += message.size;
}

static void finish(struct pg_connection *connection, bool has_more)
{
    struct pg_run *run = &connection->run;
    char tag[sizeof "SELECT 18446744073709551615"];
    if (has_more && run->suspends) {
        pg_put_empty(&connection->output, 's');
    } else if (run->tag) {
        snprintf(tag, sizeof tag, "%s %" PRIu64, run->tag, run->count);
        pg_complete(connection, strcmp(run->tag, "SHOW") == 0 ? run->tag : tag);
    }
    run->portal = NULL;
}

bool portal_advance(struct pg_connection *connection)
{
    struct pg_run *run = &connection->run;
    struct pg_portal *portal = run->portal;
    bool has_description = portal->description.size > 0;
    if (has_description && (run->describes || !portal->is_described) &&
        !settle_description(connection, portal))
        return true;
    struct bytes message = peek(portal);
    bool is_at_limit = has_description && run->count == run->limit;
    /* A short answer is about to end, and closing its portal before that would kill the worker. */
    if (is_at_limit && (!portal->is_running || portal->answer_bytes >= ANSWER_FLUSH_BYTES)) {
        finish(connection, true);
    } else if (!is_at_limit && message.size > 0) {
        take(connection, portal, message);
    } else if (portal->is_running) {
        work_resume(&portal->work);
        return false;
    } else if (portal->work.error.code != ERROR_NONE) {
        pg_fail(connection, NULL, &portal->work.error);
    } else {
        finish(connection, false);
    }
    return true;
}
