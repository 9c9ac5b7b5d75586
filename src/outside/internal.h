/* internal.h: what the two kinds of outside catalog share. */
#pragma once

#include <curl/curl.h>

#include "outside/outside.h"
#include "outside/target.h"

/* Each does what its namesake in outside.h does. */
struct outside_kind {
    bool (*get)(struct outside *outside, struct outside_name name, struct outside_table *out,
                struct error *err);
    bool (*point)(struct outside *outside, struct outside_name name,
                  const struct outside_pointer *pointer, struct error *err);
    bool (*remove)(struct outside *outside, struct outside_name name, const char *expected,
                   struct error *err);
};

extern const struct outside_kind rest_kind;
extern const struct outside_kind hive_kind;

struct outside {
    const struct outside_kind *kind;
    struct arena arena;
    struct target target;

    /* For REST. */
    CURL *curl;
    char *root;      /* "URI/v1/PREFIX"; NULL until the catalog's configuration is read */
    char *separator; /* of a namespace's levels in a path */
    char *token;     /* or NULL */
    int64_t token_until_ms;
};

/* Sets what every connection to the catalog has. */
void outside_prepare(const struct target *target, CURL *curl, const char *url);
/* ERROR_UNAVAILABLE, for a connection to `uri` that failed. Returns false. */
bool outside_unreachable(const char *uri, CURLcode code, struct error *err);
