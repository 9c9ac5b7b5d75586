/* recovery.h: backup, restore, verify and rebuild, as docs/backup.md describes them. Each blocks,
 * and fills `report`. */
#pragma once

#include "jobs/backup/audit.h"
#include "jobs/move/ferry.h"
#include "node/config.h"

typedef void audit_progress(const struct audit_counts *counts);

bool recovery_back_up(const char *server, const char *folder, audit_progress *progress,
                      json_t *report, struct error *err);

/* One of the first three says what to check. Damage is no failure. */
struct verify_order {
    const char *server;
    const char *backup;
    const struct node_config *config; /* of a stopped node */
    const char *const *topics;
    size_t topic_count;
    audit_progress *progress; /* or NULL */
};

bool recovery_verify(const struct verify_order *order, json_t *report, struct error *err);

struct restore_order {
    const char *backup;
    const struct node_config *config;                    /* of the new node */
    void (*progress)(const struct ferry_counts *counts); /* or NULL */
    bool takes_over;                                     /* jobs that reach other systems go on */
    bool is_dry_run;
};

bool recovery_restore(const struct restore_order *order, json_t *report, struct error *err);

bool recovery_rebuild(const struct node_config *config, bool is_dry_run, json_t *report,
                      struct error *err);

/* For the files of this folder: pauses the jobs that `picks` is true of, and adds their names. */
bool recovery_pause_jobs(struct metastore *metastore, bool (*picks)(const struct job_row *row),
                         json_t *names, struct error *err);
/* Adds a sentence to the report's "notes". */
PRINTF(2) void recovery_note(json_t *report, const char *format, ...);
