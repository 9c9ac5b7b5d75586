/* Which flow feeds which, and what follows from that. */
#include <stdio.h>

#include "catalog/keying.h"
#include "catalog/names.h"
#include "catalog/uses.h"
#include "flows/internal.h"
#include "sql/shortcut/basis.h"
#include "table/edit.h"

/* Whoever writes a table also causes its companions' records. */
static bool is_written(const char *input, const json_t *targets)
{
    char table[NAME_BYTES];
    snprintf(table, sizeof table, "%.*s", (int)names_stem_size(input), input);
    return json_object_get(targets, table) != NULL;
}

static bool feeds(const json_t *targets, const json_t *inputs)
{
    for (size_t i = 0; i < json_array_size(inputs); i++)
        if (is_written(json_string_value(json_array_get(inputs, i)), targets))
            return true;
    return false;
}

static void add_use(json_t *uses, const struct flow *flow, const char *name, const char *verb)
{
    json_array_append_new(uses, json_pack("[sss]", name, flow->job.name, verb));
}

void graph_link(struct flows *flows)
{
    json_t *uses = json_array();
    flows->link_count++;
    for (size_t i = 0; i < flows->count; i++) {
        struct flow *flow = flows->all[i];
        const json_t *inputs = flow_get(flow, "inputs");
        flow->feeders = 0;
        for (size_t other = 0; other < flows->count; other++)
            if (feeds(flow_get(flows->all[other], "targets"), inputs))
                flow->feeders |= flow_bit(other);
        for (size_t at = 0; at < json_array_size(inputs); at++)
            add_use(uses, flow, json_string_value(json_array_get(inputs, at)),
                    at == 0 && flow_get(flow, "source") ? USE_FOLLOWS : "reads");
        const char *topic;
        const json_t *target;
        json_object_foreach(flow->lends_targets ? NULL : flow_get(flow, "targets"), topic, target)
            add_use(uses, flow, topic, "writes");
    }
    catalog_set_uses(flows->services->catalog, uses);
    json_decref(uses);
}

size_t graph_place(const struct flow *flow)
{
    size_t place = 0;
    while (flow->flows->all[place] != flow)
        place++;
    return place;
}

flow_set graph_writers(const struct flows *flows, json_t *tables)
{
    flow_set writers = 0;
    const char *topic;
    const json_t *value;
    json_object_foreach(tables, topic, value)
        for (size_t i = 0; i < flows->count; i++)
            if (json_object_get(flow_get(flows->all[i], "targets"), topic))
                writers |= flow_bit(i);
    return writers;
}

void graph_leave_targets(const struct flow *flow, const json_t *kept)
{
    const char *topic;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), topic, target) {
        for (size_t i = 0; !json_object_get(kept, topic) && i < flow->flows->count; i++) {
            struct flow *other = flow->flows->all[i];
            json_t *shared = json_object_get(flow_get(other, "targets"), topic);
            if (other == flow || !shared)
                continue;
            json_object_set_new(shared, "had_rows", json_true());
            json_array_clear(other->checkpoints);
            json_array_clear(other->recent);
            job_store(&other->job);
        }
    }
}

/* Goes through no flow of `barred`. */
static flow_set reach(const struct flows *flows, flow_set from, flow_set barred)
{
    for (flow_set before = 0; before != from;) {
        before = from;
        for (size_t i = 0; i < flows->count; i++)
            if (flows->all[i]->feeders & from)
                from |= flow_bit(i) & ~barred;
    }
    return from;
}

flow_set graph_downstream(const struct flows *flows, flow_set from)
{
    return reach(flows, from, 0);
}

bool graph_check_cycle(const struct flows *flows, const char *name, const json_t *inputs,
                       json_t *targets, struct error *err)
{
    if (feeds(targets, inputs)) {
        error_set(err, ERROR_INVALID, "the job \"%s\" would read what it writes", name);
        return error_hint(err, "Write to another table.");
    }
    const struct flow *former = flows_find(flows, name);
    flow_set barred = former ? flow_bit(graph_place(former)) : 0;
    flow_set fed = 0;
    for (size_t i = 0; i < flows->count; i++)
        if (feeds(targets, flow_get(flows->all[i], "inputs")))
            fed |= flow_bit(i) & ~barred;
    fed = reach(flows, fed, barred);
    for (size_t i = 0; i < flows->count; i++) {
        if ((fed & flow_bit(i)) && feeds(flow_get(flows->all[i], "targets"), inputs)) {
            error_set(err, ERROR_INVALID,
                      "the job \"%s\" would read its own rows again, in a cycle through \"%s\"",
                      name, flows->all[i]->job.name);
            return error_hint(err, "Write to another table. `tarn jobs show %s` has that job's.",
                              flows->all[i]->job.name);
        }
    }
    return true;
}

