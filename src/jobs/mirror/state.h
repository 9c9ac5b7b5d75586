/* state.h: what the files of a mirror's step share. Calls block.
 *
 * The node's journal is the only record of progress: a partition there ends at the next offset to
 * read, and takes a shipment only at that end. */
#pragma once

#include "base/io.h"
#include "base/map.h"
#include "iceberg/json.h"
#include "jobs/mirror/upstream.h"
#include "records/batch.h"

/* The last record copied, by which the source's log is known again. */
struct anchor {
    int64_t offset; /* -1 for none */
    uint64_t digest;
};

/* One partition. */
struct lane {
    struct followed *topic;
    int32_t partition;
    bool is_begun;  /* the node has a position for it */
    int64_t stored; /* the node's end */
    struct anchor stored_anchor;
    int64_t low, high; /* the source's, when it was examined */
    int64_t goal;      /* the source's end, when the mirror last was level with an earlier one */
    bool is_at_end;    /* of the committed records */

    /* What waits for the next shipment. */
    bool is_listed;
    int64_t next;
    struct anchor anchor;
    struct buffer batches;
    struct batch_builder builder; /* open if it has records */
    int64_t base_offset;
};

struct followed {
    char *name;
    uint64_t id; /* the node's; 0 while it has none */
    struct lane *lanes;
    int32_t lane_count;
    json_t *configs; /* the source's, as last given to the node; or NULL */
    bool is_compacted;
    rd_kafka_topic_t *handle; /* the reader's; or NULL */
    int32_t started_count;    /* lanes being read */
    unsigned trouble_count;   /* the source's, when the anchors were last checked */
    struct error problem;     /* why it is stopped; the next survey tries again */
};

struct mirroring {
    struct client *node;
    const char *name;
    const char *cluster_id;
    json_t *definition;
    bool is_dry_run;
    struct upstream source;
    struct schemas *schemas;
    struct map topics; /* by name */

    struct lane **listed;
    size_t listed_count;
    size_t listed_bytes, listed_batches;
    struct buffer shipment;
    int64_t sent_ms;
    struct followed *last_topic; /* of the last record */
    struct record_header *headers;
    size_t header_capacity;
    struct error failure; /* met while taking records */
};

static inline int64_t steady_ms(void)
{
    return io_system()->steady_ms(io_system());
}

static inline struct followed *topic_at(const struct mirroring *run, size_t index)
{
    return run->topics.entries[index].value;
}

/* ---- followed.c ---- */

/* Calls the node at /api/v1/mirrors/NAME and `suffix`. Takes `body`. */
bool call_node(struct mirroring *run, const char *method, const char *suffix, json_t *body,
               json_t **out, struct error *err);
/* Takes `settings`. */
bool alter_topic(struct mirroring *run, const char *name, json_t *settings, struct error *err);
/* Looks at the source, and starts reading each topic that has no problem. In a dry run it only
 * examines them. Nothing may wait for a shipment. */
bool followed_survey(struct mirroring *run, struct error *err);
/* Gives a problem to each topic whose table is too far behind to take more. */
bool followed_find_backlogged(struct mirroring *run, size_t *count, struct error *err);
/* Stops reading those that have met a problem. */
void followed_stop_troubled(struct mirroring *run);
void followed_free(struct mirroring *run);
/* Offsets that the source is known to have, and the node not. */
int64_t followed_lag(const struct followed *topic);
/* A new array of {"topic", "message", "hint", "is_passing"}, for the first hundred or so. */
json_t *followed_problems(const struct mirroring *run, size_t *count);

/* ---- continuity.c ---- */

uint64_t record_digest(const rd_kafka_message_t *message);
/* The text that the node keeps beside a partition's position. */
enum { ANCHOR_TEXT_BYTES = 48 };
void anchor_format(struct anchor anchor, char out[ANCHOR_TEXT_BYTES]);
struct anchor anchor_parse(const char *text);
/* Reads the topic's bounds at the source, and checks that its log there goes on from the node's.
 * ERROR_EXISTS if it does not. */
bool continuity_check(struct mirroring *run, struct followed *topic, struct error *err);

/* ---- copier.c ---- */

/* Stores where the lanes begin that have yet to. */
bool copier_begin(struct mirroring *run, struct followed *topic, struct error *err);
/* Copies records for about that long. None waits for a shipment afterwards. */
bool copier_run(struct mirroring *run, int64_t duration_ms, struct error *err);

/* ---- promote.c ---- */

bool promote_drain(struct mirroring *run, int64_t quiet_ms, json_t *answer, struct error *err);
/* The same checks, with no copying. */
bool promote_rehearse(struct mirroring *run, int64_t quiet_ms, json_t *notes, struct error *err);
bool promote_open(struct mirroring *run, bool others_import, json_t *answer, struct error *err);
