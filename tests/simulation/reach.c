#include "reach.h"

#include <stdio.h>
#include <sys/mman.h>

#include "trace.h"

static const char *const step_names[STEP_COUNT] = {
    [STEP_CREATE] = "topic made",
    [STEP_DROP] = "topic dropped",
    [STEP_PRODUCE] = "batch acknowledged",
    [STEP_REFUSAL] = "batch refused",
    [STEP_UNANSWERED_STORED] = "unanswered batch found stored",
    [STEP_UNANSWERED_GONE] = "unanswered batch found gone",
    [STEP_RETRY] = "retry known as a duplicate",
    [STEP_TRANSACTION] = "transaction committed",
    [STEP_ABORT] = "transaction aborted",
    [STEP_OFFSETS] = "group offset committed",
    [STEP_FETCH] = "batches fetched",
    [STEP_RETENTION] = "log start moved by retention",
    [STEP_OFFLOAD] = "object offloaded",
    [STEP_COLD_READ] = "offloaded object read",
    [STEP_TORN_TAIL] = "torn tail set aside",
    [STEP_APPEND_COMMIT] = "append table's commit read",
    [STEP_KEYED_COMMIT] = "keyed table's commit read",
    [STEP_DEAD_LETTERS] = "dead letters read",
    [STEP_CHANGELOG] = "changelog read",
    [STEP_INDEX_PART] = "index part in a file of its own",
    [STEP_ALTER] = "alter",
    [STEP_LIVE] = "live read",
    [STEP_LEASE] = "live files read again in their lease",
    [STEP_LOOKUP] = "look-up",
    [STEP_IDLE_READS] = "reads shown to change nothing",
    [STEP_COMPACTION] = "compaction handed over",
    [STEP_CARRIED_DELETES] = "deletes carried into a compaction",
    [STEP_REGROUP] = "manifests regrouped",
    [STEP_EXPIRY] = "snapshots expired",
    [STEP_DELETION] = "expired files deleted",
    [STEP_ORPHANS] = "orphans deleted",
    [STEP_REBUILD] = "key index rebuilt",
    [STEP_CLEAN_STOP] = "clean stop",
    [STEP_FAILED_START] = "start that failed",
    [STEP_CLOCK_FORWARD] = "clock jumped forward",
    [STEP_CLOCK_BACK] = "clock jumped back",
    [STEP_FULL_DISK] = "write met a full disk",
    [STEP_STUCK_TABLE] = "commit beside a stuck table",
    [STEP_INDEXES_DELETED] = "indexes deleted",
    [STEP_FLIP_READ] = "flipped bit read",
    [STEP_FLIP_NAMED] = "flipped bit's file named",
    [STEP_ALLOCATION_STOP] = "process stopped for memory",
};

const char *const fault_names[FAULT_COUNT] = {
    [FAULT_POWER] = "power",       [FAULT_KILL] = "kill",   [FAULT_SYNC] = "sync",
    [FAULT_WRITE] = "write",       [FAULT_SPACE] = "space", [FAULT_CALL] = "call",
    [FAULT_ALLOCATION] = "memory",
};

static const char *const area_names[AREA_COUNT] = {
    [AREA_JOURNAL] = "journal",      [AREA_CHECKPOINT] = "checkpoint",
    [AREA_OFFLOADED] = "offloaded",  [AREA_METASTORE] = "metastore",
    [AREA_STAGING] = "staging",      [AREA_DATA] = "data files",
    [AREA_METADATA] = "metadata",    [AREA_LIVE] = "live tails",
    [AREA_INDEX] = "key index",      [AREA_OTHER] = "other folders",
    [AREA_START] = "during a start", [AREA_COMPACTION] = "in compaction",
    [AREA_EXPIRY] = "in expiry",     [AREA_REBUILD] = "in a rebuild",
};

static struct counts {
    unsigned long steps[STEP_COUNT];
    unsigned long faults[FAULT_COUNT][AREA_COUNT];
} * counts;

void reach_start(void)
{
    counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(counts != MAP_FAILED, "cannot map the counters");
}

void reach(enum step step)
{
    counts->steps[step]++;
}

void reach_fault(enum fault fault, enum fault_area area)
{
    counts->faults[fault][area]++;
}

static bool is_rare(enum step step)
{
    return step == STEP_TORN_TAIL || step == STEP_REGROUP || step == STEP_DELETION ||
           step == STEP_CARRIED_DELETES || step == STEP_STUCK_TABLE;
}

bool reach_is_whole(enum reach_goal goal)
{
    bool is_whole = true;
    for (int step = 0; step < STEP_COUNT; step++)
        is_whole &= counts->steps[step] > 0 || (goal == GOAL_COMMON && is_rare(step));
    bool is_struck[AREA_COUNT] = {0};
    for (int fault = 0; fault < FAULT_COUNT; fault++) {
        bool strikes = false;
        for (int area = 0; area < AREA_COUNT; area++) {
            bool is_reached = counts->faults[fault][area] > 0;
            is_whole &= is_reached || goal != GOAL_PAIRS;
            strikes |= is_reached;
            is_struck[area] |= is_reached;
        }
        is_whole &= strikes;
    }
    for (int area = 0; area < AREA_COUNT; area++)
        is_whole &= is_struck[area] || goal == GOAL_COMMON;
    return is_whole;
}

void reach_print(void)
{
    for (int step = 0; step < STEP_COUNT; step++)
        printf("%-38s %8lu%s\n", step_names[step], counts->steps[step],
               counts->steps[step] ? "" : "  not reached");
    printf("\n%-16s", "faults");
    for (int fault = 0; fault < FAULT_COUNT; fault++)
        printf("%8s", fault_names[fault]);
    for (int area = 0; area < AREA_COUNT; area++) {
        printf("\n%-16s", area_names[area]);
        for (int fault = 0; fault < FAULT_COUNT; fault++)
            printf("%8lu", counts->faults[fault][area]);
    }
    printf("\n\n");
}
