#include "catalog/namespaces.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/names.h"

/* Cuts `name` to the namespace around it. False at the top. */
static bool go_up(char *name)
{
    char *separator = strrchr(name, *NAMESPACE_SEPARATOR);
    if (separator)
        *separator = '\0';
    return separator != NULL;
}

static struct namespace_entry *find_any_case(const struct catalog *catalog, const char *name)
{
    struct name_key key;
    return map_get(&catalog->namespaces, names_key(name, "", &key));
}

const struct namespace_entry *namespaces_find(const struct catalog *catalog, const char *name)
{
    const struct namespace_entry *entry = find_any_case(catalog, name);
    return entry && strcmp(entry->name, name) == 0 ? entry : NULL;
}

void namespaces_use(struct catalog *catalog, const char *name)
{
    char level[NAME_BYTES];
    snprintf(level, sizeof level, "%s", name);
    struct namespace_entry *entry;
    do {
        entry = find_any_case(catalog, level);
        if (!entry) {
            struct name_key key;
            entry = mem_zalloc(1, sizeof *entry + strlen(level) + 1);
            memcpy(entry->name, level, strlen(level));
            map_put(&catalog->namespaces, names_key(level, "", &key), entry);
        }
    } while (entry->use_count++ == 0 && go_up(level));
}

void namespaces_leave(struct catalog *catalog, const char *name)
{
    char level[NAME_BYTES];
    snprintf(level, sizeof level, "%s", name);
    do {
        struct name_key key;
        if (--find_any_case(catalog, level)->use_count > 0)
            return;
        free(map_remove(&catalog->namespaces, names_key(level, "", &key)));
    } while (go_up(level));
}

bool namespaces_check_spelling(const struct catalog *catalog, const char *name, struct error *err)
{
    char level[NAME_BYTES];
    snprintf(level, sizeof level, "%s", name);
    do {
        const struct namespace_entry *entry = find_any_case(catalog, level);
        if (entry && strcmp(entry->name, level) != 0) {
            struct identifier_text ours, theirs;
            error_set(err, ERROR_CONFLICT,
                      "namespace \"%s\" differs from \"%s\" only in letter case",
                      identifier_format((struct identifier){level, NULL}, &ours),
                      identifier_format((struct identifier){entry->name, NULL}, &theirs));
            return error_hint(err, "Spell it the same way, or use another namespace.");
        }
    } while (go_up(level));
    return true;
}

/* Takes `properties`. With NULL the namespace no longer lasts. */
static void remember(struct catalog *catalog, const char *name, json_t *properties)
{
    pthread_mutex_lock(&catalog->index);
    if (properties) {
        namespaces_use(catalog, name);
        catalog->lasting_namespace_count++;
    }
    struct namespace_entry *entry = find_any_case(catalog, name);
    json_t *old = entry->properties;
    entry->properties = properties;
    for (size_t i = 0; i < catalog->by_id.count; i++) {
        const struct topic *topic = catalog->by_id.entries[i].value;
        if (strncmp(topic->namespace_name, name, strlen(name)) == 0)
            changes_note(catalog, topic->id);
    }
    if (old) {
        namespaces_leave(catalog, name);
        catalog->lasting_namespace_count--;
    }
    pthread_mutex_unlock(&catalog->index);
    json_decref(old);
}

static bool load_one(void *context, const char *name, const char *text, struct error *err)
{
    json_t *properties = json_loads(text, 0, NULL);
    if (!json_is_object(properties) || !namespace_check(name, err)) {
        json_decref(properties);
        return error_set(err, ERROR_CORRUPT, "stored namespace \"%s\" is damaged", name);
    }
    remember(context, name, properties);
    return true;
}

bool namespaces_load(struct catalog *catalog, struct error *err)
{
    namespaces_use(catalog, NAMESPACE_DEFAULT);
    return catalog->metastore->list_namespaces(catalog->metastore, load_one, catalog, err);
}

static void free_entry(void *entry)
{
    json_decref(((struct namespace_entry *)entry)->properties);
    free(entry);
}

