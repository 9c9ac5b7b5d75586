/* engine.h: what the files of a worker that follows databases share. Calls block; one thread.
 *
 * A *shard* is one table of one server. A *target* is a table here, which one shard or many fill.
 *
 * All of a run's progress is in notes that commit with its rows, and only between transactions of
 * the sources. What else it does to the node, making and altering tables, can be repeated, and goes
 * by field id. So after a crash it reads the notes and goes on, and nothing needs undoing.
 *
 * A target is hidden from live reads before it is emptied or gains a shard, and shown again after
 * the commit that makes it whole. */
#pragma once

#include <jansson.h>

#include "base/io.h"
#include "base/map.h"
#include "catalog/settings.h"
#include "cdc/url.h"
#include "iceberg/json.h"
#include "jobs/cdc/boundaries.h"
#include "jobs/cdc/source.h"
#include "jobs/job.h"
#include "records/batch.h"

struct cdc_server {
    struct cdc_run *run;
    size_t index;
    struct cdc_url url;
    struct cdc_options options;
    const struct cdc_driver *driver;
    struct cdc_source *source;
    bool is_started;

    struct cdc_bookmark bookmark; /* after the last transaction that has been read */
    struct cdc_position stored;
    bool is_in_transaction;
    bool is_held;      /* its next transaction has begun, and waits at a boundary */
    int64_t commit_us; /* of that one, or the one under way */
    bool is_idle;      /* all that has arrived has been read */

    struct cdc_tables listed; /* by the survey under way */
    struct cdc_position survey_mark;
    struct cdc_tables believed; /* by the last survey that the log has reached */
};

struct cdc_target {
    char *topic;
    uint64_t id;          /* 0 while the node has no such topic */
    json_t *settings;     /* those of the definition that it has been given; or NULL */
    struct error problem; /* why it is paused; or ERROR_NONE */
    bool is_stale;        /* it takes no change, and a survey loads it again */
    bool is_stored;       /* it has a note */
    bool is_unstored;     /* that is out of date */

    struct cdc_shard **shards;
    size_t shard_count;
    uint64_t awaits_survey; /* that is to adopt a shard whose rows have been seen; or 0 */
    uint64_t wanted_in;     /* the last survey to list a table for it that it could not adopt */
    int64_t copied_us;     /* when its copy ended, by its server's clock: no watermark is earlier */
    struct schema *schema; /* NULL until it is needed */
    char *declared;        /* its tarn.columns, as the last survey found them; or NULL */
    bool doubts_columns;   /* they have changed since the survey before */
    bool is_hidden;        /* by tarn.loading */
    bool has_left;         /* it has no source, and the node knows that its watermark is over */

    uint32_t shipped_count;    /* of records, to this topic in this run */
    uint64_t last_transaction; /* the last to give it a record */
    struct buffer batch;       /* records that have yet to be shipped */
    struct batch_builder builder;
};

/* A column of a shard. */
struct cdc_binding {
    char *name; /* at the source; "" once it is known to be dropped */
    struct type type;
    struct type element;
    uint32_t identity;
    bool is_renamed;     /* and its field has yet to be */
    uint64_t renamed_in; /* a transaction */
    /* The id, which is 0 if it is left out, and `is_key`; and the type to pack its values as. */
    struct field field;
};

enum cdc_phase { CDC_LOADING, CDC_REFRESHING, CDC_FOLLOWING };

struct cdc_shard {
    struct cdc_server *server;
    struct cdc_target *target;
    char *schema;
    char *name;
    uint64_t identity;
    char *note; /* the driver's; or NULL */
    /* Those of its definition, in order; and then the shard column, if its target has one. */
    struct cdc_binding *columns;
    size_t column_count;

    enum cdc_phase phase;
    struct buffer cursor;
    uint64_t order_digest; /* of the columns that the cursor goes by */
    int64_t copied_rows;
    bool needs_another_copy; /* once this one is done */
    bool is_unstored;

    uint64_t serial;                /* of a definition that `columns` are known to match */
    const struct cdc_table *listed; /* among the believed, while `columns` match it; or NULL */
    bool has_changed;               /* since the survey under way listed it */
    struct buffer constant;         /* the shard column, packed */
    int64_t row_estimate;
    bool is_admitted;
    size_t chunk_rows;
    int64_t copy_not_before_ms;
    int64_t chunk_ms; /* when the last was sent; or 0 */
    char *copy_delay; /* why the last chunk had to wait; or NULL */
};

