/* A run's connections to its databases. */
#include "jobs/cdc/engine.h"
#include "jobs/cdc/mysql/driver.h"
#include "jobs/cdc/postgres/driver.h"

enum { PASSWORD_BYTES_MAX = 1024, KEEP_ALIVE_MS = 1000 };

static const struct cdc_driver *const drivers[] = {
    [CDC_MYSQL] = &cdc_mysql_driver,
    [CDC_POSTGRES] = &cdc_postgres_driver,
};

static bool read_password(struct cdc_run *run, const char **out, struct error *err)
{
    const char *path = json_text_at(run->definition, "password_file");
    if (!path)
        return true;
    struct buffer text = {0};
    bool ok = io_read_file(io_system(), path, PASSWORD_BYTES_MAX, &text, err);
    const char *line = buffer_string(&text);
    size_t size = strcspn(line, "\r\n");
    if (ok && size + strspn(line + size, "\r\n") < text.size)
        ok = error_set(err, ERROR_INVALID, "\"%s\" has more than one line", path);
    *out = arena_copy(&run->arena, line, size);
    buffer_free(&text);
    if (ok)
        return true;
    err->code = ERROR_INVALID;
    error_format_context(err, "the password's file");
    return error_hint(err, "It holds the password alone, and lies on the node's machine.");
}

static const struct type *recall_type(void *server, const char *schema, const char *name,
                                      const char *column)
{
    const struct cdc_shard *shard = cdc_shard_find(server, schema, name);
    for (size_t i = 0; shard && i < shard->column_count; i++)
        if (strcmp(shard->columns[i].name, column) == 0)
            return &shard->columns[i].type;
    return NULL;
}

bool cdc_servers_prepare(struct cdc_run *run, struct error *err)
{
    const json_t *urls = json_object_get(run->definition, "sources");
    const json_t *passwords = json_object_get(run->order, "passwords");
    run->servers = arena_alloc(&run->arena, json_array_size(urls), sizeof *run->servers);
    for (size_t i = 0; i < json_array_size(urls); i++) {
        struct cdc_server *server = &run->servers[run->server_count++];
        const struct cdc_url *url = &server->url;
        TRY(cdc_url_parse(json_string_value(json_array_get(urls, i)), &run->arena, &server->url,
                          err));
        server->run = run;
        server->index = i;
        server->driver = drivers[url->system];
        server->options = (struct cdc_options){
            .host = url->host,
            .port = url->port,
            .user = url->user,
            .password = json_string_value(json_array_get(passwords, i)),
            .database = url->database,
            .tls = (enum cdc_tls)url->tls_mode,
            .tls_ca = url->tls_ca,
            .tls_cert = url->tls_cert,
            .tls_key = url->tls_key,
            .label =
                arena_printf(&run->arena, "tarn_%s_%zu", json_text_at(run->order, "id"), i + 1),
            .scratch_folder = run->site->scratch_folder,
            .wants = cdc_wants,
            .recall_type = recall_type,
            .context = server,
        };
    }
    return true;
}

bool cdc_server_open(struct cdc_server *server, struct error *err)
{
    TRY(server->options.password || read_password(server->run, &server->options.password, err));
    struct cdc_source *source = NULL;
    if (!server->driver->open(&server->options, &source, err))
        return cdc_server_failed(server, err);
    server->source = source;
    return true;
}

void cdc_servers_close(struct cdc_run *run)
{
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        if (at->source)
            at->driver->close(at->source);
        cdc_tables_free(&at->listed);
        cdc_tables_free(&at->believed);
    }
}

bool cdc_server_failed(const struct cdc_server *server, struct error *err)
{
    return error_wrap(err, "%.*s", (int)strcspn(server->url.shown, "?"), server->url.shown);
}

bool cdc_acknowledge(struct cdc_run *run, struct error *err)
{
    run->kept_alive_ms = cdc_steady_ms();
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        if (at->is_started && !at->driver->acknowledge(at->source, at->stored, err)) {
            err->code = ERROR_UNAVAILABLE; /* It must not pass for the node's refusal of a table. */
            return cdc_server_failed(at, err);
        }
    }
    return true;
}

bool cdc_keep_alive(struct cdc_run *run, struct error *err)
{
    return cdc_steady_ms() - run->kept_alive_ms < KEEP_ALIVE_MS || cdc_acknowledge(run, err);
}
