#include "storage/s3/chain.h"

#include <stdio.h>

bool chain_find_keys(struct s3_client *client, struct s3_keys *out, const char **source,
                     struct error *err)
{
    (void)client;
    const char *id = s3_variable("AWS_ACCESS_KEY_ID");
    const char *secret = s3_variable("AWS_SECRET_ACCESS_KEY");
    const char *token = s3_variable("AWS_SESSION_TOKEN");
    if (!id || !secret) {
        error_set(err, ERROR_IO, "there are no keys for S3");
        return error_hint(err, "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.");
    }
    snprintf(out->id, sizeof out->id, "%s", id);
    snprintf(out->secret, sizeof out->secret, "%s", secret);
    snprintf(out->token, sizeof out->token, "%s", token ? token : "");
    *source = "the environment";
    return true;
}
