/* A setting comes from the node, or else from AWS's variables, or else from the chosen profile. */
#include <jansson.h>
#include <stdlib.h>

#include "storage/s3/internal.h"
#include "storage/s3/profile.h"

enum { DEFAULT_PART_BYTES = 16 << 20, DEFAULT_TIMEOUT_MS = 15000, ENDPOINT_BYTES_MAX = 300 };

void s3_settings_free(struct s3_settings *settings)
{
    free(settings->endpoint);
    free(settings->region);
    free(settings->addressing);
    free(settings->encryption);
    free(settings->kms_key);
}

char *s3_settings_format(const struct s3_settings *settings)
{
    json_t *object =
        json_pack("{s:s*, s:s*, s:s*, s:s*, s:s*, s:I, s:I}", "endpoint", settings->endpoint,
                  "region", settings->region, "addressing", settings->addressing, "encryption",
                  settings->encryption, "kms-key", settings->kms_key, "part-bytes",
                  (json_int_t)settings->part_bytes, "timeout-ms", (json_int_t)settings->timeout_ms);
    char *text = json_dumps(object, JSON_COMPACT);
    json_decref(object);
    return text;
}

static char *copy_member(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? mem_strdup(text) : NULL;
}

bool s3_settings_parse(const char *text, struct s3_settings *out, struct error *err)
{
    json_t *object = json_loads(text, 0, NULL);
    if (!object)
        return error_set(err, ERROR_INVALID, "the S3 settings are not JSON");
    *out = (struct s3_settings){
        .endpoint = copy_member(object, "endpoint"),
        .region = copy_member(object, "region"),
        .addressing = copy_member(object, "addressing"),
        .encryption = copy_member(object, "encryption"),
        .kms_key = copy_member(object, "kms-key"),
        .part_bytes = json_integer_value(json_object_get(object, "part-bytes")),
        .timeout_ms = json_integer_value(json_object_get(object, "timeout-ms")),
    };
    json_decref(object);
    return true;
}

const char *s3_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

bool s3_variable_is_true(const char *name)
{
    const char *value = s3_variable(name);
    return value && strcasecmp(value, "true") == 0;
}

bool s3_is_plain(const char *text)
{
    while (*text > ' ' && *text < 127)
        text++;
    return !*text;
}

static const char *first_set(struct arena *arena, const char *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && *values[i])
            return arena_strdup(arena, values[i]);
    return NULL;
}

#define FIRST_SET(arena, ...)                                                                      \
    first_set(arena, (const char *[]){__VA_ARGS__}, ARRAY_COUNT(((const char *[]){__VA_ARGS__})))

static bool is_among(const char *text, const char *a, const char *b, const char *c)
{
    return strcmp(text, a) == 0 || strcmp(text, b) == 0 || strcmp(text, c) == 0;
}

/* Leaves it with no slash at the end, and without the scheme's own port, as Host has it. */
static bool check_endpoint(struct s3_client *client, struct error *err)
{
    const char *url = client->endpoint;
    bool is_secure = strncmp(url, "https://", strlen("https://")) == 0;
    bool has_scheme = is_secure || strncmp(url, "http://", strlen("http://")) == 0;
    const char *host = has_scheme ? strstr(url, "://") + strlen("://") : url;
    const char *end = host + strcspn(host, "/?#@");
    char *parsed = s3_url_host(url);
    bool ok = has_scheme && *parsed && !end[strspn(end, "/")] && s3_is_plain(url) &&
              strlen(url) <= ENDPOINT_BYTES_MAX;
    free(parsed);
    if (!ok) { /* It may hold a password, so it stays out of the message. */
        error_set(err, ERROR_INVALID, "the S3 endpoint is not a scheme, a host and perhaps a port");
        return error_hint(err, "Give AWS_ENDPOINT_URL or s3.endpoint as https://HOST or "
                               "http://HOST:PORT, with no bucket, path or user.");
    }
    const char *port = is_secure ? ":443" : ":80";
    if (strncmp(end - strlen(port), port, strlen(port)) == 0)
        end -= strlen(port);
    client->endpoint = arena_copy(&client->arena, url, (size_t)(end - url));
    return true;
}

