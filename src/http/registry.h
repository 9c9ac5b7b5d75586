/* registry.h: the Schema Registry's routes. */
#pragma once

#include "http/request.h"

#define REGISTRY_PATH "/registry"
#define REGISTRY_JSON "application/vnd.schemaregistry.v1+json"

#define REGISTRY_VERSION "/subjects/{subject}/versions/{version}"

/* Each route's method, path and body, and the call of registry/calls.h that it makes. */
#define REGISTRY_CALLS(X)                                                                          \
    X("GET", "", NONE, greet)                                                                      \
    X("GET", "/contexts", NONE, list_contexts)                                                     \
    X("GET", "/associations/resources/{space}/{name}", NONE, list_associations)                    \
    X("GET", "/schemas", NONE, list_schemas)                                                       \
    X("GET", "/schemas/types", NONE, list_types)                                                   \
    X("GET", "/schemas/ids/{id}", NONE, get_schema)                                                \
    X("GET", "/schemas/ids/{id}/schema", NONE, get_schema_text)                                    \
    X("GET", "/schemas/ids/{id}/subjects", NONE, list_schema_subjects)                             \
    X("GET", "/schemas/ids/{id}/versions", NONE, list_schema_versions)                             \
    X("GET", "/subjects", NONE, list_subjects)                                                     \
    X("POST", "/subjects/{subject}", JSON, look_up)                                                \
    X("DELETE", "/subjects/{subject}", NONE, delete_subject)                                       \
    X("GET", "/subjects/{subject}/versions", NONE, list_versions)                                  \
    X("POST", "/subjects/{subject}/versions", JSON, register)                                      \
    X("GET", REGISTRY_VERSION, NONE, get_version)                                                  \
    X("DELETE", REGISTRY_VERSION, NONE, delete_version)                                            \
    X("GET", REGISTRY_VERSION "/schema", NONE, get_version_text)                                   \
    X("GET", REGISTRY_VERSION "/referencedby", NONE, list_referrers)                               \
    X("POST", "/compatibility" REGISTRY_VERSION, JSON, test)                                       \
    X("GET", "/config", NONE, get_config)                                                          \
    X("PUT", "/config", JSON, put_config)                                                          \
    X("DELETE", "/config", NONE, delete_config)                                                    \
    X("GET", "/mode", NONE, get_mode)                                                              \
    X("PUT", "/mode", JSON, put_mode)                                                              \
    X("DELETE", "/mode", NONE, delete_mode)

/* Those, and the further routes to the same calls. */
#define REGISTRY_ROUTES(X)                                                                         \
    REGISTRY_CALLS(X)                                                                              \
    X("POST", "/compatibility/subjects/{subject}/versions", JSON, test)                            \
    X("GET", "/config/{subject}", NONE, get_config)                                                \
    X("PUT", "/config/{subject}", JSON, put_config)                                                \
    X("DELETE", "/config/{subject}", NONE, delete_config)                                          \
    X("GET", "/mode/{subject}", NONE, get_mode)                                                    \
    X("PUT", "/mode/{subject}", JSON, put_mode)                                                    \
    X("DELETE", "/mode/{subject}", NONE, delete_mode)

#define REGISTRY_DECLARE(method, path, body, call) void serve_##call(struct http_request *request);
REGISTRY_CALLS(REGISTRY_DECLARE)

/* An error as the registry's clients read it. */
json_t *registry_error_json(int code, const struct error *err);
