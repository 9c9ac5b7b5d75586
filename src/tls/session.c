#include "tls/session.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

enum { HANDSHAKE_RECORD = 0x16, RECORD_BYTES = 16 << 10, RECORD_OVERHEAD_BYTES = 64 };

enum session_state { SESSION_NEW, SESSION_SHAKING, SESSION_READY, SESSION_FAILED };

struct tls_session {
    SSL *ssl;
    struct buffer input;
    size_t input_used;
    struct buffer output; /* the session's own messages */
    struct buffer *sink;  /* `output`, or the caller's during a write */
    enum session_state state;
    bool is_hungry; /* the last read ran out of input */
};

/* ---- OpenSSL's view of the two buffers. Its own memory BIO would keep its largest size. ---- */

static BIO_METHOD *method;

static int give_input(BIO *bio, char *out, size_t room, size_t *got)
{
    struct tls_session *session = BIO_get_data(bio);
    size_t left = session->input.size - session->input_used;
    BIO_clear_retry_flags(bio);
    *got = left < room ? left : room;
    if (left == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(out, session->input.data + session->input_used, *got);
    session->input_used += *got;
    if (*got == left) {
        buffer_free(&session->input);
        session->input_used = 0;
    }
    return 1;
}

static int take_output(BIO *bio, const char *data, size_t size, size_t *written)
{
    struct tls_session *session = BIO_get_data(bio);
    buffer_append(session->sink, data, size);
    *written = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static void make_method(void)
{
    method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "tarn");
    BIO_meth_set_read_ex(method, give_input);
    BIO_meth_set_write_ex(method, take_output);
    BIO_meth_set_ctrl(method, control);
}

/* ---- The session ---- */

struct tls_session *tls_session_new(const struct tls_identity *identity)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);
    struct tls_session *session = mem_zalloc(1, sizeof *session);
    session->sink = &session->output;
    session->ssl = SSL_new(tls_identity_context(identity));
    BIO *bio = BIO_new(method);
    if (!session->ssl || !bio)
        abort(); /* Out of memory: see base/memory.h. */
    BIO_set_data(bio, session);
    SSL_set_bio(session->ssl, bio, bio);
    SSL_set_accept_state(session->ssl);
    return session;
}

void tls_session_free(struct tls_session *session)
{
    if (!session)
        return;
    SSL_free(session->ssl);
    buffer_free(&session->input);
    buffer_free(&session->output);
    free(session);
}

void tls_session_feed(struct tls_session *session, struct bytes data)
{
    if (session->state != SESSION_FAILED)
        buffer_append(&session->input, data.data, data.size);
    session->is_hungry = session->input.size == 0 && session->is_hungry;
}

bool tls_session_has_input(const struct tls_session *session)
{
    return session->state != SESSION_FAILED && !session->is_hungry &&
           (session->input.size > 0 || SSL_pending(session->ssl) > 0);
}

static bool explain(struct tls_session *session, struct error *err)
{
    unsigned long code = ERR_peek_error();
    const char *reason = ERR_reason_error_string(code);
    error_set(err, ERROR_PROTOCOL, "%s: %s",
              session->state == SESSION_READY ? "TLS failed" : "the TLS handshake failed",
              reason ? reason : "unknown reason");
    session->state = SESSION_FAILED;
    ERR_clear_error();
    switch (ERR_GET_REASON(code)) {
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
        return error_hint(err, "The client does not accept the node's certificate. Give it the "
                               "CA's, and have it use a name that the certificate has.");
    default:
        return error_hint(err, "The node speaks TLS 1.2 with ECDHE and GCM or ChaCha20, and 1.3.");
    }
}

bool tls_session_read(struct tls_session *session, void *out, size_t room, size_t *got,
                      struct error *err)
{
    *got = 0;
    if (session->state == SESSION_NEW && session->input.size > 0) {
        bool is_tls = session->input.data[0] == HANDSHAKE_RECORD;
        session->state = is_tls ? SESSION_SHAKING : SESSION_FAILED;
        if (!is_tls)
            return error_set(err, ERROR_UNSUPPORTED, "this port takes only TLS");
    }
    while (*got < room && tls_session_has_input(session)) {
        size_t size = 0;
        ERR_clear_error();
        int result = SSL_read_ex(session->ssl, (uint8_t *)out + *got, room - *got, &size);
        int outcome = SSL_get_error(session->ssl, result);
        if (outcome == SSL_ERROR_ZERO_RETURN) {
            buffer_free(&session->input);
            session->input_used = 0;
            session->is_hungry = true;
            return error_set(err, ERROR_UNAVAILABLE, "the client has ended the session");
        }
        if (outcome != SSL_ERROR_NONE && outcome != SSL_ERROR_WANT_READ)
            return explain(session, err);
        *got += size;
        session->is_hungry = outcome == SSL_ERROR_WANT_READ;
        if (SSL_is_init_finished(session->ssl))
            session->state = SESSION_READY;
    }
    return true;
}

bool tls_session_is_ready(const struct tls_session *session)
{
    return session->state == SESSION_READY;
}

bool tls_session_has_output(const struct tls_session *session)
{
    return session->output.size > 0;
}

void tls_session_write(struct tls_session *session, struct bytes plain, struct buffer *out)
{
    buffer_append(out, session->output.data, session->output.size);
    buffer_free(&session->output);
    if (plain.size == 0 || session->state != SESSION_READY)
        return;
    buffer_reserve(out, plain.size + (plain.size / RECORD_BYTES + 1) * RECORD_OVERHEAD_BYTES);
    session->sink = out;
    if (!SSL_write_ex(session->ssl, plain.data, plain.size, &(size_t){0})) {
        session->state = SESSION_FAILED;
        ERR_clear_error();
    }
    session->sink = &session->output;
}

void tls_session_end(struct tls_session *session)
{
    if (session->state == SESSION_READY && SSL_shutdown(session->ssl) < 0)
        ERR_clear_error();
}
