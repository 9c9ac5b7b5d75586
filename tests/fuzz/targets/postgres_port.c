/* What BI tools send to the PostgreSQL port. It has no workers, so no query runs. */
#include <unistd.h>

#include "auth/quotas.h"
#include "auth/users.h"
#include "metastore/metastore.h"
#include "pg/connection.h"
#include "sql/postgres/literal.h"
#include "sql/postgres/translate.h"
#include "sql/text.h"
#include "targets/disk.h"
#include "targets/loopback.h"
#include "workers/workers.h"

struct port {
    uv_loop_t loop;
    struct disk disk;
    pthread_mutex_t lock;
    struct quotas quotas;
    struct pg_server *server;
    int number;
};

static void open_port(struct port *port, bool has_user)
{
    *port = (struct port){.disk = disk_open(), .lock = PTHREAD_MUTEX_INITIALIZER};
    struct facts facts = {.lock = &port->lock};
    struct workers_options none = {
        .program = "/bin/false", .node_url = "", .store_root = "", .scratch_folder = "/scratch"};
    static struct quotas no_rates;
    struct pg_options options = {.quotas = &no_rates,
                                 .runtime = sim_runtime(port->disk.sim),
                                 .host = "127.0.0.1",
                                 .connections_max = 10};
    struct sockaddr_in bound = {0};
    struct error err;
    uv_loop_init(&port->loop);
    fuzz_require_ok(metastore_open_sqlite(port->disk.io, "/metastore.db", &facts.metastore, &err) &&
                        auth_open(options.runtime, facts, &options.auth, &err) &&
                        (!has_user || users_add(options.auth, "ann", "a password", &err)),
                    &err);
    options.quotas = &port->quotas;
    options.audit = silent_audit(options.auth, port->disk.io);
    fuzz_require_ok(workers_open(&port->loop, port->disk.io, &none, &options.workers, &err) &&
                        pg_server_open(&port->loop, &options, &port->server, &err),
                    &err);
    uv_tcp_getsockname(&port->server->listener, (struct sockaddr *)&bound, &(int){sizeof bound});
    port->number = ntohs(bound.sin_port);
}

static void settle(struct port *port)
{
    for (int i = 0; i < 2; i++) {
        uv_run(&port->loop, UV_RUN_NOWAIT);
        sim_run(port->disk.sim);
    }
}

/* An answer is whole messages. Only a refusal of encryption is a single byte. */
static void check_answer(struct bytes answer)
{
    struct wire wire = wire_make(answer);
    while (wire.left > 1) {
        wire_u8(&wire);
        wire_take(&wire, wire_be32(&wire) - 4);
    }
    fuzz_require(!wire.failed || answer.size > PG_OUTPUT_BYTES / 2);
}

/* "login" for a node that has a user, and then messages: each a type, which is 0 for none, and a
 * body. */
static bool run_port(struct fuzz_input *input)
{
    static struct port ports[2];
    bool has_user = strcmp(fuzz_text(input), "login") == 0;
    struct port *port = &ports[has_user];
    if (!port->server)
        open_port(port, has_user);
    int client = loopback_connect(port->number);
    bool is_answered = false;
    settle(port);
    while (!input->is_used_up) {
        struct wire message = wire_make(fuzz_bytes(input));
        uint8_t head[5] = {wire_u8(&message)};
        store_be32(head + 1, (uint32_t)message.left + 4);
        loopback_send(client, head[0] ? bytes_make(head, 5) : bytes_make(head + 1, 4),
                      bytes_make(message.next, message.left));
        settle(port);
        struct bytes answer = loopback_receive(client);
        is_answered = answer.size > 0;
        check_answer(answer);
    }
    close(client);
    while (port->server->connection_count > 0)
        settle(port);
    settle(port);
    fuzz_require(port->server->held_bytes == 0);
    sim_advance(port->disk.sim, 3600000); /* so that no wrong password delays the next input */
    return is_answered;
}

FUZZ_TARGET(postgres_port, run_port, NULL)

static enum pg_object mention(void *context, const char *name, bool is_called)
{
    (void)context;
    if (strncmp(name, "pg_", 3) != 0 && !strchr(name, '.'))
        return PG_OBJECT_NONE;
    return is_called ? PG_OBJECT_OTHER : PG_OBJECT_RELATION;
}

/* A constant cannot end the statement or the brackets that it stands in. */
static void check_constant(struct pg_typing typing, struct bytes value, bool is_binary)
{
    struct buffer sql = {0};
    struct error err;
    buffer_byte(&sql, '(');
    if (literal_write(typing, value, is_binary, &sql, &err)) {
        buffer_byte(&sql, ')');
        const char *text = buffer_string(&sql), *end = text + sql.size;
        fuzz_require(text_group_end(text) == end && text_statement_end(text) == end);
    }
    buffer_free(&sql);
}

/* A query; and a parameter, which is read as each type in text and in binary. */
static bool run_sql(struct fuzz_input *input)
{
    const char *query = fuzz_text(input);
    struct bytes value = fuzz_bytes(input);
    struct pg_typing typings[2] = {0};
    struct buffer out = {0};
    parameters_count(query);
    parameters_read_casts(query, typings, ARRAY_COUNT(typings));
    parameters_fill(query, (const char *[]){"1", "'a'"}, 2, 1 << 20, &out);
    pg_translate(query, mention, NULL, &out);
    buffer_free(&out);
    check_constant((struct pg_typing){.modifier = -1}, value, false);
    for (size_t i = 0; i < pg_type_count * 4; i++)
        check_constant((struct pg_typing){&pg_types[i / 4], -1, i & 1}, value, i & 2);
    return *query != '\0';
}

FUZZ_TARGET(postgres_sql, run_sql, NULL)
