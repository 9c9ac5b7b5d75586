/* The calls that only read. */
#include <stdlib.h>

#include "registry/internal.h"
#include "registry/proto.h"

static bool answer(struct registry_call *call, json_t *value)
{
    call->answer = value;
    return true;
}

/* Takes `all`. */
static bool answer_page(struct registry_call *call, json_t *all)
{
    call->answer = json_array();
    for (size_t i = (size_t)call->offset;
         i < json_array_size(all) && (int64_t)json_array_size(call->answer) != call->limit; i++)
        json_array_append(call->answer, json_array_get(all, i));
    json_decref(all);
    return true;
}

bool registry_greet(struct registry *registry, struct registry_call *call)
{
    (void)registry;
    return answer(call, json_object());
}

bool registry_list_types(struct registry *registry, struct registry_call *call)
{
    (void)registry;
    return answer(call,
                  json_pack("[sss]", json_dialect.name, proto_dialect.name, avro_dialect.name));
}

bool registry_list_contexts(struct registry *registry, struct registry_call *call)
{
    (void)registry;
    return answer(call, json_pack("[s]", "."));
}

/* Serializers ask this first, and on this answer name a subject after its topic. */
bool registry_list_associations(struct registry *registry, struct registry_call *call)
{
    (void)registry;
    return error_set(&call->error, ERROR_NOT_FOUND, "this registry has no associations");
}

/* ---- Schemas ---- */

static bool add_text(struct registry *registry, struct registry_call *call, struct shelved *shelved,
                     json_t *object)
{
    if (entry_dialect(shelved->entry, NULL) != &proto_dialect)
        return true;
    struct arena arena = {0};
    struct registry_schema schema;
    struct buffer text = {0};
    bool ok = shelf_schema(&registry->own, shelved, &arena, &schema, &call->error) &&
              proto_spell(&schema, call->is_serialized, &text, &call->error);
    if (ok)
        json_object_set_new(object, "schema", json_string(buffer_string(&text)));
    buffer_free(&text);
    arena_free(&arena);
    return ok;
}

/* Adds the members by which clients know a schema. */
static bool describe(struct registry *registry, struct registry_call *call, int32_t id,
                     json_t *object)
{
    struct shelved *shelved = shelf_get(&registry->own, id);
    if (!shelved)
        return error_set(&call->error, ERROR_CORRUPT, "metastore: schema %d is missing", id);
    json_object_update_new(object, json_deep_copy(shelved->entry));
    json_object_del(object, "format");
    json_object_del(object, "fingerprint");
    if (entry_dialect(object, NULL) == &avro_dialect)
        json_object_del(object, "schemaType");
    json_t *references = json_object_get(object, "references");
    for (size_t i = 0; i < json_array_size(references); i++)
        json_object_del(json_array_get(references, i), "id");
    if (!json_array_size(references))
        json_object_del(object, "references");
    return add_text(registry, call, shelved, object);
}

/* Takes `object`. */
static bool answer_schema(struct registry *registry, struct registry_call *call, int32_t id,
                          json_t *object)
{
    if (describe(registry, call, id, object))
        return answer(call, object);
    json_decref(object);
    return false;
}

static json_t *name_version(const char *subject, const json_t *version)
{
    json_t *object = json_pack("{s:s}", "subject", subject);
    json_object_update_new(object, json_deep_copy(version));
    return object;
}

bool call_answer_version(struct registry *registry, struct registry_call *call,
                         const json_t *version)
{
    return answer_schema(registry, call, number_member(version, "id"),
                         name_version(call->subject, version));
}

