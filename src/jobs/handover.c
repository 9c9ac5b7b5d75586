#include "jobs/handover.h"

#include <stdlib.h>

/* What this leaves behind goes with the table's other orphans. */
static void discard(struct store *store, const char *uri)
{
    struct error ignored;
    (void)store_delete(store, uri, &ignored);
}

static bool is_refusal(enum error_code code)
{
    return code == ERROR_CONFLICT || code == ERROR_INVALID || code == ERROR_LIMIT ||
           code == ERROR_FULL || code == ERROR_UNSUPPORTED || code == ERROR_FORBIDDEN;
}

static bool send_rewrite(struct client *client, struct store *store, const char *topic,
                         const char *uri, struct error *err)
{
    char *path = client_table_path(topic, "/rewrites");
    json_t *body = json_pack("{s:s}", "uri", uri);
    json_t *answer = NULL;
    bool ok = client_call(client, "POST", path, body, &answer, err);
    size_t i;
    json_t *unused;
    json_array_foreach(json_object_get(answer, "unused"), i, unused)
        if (json_is_string(unused))
            discard(store, json_string_value(unused));
    json_decref(answer);
    json_decref(body);
    free(path);
    return ok;
}

bool handover_rewrite(struct client *client, struct store *store, const char *topic,
                      const struct rewrite *rewrite, struct error *err)
{
    char *uri = NULL;
    bool ok =
        rewrite_store(rewrite, store, &uri, err) && send_rewrite(client, store, topic, uri, err);
    if (!ok && (!uri || is_refusal(err->code)))
        for (size_t i = 0; i < rewrite->output_count; i++)
            discard(store, rewrite->outputs[i].file.path);
    if (uri)
        discard(store, uri);
    free(uri);
    return ok;
}
