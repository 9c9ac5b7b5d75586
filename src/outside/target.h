/* target.h: which outside catalog is meant, and how to reach it. Any thread; nothing blocks. No
 * error repeats a value, which may be a secret. */
#pragma once

#include <jansson.h>

#include "base/arena.h"

/* Starts the node settings catalog.NAME.OPTION. */
#define TARGET_SETTING_PREFIX "catalog."

/* Texts are NULL where nothing is set. */
struct target {
    bool is_hive;
    const char *uri; /* with no query, and no slash at the end */
    const char *warehouse;
    const char *token;
    const char *token_file;
    const char *credential; /* "ID:SECRET", or a secret alone */
    const char *scope;
    const char *oauth_uri;
    const char *ca_file;
    const char *user;
    /* For a metastore. */
    bool uses_tls;
    bool uses_locks;
    bool needs_locks; /* does not go on without one where the metastore keeps none */
    long timeout_ms;
};

/* Adds one such node setting to `named`: {name: {option: text}}. */
bool target_set(json_t *named, const char *setting, const char *value, struct error *err);
/* Checks each catalog's options together. */
bool target_check_all(const json_t *named, struct error *err);
/* Whether the text is a catalog's URI with no secret in it, or could be a catalog's name. */
bool target_check(const char *text, struct error *err);

/* `*out` lives in `arena`. `named` may be NULL. ERROR_INVALID. */
bool target_resolve(const char *text, const json_t *named, struct arena *arena, struct target *out,
                    struct error *err);
