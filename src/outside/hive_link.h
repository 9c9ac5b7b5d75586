/* hive_link.h: a connection to a Hive Metastore: Thrift's binary protocol, unframed. */
#pragma once

#include "outside/internal.h"
#include "outside/thrift.h"

/* Start with `{.target = ...}`. It connects at the first call, and again after one that broke. */
struct hive_link {
    const struct target *target;
    CURL *curl;
    struct buffer request;
    struct buffer answer;
};

/* What the exceptions that a method declares stand for, by their field ids from 1. One that is left
 * out is ERROR_UNAVAILABLE. */
struct hive_faults {
    enum error_code codes[4];
};

/* Gives the buffer to write the arguments' fields to. */
struct buffer *hive_begin(struct hive_link *link, const char *method);
/* Makes that call. `*out`, unless `out` is NULL, lasts until the next one. ERROR_UNSUPPORTED if the
 * metastore lacks the method. */
bool hive_call(struct hive_link *link, struct hive_faults faults, struct thrift *out,
               struct error *err);
void hive_link_free(struct hive_link *link);
