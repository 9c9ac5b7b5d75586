/* Finds the tables that have come, gone or changed, by the servers' catalogues.
 *
 * A catalogue is ahead of the log. So a list is believed only when the log has reached a mark taken
 * after it, and not of a table whose definition the log has changed meanwhile. */
#include <stdlib.h>
#include <sys/param.h>

#include "jobs/cdc/engine.h"
#include "jobs/cdc/verify/verify.h"

enum {
    SURVEY_MS = 1000,
    SURVEY_SOON_MS = 50,
    /* Large catalogues are read less often, so that reading takes at most this part of the time. */
    SURVEY_TIME_SHARE = 20,
    SURVEY_MS_MAX = 60000,
    /* A survey holds up the logs, so it adopts no more tables than this. */
    ADOPTIONS_MAX = 100,
    REFUSAL_SURVEYS = 5, /* for which the node is not asked again for a table that it has refused */
};

/* One survey, as it is believed. */
struct belief {
    struct cdc_run *run;
    struct map listed; /* the shards that it has found */
    struct map reset;  /* by topic: the targets that it has emptied */
    size_t adopted_count;
    bool has_passed_over; /* a table that the log has changed */
};

void cdc_survey_soon(struct cdc_run *run)
{
    run->next_survey_ms =
        MIN(run->next_survey_ms, cdc_steady_ms() + MAX(SURVEY_SOON_MS, run->survey_cost_ms));
}

bool cdc_survey_begin(struct cdc_run *run, struct error *err)
{
    int64_t started_ms = cdc_steady_ms();
    run->surveying_us = INT64_MAX;
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        run->surveying_us = MIN(run->surveying_us, cdc_heard_us(at));
        if (!at->driver->list(at->source, &at->listed, err) ||
            !at->driver->mark(at->source, &at->survey_mark, err))
            return cdc_server_failed(at, err);
    }
    for (size_t i = 0; i < run->shards.count; i++)
        cdc_shard_at(run, i)->has_changed = false;
    run->begun_surveys++;
    run->survey_cost_ms = cdc_steady_ms() - started_ms;
    run->next_survey_ms =
        started_ms + MIN(MAX(SURVEY_MS, run->survey_cost_ms * SURVEY_TIME_SHARE), SURVEY_MS_MAX);
    return true;
}

bool cdc_survey_is_ripe(const struct cdc_run *run)
{
    for (const struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++)
        TRY(cdc_position_compare(at->bookmark.position, at->survey_mark) >= 0);
    return cdc_is_surveying(run);
}

static void carry_out_orders(struct cdc_run *run)
{
    int64_t order = json_integer_at(run->order, "order", 0);
    const json_t *reloads = json_object_get(run->order, "reloads");
    for (size_t i = 0; order > run->done_order && i < run->targets.count; i++) {
        struct cdc_target *target = cdc_target_at(run, i);
        if (!target->problem.code && json_integer_at(reloads, target->topic, 0) <= run->done_order)
            continue;
        target->problem.code = ERROR_NONE;
        target->is_stale = true;
        cdc_target_touch(run, target);
    }
    run->has_news |= order != run->done_order;
    run->done_order = order;
}

/* ---- Tables that have shards ---- */

static bool pause_for_key(struct cdc_run *run, struct cdc_target *target, struct error *err)
{
    error_format(err, ERROR_UNSUPPORTED, "its key is not the one that \"%s\" has", target->topic);
    error_format_hint(err,
                      "`tarn drop %s` loads it afresh. Or name the old columns with --key and "
                      "--replace, and `tarn jobs rerun %s`.",
                      target->topic, run->name);
    return cdc_halt(run, target, err, err);
}

static bool has_key(const struct cdc_shard *shard, const struct cdc_table *table,
                    const struct cdc_key *key)
{
    size_t count = 0;
    for (size_t i = 0; i < shard->column_count; i++)
        count += shard->columns[i].field.is_key;
    for (size_t i = 0; i < key->count; i++)
        TRY(shard->columns[key->columns[i]].field.is_key);
    return count == key->count + shard->column_count - table->column_count;
}

static void take_listing(struct cdc_shard *shard, const struct cdc_table *table)
{
    shard->listed = table;
    shard->row_estimate = table->row_estimate;
    if (shard->identity == table->identity &&
        (shard->note && table->note ? strcmp(shard->note, table->note) == 0
                                    : shard->note == table->note))
        return;
    free(shard->note);
    shard->note = table->note ? mem_strdup(table->note) : NULL;
    shard->identity = table->identity;
    cdc_shard_touch(shard);
}

