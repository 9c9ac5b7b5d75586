#include "http/warning.h"

#include "catalog/retention.h"

void warning_add(json_t *answer, struct catalog *catalog, const struct topic *topic)
{
    struct error err;
    if (!json_is_object(json_object_get(answer, "warning")) &&
        !retention_check_compacts(catalog, topic, &err))
        json_object_set_new(answer, "warning",
                            json_pack("{s:s,s:s}", "message", err.message, "hint", err.hint));
}
