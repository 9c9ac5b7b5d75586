#include "kafka/sasl.h"

#include <strings.h>

#include "audit/audit.h"
#include "kafka/connection.h"

#define BEARER_KEY "\001auth=Bearer "
#define CREDENTIALS_HINT                                                                           \
    "Set security.protocol to SASL_SSL or SASL_PLAINTEXT, with a user and a password."

struct mechanism {
    const char *name;
    void (*step)(struct request *request, struct bytes message);
    enum scram_hash hash;
};

static void audit_stranger(const struct connection *connection, const char *user,
                           const char *detail)
{
    audit_record(connection->server->audit,
                 &(struct audit_event){.user = user,
                                       .address = connection->host,
                                       .door = "kafka",
                                       .action = "login",
                                       .detail = detail,
                                       .outcome = AUDIT_UNAUTHENTICATED});
}

/* ---- Before each request ---- */

bool sasl_is_stranger(const struct connection *connection)
{
    return connection->principal.kind == PRINCIPAL_NOBODY &&
           auth_is_required(connection->server->auth);
}

bool sasl_check_standing(const struct connection *connection, struct error *err)
{
    const struct principal *principal = &connection->principal;
    if (sasl_is_stranger(connection) &&
        server_now_ms(connection->server) - connection->opened_ms > STRANGER_MS) {
        error_set(err, ERROR_FORBIDDEN, "it has not logged in within %d s", STRANGER_MS / 1000);
        return error_hint(err, CREDENTIALS_HINT);
    }
    return principal->kind == PRINCIPAL_NOBODY ||
           auth_is_current(connection->server->auth, principal) ||
           error_set(err, ERROR_FORBIDDEN, "user \"%s\" was dropped, or its credential has ended",
                     principal->name);
}

bool sasl_admit(struct connection *connection, const struct api *api, struct error *err)
{
    if (!sasl_is_stranger(connection))
        return sasl_check_standing(connection, err);
    if (api->guard == API_FOR_ANYONE && ++connection->sasl.request_count <= STRANGER_REQUESTS_MAX)
        return true;
    audit_stranger(connection, NULL, "no credentials");
    error_set(err, ERROR_FORBIDDEN, "it sent %s without logging in, and this node has users",
              api->name);
    return error_hint(err, CREDENTIALS_HINT);
}

/* ---- Answers to SaslAuthenticate ---- */

static void answer(struct request *request, enum kafka_code code, const struct error *err,
                   struct bytes reply)
{
    request_write_error(request, code, err, 0);
    write_bytes(&request->out, reply);
    if (request->version >= 1)
        write_i64(&request->out, 0); /* The session has no lifetime, so clients never renew it. */
    request_answer(request);
}

static void accept_user(struct request *request, const struct principal *user, struct bytes reply)
{
    request->connection->principal = *user;
    request->connection->sasl.state = SASL_OVER;
    scram_free(&request->connection->sasl.scram);
    answer(request, KAFKA_NONE, NULL, reply);
}

/* `user` is as the client gave it, or NULL. It stays out of the log. */
static void refuse(struct request *request, const char *user, const struct error *err)
{
    struct connection *connection = request->connection;
    const char *mechanism = connection->sasl.mechanism->name;
    if (err->code == ERROR_UNAVAILABLE) { /* A refusal is final for clients; a close is not. */
        request_dismiss(request);
    } else {
        audit_stranger(connection, user, mechanism);
        answer(request, KAFKA_SASL_AUTHENTICATION_FAILED, err, (struct bytes){0});
    }
    struct error logged = *err;
    if (err->code == ERROR_FORBIDDEN)
        error_format(&logged, err->code, "wrong credentials");
    else if (err->code == ERROR_LIMIT)
        error_format(&logged, err->code, "too many wrong credentials");
    error_format_context(&logged, "SASL %s", mechanism);
    connection_fail(connection, &logged);
}

static void refuse_malformed(struct request *request, const char *form)
{
    struct error err;
    error_format(&err, ERROR_PROTOCOL, "the message is not %s", form);
    refuse(request, NULL, &err);
}

/* A worker's token is for the HTTP port alone. */
static void conclude(struct request *request, const char *name, const struct principal *principal,
                     struct error *err)
{
    if (!err->code && (principal->kind != PRINCIPAL_USER || principal->is_worker))
        error_format(err, ERROR_FORBIDDEN, "that token is not a user's");
    if (err->code)
        refuse(request, name, err);
    else
        accept_user(request, principal, (struct bytes){0});
}

/* ---- PLAIN (RFC 4616) ---- */

struct plain_login {
    struct password_check check;
    struct request *request;
    const char *user;
};

static void on_checked(struct password_check *check)
{
    struct plain_login *login = CONTAINER_OF(check, struct plain_login, check);
    conclude(login->request, login->user, &check->principal, &check->error);
}

static void cancel_check(struct request *request)
{
    auth_cancel_check(&((struct plain_login *)request->state)->check);
    request_dismiss(request);
}

static void step_plain(struct request *request, struct bytes message)
{
    const char *acts_as = (const char *)request_copy(request, message).data;
    const char *end = acts_as + message.size;
    const char *user = acts_as + strlen(acts_as) + 1;
    const char *password = user <= end ? user + strlen(user) + 1 : user;
    if (password > end || password + strlen(password) != end ||
        (*acts_as && strcmp(acts_as, user) != 0)) {
        refuse_malformed(request, "a user and a password, with no other user to act as");
        return;
    }
    struct plain_login *login = request->state = request_alloc(request, 1, sizeof *login);
    *login = (struct plain_login){.check.done = on_checked, .request = request, .user = user};
    if (auth_check_password(request->server->auth, user, password, request->connection->host,
                            &login->check))
        on_checked(&login->check);
    else
        request_park(request, -1, cancel_check);
}

