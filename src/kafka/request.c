#include "kafka/request.h"

#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/log.h"
#include "kafka/connection.h"

/* A request and its arena's first block. Only requests that overlap count this much: the others are
 * one to a connection, and idle consumers' long polls must not use up the producers' budget. */
enum { REQUEST_BASE_BYTES = 8 << 10 };

enum { THROTTLE_LOG_MS = 10000 };

static void count_memory(struct request *request, size_t more)
{
    request->allocated_bytes += more;
    if (request->allocated_bytes > REQUEST_BASE_BYTES || request->api->flags & API_OVERLAPS)
        budget_count(&request->server->input, &request->input_share,
                     REQUEST_BASE_BYTES + request->allocated_bytes);
}

static bool check_api(const struct api *api, int16_t key, int16_t version, struct error *err)
{
    if (!api) {
        error_format(err, ERROR_UNSUPPORTED, "API %d is not supported", key);
        return error_hint(err, "docs/kafka.md lists the APIs.");
    }
    if (api_has_version(api, version) || api->flags & API_ANY_VERSION)
        return true;
    error_format(err, ERROR_UNSUPPORTED, "%s version %d is not supported, only %d to %d", api->name,
                 version, api->version_min, api->version_max);
    return error_hint(err, "Let the client negotiate versions with ApiVersions.");
}

static void on_claimed(struct request *request)
{
    struct error err;
    request_release_input(request);
    if (request_is_hurried(request)) {
        request_dismiss(request);
    } else if (!request->api->handle(request, &err)) {
        request_dismiss(request);
        connection_fail(request->connection, &err);
    }
}

/* A request starts with its API key, version, correlation id, client id and tags. A response starts
 * with that correlation id and tags. */
bool request_begin(struct connection *connection, const struct api *api, struct bytes frame,
                   struct error *err)
{
    struct reader in = {.wire = wire_make(frame)};
    int16_t key = read_i16(&in);
    int16_t version = read_i16(&in);
    int32_t correlation_id = read_i32(&in);
    TRY(check_api(api, key, version, err) && sasl_admit(connection, api, err));
    struct bytes client_id = read_nullable_string(&in);
    in.flexible = api_has_version(api, version) && version >= api->flexible_from;
    read_tags(&in);

    struct request *request = mem_alloc(sizeof *request);
    *request = (struct request){
        .server = connection->server,
        .connection = connection,
        .principal = connection->principal,
        .api = api,
        .version = version,
        .client_id = client_id,
        .client_hash = XXH3_64bits(client_id.data, client_id.size),
        .in = in,
        .out.flexible = in.flexible,
    };
    write_i32(&request->out, 0); /* The size comes last. */
    write_i32(&request->out, correlation_id);
    if (!(api->flags & API_ANY_VERSION))
        write_tags(&request->out);
    STAILQ_INSERT_TAIL(&connection->requests, request, link);
    connection->request_count++;
    connection->newest = request;
    request->server->request_counts[api - apis]++;
    request_charge(request, RATE_REQUESTS, 1);
    if (api->flags & API_OVERLAPS) /* Only Produce does. */
        request_charge(request, RATE_WRITE, frame.size);
    request->holds_input = !owners_claim(request, on_claimed);
    if (request->holds_input || api->handle(request, err))
        return true;
    request_dismiss(request);
    return false;
}

void request_free(struct request *request)
{
    struct kafka_server *server = request->server;
    budget_count(&server->input, &request->input_share, 0);
    budget_count(&server->output, &request->output_share, 0);
    budget_recycle(&server->output, &request->out.buffer);
    arena_free(&request->arena);
    free(request);
    if (budget_has_waiters(&server->input) || budget_has_waiters(&server->output))
        server_schedule(server);
}

void *request_alloc(struct request *request, size_t count, size_t size)
{
    count_memory(request, count * size);
    return arena_alloc(&request->arena, count, size);
}

struct bytes request_copy(struct request *request, struct bytes text)
{
    count_memory(request, text.size);
    return bytes_make(arena_copy(&request->arena, text.data, text.size), text.size);
}

const struct bytes *request_read_strings(struct request *request, size_t *count)
{
    bool is_null;
    *count = read_nullable_count(&request->in, &is_null);
    if (is_null)
        return NULL;
    struct bytes *strings = request_alloc(request, *count, sizeof *strings);
    for (size_t i = 0; i < *count; i++)
        strings[i] = read_string(&request->in);
    return strings;
}

bool request_check(struct request *request, struct error *err)
{
    read_tags(&request->in);
    if (!request->in.wire.failed)
        return true;
    if (request->in.item_count > REQUEST_ITEMS_MAX) {
        error_format(err, ERROR_LIMIT, "a %s request lists more than %d items", request->api->name,
                     REQUEST_ITEMS_MAX);
        return error_hint(err, "Split it into several.");
    }
    error_format(err, ERROR_PROTOCOL, "a %s request of version %d is malformed", request->api->name,
                 request->version);
    return error_hint(err, "Check the client's encoding of that version.");
}

