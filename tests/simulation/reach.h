/* reach.h: which kinds of step and fault the seeds have reached, counted across their processes. */
#pragma once

#include <stdbool.h>

enum step {
    STEP_CREATE,
    STEP_DROP,
    STEP_PRODUCE,
    STEP_REFUSAL,
    STEP_UNANSWERED_STORED,
    STEP_UNANSWERED_GONE,
    STEP_RETRY,
    STEP_TRANSACTION,
    STEP_ABORT,
    STEP_OFFSETS,
    STEP_FETCH,
    STEP_RETENTION,
    STEP_OFFLOAD,
    STEP_COLD_READ,
    STEP_TORN_TAIL,
    STEP_APPEND_COMMIT,
    STEP_KEYED_COMMIT,
    STEP_DEAD_LETTERS,
    STEP_CHANGELOG,
    STEP_INDEX_PART,
    STEP_ALTER,
    STEP_LIVE,
    STEP_LEASE,
    STEP_LOOKUP,
    STEP_IDLE_READS,
    STEP_COMPACTION,
    STEP_CARRIED_DELETES,
    STEP_REGROUP,
    STEP_EXPIRY,
    STEP_DELETION,
    STEP_ORPHANS,
    STEP_REBUILD,
    STEP_CLEAN_STOP,
    STEP_FAILED_START,
    STEP_CLOCK_FORWARD,
    STEP_CLOCK_BACK,
    STEP_FULL_DISK,
    STEP_STUCK_TABLE,
    STEP_INDEXES_DELETED,
    STEP_FLIP_READ,
    STEP_FLIP_NAMED,
    STEP_ALLOCATION_STOP,
    STEP_COUNT,
};

/* The faults that strike at a file call. */
enum fault {
    FAULT_POWER,
    FAULT_KILL,
    FAULT_SYNC,
    FAULT_WRITE,
    FAULT_SPACE,
    FAULT_CALL, /* any other call fails */
    FAULT_ALLOCATION,
    FAULT_COUNT,
};

/* A call is in one of the areas that its path names, and perhaps in one of the last four too. */
enum fault_area {
    AREA_JOURNAL,
    AREA_CHECKPOINT,
    AREA_OFFLOADED,
    AREA_METASTORE,
    AREA_STAGING,
    AREA_DATA,
    AREA_METADATA,
    AREA_LIVE,
    AREA_INDEX,
    AREA_OTHER,
    AREA_START,
    AREA_COMPACTION,
    AREA_EXPIRY,
    AREA_REBUILD,
    AREA_COUNT,
};

extern const char *const fault_names[FAULT_COUNT];

/* Before the first seed's process. */
void reach_start(void);
void reach(enum step step);
void reach_fault(enum fault fault, enum fault_area area);

/* Each asks for more than the one before. */
enum reach_goal {
    GOAL_COMMON, /* each fault, and each step but those that few seeds come to */
    GOAL_ALL,    /* each step, and a fault in each area */
    GOAL_PAIRS,  /* each fault in each area */
};

bool reach_is_whole(enum reach_goal goal);
void reach_print(void);
