/* work.h: what a node and the worker of a flow say to each other.
 *
 * A flow is a job that follows one table: a pipeline, a route, a materialized view or a check. The
 * input of the work WORK_FLOW is {"task", "name", "definition", "table_zone"}, with the definition
 * as in definition.h and the node's default tarn.time-zone, if it has one.
 *
 * TASK "plan" changes nothing. It fails if the definition cannot work, and otherwise answers
 *
 *   {"source": TOPIC,           the table that the flow follows; absent if it follows none
 *    "reads": [NAME],           optional: every other table or view that it needs
 *    "targets": [TARGET],       optional: the tables that it writes
 *    "start": any,              optional: the definition's "since", resolved
 *    "restarts": true,          optional: another definition's results are of no use to this one,
 *                               so a replacement reruns the job
 *    "mode": TEXT,              optional: how it works, in a few words for `tarn jobs show`
 *    ...}                       whatever else the worker wants to find again
 *
 * A TARGET is {"table": TOPIC, "columns": as tarn.columns, "key": as tarn.key, "settings": {...},
 * "is_own": true}, of which the last three are optional. The node makes the table, or adds the
 * columns that it lacks. Nobody else may write to one that is the flow's own, and a replacement
 * that does not fit it makes it anew. A definition's "settings" lie over those of the
 * first target, and of those that the worker adds.
 *
 * TASK "follow" also has the "plan", and "targets": {TOPIC: id}. A replacement keeps the plan's
 * first "start", and a rerun from the beginning removes it. The task goes on until it fails. If it
 * answers, with {"summary"}, the job is done until it is replaced or rerun.
 *
 * ROUTES, under /api/v1/flows/NAME/:
 *
 *   POST sessions    Fences every earlier worker. Answers {"producer", "epoch", "notes": {...}}.
 *   POST shipments?producer=&epoch=&commit=   Takes what stream/shipment.h specifies, for targets
 *                    alone. Every note's value is JSON.
 *   POST targets     Takes one more TARGET, makes it fit, and answers {"id"}. May be repeated.
 *   POST status      Takes {"summary", "trouble": {"message", "hint"}, "details": {...}}, all
 *                    optional. The first one ends the job's back-off, so send it once the flow
 *                    works, and then at most once a second. It also keeps a transaction open.
 *                    Its details have "awaits_columns" while the source has none.
 *
 * ROUTES, under /api/v1/tables/TOPIC/. "offsets" has one for each partition, with commas between
 * them; those left out are 0. Both wait for up to "wait_ms" while there is nothing new.
 *
 *   GET ends?offsets=&wait_ms=   Answers {"id", "start": [...], "end": [...], "high": [...]}: for
 *                    each partition the first offset within retention, the last stable one and the
 *                    high watermark.
 *   GET batches?offsets=&bytes=&wait_ms=   Answers as batches.h specifies. An offset before "start"
 *                    is an error. */
#pragma once

#define WORK_FLOW "flow"

/* After a materialized view's name, the table of its state. */
#define FLOW_STATE_SUFFIX "__state"

/* In a plan: {SQL: the same with its macros expanded}, for each text that calls one. A materialized
 * view adds {NAME: SQL} for each plain view that it reads. */
#define PLAN_EXPANDED "expanded"

/* The note {"offsets": [...]}, and any other members: the next offset to read in each partition of
 * the source, or of its changelog if it is keyed. From this the node knows the job's lag, so move
 * it past markers too. Leave "offsets" out until the flow has taken the rows that it starts with.
 *
 * With no such note a flow begins at its plan's "start", or else with all rows of the table. That
 * must be the table and not the topic, which lacks the rows of `sql --into`, and still has those
 * that were rolled back. */
#define NOTE_POSITION "position"
/* In that note, from the first row on: whether the source had a key. A table can gain one, and the
 * position then means nothing. */
#define POSITION_IS_KEYED "is_keyed"

/* What the flow's kind keeps. One with no source sets "as_of_ms" to the wall clock before it loaded
 * the tables that its results are from, and the node then passes their watermarks on. */
#define NOTE_OPERATOR "operator"

/* A rerun has put all notes back to what they once were, and added this one. The topic of an append
 * source may have records after the position that are no longer rows, so take what lies between
 * the position and the present end from the table. Remove the note in the commit that gets there.
 */
#define NOTE_REWOUND "rewound"

enum {
    FLOWS_MAX = 64,
    FLOW_TARGETS_MAX = 1000,
    /* A rerun can only go back to a moment at which the notes took no more than this. */
    FLOW_REWINDABLE_BYTES_MAX = 2048,
};
