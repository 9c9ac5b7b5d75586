/* What an answer, or the lack of one, means, and how to say it. Of an error's body only the code
 * and the message are quoted: the rest may repeat the request's token. */
#include <inttypes.h>
#include <stdlib.h>

#include "storage/s3/attempt.h"
#include "storage/s3/keys/credentials.h"

enum meaning { MEANS_REFUSED, MEANS_PASSING, MEANS_MISSING, MEANS_BAD_KEYS };

#define CHECK_KEYS "Check the keys, and that AWS_ENDPOINT_URL names the store that issued them."
#define CHECK_REGION "Set AWS_REGION, and AWS_ENDPOINT_URL if it is set, to the bucket's region."
#define USE_VIRTUAL "This store wants the bucket in the host name: set s3.addressing=virtual."

static const struct known_code {
    const char *code;
    enum meaning meaning;
    const char *hint;
} known_codes[] = {
    {"NoSuchKey", MEANS_MISSING, ""},
    {"NoSuchUpload", MEANS_MISSING, ""},
    {"InternalError", MEANS_PASSING, ""},
    {"ServiceUnavailable", MEANS_PASSING, ""},
    {"SlowDown", MEANS_PASSING, ""},
    {"RequestTimeout", MEANS_PASSING, ""},
    {"IncompleteBody", MEANS_PASSING, ""},
    {"BadDigest", MEANS_PASSING, ""},
    {"XAmzContentSHA256Mismatch", MEANS_PASSING, ""},
    {"OperationAborted", MEANS_PASSING, ""},
    {"ConditionalRequestConflict", MEANS_PASSING, ""},
    {"KMS.ThrottlingException", MEANS_PASSING, ""},
    {"ExpiredToken", MEANS_BAD_KEYS, "Renew the keys, or use a source that renews them."},
    {"TokenRefreshRequired", MEANS_BAD_KEYS, "Renew the keys."},
    {"InvalidToken", MEANS_BAD_KEYS, "Check that the session token belongs to the keys."},
    {"InvalidAccessKeyId", MEANS_BAD_KEYS, CHECK_KEYS},
    {"SignatureDoesNotMatch", MEANS_BAD_KEYS, "Check the secret key."},
    {"NoSuchBucket", MEANS_REFUSED, "Check the bucket's name, or create it: tarn makes none."},
    {"InvalidBucketName", MEANS_REFUSED, "Check the bucket's name."},
    {"AuthorizationHeaderMalformed", MEANS_REFUSED, CHECK_REGION},
    {"PermanentRedirect", MEANS_REFUSED, CHECK_REGION},
    {"IllegalLocationConstraintException", MEANS_REFUSED, CHECK_REGION},
    {"RequestTimeTooSkewed", MEANS_REFUSED, "Set this machine's clock."},
    {"SecondLevelDomainForbidden", MEANS_REFUSED, USE_VIRTUAL},
    {"PathStyleDomainForbidden", MEANS_REFUSED, USE_VIRTUAL},
    {"InvalidObjectState", MEANS_REFUSED, "Restore the object from its archive storage class."},
    {"KeyTooLongError", MEANS_REFUSED, "Use shorter names, or fewer partition columns."},
};

static enum verdict judge_failure(struct attempt *attempt, CURLcode code, struct error *err)
{
    if (attempt->local.code != ERROR_NONE) {
        *err = attempt->local;
        return VERDICT_REFUSED;
    }
    const char *why = *attempt->curl_error ? attempt->curl_error : curl_easy_strerror(code);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
        error_format(err, ERROR_IO, "%s is not trusted: %s", attempt->route.origin, why);
        error_format_hint(err, "Give its authority's certificate in AWS_CA_BUNDLE.");
        return VERDICT_REFUSED;
    }
    if (code == CURLE_OPERATION_TIMEDOUT)
        why = "it took too long";
    error_format(err, ERROR_UNAVAILABLE, "no answer from %s: %s", attempt->route.origin, why);
    error_format_hint(err, "Check that the store is up, and that AWS_ENDPOINT_URL is right.");
    return VERDICT_RETRY;
}

static enum verdict accept_range(const struct attempt *attempt, struct error *err)
{
    const struct s3_request *request = attempt->request;
    if (attempt->filled == request->size)
        return VERDICT_DONE;
    error_format(err, ERROR_CORRUPT, "it ends before byte %" PRIu64,
                 request->offset + request->size);
    return VERDICT_REFUSED;
}

