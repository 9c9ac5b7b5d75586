#include "outside/hive_link.h"

#include <poll.h>
#include <stdlib.h>

#include "base/io.h"

enum { ANSWER_BYTES_MAX = 16 << 20, READ_BYTES = 256 << 10, UNKNOWN_METHOD = 1 };

static int64_t steady_ms(void)
{
    return io_system()->steady_ms(io_system());
}

static void disconnect(struct hive_link *link)
{
    curl_easy_cleanup(link->curl);
    link->curl = NULL;
}

static CURLcode wait_for(struct hive_link *link, short events, int64_t deadline_ms)
{
    struct pollfd socket = {.events = events};
    curl_easy_getinfo(link->curl, CURLINFO_ACTIVESOCKET, &socket.fd);
    int64_t left_ms = deadline_ms - steady_ms();
    return left_ms <= 0 || poll(&socket, 1, (int)left_ms) == 0 ? CURLE_OPERATION_TIMEDOUT
                                                               : CURLE_OK;
}

static CURLcode send_all(struct hive_link *link, struct bytes data, int64_t deadline_ms)
{
    CURLcode code = CURLE_OK;
    for (size_t done = 0; code == CURLE_OK && done < data.size;) {
        size_t size = 0;
        code = curl_easy_send(link->curl, data.data + done, data.size - done, &size);
        done += size;
        if (code == CURLE_AGAIN)
            code = wait_for(link, POLLOUT, deadline_ms);
    }
    return code;
}

/* Nothing tells a message's size, so it is parsed each time that no more has arrived. */
static CURLcode receive(struct hive_link *link, int64_t deadline_ms, enum thrift_message *message,
                        struct thrift *out)
{
    struct buffer *answer = &link->answer;
    for (answer->size = 0; answer->size <= ANSWER_BYTES_MAX;) {
        size_t size = 0;
        CURLcode code =
            curl_easy_recv(link->curl, buffer_reserve(answer, READ_BYTES), READ_BYTES, &size);
        answer->size += size;
        if (size > 0)
            continue;
        *message = thrift_read_answer(buffer_bytes(answer), out);
        if (*message != THRIFT_PARTIAL)
            return CURLE_OK;
        if (code != CURLE_AGAIN)
            return code == CURLE_OK ? CURLE_GOT_NOTHING : code;
        if ((code = wait_for(link, POLLIN, deadline_ms)) != CURLE_OK)
            return code;
    }
    *message = THRIFT_NO_ANSWER;
    return CURLE_OK;
}

static bool exchange(struct hive_link *link, struct buffer *request, enum thrift_message *message,
                     struct thrift *out, struct error *err)
{
    const char *uri = link->target->uri;
    int64_t deadline_ms = steady_ms() + link->target->timeout_ms;
    thrift_put_stop(request);
    CURLcode code = send_all(link, buffer_bytes(request), deadline_ms);
    if (code == CURLE_OK)
        code = receive(link, deadline_ms, message, out);
    if (code == CURLE_OK && *message != THRIFT_NO_ANSWER)
        return true;
    disconnect(link);
    if (code == CURLE_OK)
        error_format(err, ERROR_PROTOCOL, "the answer of %s is not a Hive Metastore's", uri);
    else
        outside_unreachable(uri, code, err);
    return error_hint(err, "Check that a metastore runs there with Thrift's plain binary "
                           "transport, without SASL, and whether it needs catalog.NAME.tls.");
}

/* The metastore then touches files as that user. One that does not care ignores the call. */
static bool introduce(struct hive_link *link, struct error *err)
{
    struct buffer request = {0};
    enum thrift_message message = THRIFT_PARTIAL;
    thrift_put_call(&request, "set_ugi");
    thrift_put_text(&request, 1, link->target->user);
    thrift_put_list(&request, 2, THRIFT_STRING, 0);
    bool ok = exchange(link, &request, &message, &(struct thrift){0}, err);
    buffer_free(&request);
    return ok;
}

/* libcurl only resolves, connects and speaks TLS here. */
static bool connect_link(struct hive_link *link, struct error *err)
{
    const struct target *target = link->target;
    if (!(link->curl = curl_easy_init()))
        return error_set(err, ERROR_IO, "cannot start libcurl");
    char *url = mem_printf("%s%s", target->uses_tls ? "https" : "http", strchr(target->uri, ':'));
    outside_prepare(target, link->curl, url);
    curl_easy_setopt(link->curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(link->curl, CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(link->curl, CURLOPT_PROXY, "");
    CURLcode code = curl_easy_perform(link->curl);
    free(url);
    if (code == CURLE_OK)
        return !target->user || introduce(link, err);
    disconnect(link);
    return outside_unreachable(target->uri, code, err);
}

struct buffer *hive_begin(struct hive_link *link, const char *method)
{
    link->request.size = 0;
    thrift_put_call(&link->request, method);
    return &link->request;
}

static bool fail(const struct hive_link *link, enum error_code code, struct thrift exception,
                 struct error *err)
{
    struct bytes text = thrift_text(thrift_field(exception, 1));
    return error_set(err, code ? code : ERROR_UNAVAILABLE, "%s answered: %.*s", link->target->uri,
                     (int)text.size, (const char *)text.data);
}

bool hive_call(struct hive_link *link, struct hive_faults faults, struct thrift *out,
               struct error *err)
{
    enum thrift_message message = THRIFT_PARTIAL;
    struct thrift result = {0};
    TRY(link->curl || connect_link(link, err));
    TRY(exchange(link, &link->request, &message, &result, err));
    if (message == THRIFT_EXCEPTION) {
        bool is_unknown = thrift_integer(thrift_field(result, 2)) == UNKNOWN_METHOD;
        return fail(link, is_unknown ? ERROR_UNSUPPORTED : ERROR_UNAVAILABLE, result, err);
    }
    struct wire fields = wire_make(result.bytes);
    struct thrift value = {0};
    int id = 0;
    if (thrift_next_field(&fields, &id, &value) && id != 0) {
        bool is_listed = id > 0 && id <= (int)ARRAY_COUNT(faults.codes);
        return fail(link, is_listed ? faults.codes[id - 1] : ERROR_NONE, value, err);
    }
    if (out)
        *out = value;
    return true;
}

void hive_link_free(struct hive_link *link)
{
    disconnect(link);
    buffer_free(&link->request);
    buffer_free(&link->answer);
}