static bool check_shard(struct cdc_shard *shard, const struct cdc_table *table, struct error *err)
{
    struct cdc_server *server = shard->server;
    struct cdc_run *run = server->run;
    struct cdc_target *target = shard->target;
    enum cdc_event_kind drift = CDC_IDLE;
    bool has_rows = shard->phase != CDC_LOADING || shard->cursor.size > 0;
    shard->is_admitted &= !table->needs_admission;
    if ((shard->identity && table->identity && shard->identity != table->identity) ||
        (table->needs_admission && has_rows))
        drift = CDC_STALE_ROWS;
    else if (server->driver->drift &&
             !server->driver->drift(server->source, table, shard->note, &drift, err))
        return cdc_server_failed(server, err);
    if (drift == CDC_STALE_ROWS)
        return cdc_halt(run, target, NULL, err);
    struct cdc_key key;
    if (!cdc_choose_key(run, table, &key, err)) {
        struct error cause = *err;
        error_format_hint(err, "%s Then `tarn jobs rerun %s`.", cause.hint, run->name);
        return cdc_halt(run, target, err, err);
    }
    TRY(cdc_columns_follow(shard, table, true, err));
    if (cdc_target_is_active(target) && !has_key(shard, table, &key))
        return pause_for_key(run, target, err);
    if (drift == CDC_STALE_VALUES)
        cdc_copy_again(shard);
    take_listing(shard, table);
    return true;
}

static bool check_table(struct belief *belief, struct cdc_server *server,
                        const struct cdc_table *table, struct error *err)
{
    struct cdc_shard *shard = cdc_shard_find(server, table->schema, table->name);
    char *topic = shard ? cdc_topic_of(server, table->schema, table->name) : NULL;
    bool stays = shard && strcmp(topic, shard->target->topic) == 0;
    free(topic);
    if (!stays)
        return true;
    map_put(&belief->listed, cdc_shard_key(server, table->schema, table->name), shard);
    if (!cdc_target_is_active(shard->target))
        return true;
    if (!shard->has_changed)
        return check_shard(shard, table, err);
    free(shard->target->declared); /* The next survey so has the doubts of this one. */
    shard->target->declared = NULL;
    belief->has_passed_over = true;
    return true;
}

static void remove_shards(struct belief *belief)
{
    struct cdc_run *run = belief->run;
    for (size_t i = run->shards.count; i-- > 0;)
        if (!map_get(&belief->listed, run->shards.entries[i].key))
            cdc_shard_give_up(cdc_shard_at(run, i));
    for (size_t i = run->shards.count; i-- > 0;)
        if (cdc_shard_at(run, i)->target->is_stale)
            cdc_shard_remove(cdc_shard_at(run, i));
}

/* ---- Tables that have none ---- */

/* A key's column that a table made beforehand has yet to get is not among its fields. */
static bool suits_key(const struct cdc_run *run, const struct cdc_target *target,
                      const struct cdc_table *table, const struct cdc_key *key)
{
    const struct field *root = &target->schema->root;
    size_t count = 0;
    for (size_t i = 0; i < root->child_count; i++)
        count += root->children[i]->is_key;
    for (size_t i = 0; i <= key->count; i++) {
        const char *name =
            i < key->count ? table->columns[key->columns[i]].name : cdc_shard_column(run, table);
        const struct field *field = name ? field_find_child(root, bytes_of(name)) : NULL;
        TRY(!field || field->is_key);
        count -= field != NULL;
    }
    return count == 0;
}

static bool start_loading(struct belief *belief, struct cdc_server *server,
                          struct cdc_target *target, const struct cdc_table *table,
                          const struct cdc_key *key, struct error *err)
{
    struct cdc_run *run = belief->run;
    struct cdc_shard *shard = cdc_shard_add(server, target, table->schema, table->name);
    bool empties = target->is_stale;
    belief->adopted_count++;
    target->is_stale = false;
    cdc_target_touch(run, target);
    cdc_shard_touch(shard);
    TRY(cdc_target_load_schema(run, target, err));
    if (empties && !suits_key(run, target, table, key))
        return pause_for_key(run, target, err);
    TRY(cdc_columns_follow(shard, table, true, err));
    if (!cdc_target_is_active(target))
        return true;
    if (!has_key(shard, table, key))
        return pause_for_key(run, target, err);
    take_listing(shard, table);
    if (empties)
        map_put(&belief->reset, bytes_of(target->topic), target);
    return !empties || cdc_send_truncate(run, target, err);
}

