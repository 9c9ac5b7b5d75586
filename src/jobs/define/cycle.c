#include "jobs/define/cycle.h"

#include "catalog/names.h"

/* A table and its companions count as one. */
static bool is_among(const char *name, const json_t *names)
{
    struct name_key wanted_key;
    struct name_key key;
    struct bytes wanted = names_stem_key(name, &wanted_key);
    for (size_t i = 0; i < json_array_size(names); i++)
        if (bytes_equal(wanted, names_stem_key(json_string_value(json_array_get(names, i)), &key)))
            return true;
    return false;
}

static const json_t *list_of(const json_t *job, const char *member)
{
    return json_object_get(json_object_get(job, "details"), member);
}

/* Takes each job that it has passed out of `jobs`. A job's inputs have the views within views. */
static bool check_readers(json_t *jobs, const char *name, const struct resolver *tables,
                          struct error *err)
{
    size_t at = 0;
    while (at < json_array_size(jobs)) {
        if (!is_among(name, list_of(json_array_get(jobs, at), "inputs"))) {
            at++;
            continue;
        }
        json_t *job = json_incref(json_array_get(jobs, at));
        const json_t *outputs = list_of(job, "outputs");
        json_array_remove(jobs, at);
        at = 0;
        bool ok = true;
        for (size_t i = 0; ok && i < tables->source_count; i++) {
            const char *table = table_name_format(tables->sources[i].name, tables->arena);
            ok = !is_among(table, outputs) ||
                 error_set(err, ERROR_INVALID,
                           "the view would read its own rows again, in a cycle through \"%s\"",
                           table);
        }
        for (size_t i = 0; ok && i < json_array_size(outputs); i++)
            ok = check_readers(jobs, json_string_value(json_array_get(outputs, i)), tables, err);
        json_decref(job);
        TRY(ok);
    }
    return true;
}

bool cycle_check(struct client *client, const char *name, const struct resolver *tables,
                 struct error *err)
{
    json_t *answer = NULL;
    TRY(client_call(client, "GET", "/api/v1/jobs", NULL, &answer, err));
    bool ok = check_readers(json_object_get(answer, "jobs"), name, tables, err) ||
              error_hint(err, "A job computes that table from this view. Give the new query "
                              "another name.");
    json_decref(answer);
    return ok;
}
