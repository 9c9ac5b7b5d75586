#include "jobs/upkeep/tidying.h"

#include <inttypes.h>
#include <stdlib.h>

#include "jobs/outside.h"

bool tidying_send(const struct upkeep *upkeep, const char *name, json_t *order,
                  const struct object_list *written, struct error *err)
{
    json_t *body = json_pack("{s:I, s:s}", "topic-id", (json_int_t)upkeep->topic_id, "table-uuid",
                             metadata_uuid(upkeep->metadata));
    if (name)
        json_object_set_new(body, name, order);
    char *path = client_table_path(upkeep->topic, "/tidyings");
    bool ok = client_call(upkeep->site->client, "POST", path, body, NULL, err);
    struct error ignored; /* What stays is an orphan. */
    if (!ok && written && !outside_may_be_applied(err))
        (void)object_list_delete(written, upkeep->site->store, &ignored);
    free(path);
    json_decref(body);
    return ok;
}

void tidying_report(struct upkeep_report *report, const char *name, int64_t count, const char *noun,
                    const char *rest)
{
    if (count == 0)
        return;
    buffer_printf(&report->summary, "%s%" PRId64 " %s%s%s", report->summary.size ? "; " : "", count,
                  noun, count == 1 ? "" : "s", rest);
    if (!report->details)
        report->details = json_object();
    json_object_set_new(report->details, name, json_integer(count));
}

void tidying_again(struct upkeep_report *report, int64_t at_ms)
{
    if (at_ms < (report->again_ms ? report->again_ms : INT64_MAX))
        report->again_ms = at_ms;
}
