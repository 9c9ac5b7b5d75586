/* Carries out the reruns that the flows' rows order: puts their notes back, rolls their tables
 * back, and then takes the orders out of the rows. No such flow runs meanwhile, so after a crash or
 * a failure all of it is simply done again. */
#include <stdlib.h>

#include "base/memory.h"
#include "flows/internal.h"
#include "iceberg/append.h"
#include "iceberg/restore.h"
#include "iceberg/travel.h"
#include "table/edit.h"
#include "table/tombstones.h"

enum { RETRY_MS = 2000 };

struct rewinding {
    struct flows *flows;
    json_t *orders; /* by owner: each flow's "rewind" */
    json_t *tables; /* [[topic id, snapshot id or -1 for no rows]] */
    void *next_order;
    size_t next_table;
    struct table_edit edit;
    struct table_request request;
    int64_t snapshot_id;
};

static void advance(struct rewinding *rewinding, const struct error *err);

/* ---- A table, off the loop ---- */

static bool remove_all_rows(struct edit_subject *subject, struct error *err)
{
    struct snapshot head;
    if (!metadata_current_snapshot(subject->before, &head))
        return true;
    json_t *summary = json_pack("{s:s}", SUMMARY_TRUNCATED, "true");
    struct append append = {.summary = summary, .now_ms = subject->now_ms, .removes_all = true};
    bool ok = append_commit(subject->metadata, subject->store, &append, &subject->written, err);
    json_decref(summary);
    return ok;
}

static bool reset_table(struct table_edit *edit, struct edit_subject *subject, struct error *err)
{
    int64_t id = CONTAINER_OF(edit, struct rewinding, edit)->snapshot_id;
    struct snapshot snapshot;
    if (id < 0)
        return remove_all_rows(subject, err);
    if (!travel_find_id(subject->before, id, &snapshot, err))
        return error_hint(err, "Rerun the job again, since another point.");
    return restore_main(subject->metadata, id, subject->now_ms, err);
}

/* ---- The stages ---- */

static void on_fenced(void *rewinding, const struct error *err)
{
    advance(rewinding, err);
}

static void reset_notes(struct rewinding *rewinding)
{
    const char *owner = json_object_iter_key(rewinding->next_order);
    json_t *saved = json_object_get(json_object_iter_value(rewinding->next_order), "notes");
    json_t *notes = saved ? json_copy(saved) : json_object();
    if (saved)
        json_object_set_new(notes, NOTE_REWOUND, json_string("true"));
    rewinding->next_order = json_object_iter_next(rewinding->orders, rewinding->next_order);
    fence_start(rewinding->flows, owner, notes, on_fenced, rewinding);
    json_decref(notes);
}

static void on_edited(struct table_request *request)
{
    struct rewinding *rewinding = CONTAINER_OF(request, struct rewinding, request);
    free(rewinding->edit.metadata_location);
    buffer_free(&rewinding->edit.metadata);
    advance(rewinding, request->error.code ? &request->error : NULL);
}

static void edit_table(struct rewinding *rewinding)
{
    struct tables *tables = rewinding->flows->services->tables;
    const json_t *table = json_array_get(rewinding->tables, rewinding->next_table++);
    rewinding->snapshot_id = json_integer_value(json_array_get(table, 1));
    rewinding->request = (struct table_request){.done = on_edited};
    rewinding->edit =
        (struct table_edit){.topic_id = (uint64_t)json_integer_value(json_array_get(table, 0)),
                            .kind = EDIT_AFTER_RECORDS,
                            .apply = reset_table};
    tables_adopt(tables, rewinding->edit.topic_id);
    tables_edit(tables, (struct table_edit *[]){&rewinding->edit}, 1, &rewinding->request);
}

/* From here on the flow's results lack nothing that was done to its tables. */
static void begin_afresh(struct flow *flow)
{
    graph_accept_source(flow);
    const char *topic;
    json_t *target;
    json_object_foreach(flow_get(flow, "targets"), topic, target) {
        json_set_integer(target, "restatements", graph_restatements(flow->flows, topic));
        json_object_set_new(target, "had_rows", json_false());
    }
}

static void conclude(struct flow *flow, const json_t *order, const struct error *err)
{
    if (err) {
        job_fail(&flow->job, "rerun", err);
        return;
    }
    if (!json_object_get(order, "notes"))
        begin_afresh(flow);
    json_object_del(flow->row, "rewind");
    job_restart(&flow->job);
}

static void finish(struct rewinding *rewinding, const struct error *err)
{
    struct flows *flows = rewinding->flows;
    const char *owner;
    const json_t *order;
    json_object_foreach(rewinding->orders, owner, order) {
        struct flow *flow = flows_find_owner(flows, owner);
        if (flow && flow_get(flow, "rewind") == order && !scheduler_is_stopping(flows->scheduler))
            conclude(flow, order, err);
    }
    flows->is_rewinding = false;
    flows->rewind_error = err ? *err : (struct error){0};
    flows->rewind_due_ms = err ? scheduler_steady_ms(flows->scheduler) + RETRY_MS : 0;
    json_decref(rewinding->orders);
    json_decref(rewinding->tables);
    free(rewinding);
}

static void advance(struct rewinding *rewinding, const struct error *err)
{
    bool has_tables = rewinding->next_table < json_array_size(rewinding->tables);
    if (err || scheduler_is_stopping(rewinding->flows->scheduler) ||
        (!rewinding->next_order && !has_tables))
        finish(rewinding, err);
    else if (rewinding->next_order)
        reset_notes(rewinding);
    else
        edit_table(rewinding);
}

static void add_flow(struct rewinding *rewinding, const struct flow *flow, json_t *seen)
{
    json_t *order = flow_get(flow, "rewind");
    json_object_set(rewinding->orders, flow->job.key, order);
    const char *topic;
    json_t *target;
    json_object_foreach(flow_get(flow, "targets"), topic, target) {
        if (!json_object_get(seen, topic))
            json_array_append_new(rewinding->tables,
                                  json_pack("[OI]", json_object_get(target, "id"),
                                            (json_int_t)json_integer_at(order, "snapshot", -1)));
        json_object_set(seen, topic, target);
    }
}

static bool is_ordered(const struct flows *flows)
{
    for (size_t i = 0; i < flows->count; i++)
        if (flow_get(flows->all[i], "rewind"))
            return true;
    return false;
}

void rewind_tick(struct flows *flows)
{
    if (flows->is_rewinding || !is_ordered(flows) ||
        scheduler_steady_ms(flows->scheduler) < flows->rewind_due_ms)
        return;
    for (size_t i = 0; i < flows->count; i++)
        if (flow_get(flows->all[i], "rewind") && !job_restart_is_stored(&flows->all[i]->job))
            return;
    struct rewinding *rewinding = mem_alloc(sizeof *rewinding);
    *rewinding =
        (struct rewinding){.flows = flows, .orders = json_object(), .tables = json_array()};
    json_t *seen = json_object();
    for (size_t i = 0; i < flows->count; i++)
        if (flow_get(flows->all[i], "rewind"))
            add_flow(rewinding, flows->all[i], seen);
    json_decref(seen);
    rewinding->next_order = json_object_iter(rewinding->orders);
    flows->is_rewinding = true;
    advance(rewinding, NULL);
}
