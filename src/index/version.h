/* version.h: a list of runs and the caller's state, stored under a tag. */
#pragma once

#include "index/run.h"

enum { VERSION_NAME_BYTES = 41 };

/* `{0}` is an empty one that was never stored. */
struct version {
    char name[VERSION_NAME_BYTES]; /* of its file */
    struct run_list list;
};

/* A version of these runs, not yet stored. */
struct version version_make(const char *tag, const struct run_list *list);
/* Makes it and its runs durable. After a failure its file may exist. */
bool version_store(struct home *home, const struct version *version, const char *tag,
                   struct bytes state, struct error *err);
/* Appends its state to `state`. `*out` needs freeing even after a failure. */
bool version_load(struct home *home, const char *tag, struct version *out, struct buffer *state,
                  struct error *err);
/* Deletes every file in the folder that this version does not need. */
bool version_remove_others(struct home *home, const struct version *version, struct error *err);
/* Frees it, and deletes its file unless `successor` has taken that over. */
void version_retire(struct home *home, struct version *version, const struct version *successor);
