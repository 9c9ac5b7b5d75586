/* order.h: what the node asks of a worker for an erasure. Both are the same executable.
 *
 *   {"task", "where", "defaults", "folder": the job's, unless it only checks or counts,
 *    "tables": [the table, its changelog or null, its dead letters or null], each as
 *        {"name", "id", "namespace", "table", "folder", "settings"}}
 *
 * The answer is {"summary", "found": {...}, "unreached": [{"what", "remedy"}]}. */
#pragma once

#define WORK_ERASURE "erasure"

/* These two change nothing. */
#define ERASURE_CHECK "check"
#define ERASURE_COUNT "count"

/* A job's stages, in order. The node does ERASURE_LEASES and ERASURE_CLEAN_UP by itself. */
enum erasure_stage {
    ERASURE_COMMIT,
    ERASURE_SEARCH,
    ERASURE_TABLE,
    ERASURE_CHANGELOG,
    ERASURE_LETTERS,
    ERASURE_LEASES,
    ERASURE_SWEEP,
    ERASURE_CLEAN_UP,
    ERASURE_DONE,
    ERASURE_STAGE_COUNT,
};

/* Also the names of their tasks. Ends with NULL. */
extern const char *const erasure_stage_names[ERASURE_STAGE_COUNT + 1];

/* In the order of "tables". */
enum erasure_part { PART_TABLE, PART_CHANGELOG, PART_LETTERS, PART_COUNT };
