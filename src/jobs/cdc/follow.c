/* A run's loop. It reads the logs, and between their transactions does whatever is due. */
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cdc/definition.h"
#include "jobs/cdc/engine.h"

enum {
    COMMIT_MS = 50,            /* the least time between two commits of changes */
    POSITION_COMMIT_MS = 2000, /* and between two that only move a position */
    TURN_MS = 100,             /* for which one log is read while it has more */
    WAIT_MS = 100,
    GATHER_MS = 2,
    REPORT_MS = 500,
    EVENTS_BETWEEN_LOOKS = 256, /* at the clock */
};

/* Marks a log that is gone, for the step to decide on. Returns false. */
static bool log_failed(struct cdc_server *server, struct error *err)
{
    if (err->code == ERROR_NOT_FOUND)
        server->run->restart->lost_servers |= UINT64_C(1) << server->index;
    return cdc_server_failed(server, err);
}

/* ---- Starting ---- */

static bool check_server(struct cdc_server *server, struct error *err)
{
    struct cdc_findings findings = {0};
    bool ok = server->driver->check(server->source, &findings, err);
    if (ok && findings.count > 0) {
        *err = findings.items[0];
        err->code = ERROR_EXISTS;
        ok = false;
    }
    cdc_findings_free(&findings);
    return ok || cdc_server_failed(server, err);
}

/* That its tables are stale is committed before its log is opened afresh. */
static void give_up_log(struct cdc_server *server)
{
    struct cdc_run *run = server->run;
    server->bookmark = (struct cdc_bookmark){0};
    run->has_news = true;
    for (size_t i = 0; i < run->shards.count; i++) {
        struct cdc_target *target = cdc_shard_at(run, i)->target;
        if (cdc_shard_at(run, i)->server != server)
            continue;
        target->is_stale = true;
        target->problem.code = ERROR_NONE;
        cdc_target_touch(run, target);
    }
}

static bool take_restart(struct cdc_run *run, struct error *err)
{
    struct cdc_restart *restart = run->restart;
    struct cdc_target *target =
        restart->topic ? map_get(&run->targets, bytes_of(restart->topic)) : NULL;
    TRY(!target || cdc_halt(run, target, &restart->problem, err));
    for (size_t i = 0; i < run->server_count; i++)
        if (restart->lost_servers >> i & 1)
            give_up_log(&run->servers[i]);
    restart->renewed_servers |= restart->lost_servers;
    restart->lost_servers = 0;
    free(restart->topic);
    restart->topic = NULL;
    return true;
}

static bool start(struct cdc_run *run, struct error *err)
{
    TRY(cdc_sink_open(run, err) && take_restart(run, err) && cdc_targets_look(run, err));
    /* The log leaves these out from here on, even if a later definition takes them in again. */
    for (size_t i = run->shards.count; i-- > 0;) {
        struct cdc_shard *shard = cdc_shard_at(run, i);
        if (!cdc_wants(shard->server, shard->schema, shard->name))
            cdc_shard_give_up(shard);
    }
    TRY(!run->has_news || cdc_commit(run, err));
    for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
        TRY(cdc_server_open(at, err) && check_server(at, err));
        if (!at->driver->start(at->source, &at->bookmark, err))
            return log_failed(at, err);
        at->is_started = true;
        TRY(cdc_commit(run, err));
    }
    run->reported_ms = cdc_steady_ms(); /* A report ends the back-off, so the first waits. */
    return true;
}

/* ---- Reading ---- */

static bool tend(struct cdc_run *run, struct error *err)
{
    TRY(cdc_keep_alive(run, err));
    if (cdc_steady_ms() - run->reported_ms < REPORT_MS)
        return true;
    run->reported_ms = cdc_steady_ms();
    return cdc_report(run, err);
}

/* A server sends each change by itself. Waking for each would cost both ends more than the change.
 */
static void wait_for(const struct cdc_server *servers, size_t count, int64_t wait_ms)
{
    (void)poll(NULL, 0, GATHER_MS);
    struct pollfd descriptors[CDC_SOURCES_MAX];
    for (size_t i = 0; i < count; i++)
        descriptors[i] = (struct pollfd){
            servers[i].is_held ? -1 : servers[i].driver->descriptor(servers[i].source),
            .events = POLLIN};
    (void)poll(descriptors, count, (int)MAX(wait_ms - GATHER_MS, 0));
}

static bool has_joined_chunk(const struct cdc_run *run)
{
    return run->chunk.shard &&
           cdc_position_compare(run->chunk.shard->server->bookmark.position, run->chunk.mark) >= 0;
}