void namespaces_free(struct catalog *catalog)
{
    map_free(&catalog->namespaces, free_entry);
}

static bool refuse_missing(const char *name, struct error *err)
{
    struct identifier_text text;
    return error_set(err, ERROR_NOT_FOUND, "Namespace does not exist: %s",
                     identifier_format((struct identifier){name, NULL}, &text));
}

bool catalog_check_namespace(struct catalog *catalog, const char *name, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    bool exists = namespaces_find(catalog, name) != NULL;
    pthread_mutex_unlock(&catalog->index);
    return exists || refuse_missing(name, err);
}

static bool is_directly_in(const char *name, const char *parent)
{
    const char *separator = strrchr(name, *NAMESPACE_SEPARATOR);
    if (!separator || !parent)
        return !separator && !parent;
    return bytes_equal(bytes_make(name, (size_t)(separator - name)), bytes_of(parent));
}

json_t *catalog_namespaces(struct catalog *catalog, const char *parent)
{
    const char **names = NULL;
    size_t count = 0;
    pthread_mutex_lock(&catalog->index);
    for (size_t i = 0; i < catalog->namespaces.count; i++) {
        const struct namespace_entry *entry = catalog->namespaces.entries[i].value;
        if (is_directly_in(entry->name, parent))
            *ARRAY_PUSH(names, count) = entry->name;
    }
    json_t *array = names_sorted(names, count);
    pthread_mutex_unlock(&catalog->index);
    free(names);
    return array;
}

json_t *catalog_namespace_properties(struct catalog *catalog, const char *name)
{
    pthread_mutex_lock(&catalog->index);
    const struct namespace_entry *entry = namespaces_find(catalog, name);
    json_t *copy = NULL;
    if (entry)
        copy = entry->properties ? json_deep_copy(entry->properties) : json_object();
    pthread_mutex_unlock(&catalog->index);
    return copy;
}

json_t *catalog_namespace_policy(struct catalog *catalog, const char *name)
{
    char level[NAME_BYTES];
    snprintf(level, sizeof level, "%s", name);
    json_t *policy = json_object();
    pthread_mutex_lock(&catalog->index);
    do {
        const struct namespace_entry *entry = namespaces_find(catalog, level);
        json_t *own = settings_namespace_defaults(entry ? entry->properties : NULL, NULL);
        json_object_update_missing(policy, own);
        json_decref(own);
    } while (go_up(level));
    pthread_mutex_unlock(&catalog->index);
    return policy;
}

static bool check_properties(json_t *properties, struct error *err)
{
    const char *name;
    json_t *value;
    size_t size = 0;
    json_object_foreach(properties, name, value) {
        if (!json_is_string(value)) {
            error_set(err, ERROR_INVALID, "%.255s: the value is not text", name);
            return error_hint(err, "Give each value as a string.");
        }
        size += strlen(name) + json_string_length(value);
    }
    if (json_object_size(properties) > SETTINGS_COUNT_MAX || size > SETTINGS_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "the namespace would have %zu properties of %zu bytes",
                  json_object_size(properties), size);
        return error_hint(err, "The limits are %d and %d.", SETTINGS_COUNT_MAX, SETTINGS_BYTES_MAX);
    }
    return settings_check_namespace(properties, err);
}

/* Call with `naming` held. */
static bool check_room(struct catalog *catalog, const char *name, struct error *err)
{
    pthread_mutex_lock(&catalog->index);
    const struct namespace_entry *entry = namespaces_find(catalog, name);
    bool has_room =
        (entry && entry->properties) || catalog->lasting_namespace_count < CATALOG_NAMESPACES_MAX;
    pthread_mutex_unlock(&catalog->index);
    if (has_room)
        return true;
    error_set(err, ERROR_LIMIT, "the node has its limit of %d namespaces", CATALOG_NAMESPACES_MAX);
    return error_hint(err, "Drop one that is no longer used.");
}

