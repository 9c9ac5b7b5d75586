/* upstream.h: the Kafka cluster that a mirror follows. Calls block. It joins no group and writes
 * nothing there. */
#pragma once

#include <jansson.h>

#include "jobs/mirror/rdkafka.h"

enum { UPSTREAM_TIMEOUT_MS = 10000 };

struct upstream {
    const char *brokers;
    json_t *properties;
    /* For the records to copy, which are the committed ones. */
    rd_kafka_t *reader;
    rd_kafka_queue_t *records;
    /* For all questions, which so wait behind no fetch. It sees open transactions too. */
    rd_kafka_t *prober;
    rd_kafka_queue_t *answers;

    unsigned trouble_count; /* connections that have failed */
    bool is_refused;        /* one did so at TLS or SASL */
    char last_trouble[400];
};

/* `source` is zeroed, and must be closed after a failure too. `brokers` is borrowed. */
bool upstream_open(struct upstream *source, const char *brokers, json_t *properties,
                   struct error *err);
/* After every partition has been stopped and every topic destroyed. */
void upstream_close(struct upstream *source);
/* Brings `trouble_count` up to date: it then covers all records that have been taken. */
void upstream_poll(struct upstream *source);
/* Has the reader fetch on at once, if it paused because its queue was full. */
void upstream_wake(struct upstream *source);
/* Fills `err` for a failed call about `what`, with the last trouble if that is likely the cause. */
bool upstream_fail(struct upstream *source, rd_kafka_resp_err_t code, const char *what,
                   struct error *err);

/* ERROR_INVALID if it is the cluster with that id. */
bool upstream_check_other(struct upstream *source, const char *cluster_id, struct error *err);
/* A new object of each topic's partition count; 0 for one that is not ready. */
bool upstream_topics(struct upstream *source, json_t **out, struct error *err);
/* For each name in the object `topics`, sets the configs that a mirror copies as an object of
 * strings, or else a string that says why there are none. */
bool upstream_configs(struct upstream *source, json_t *topics, struct error *err);
/* Fills `out` with each partition's RD_KAFKA_OFFSET_BEGINNING or RD_KAFKA_OFFSET_END. */
bool upstream_offsets(struct upstream *source, const char *topic, int32_t count, int64_t which,
                      int64_t *out, struct error *err);

/* A new object with a member for each consumer group: whether it has members. */
bool upstream_groups(struct upstream *source, json_t **out, struct error *err);
/* The caller destroys `*out`. */
bool upstream_positions(struct upstream *source, const char *group,
                        rd_kafka_topic_partition_list_t **out, struct error *err);
