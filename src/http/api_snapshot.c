/* GET tables/T/snapshot: the current rows, and where the changelog goes on from them. */
#include <stdlib.h>

#include "http/handlers.h"
#include "http/relay.h"
#include "http/table_call.h"

void api_read_snapshot(struct http_request *request)
{
    static const struct relay_form form = {"snapshot", HTTP_JSON_LINES, "\n{", false};
    const struct topic *topic = request_find_table(request);
    struct error err;
    if (!topic)
        return;
    if (!topic_check_changelog(topic, &err)) {
        http_fail(request, &err);
        return;
    }
    json_t *order = json_pack("{s:s, s:s, s:s}", "topic", topic->name, "namespace",
                              topic->namespace_name, "table", topic->table_name);
    char *input = json_dumps(order, JSON_COMPACT);
    relay_start(request, &form, bytes_of(input));
    free(input);
    json_decref(order);
}
