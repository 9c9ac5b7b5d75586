#include "catalog/owned.h"

#include "catalog/kept.h"

/* A field that is retyped, as the job does when its query's type widens, may get a new id. */
static bool keeps_fields(const struct field *parent, const struct field *after)
{
    for (size_t i = 0; i < parent->child_count; i++) {
        const struct field *field = parent->children[i];
        const struct field *kept = field_find_child(after, bytes_of(field->name));
        TRY(kept && (kept->id == field->id || !type_equal(kept->type, field->type)) &&
            keeps_fields(field, kept));
    }
    return true;
}

static bool keeps_merging(const json_t *before, const json_t *after)
{
    static const char *const names[] = {"tarn.key", "tarn.merge", "tarn.sequence"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        const json_t *was = json_object_get(before, names[i]);
        const json_t *is = json_object_get(after, names[i]);
        TRY(was == is || json_equal(was, is));
    }
    return true;
}

bool owned_check_change(const struct topic *topic, const struct schema *before,
                        const struct schema *after, const json_t *explicit, struct error *err)
{
    explicit = explicit ? explicit : topic->explicit_settings;
    const char *job = json_string_value(json_object_get(explicit, SETTING_FLOW));
    if (!job || !*job ||
        (keeps_fields(&before->root, &after->root) &&
         keeps_merging(topic->explicit_settings, explicit)))
        return true;
    error_set(err, ERROR_FORBIDDEN,
              "the view \"%s\" decides the columns of \"%s\", and how its rows merge", job,
              topic->name);
    return error_hint(err, "Change its query with `tarn view --replace`; or drop the job, and "
                           "unset " SETTING_FLOW ".");
}