static bool check(struct s3_client *client, struct error *err)
{
    TRY(!client->endpoint || check_endpoint(client, err));
    if (!s3_is_region(client->region)) {
        error_set(err, ERROR_INVALID, "\"%.80s\" is not the name of a region", client->region);
        return error_hint(err, "Give AWS_REGION or s3.region one such as eu-west-1.");
    }
    if (!is_among(client->addressing, "auto", "path", "virtual")) {
        error_set(err, ERROR_INVALID, "s3.addressing: \"%.80s\" is no style", client->addressing);
        return error_hint(err, "Give auto, path or virtual.");
    }
    if (client->encryption && !is_among(client->encryption, "AES256", "aws:kms", "aws:kms:dsse")) {
        error_set(err, ERROR_INVALID, "s3.encryption: \"%.80s\" is unknown", client->encryption);
        return error_hint(err, "Give AES256, aws:kms or aws:kms:dsse.");
    }
    if (!client->kms_key || !client->encryption)
        return true;
    if (s3_is_plain(client->kms_key) && strcmp(client->encryption, "AES256") != 0)
        return true;
    error_set(err, ERROR_INVALID, "s3.kms-key is not a key's id, or s3.encryption is AES256");
    return error_hint(err, "Give a key's id, alias or ARN, with s3.encryption=aws:kms.");
}

static bool is_switched_on(struct profiles *profiles, const char *variable, const char *key)
{
    return strcasecmp(FIRST_SET(&profiles->arena, s3_variable(variable),
                                profile_value(profiles, profile_chosen(), key), "false"),
                      "true") == 0;
}

static void gather(struct s3_client *client, const struct s3_settings *settings,
                   struct profiles *profiles)
{
    struct arena *arena = &client->arena;
    const char *profile = profile_chosen();
    bool is_addressed = settings->addressing && strcmp(settings->addressing, "auto") != 0;
    client->endpoint = FIRST_SET(arena, settings->endpoint, profile_endpoint(profiles, "s3"));
    client->region = FIRST_SET(arena, settings->region, s3_variable("AWS_REGION"),
                               s3_variable("AWS_DEFAULT_REGION"),
                               profile_value(profiles, profile, "region"), "us-east-1");
    client->addressing = FIRST_SET(arena, is_addressed ? settings->addressing : NULL,
                                   profile_value(profiles, profile, "s3.addressing_style"), "auto");
    client->kms_key = FIRST_SET(arena, settings->kms_key);
    client->encryption = FIRST_SET(arena, settings->encryption, client->kms_key ? "aws:kms" : NULL);
    client->ca_bundle = FIRST_SET(arena, s3_variable("AWS_CA_BUNDLE"),
                                  profile_value(profiles, profile, "ca_bundle"));
    client->is_fips = is_switched_on(profiles, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint");
    client->is_dual_stack =
        is_switched_on(profiles, "AWS_USE_DUALSTACK_ENDPOINT", "use_dualstack_endpoint");
    client->part_bytes = settings->part_bytes ? (uint64_t)settings->part_bytes : DEFAULT_PART_BYTES;
    client->timeout_ms = settings->timeout_ms ? settings->timeout_ms : DEFAULT_TIMEOUT_MS;
}

bool s3_configure(struct s3_client *client, const struct s3_settings *settings, struct error *err)
{
    struct profiles profiles;
    bool ok = profiles_read(client->io, &profiles, err);
    /* Going on without it would lose its endpoint, and send the tables to AWS. */
    if (ok && strcmp(profile_chosen(), "default") != 0 &&
        !profile_exists(&profiles, profile_chosen())) {
        error_set(err, ERROR_INVALID, "there is no AWS profile \"%.100s\"", profile_chosen());
        ok = error_hint(err, "Check AWS_PROFILE, and ~/.aws/config or AWS_CONFIG_FILE.");
    }
    if (ok)
        gather(client, settings, &profiles);
    profiles_free(&profiles);
    return ok && check(client, err);
}