/* Call with `naming` held. Takes `properties`; NULL removes the row. */
static bool store(struct catalog *catalog, const char *name, json_t *properties, struct error *err)
{
    char *text = properties ? json_dumps(properties, JSON_COMPACT) : NULL;
    pthread_mutex_lock(&catalog->writing);
    bool ok = catalog->metastore->put_namespace(catalog->metastore, name, text, err);
    if (ok)
        remember(catalog, name, properties);
    else
        json_decref(properties);
    pthread_mutex_unlock(&catalog->writing);
    free(text);
    return ok;
}

/* Call with `naming` held. `base` may be NULL. */
static bool store_changed(struct catalog *catalog, const char *name, const json_t *base,
                          const json_t *changes, struct error *err)
{
    if (changes && !json_is_object(changes))
        return error_set(err, ERROR_INVALID, "properties must be an object of names and values");
    json_t *properties = base ? json_deep_copy(base) : json_object();
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)changes, key, value) {
        if (json_is_null(value))
            json_object_del(properties, key);
        else
            json_object_set_new(properties, key, json_deep_copy(value));
    }
    if (check_properties(properties, err) && check_room(catalog, name, err))
        return store(catalog, name, properties, err);
    json_decref(properties);
    return false;
}

bool catalog_create_namespace(struct catalog *catalog, const char *name, const json_t *properties,
                              struct error *err)
{
    struct identifier_text text;
    TRY(namespace_check(name, err));
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->index);
    bool ok = namespaces_find(catalog, name)
                  ? error_set(err, ERROR_EXISTS, "Namespace already exists: %s",
                              identifier_format((struct identifier){name, NULL}, &text))
                  : namespaces_check_spelling(catalog, name, err);
    pthread_mutex_unlock(&catalog->index);
    ok = ok && store_changed(catalog, name, NULL, properties, err);
    pthread_mutex_unlock(&catalog->naming);
    return ok;
}

bool catalog_change_namespace(struct catalog *catalog, const char *name, const json_t *changes,
                              json_t **before, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    json_t *old = catalog_namespace_properties(catalog, name);
    bool ok = old ? store_changed(catalog, name, old, changes, err) : refuse_missing(name, err);
    pthread_mutex_unlock(&catalog->naming);
    if (ok && before)
        *before = old;
    else
        json_decref(old);
    return ok;
}

void catalog_keep_namespace(struct catalog *catalog, const char *name)
{
    pthread_mutex_lock(&catalog->index);
    const struct namespace_entry *entry = namespaces_find(catalog, name);
    bool is_implied = entry && !entry->properties && strcmp(name, NAMESPACE_DEFAULT) != 0;
    pthread_mutex_unlock(&catalog->index);
    struct error err;
    if (is_implied && !catalog_change_namespace(catalog, name, NULL, NULL, &err))
        log_error(&err, "a namespace will go with its last table");
}

/* Call with `index` held. */
static bool check_droppable(const struct catalog *catalog, const char *name, struct error *err)
{
    struct identifier_text text;
    const struct namespace_entry *entry = namespaces_find(catalog, name);
    if (!entry)
        return refuse_missing(name, err);
    if (strcmp(name, NAMESPACE_DEFAULT) == 0) {
        error_set(err, ERROR_INVALID, "namespace " NAMESPACE_DEFAULT " cannot be dropped");
        return error_hint(err, "It is where topics with no dot in their name go.");
    }
    if (entry->properties && entry->use_count == 1)
        return true;
    error_set(err, ERROR_CONFLICT, "Namespace %s is not empty",
              identifier_format((struct identifier){name, NULL}, &text));
    return error_hint(err, "Drop its tables, views and namespaces first.");
}

bool catalog_drop_namespace(struct catalog *catalog, const char *name, struct error *err)
{
    pthread_mutex_lock(&catalog->naming);
    pthread_mutex_lock(&catalog->index);
    bool ok = check_droppable(catalog, name, err);
    pthread_mutex_unlock(&catalog->index);
    ok = ok && store(catalog, name, NULL, err);
    pthread_mutex_unlock(&catalog->naming);
    return ok;
}
