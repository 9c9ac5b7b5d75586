/* A run's targets and shards. */
#include <stdlib.h>

#include "jobs/cdc/engine.h"
#include "stream/notes.h"

/* It is also the name of the shard's note, and no topic's, which is a target's. */
struct bytes cdc_shard_key(struct cdc_server *server, const char *schema, const char *name)
{
    struct buffer *key = &server->run->key;
    key->size = 0;
    buffer_byte(key, (uint8_t)server->index);
    buffer_append(key, schema, strlen(schema) + 1);
    buffer_text(key, name);
    return buffer_bytes(key);
}

struct cdc_shard *cdc_shard_find(struct cdc_server *server, const char *schema, const char *name)
{
    return map_get(&server->run->shards, cdc_shard_key(server, schema, name));
}

void cdc_shard_touch(struct cdc_shard *shard)
{
    struct cdc_run *run = shard->server->run;
    shard->is_unstored = run->has_unstored_notes = run->has_news = true;
}

void cdc_target_touch(struct cdc_run *run, struct cdc_target *target)
{
    target->is_unstored = run->has_unstored_notes = run->has_news = true;
}

struct cdc_shard *cdc_shard_add(struct cdc_server *server, struct cdc_target *target,
                                const char *schema, const char *name)
{
    struct cdc_shard *shard = mem_alloc(sizeof *shard);
    *shard = (struct cdc_shard){
        .server = server, .target = target, .schema = mem_strdup(schema), .name = mem_strdup(name)};
    map_put(&server->run->shards, cdc_shard_key(server, schema, name), shard);
    *ARRAY_PUSH(target->shards, target->shard_count) = shard;
    return shard;
}

static void remove_note(struct cdc_run *run, struct bytes name)
{
    notes_add(&run->removed_notes, name, (struct bytes){0});
    run->has_news = true;
}

void cdc_bindings_free(struct cdc_binding *columns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(columns[i].name);
    free(columns);
}

void cdc_shard_remove(struct cdc_shard *shard)
{
    struct cdc_target *target = shard->target;
    size_t index = target->shard_count - 1;
    while (target->shards[index] != shard)
        index--;
    target->shards[index] = target->shards[--target->shard_count];
    struct bytes key = cdc_shard_key(shard->server, shard->schema, shard->name);
    map_remove(&shard->server->run->shards, key);
    shard->server->run->last_shard = NULL;
    remove_note(shard->server->run, key);
    cdc_bindings_free(shard->columns, shard->column_count);
    buffer_free(&shard->cursor);
    buffer_free(&shard->constant);
    free(shard->schema);
    free(shard->name);
    free(shard->note);
    free(shard->copy_delay);
    free(shard);
}

void cdc_shard_give_up(struct cdc_shard *shard)
{
    struct cdc_target *target = shard->target;
    cdc_target_touch(shard->server->run, target);
    cdc_shard_remove(shard);
    if (target->shard_count == 0)
        target->problem.code = ERROR_NONE;
    target->is_stale = !target->problem.code;
}

struct cdc_target *cdc_target_open(struct cdc_run *run, const char *topic)
{
    struct cdc_target *target = map_get(&run->targets, bytes_of(topic));
    if (target)
        return target;
    target = mem_alloc(sizeof *target);
    *target = (struct cdc_target){.topic = mem_strdup(topic), .is_stale = true};
    map_put(&run->targets, bytes_of(topic), target);
    return target;
}

void cdc_target_remove(struct cdc_run *run, struct cdc_target *target)
{
    while (target->shard_count > 0)
        cdc_shard_remove(target->shards[target->shard_count - 1]);
    map_remove(&run->targets, bytes_of(target->topic));
    if (target->is_stored)
        remove_note(run, bytes_of(target->topic));
    json_decref(target->settings);
    schema_free(target->schema);
    buffer_free(&target->batch);
    free(target->shards);
    free(target->declared);
    free(target->topic);
    free(target);
}

bool cdc_target_is_past(const struct cdc_target *target, enum cdc_phase phase)
{
    for (size_t i = 0; i < target->shard_count; i++)
        TRY(target->shards[i]->phase > phase);
    return cdc_target_is_active(target) && !target->awaits_survey;
}

void cdc_state_free(struct cdc_run *run)
{
    while (run->targets.count > 0)
        cdc_target_remove(run, cdc_target_at(run, run->targets.count - 1));
    map_free(&run->targets, NULL);
    map_free(&run->shards, NULL);
    map_free(&run->unknown, NULL);
    map_free(&run->refusals, free);
    json_decref(run->skipped);
    free(run->batched);
    struct buffer *buffers[] = {&run->key,     &run->shipment, &run->record,
                                &run->old_key, &run->new_key,  &run->removed_notes};
    for (size_t i = 0; i < ARRAY_COUNT(buffers); i++)
        buffer_free(buffers[i]);
}

bool cdc_restart(struct cdc_run *run, struct error *err)
{
    run->restart->is_wanted = true;
    return error_set(err, ERROR_UNAVAILABLE, "the job starts again from its last commit");
}

bool cdc_halt(struct cdc_run *run, struct cdc_target *target, const struct error *problem,
              struct error *err)
{
    struct error why = problem ? *problem : (struct error){0};
    bool is_torn = run->chunk.shard && run->chunk.shard->target == target;
    for (size_t i = 0; i < run->server_count; i++)
        is_torn |=
            run->servers[i].is_in_transaction && target->last_transaction == run->transaction;
    if (is_torn) {
        run->restart->topic = mem_strdup(target->topic);
        run->restart->problem = why;
        return cdc_restart(run, err);
    }
    target->problem = why;
    target->is_stale = !why.code;
    cdc_target_touch(run, target);
    cdc_survey_soon(run);
    return true;
}

void cdc_copy_again(struct cdc_shard *shard)
{
    struct cdc_run *run = shard->server->run;
    if (shard->phase == CDC_FOLLOWING)
        shard->phase = CDC_REFRESHING;
    shard->cursor.size = 0;
    shard->copied_rows = 0;
    run->chunk.is_last &= run->chunk.shard != shard;
    run->next_chunk_ms = 0;
    cdc_shard_touch(shard);
}
