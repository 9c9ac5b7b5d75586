/* calls.h: what the Schema Registry's REST interface does. docs/registry.md lists the routes. */
#pragma once

#include <jansson.h>

#include "base/executor.h"

struct registry;
struct registry_call;

typedef bool registry_handler(struct registry *registry, struct registry_call *call);

/* The numbers on which clients branch. The first three digits are the HTTP status. */
enum registry_refusal {
    REFUSAL_NO_SUBJECT = 40401,
    REFUSAL_NO_VERSION = 40402,
    REFUSAL_NO_SCHEMA = 40403,
    REFUSAL_SUBJECT_DELETED = 40404,
    REFUSAL_SUBJECT_NOT_DELETED = 40405,
    REFUSAL_VERSION_DELETED = 40406,
    REFUSAL_VERSION_NOT_DELETED = 40407,
    REFUSAL_NO_CONFIG = 40408,
    REFUSAL_NO_MODE = 40409,
    REFUSAL_INCOMPATIBLE = 409,
    REFUSAL_BAD_SCHEMA = 42201,
    REFUSAL_BAD_VERSION = 42202,
    REFUSAL_BAD_LEVEL = 42203,
    REFUSAL_BAD_MODE = 42204,
    REFUSAL_NOT_PERMITTED = 42205,
    REFUSAL_REFERENCED = 42206,
    REFUSAL_BAD_SUBJECT = 42208,
};

struct registry_call {
    registry_handler *handler;
    void (*done)(struct registry_call *call);
    /* Optional; on any thread. Lists leave out other subjects, and schemas that only those have. */
    bool (*may_see)(const struct registry_call *call, const char *subject);

    /* From the path; NULL where it has none. */
    const char *subject;
    const char *version;
    const char *id;
    /* From the query. */
    const char *subject_prefix; /* or NULL */
    bool with_deleted;
    bool only_deleted;
    bool only_latest;
    bool is_permanent;
    bool is_verbose;
    bool is_forced;
    bool is_serialized; /* Protobuf is wanted as a descriptor in base64 */
    bool defaults_to_global;
    int64_t offset;
    int64_t limit; /* negative for none */
    json_t *body;  /* an object */

    bool ok;
    json_t *answer;                /* the caller's, after success */
    enum registry_refusal refusal; /* after a failure; 0 if the error's code says it all */
    struct error error;

    /* The registry's. */
    struct registry *registry;
    const struct runtime *runtime;
    struct call trip;
};

/* On the loop, where `done` runs too. Calls take their turns, and those that wait hold no thread.
 */
void registry_run(struct registry *registry, const struct runtime *runtime,
                  struct registry_call *call);

registry_handler registry_greet, registry_list_types, registry_list_contexts,
    registry_list_associations;
registry_handler registry_list_schemas, registry_get_schema, registry_get_schema_text,
    registry_list_schema_subjects, registry_list_schema_versions;
registry_handler registry_list_subjects, registry_list_versions, registry_get_version,
    registry_get_version_text, registry_list_referrers;
registry_handler registry_register, registry_look_up, registry_test;
registry_handler registry_delete_subject, registry_delete_version;
registry_handler registry_get_config, registry_put_config, registry_delete_config;
registry_handler registry_get_mode, registry_put_mode, registry_delete_mode;
