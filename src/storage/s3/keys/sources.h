/* sources.h: the places where keys come from. Every call blocks, and heeds s3_hurry.
 * ERROR_UNAVAILABLE means that a later call may succeed. No error quotes a secret. */
#pragma once

#include "storage/s3/internal.h"
#include "storage/s3/profile.h"

/* Takes the first source that is configured, in the order of AWS's own tools, and fails if that one
 * does. `*source` is a constant that names it. */
bool chain_find_keys(struct s3_client *client, struct s3_keys *out, const char **source,
                     struct error *err);

struct search {
    struct s3_client *client;
    struct profiles profiles;
    struct arena arena;
};

/* Any but `arn` may be NULL. */
struct role {
    const char *arn, *session_name, *external_id, *duration_seconds;
};

bool sts_assume_role(struct search *search, const struct role *role, const struct s3_keys *as,
                     struct s3_keys *out, struct error *err);
bool sts_assume_web_role(struct search *search, const struct role *role, const char *token_path,
                         struct s3_keys *out, struct error *err);
bool process_keys(struct search *search, const char *command, struct s3_keys *out,
                  struct error *err);
bool container_is_configured(void);
/* Whether a container's token and keys may travel to and from that URL. */
bool container_url_is_safe(const char *url);
bool container_keys(struct search *search, struct s3_keys *out, struct error *err);
/* ERROR_NOT_FOUND if the service is turned off, or is not there. */
bool instance_keys(struct search *search, struct s3_keys *out, struct error *err);

/* What the sources share. */

enum { KEYS_ANSWER_BYTES_MAX = 256 << 10 };

/* `token` and `expiry` may be NULL or "". */
bool keys_fill(const char *id, const char *secret, const char *token, const char *expiry,
               struct s3_keys *out, struct error *err);
/* From the JSON of a process, a container or an instance. */
bool keys_parse(const char *text, struct s3_keys *out, struct error *err);
/* A file's text, without the line end. */
bool keys_read_token(struct search *search, const char *path, const char **out, struct error *err);

struct inquiry {
    const char *method;
    const char *url;
    struct curl_slist *headers; /* freed by keys_inquire */
    const char *body;           /* or NULL */
    bool is_nearby;             /* a link-local service: no proxy, and a short wait */

    long status; /* 0 if there was no answer */
    const char *answer;
};

/* Tries a few times. Succeeds on any answer that another try would not change. */
bool keys_inquire(struct search *search, struct inquiry *inquiry, struct error *err);
