#include "auth/reserved.h"

static const char *const reserved[] = {"tarn.publish", "tarn.publish-as", "tarn.cdc", "tarn.mirror",
                                       "write.metadata.path"};

/* The parser has bounded the depth. */
static const char *find(const json_t *json)
{
    const char *found = NULL, *name;
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++) {
        const json_t *value = json_object_get(json, reserved[i]);
        if (value && !json_is_null(value))
            return reserved[i];
    }
    for (size_t i = 0; !found && i < json_array_size(json); i++)
        found = find(json_array_get(json, i));
    json_t *member;
    json_object_foreach((json_t *)json, name, member)
        found = found ? found : find(member);
    return found;
}

bool auth_check_settings(struct auth *auth, const struct principal *principal, const json_t *json,
                         struct error *err)
{
    const char *name = find(json);
    return !name || auth_check(auth, principal, RIGHT_ADMIN, NULL, NULL, err) ||
           error_wrap(err, "%s reaches beyond the table", name);
}
