#include "catalog/uses.h"

#include "catalog/internal.h"
#include "catalog/keying.h"
#include "catalog/names.h"

void catalog_set_uses(struct catalog *catalog, const json_t *uses)
{
    json_t *copy = json_deep_copy(uses);
    pthread_mutex_lock(&catalog->index);
    json_t *former = catalog->uses;
    catalog->uses = copy;
    pthread_mutex_unlock(&catalog->index);
    json_decref(former);
}

/* `only` is a verb, or NULL for any. `spared` is a job, or NULL for none. */
static bool check_jobs(struct catalog *catalog, const char *name, const char *only,
                       const char *spared, struct error *err)
{
    struct name_key wanted_key;
    struct name_key used_key;
    struct bytes wanted = names_stem_key(name, &wanted_key);
    bool ok = true;
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; ok && i < json_array_size(catalog->uses); i++) {
        const char *used = "";
        const char *job = "";
        const char *verb = "";
        json_unpack(json_array_get(catalog->uses, i), "[sss]", &used, &job, &verb);
        ok = (only && strcmp(verb, only) != 0) || (spared && strcmp(job, spared) == 0) ||
             !bytes_equal(wanted, names_stem_key(used, &used_key));
        if (!ok) {
            error_format(err, ERROR_CONFLICT, "the job \"%s\" %s \"%s\"", job, verb, used);
            error_format_hint(err, "Drop the job first: tarn jobs drop %s", job);
        }
    }
    pthread_mutex_unlock(&catalog->index);
    return ok;
}

bool catalog_check_unused_but(struct catalog *catalog, const char *name, const char *job,
                              struct error *err)
{
    return check_jobs(catalog, name, NULL, job, err) && view_reads_check(catalog, name, err);
}

bool catalog_check_unused(struct catalog *catalog, const char *name, struct error *err)
{
    return catalog_check_unused_but(catalog, name, NULL, err);
}

bool catalog_check_unfollowed(struct catalog *catalog, const struct topic *topic, struct error *err)
{
    return !settings_has_changelog(&topic->settings) ||
           check_jobs(catalog, topic->name, USE_FOLLOWS, NULL, err) ||
           error_wrap(err, "the changelog must stay");
}