/* Reads whole transactions, until there are no more or its turn is over. */
static bool read_log(struct cdc_server *server, struct error *err)
{
    struct cdc_run *run = server->run;
    int64_t end_ms = cdc_steady_ms() + TURN_MS;
    bool is_over = false;
    if (server->is_held)
        cdc_try_begin(server);
    for (size_t count = 1;
         server->is_in_transaction || !(is_over || server->is_held || has_joined_chunk(run));
         count++) {
        struct cdc_event event;
        if (UNLIKELY(!server->driver->next(server->source, &event, err)))
            return log_failed(server, err);
        server->is_idle = event.kind == CDC_IDLE && !server->is_in_transaction;
        if (server->is_idle)
            return true;
        if (event.kind == CDC_IDLE)
            wait_for(server, 1, WAIT_MS);
        else
            TRY(cdc_take_event(server, &event, err));
        if (UNLIKELY(event.kind == CDC_IDLE || count % EVENTS_BETWEEN_LOOKS == 0)) {
            TRY(tend(run, err));
            is_over = cdc_steady_ms() >= end_ms;
        }
        /* A crash so leaves few alters ahead of the notes. */
        is_over |= run->has_unstored_notes && !run->chunk.shard;
    }
    return true;
}

/* Nothing else is read or committed meanwhile. The chunk may have rows from beyond a boundary that
 * the log meets, where a commit is due, so it is then given up. */
static bool join_chunk(struct cdc_run *run, struct error *err)
{
    struct cdc_server *server = run->chunk.shard->server;
    while (!has_joined_chunk(run)) {
        TRY(read_log(server, err) && tend(run, err));
        if (server->is_held)
            return cdc_restart(run, err);
        if (server->is_idle)
            wait_for(server, 1, WAIT_MS);
    }
    cdc_chunk_end(run);
    return cdc_commit(run, err);
}

/* ---- Between transactions ---- */

static int64_t next_commit_ms(const struct cdc_run *run)
{
    bool has_moved = false;
    for (const struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++)
        has_moved |= cdc_position_compare(at->bookmark.position, at->stored) != 0;
    if (run->has_unstored_notes)
        return 0;
    if (!run->has_news && !has_moved)
        return INT64_MAX;
    return run->committed_ms + (run->has_news ? COMMIT_MS : POSITION_COMMIT_MS);
}

/* A chunk waits for a survey, which so keeps chunks from being taken far ahead of the log. */
static bool do_chores(struct cdc_run *run, bool *is_busy, struct error *err)
{
    bool is_held = run->boundaries.is_waiting;
    for (size_t i = 0; i < run->server_count; i++)
        is_held |= run->servers[i].is_held;
    /* A log that is held may never reach a survey's mark, so its boundary cannot wait for one. */
    run->boundaries.limit_us = is_held ? INT64_MAX : run->surveyed_us;
    bool believes = !is_held && cdc_survey_is_ripe(run);
    if (believes || boundaries_are_due(&run->boundaries)) {
        TRY(!run->has_news || cdc_commit(run, err));
        TRY(!believes || cdc_survey_believe(run, err));
        if (believes)
            run->boundaries.limit_us = run->surveyed_us;
        TRY(cdc_targets_publish(run, err));
        *is_busy |= is_held && !run->boundaries.is_waiting;
    }
    if (cdc_steady_ms() >= next_commit_ms(run) || (run->has_news && run->may_have_whole_targets))
        TRY(cdc_commit(run, err));
    TRY(cdc_targets_show(run, err));
    if (is_held || cdc_is_surveying(run))
        return true;
    TRY(cdc_chunk_begin(run, err));
    *is_busy |= run->chunk.shard != NULL;
    TRY(!run->chunk.shard || join_chunk(run, err));
    if (cdc_steady_ms() < run->next_survey_ms)
        return true;
    *is_busy = true;
    return cdc_survey_begin(run, err);
}

bool cdc_follow(struct cdc_run *run, struct error *err)
{
    TRY(start(run, err));
    for (;;) {
        bool is_busy = false;
        for (struct cdc_server *at = run->servers; at < run->servers + run->server_count; at++) {
            TRY(read_log(at, err));
            is_busy |= !at->is_idle && !at->is_held;
        }
        TRY(do_chores(run, &is_busy, err) && tend(run, err));
        int64_t now_ms = cdc_steady_ms();
        if (!is_busy)
            wait_for(run->servers, run->server_count,
                     MIN(next_commit_ms(run), now_ms + WAIT_MS) - now_ms);
    }
}
