/* Deleting versions: first softly, which hides them, and then permanently. */
#include "registry/internal.h"

/* `only` is a version's number, or 0 for all. */
static bool is_chosen(const struct registry_call *call, const json_t *version, int32_t only)
{
    return (!only || number_member(version, "version") == only) &&
           version_is_deleted(version) == call->is_permanent;
}

static bool check_unreferenced(struct registry *registry, struct registry_call *call,
                               const json_t *version)
{
    json_t *ids = version_referrers(registry, call->subject, version, call->is_permanent);
    json_int_t first = json_integer_value(json_array_get(ids, 0));
    json_decref(ids);
    if (!first)
        return true;
    REFUSE(call, REFUSAL_REFERENCED, "schema %lld refers to version %d of \"%s\"", first,
           number_member(version, "version"), call->subject);
    return error_hint(&call->error, "Delete the versions that have that schema first.");
}

static bool delete_versions(struct registry *registry, struct registry_call *call, int32_t only)
{
    TRY(call_check_writable(registry, call));
    size_t index;
    json_t *version;
    json_array_foreach(subject_versions(registry, call->subject), index, version)
        TRY(!is_chosen(call, version, only) || check_unreferenced(registry, call, version));

    json_t *subject = subject_copy(registry, call->subject);
    json_t *kept = json_array();
    json_t *numbers = json_array();
    json_array_foreach(json_object_get(subject, "versions"), index, version) {
        bool goes = is_chosen(call, version, only);
        if (goes) {
            json_array_append_new(numbers, json_integer(number_member(version, "version")));
            json_object_set_new(version, "deleted", json_true());
        }
        if (!goes || !call->is_permanent)
            json_array_append(kept, version);
    }
    if (!versions_latest(kept, false)) {
        json_object_del(subject, "config");
        json_object_del(subject, "mode");
    }
    json_object_set_new(subject, "versions", kept);
    bool ok = subject_store(registry, call->subject, subject, 0, NULL, &call->error);
    if (ok)
        call->answer = only ? json_integer(only) : json_incref(numbers);
    json_decref(numbers);
    return ok;
}

static bool check_stage(struct registry_call *call, bool is_deleted, const char *what,
                        enum registry_refusal if_deleted, enum registry_refusal if_not)
{
    if (is_deleted == call->is_permanent)
        return true;
    REFUSE(call, is_deleted ? if_deleted : if_not, "the %s \"%s\" is %s", what, call->subject,
           is_deleted ? "deleted already" : "not deleted yet");
    return error_hint(&call->error, "Delete it once as it is, and then with ?permanent=true.");
}

bool registry_delete_subject(struct registry *registry, struct registry_call *call)
{
    json_t *versions = NULL;
    return call_find_versions(registry, call, true, &versions) &&
           check_stage(call, !versions_latest(versions, false), "subject", REFUSAL_SUBJECT_DELETED,
                       REFUSAL_SUBJECT_NOT_DELETED) &&
           delete_versions(registry, call, 0);
}

bool registry_delete_version(struct registry *registry, struct registry_call *call)
{
    json_t *version = NULL;
    /* "latest" is the newest that this kind of delete can take. */
    bool is_found = !call->is_permanent && call_find_version(registry, call, false, &version);
    call->refusal = 0;
    return (is_found || call_find_version(registry, call, true, &version)) &&
           check_stage(call, version_is_deleted(version), "version of", REFUSAL_VERSION_DELETED,
                       REFUSAL_VERSION_NOT_DELETED) &&
           delete_versions(registry, call, number_member(version, "version"));
}
