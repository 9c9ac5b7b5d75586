/* session.h: the server's side of one TLS connection, over memory. It touches no socket.
 *
 * Feed it what the socket gives, and read until that yields nothing. Reading drives the handshake,
 * so afterwards send what tls_session_write yields, even with nothing to say. The same holds after
 * a failure, which leaves an alert that tells the client why. */
#pragma once

#include "base/buffer.h"
#include "tls/identity.h"

enum {
    TLS_READ_BYTES = 32 << 10, /* a good size for a socket's reads: two records */
    TLS_HANDSHAKE_MS = 10000,  /* what a port should allow for it */
};

struct tls_session;

struct tls_session *tls_session_new(const struct tls_identity *identity);
void tls_session_free(struct tls_session *session); /* takes NULL */

/* Copies bytes that came from the socket. */
void tls_session_feed(struct tls_session *session, struct bytes data);
/* Whether a read may yield something without more being fed. */
bool tls_session_has_input(const struct tls_session *session);
/* Decrypts up to `room` bytes. `*got` is valid after a failure too.
 *   ERROR_UNSUPPORTED  the client does not speak TLS at all
 *   ERROR_PROTOCOL     the handshake or a record failed
 *   ERROR_UNAVAILABLE  the client has said goodbye */
bool tls_session_read(struct tls_session *session, void *out, size_t room, size_t *got,
                      struct error *err);
/* Whether the handshake is done. */
bool tls_session_is_ready(const struct tls_session *session);

bool tls_session_has_output(const struct tls_session *session);
/* Appends to `out` what the session itself has to send, and then `plain`, encrypted. `plain` is
 * dropped if the session has failed. */
void tls_session_write(struct tls_session *session, struct bytes plain, struct buffer *out);
/* Says goodbye with the next write, which must have no data. */
void tls_session_end(struct tls_session *session);
