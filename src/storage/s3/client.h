/* client.h: the `struct s3` that speaks HTTP. docs/storage.md describes what it does. */
#pragma once

#include "storage/s3/s3.h"
#include "storage/s3/sign.h"

/* The node's s3.* settings. NULL, "" and 0 leave one to the AWS_* variables or to its default. */
struct s3_settings {
    char *endpoint;
    char *region;
    char *addressing; /* "auto", "path" or "virtual" */
    char *encryption; /* "AES256", "aws:kms" or "aws:kms:dsse" */
    char *kms_key;
    int64_t part_bytes;
    int64_t timeout_ms;
};

void s3_settings_free(struct s3_settings *settings);
/* As JSON, for the caller to free, and back. They hold no secret. */
char *s3_settings_format(const struct s3_settings *settings);
bool s3_settings_parse(const char *text, struct s3_settings *out, struct error *err);

/* Makes no request. A node and its workers share `folder`, which holds their counters and a note of
 * each multipart upload that is under way. */
bool s3_open(struct io *io, const struct s3_settings *settings, const char *folder, struct s3 **out,
             struct error *err);
void s3_close(struct s3 *s3); /* takes NULL */

/* All of these take only what s3_open made. */

/* For a node that starts or stops. Calls, running ones too, give up after `patience_ms` without
 * progress, and once one has, the rest fail at once. 0 ends that. Any thread; does not block. */
void s3_hurry(struct s3 *s3, int64_t patience_ms);
/* Aborts the multipart uploads that a failed call or a killed process left. */
bool s3_sweep(struct s3 *s3, struct error *err);
void s3_metrics(struct s3 *s3, struct buffer *out);
void s3_reset_metrics(struct s3 *s3);

enum { S3_REGION_BYTES = 64 };

/* How a bucket is reached. */
struct s3_route {
    const char *endpoint; /* "http://host:port", or NULL for AWS's own */
    char region[S3_REGION_BYTES];
    bool is_path_style;
    char origin[600];                 /* scheme, host and port of its requests */
    const char *encryption, *kms_key; /* or NULL */
};

/* Does not block. */
void s3_route(struct s3 *s3, const char *bucket, struct s3_route *out);
/* The node's own keys, for s3_sign; they must never leave the process. May block, to renew them. */
bool s3_keys(struct s3 *s3, struct s3_keys *out, struct error *err);
/* The wall time by the service's clock, as far as that is known. */
int64_t s3_now_ms(struct s3 *s3);
