/* link.h: a flow's calls to its node, as flows/work.h specifies them. Calls block. */
#pragma once

#include "client/client.h"
#include "iceberg/json.h"
#include "jobs/job.h"

/* Each of these takes `body`, which may be NULL, and gives what client_call does. */

/* POST /api/v1/flows/NAME/`route`. */
bool link_post(const struct job_site *site, const char *name, const char *route, json_t *body,
               json_t **out, struct error *err);
/* /api/v1/tables/TOPIC and then `suffix`: a GET, or with a body a POST. */
bool link_call_table(const struct job_site *site, const char *topic, const char *suffix,
                     json_t *body, json_t **out, struct error *err);

/* Appends /api/v1/flows/NAME/. */
void link_format_path(const char *name, struct buffer *out);
/* The table, from `live` or else from `lake`. */
bool link_load(const struct job_site *site, const char *topic, bool is_live, struct metadata **out,
               struct error *err);

static inline int64_t link_now_ms(void)
{
    return io_system()->steady_ms(io_system());
}