/* Something that only a fresh start from the notes can do: the open transaction is given up. */
struct cdc_restart {
    bool is_wanted;
    char *topic;              /* of a target to halt; or NULL */
    struct error problem;     /* as cdc_halt takes it */
    uint64_t lost_servers;    /* a bit for each whose log is to be opened afresh */
    uint64_t renewed_servers; /* those for which that has been done */
};

struct cdc_run {
    const struct job_site *site;
    const json_t *order; /* the step's input */
    const char *name;
    const json_t *definition;
    struct cdc_restart *restart;
    struct arena arena;

    struct cdc_server *servers;
    size_t server_count;
    struct map targets; /* by topic */
    struct map shards;  /* by cdc_shard_key */
    struct buffer key;
    struct cdc_shard *last_shard; /* to have had a row; or NULL */
    int64_t done_order;           /* the last rerun that has been carried out */
    int64_t stored_order;
    struct boundaries boundaries;

    /* The sink. */
    int64_t producer_id;
    int16_t epoch;
    struct cdc_target **batched;
    size_t batched_count;
    size_t batched_bytes;
    struct buffer shipment;
    struct buffer record, old_key, new_key;
    struct buffer removed_notes;
    bool has_news;           /* rows or notes, beside the servers' positions */
    bool has_unstored_notes; /* of targets or shards */
    int64_t committed_ms;
    int64_t kept_alive_ms;
    struct error alive_error;

    uint64_t transaction; /* counts those of the sources, from 1 */
    int64_t record_ms;    /* the timestamp for records */

    /* The chunk that the log has yet to catch up with. Nothing is committed meanwhile. */
    struct {
        struct cdc_shard *shard; /* or NULL */
        struct cdc_position mark;
        bool is_last;
    } chunk;
    int64_t next_chunk_ms;

    uint64_t begun_surveys, believed_surveys;
    /* By the servers' clocks: before the last survey began, and the last that has left nothing to
     * do. */
    int64_t surveying_us, surveyed_us;
    int64_t next_survey_ms;
    int64_t survey_cost_ms;
    struct map unknown; /* by cdc_shard_key: tables with no shard, of which no more need be asked */
    size_t waiting_tables;       /* that the last survey left for the next to adopt */
    struct map refusals;         /* by topic: why its table could not be made of late */
    json_t *skipped;             /* reports of the tables that cannot be followed */
    bool may_have_whole_targets; /* that are still hidden */

    int64_t copying_since_ms; /* by the wall clock; or 0 */
    int64_t reported_ms;
};

static inline int64_t cdc_steady_ms(void)
{
    return io_system()->steady_ms(io_system());
}

static inline int64_t cdc_wall_ms(void)
{
    return io_system()->wall_ms(io_system());
}

static inline struct cdc_target *cdc_target_at(const struct cdc_run *run, size_t index)
{
    return run->targets.entries[index].value;
}

static inline struct cdc_shard *cdc_shard_at(const struct cdc_run *run, size_t index)
{
    return run->shards.entries[index].value;
}

/* The latest time of its transactions and heartbeats; or 0. */
static inline int64_t cdc_heard_us(const struct cdc_server *server)
{
    return server->run->boundaries.reached_us[server->index];
}

/* Whether it takes changes. */
static inline bool cdc_target_is_active(const struct cdc_target *target)
{
    return !target->is_stale && !target->problem.code;
}

/* ---- servers.c ---- */

/* Fills `servers` from the order, and connects to none. */
bool cdc_servers_prepare(struct cdc_run *run, struct error *err);
/* Connects. */
bool cdc_server_open(struct cdc_server *server, struct error *err);
void cdc_servers_close(struct cdc_run *run);
/* Puts the server's address before the message. Returns false. */
bool cdc_server_failed(const struct cdc_server *server, struct error *err);
/* Tells the servers what is stored: now, or if they have not heard for a second. */
bool cdc_acknowledge(struct cdc_run *run, struct error *err);
bool cdc_keep_alive(struct cdc_run *run, struct error *err);

/* ---- state.c: targets and shards in memory ---- */

/* Valid until the next call. */
struct bytes cdc_shard_key(struct cdc_server *server, const char *schema, const char *name);
struct cdc_shard *cdc_shard_find(struct cdc_server *server, const char *schema, const char *name);
/* A loading one, with no columns. */
struct cdc_shard *cdc_shard_add(struct cdc_server *server, struct cdc_target *target,
                                const char *schema, const char *name);
