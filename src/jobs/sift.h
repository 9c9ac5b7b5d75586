/* sift.h: each record of a topic that the journal or its offloaded objects have, in no order and
 * some perhaps twice. Calls block. */
#pragma once

#include "jobs/job.h"
#include "records/batch.h"

struct sift {
    const struct job_site *site;
    const char *topic;
    int64_t topic_id;
    /* Journal positions. An `until` of INT64_MAX becomes the topic's end as the sift begins. */
    int64_t after, until;
    bool skips_aborted; /* and what consumers can no longer fetch */
    /* JSON_PADDING_BYTES are readable after the record. */
    bool (*take)(void *context, const struct batch *batch, int32_t partition,
                 const struct record *record, struct error *err);
    void *context;
};

bool sift_run(struct sift *sift, struct error *err);
