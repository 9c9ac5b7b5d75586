/* Subjects and their versions: how they are kept and found. */
#include <stdlib.h>

#include "registry/internal.h"

#define SUBJECT_KIND "subject"

static size_t stored_bytes(const char *name, const json_t *subject)
{
    return subject ? strlen(name) + json_dumpb(subject, NULL, 0, JSON_COMPACT) : 0;
}

static bool load_one(void *context, const struct fact *fact, struct error *err)
{
    struct registry *registry = context;
    json_t *subject = NULL;
    TRY(fact_read(fact, &subject, err));
    registry->subject_bytes += stored_bytes(fact->name, subject);
    return json_object_set_new(registry->subjects, fact->name, subject) == 0 ||
           error_set(err, ERROR_CORRUPT, "metastore: a subject's name is damaged");
}

bool subjects_load(struct registry *registry, struct error *err)
{
    return facts_list(registry->own.facts, SUBJECT_KIND, load_one, registry, err);
}

json_t *subject_versions(struct registry *registry, const char *name)
{
    return json_object_get(json_object_get(registry->subjects, name), "versions");
}

json_t *subject_copy(struct registry *registry, const char *name)
{
    const json_t *subject = json_object_get(registry->subjects, name);
    return subject ? json_deep_copy(subject)
                   : json_pack("{s:i, s:[]}", "format", REGISTRY_FORMAT, "versions");
}

bool subject_store(struct registry *registry, const char *name, json_t *subject, int32_t id,
                   json_t *entry, struct error *err)
{
    enum { SUBJECTS_BYTES_MAX = 8 << 20 };
    bool is_empty = !json_array_size(json_object_get(subject, "versions")) &&
                    !json_object_get(subject, "config") && !json_object_get(subject, "mode");
    size_t before = stored_bytes(name, json_object_get(registry->subjects, name));
    size_t after = is_empty ? 0 : stored_bytes(name, subject);
    char *value = is_empty ? NULL : json_dumps(subject, JSON_COMPACT);
    struct fact fact = {SUBJECT_KIND, name, value};
    bool ok;
    if (after > before && registry->subject_bytes >= SUBJECTS_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "the registry's subjects take %d MiB, which is their limit",
                  SUBJECTS_BYTES_MAX >> 20);
        ok = error_hint(err, "Delete subjects or versions permanently.");
    } else {
        ok = entry ? shelf_add(&registry->own, id, entry, &fact, err)
                   : facts_put(registry->own.facts, &fact, 1, err);
    }
    if (ok) {
        registry->subject_bytes += after - before;
        if (is_empty)
            json_object_del(registry->subjects, name);
        else
            json_object_set(registry->subjects, name, subject);
    }
    free(value);
    json_decref(subject);
    return ok;
}

bool subject_check_name(struct registry_call *call)
{
    json_t *text = json_string(call->subject);
    bool is_valid = text && json_string_length(text) <= SUBJECT_NAME_BYTES_MAX;
    json_decref(text);
    for (const char *at = call->subject; *at; at++)
        is_valid = is_valid && (uint8_t)*at >= ' ' && *at != '\x7f';
    return is_valid ||
           REFUSE(call, REFUSAL_BAD_SUBJECT,
                  "a subject's name is up to %d bytes of UTF-8, with no control characters",
                  SUBJECT_NAME_BYTES_MAX);
}

json_t *versions_latest(json_t *versions, bool with_deleted)
{
    for (size_t i = json_array_size(versions); i-- > 0;)
        if (with_deleted || !version_is_deleted(json_array_get(versions, i)))
            return json_array_get(versions, i);
    return NULL;
}

json_t *versions_find(json_t *versions, int32_t number)
{
    size_t index;
    json_t *version;
    json_array_foreach(versions, index, version)
        if (number_member(version, "version") == number)
            return version;
    return NULL;
}

bool call_find_versions(struct registry *registry, struct registry_call *call, bool with_deleted,
                        json_t **out)
{
    *out = subject_versions(registry, call->subject);
    return versions_latest(*out, with_deleted) ||
           REFUSE(call, REFUSAL_NO_SUBJECT, "Subject '%s' not found.", call->subject);
}

bool call_find_version(struct registry *registry, struct registry_call *call, bool with_deleted,
                       json_t **out)
{
    char *end = NULL;
    long number = strtol(call->version, &end, 10);
    bool is_latest = strcmp(call->version, "latest") == 0 || strcmp(call->version, "-1") == 0;
    if (!is_latest && (*end || number < 1 || number > INT32_MAX))
        return REFUSE(call, REFUSAL_BAD_VERSION,
                      "the version \"%s\" is neither \"latest\" nor a number from 1 to %d",
                      call->version, INT32_MAX);
    json_t *versions = NULL;
    TRY(call_find_versions(registry, call, with_deleted, &versions));
    *out = is_latest ? versions_latest(versions, with_deleted)
                     : versions_find(versions, (int32_t)number);
    return (*out && (with_deleted || !version_is_deleted(*out))) ||
           REFUSE(call, REFUSAL_NO_VERSION, "Version %s not found.", call->version);
}

static bool refers_to(const json_t *entry, const char *subject, const json_t *version)
{
    size_t index;
    json_t *reference;
    json_array_foreach(json_object_get(entry, "references"), index, reference)
        if (strcmp(text_member(reference, "subject"), subject) == 0 &&
            number_member(reference, "version") == number_member(version, "version"))
            return true;
    return false;
}

json_t *version_referrers(struct registry *registry, const char *subject, const json_t *version,
                          bool with_deleted)
{
    json_t *ids = json_array();
    struct map seen = {0};
    const char *name;
    json_t *other;
    json_object_foreach(registry->subjects, name, other) {
        size_t index;
        json_t *user;
        json_array_foreach(json_object_get(other, "versions"), index, user) {
            int32_t id = number_member(user, "id");
            const struct shelved *shelved = shelf_get(&registry->own, id);
            if ((with_deleted || !version_is_deleted(user)) && shelved &&
                refers_to(shelved->entry, subject, version) && !map_put(&seen, MAP_KEY(id), ids))
                json_array_append_new(ids, json_integer(id));
        }
    }
    map_free(&seen, NULL);
    return ids;
}
