/* What each event of a log does. */
#include <stdio.h>
#include <stdlib.h>

#include "jobs/cdc/engine.h"

static void move_on(struct cdc_server *server, const struct cdc_event *event)
{
    server->is_in_transaction = false;
    if (cdc_position_compare(event->position, server->bookmark.position) < 0)
        return;
    server->bookmark.position = event->position;
    if (event->log_id)
        snprintf(server->bookmark.log_id, sizeof server->bookmark.log_id, "%s", event->log_id);
}

/* A table has changed under a name that is not its shard's, if it has one. The name may be back by
 * the next survey, which would then find nothing amiss. */
static bool halt_renamed(struct cdc_server *server, uint64_t identity, struct error *err)
{
    struct cdc_run *run = server->run;
    for (size_t i = 0; identity && i < run->shards.count; i++) {
        struct cdc_shard *shard = cdc_shard_at(run, i);
        if (shard->server == server && shard->identity == identity &&
            cdc_target_is_active(shard->target))
            return cdc_halt(run, shard->target, NULL, err);
    }
    return true;
}

/* If it is a new shard, its target lacks these rows until it has been adopted and loaded. */
static bool meet_unknown(struct cdc_server *server, const struct cdc_table *table,
                         struct error *err)
{
    struct cdc_run *run = server->run;
    if (map_put(&run->unknown, cdc_shard_key(server, table->schema, table->name), run))
        return true;
    cdc_survey_soon(run);
    TRY(halt_renamed(server, table->identity, err));
    char *topic = cdc_topic_of(server, table->schema, table->name);
    struct cdc_target *target = map_get(&run->targets, bytes_of(topic));
    free(topic);
    if (!target || !cdc_target_is_active(target))
        return true;
    target->awaits_survey = run->begun_surveys + 1;
    return cdc_target_alter(run, target, json_object(), true, err);
}

static bool take_row(struct cdc_server *server, const struct cdc_event *event, struct error *err)
{
    const struct cdc_table *table = event->table;
    struct cdc_shard *shard = server->run->last_shard;
    if (!shard || shard->serial != table->serial)
        shard = server->run->last_shard = cdc_shard_find(server, table->schema, table->name);
    if (UNLIKELY(!shard))
        return meet_unknown(server, table, err);
    if (UNLIKELY(shard->serial != table->serial)) {
        bool is_active = cdc_target_is_active(shard->target);
        if (shard->identity && table->identity && shard->identity != table->identity) {
            shard->serial = table->serial;
            return halt_renamed(server, table->identity, err) &&
                   (!is_active || cdc_halt(server->run, shard->target, NULL, err));
        }
        TRY(!is_active || cdc_columns_follow(shard, table, false, err));
    }
    return !cdc_target_is_active(shard->target) ||
           cdc_send_row(shard, event->kind == CDC_INSERT ? NULL : event->before,
                        event->kind == CDC_DELETE ? NULL : event->after, err);
}

static bool take_statement(struct cdc_server *server, const struct cdc_event *event,
                           struct error *err)
{
    struct cdc_run *run = server->run;
    if (event->identity)
        return halt_renamed(server, event->identity, err);
    struct cdc_shard *shard = cdc_shard_find(server, event->schema, event->name);
    bool is_active = shard && cdc_target_is_active(shard->target);
    /* The rows of one shard cannot be told from the others'. */
    if (is_active && event->kind == CDC_TRUNCATE && shard->target->shard_count == 1)
        return cdc_send_truncate(run, shard->target, err);
    cdc_survey_soon(run);
    if (!is_active)
        return true;
    shard->has_changed = true;
    if (event->kind == CDC_RENAME_COLUMN)
        cdc_columns_rename(shard, event->old_column, event->new_column);
    else if (event->kind == CDC_STALE_VALUES &&
             !(event->old_column && cdc_columns_is_key(shard, event->old_column)))
        cdc_copy_again(shard);
    else if (event->kind != CDC_ALTERED)
        return cdc_halt(run, shard->target, NULL, err);
    return true;
}

void cdc_try_begin(struct cdc_server *server)
{
    struct cdc_run *run = server->run;
    server->is_in_transaction =
        boundaries_admit(&run->boundaries, server->index, server->commit_us);
    server->is_held = !server->is_in_transaction;
    run->record_ms = server->commit_us / 1000;
    run->transaction++;
}

bool cdc_take_event(struct cdc_server *server, const struct cdc_event *event, struct error *err)
{
    struct cdc_run *run = server->run;
    switch (event->kind) {
    case CDC_INSERT:
    case CDC_UPDATE:
    case CDC_DELETE:
        return take_row(server, event, err);
    case CDC_BEGIN:
        server->commit_us = event->time_us;
        cdc_try_begin(server);
        return true;
    case CDC_HEARTBEAT:
        boundaries_hear(&run->boundaries, server->index, event->time_us);
        move_on(server, event);
        return true;
    case CDC_COMMIT:
        move_on(server, event);
        return true;
    default:
        return take_statement(server, event, err);
    }
}
