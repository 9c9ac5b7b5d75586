/* attempt.h: one HTTP exchange for a request, and what its end means. */
#pragma once

#include "storage/s3/internal.h"

struct attempt {
    struct s3_client *client;
    struct s3_request *request;
    struct arena arena;
    CURL *curl;
    struct curl_slist *headers;
    struct io_file *file;
    const char *bucket;
    struct s3_route route;
    int64_t skew_ms;    /* with which it was signed */
    const char *key_id; /* likewise */
    size_t object_start;

    uint64_t sent, received; /* bytes of the bodies */
    uint64_t filled;         /* of a range */
    int64_t progress_ms;
    struct buffer text; /* any answer but an object's bytes */
    struct error local; /* why a callback stopped it */
    char curl_error[CURL_ERROR_SIZE];
};

enum verdict {
    VERDICT_DONE,
    VERDICT_RETRY,     /* after a pause */
    VERDICT_CORRECTED, /* the region, the clock or the keys were wrong: try again at once */
    VERDICT_REFUSED,
};

/* Makes `attempt->curl` ready to run. Close the attempt either way. */
bool attempt_open(struct attempt *attempt, struct s3_client *client, struct s3_request *request,
                  struct error *err);
void attempt_close(struct attempt *attempt);
long attempt_status(const struct attempt *attempt); /* 0 before an answer */
const char *attempt_header(const struct attempt *attempt, const char *name); /* or "" */

/* Fills the request's results, in `arena`, or else `err`. */
enum verdict attempt_judge(struct attempt *attempt, CURLcode code, struct arena *arena,
                           struct error *err);
