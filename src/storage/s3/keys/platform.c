/* Keys that ECS, EKS and EC2 hand to what runs on them. */
#include <stdlib.h>

#include "storage/s3/keys/sources.h"

#define ECS_HOST "169.254.170.2"
#define INSTANCE_URL "http://169.254.169.254"
#define INSTANCE_IPV6_URL "http://[fd00:ec2::254]"
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

static bool ask(struct search *search, struct inquiry *inquiry, struct error *err)
{
    inquiry->is_nearby = true;
    TRY(keys_inquire(search, inquiry, err));
    return inquiry->status == 200 || error_set(err, ERROR_IO, "it answered %ld", inquiry->status);
}

bool container_is_configured(void)
{
    return s3_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
           s3_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

bool container_url_is_safe(const char *url)
{
    static const char *const hosts[] = {ECS_HOST, "169.254.170.23", "[fd00:ec2::23]"};
    bool is_safe = strncmp(url, "https://", strlen("https://")) == 0 || s3_url_is_loopback(url);
    char *host = s3_url_host(url);
    for (size_t i = 0; i < ARRAY_COUNT(hosts); i++)
        is_safe |= strcmp(host, hosts[i]) == 0;
    free(host);
    return is_safe;
}

bool container_keys(struct search *search, struct s3_keys *out, struct error *err)
{
    const char *path = s3_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *token_path = s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    const char *token = s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    struct inquiry get = {.method = "GET",
                          .url = path ? arena_printf(&search->arena, "http://" ECS_HOST "%s", path)
                                      : s3_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")};
    if (!get.url || !container_url_is_safe(get.url)) {
        error_set(err, ERROR_INVALID, "keys may not come from that URL");
        return error_hint(err, "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, or name this "
                               "machine or the address that ECS or EKS gives.");
    }
    TRY(!token_path || keys_read_token(search, token_path, &token, err));
    if (token && strpbrk(token, "\r\n"))
        return error_set(err, ERROR_INVALID, "its authorization token has a line end in it");
    if (token)
        s3_add_header(&get.headers, "Authorization", token);
    return ask(search, &get, err) && keys_parse(get.answer, out, err);
}

static const char *setting(const struct search *search, const char *variable, const char *key)
{
    const char *value = s3_variable(variable);
    return value ? value : profile_value(&search->profiles, profile_chosen(), key);
}

static const char *instance_url(struct search *search, const char *path)
{
    const char *url =
        setting(search, "AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
    const char *mode = setting(search, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                               "ec2_metadata_service_endpoint_mode");
    if (!url)
        url = mode && strcasecmp(mode, "IPv6") == 0 ? INSTANCE_IPV6_URL : INSTANCE_URL;
    return arena_printf(&search->arena, "%s%s", url, path + (url[strlen(url) - 1] == '/'));
}

static bool get_with_token(struct search *search, const char *path, const char *token,
                           const char **out, struct error *err)
{
    struct inquiry get = {.method = "GET", .url = instance_url(search, path)};
    s3_add_header(&get.headers, "X-aws-ec2-metadata-token", token);
    if (ask(search, &get, err)) {
        *out = get.answer;
        return true;
    }
    return get.status == 404 ? error_set(err, ERROR_NOT_FOUND, "the instance has no role") : false;
}

/* Only the service's second version, which needs a token. */
bool instance_keys(struct search *search, struct s3_keys *out, struct error *err)
{
    if (s3_variable_is_true("AWS_EC2_METADATA_DISABLED"))
        return error_set(err, ERROR_NOT_FOUND, "AWS_EC2_METADATA_DISABLED is set");
    struct inquiry put = {"PUT", instance_url(search, "/latest/api/token"), .body = ""};
    s3_add_header(&put.headers, "X-aws-ec2-metadata-token-ttl-seconds", "60");
    if (!ask(search, &put, err)) {
        if (put.status < 429) /* Otherwise it is there, and busy. */
            err->code = ERROR_NOT_FOUND;
        return false;
    }
    if (!s3_is_plain(put.answer))
        return error_set(err, ERROR_NOT_FOUND, "its answer is no token");
    const char *roles = NULL;
    const char *keys = NULL;
    TRY(get_with_token(search, ROLES_PATH, put.answer, &roles, err));
    const char *path =
        arena_printf(&search->arena, ROLES_PATH "%.*s", (int)strcspn(roles, "\r\n"), roles);
    return get_with_token(search, path, put.answer, &keys, err) && keys_parse(keys, out, err);
}
