/* task.h: one step of a table's maintenance. It runs in a worker, and may block.
 *
 * The node runs one task at a time for a table, so no other task changes the table or deletes its
 * files meanwhile. Its writer and other engines do go on. A worker may be killed at any moment:
 * what a task has stored but not committed is then an orphan, which a later task removes. */
#pragma once

#include "catalog/settings.h"
#include "jobs/job.h"

/* In the order in which they run. */
enum upkeep_task {
    UPKEEP_RETYPE,
    UPKEEP_TTL,
    UPKEEP_COMPACTION,
    UPKEEP_MANIFESTS,
    UPKEEP_EXPIRY,
    UPKEEP_ORPHANS,
    UPKEEP_TASK_COUNT,
};

/* "retype", "ttl" and so on; ends with NULL. */
extern const char *const upkeep_task_names[UPKEEP_TASK_COUNT + 1];

/* All of it is borrowed for the call. */
struct upkeep {
    const struct job_site *site;
    const char *topic;
    uint64_t topic_id;
    struct table_name name;
    /* The only folder in which a task may delete what it did not write; "" if there is none. */
    const char *own_folder;
    /* Policies are resolved: the table's own, then its namespace's, then the node's. */
    const struct settings *settings;
    const struct metadata *metadata; /* from `lake`, just before the task; copy it to keep it */
    const json_t *rescued;           /* counts by column, as tables_status gives them */
    const json_t *arguments;         /* of a job_request; NULL in ordinary maintenance */
    const json_t *published;         /* as publish_needs gives it */
    int64_t now_ms;
    int64_t lease_ms; /* live.lease */
    bool is_forced;   /* somebody asked: do all that is worth doing, however little */
    bool is_dry_run;  /* change nothing, and report what would be done */
};

/* Starts empty, which says that there was nothing to do. */
struct upkeep_report {
    /* What was done, in a few words that suit a dry run too: "120 files into 2". */
    struct buffer summary;
    json_t *details; /* NULL, or a new object for whoever asked: {"input_files": 120} */
    /* A task that nobody asked for should do a bounded piece of work, the most useful first. This
     * says that it did some and that more is left, so it is run again. Ignored in a dry run. */
    bool has_more;
    /* When to run it again although the table has not changed, as a wall time; 0 for never. */
    int64_t again_ms;
};

/* ERROR_CONFLICT is no failure: the task is soon run again, on the newer table. */
typedef bool upkeep_run(const struct upkeep *upkeep, struct upkeep_report *report,
                        struct error *err);

upkeep_run upkeep_retype;
upkeep_run upkeep_ttl;
upkeep_run upkeep_compact;
upkeep_run upkeep_manifests;
upkeep_run upkeep_expire;
upkeep_run upkeep_orphans;
