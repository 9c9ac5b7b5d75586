/* The compatibility level and the mode, of a subject or of all. */
#include <strings.h>

#include "registry/internal.h"

#define LEVEL "compatibilityLevel"

/* The first of each is the default. */
static const struct level levels[] = {
    {"BACKWARD", true, false, false}, {"BACKWARD_TRANSITIVE", true, false, true},
    {"FORWARD", false, true, false},  {"FORWARD_TRANSITIVE", false, true, true},
    {"FULL", true, true, false},      {"FULL_TRANSITIVE", true, true, true},
    {"NONE", false, false, false},
};

enum mode { MODE_READWRITE, MODE_READONLY, MODE_READONLY_OVERRIDE, MODE_IMPORT, MODE_COUNT };

static const char *const modes[] = {"READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT"};

static const char *subject_of(const struct registry_call *call)
{
    return call->subject ? call->subject : SUBJECT_GLOBAL;
}

static const json_t *own_setting(struct registry *registry, const char *subject, const char *name)
{
    return json_object_get(json_object_get(registry->subjects, subject), name);
}

static const json_t *setting(struct registry *registry, const char *subject, const char *name)
{
    const json_t *own = own_setting(registry, subject, name);
    return own ? own : own_setting(registry, SUBJECT_GLOBAL, name);
}

/* Takes `value`; NULL removes the setting. */
static bool store_setting(struct registry *registry, struct registry_call *call, const char *name,
                          json_t *value)
{
    json_t *subject = subject_copy(registry, subject_of(call));
    if (value)
        json_object_set_new(subject, name, value);
    else
        json_object_del(subject, name);
    return subject_store(registry, subject_of(call), subject, 0, NULL, &call->error);
}

/* Answers with what the setting was. */
static bool delete_setting(struct registry *registry, struct registry_call *call, const char *name,
                           registry_handler *get)
{
    if (call->subject && !own_setting(registry, call->subject, name))
        return REFUSE(call, REFUSAL_NO_SUBJECT, "subject \"%s\" has no %s of its own",
                      call->subject, name);
    TRY(get(registry, call));
    if (store_setting(registry, call, name, NULL))
        return true;
    json_decref(call->answer);
    return false;
}

static bool check_has_own(struct registry *registry, struct registry_call *call, const char *name,
                          enum registry_refusal refusal)
{
    if (!call->subject || call->defaults_to_global || own_setting(registry, call->subject, name))
        return true;
    REFUSE(call, refusal, "subject \"%s\" has no %s of its own", call->subject, name);
    return error_hint(&call->error, "?defaultToGlobal=true gives the one in force.");
}

/* ---- Compatibility ---- */

static const struct level *find_level(const char *name)
{
    for (size_t i = 0; i < ARRAY_COUNT(levels); i++)
        if (strcasecmp(levels[i].name, name) == 0)
            return &levels[i];
    return NULL;
}

const struct level *subject_level(struct registry *registry, const char *subject)
{
    const struct level *level =
        find_level(text_member(setting(registry, subject, "config"), LEVEL));
    return level ? level : &levels[0];
}

bool registry_get_config(struct registry *registry, struct registry_call *call)
{
    TRY(check_has_own(registry, call, "config", REFUSAL_NO_CONFIG));
    call->answer = json_pack("{s:s}", LEVEL, subject_level(registry, subject_of(call))->name);
    return true;
}

