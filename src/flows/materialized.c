/* What a query must know of a table's materialized views, to answer from one. */
#include "catalog/jobs.h"
#include "catalog/keying.h"
#include "catalog/names.h"
#include "flows/definition.h"
#include "flows/internal.h"
#include "sql/shortcut/basis.h"
#include "stream/notes.h"

static bool reads(const struct flow *flow, const struct topic *source)
{
    const json_t *inputs = flow_get(flow, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (strcmp(json_string_value(json_array_get(inputs, i)), source->name) == 0)
            return true;
    return false;
}

static bool has_ttl(struct catalog *catalog, const struct topic *topic)
{
    json_t *defaults = catalog_policy_defaults(catalog, topic);
    struct settings settings;
    struct error ignored;
    bool is_read = settings_read(topic->explicit_settings, defaults, &settings, &ignored);
    json_decref(defaults);
    return !is_read || settings.ttl_ms > 0;
}

static bool has_dead_letters(const struct flow *flow, const struct topic *table)
{
    const struct topic *letters =
        catalog_find_companion(flow->flows->services->catalog, table->id, COMPANION_DEAD_LETTERS);
    topic_release(letters);
    return letters != NULL;
}

static const char *find_obstacle(const struct flow *flow, const struct topic *source,
                                 const struct topic *table, bool has_position)
{
    struct catalog *catalog = flow->flows->services->catalog;
    if (!flow_get(flow, "source"))
        return "it is kept by refresh";
    if (!has_position)
        return "it has yet to take in the table's rows";
    if (graph_restated_table(flow))
        return "rows or columns have changed behind its back, so it needs a rerun";
    if (has_ttl(catalog, table) ||
        (!settings_is_keyed(&source->settings) && has_ttl(catalog, source)))
        return "tarn.ttl removes rows from just one of the two";
    return has_dead_letters(flow, table) ? "some of its rows became dead letters" : NULL;
}

static json_t *read_basis(const struct flow *flow)
{
    const struct map *notes = stream_notes(flow->flows->services->stream, bytes_of(flow->job.key));
    const struct buffer *text = notes ? map_get(notes, bytes_of(NOTE_OPERATOR)) : NULL;
    json_t *note = text ? json_loadb((const char *)text->data, text->size, 0, NULL) : NULL;
    json_t *basis = json_integer(json_integer_at(note, NOTE_BASIS, BASIS_NONE));
    json_decref(note);
    return basis;
}

/* A table has the records behind an open transaction too, so these are not the stable offsets. */
static json_t *list_ends(struct stream *stream, const struct topic *source)
{
    json_t *ends = json_array();
    struct stream_bounds bounds;
    for (int32_t i = 0; stream_bounds(stream, source->id, i, &bounds); i++)
        json_array_append_new(ends, json_integer(bounds.high_watermark));
    return ends;
}

static json_t *describe(const struct flow *flow, const struct topic *source,
                        const struct topic *table)
{
    json_t *offsets = position_offsets(flow);
    const char *obstacle = find_obstacle(flow, source, table, offsets != NULL);
    return json_pack("{ss ss ss ss? ss* so? so so s[II] sb}", "name", table->name, "namespace",
                     table->namespace_name, "table", table->table_name, "sql",
                     json_text_at(flow_get(flow, "plan"), "sql"), "obstacle", obstacle, "offsets",
                     offsets, "ends", list_ends(flow->flows->services->stream, source), NOTE_BASIS,
                     read_basis(flow), "generation", (json_int_t)table->id,
                     (json_int_t)graph_restatements(flow->flows, table->name), "is_running",
                     !flow->job.is_paused && !flow->job.is_failing);
}

json_t *flows_list_materialized(struct scheduler *scheduler, const struct topic *source)
{
    const struct flows *flows = scheduler_state(scheduler, &flow_kind);
    json_t *views = json_array();
    for (size_t i = 0; i < flows->count; i++) {
        const struct flow *flow = flows->all[i];
        if (!json_object_get(flow_get(flow, "definition"), "materialized") || !reads(flow, source))
            continue;
        const struct topic *table =
            catalog_find(flows->services->catalog, bytes_of(flow->job.name));
        if (table)
            json_array_append_new(views, describe(flow, source, table));
        topic_release(table);
    }
    return views;
}
