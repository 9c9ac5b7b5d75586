/* Keys for a role, from AWS's Security Token Service. */
#include <inttypes.h>

#include "storage/s3/keys/sources.h"

#define FORM "application/x-www-form-urlencoded"

enum { MESSAGE_BYTES_MAX = 250 };

static const char *with(struct search *search, const char *form, const char *name,
                        const char *value)
{
    if (!value)
        return form;
    return arena_printf(&search->arena, "%s&%s=%s", form, name,
                        s3_parameter(&search->arena, value));
}

static const char *make_form(struct search *search, const char *action, const struct role *role)
{
    const char *session = role->session_name;
    if (!session)
        session =
            arena_printf(&search->arena, "tarn-%" PRId64, s3_now_ms(&search->client->s3) / 1000);
    const char *form = with(search, "Version=2011-06-15", "Action", action);
    form = with(search, form, "RoleArn", role->arn);
    form = with(search, form, "RoleSessionName", session);
    return with(search, form, "DurationSeconds", role->duration_seconds);
}

static bool find_endpoint(struct search *search, const char **out, struct error *err)
{
    const struct s3_client *client = search->client;
    *out = profile_endpoint(&search->profiles, "sts");
    if (!*out)
        *out = arena_printf(&search->arena, "https://sts%s.%s.%s", client->is_fips ? "-fips" : "",
                            client->region, s3_domain(client->region));
    if (!strstr(*out, "://"))
        return error_set(err, ERROR_INVALID, "the endpoint of STS is no URL");
    return true;
}

static void sign(struct search *search, struct inquiry *inquiry, const struct s3_keys *as)
{
    const char *host = strstr(inquiry->url, "://") + strlen("://");
    size_t host_size = strcspn(host, "/");
    char hash[S3_SHA256_TEXT_BYTES];
    s3_sha256(bytes_of(inquiry->body), hash);
    struct s3_signing signing = {
        .method = inquiry->method,
        .host = arena_copy(&search->arena, host, host_size),
        .path = host + host_size,
        .query = "",
        .headers = &(struct s3_header){"Content-Type", FORM},
        .header_count = 1,
        .payload_hash = hash,
        .region = search->client->region,
        .service = "sts",
        .now_ms = s3_now_ms(&search->client->s3),
    };
    s3_add_signed(&inquiry->headers, as, &signing);
}

static bool refuse(long status, const struct xml *answer, struct error *err)
{
    const struct xml *error = xml_child(answer, "Error");
    const char *code = xml_text(error, "Code");
    const char *message = xml_text(error, "Message");
    size_t size = strcspn(message, "\n"); /* Later lines may repeat the request's token. */
    bool is_passing = strcmp(code, "Throttling") == 0 || strcmp(code, "IDPCommunicationError") == 0;
    error_set(err, is_passing ? ERROR_UNAVAILABLE : ERROR_IO, "STS answered %ld %.60s: %.*s",
              status, code, size < MESSAGE_BYTES_MAX ? (int)size : MESSAGE_BYTES_MAX, message);
    return error_hint(err, "Check the role's ARN and its trust policy.");
}

/* Unsigned if `as` is NULL. */
static bool ask(struct search *search, const char *form, const char *result,
                const struct s3_keys *as, struct s3_keys *out, struct error *err)
{
    struct inquiry inquiry = {.method = "POST", .body = form};
    TRY(find_endpoint(search, &inquiry.url, err));
    if (as)
        sign(search, &inquiry, as);
    TRY(keys_inquire(search, &inquiry, err) || error_wrap(err, "STS"));
    const struct xml *answer = xml_parse(bytes_of(inquiry.answer), &search->arena);
    const struct xml *keys = xml_child(xml_child(answer, result), "Credentials");
    if (inquiry.status != 200 || !keys)
        return refuse(inquiry.status, answer, err);
    return keys_fill(xml_text(keys, "AccessKeyId"), xml_text(keys, "SecretAccessKey"),
                     xml_text(keys, "SessionToken"), xml_text(keys, "Expiration"), out, err);
}

bool sts_assume_role(struct search *search, const struct role *role, const struct s3_keys *as,
                     struct s3_keys *out, struct error *err)
{
    const char *form =
        with(search, make_form(search, "AssumeRole", role), "ExternalId", role->external_id);
    return ask(search, form, "AssumeRoleResult", as, out, err);
}

bool sts_assume_web_role(struct search *search, const struct role *role, const char *token_path,
                         struct s3_keys *out, struct error *err)
{
    const char *token = NULL;
    TRY(keys_read_token(search, token_path, &token, err));
    const char *form = with(search, make_form(search, "AssumeRoleWithWebIdentity", role),
                            "WebIdentityToken", token);
    return ask(search, form, "AssumeRoleWithWebIdentityResult", NULL, out, err);
}
