/* registry.h: the Schema Registry's routes. */
#pragma once

#include "http/request.h"

#define REGISTRY_PATH "/registry"
#define REGISTRY_JSON "application/vnd.schemaregistry.v1+json"

#define REGISTRY_VERSION "/subjects/{subject}/versions/{version}"

/* Each route's method, path, body and guard, and the call of registry/calls.h that it makes. */
#define REGISTRY_CALLS(X)                                                                          \
    X("GET", "", NONE, USER, greet)                                                                \
    X("GET", "/contexts", NONE, USER, list_contexts)                                               \
    X("GET", "/associations/resources/{space}/{name}", NONE, USER, list_associations)              \
    X("GET", "/schemas", NONE, USER, list_schemas)                                                 \
    X("GET", "/schemas/types", NONE, USER, list_types)                                             \
    X("GET", "/schemas/ids/{id}", NONE, USER, get_schema)                                          \
    X("GET", "/schemas/ids/{id}/schema", NONE, USER, get_schema_text)                              \
    X("GET", "/schemas/ids/{id}/subjects", NONE, USER, list_schema_subjects)                       \
    X("GET", "/schemas/ids/{id}/versions", NONE, USER, list_schema_versions)                       \
    X("GET", "/subjects", NONE, USER, list_subjects)                                               \
    X("POST", "/subjects/{subject}", JSON, SEE, look_up)                                           \
    X("DELETE", "/subjects/{subject}", NONE, ADMIN, delete_subject)                                \
    X("GET", "/subjects/{subject}/versions", NONE, SEE, list_versions)                             \
    X("POST", "/subjects/{subject}/versions", JSON, WRITE, register)                               \
    X("GET", REGISTRY_VERSION, NONE, SEE, get_version)                                             \
    X("DELETE", REGISTRY_VERSION, NONE, ADMIN, delete_version)                                     \
    X("GET", REGISTRY_VERSION "/schema", NONE, SEE, get_version_text)                              \
    X("GET", REGISTRY_VERSION "/referencedby", NONE, SEE, list_referrers)                          \
    X("POST", "/compatibility" REGISTRY_VERSION, JSON, SEE, test)                                  \
    X("GET", "/config", NONE, USER, get_config)                                                    \
    X("PUT", "/config", JSON, NODE_ADMIN, put_config)                                              \
    X("DELETE", "/config", NONE, NODE_ADMIN, delete_config)                                        \
    X("GET", "/mode", NONE, USER, get_mode)                                                        \
    X("PUT", "/mode", JSON, NODE_ADMIN, put_mode)                                                  \
    X("DELETE", "/mode", NONE, NODE_ADMIN, delete_mode)

/* Those, and the further routes to the same calls. */
#define REGISTRY_ROUTES(X)                                                                         \
    REGISTRY_CALLS(X)                                                                              \
    X("POST", "/compatibility/subjects/{subject}/versions", JSON, SEE, test)                       \
    X("GET", "/config/{subject}", NONE, SEE, get_config)                                           \
    X("PUT", "/config/{subject}", JSON, ADMIN, put_config)                                         \
    X("DELETE", "/config/{subject}", NONE, ADMIN, delete_config)                                   \
    X("GET", "/mode/{subject}", NONE, SEE, get_mode)                                               \
    X("PUT", "/mode/{subject}", JSON, ADMIN, put_mode)                                             \
    X("DELETE", "/mode/{subject}", NONE, ADMIN, delete_mode)

#define REGISTRY_DECLARE(method, path, body, guard, call)                                          \
    void serve_##call(struct http_request *request);
REGISTRY_CALLS(REGISTRY_DECLARE)

/* An error as the registry's clients read it. */
json_t *registry_error_json(int code, const struct error *err);
