/* operator.h: what each kind of flow implements, and what the loop lends it. Calls block; one
 * thread.
 *
 * A *run* is: choose, prepare, plan, and then open and any number of takes, ticks and commits;
 * close. All that an operator writes to the sink between two commits is one transaction, with its
 * note and the feed's progress. A failure ends the run, and the next starts from the last commit.
 * So does a change of the source's columns, which are therefore fixed for a run. */
#pragma once

#include "jobs/flow/query.h"
#include "jobs/flow/relation.h"
#include "jobs/flow/sink.h"
#include "jobs/job.h"
#include "sql/engine.h"
#include "sql/reach.h"

/* SQL sees the batch as two relations, which have the columns of `flow.source`:
 *
 *   the source's own name   the rows that come. Of a keyed source, each touched key's last row,
 *                           unless that was deleted. So a user's text runs as it is.
 *   FLOW_CHANGES            every row in order, and then COLUMN_SIGN: an INTEGER, +1 for a row that
 *                           comes and -1 for one that goes; and COLUMN_ORDER: a BIGINT that rises
 *                           within the batch. An update is the old row and then the new. */
#define FLOW_CHANGES "temp.main.tarn_changes"

/* The rows from `first` up to `end`. Columns that `flow.source` lacks may be null. */
struct flow_batch {
    const struct rows *rows; /* with the source's schema */
    const int8_t *signs;     /* by row; NULL unless the source is keyed */
    uint32_t first;
    uint32_t end;
    bool is_history; /* rows that the table had when the flow began; more of them may follow */
};

struct flow {
    const struct job_site *site;
    struct sql_engine *engine; /* for a query over whole tables; duck_close its session after */
    const char *name;
    const json_t *order;      /* the step's input */
    const json_t *definition; /* part of it */
    struct arena arena;       /* lasts for the run */
    struct duck_session session;
    struct reach reach; /* what the session may read once it is sealed */

    const char *topic;    /* the source's: the definition's "from" or "on"; or NULL for none */
    struct source source; /* its name, metadata and columns; no files */
    bool is_keyed;
    /* The user's SQL: the definition's "sql", unless `choose` or `prepare` sets another. tarn's own
     * columns are in `source` only if this names them. */
    const char *text;
    json_t *plan; /* the answer of the task "plan" (flows/work.h), which the operator adds to */

    /* From `open` on. */
    struct sink *sink;
    json_t *note;      /* an object of at most FLOW_NOTE_BYTES_MAX, as at the last commit */
    bool is_dirty;     /* the operator sets it to have a commit soon, even with no new batch */
    json_t *status;    /* the "details" of the job's reports */
    int64_t wait_ms;   /* the longest between two ticks, which the operator may lower */
    bool is_caught_up; /* the batches so far hold all that the source had at the last read */
    /* The job shows it as failing, from the next commit, and goes on. */
    struct error trouble;
    bool is_outdated;   /* set it and fail, to have a new run begin at once from the last commit */
    const char *ending; /* set it to a summary to end the job for good, after the next commit */
};

enum { FLOW_NOTE_BYTES_MAX = 256 << 10 };

/* Only `plan` and `take` are required. `state` is `state_bytes` of zeroed memory. */
struct flow_operator {
    const char *kind;
    size_t state_bytes;
    /* Before the source is loaded. May set `flow->topic`; a flow with none only ticks. */
    bool (*choose)(void *state, struct flow *flow, struct error *err);
    /* Before the session is sealed, so none of the user's SQL may be bound. May
     * add to `flow->reach`. The source is loaded, but may have no columns yet. */
    bool (*prepare)(void *state, struct flow *flow, struct error *err);
    /* Checks the definition and prepares statements, over an empty batch. Changes nothing outside
     * the process, since a dry run ends here. Not called until the source has columns. */
    bool (*plan)(void *state, struct flow *flow, struct error *err);
    bool (*open)(void *state, struct flow *flow, struct error *err);
    /* After ERROR_LIMIT with nothing written, the loop gives each half of the batch in turn. It
     * never parts an update's two rows. */
    bool (*take)(void *state, struct flow *flow, const struct flow_batch *batch, struct error *err);
    /* Before each commit, and while idle. The batch is empty. May write. */
    bool (*tick)(void *state, struct flow *flow, struct error *err);
    /* After each commit. */
    bool (*committed)(void *state, struct flow *flow, struct error *err);
    /* After a failure too, while the session is still open. */
    void (*close)(void *state);
};

/* Checks a user's query as `tarn sql` would, and gives its tree in `syntax`, which the caller frees
 * after a failure too. Binds nothing. Macros are expanded, also in `flow->text` if it is `text`. */
bool flow_read_sql(struct flow *flow, const char *text, struct syntax *syntax, struct error *err);
/* The SQL for that tree, which the caller may have changed, with the source's name resolved and its
 * hidden columns left out of `*`. It lives in the flow's arena. */
bool flow_adapt_sql(struct flow *flow, struct syntax *syntax, const char **out, struct error *err);
/* For a kind whose statements need no column that this query does not: takes the others out of
 * `flow->source`, so that they need not be read from files. Call last in `plan`. */
void flow_narrow(struct flow *flow, const struct syntax *syntax);
/* Adds a TARGET to the plan, and lends it for more members. */
json_t *flow_plan_target(struct flow *flow, const char *topic, const struct schema *schema);

extern const struct flow_operator pipeline_operator;
extern const struct flow_operator pipeline_once_operator; /* for --batch */
extern const struct flow_operator view_operator;
extern const struct flow_operator route_operator;