bool registry_put_config(struct registry *registry, struct registry_call *call)
{
    TRY((!call->subject || subject_check_name(call)) && call_check_writable(registry, call));
    const char *name;
    json_t *value;
    json_object_foreach(call->body, name, value)
        if (!json_is_null(value) && strcmp(name, "compatibility") != 0 &&
            strcmp(name, LEVEL) != 0 && strcmp(name, "normalize") != 0)
            return REFUSE(call, REFUSAL_NOT_PERMITTED, "this registry has no setting \"%s\"", name);
    const char *typed = text_member(call->body, "compatibility");
    typed = *typed ? typed : text_member(call->body, LEVEL);
    if (!*typed && json_is_boolean(json_object_get(call->body, "normalize"))) {
        call->answer = json_deep_copy(call->body); /* Schemas are always compared as normalized. */
        return true;
    }
    const struct level *level = find_level(typed);
    if (!level) {
        REFUSE(call, REFUSAL_BAD_LEVEL, "Invalid compatibility level \"%s\"", typed);
        return error_hint(&call->error, "Give \"compatibility\": NONE, or BACKWARD, FORWARD or "
                                        "FULL, each also with _TRANSITIVE.");
    }
    TRY(store_setting(registry, call, "config", json_pack("{s:s}", LEVEL, level->name)));
    call->answer = json_pack("{s:s}", "compatibility", level->name);
    return true;
}

bool registry_delete_config(struct registry *registry, struct registry_call *call)
{
    return call_check_writable(registry, call) &&
           delete_setting(registry, call, "config", registry_get_config);
}

/* ---- Modes ---- */

/* MODE_COUNT for an unknown name. */
static enum mode find_mode(const char *name)
{
    enum mode mode = MODE_READWRITE;
    while (mode < MODE_COUNT && strcasecmp(modes[mode], name) != 0)
        mode++;
    return mode;
}

static enum mode stored_mode(const json_t *value)
{
    return json_is_string(value) ? find_mode(json_string_value(value)) % MODE_COUNT
                                 : MODE_READWRITE;
}

static enum mode subject_mode(struct registry *registry, const char *subject)
{
    enum mode global = stored_mode(own_setting(registry, SUBJECT_GLOBAL, "mode"));
    return global == MODE_READONLY_OVERRIDE ? global
                                            : stored_mode(setting(registry, subject, "mode"));
}

bool subject_is_importing(struct registry *registry, const char *subject)
{
    return subject_mode(registry, subject) == MODE_IMPORT;
}

bool call_check_writable(struct registry *registry, struct registry_call *call)
{
    enum mode mode = subject_mode(registry, subject_of(call));
    if (mode == MODE_READWRITE || mode == MODE_IMPORT)
        return true;
    REFUSE(call, REFUSAL_NOT_PERMITTED, "the %s is in %s mode",
           call->subject ? "subject" : "registry", modes[mode]);
    return error_hint(&call->error, "PUT {\"mode\": \"READWRITE\"} to /mode allows changes.");
}

bool registry_get_mode(struct registry *registry, struct registry_call *call)
{
    TRY(check_has_own(registry, call, "mode", REFUSAL_NO_MODE));
    call->answer = json_pack("{s:s}", "mode", modes[subject_mode(registry, subject_of(call))]);
    return true;
}

static bool has_versions(struct registry *registry, const char *only)
{
    const char *name;
    json_t *subject;
    json_object_foreach(registry->subjects, name, subject)
        if ((!only || strcmp(name, only) == 0) &&
            versions_latest(json_object_get(subject, "versions"), false))
            return true;
    return false;
}

bool registry_put_mode(struct registry *registry, struct registry_call *call)
{
    TRY(!call->subject || subject_check_name(call));
    enum mode mode = find_mode(text_member(call->body, "mode"));
    if (mode == MODE_COUNT)
        return REFUSE(call, REFUSAL_BAD_MODE,
                      "\"mode\" must be READWRITE, READONLY, READONLY_OVERRIDE or IMPORT");
    if (mode == MODE_IMPORT && !call->is_forced &&
        !subject_is_importing(registry, subject_of(call)) &&
        has_versions(registry, call->subject)) {
        REFUSE(call, REFUSAL_NOT_PERMITTED, "schemas are registered here already");
        return error_hint(&call->error, "Add ?force=true to import beside them.");
    }
    TRY(store_setting(registry, call, "mode", json_string(modes[mode])));
    call->answer = json_pack("{s:s}", "mode", modes[mode]);
    return true;
}

bool registry_delete_mode(struct registry *registry, struct registry_call *call)
{
    return delete_setting(registry, call, "mode", registry_get_mode);
}
