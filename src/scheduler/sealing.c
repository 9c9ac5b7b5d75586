#include "scheduler/sealing.h"

#include "auth/secrets.h"
#include "scheduler/kind.h"

static json_t *holder_of(const struct job_kind *kind, json_t *definition)
{
    return kind->secret.within ? json_object_get(definition, kind->secret.within) : definition;
}

static json_t *secret_of(const struct job_kind *kind, json_t *definition)
{
    const char *name = kind->secret.name;
    return name ? json_object_get(holder_of(kind, definition), name) : NULL;
}

/* A node whose jobs have no secret needs no key. */
static bool has_text(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_is_string(json_array_get(value, i)))
            return true;
    return json_is_string(value);
}

bool sealing_seal(struct secrets *secrets, const struct job_kind *kind, json_t *definition,
                  struct error *err)
{
    json_t *value = secret_of(kind, definition), *sealed = NULL;
    if (!has_text(value))
        return true;
    TRY(secrets_seal(secrets, kind->secret.name, value, &sealed, err));
    json_object_set_new(holder_of(kind, definition), kind->secret.name, sealed);
    return true;
}

bool sealing_open(const struct secrets *secrets, const struct job_kind *kind, json_t *definition)
{
    json_t *value = secret_of(kind, definition);
    if (!secret_is_sealed(value))
        return has_text(value);
    bool is_old = false;
    json_t *plain = secrets_unseal(secrets, kind->secret.name, value, &is_old);
    if (plain)
        json_object_set_new(holder_of(kind, definition), kind->secret.name, plain);
    return is_old;
}

bool sealing_check(const struct secrets *secrets, const struct job *job, struct error *err)
{
    json_t *definition = job->kind->secret.name ? job->kind->definition(job) : NULL;
    bool is_locked = secret_is_sealed(secret_of(job->kind, definition));
    json_decref(definition);
    return !is_locked || secrets_fail_locked(secrets, err);
}
