/* internal.h: what the files of the S3 client share. */
#pragma once

#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"
#include "storage/s3/client.h"
#include "storage/s3/xml.h"

enum s3_operation {
    S3_GET,
    S3_GET_RANGE,
    S3_HEAD,
    S3_PUT,
    S3_LIST,
    S3_DELETE,
    S3_DELETE_MANY,
    S3_UPLOAD_CREATE,
    S3_UPLOAD_PART,
    S3_UPLOAD_COMPLETE,
    S3_UPLOAD_ABORT,
    S3_UPLOAD_LIST,
    S3_OPERATION_COUNT
};

extern const struct s3_operation_row {
    const char *label; /* in metrics */
    const char *method;
    const char *verb;   /* completes "cannot ... NAME" */
    const char *right;  /* the IAM action that allows it */
    const char *answer; /* the root of the XML that it answers with, or NULL */
} s3_operations[S3_OPERATION_COUNT];

enum s3_counter { S3_REQUESTS, S3_RETRIES, S3_FAILURES, S3_SENT, S3_RECEIVED, S3_COUNTER_COUNT };

enum { S3_IDLE_SESSIONS_MAX = 16 };

struct s3_client {
    struct s3 s3;
    struct io *io;
    struct arena arena; /* holds the strings */
    const char *notes_folder;
    atomic_uint_fast64_t (*counters)[S3_COUNTER_COUNT]; /* by operation; workers share them */

    /* The settings, with variables and defaults filled in. A string may be NULL, but for region. */
    const char *endpoint, *region, *addressing, *encryption, *kms_key, *ca_bundle;
    bool is_fips, is_dual_stack;
    uint64_t part_bytes;
    int64_t timeout_ms;

    struct credentials *credentials;
    atomic_int_fast64_t skew_ms; /* the service's clock, less this machine's */
    atomic_int_fast64_t patience_ms, hurried_at_ms;
    atomic_bool has_given_up;
    atomic_int_fast64_t abandoned_ms; /* runs that have not moved since this steady time give up */

    pthread_mutex_t mutex; /* guards the rest */
    struct map regions;    /* of buckets that said they are elsewhere */
    CURLM *idle_sessions[S3_IDLE_SESSIONS_MAX];
    size_t idle_count;
};

static inline struct s3_client *s3_client_of(struct s3 *s3)
{
    return CONTAINER_OF(s3, struct s3_client, s3);
}

/* One call to the service, through all its attempts. Zero it, and fill in the first part. */
struct s3_request {
    enum s3_operation operation;
    const char *name;
    bool is_of_bucket; /* the key in `name` is not part of the path */
    const char *query; /* escaped; or NULL */
    struct bytes body;
    const char *path;      /* if set, the body is this file's range */
    uint64_t offset, size; /* the range of that file, or of the object for S3_GET_RANGE */
    uint8_t *range_out;
    struct buffer *object_out; /* for S3_GET, which appends at most `size` bytes */
    bool is_exclusive;         /* ERROR_EXISTS if the object is there */
    bool may_be_refused;       /* any error but ERROR_UNAVAILABLE is left for the caller to see */

    struct error *error; /* NULL after success, else in the run's arena */
    unsigned attempts;
    const struct xml *answer;
    const char *etag;
    struct s3_stat stat; /* after S3_HEAD */
};

/* Runs the requests, several at a time, and stops at the first that fails for good. */
bool s3_run(struct s3_client *client, struct s3_request *requests, size_t count,
            struct arena *arena, struct error *err);
/* The same for deletes and aborts, where it is no error that the thing is gone. */
bool s3_run_removals(struct s3_client *client, struct s3_request *requests, size_t count,
                     struct error *err);
/* Whether s3_hurry says to give up on what has made no progress since the steady time given. */
bool s3_is_out_of_patience(struct s3_client *client, int64_t progress_ms);

/* A variable's value, or NULL if it is unset or empty. */
const char *s3_variable(const char *name);
bool s3_variable_is_true(const char *name);
/* Whether it is ASCII with no space or control character, and so safe in a header. */
bool s3_is_plain(const char *text);
bool s3_configure(struct s3_client *client, const struct s3_settings *settings, struct error *err);
/* Notes that a bucket is in `region`. False if that is no region's name. */
bool s3_learn_region(struct s3_client *client, const char *bucket, const char *region);
/* "amazonaws.com", or what stands for it in that region. */
const char *s3_domain(const char *region);
bool s3_is_region(const char *text);
char *s3_url_host(const char *url); /* for the caller to free; "" if it is no URL */
bool s3_url_is_loopback(const char *url);
/* A handle with what every request has in common, or NULL. */
CURL *s3_curl_new(const struct s3_client *client, const char *url);
/* Appends a header to libcurl's list. */
void s3_add_header(struct curl_slist **list, const char *name, const char *value);
/* Appends the headers of `signing`, and its signature. */
void s3_add_signed(struct curl_slist **list, const struct s3_keys *keys,
                   const struct s3_signing *signing);
/* `text`, escaped for a query. */
const char *s3_parameter(struct arena *arena, const char *text);
/* What follows the bucket and its slash. */
const char *s3_key_of(const char *name);

bool s3_counters_open(struct s3_client *client, const char *folder, struct error *err);
void s3_counters_close(struct s3_client *client);

/* The members of `struct s3`. */
bool s3_get(struct s3 *s3, const char *name, size_t size_max, struct buffer *out,
            struct error *err);
bool s3_read(struct s3 *s3, const struct s3_range *ranges, size_t count, struct error *err);
bool s3_stat(struct s3 *s3, const char *name, struct s3_stat *out, struct error *err);
bool s3_write(struct s3 *s3, const struct s3_write *writes, size_t count, struct error *err);
bool s3_create(struct s3 *s3, const char *name, struct bytes data, struct error *err);
bool s3_list(struct s3 *s3, const char *folder, bool is_deep, s3_visit *visit, void *context,
             struct error *err);
bool s3_remove(struct s3 *s3, const char *const *names, size_t count, struct error *err);
void s3_abandon(struct s3 *s3, int64_t silence_ms);
