/* scram.h: the server's side of SCRAM (RFC 5802 and 7677), without channel binding. Any thread.
 *
 * A port calls scram_begin with the client's first message, finds the user's verifier, sends what
 * scram_challenge writes, and gives the reply to scram_finish. */
#pragma once

#include "auth/auth.h"

enum { SCRAM_MESSAGE_BYTES_MAX = 2048 };

/* One exchange. `{0}` may be freed. */
struct scram {
    char *user; /* as the client names itself: empty with PostgreSQL */
    struct buffer header, nonce, transcript;
    struct scram_verifier verifier;
    enum scram_hash hash;
};

/* ERROR_PROTOCOL for a malformed message, ERROR_UNSUPPORTED for one that asks too much. */
bool scram_begin(struct scram *scram, enum scram_hash hash, struct bytes message,
                 struct error *err);
/* Appends the server's first message. */
void scram_challenge(struct scram *scram, const struct scram_verifier *verifier, struct io *io,
                     struct buffer *out);
/* Appends the server's last message. ERROR_FORBIDDEN if the client does not know the password. */
bool scram_finish(struct scram *scram, struct bytes message, struct buffer *out, struct error *err);
void scram_free(struct scram *scram);
