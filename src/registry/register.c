/* The calls that bring a schema: to register it, to look it up, and to test it. */
#include <sys/param.h>

#include "registry/internal.h"

typedef bool entry_handler(struct registry *registry, struct registry_call *call, json_t *entry);

/* A reference is tied to an id, so that it means the same after its subject has changed. */
static bool pin_references(struct registry *registry, json_t *entry, struct error *err)
{
    size_t index;
    json_t *reference;
    json_array_foreach(json_object_get(entry, "references"), index, reference) {
        const char *subject = text_member(reference, "subject");
        int32_t number = number_member(reference, "version");
        json_t *versions = subject_versions(registry, subject);
        const json_t *version =
            number < 0 ? versions_latest(versions, false) : versions_find(versions, number);
        if (!version) {
            error_set(err, ERROR_INVALID, "subject \"%s\" has no version %d", subject, number);
            return error_hint(err, "Register what a schema refers to first.");
        }
        json_object_update_new(reference,
                               json_pack("{s:i, s:i}", "version", number_member(version, "version"),
                                         "id", number_member(version, "id")));
    }
    return true;
}

static bool with_entry(struct registry *registry, struct registry_call *call,
                       entry_handler *handler)
{
    json_t *entry = NULL;
    bool ok = entry_read(call->body, &entry, &call->error) &&
              pin_references(registry, entry, &call->error) &&
              entry_identify(&registry->own, entry, &call->error);
    if (!ok) {
        call->refusal = REFUSAL_BAD_SCHEMA;
        error_format_context(&call->error, "Invalid schema");
    }
    ok = ok && handler(registry, call, entry);
    json_decref(entry);
    return ok;
}

static bool is_same(struct registry *registry, int32_t id, const json_t *entry)
{
    const struct shelved *shelved = shelf_get(&registry->own, id);
    return shelved && strcmp(text_member(shelved->entry, "fingerprint"),
                             text_member(entry, "fingerprint")) == 0;
}

/* The newest version of the call's subject that has this schema, or NULL. */
static json_t *find_same(struct registry *registry, const struct registry_call *call,
                         const json_t *entry, bool with_deleted)
{
    json_t *versions = subject_versions(registry, call->subject);
    for (size_t i = json_array_size(versions); i-- > 0;) {
        json_t *version = json_array_get(versions, i);
        if ((with_deleted || !version_is_deleted(version)) &&
            is_same(registry, number_member(version, "id"), entry))
            return version;
    }
    return NULL;
}

/* ---- Compatibility ---- */

static bool check_version(struct registry *registry, const struct level *level, const json_t *entry,
                          const struct registry_schema *schema, const json_t *version,
                          struct error *err)
{
    int32_t number = number_member(version, "version");
    struct shelved *shelved = shelf_get(&registry->own, number_member(version, "id"));
    const struct dialect *dialect = entry_dialect(entry, NULL);
    if (!shelved || entry_dialect(shelved->entry, NULL) != dialect)
        return error_set(err, ERROR_CONFLICT, "version %d is not of type %s", number,
                         dialect->name);
    struct arena arena = {0};
    struct registry_schema earlier;
    bool ok = shelf_schema(&registry->own, shelved, &arena, &earlier, err);
    if (ok && level->is_backward && !dialect->can_read(schema, &earlier, err))
        ok = error_wrap(err, "it cannot read what version %d wrote", number);
    if (ok && level->is_forward && !dialect->can_read(&earlier, schema, err))
        ok = error_wrap(err, "version %d cannot read what it writes", number);
    arena_free(&arena);
    return ok;
}

/* ERROR_CONFLICT if the subject's level forbids the schema. `only` is a version, or NULL. */
static bool check_compatible(struct registry *registry, const char *subject, const json_t *entry,
                             const json_t *only, struct error *err)
{
    const struct level *level = subject_level(registry, subject);
    if (!level->is_backward && !level->is_forward)
        return true;
    json_t *versions = subject_versions(registry, subject);
    if (!only && !level->is_transitive)
        only = versions_latest(versions, false);
    struct arena arena = {0};
    struct registry_schema schema;
    bool ok = shelf_resolve(&registry->own, entry, &arena, &schema, err);
    for (size_t i = json_array_size(versions); ok && i-- > 0;) {
        const json_t *version = json_array_get(versions, i);
        if (only ? version == only : !version_is_deleted(version))
            ok = check_version(registry, level, entry, &schema, version, err);
    }
    arena_free(&arena);
    return ok;
}

static bool test(struct registry *registry, struct registry_call *call, json_t *entry)
{
    json_t *only = NULL;
    /* Against the latest of no versions, as against all of none, any schema passes. */
    if (call->version && !call_find_version(registry, call, false, &only) &&
        strcmp(call->version, "latest") != 0)
        return false;
    call->refusal = 0;
    bool is_compatible = check_compatible(registry, call->subject, entry, only, &call->error);
    TRY(is_compatible || call->error.code == ERROR_CONFLICT);
    json_t *messages = is_compatible ? json_array() : json_pack("[s]", call->error.message);
    call->answer = json_pack("{s:b, s:O*}", "is_compatible", is_compatible, "messages",
                             call->is_verbose ? messages : NULL);
    json_decref(messages);
    return true;
}

bool registry_test(struct registry *registry, struct registry_call *call)
{
    return with_entry(registry, call, test);
}