/* ---- OAUTHBEARER (RFC 7628) ---- */

static void step_bearer(struct request *request, struct bytes message)
{
    const char *key = strcasestr((const char *)request_copy(request, message).data, BEARER_KEY);
    if (!key) {
        refuse_malformed(request, "a bearer token");
        return;
    }
    const char *token = key + strlen(BEARER_KEY);
    token = arena_copy(&request->arena, token, strcspn(token, "\001"));
    struct principal principal = PRINCIPAL_ANONYMOUS;
    struct error err = {0};
    if (auth_check_token(request->server->auth, token, &principal, &err))
        err.code = ERROR_NONE;
    conclude(request, NULL, &principal, &err);
}

/* ---- SCRAM ---- */

static bool challenge(struct connection *connection, struct bytes message, struct buffer *reply,
                      struct error *err)
{
    struct sasl *sasl = &connection->sasl;
    struct scram_verifier verifier;
    TRY(scram_begin(&sasl->scram, sasl->mechanism->hash, message, err));
    auth_find_verifier(connection->server->auth, sasl->scram.user, sasl->mechanism->hash, &verifier,
                       &sasl->claimed);
    scram_challenge(&sasl->scram, &verifier, connection->server->runtime->io, reply);
    sasl->state = SASL_CHALLENGED;
    return true;
}

static bool check_proof(struct connection *connection, struct bytes message, struct buffer *reply,
                        struct error *err)
{
    struct scram *scram = &connection->sasl.scram;
    TRY(auth_may_try(connection->server->auth, scram->user, connection->host, err));
    if (scram_finish(scram, message, reply, err))
        return true;
    auth_note_failure(connection->server->auth, scram->user, connection->host);
    return false;
}

static void step_scram(struct request *request, struct bytes message)
{
    struct sasl *sasl = &request->connection->sasl;
    bool is_first = sasl->state == SASL_NAMED;
    struct buffer reply = {0};
    struct error err;
    if (!(is_first ? challenge : check_proof)(request->connection, message, &reply, &err))
        refuse(request, sasl->scram.user, &err);
    else if (is_first)
        answer(request, KAFKA_NONE, NULL, buffer_bytes(&reply));
    else
        accept_user(request, &sasl->claimed, buffer_bytes(&reply));
    buffer_free(&reply);
}

/* ---- The two requests ---- */

static const struct mechanism mechanisms[] = {
    {"SCRAM-SHA-512", step_scram, SCRAM_SHA_512},
    {"SCRAM-SHA-256", step_scram, SCRAM_SHA_256},
    {.name = "PLAIN", .step = step_plain},
    {.name = "OAUTHBEARER", .step = step_bearer},
};

static enum kafka_code choose(struct request *request, struct bytes name, struct error *err)
{
    struct sasl *sasl = &request->connection->sasl;
    if (!auth_is_required(request->server->auth)) {
        error_format(err, ERROR_PROTOCOL, "it asks for SASL, and this node has no users");
        error_format_hint(err, "Add one with `tarn user`, or leave SASL out of security.protocol.");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    if (sasl->state != SASL_UNNAMED) {
        error_format(err, ERROR_PROTOCOL, "it sent a second SaslHandshake");
        return KAFKA_ILLEGAL_SASL_STATE;
    }
    if (request->version == 0) {
        error_format(err, ERROR_UNSUPPORTED, "it uses SaslHandshake 0, from before Kafka 1.0");
        error_format_hint(err, "Set the client's SASL version to 1.");
        return KAFKA_UNSUPPORTED_VERSION;
    }
    for (size_t i = 0; i < ARRAY_COUNT(mechanisms); i++)
        if (bytes_equal(name, bytes_of(mechanisms[i].name))) {
            sasl->mechanism = &mechanisms[i];
            sasl->state = SASL_NAMED;
            return KAFKA_NONE;
        }
    error_format(err, ERROR_UNSUPPORTED, "it asks for an unknown SASL mechanism");
    error_format_hint(err, "Use SCRAM-SHA-512, SCRAM-SHA-256, PLAIN or OAUTHBEARER.");
    return KAFKA_UNSUPPORTED_SASL_MECHANISM;
}

bool handle_sasl_handshake(struct request *request, struct error *err)
{
    struct bytes name = read_string(&request->in);
    TRY(request_check(request, err));
    enum kafka_code code = choose(request, name, err);
    size_t count = code == KAFKA_ILLEGAL_SASL_STATE ? 0 : ARRAY_COUNT(mechanisms);
    write_i16(&request->out, code);
    write_count(&request->out, count);
    for (size_t i = 0; i < count; i++)
        write_text(&request->out, mechanisms[i].name);
    request_answer(request);
    if (code != KAFKA_NONE)
        connection_fail(request->connection, err);
    return true;
}

bool handle_sasl_authenticate(struct request *request, struct error *err)
{
    struct sasl *sasl = &request->connection->sasl;
    struct bytes message = read_nullable_bytes(&request->in);
    TRY(request_check(request, err));
    if (sasl->state == SASL_NAMED || sasl->state == SASL_CHALLENGED) {
        sasl->mechanism->step(request, message.data ? message : bytes_of(""));
        return true;
    }
    error_format(err, ERROR_PROTOCOL, "SaslAuthenticate does not follow a SaslHandshake");
    answer(request, KAFKA_ILLEGAL_SASL_STATE, err, (struct bytes){0});
    connection_fail(request->connection, err);
    return true;
}
