#include "jobs/flow/link.h"

#include <stdlib.h>

#include "catalog/names.h"

void link_format_path(const char *name, struct buffer *out)
{
    buffer_text(out, "/api/v1/flows/");
    client_escape(out, name);
    buffer_byte(out, '/');
}

bool link_post(const struct job_site *site, const char *name, const char *route, json_t *body,
               json_t **out, struct error *err)
{
    struct buffer path = {0};
    link_format_path(name, &path);
    buffer_text(&path, route);
    bool ok = client_call(site->client, "POST", buffer_string(&path), body, out, err);
    buffer_free(&path);
    json_decref(body);
    return ok;
}

bool link_call_table(const struct job_site *site, const char *topic, const char *suffix,
                     json_t *body, json_t **out, struct error *err)
{
    char *path = client_table_path(topic, suffix);
    bool ok = client_call(site->client, body ? "POST" : "GET", path, body, out, err);
    free(path);
    json_decref(body);
    return ok;
}

bool link_load(const struct job_site *site, const char *topic, bool is_live, struct metadata **out,
               struct error *err)
{
    const struct sql_catalog *catalog = site->catalog;
    struct flat_name flat;
    names_split(topic, &flat);
    struct table_name name = {flat.namespace_name, flat.table};
    return (is_live ? catalog->load : catalog->load_committed)(catalog->context, name, out, err);
}
