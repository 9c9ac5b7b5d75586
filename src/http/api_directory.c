/* GET directory: the names of all that a user may see, from memory alone. */
#include "catalog/keying.h"
#include "catalog/views.h"
#include "http/console.h"
#include "http/permit.h"
#include "iceberg/json.h"

static const char *kind_of(const struct topic *topic)
{
    if (topic_is_companion(topic, COMPANION_DEAD_LETTERS))
        return "dead_letters";
    if (topic_is_companion(topic, COMPANION_CHANGELOG))
        return "changelog";
    if (!topic->settings.has_table)
        return "stream";
    return settings_is_keyed(&topic->settings) ? "keyed" : "append";
}

static void add_entry(struct http_request *request, json_t *entries, const char *name,
                      const char *kind)
{
    if (request_may_topic(request, RIGHT_SEE, name))
        json_array_append_new(entries, json_pack("{s:s, s:s}", "name", name, "kind", kind));
}

void api_read_directory(struct http_request *request)
{
    json_t *entries = json_array();
    struct topic_list topics = catalog_list(request->services->catalog, NULL);
    for (size_t i = 0; i < topics.count; i++)
        add_entry(request, entries, topics.topics[i]->name, kind_of(topics.topics[i]));
    topic_list_free(&topics);
    json_t *views = catalog_list_views(request->services->catalog);
    for (size_t i = 0; i < json_array_size(views); i++)
        add_entry(request, entries, json_text_at(json_array_get(views, i), "name"), "view");
    json_decref(views);
    http_reply_json(request, 200, json_pack("{s:o}", "entries", entries));
}
