/* Takes batch after batch, and commits each one's output together with the feed's position. */
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "flows/work.h"
#include "jobs/flow/feed/feed.h"
#include "jobs/flow/link.h"
#include "jobs/flow/run.h"

enum {
    /* A batch has a cost of its own, so once a flow has caught up it lets records gather. */
    GATHER_MS = 100,
    COMMIT_EVERY_MS = 500, /* while it is behind */
    REPORT_EVERY_MS = 1000,
    COLUMNS_WAIT_MS = 2000, /* for an alter, which ends no wait for records */
};

struct loop {
    struct flow_run *run;
    struct feed *feed; /* NULL if the flow has no source */
    enum feed_state state;
    bool is_history;
    json_t *stored; /* the feed's notes at the last commit */
    uint64_t stored_count;
    int64_t committed_ms;
    int64_t reported_ms;
    bool has_news; /* for a report */
    uint64_t read_count;
};

static void sleep_until(int64_t due_ms)
{
    int64_t left_ms = due_ms - link_now_ms();
    if (left_ms > 0)
        nanosleep(&(struct timespec){left_ms / 1000, left_ms % 1000 * 1000000}, NULL);
}

static bool send_report(struct flow *flow, const char *summary, struct error *err)
{
    json_t *report = json_pack("{s:s*, s:O}", "summary", summary, "details", flow->status);
    if (flow->trouble.code)
        json_object_set_new(
            report, "trouble",
            json_pack("{s:s, s:s}", "message", flow->trouble.message, "hint", flow->trouble.hint));
    return link_post(flow->site, flow->name, "status", report, NULL, err);
}

static bool report_if_due(struct loop *loop, struct error *err)
{
    struct flow *flow = &loop->run->flow;
    if (!loop->has_news || link_now_ms() - loop->reported_ms < REPORT_EVERY_MS)
        return true;
    loop->reported_ms = link_now_ms();
    loop->has_news = false;
    json_set_integer(flow->status, "rows_read", (int64_t)loop->read_count);
    json_set_integer(flow->status, "records_written", (int64_t)sink_count(flow->sink));
    char summary[128];
    snprintf(summary, sizeof summary, "%llu read%s, %llu written",
             (unsigned long long)loop->read_count, loop->is_history ? " from the table" : "",
             (unsigned long long)sink_count(flow->sink));
    return send_report(flow, summary, err);
}

static bool check_note(const struct flow *flow, struct error *err)
{
    return json_dumpb(flow->note, NULL, 0, JSON_COMPACT) <= FLOW_NOTE_BYTES_MAX ||
           error_set(err, ERROR_LIMIT, "the job's progress takes over %d bytes",
                     FLOW_NOTE_BYTES_MAX);
}

static bool commit(struct loop *loop, struct error *err)
{
    struct flow_run *run = loop->run;
    struct flow *flow = &run->flow;
    TRY(!run->kind->tick || run->kind->tick(run->state, flow, err));
    TRY(check_note(flow, err));
    json_t *position = loop->feed ? flow_feed_notes(loop->feed) : json_object();
    bool is_needed = flow->is_dirty || sink_count(flow->sink) != loop->stored_count ||
                     !json_equal(position, loop->stored);
    json_decref(loop->stored);
    loop->stored = position;
    loop->stored_count = sink_count(flow->sink);
    loop->committed_ms = link_now_ms();
    flow->is_dirty = false;
    if (!is_needed)
        return true;
    json_t *notes = json_copy(position);
    json_object_set(notes, NOTE_OPERATOR, json_object_size(flow->note) ? flow->note : json_null());
    bool ok = sink_commit(flow->sink, notes, err);
    json_decref(notes);
    loop->has_news = true;
    return ok && (!run->kind->committed || run->kind->committed(run->state, flow, err));
}

/* DuckDB goes on to quote a query that is not the user's. */
static bool explain_failure(const struct flow *flow, struct error *err)
{
    char *quote = strstr(err->message, "\n\nLINE ");
    if (quote)
        *quote = '\0';
    if (err->code == ERROR_INVALID && !*err->hint)
        error_format_hint(err,
                          "Nothing is lost, and the job goes on from this batch once it is defined "
                          "again with --replace. TRY_CAST(x AS TYPE) and TRY(...) give null for a "
                          "value that they cannot take.");
    return error_wrap(err, "a batch of \"%s\"", flow->topic);
}

static bool take_batch(struct loop *loop, int64_t wait_ms, struct error *err)
{
    struct flow *flow = &loop->run->flow;
    struct flow_batch batch;
    TRY(flow_feed_next(loop->feed, wait_ms, &batch, &loop->state, err));
    flow->is_caught_up = loop->state == FEED_CAUGHT_UP;
    loop->is_history = batch.is_history;
    loop->read_count += batch.end;
    loop->has_news |= batch.end > 0;
    return batch.end == 0 || flow_run_take(loop->run, batch, err) || explain_failure(flow, err);
}

static bool turn(struct loop *loop, struct error *err)
{
    struct flow *flow = &loop->run->flow;
    int64_t wait_ms = loop->has_news ? MIN(flow->wait_ms, REPORT_EVERY_MS) : flow->wait_ms;
    if (loop->state != FEED_CAUGHT_UP)
        wait_ms = 0;
    else
        sleep_until(loop->committed_ms + (loop->feed ? MIN(wait_ms, GATHER_MS) : wait_ms));
    if (loop->feed)
        TRY(take_batch(loop, wait_ms, err));
    else
        loop->state = FEED_CAUGHT_UP;
    bool is_due = loop->state == FEED_BEHIND
                      ? !loop->stored || flow->is_dirty ||
                            link_now_ms() - loop->committed_ms >= COMMIT_EVERY_MS
                      : loop->state != FEED_UNSETTLED;
    TRY(!is_due || commit(loop, err));
    /* A report ends the job's back-off, so none is sent before some batch has worked. */
    return (!flow->is_caught_up && loop->feed && loop->read_count == 0) || report_if_due(loop, err);
}

static bool await_columns(struct flow *flow, struct error *err)
{
    json_t *seen = NULL;
    bool is_usable = false;
    json_object_set_new(flow->status, "awaits_columns", json_true());
    bool ok = send_report(flow, "waiting for its source's first columns", err);
    while (ok && !is_usable) {
        struct flow later = {.site = flow->site, .order = flow->order, .topic = flow->topic};
        ok = feed_await_records(flow, COLUMNS_WAIT_MS, &seen, err) &&
             feed_load_source(&later, &is_usable, err);
        source_free(&later.source);
        arena_free(&later.arena);
    }
    json_decref(seen);
    return ok;
}

bool flow_run_follow(struct flow_run *run, struct error *err)
{
    struct flow *flow = &run->flow;
    struct loop loop = {.run = run, .has_news = true};
    json_t *notes = NULL;
    TRY(sink_begin(flow->site, flow->name, &flow->sink, &notes, err));
    const json_t *note = json_object_get(notes, NOTE_OPERATOR);
    flow->note = note ? json_deep_copy(note) : json_object();
    bool ok = run->is_planned ? (!run->kind->open || run->kind->open(run->state, flow, err)) &&
                                    (!flow->topic || flow_feed_open(flow, notes, &loop.feed, err))
                              : await_columns(flow, err);
    while (ok && run->is_planned && loop.state != FEED_OUTDATED && !flow->ending)
        ok = turn(&loop, err);
    flow_feed_free(loop.feed);
    json_decref(loop.stored);
    json_decref(notes);
    return ok;
}