/* A refusal leaves the table out, and changes nothing. */
static bool find_target(struct belief *belief, struct cdc_server *server,
                        const struct cdc_table *table, const char *topic, const struct cdc_key *key,
                        struct cdc_target **out, struct error *err)
{
    struct cdc_target *target = *out = cdc_target_open(belief->run, topic);
    const struct cdc_shard *first = target->shard_count ? target->shards[0] : NULL;
    TRY(!first || cdc_check_sharing(server, table, first->server, first->schema, first->name, err));
    const struct error *refusal = map_get(&belief->run->refusals, bytes_of(topic));
    if (target->id || (!refusal && cdc_target_make(belief->run, target, table, key, err)))
        return true;
    if (refusal)
        *err = *refusal;
    else
        map_put(&belief->run->refusals, bytes_of(topic), mem_copy(err, sizeof *err));
    return false;
}

static bool adopt_table(struct belief *belief, struct cdc_server *server,
                        const struct cdc_table *table, struct error *err)
{
    struct cdc_run *run = belief->run;
    if (cdc_shard_find(server, table->schema, table->name))
        return true;
    char *topic = cdc_topic_of(server, table->schema, table->name);
    struct cdc_target *target = map_get(&run->targets, bytes_of(topic));
    struct cdc_key key;
    bool is_usable = cdc_choose_key(run, table, &key, err);
    bool waits =
        is_usable && belief->adopted_count >= ADOPTIONS_MAX && (!target || target->is_stale);
    bool ok = is_usable && (waits || find_target(belief, server, table, topic, &key, &target, err));
    free(topic);
    if (ok && !waits && !target->problem.code)
        return start_loading(belief, server, target, table, &key, err);
    if (target)
        target->wanted_in = run->begun_surveys;
    map_put(&run->unknown, cdc_shard_key(server, table->schema, table->name), run);
    if (!ok) {
        TRY(!is_usable || cdc_is_refusal(err));
        json_array_append_new(run->skipped, cdc_describe(server, table->schema, table->name, err));
    }
    run->waiting_tables += waits;
    return true;
}

/* ---- The whole ---- */

static bool finish_target(struct belief *belief, struct cdc_target *target, struct error *err)
{
    struct cdc_run *run = belief->run;
    target->doubts_columns = false;
    if (target->awaits_survey <= run->begun_surveys)
        target->awaits_survey = 0;
    if (!cdc_target_is_active(target) || (cdc_target_configure(run, target, err) &&
                                          (!map_get(&belief->reset, bytes_of(target->topic)) ||
                                           cdc_columns_prune(run, target, err))))
        return true;
    TRY(cdc_is_refusal(err));
    error_format_hint(err,
                      "Change that with `tarn alter %s` or --replace, and `tarn jobs rerun %s`.",
                      target->topic, run->name);
    return cdc_halt(run, target, err, err);
}

typedef bool table_visitor(struct belief *belief, struct cdc_server *server,
                           const struct cdc_table *table, struct error *err);

static bool visit_tables(struct belief *belief, table_visitor *visit, struct error *err)
{
    struct cdc_run *run = belief->run;
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++)
        for (size_t i = 0; i < at->believed.count; i++)
            TRY(visit(belief, at, at->believed.items[i], err));
    return true;
}

static bool believe(struct belief *belief, struct error *err)
{
    struct cdc_run *run = belief->run;
    TRY(cdc_targets_look(run, err));
    int64_t done_order = run->done_order;
    carry_out_orders(run);
    TRY(visit_tables(belief, check_table, err) && cdc_carry_out_repairs(run, done_order, err));
    remove_shards(belief);
    TRY(visit_tables(belief, adopt_table, err));
    for (size_t i = run->targets.count; i-- > 0;) {
        struct cdc_target *target = cdc_target_at(run, i);
        if (target->id)
            TRY(finish_target(belief, target, err));
        else
            cdc_target_remove(run, target);
    }
    return true;
}

bool cdc_survey_believe(struct cdc_run *run, struct error *err)
{
    for (size_t i = 0; i < run->shards.count; i++)
        cdc_shard_at(run, i)->listed = NULL;
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        cdc_tables_free(&at->believed);
        at->believed = at->listed;
        at->listed = (struct cdc_tables){0};
    }
    map_free(&run->unknown, NULL);
    if (run->begun_surveys % REFUSAL_SURVEYS == 0)
        map_free(&run->refusals, free);
    json_array_clear(run->skipped);
    run->waiting_tables = 0;
    run->record_ms = cdc_wall_ms();
    struct belief belief = {.run = run};
    bool ok = believe(&belief, err);
    map_free(&belief.listed, NULL);
    map_free(&belief.reset, NULL);
    run->believed_surveys++;
    run->may_have_whole_targets = true;
    run->next_chunk_ms = 0;
    if (run->waiting_tables || belief.has_passed_over)
        cdc_survey_soon(run);
    else
        run->surveyed_us = run->surveying_us;
    return ok;
}
