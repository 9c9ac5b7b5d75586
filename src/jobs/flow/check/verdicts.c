#include "jobs/flow/check/verdicts.h"

#include <inttypes.h>
#include <sys/param.h>

#include "flows/check.h"
#include "jobs/flow/link.h"

enum { IDLE_MS = 30000, RETRY_SHARE = 10 };

static int64_t wall_ms(void)
{
    return io_system()->wall_ms(io_system());
}

static json_t *open_failures(const struct verdicts *verdicts)
{
    return json_object_get(verdicts->flow->note, "open");
}

static void count(json_t *object, const char *name, int64_t more)
{
    json_set_integer(object, name, json_integer_at(object, name, 0) + more);
}

/* ---- Telling ---- */

static void name_subject(const struct flow *flow, const json_t *failure, struct buffer *out)
{
    const char *partition = json_text_at(failure, "partition");
    if (partition)
        buffer_printf(out, "partition %s of ", partition);
    buffer_printf(out, "\"%s\"", json_text_at(flow->definition, "on"));
}

/* `status` is "failed", "passed" or "released". */
static void tell(struct verdicts *verdicts, const json_t *failure, const char *status)
{
    struct flow *flow = verdicts->flow;
    bool has_failed = strcmp(status, "failed") == 0;
    bool holds = has_failed && verdicts->holds;
    struct buffer text = {0};
    buffer_printf(&text, "The check \"%s\" %s%s on ", flow->name, *status == 'r' ? "was " : "",
                  status);
    name_subject(flow, failure, &text);
    buffer_text(&text, holds ? ", and holds readiness back." : ".");
    count(flow->note, "messages", 1);
    int64_t at_ms = wall_ms();
    json_t *message = json_pack(
        "{s:o, s:s, s:O, s:O?, s:s, s:b, s:I, s:s}", "id",
        json_sprintf("%" PRId64 "-%" PRId64, at_ms, json_integer_at(flow->note, "messages", 0)),
        "check", flow->name, "table", json_object_get(flow->definition, "on"), "partition",
        json_object_get(failure, "partition"), "status", status, "holds", holds, "at_ms",
        (json_int_t)at_ms, "text", buffer_string(&text));
    if (has_failed)
        json_object_update_new(
            message, json_pack("{s:O, s:O, s:o*}", "rows", json_object_get(failure, "rows"),
                               "sample", json_object_get(failure, "sample"), "batches",
                               json_object_get(failure, "partition") ? NULL : json_integer(1)));
    check_outbox_add(&verdicts->outbox, message);
    buffer_free(&text);
    flow->is_dirty = true;
}

/* One that holds, or else a recent one; or NULL. */
static const json_t *current_failure(const struct verdicts *verdicts)
{
    const json_t *note = verdicts->flow->note;
    const json_t *last = json_object_get(note, "last");
    if (verdicts->holds)
        return json_array_get(open_failures(verdicts), 0);
    int64_t at_ms = json_integer_at(last, "at_ms", 0);
    bool is_recent = wall_ms() - at_ms < WARNING_MS || json_object_get(note, "is_last_run");
    return is_recent && at_ms >= json_integer_at(note, "released_at_ms", 0) ? last : NULL;
}

static void set_trouble(const struct verdicts *verdicts)
{
    struct flow *flow = verdicts->flow;
    const json_t *failure = current_failure(verdicts);
    flow->trouble = verdicts->outbox.error;
    if (flow->trouble.code)
        error_format_hint(&flow->trouble, "It is tried again. --replace gives the check another.");
    if (!failure)
        return;
    int64_t rows = json_integer_at(failure, "rows", 0);
    struct buffer subject = {0};
    name_subject(flow, failure, &subject);
    const struct error *webhook = &verdicts->outbox.error;
    error_format(&flow->trouble, ERROR_INVALID, "found %" PRId64 " bad row%s in %s%s%s%s", rows,
                 rows == 1 ? "" : "s", buffer_string(&subject),
                 verdicts->holds ? ", and holds readiness back" : "", webhook->code ? "; " : "",
                 webhook->code ? webhook->message : "");
    error_format_hint(
        &flow->trouble, "%s `tarn check %s --release`.",
        verdicts->holds ? "Mend the data, or accept it with" : "End this warning with", flow->name);
    buffer_free(&subject);
}

/* ---- Starting ---- */

static void take_release(struct verdicts *verdicts)
{
    json_t *note = verdicts->flow->note;
    const json_t *released = json_object_get(verdicts->flow->order, "released");
    int64_t at_ms = json_integer_at(released, "at_ms", 0);
    if (at_ms <= json_integer_at(note, "released_at_ms", 0))
        return;
    json_set_integer(note, "released_at_ms", at_ms);
    for (size_t i = 0; i < json_array_size(open_failures(verdicts)); i++)
        tell(verdicts, json_array_get(open_failures(verdicts), i), "released");
    json_array_clear(open_failures(verdicts));
    /* The partitions that were complete and had yet to be checked go with them. */
    int64_t ms = json_integer_at(released, "ms", INT64_MIN);
    if (!verdicts->flow->topic && ms > json_integer_at(note, "checked_ms", INT64_MIN))
        json_set_integer(note, "checked_ms", ms);
}

bool verdicts_open(struct verdicts *verdicts, struct flow *flow, struct error *err)
{
    json_t *note = flow->note;
    json_t *on = json_object_get(flow->definition, "on");
    if (json_integer_at(note, "version", CHECK_RECORD_VERSION) != CHECK_RECORD_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "another version of tarn stored what the check has found");
        return error_hint(err, "Run that version, or `tarn jobs rerun %s`.", flow->name);
    }
    *verdicts = (struct verdicts){.flow = flow, .holds = json_object_get(flow->definition, "hold")};
    if (!json_equal(json_object_get(note, "on"), on))
        json_object_clear(note);
    json_object_update_new(note,
                           json_pack("{s:i, s:O}", "version", CHECK_RECORD_VERSION, "on", on));
    if (!verdicts->holds || !open_failures(verdicts))
        json_object_set_new(note, "open", json_array());
    flow->is_dirty = true;
    TRY(check_outbox_open(&verdicts->outbox, flow, err));
    take_release(verdicts);
    return true;
}

