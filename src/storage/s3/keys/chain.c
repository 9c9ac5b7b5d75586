/* The order in which keys are looked for. */
#include "storage/s3/keys/sources.h"

enum { ROLES_MAX = 8 }; /* that lead to one another through source_profile */

static bool has_variables(void)
{
    return s3_variable("AWS_ACCESS_KEY_ID") || s3_variable("AWS_SECRET_ACCESS_KEY");
}

static bool variable_keys(struct search *search, struct s3_keys *out, struct error *err)
{
    (void)search;
    return keys_fill(s3_variable("AWS_ACCESS_KEY_ID"), s3_variable("AWS_SECRET_ACCESS_KEY"),
                     s3_variable("AWS_SESSION_TOKEN"), NULL, out, err);
}

static bool web_identity_keys(struct search *search, struct s3_keys *out, struct error *err)
{
    struct role role = {.arn = s3_variable("AWS_ROLE_ARN"),
                        .session_name = s3_variable("AWS_ROLE_SESSION_NAME")};
    if (!role.arn)
        return error_set(err, ERROR_INVALID, "AWS_ROLE_ARN is not set");
    return sts_assume_web_role(search, &role, s3_variable("AWS_WEB_IDENTITY_TOKEN_FILE"), out, err);
}

static bool named_source_keys(struct search *search, const char *name, struct s3_keys *out,
                              struct error *err)
{
    if (strcasecmp(name, "Environment") == 0)
        return variable_keys(search, out, err);
    if (strcasecmp(name, "EcsContainer") == 0)
        return container_keys(search, out, err);
    if (strcasecmp(name, "Ec2InstanceMetadata") == 0)
        return instance_keys(search, out, err);
    error_set(err, ERROR_INVALID, "credential_source \"%.80s\" is unknown", name);
    return error_hint(err, "Give Environment, EcsContainer or Ec2InstanceMetadata.");
}

static bool has_keys(const struct profiles *profiles, const char *profile)
{
    static const char *const keys[] = {"role_arn", "aws_access_key_id", "credential_process",
                                       "sso_session", "sso_start_url"};
    for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
        if (profile_value(profiles, profile, keys[i]))
            return true;
    return false;
}

static bool profile_keys(struct search *search, const char *profile, unsigned depth,
                         struct s3_keys *out, struct error *err);

static bool role_keys(struct search *search, const char *profile, unsigned depth,
                      struct s3_keys *out, struct error *err)
{
    const struct profiles *all = &search->profiles;
    struct role role = {profile_value(all, profile, "role_arn"),
                        profile_value(all, profile, "role_session_name"),
                        profile_value(all, profile, "external_id"),
                        profile_value(all, profile, "duration_seconds")};
    const char *token_path = profile_value(all, profile, "web_identity_token_file");
    const char *source_profile = profile_value(all, profile, "source_profile");
    const char *source = profile_value(all, profile, "credential_source");
    if (token_path)
        return sts_assume_web_role(search, &role, token_path, out, err);
    if (!source_profile == !source || depth == ROLES_MAX) {
        error_set(err, ERROR_INVALID, "nothing gives the keys to assume the role of \"%.100s\"",
                  profile);
        return error_hint(err,
                          "Give it one of source_profile, credential_source and "
                          "web_identity_token_file. At most %d roles lead to one another.",
                          ROLES_MAX);
    }
    if (profile_value(all, profile, "mfa_serial"))
        return error_set(err, ERROR_UNSUPPORTED, "a node cannot ask for an MFA code");
    struct s3_keys as;
    TRY(source ? named_source_keys(search, source, &as, err)
               : profile_keys(search, source_profile, depth + 1, &as, err));
    return sts_assume_role(search, &role, &as, out, err);
}

/* A source's own keys come before its role, so that a profile can be its own source. */
static bool profile_keys(struct search *search, const char *profile, unsigned depth,
                         struct s3_keys *out, struct error *err)
{
    const struct profiles *all = &search->profiles;
    const char *id = profile_value(all, profile, "aws_access_key_id");
    const char *command = profile_value(all, profile, "credential_process");
    if (profile_value(all, profile, "role_arn") && (depth == 0 || !id))
        return role_keys(search, profile, depth, out, err);
    if (id)
        return keys_fill(id, profile_value(all, profile, "aws_secret_access_key"),
                         profile_value(all, profile, "aws_session_token"), NULL, out, err);
    if (command)
        return process_keys(search, command, out, err);
    if (!has_keys(all, profile))
        return error_set(err, ERROR_INVALID, "profile \"%.100s\" has no keys", profile);
    error_set(err, ERROR_UNSUPPORTED, "tarn does not sign in to IAM Identity Center");
    return error_hint(err,
                      "Use another profile with: credential_process = aws configure "
                      "export-credentials --profile %.100s --format process",
                      profile);
}

/* Variables come first, so such a role could otherwise never be assumed. */
static bool profile_wants_variables(const struct profiles *profiles)
{
    const char *source = profile_value(profiles, profile_chosen(), "credential_source");
    return source && strcasecmp(source, "Environment") == 0;
}

static bool search_in_order(struct search *search, struct s3_keys *out, const char **source,
                            struct error *err)
{
    *source = "the AWS profile";
    if (!has_variables() || s3_variable("AWS_PROFILE"))
        TRY(profiles_read(search->client->io, &search->profiles, err) || has_variables());
    if (has_variables() && profile_wants_variables(&search->profiles))
        return profile_keys(search, profile_chosen(), 0, out, err);
    if (has_variables()) {
        *source = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
        return variable_keys(search, out, err);
    }
    if (s3_variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
        *source = "the web identity";
        return web_identity_keys(search, out, err);
    }
    if (has_keys(&search->profiles, profile_chosen()))
        return profile_keys(search, profile_chosen(), 0, out, err);
    *source = "the container's agent";
    if (container_is_configured())
        return container_keys(search, out, err);
    *source = "the instance's metadata";
    if (instance_keys(search, out, err))
        return true;
    if (err->code != ERROR_NOT_FOUND)
        return false;
    *source = "any variable, profile, web identity, container or instance";
    return error_hint(err, "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or "
                           "give the machine a role.");
}

bool chain_find_keys(struct s3_client *client, struct s3_keys *out, const char **source,
                     struct error *err)
{
    struct search search = {.client = client};
    bool ok = search_in_order(&search, out, source, err);
    profiles_free(&search.profiles);
    arena_free(&search.arena);
    return ok || error_wrap(err, "no keys from %s", *source);
}
