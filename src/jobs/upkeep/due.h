/* due.h: when each task of one table's maintenance is next worth a look. Times are wall times.
 *
 * Only a change of the table or its policy, or a task's own word, makes a task due. So a table that
 * nobody writes to is soon never looked at. */
#pragma once

#include "jobs/upkeep/task.h"

/* `{0}` has nothing due. */
struct dues {
    int64_t at_ms[UPKEEP_TASK_COUNT];         /* 0 for never */
    int64_t commit_counts[UPKEEP_TASK_COUNT]; /* since the task last began */
};

/* Has the task run no later than `at_ms`; 0 changes nothing. */
void dues_want(struct dues *dues, enum upkeep_task task, int64_t at_ms);
/* The task is about to see all that has happened so far. */
void dues_clear(struct dues *dues, enum upkeep_task task);
void dues_note_commit(struct dues *dues, const struct settings *settings, int64_t now_ms);
/* Files may have been written that no commit will name. */
void dues_note_litter(struct dues *dues, const struct settings *settings, int64_t now_ms);

/* The task with the earliest time, which may be to come; UPKEEP_TASK_COUNT if none has one. */
enum upkeep_task dues_first(const struct dues *dues);
/* How useful the tasks that are due would be; 0 if none is. */
double dues_worth(const struct dues *dues, int64_t now_ms);

/* A new object of times by task, and the reverse. */
json_t *dues_to_json(const struct dues *dues);
void dues_from_json(struct dues *dues, const json_t *json);

/* How long what passes an age limit may wait, so that it goes in batches. */
int64_t dues_slack_ms(int64_t age_ms);
