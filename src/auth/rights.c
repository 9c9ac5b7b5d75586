/* Grants, and what they allow.
 *
 * A scope is "*", "web.*" or "web.clicks": a topic's flat name in lower case, which no two tables
 * or views share. So every spelling of a table, on every port, meets the same grants. */
#include <ctype.h>
#include <stdio.h>

#include "auth/internal.h"
#include "catalog/names.h"

/* A name that is too long for a topic is cut, though never to less than this. */
enum { SCOPE_NAMESPACE_BYTES_MAX = 100 };

_Static_assert(SCOPE_TEXT_BYTES >= 2 * NAME_BYTES, "a scope holds any flat name");

static const char *const right_names[] = {"read", "write", "admin"}; /* by bit */

/* What a question is about. A scope that it lacks is "". */
struct subject {
    char space[SCOPE_TEXT_BYTES];
    char table[SCOPE_TEXT_BYTES];
};

static void lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

static void subject_of_topic(const char *topic, struct subject *out)
{
    struct flat_name flat;
    names_split(topic, &flat);
    lower(flat.namespace_name);
    lower(flat.table);
    flat.table[names_stem_size(flat.table)] = '\0';
    snprintf(out->space, sizeof out->space, "%s.*", flat.namespace_name);
    snprintf(out->table, sizeof out->table, "%s.%s", flat.namespace_name, flat.table);
}

static void subject_of(const char *namespace_name, const char *table, struct subject *out)
{
    *out->space = *out->table = '\0';
    if (!namespace_name)
        return;
    char stem[NAME_BYTES], topic[NAME_BYTES];
    snprintf(stem, sizeof stem, "%s", table ? table : "t");
    stem[names_stem_size(stem)] = '\0';
    names_topic((struct identifier){namespace_name, stem}, topic);
    subject_of_topic(topic, out);
    if (!table)
        *out->table = '\0';
}

bool scope_parse(const char *text, char out[SCOPE_TEXT_BYTES], struct error *err)
{
    size_t size = strlen(text), head = strcspn(text, ".");
    struct subject subject = {.table = SCOPE_ALL};
    bool is_space = strcmp(text + head, ".*") == 0;
    if (strcmp(text, SCOPE_ALL) != 0) {
        if (!catalog_check_name(bytes_make(text, is_space ? head : size), err)) {
            error_wrap(err, "a grant cannot be on \"%.100s\"", text);
            return error_hint(err, "Give '*', a top namespace as 'web.*', or a topic such as "
                                   "web.clicks. Changelogs and dead letters follow their table.");
        }
        if (is_space && head > SCOPE_NAMESPACE_BYTES_MAX) {
            error_set(err, ERROR_INVALID, "a grant takes a namespace of at most %d bytes",
                      SCOPE_NAMESPACE_BYTES_MAX);
            return error_hint(err, "Grant its tables one by one.");
        }
        subject_of_topic(text, &subject);
    }
    memcpy(out, is_space ? subject.space : subject.table, SCOPE_TEXT_BYTES);
    return true;
}

bool right_parse(const char *text, unsigned *out, struct error *err)
{
    *out = 0;
    do {
        struct bytes word = bytes_make(text, strcspn(text, ","));
        size_t bit = 0;
        while (bit < ARRAY_COUNT(right_names) && !bytes_equal(word, bytes_of(right_names[bit])))
            bit++;
        if (bit == ARRAY_COUNT(right_names)) {
            error_set(err, ERROR_INVALID, "there is no right \"%.40s\"", text);
            return error_hint(err, "Give read, write or admin, or several with commas between.");
        }
        *out |= 1U << bit;
        text += word.size;
    } while (*text++);
    return true;
}

json_t *grants_describe(json_t *grants)
{
    json_t *list = json_array(), *rights;
    const char *scope;
    json_object_foreach(grants, scope, rights)
        for (size_t i = 0; i < ARRAY_COUNT(right_names); i++)
            if (json_integer_value(rights) & (1 << i))
                json_array_append_new(
                    list, json_pack("{s:s, s:s}", "right", right_names[i], "on", scope));
    return list;
}

json_t *grants_namespaces(json_t *grants)
{
    json_t *namespaces = json_object(), *rights;
    const char *scope;
    json_object_foreach(grants, scope, rights) {
        char space[SCOPE_TEXT_BYTES];
        snprintf(space, sizeof space, "%.*s.*", (int)strcspn(scope, "."), scope);
        json_object_set_new(namespaces, space, json_true());
    }
    return namespaces;
}