void verdicts_close(struct verdicts *verdicts)
{
    check_outbox_close(&verdicts->outbox);
}

/* ---- Runs ---- */

/* Takes `place`, which says what was checked. Gives the FAILURE, which the note holds; or NULL. */
static json_t *add_run(struct verdicts *verdicts, struct finding finding, json_t *place)
{
    json_t *note = verdicts->flow->note;
    verdicts->flow->is_dirty = true;
    count(note, "runs", 1);
    json_object_del(note, "is_last_run");
    if (finding.rows == 0) {
        json_decref(place);
        return NULL;
    }
    count(note, "failures", 1);
    count(note, "bad_rows", finding.rows);
    json_object_update_new(place,
                           json_pack("{s:I, s:I, s:o}", "at_ms", (json_int_t)wall_ms(), "rows",
                                     (json_int_t)finding.rows, "sample", finding.sample));
    json_object_update_new(note, json_pack("{s:o, s:b}", "last", place, "is_last_run", true));
    tell(verdicts, place, "failed");
    if (json_array_size(open_failures(verdicts)) == 0)
        verdicts->retry_due_ms = link_now_ms() + RETRY_MS_MIN;
    return place;
}

bool verdicts_are_full(const struct verdicts *verdicts)
{
    return json_array_size(open_failures(verdicts)) >= OPEN_FAILURES_MAX;
}

void verdicts_add_partition(struct verdicts *verdicts, struct finding finding,
                            const struct period *partition)
{
    json_t *failure = add_run(verdicts, finding,
                              json_pack("{s:s, s:I, s:I}", "partition", partition->name, "start_ms",
                                        (json_int_t)partition->start_ms, "end_ms",
                                        (json_int_t)partition->end_ms));
    if (failure && verdicts->holds)
        json_array_append_new(open_failures(verdicts), json_copy(failure));
}

bool verdicts_want_offsets(const struct verdicts *verdicts)
{
    return verdicts->holds && json_array_size(open_failures(verdicts)) == 0;
}

void verdicts_add_batch(struct verdicts *verdicts, struct finding finding, json_t *offsets)
{
    json_t *failure = add_run(verdicts, finding, json_object());
    if (!failure || !verdicts->holds)
        return;
    json_t *open = json_array_get(open_failures(verdicts), 0);
    if (open) {
        count(open, "rows", finding.rows);
        return;
    }
    open = json_copy(failure);
    if (offsets)
        json_object_set(open, "offsets", offsets);
    json_array_append_new(open_failures(verdicts), open);
}

/* ---- Meanwhile ---- */

/* They take turns, and the pause comes once all have had theirs. */
static bool retry(struct verdicts *verdicts, struct error *err)
{
    json_t *open = open_failures(verdicts);
    json_t *failure = json_array_get(open, verdicts->next_retry);
    struct scope scope = {.start_ms = json_integer_at(failure, "start_ms", 0),
                          .end_ms = json_integer_at(failure, "end_ms", 0),
                          .offsets = json_object_get(failure, "offsets")};
    struct finding finding;
    int64_t began_ms = link_now_ms();
    TRY(probe_table(verdicts->flow, scope, &finding, err));
    int64_t pause_ms = RETRY_SHARE * (link_now_ms() - began_ms);
    int64_t age_ms =
        wall_ms() - json_integer_at(json_array_get(open, json_array_size(open) - 1), "at_ms", 0);
    if (finding.rows == 0) {
        tell(verdicts, failure, "passed");
        json_array_remove(open, verdicts->next_retry);
        pause_ms = 0;
    } else {
        verdicts->flow->is_dirty |= finding.rows != json_integer_at(failure, "rows", 0);
        json_set_integer(failure, "rows", finding.rows);
        json_object_set_new(failure, "sample", finding.sample);
        verdicts->next_retry++;
    }
    if (verdicts->next_retry >= json_array_size(open)) {
        verdicts->next_retry = 0;
        pause_ms = MAX(pause_ms, MIN(MAX(age_ms / RETRY_SHARE, RETRY_MS_MIN), RETRY_MS_MAX));
    }
    verdicts->retry_due_ms = link_now_ms() + pause_ms;
    return true;
}

static int64_t retry_wait_ms(const struct verdicts *verdicts)
{
    bool has_any = json_array_size(open_failures(verdicts)) > 0;
    return has_any ? MAX(verdicts->retry_due_ms - link_now_ms(), 0) : INT64_MAX;
}

bool verdicts_tick(struct verdicts *verdicts, struct error *err)
{
    if (!verdicts->flow->is_dirty)
        check_outbox_send(&verdicts->outbox);
    check_outbox_tick(&verdicts->outbox);
    TRY(retry_wait_ms(verdicts) > 0 || retry(verdicts, err));
    struct flow *flow = verdicts->flow;
    struct error before = flow->trouble;
    set_trouble(verdicts);
    flow->is_dirty |= before.code != flow->trouble.code ||
                      (before.code && strcmp(before.message, flow->trouble.message) != 0);
    return true;
}

int64_t verdicts_wait_ms(const struct verdicts *verdicts)
{
    return MIN(MIN(retry_wait_ms(verdicts), check_outbox_wait_ms(&verdicts->outbox)), IDLE_MS);
}
