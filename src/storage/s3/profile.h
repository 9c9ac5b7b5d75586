/* profile.h: AWS's shared config and credentials files. */
#pragma once

#include "base/arena.h"
#include "base/io.h"

/* `{0}` is empty. A value nested under another, as in "s3 =", has the key "s3.addressing_style". */
struct profiles {
    struct arena arena;
    struct profile_line *lines;
};

/* Reads both files, of which either may be missing. Free `out` either way. */
bool profiles_read(struct io *io, struct profiles *out, struct error *err);
void profiles_free(struct profiles *profiles);

const char *profile_chosen(void); /* AWS_PROFILE, or "default" */
bool profile_exists(const struct profiles *profiles, const char *profile);
/* NULL if it is unset or empty. */
const char *profile_value(const struct profiles *profiles, const char *profile, const char *key);
/* What the variables or the chosen profile give as the endpoint of "s3" or "sts", or NULL. */
const char *profile_endpoint(struct profiles *profiles, const char *service);