static unsigned granted(const struct user *user, const char *scope)
{
    return (unsigned)json_integer_value(json_object_get(user->grants, scope));
}

bool user_is_administrator(const struct user *user)
{
    return granted(user, SCOPE_ALL) & RIGHT_ADMIN;
}

static bool user_allows(const struct user *user, unsigned rights, const struct subject *subject)
{
    unsigned held =
        granted(user, SCOPE_ALL) | granted(user, subject->space) | granted(user, subject->table);
    if (rights != RIGHT_SEE)
        return (held & RIGHT_ADMIN) || (held & rights) == rights;
    if (held || *subject->table)
        return held != 0;
    return *subject->space ? json_object_get(user->namespaces, subject->space) != NULL
                           : json_object_size(user->grants) > 0;
}

static bool refuse(const struct principal *principal, bool is_current, unsigned rights,
                   const struct subject *subject, struct error *err)
{
    if (!is_current) {
        if (principal->kind == PRINCIPAL_NOBODY)
            error_set(err, ERROR_FORBIDDEN, "this node needs credentials");
        else
            error_set(err, ERROR_FORBIDDEN, "user \"%s\" was dropped, or its login has ended",
                      principal->name);
        return false;
    }
    const char *scope = *subject->table   ? subject->table
                        : *subject->space ? subject->space
                                          : SCOPE_ALL;
    const char *right = rights & RIGHT_ADMIN                   ? "admin"
                        : rights == (RIGHT_READ | RIGHT_WRITE) ? "read,write"
                        : rights == RIGHT_WRITE                ? "write"
                                                               : "read";
    error_set(err, ERROR_FORBIDDEN, "user \"%s\" lacks the grant %s on %.300s", principal->name,
              right, *subject->space ? scope : "everything");
    return error_hint(err, "An administrator gives it with: tarn user grant %s %s '%.120s'",
                      principal->name, right, scope);
}

/* Spares an open node the rest. `name` begins with the namespace. */
static bool is_exempt(const struct auth *auth, const struct principal *principal, const char *name)
{
    return principal->kind == PRINCIPAL_NODE ||
           (!auth->is_required && (!name || *name != *NAMESPACE_OF_NODE));
}

/* `err` may be NULL. */
static bool decide(struct auth *auth, const struct principal *principal, unsigned rights,
                   const struct subject *subject, struct error *err)
{
    static const struct subject everything = {"", ""};
    if (strcmp(subject->space, NAMESPACE_OF_NODE ".*") == 0) {
        if (rights & (RIGHT_WRITE | RIGHT_ADMIN))
            return err && error_set(err, ERROR_FORBIDDEN,
                                    "only the node changes the namespace " NAMESPACE_OF_NODE);
        subject = &everything;
        rights = RIGHT_ADMIN;
    }
    if (!auth->is_required)
        return true;
    pthread_mutex_lock(&auth->lock);
    const struct user *user = auth_current_user(auth, principal);
    bool is_current = user != NULL, allows = user && user_allows(user, rights, subject);
    pthread_mutex_unlock(&auth->lock);
    return allows || (err && refuse(principal, is_current, rights, subject, err));
}

bool auth_check(struct auth *auth, const struct principal *principal, unsigned rights,
                const char *namespace_name, const char *table, struct error *err)
{
    if (is_exempt(auth, principal, namespace_name))
        return true;
    struct subject subject;
    subject_of(namespace_name, table, &subject);
    return decide(auth, principal, rights, &subject, err);
}

bool auth_check_topic(struct auth *auth, const struct principal *principal, unsigned rights,
                      const char *topic, struct error *err)
{
    if (is_exempt(auth, principal, topic))
        return true;
    struct subject subject;
    subject_of_topic(topic, &subject);
    return decide(auth, principal, rights, &subject, err);
}

bool auth_allows(struct auth *auth, const struct principal *principal, unsigned rights,
                 const char *namespace_name, const char *table)
{
    return auth_check(auth, principal, rights, namespace_name, table, NULL);
}

bool auth_allows_topic(struct auth *auth, const struct principal *principal, unsigned rights,
                       const char *topic)
{
    return auth_check_topic(auth, principal, rights, topic, NULL);
}