void cdc_shard_remove(struct cdc_shard *shard);
/* The same, and its target is stale. That keeps its rows until it has a shard to load. */
void cdc_shard_give_up(struct cdc_shard *shard);
/* These have its note stored with the next commit. */
void cdc_shard_touch(struct cdc_shard *shard);
void cdc_target_touch(struct cdc_run *run, struct cdc_target *target);
/* Makes a stale one if there is none. */
struct cdc_target *cdc_target_open(struct cdc_run *run, const char *topic);
void cdc_target_remove(struct cdc_run *run, struct cdc_target *target);
/* Whether it is active, and no shard of it is in a phase up to `phase`. */
bool cdc_target_is_past(const struct cdc_target *target, enum cdc_phase phase);
void cdc_bindings_free(struct cdc_binding *columns, size_t count);
void cdc_state_free(struct cdc_run *run);

/* Pauses the target for `problem`, or with NULL makes it stale. If it has part of a transaction,
 * that takes a restart: this then fails, as cdc_restart does. */
bool cdc_halt(struct cdc_run *run, struct cdc_target *target, const struct error *problem,
              struct error *err);
/* Returns false, and has the step start a new run once this one has unwound. */
bool cdc_restart(struct cdc_run *run, struct error *err);
/* Starts the shard's copy from its first row: over the rows that it has, unless it is loading. */
void cdc_copy_again(struct cdc_shard *shard);

/* ---- progress.c: the same as notes ---- */

bool cdc_progress_read(struct cdc_run *run, const json_t *notes, struct error *err);
/* Appends what has changed since the last call. */
void cdc_progress_write(struct cdc_run *run, struct buffer *changes);

/* ---- sink.c: the node's transaction ---- */

/* Calls a path under the job's own, or with a "/" first under /api/v1. Takes `body`. */
bool cdc_call(struct cdc_run *run, const char *method, const char *path, json_t *body, json_t **out,
              struct error *err);
/* Fences earlier workers, and reads the progress. */
bool cdc_sink_open(struct cdc_run *run, struct error *err);
bool cdc_sink_add(struct cdc_run *run, struct cdc_target *target, struct bytes record,
                  struct error *err);
/* Only between the sources' transactions, and with no chunk under way. */
bool cdc_commit(struct cdc_run *run, struct error *err);

/* ---- rows.c ---- */

/* The values suit the shard's columns. Either may be NULL, as in `struct cdc_event`. A row that
 * cannot be stored halts the target. */
bool cdc_send_row(struct cdc_shard *shard, const struct cdc_value *before,
                  const struct cdc_value *after, struct error *err);
bool cdc_send_delete(struct cdc_run *run, struct cdc_target *target, struct bytes packed_key,
                     struct error *err);
bool cdc_send_truncate(struct cdc_run *run, struct cdc_target *target, struct error *err);

/* ---- mapping.c: what the definition makes of a table ---- */

/* Indexes of a table's columns. */
struct cdc_key {
    size_t columns[KEY_COLUMNS_MAX];
    size_t count;
};

bool cdc_matches(struct bytes glob, const char *schema, const char *name);
bool cdc_wants(void *server, const char *schema, const char *name);
/* These two give text for the caller to free. The second is for people. */
char *cdc_topic_of(const struct cdc_server *server, const char *schema, const char *name);
char *cdc_name_of(const struct cdc_server *server, const char *schema, const char *name);
bool cdc_omits(const struct cdc_run *run, const struct cdc_table *table, const char *column);
/* A new list of the rules that match none of the listed tables or columns. */
json_t *cdc_idle_rules(const struct cdc_run *run);
/* NULL unless the table's target has one. */
const char *cdc_shard_column(const struct cdc_run *run, const struct cdc_table *table);
/* Fails, with the remedy, for a listed table that cannot be followed. */
bool cdc_choose_key(const struct cdc_run *run, const struct cdc_table *table, struct cdc_key *out,
                    struct error *err);
/* Fails unless a table is meant to share its target with that other one. */
bool cdc_check_sharing(const struct cdc_server *server, const struct cdc_table *table,
                       const struct cdc_server *other, const char *schema, const char *name,
                       struct error *err);
