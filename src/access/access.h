/* access.h: how engines reach tables on S3: the settings that the catalog gives them, and the
 * requests that it signs for them. docs/catalog.md has the rules. Call on the loop. */
#pragma once

#include "access/signing.h"
#include "catalog/catalog.h"

struct access;

/* The node's settings. NULL and "" mean none. */
struct access_settings {
    char *endpoint; /* where clients reach the store, if the node reaches it elsewhere */
    bool signs;
    char *reader_key_id;
    char *reader_secret;
};

void access_settings_free(struct access_settings *settings);
bool access_settings_check(const struct access_settings *settings, struct error *err);

/* Blocks. `s3` is from s3_open, or NULL; it and `store` must outlive the result. ERROR_INVALID if
 * the readers' keys are the node's own. */
bool access_open(struct store *store, struct s3 *s3, const struct access_settings *settings,
                 struct access **out, struct error *err);
void access_close(struct access *access); /* takes NULL */

/* What a client has asked for. */
struct delegation {
    bool is_stated; /* If not, it takes neither of these for granted, and refuses neither. */
    bool wants_keys;
    bool wants_signing;
    bool may_write; /* The readers' keys would then stand in its way. */
};

/* From the header X-Iceberg-Access-Delegation, or from NULL. */
struct delegation delegation_parse(const char *header);

/* The `defaults` of /v1/config, which give way to a client's own properties. */
json_t *access_defaults(const struct access *access, struct delegation delegation);
/* An object with `config` and perhaps `storage-credentials`, for the answer that holds a table.
 * `signer_path` is where that table's requests are signed, from the catalog's URI. */
json_t *access_for_table(const struct access *access, struct delegation delegation,
                         const char *location, const char *signer_path);

/* For a while, requests for `location` are also signed under this name: that of a table which is
 * only staged, or which has lost it while an engine may still be at work. */
void access_lend(struct access *access, struct identifier name, const char *location);

/* Checks a RemoteSignRequest that came under `name`, which is `topic`'s unless that is NULL. `*out`
 * lives in `arena`, and borrows from `body`. Fails as signing_check does; also ERROR_NOT_FOUND if
 * the name stands for nothing. */
bool access_check(const struct access *access, struct identifier name, const struct topic *topic,
                  bool is_live, const json_t *body, struct arena *arena, struct signable *out,
                  struct error *err);
