#include "jobs/upkeep/due.h"

#include <math.h>
#include <sys/param.h>

enum {
    COMPACTION_DELAY_MS = 1000,
    MANIFESTS_DELAY_MS = 600000,
    MANIFESTS_COMMITS = 50,
    SLACK_SHARE = 10, /* of an age, or of tarn.max-snapshots */
    SLACK_MS_MIN = 1000,
    SLACK_MS_MAX = 3600000,
};

/* A wrong type or a row past its time misleads readers; the next two slow them; the last two only
 * take space. */
static const double weights[UPKEEP_TASK_COUNT] = {
    [UPKEEP_RETYPE] = 100,  [UPKEEP_TTL] = 8,    [UPKEEP_COMPACTION] = 4,
    [UPKEEP_MANIFESTS] = 2, [UPKEEP_EXPIRY] = 1, [UPKEEP_ORPHANS] = 0.1,
};

int64_t dues_slack_ms(int64_t age_ms)
{
    return MAX(MIN(age_ms / SLACK_SHARE, SLACK_MS_MAX), SLACK_MS_MIN);
}

void dues_want(struct dues *dues, enum upkeep_task task, int64_t at_ms)
{
    if (at_ms && (!dues->at_ms[task] || at_ms < dues->at_ms[task]))
        dues->at_ms[task] = at_ms;
}

void dues_clear(struct dues *dues, enum upkeep_task task)
{
    dues->at_ms[task] = 0;
    dues->commit_counts[task] = 0;
}

void dues_note_litter(struct dues *dues, const struct settings *settings, int64_t now_ms)
{
    if (settings->collects_garbage && settings->orphan_age_ms)
        dues_want(dues, UPKEEP_ORPHANS, now_ms + settings->orphan_age_ms);
}

void dues_note_commit(struct dues *dues, const struct settings *settings, int64_t now_ms)
{
    int64_t *counts = dues->commit_counts;
    for (size_t task = 0; task < UPKEEP_TASK_COUNT; task++)
        counts[task]++;
    if (settings->ttl_ms)
        dues_want(dues, UPKEEP_TTL, now_ms + dues_slack_ms(settings->ttl_ms));
    dues_want(dues, UPKEEP_COMPACTION, now_ms + COMPACTION_DELAY_MS);
    dues_want(dues, UPKEEP_MANIFESTS,
              now_ms + (counts[UPKEEP_MANIFESTS] < MANIFESTS_COMMITS ? MANIFESTS_DELAY_MS : 0));
    int64_t age_ms = MIN(settings->snapshot_age_ms, settings->ref_age_ms);
    if (counts[UPKEEP_EXPIRY] >= settings->snapshots_max / SLACK_SHARE)
        age_ms = 0;
    if (settings->collects_garbage)
        dues_want(dues, UPKEEP_EXPIRY, now_ms + dues_slack_ms(age_ms));
    dues_note_litter(dues, settings, now_ms);
}

enum upkeep_task dues_first(const struct dues *dues)
{
    enum upkeep_task first = UPKEEP_TASK_COUNT;
    for (enum upkeep_task task = 0; task < UPKEEP_TASK_COUNT; task++)
        if (dues->at_ms[task] &&
            (first == UPKEEP_TASK_COUNT || dues->at_ms[task] < dues->at_ms[first]))
            first = task;
    return first;
}

double dues_worth(const struct dues *dues, int64_t now_ms)
{
    double worth = 0;
    for (size_t task = 0; task < UPKEEP_TASK_COUNT; task++)
        if (dues->at_ms[task] && dues->at_ms[task] <= now_ms)
            worth += weights[task] * log2(2 + (double)dues->commit_counts[task]);
    return worth;
}

json_t *dues_to_json(const struct dues *dues)
{
    json_t *json = json_object();
    for (size_t task = 0; task < UPKEEP_TASK_COUNT; task++)
        if (dues->at_ms[task])
            json_object_set_new(json, upkeep_task_names[task], json_integer(dues->at_ms[task]));
    return json;
}

void dues_from_json(struct dues *dues, const json_t *json)
{
    for (size_t task = 0; task < UPKEEP_TASK_COUNT; task++)
        dues->at_ms[task] = json_integer_value(json_object_get(json, upkeep_task_names[task]));
}