/* Adds a column to a list that schema_parse is to read once schema_format has written it. */
struct field *cdc_declare(struct schema *list, const char *name, struct type type,
                          struct type element);
/* A new object with the settings of a new target. Fails for columns that no table can have. */
bool cdc_new_settings(const struct cdc_run *run, const struct cdc_table *table,
                      const struct cdc_key *key, json_t **out, struct error *err);

/* ---- targets.c: their tables in the node ---- */

/* Whether the node's refusal is about one table, and would be repeated. */
bool cdc_is_refusal(const struct error *err);
/* Finds those that have been dropped, made again or altered. */
bool cdc_targets_look(struct cdc_run *run, struct error *err);
/* A refusal, unless the topic is missing, empty or this job's. */
bool cdc_check_vacant(struct cdc_run *run, const char *topic, bool *exists, struct error *err);
/* For a target with no id: makes its table, or takes over an empty one. */
bool cdc_target_make(struct cdc_run *run, struct cdc_target *target, const struct cdc_table *table,
                     const struct cdc_key *key, struct error *err);
/* How long the oldest record that its writer has yet to take has waited. */
bool cdc_target_lag(struct cdc_run *run, const struct cdc_target *target, int64_t *lag_ms,
                    struct error *err);
bool cdc_target_load_schema(struct cdc_run *run, struct cdc_target *target, struct error *err);
/* Takes `changes`, the body of an alter, and does nothing if that leaves nothing to do. */
bool cdc_target_alter(struct cdc_run *run, struct cdc_target *target, json_t *changes, bool hides,
                      struct error *err);
/* Gives it the definition's settings, if those have changed. */
bool cdc_target_configure(struct cdc_run *run, struct cdc_target *target, struct error *err);
/* Just after a commit: shows those that have become whole. */
bool cdc_targets_show(struct cdc_run *run, struct error *err);

/* With all their rows committed: tells the node which are as their sources, and up to when. */
bool cdc_targets_publish(struct cdc_run *run, struct error *err);

/* ---- columns.c ---- */

/* Makes the shard's columns, and its target's, follow a definition. A change that cannot be
 * followed halts the target. */
bool cdc_columns_follow(struct cdc_shard *shard, const struct cdc_table *table, bool is_listed,
                        struct error *err);
/* Gets columns that match the definition ready for packing its rows. */
bool cdc_columns_prepare(struct cdc_shard *shard, const struct cdc_table *table, struct error *err);
/* As CDC_RENAME_COLUMN tells of it. */
void cdc_columns_rename(struct cdc_shard *shard, const char *old_name, const char *new_name);
bool cdc_columns_is_key(const struct cdc_shard *shard, const char *name);
/* Drops the target's columns that no shard fills. */
bool cdc_columns_prune(struct cdc_run *run, struct cdc_target *target, struct error *err);

/* ---- survey.c: what the catalogues say ---- */

static inline bool cdc_is_surveying(const struct cdc_run *run)
{
    return run->begun_surveys > run->believed_surveys;
}

/* Lists each server's tables, and takes a mark. */
bool cdc_survey_begin(struct cdc_run *run, struct error *err);
/* Whether every log has reached its mark. */
bool cdc_survey_is_ripe(const struct cdc_run *run);
bool cdc_survey_believe(struct cdc_run *run, struct error *err);
void cdc_survey_soon(struct cdc_run *run);

/* ---- copy.c ---- */

/* Sends the next chunk that is due, if any, and sets `chunk`. */
bool cdc_chunk_begin(struct cdc_run *run, struct error *err);
/* Once the log has reached its mark. */
void cdc_chunk_end(struct cdc_run *run);

/* ---- events.c, follow.c, report.c, plan.c ---- */

/* For a server that is held: begins its transaction, if the boundaries now let it in. */
void cdc_try_begin(struct cdc_server *server);
/* Any but CDC_IDLE. */
bool cdc_take_event(struct cdc_server *server, const struct cdc_event *event, struct error *err);
/* Ends only by failing. */
bool cdc_follow(struct cdc_run *run, struct error *err);
bool cdc_report(struct cdc_run *run, struct error *err);
/* A new object: {"source", "table"}, and "message" and "hint" unless `trouble` is NULL or none. */
json_t *cdc_describe(const struct cdc_server *server, const char *schema, const char *name,
                     const struct error *trouble);
bool cdc_plan(struct cdc_run *run, json_t *answer, struct error *err);
