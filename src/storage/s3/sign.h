/* sign.h: AWS Signature Version 4. */
#pragma once

#include "base/buffer.h"

#define S3_UNSIGNED_PAYLOAD "UNSIGNED-PAYLOAD"

enum { S3_SHA256_TEXT_BYTES = 65 };

struct s3_keys {
    char id[256];
    char secret[256];
    char token[8192];   /* or "" */
    int64_t expires_ms; /* a wall time, or 0 for never */
};

struct s3_header {
    const char *name;
    const char *value;
};

struct s3_signing {
    const char *method;
    const char *host;  /* as the Host header has it */
    const char *path;  /* as it is sent, escaped */
    const char *query; /* as it is sent, in any order, without "?"; or "" */
    /* To be signed too: any but Host and those of s3_signature. Names may repeat. */
    const struct s3_header *headers;
    size_t header_count;
    const char *payload_hash; /* s3_sha256 of the body, or S3_UNSIGNED_PAYLOAD */
    const char *region;
    const char *service; /* "s3" or "sts" */
    int64_t now_ms;
};

/* The request must carry these as X-Amz-Date and Authorization, the payload hash as
 * X-Amz-Content-Sha256, and the keys' token, if there is one, as X-Amz-Security-Token. */
struct s3_signature {
    char date[sizeof "20130524T000000Z"];
    char *authorization; /* for the caller to free */
};

void s3_sign(const struct s3_keys *keys, const struct s3_signing *signing,
             struct s3_signature *out);

void s3_sha256(struct bytes data, char out[S3_SHA256_TEXT_BYTES]);
/* Appends `text` with all but letters, digits, "-._~" and perhaps "/" as %XX. */
void s3_escape(struct buffer *out, struct bytes text, bool keeps_slashes);
/* Appends `text` with each %XX undone, and perhaps each "+" as a space. */
void s3_unescape(struct buffer *out, struct bytes text, bool plus_is_space);
