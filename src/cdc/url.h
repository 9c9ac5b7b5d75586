/* url.h: where a database is. Any thread.
 *
 *   SCHEME://[USER[:PASSWORD]@]HOST[:PORT][/DATABASE][?NAME=VALUE&...]
 *
 * The password runs to the last "@", so none of it can pass for a part that is shown. */
#pragma once

#include "base/arena.h"

enum cdc_system { CDC_MYSQL, CDC_POSTGRES };

/* Decoded. What the URL leaves out is NULL or 0. */
struct cdc_url {
    enum cdc_system system;
    const char *user, *password, *host, *database;
    uint16_t port;
    int tls_mode; /* as `enum cdc_tls` counts */
    const char *tls_ca, *tls_cert, *tls_key;
    const char *shown; /* as it was typed, without the password */
};

/* ERROR_INVALID, which quotes none of the text. */
bool cdc_url_parse(const char *text, struct arena *arena, struct cdc_url *out, struct error *err);
/* The password within any text that may be meant as a URL; `data` is NULL if there is none. */
struct bytes cdc_url_find_password(const char *text);
