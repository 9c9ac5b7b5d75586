#include "flows/owner.h"

#include <stdio.h>

#include "flows/internal.h"

struct principal owner_of(const struct flow *flow)
{
    const json_t *stored = flow_get(flow, "runs_as");
    if (!stored)
        return PRINCIPAL_OF_NODE;
    struct principal owner = {.user_id = (uint64_t)json_integer_at(stored, "id", 0),
                              .kind = PRINCIPAL_USER};
    const char *name = json_text_at(stored, "user");
    snprintf(owner.name, sizeof owner.name, "%s", name ? name : "");
    return owner;
}

static bool is_owner(const struct flow *flow, const struct principal *principal)
{
    struct principal owner = owner_of(flow);
    return owner.kind == principal->kind && owner.user_id == principal->user_id;
}

bool owner_set(struct flow *flow, const struct principal *principal)
{
    if (principal->kind != PRINCIPAL_USER || is_owner(flow, principal))
        return false;
    json_object_set_new(
        flow->row, "runs_as",
        json_pack("{s:s, s:I}", "user", principal->name, "id", (json_int_t)principal->user_id));
    return true;
}

bool owner_check_reach(const struct flows *flows, const struct principal *principal,
                       const json_t *definition, const json_t *inputs, struct error *err)
{
    struct auth *auth = flows->services->auth;
    for (size_t i = 0; i < json_array_size(inputs); i++)
        TRY(auth_check_topic(auth, principal, RIGHT_READ,
                             json_string_value(json_array_get(inputs, i)), err));
    /* A check that holds keeps its table from being ready for everybody. */
    TRY(!json_object_get(definition, "hold") ||
        auth_check_topic(auth, principal, RIGHT_WRITE, json_text_at(definition, "on"), err));
    return !json_object_get(definition, "webhook") ||
           auth_check(auth, principal, RIGHT_ADMIN, NULL, NULL, err) ||
           error_wrap(err, "a webhook reaches other systems");
}

static bool would_alter(struct catalog *catalog, const char *table, json_t *settings)
{
    const struct topic *topic = settings ? catalog_find(catalog, bytes_of(table)) : NULL;
    if (!topic)
        return false;
    bool differs = false;
    const char *name;
    json_t *value;
    json_object_foreach(settings, name, value)
        differs |= !json_equal(value, json_object_get(topic->explicit_settings, name));
    topic_release(topic);
    return differs;
}

bool owner_check_target(const struct flows *flows, const struct principal *principal,
                        const char *table, const json_t *target, json_t *settings,
                        struct error *err)
{
    unsigned rights = RIGHT_WRITE;
    if (json_is_true(json_object_get(target, "is_own")))
        rights |= RIGHT_READ; /* It keeps its state there. */
    else if (would_alter(flows->services->catalog, table, settings))
        rights = RIGHT_ADMIN;
    return auth_check_topic(flows->services->auth, principal, rights, table, err);
}

static bool check_targets(const struct flow *flow, const struct principal *principal,
                          struct error *err)
{
    const char *table;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), table, target)
        TRY(owner_check_target(flow->flows, principal, table, target, NULL, err));
    return true;
}

bool owner_check(const struct flow *flow, const struct principal *principal, struct error *err)
{
    return check_targets(flow, principal, err) &&
           owner_check_reach(flow->flows, principal, flow_get(flow, "definition"),
                             flow_get(flow, "inputs"), err);
}

bool owner_vouch(struct job *job, struct principal *out, struct error *err)
{
    const struct flow *flow = flow_of(job);
    *out = owner_of(flow);
    if (out->kind == PRINCIPAL_NODE || owner_check(flow, out, err))
        return true;
    if (!auth_is_current(flow->flows->services->auth, out))
        error_format_hint(err, "Define the job again with --replace, which makes it yours.");
    return error_wrap(err, "the job runs as its owner");
}

bool flow_check_worker(struct scheduler *scheduler, const char *name,
                       const struct principal *worker, struct error *err)
{
    const struct flows *flows = scheduler_state(scheduler, &flow_kind);
    struct flow *flow = flows_find(flows, name);
    struct principal owner;
    if (!flow || !auth_is_required(flows->services->auth))
        return true; /* The route says that there is none. */
    if (!is_owner(flow, worker))
        return error_set(err, ERROR_FORBIDDEN, "the job \"%s\" has another owner", name);
    return owner_vouch(&flow->job, &owner, err);
}

bool flow_check_rerun(struct scheduler *scheduler, const char *name,
                      const struct principal *principal, struct error *err)
{
    const struct flow *flow = flows_find(scheduler_state(scheduler, &flow_kind), name);
    return !flow || check_targets(flow, principal, err);
}

static bool administers_targets(const struct flow *flow, const struct principal *principal)
{
    const char *table;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), table, target)
        TRY(auth_allows_topic(flow->flows->services->auth, principal, RIGHT_ADMIN, table));
    return json_object_size(flow_get(flow, "targets")) > 0;
}

/* Its errors can quote the rows that it reads, so all but its owner need those. */
bool flow_allows(struct scheduler *scheduler, const char *name, const struct principal *principal,
                 unsigned right)
{
    const struct flows *flows = scheduler_state(scheduler, &flow_kind);
    const struct flow *flow = flows_find(flows, name);
    TRY(flow);
    if (is_owner(flow, principal) ||
        auth_allows(flows->services->auth, principal, RIGHT_ADMIN, NULL, NULL))
        return true;
    const json_t *inputs = flow_get(flow, "inputs");
    struct error ignored;
    return json_array_size(inputs) > 0 &&
           owner_check_reach(flows, principal, NULL, inputs, &ignored) &&
           (right == RIGHT_SEE || administers_targets(flow, principal));
}
