/* FACT "macro", named by the macro in lower case: {"version": 1, "sql", "calls": [NAME]}. */
#include "catalog/macros.h"

#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "catalog/internal.h"
#include "catalog/names.h"

#define FACT_KIND "macro"

enum { FACT_VERSION = 1 };

static bool load_one(void *macros, const struct fact *fact, struct error *err)
{
    json_t *value = json_loads(fact->value, 0, NULL);
    json_object_set_new(macros, fact->name, value);
    return json_integer_value(json_object_get(value, "version")) == FACT_VERSION ||
           error_set(err, ERROR_CORRUPT, "macro \"%s\" is stored in an unknown form", fact->name);
}

bool macros_load(struct catalog *catalog, struct error *err)
{
    catalog->macros = json_object();
    return facts_list(catalog_facts(catalog), FACT_KIND, load_one, catalog->macros, err);
}

json_t *catalog_macros(struct catalog *catalog)
{
    const char **names = NULL;
    size_t count = 0;
    pthread_mutex_lock(&catalog->index);
    for (void *at = json_object_iter(catalog->macros); at;
         at = json_object_iter_next(catalog->macros, at))
        *ARRAY_PUSH(names, count) = json_object_iter_key(at);
    json_t *macros = names_sorted(names, count);
    for (size_t i = 0; i < count; i++) {
        json_t *macro = json_deep_copy(json_object_get(catalog->macros, names[i]));
        json_object_del(macro, "version");
        json_object_set(macro, "name", json_array_get(macros, i));
        json_array_set_new(macros, i, macro);
    }
    pthread_mutex_unlock(&catalog->index);
    free(names);
    return macros;
}

/* Call with `naming` held. `value` is NULL to remove it. */
static bool store(struct catalog *catalog, const char *name, json_t *value, struct error *err)
{
    char *text = json_dumps(value, JSON_COMPACT);
    bool ok = facts_put(catalog_facts(catalog), &(struct fact){FACT_KIND, name, text}, 1, err);
    free(text);
    TRY(ok);
    pthread_mutex_lock(&catalog->index);
    if (value)
        json_object_set_new(catalog->macros, name, json_deep_copy(value));
    else
        json_object_del(catalog->macros, name);
    pthread_mutex_unlock(&catalog->index);
    return true;
}

static size_t sql_bytes(const json_t *macro)
{
    return json_string_length(json_object_get(macro, "sql"));
}

static bool check_put(struct catalog *catalog, const char *name, const json_t *value, bool replaces,
                      struct error *err)
{
    const json_t *old = json_object_get(catalog->macros, name);
    if (old && !replaces) {
        error_set(err, ERROR_EXISTS, "macro \"%s\" exists with another definition", name);
        return error_hint(err, "Give --replace, or write CREATE OR REPLACE.");
    }
    size_t bytes = sql_bytes(value) - sql_bytes(old);
    const char *other;
    const json_t *macro;
    json_object_foreach(catalog->macros, other, macro)
        bytes += sql_bytes(macro);
    if (bytes <= MACROS_BYTES_MAX && json_object_size(catalog->macros) + !old <= MACROS_MAX)
        return true;
    error_set(err, ERROR_LIMIT, "a node keeps up to %d macros, of %d MiB in all", MACROS_MAX,
              MACROS_BYTES_MAX >> 20);
    return error_hint(err, "Drop some that are no longer used.");
}

bool catalog_put_macro(struct catalog *catalog, const json_t *macro, bool replaces, bool dry_run,
                       const char **result, struct error *err)
{
    const char *name = json_string_value(json_object_get(macro, "name"));
    json_t *value =
        json_pack("{si sO sO}", "version", FACT_VERSION, "sql", json_object_get(macro, "sql"),
                  "calls", json_object_get(macro, "calls"));
    pthread_mutex_lock(&catalog->naming);
    const json_t *old = json_object_get(catalog->macros, name);
    bool is_same = json_equal(old, value);
    *result = is_same ? "unchanged" : old ? "replaced" : "created";
    bool ok = is_same || (check_put(catalog, name, value, replaces, err) &&
                          (dry_run || store(catalog, name, value, err)));
    pthread_mutex_unlock(&catalog->naming);
    json_decref(value);
    return ok;
}

/* Gives the name as it is stored. */
static const char *check_drop(struct catalog *catalog, const char *name, struct error *err)
{
    struct nearest nearest = {.typed = name};
    const char *found = NULL;
    const char *other;
    const json_t *macro;
    json_object_foreach(catalog->macros, other, macro) {
        nearest_offer(&nearest, other);
        found = strcasecmp(other, name) == 0 ? other : found;
        const json_t *calls = json_object_get(macro, "calls");
        for (size_t i = 0; i < json_array_size(calls); i++) {
            if (strcasecmp(json_string_value(json_array_get(calls, i)), name) != 0)
                continue;
            error_format(err, ERROR_CONFLICT, "macro \"%s\" calls \"%s\"", other, name);
            error_format_hint(err, "Drop or replace that one first.");
            return NULL;
        }
    }
    if (!found)
        error_format(err, ERROR_NOT_FOUND, "macro \"%.128s\" does not exist", name);
    if (!found && nearest_is_close(&nearest))
        error_format_hint(err, "Did you mean \"%s\"?", nearest.best);
    return found;
}

bool catalog_drop_macro(struct catalog *catalog, const char *name, bool dry_run, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    const char *stored = check_drop(catalog, name, err);
    bool ok = stored && (dry_run || store(catalog, stored, NULL, err));
    pthread_mutex_unlock(&catalog->naming);
    return ok;
}
