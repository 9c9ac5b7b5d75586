/* The node lists the tables that a job has written, so the cap needs no note of its own. */
#include "jobs/flow/route/outlets.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/names.h"
#include "flows/definition.h"
#include "jobs/flow/link.h"

enum {
    REFUSED_NAMES_MAX = 10000,
    REFUSAL_KEPT_MS = 5000, /* and then the name is tried again */
};

/* "default.t" and "t" are one table, and so are "a.b.c" and "a.b_c". */
static struct bytes table_key(const char *topic, struct flat_name *flat)
{
    *flat = (struct flat_name){0};
    names_split(topic, flat);
    size_t size = strlen(flat->namespace_name) + 1, table_size = strlen(flat->table);
    memmove((char *)flat + size, flat->table, table_size);
    return bytes_make(flat, size + table_size);
}

struct outlet *outlets_find(const struct outlets *outlets, const char *topic)
{
    struct flat_name flat;
    return map_get(&outlets->known, table_key(topic, &flat));
}

static struct outlet *add(struct outlets *outlets, const char *topic, bool is_reserved)
{
    struct flat_name flat;
    struct outlet *outlet = arena_alloc(&outlets->flow->arena, 1, sizeof *outlet);
    outlet->topic = arena_strdup(&outlets->flow->arena, topic);
    outlet->is_reserved = is_reserved;
    outlets->routed_count += !is_reserved;
    map_put(&outlets->known, table_key(topic, &flat), outlet);
    return outlet;
}

bool outlets_open(struct outlets *outlets, struct flow *flow, const struct schema *schema,
                  const char *const *reserved, struct error *err)
{
    *outlets = (struct outlets){.flow = flow, .schema = schema};
    for (; *reserved; reserved++)
        add(outlets, *reserved, true);
    struct buffer path = {0};
    json_t *job = NULL;
    buffer_text(&path, "/api/v1/jobs/");
    client_escape(&path, flow->name);
    bool ok = client_call(flow->site->client, "GET", buffer_string(&path), NULL, &job, err);
    const json_t *topics = json_object_get(json_object_get(job, "details"), "outputs");
    for (size_t i = 0; i < json_array_size(topics); i++)
        if (!outlets_find(outlets, json_string_value(json_array_get(topics, i))))
            add(outlets, json_string_value(json_array_get(topics, i)), false);
    json_decref(job);
    buffer_free(&path);
    return ok;
}

static void free_picks(void *outlet)
{
    free(((struct outlet *)outlet)->picks);
}

void outlets_close(struct outlets *outlets)
{
    map_free(&outlets->known, free_picks);
    map_free(&outlets->refused, NULL);
}

bool outlets_connect(struct outlets *outlets, struct outlet *outlet, struct error *err)
{
    return outlet->target || sink_open(outlets->flow->sink, outlet->topic, outlets->schema, NULL,
                                       &outlet->target, err);
}

/* `lake` is asked first, since `live` does not answer for a table that is being loaded. */
static bool check_empty(const struct flow *flow, const char *topic, struct error *err)
{
    for (int is_live = 0; is_live < 2; is_live++) {
        struct metadata *metadata = NULL;
        struct snapshot head;
        if (!link_load(flow->site, topic, is_live, &metadata, err))
            return err->code == ERROR_NOT_FOUND;
        bool has_rows = metadata_current_snapshot(metadata, &head);
        metadata_free(metadata);
        if (has_rows)
            return error_set(err, ERROR_FORBIDDEN, "\"%s\" has rows from elsewhere", topic);
    }
    return true;
}

static bool is_final(const struct error *err)
{
    return err->code == ERROR_INVALID || err->code == ERROR_EXISTS || err->code == ERROR_CONFLICT ||
           err->code == ERROR_FORBIDDEN || err->code == ERROR_LIMIT ||
           err->code == ERROR_UNSUPPORTED;
}

static enum refusal screen(const struct outlets *outlets, const char *topic,
                           const struct outlet *outlet)
{
    const json_t *definition = outlets->flow->definition;
    const char *pattern = json_text_at(definition, "tables");
    if ((pattern && fnmatch(pattern, topic, 0) != 0) || (outlet && outlet->is_reserved))
        return REFUSAL_FORBIDDEN;
    int64_t count_max = json_integer_at(definition, "max_tables", ROUTE_TABLES_DEFAULT);
    return !outlet && (int64_t)outlets->routed_count >= count_max ? REFUSAL_CAP : REFUSAL_NONE;
}

static bool begin_writing(struct outlets *outlets, const char *topic, struct outlet **out,
                          struct error *err)
{
    struct flow *flow = outlets->flow;
    struct sink_target *target = NULL;
    TRY(json_text_at(flow->definition, "tables") || check_empty(flow, topic, err));
    TRY(sink_open(flow->sink, topic, outlets->schema, NULL, &target, err));
    *out = add(outlets, topic, false);
    (*out)->target = target;
    return true;
}

/* The node's refusals are remembered, or each such row would cost a request. */
static bool was_refused(struct outlets *outlets, struct bytes name)
{
    if (outlets->refused.count >= REFUSED_NAMES_MAX ||
        link_now_ms() - outlets->refused_ms >= REFUSAL_KEPT_MS) {
        map_free(&outlets->refused, NULL);
        outlets->refused_ms = link_now_ms();
    }
    return map_get(&outlets->refused, name) != NULL;
}

bool outlets_admit(struct outlets *outlets, struct bytes name, struct outlet **out,
                   enum refusal *refusal, struct error *err)
{
    *out = NULL;
    *refusal = REFUSAL_INVALID;
    if (!catalog_check_name(name, err))
        return true;
    char topic[NAME_BYTES];
    memcpy(topic, name.data, name.size);
    topic[name.size] = '\0';
    struct outlet *outlet = outlets_find(outlets, topic);
    *refusal = screen(outlets, topic, outlet);
    if (*refusal != REFUSAL_NONE)
        return true;
    if ((outlet && outlet->target) ||
        (!was_refused(outlets, name) && (outlet ? outlets_connect(outlets, outlet, err)
                                                : begin_writing(outlets, topic, &outlet, err)))) {
        *out = outlet;
        return true;
    }
    *refusal = REFUSAL_FORBIDDEN;
    if (map_get(&outlets->refused, name))
        return true;
    TRY(is_final(err));
    map_put(&outlets->refused, name, outlets);
    json_object_set_new(outlets->flow->status, "last_refusal", json_string(err->message));
    return true;
}
