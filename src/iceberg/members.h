/* members.h: checks an object that a client sent against a list of its members. Private to this
 * folder. */
#pragma once

#include "iceberg/json.h"

/* Leaves room to add counts up. */
#define MEMBER_COUNT_MAX (INT64_C(1) << 60)

enum member_kind {
    MEMBER_TEXT,
    MEMBER_NAME, /* text that is not empty */
    MEMBER_BOOLEAN,
    MEMBER_ID,         /* from 0, in 32 bits */
    MEMBER_ID_OR_LAST, /* the same, or -1 */
    MEMBER_COUNT,
    MEMBER_POSITIVE,
    MEMBER_LONG,
    MEMBER_OBJECT,
    MEMBER_ARRAY,
    MEMBER_ANY,
    MEMBER_TEXT_MAP,
    MEMBER_TEXT_LIST,
    MEMBER_ID_LIST,
    MEMBER_LONG_LIST,
};

struct member {
    const char *name;
    enum member_kind kind;
    bool is_optional; /* may be missing or null */
};

#define MUST(name, kind)                                                                           \
    {                                                                                              \
        name, MEMBER_##kind, false                                                                 \
    }
#define MAY(name, kind)                                                                            \
    {                                                                                              \
        name, MEMBER_##kind, true                                                                  \
    }
#define MEMBERS(...) ((const struct member[]){__VA_ARGS__, {0}})

/* ERROR_INVALID names the first member that is missing or of another kind. Others are ignored. */
bool members_check(const json_t *object, const struct member *members, struct error *err);
/* The same, and appends to the array `into` an object with only the listed members that are not
 * null, which it also gives. That shares their values with `object`. NULL after a failure. */
json_t *members_take(const json_t *object, const struct member *members, json_t *into,
                     struct error *err);