int64_t graph_restatements(const struct flows *flows, const char *topic)
{
    const struct topic *found =
        topic ? catalog_find(flows->services->catalog, bytes_of(topic)) : NULL;
    int64_t count = found ? edit_count_restatements(found) : 0;
    topic_release(found);
    return count;
}

void graph_accept_source(struct flow *flow)
{
    int64_t count = graph_restatements(flow->flows, json_string_value(flow_get(flow, "source")));
    if (count == json_integer_value(flow_get(flow, "restatements")))
        return;
    json_set_integer(flow->row, "restatements", count);
    job_store(&flow->job);
}

static bool has_gained_key(const struct flow *flow, const struct topic *source)
{
    json_t *position =
        settings_is_keyed(&source->settings) ? position_note(flow, NOTE_POSITION) : NULL;
    bool has = json_is_false(json_object_get(position, POSITION_IS_KEYED));
    json_decref(position);
    return has;
}

static bool has_lost_column(const struct flow *flow)
{
    bool is_view = json_object_get(flow_get(flow, "definition"), "materialized");
    json_t *note = is_view ? position_note(flow, NOTE_OPERATOR) : NULL;
    bool has = json_is_true(json_object_get(note, NOTE_IS_STALE));
    json_decref(note);
    return has;
}

const char *graph_restated_table(const struct flow *flow)
{
    /* A check has no results that could go stale, and a table is restated to mend it. */
    const char *name = flow_is_check(flow) ? NULL : json_string_value(flow_get(flow, "source"));
    const struct topic *source =
        name ? catalog_find(flow->flows->services->catalog, bytes_of(name)) : NULL;
    bool is_restated =
        source && !settings_has_changelog(&source->settings) &&
        edit_count_restatements(source) != json_integer_value(flow_get(flow, "restatements"));
    is_restated |= source && (has_gained_key(flow, source) || has_lost_column(flow));
    topic_release(source);
    if (is_restated)
        return name;
    const json_t *target;
    json_object_foreach(flow_get(flow, "targets"), name, target)
        if (json_object_get(target, "is_own") &&
            graph_restatements(flow->flows, name) != json_integer_at(target, "restatements", 0))
            return name;
    return NULL;
}

const struct flow *graph_restated_upstream(const struct flow *flow)
{
    const struct flows *flows = flow->flows;
    flow_set own = flow_bit(graph_place(flow));
    const struct flow *first = NULL;
    for (size_t i = 0; i < flows->count; i++) {
        flow_set fed = graph_downstream(flows, flow_bit(i));
        if ((fed & own) && graph_restated_table(flows->all[i]) &&
            (!first || (fed & flow_bit(graph_place(first)))))
            first = flows->all[i];
    }
    return first;
}

static bool reads_any_of(const struct flow *flow, const struct topic *source)
{
    const json_t *inputs = flow_get(flow, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = json_string_value(json_array_get(inputs, i));
        const struct topic *input = catalog_find(flow->flows->services->catalog, bytes_of(name));
        bool is_it = input && (input->id == source->id || input->source_id == source->id);
        topic_release(input);
        if (is_it)
            return true;
    }
    return false;
}

json_t *flows_list_downstream(struct scheduler *scheduler, const struct topic *source)
{
    const struct flows *flows = scheduler_state(scheduler, &flow_kind);
    flow_set readers = 0;
    for (size_t i = 0; i < flows->count; i++)
        readers |= reads_any_of(flows->all[i], source) ? flow_bit(i) : 0;
    readers = graph_downstream(flows, readers);
    json_t *list = json_array();
    for (size_t i = 0; i < flows->count; i++) {
        if (!(readers & flow_bit(i)))
            continue;
        json_t *tables = json_array();
        const char *name;
        json_t *target;
        json_object_foreach(flow_get(flows->all[i], "targets"), name, target)
            json_array_append_new(tables, json_string(name));
        json_array_append_new(
            list, json_pack("{s:s, s:o}", "job", flows->all[i]->job.name, "tables", tables));
    }
    return list;
}