static void end(struct request *request)
{
    assert(!request->answered);
    request_unpark(request);
    request->answered = true;
    budget_count(&request->server->output, &request->output_share, request->out.buffer.capacity);
    request->holds_input = false;
    connection_wake(request->connection);
}

void request_dismiss(struct request *request)
{
    buffer_free(&request->out.buffer);
    end(request);
}

void request_answer(struct request *request)
{
    struct writer *out = &request->out;
    write_tags(out);
    if (!out->overflowed) {
        store_be32(out->buffer.data, (uint32_t)(out->buffer.size - sizeof(int32_t)));
        end(request);
        return;
    }
    request_dismiss(request);
    struct error err;
    error_format(&err, ERROR_LIMIT, "the answer to a %s request would pass %d bytes",
                 request->api->name, RESPONSE_BYTES_MAX);
    error_format_hint(&err, "Ask for less at a time.");
    connection_fail(request->connection, &err);
}

void request_release_input(struct request *request)
{
    if (request->holds_input)
        connection_wake(request->connection);
    request->holds_input = false;
}

bool request_is_hurried(const struct request *request)
{
    return request->connection->state != CONNECTION_OPEN;
}

static void on_deadline(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    request_interrupt(connection->newest);
}

void request_park(struct request *request, int64_t wait_ms, request_action *interrupt)
{
    assert(request == request->connection->newest && !request_is_hurried(request));
    request->interrupt = interrupt;
    if (wait_ms >= 0)
        uv_timer_start(&request->connection->timer, on_deadline, (uint64_t)wait_ms, 0);
}

void request_unpark(struct request *request)
{
    if (request->interrupt)
        uv_timer_stop(&request->connection->timer);
    request->interrupt = NULL;
}

void request_interrupt(struct request *request)
{
    request_action *interrupt = request->interrupt;
    request_unpark(request);
    if (interrupt)
        interrupt(request);
}

void request_each(struct request *request, size_t count, request_step *step, request_action *finish)
{
    request->holds_input = true;
    request->each.index = 0;
    request->each.count = count;
    request->each.step = step;
    request->each.finish = finish;
    request_resume(request);
}

void request_resume(struct request *request)
{
    while (request->each.index < request->each.count && !request->out.overflowed)
        if (!request->each.step(request, request->each.index++))
            return;
    request->each.finish(request);
}

void request_charge(struct request *request, enum rate rate, size_t amount)
{
    struct kafka_server *server = request->server;
    struct connection *connection = request->connection;
    struct quota_client client = {&request->principal, bytes_of(connection->host),
                                  request->client_hash};
    int64_t now_ms = server_now_ms(server);
    int64_t wait_ms =
        server->quotas ? quotas_charge(server->quotas, client, rate, amount, now_ms) : 0;
    if (wait_ms <= request->throttle_ms)
        return;
    request->throttle_ms = wait_ms;
    if (now_ms + wait_ms > connection->muted_until_ms)
        connection->muted_until_ms = now_ms + wait_ms;
    server->throttled_requests++;
    if (now_ms >= server->throttle_log_due_ms) {
        server->throttle_log_due_ms = now_ms + THROTTLE_LOG_MS;
        log_warn("Kafka client %s, user %s, is slowed: it has passed %s", connection->host,
                 request->principal.name, rate_names[rate]);
    }
}

void request_write_throttle(struct request *request, int16_t from_version)
{
    if (request->version >= from_version)
        write_i32(&request->out, (int32_t)request->throttle_ms);
}

void request_write_operations(struct request *request, bool asked, int32_t operations)
{
    write_i32(&request->out, asked ? operations : INT32_MIN);
}

static void write_description(struct buffer *text, const struct error *err)
{
    buffer_printf(text, "%s%s%s", err->message, err->hint[0] ? ". " : "", err->hint);
}

const char *request_describe(struct request *request, const struct error *err)
{
    if (err->code == ERROR_NONE)
        return NULL;
    struct buffer text = {0};
    write_description(&text, err);
    struct bytes copy = request_copy(request, buffer_bytes(&text));
    buffer_free(&text);
    return (const char *)copy.data;
}

void request_write_error(struct request *request, enum kafka_code code, const struct error *err,
                         int16_t text_from_version)
{
    write_i16(&request->out, code);
    if (request->version < text_from_version)
        return;
    struct buffer text = {0};
    if (code != KAFKA_NONE)
        write_description(&text, err);
    write_nullable_string(&request->out, buffer_bytes(&text));
    buffer_free(&text);
}

void request_log(const struct request *request, const char *what, const struct error *err)
{
    server_log(request->server, request->connection->host, what, err);
}