static enum verdict accept_answer(struct attempt *attempt, const struct xml *answer,
                                  struct arena *arena, struct error *err)
{
    struct s3_request *request = attempt->request;
    const char *root = s3_operations[request->operation].answer;
    if (root && !xml_is(answer, root)) {
        error_format(err, ERROR_UNAVAILABLE, "%s did not answer with a whole %s",
                     attempt->route.origin, root);
        error_format_hint(err, "Check that AWS_ENDPOINT_URL names an S3 service.");
        return VERDICT_RETRY;
    }
    request->answer = answer;
    request->etag = arena_strdup(arena, attempt_header(attempt, "ETag"));
    if (request->operation == S3_HEAD) {
        time_t changed = curl_getdate(attempt_header(attempt, "Last-Modified"), NULL);
        request->stat.size = strtoull(attempt_header(attempt, "Content-Length"), NULL, 10);
        request->stat.changed_ms = changed > 0 ? (int64_t)changed * 1000 : 0;
    }
    return request->operation == S3_GET_RANGE ? accept_range(attempt, err) : VERDICT_DONE;
}

static struct known_code look_up(const struct attempt *attempt, long status, const char *code)
{
    for (size_t i = 0; i < ARRAY_COUNT(known_codes); i++)
        if (strcmp(known_codes[i].code, code) == 0)
            return known_codes[i];
    bool has_no_body = attempt->request->operation == S3_HEAD;
    if (status == 408 || status == 429 || (status >= 500 && status != 501))
        return (struct known_code){code, MEANS_PASSING, ""};
    if (has_no_body && status == 404)
        return (struct known_code){code, MEANS_MISSING, ""};
    if (has_no_body && status == 400) /* which is how an expired token is answered */
        return (struct known_code){code, MEANS_BAD_KEYS, CHECK_KEYS};
    if (status / 100 == 3)
        return (struct known_code){code, MEANS_REFUSED, CHECK_REGION};
    return (struct known_code){code, MEANS_REFUSED,
                               *code ? "" : "Check that AWS_ENDPOINT_URL names an S3 service."};
}

static bool correct(struct attempt *attempt, long status, const struct xml *answer,
                    enum meaning meaning)
{
    struct s3_client *client = attempt->client;
    const char *region = attempt_header(attempt, "x-amz-bucket-region");
    if (!*region)
        region = xml_text(answer, "Region");
    if ((status / 100 == 3 || status == 400) && strcmp(region, attempt->route.region) != 0 &&
        s3_learn_region(client, attempt->bucket, region))
        return true;
    if ((status == 400 || status == 403) && attempt->skew_ms != client->skew_ms)
        return true;
    return meaning == MEANS_BAD_KEYS && credentials_reject(client->credentials, attempt->key_id);
}

static enum verdict judge_refusal(struct attempt *attempt, long status, const struct xml *answer,
                                  struct error *err)
{
    const char *code = xml_text(answer, "Code");
    struct known_code known = look_up(attempt, status, code);
    error_format(err, ERROR_IO, "%s answered %ld%s%.60s%s%.200s", attempt->route.origin, status,
                 *code ? " " : "", code, *code ? ": " : "", xml_text(answer, "Message"));
    if (known.meaning == MEANS_PASSING) {
        err->code = ERROR_UNAVAILABLE;
        return VERDICT_RETRY;
    }
    if (known.meaning == MEANS_MISSING)
        error_format(err, ERROR_NOT_FOUND, "it does not exist");
    else if (status == 412)
        err->code = ERROR_EXISTS;
    else if (status == 416)
        return accept_range(attempt, err);
    else if (known.meaning == MEANS_BAD_KEYS)
        error_format_hint(err, "%s The keys came from %s.", known.hint,
                          credentials_source(attempt->client->credentials));
    else if (status == 403 && (!*code || !*known.hint))
        error_format_hint(err, "Allow %s for the keys from %s; docs/storage.md lists the rights.",
                          s3_operations[attempt->request->operation].right,
                          credentials_source(attempt->client->credentials));
    else
        error_format_hint(err, "%s", known.hint);
    return correct(attempt, status, answer, known.meaning) ? VERDICT_CORRECTED : VERDICT_REFUSED;
}

enum verdict attempt_judge(struct attempt *attempt, CURLcode code, struct arena *arena,
                           struct error *err)
{
    long status = attempt_status(attempt);
    const struct xml *answer = xml_parse(buffer_bytes(&attempt->text), arena);
    /* An error can come with status 200, if S3 had begun to answer. And a store that refuses an
     * upload may hang up before it has all been sent. */
    if (xml_is(answer, "Error") || (code == CURLE_OK && status / 100 != 2))
        return judge_refusal(attempt, status, answer, err);
    return code == CURLE_OK ? accept_answer(attempt, answer, arena, err)
                            : judge_failure(attempt, code, err);
}
