/* Tables in an Iceberg REST catalog. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "outside/rest_call.h"

static bool call_table(struct outside *outside, const char *method, struct outside_name name,
                       const json_t *body, struct outside_table *out, struct error *err)
{
    json_t *answer = NULL;
    TRY(rest_call(outside, method, name, "tables", body, &answer, err));
    const char *location = NULL;
    json_t *metadata = NULL;
    bool ok = json_unpack(answer, "{s:s, s:o}", "metadata-location", &location, "metadata",
                          &metadata) == 0 &&
              json_is_object(metadata);
    if (ok) {
        json_t *properties = json_object_get(metadata, "properties");
        *out = (struct outside_table){mem_strdup(location), json_incref(metadata),
                                      json_is_object(properties) ? json_incref(properties)
                                                                 : json_object()};
    }
    json_decref(answer);
    return ok || error_set(err, ERROR_PROTOCOL, "%s answered without the table's metadata",
                           outside->target.uri);
}

static bool get(struct outside *outside, struct outside_name name, struct outside_table *out,
                struct error *err)
{
    return call_table(outside, "GET", name, NULL, out, err);
}

bool outside_update(struct outside *outside, struct outside_name name, const json_t *commit,
                    struct outside_table *out, struct error *err)
{
    assert(outside->kind == &rest_kind);
    return call_table(outside, "POST", name, commit, out, err);
}

static bool remove_table(struct outside *outside, struct outside_name name, const char *expected,
                         struct error *err)
{
    (void)expected;
    return rest_call(outside, "DELETE", name, "tables", NULL, NULL, err);
}

/* Looks first: a principal may have the use of a namespace, and no right to make one. */
static bool make_namespace(struct outside *outside, const char *space, struct error *err)
{
    if (rest_call(outside, "GET", (struct outside_name){space, NULL}, NULL, NULL, NULL, err) ||
        err->code == ERROR_FORBIDDEN)
        return true;
    TRY(err->code == ERROR_NOT_FOUND);
    json_t *levels = json_array();
    json_t *body = json_pack("{s:o, s:{}}", "namespace", levels, "properties");
    bool ok = true;
    for (const char *level = space, *end; level; level = *end ? end + 1 : NULL) {
        end = strchrnul(level, OUTSIDE_LEVEL_SEPARATOR);
        json_array_append_new(levels, json_stringn(level, (size_t)(end - level)));
        /* Only the last level matters: a parent may exist, or be needless. */
        ok = rest_call(outside, "POST", (struct outside_name){0}, NULL, body, NULL, err) ||
             err->code == ERROR_EXISTS || err->code == ERROR_CONFLICT;
    }
    json_decref(body);
    return ok;
}

static bool register_table(struct outside *outside, struct outside_name name, const char *file,
                           bool overwrites, struct error *err)
{
    json_t *body = json_pack("{s:s, s:s, s:o*}", "name", name.table, "metadata-location", file,
                             "overwrite", overwrites ? json_true() : NULL);
    bool ok = rest_call(outside, "POST", (struct outside_name){name.space, NULL}, "register", body,
                        NULL, err);
    json_decref(body);
    if (!ok && err->code == ERROR_EXISTS)
        err->code = ERROR_CONFLICT;
    if (!ok && !*err->hint)
        error_format_hint(err, "The catalog must allow registering a table, and reach its files.");
    return ok;
}

/* For a catalog that cannot overwrite a table. If it then refuses the new file, it gets the old one
 * back. */
static bool replace_table(struct outside *outside, struct outside_name name,
                          const struct outside_pointer *pointer, struct error *err)
{
    struct error ignored; /* The next step finds the table missing. */
    TRY(outside_remove(outside, name, pointer->expected, err));
    if (register_table(outside, name, pointer->file, false, err))
        return true;
    if (err->code != ERROR_CONFLICT)
        (void)register_table(outside, name, pointer->expected, false, &ignored);
    return false;
}

static bool point(struct outside *outside, struct outside_name name,
                  const struct outside_pointer *pointer, struct error *err)
{
    if (!pointer->expected)
        return make_namespace(outside, name.space, err) &&
               register_table(outside, name, pointer->file, false, err);
    if (register_table(outside, name, pointer->file, true, err))
        return true;
    /* A refusal of the file, or of registering, must not cost the table. */
    TRY(err->code == ERROR_CONFLICT ||
        (err->code == ERROR_INVALID && strcasestr(err->message, "overwrit")));
    return replace_table(outside, name, pointer, err);
}

const struct outside_kind rest_kind = {get, point, remove_table};
