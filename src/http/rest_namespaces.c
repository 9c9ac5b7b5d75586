/* The catalog's namespaces, but for listing them. */
#include "catalog/namespaces.h"
#include "http/handlers.h"
#include "http/permit.h"
#include "http/rest.h"

struct change {
    struct call call;
    struct http_request *request;
    const char *name;
    json_t *properties; /* a reference, or NULL */
    json_t *before;     /* likewise */
    struct error error;
};

static void start(struct http_request *request, const char *name, json_t *properties,
                  void (*work)(struct call *call), void (*done)(struct call *call))
{
    struct change *change = arena_alloc(&request->arena, 1, sizeof *change);
    change->request = request;
    change->name = arena_strdup(&request->arena, name);
    change->properties = properties;
    runtime_call(request->services->runtime, &change->call, work, done);
}

/* If it failed, also fails the request and gives false. */
static bool finish(struct change *change)
{
    json_decref(change->properties);
    json_decref(change->before);
    if (change->error.code == ERROR_NONE)
        return true;
    rest_fail(change->request, REST_NAMESPACE, &change->error);
    return false;
}

static void reply_namespace(struct http_request *request, const char *name)
{
    json_t *properties = catalog_namespace_properties(request->services->catalog, name);
    if (properties)
        http_reply_json(
            request, 200,
            json_pack("{s:o,s:o}", "namespace", namespace_to_json(name), "properties", properties));
    else
        rest_fail_missing(request, REST_NAMESPACE, (struct identifier){name, NULL});
}

void rest_check_namespace(struct http_request *request)
{
    if (rest_find_namespace(request, http_param(request, "namespace")))
        http_reply_empty(request, 204);
}

void rest_load_namespace(struct http_request *request)
{
    enum warehouse warehouse;
    if (rest_find_warehouse(request, &warehouse))
        reply_namespace(request, http_param(request, "namespace"));
}

static void create(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (catalog_create_namespace(change->request->services->catalog, change->name,
                                 change->properties, &change->error))
        change->error.code = ERROR_NONE;
    else if (change->error.code == ERROR_CONFLICT)
        change->error.code = ERROR_EXISTS;
}

static void created(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (finish(change))
        reply_namespace(change->request, change->name);
}

/* NULL for a member that is absent or null. */
static json_t *optional(const json_t *body, const char *member)
{
    json_t *value = json_object_get(body, member);
    return json_is_null(value) ? NULL : value;
}

void rest_create_namespace(struct http_request *request)
{
    const json_t *body = rest_check_lake(request) ? rest_body(request) : NULL;
    struct identifier_text name;
    struct error err;
    if (!body)
        return;
    if (!namespace_from_json(json_object_get(body, "namespace"), &name, &err))
        rest_fail(request, REST_NAMESPACE, &err);
    else if (request_permit(request, RIGHT_WRITE, (struct identifier){name.text, NULL}))
        start(request, name.text, json_incref(optional(body, "properties")), create, created);
}

static void update(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (catalog_change_namespace(change->request->services->catalog, change->name,
                                 change->properties, &change->before, &change->error))
        change->error.code = ERROR_NONE;
}

static void updated(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    json_t *answer = json_pack("{s:[],s:[],s:[]}", "updated", "removed", "missing");
    const char *name;
    json_t *value;
    json_object_foreach(change->properties, name, value) {
        const char *removal = json_object_get(change->before, name) ? "removed" : "missing";
        json_array_append_new(json_object_get(answer, json_is_null(value) ? removal : "updated"),
                              json_string(name));
    }
    if (finish(change))
        http_reply_json(change->request, 200, answer);
    else
        json_decref(answer);
}

/* ERROR_CONFLICT for a property that is both set and removed. */
static bool read_changes(const json_t *body, json_t *changes, struct error *err)
{
    json_t *updates = optional(body, "updates");
    const json_t *removals = optional(body, "removals");
    if ((updates && json_object_update(changes, updates) != 0) ||
        (removals && !json_is_array(removals)))
        return error_set(err, ERROR_INVALID,
                         "\"updates\" must be an object, and \"removals\" a list");
    for (size_t i = 0; i < json_array_size(removals); i++) {
        const char *name = json_string_value(json_array_get(removals, i));
        if (!name)
            return error_set(err, ERROR_INVALID, "\"removals\" must hold names");
        if (json_object_get(updates, name))
            return error_set(err, ERROR_CONFLICT, "\"%.255s\" is both set and removed", name);
        json_object_set_new(changes, name, json_null());
    }
    return true;
}

void rest_update_namespace(struct http_request *request)
{
    const char *name = rest_find_lake(request);
    const json_t *body = name ? rest_body(request) : NULL;
    if (!body)
        return;
    json_t *changes = json_object();
    struct error err;
    if (read_changes(body, changes, &err)) {
        start(request, name, changes, update, updated);
        return;
    }
    json_decref(changes);
    if (err.code == ERROR_CONFLICT)
        http_fail_as(request, 422, "UnprocessableEntityException", &err);
    else
        http_fail(request, &err);
}

static void drop(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (catalog_drop_namespace(change->request->services->catalog, change->name, &change->error))
        change->error.code = ERROR_NONE;
}

static void dropped(struct call *call)
{
    struct change *change = CONTAINER_OF(call, struct change, call);
    if (change->error.code == ERROR_CONFLICT) {
        struct error err = rest_error(&change->error);
        http_fail_as(change->request, 409, "NamespaceNotEmptyException", &err);
    } else if (finish(change)) {
        http_reply_empty(change->request, 204);
    }
}

void rest_drop_namespace(struct http_request *request)
{
    const char *name = rest_find_lake(request);
    if (name)
        start(request, name, NULL, drop, dropped);
}
