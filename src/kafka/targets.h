/* targets.h: the list of topics, each with a list of partitions, that many requests carry and their
 * responses repeat. */
#pragma once

#include "catalog/catalog.h"
#include "kafka/request.h"

/* The first member of a handler's own struct for one partition. */
struct target {
    uint64_t topic_id; /* 0 if there is no such topic */
    int32_t partition;
    enum kafka_code code; /* starts as KAFKA_UNKNOWN_TOPIC_OR_PARTITION if it is that */
};

struct target_topic {
    struct bytes name;
    size_t count;
    uint8_t *items;
};

/* Lives in the request's memory, and does not point into its input. */
struct targets {
    bool is_null;
    struct target_topic *topics;
    size_t topic_count;
    struct target **all; /* every topic's, in order */
    size_t count;
};

/* Reads what follows the partition's index, tags included. `topic` is NULL if it is unknown. */
typedef void target_reader(struct request *request, const struct topic *topic,
                           struct target *target);
/* Writes all of a partition's fields but its tags. */
typedef void target_writer(struct request *request, const struct target *target);

/* Checks the grant that the API's guard names. A topic that is denied is as one that is unknown,
 * but has KAFKA_TOPIC_AUTHORIZATION_FAILED. `read` is NULL where partitions are bare indexes. */
struct targets targets_read(struct request *request, size_t item_size, target_reader *read);
void targets_write(struct request *request, const struct targets *targets, target_writer *write);
/* The writer for a response that has only the index and the error code. */
target_writer target_write_code;

/* Gives `code` to each target that has no error yet. */
void targets_refuse(const struct targets *targets, enum kafka_code code);
/* Gives it to all, unless it is KAFKA_NONE. */
void targets_deny(const struct targets *targets, enum kafka_code code);
/* Checks the grants again, for a request that has waited. */
void targets_recheck(struct request *request, const struct targets *targets);

/* Kafka's code for a disk that failed, or the older one that makes a client retry. */
static inline enum kafka_code storage_code(const struct request *request, int16_t from_version)
{
    return request->version >= from_version ? KAFKA_STORAGE_ERROR : KAFKA_NOT_LEADER_OR_FOLLOWER;
}