/* ---- Looking up ---- */

static bool look_up(struct registry *registry, struct registry_call *call, json_t *entry)
{
    const json_t *version = find_same(registry, call, entry, call->with_deleted);
    return version ? call_answer_version(registry, call, version)
                   : REFUSE(call, REFUSAL_NO_SCHEMA, "Schema not found");
}

bool registry_look_up(struct registry *registry, struct registry_call *call)
{
    json_t *versions = NULL;
    return call_find_versions(registry, call, call->with_deleted, &versions) &&
           with_entry(registry, call, look_up);
}

/* ---- Registering ---- */

/* A `number` of 0 or less is the next. */
static bool add_version(struct registry *registry, struct registry_call *call, json_t *entry,
                        int32_t id, int32_t number)
{
    json_t *present = subject_versions(registry, call->subject);
    int32_t last = number_member(versions_latest(present, true), "version");
    if (json_array_size(present) >= SUBJECT_VERSIONS_MAX || (number < 1 && last == INT32_MAX)) {
        error_set(&call->error, ERROR_LIMIT, "subject \"%s\" has no room for another version",
                  call->subject);
        return error_hint(&call->error, "It may have %d. Delete old ones permanently.",
                          SUBJECT_VERSIONS_MAX);
    }
    number = number < 1 ? last + 1 : number;
    json_t *subject = subject_copy(registry, call->subject);
    json_t *versions = json_object_get(subject, "versions");
    size_t place = json_array_size(versions);
    while (place > 0 && number_member(json_array_get(versions, place - 1), "version") > number)
        place--;
    json_array_insert_new(versions, place, json_pack("{s:i, s:i}", "version", number, "id", id));
    return subject_store(registry, call->subject, subject, id,
                         shelf_get(&registry->own, id) ? NULL : entry, &call->error) &&
           call_answer_version(registry, call, json_array_get(versions, place));
}

static bool import(struct registry *registry, struct registry_call *call, json_t *entry)
{
    int32_t id = number_member(call->body, "id");
    int32_t number = number_member(call->body, "version");
    if (id < 1) {
        REFUSE(call, REFUSAL_NOT_PERMITTED,
               "subject \"%s\" is in IMPORT mode, where a schema needs an \"id\"", call->subject);
        return error_hint(&call->error, "While a mirror copies a registry, register there. "
                                        "Otherwise PUT {\"mode\": \"READWRITE\"} to /mode.");
    }
    if (shelf_get(&registry->own, id) && !is_same(registry, id, entry))
        return REFUSE(call, REFUSAL_NOT_PERMITTED, "the id %d belongs to another schema", id);
    const json_t *version = number > 0
                                ? versions_find(subject_versions(registry, call->subject), number)
                                : find_same(registry, call, entry, false);
    if (version && number_member(version, "id") == id)
        return call_answer_version(registry, call, version);
    if (version && number > 0)
        return REFUSE(call, REFUSAL_NOT_PERMITTED, "version %d of \"%s\" has another schema",
                      number, call->subject);
    return add_version(registry, call, entry, id, number);
}

static bool choose_id(struct registry *registry, const json_t *entry, int32_t *out,
                      struct error *err)
{
    const struct shelved *same = shelf_match(&registry->own, entry);
    int32_t own = shelf_last_id(&registry->own);
    int32_t fetched = shelf_last_id(&registry->fetched);
    if (!same && MAX(own, fetched) == INT32_MAX)
        return error_set(err, ERROR_LIMIT, "no schema id is left, since %d is taken", INT32_MAX);
    *out = same ? same->id : MAX(own, fetched) + 1;
    return true;
}

static bool add(struct registry *registry, struct registry_call *call, json_t *entry)
{
    bool is_importing = subject_is_importing(registry, call->subject);
    int32_t id = number_member(call->body, "id");
    if (registry->fetcher && !is_importing) {
        REFUSE(call, REFUSAL_NOT_PERMITTED, "this node takes its schemas from another registry");
        return error_hint(&call->error, "Register there, or leave the setting registry.url out.");
    }
    /* A producer that is already running goes on under any mode. */
    const json_t *version = find_same(registry, call, entry, false);
    if (version && (id < 1 || (!is_importing && id == number_member(version, "id"))))
        return call_answer_version(registry, call, version);
    TRY(call_check_writable(registry, call));
    if (is_importing)
        return import(registry, call, entry);
    if (id > 0)
        return REFUSE(call, REFUSAL_NOT_PERMITTED,
                      "a schema can bring its \"id\" only to a subject in IMPORT mode");
    if (check_compatible(registry, call->subject, entry, NULL, &call->error))
        return choose_id(registry, entry, &id, &call->error) &&
               add_version(registry, call, entry, id, 0);
    TRY(call->error.code == ERROR_CONFLICT);
    call->refusal = REFUSAL_INCOMPATIBLE;
    error_format_context(&call->error,
                         "Schema being registered is incompatible with an earlier schema for "
                         "subject \"%.100s\"",
                         call->subject);
    return error_hint(&call->error, "Change the schema, or the subject's compatibility, now %s.",
                      subject_level(registry, call->subject)->name);
}

bool registry_register(struct registry *registry, struct registry_call *call)
{
    return subject_check_name(call) && with_entry(registry, call, add);
}