static bool keep_only_text(struct registry_call *call)
{
    json_t *text = json_incref(json_object_get(call->answer, "schema"));
    json_decref(call->answer);
    return answer(call, text);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool may_see(const struct registry_call *call, const char *subject)
{
    return !call->may_see || call->may_see(call, subject);
}

/* The subjects that the call's prefix allows, in order, and then NULL. For the caller to free. */
static const char **sorted_names(struct registry *registry, const struct registry_call *call)
{
    const char *prefix = call->subject_prefix ? call->subject_prefix : "";
    if (strncmp(prefix, ":*:", 3) == 0 || strncmp(prefix, ":.:", 3) == 0)
        prefix += 3; /* all contexts, and the only one */
    const char **names = mem_zalloc(json_object_size(registry->subjects) + 1, sizeof *names);
    size_t count = 0;
    const char *name;
    json_t *subject;
    json_object_foreach(registry->subjects, name, subject)
        if (strncmp(name, prefix, strlen(prefix)) == 0 && may_see(call, name))
            names[count++] = name;
    qsort(names, count, sizeof *names, compare_names);
    return names;
}

static bool is_listed(const struct registry_call *call, const json_t *version)
{
    return version_is_deleted(version) ? call->with_deleted || call->only_deleted
                                       : !call->only_deleted;
}

/* A new array of the listed versions with their subjects; unless `id` is 0, those of one schema. */
static json_t *list_uses(struct registry *registry, const struct registry_call *call, int32_t id)
{
    json_t *uses = json_array();
    const char **names = sorted_names(registry, call);
    for (const char **name = names; *name; name++) {
        json_t *versions = subject_versions(registry, *name);
        size_t index;
        json_t *version;
        json_array_foreach(versions, index, version)
            if ((!id || number_member(version, "id") == id) && is_listed(call, version) &&
                (!call->only_latest || version == versions_latest(versions, call->with_deleted)))
                json_array_append_new(uses, name_version(*name, version));
    }
    free(names);
    return uses;
}

static bool is_in_use(struct registry *registry, const struct registry_call *call, long id)
{
    const char *name;
    json_t *subject;
    json_object_foreach(registry->subjects, name, subject) {
        size_t index;
        json_t *version;
        json_array_foreach(json_object_get(subject, "versions"), index, version)
            if (number_member(version, "id") == id && may_see(call, name))
                return true;
    }
    return false;
}

/* Once its last version is deleted permanently, only tables still see a schema. */
static bool find_id(struct registry *registry, struct registry_call *call, int32_t *out)
{
    char *end = NULL;
    long id = strtol(call->id, &end, 10);
    *out = (int32_t)id;
    return (!*end && is_in_use(registry, call, id)) ||
           REFUSE(call, REFUSAL_NO_SCHEMA, "Schema %s not found", call->id);
}

/* Many subjects may have one large schema, so the registry's size does not bound this answer. */
static bool describe_all(struct registry *registry, struct registry_call *call, json_t *uses)
{
    enum { LISTING_BYTES_MAX = 32 << 20 };
    size_t bytes = 0;
    size_t index;
    json_t *use;
    json_array_foreach(uses, index, use) {
        TRY(describe(registry, call, number_member(use, "id"), use));
        if ((bytes += json_dumpb(use, NULL, 0, JSON_COMPACT)) <= LISTING_BYTES_MAX)
            continue;
        error_set(&call->error, ERROR_LIMIT, "these schemas take over %d MiB",
                  LISTING_BYTES_MAX >> 20);
        return error_hint(&call->error, "Ask for them in pages, with ?offset= and ?limit=%zu.",
                          index);
    }
    return true;
}

bool registry_list_schemas(struct registry *registry, struct registry_call *call)
{
    answer_page(call, list_uses(registry, call, 0));
    if (describe_all(registry, call, call->answer))
        return true;
    json_decref(call->answer);
    return false;
}

bool registry_get_schema(struct registry *registry, struct registry_call *call)
{
    int32_t id = 0;
    return find_id(registry, call, &id) && answer_schema(registry, call, id, json_object());
}

bool registry_get_schema_text(struct registry *registry, struct registry_call *call)
{
    return registry_get_schema(registry, call) && keep_only_text(call);
}

bool registry_list_schema_versions(struct registry *registry, struct registry_call *call)
{
    int32_t id = 0;
    TRY(find_id(registry, call, &id));
    json_t *uses = list_uses(registry, call, id);
    for (size_t i = 0; i < json_array_size(uses); i++) {
        json_object_del(json_array_get(uses, i), "id");
        json_object_del(json_array_get(uses, i), "deleted");
    }
    return answer_page(call, uses);
}

bool registry_list_schema_subjects(struct registry *registry, struct registry_call *call)
{
    int32_t id = 0;
    TRY(find_id(registry, call, &id));
    json_t *uses = list_uses(registry, call, id);
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(uses); i++) {
        json_t *name = json_object_get(json_array_get(uses, i), "subject");
        if (!json_equal(name, json_array_get(names, json_array_size(names) - 1)))
            json_array_append(names, name);
    }
    json_decref(uses);
    return answer_page(call, names);
}

/* ---- Subjects ---- */

bool registry_list_subjects(struct registry *registry, struct registry_call *call)
{
    json_t *listed = json_array();
    const char **names = sorted_names(registry, call);
    for (const char **name = names; *name; name++) {
        json_t *versions = subject_versions(registry, *name);
        const json_t *latest = versions_latest(versions, false);
        if (json_array_size(versions) &&
            is_listed(call, latest ? latest : versions_latest(versions, true)))
            json_array_append_new(listed, json_string(*name));
    }
    free(names);
    return answer_page(call, listed);
}

bool registry_list_versions(struct registry *registry, struct registry_call *call)
{
    json_t *versions = NULL;
    TRY(call_find_versions(registry, call, call->with_deleted || call->only_deleted, &versions));
    json_t *numbers = json_array();
    size_t index;
    json_t *version;
    json_array_foreach(versions, index, version)
        if (is_listed(call, version))
            json_array_append_new(numbers, json_integer(number_member(version, "version")));
    return answer_page(call, numbers);
}

bool registry_get_version(struct registry *registry, struct registry_call *call)
{
    json_t *version = NULL;
    return call_find_version(registry, call, call->with_deleted, &version) &&
           call_answer_version(registry, call, version);
}

bool registry_get_version_text(struct registry *registry, struct registry_call *call)
{
    return registry_get_version(registry, call) && keep_only_text(call);
}

bool registry_list_referrers(struct registry *registry, struct registry_call *call)
{
    json_t *version = NULL;
    return call_find_version(registry, call, true, &version) &&
           answer_page(call, version_referrers(registry, call->subject, version, false));
}
