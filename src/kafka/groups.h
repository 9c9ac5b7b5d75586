/* groups.h: what the handlers of consumer groups share. */
#pragma once

#include "kafka/targets.h"
#include "stream/stream.h"

enum kafka_code group_status_code(enum group_status status);
/* KAFKA_INVALID_GROUP_ID for a name that is empty or too long. */
enum kafka_code group_name_code(struct bytes name);
/* For the outcome of storing or deleting offsets. */
enum kafka_code group_write_code(const struct request *request, const struct stream_request *write);
/* Reads a group's name, a generation, a member id and, if the version has it, an instance id. */
struct group_caller group_read_caller(struct request *request, int16_t instance_from_version);
/* The group if it has members, or NULL. */
const struct group *group_find_active(const struct request *request, struct bytes name);
bool group_has_offsets(const struct request *request, struct bytes name);

/* In commits.c: one partition of a request that stores or deletes offsets. */
struct offset_target {
    struct target target;
    struct stream_offset offset;
};

/* Reads what ends each of them. */
void offset_target_read_metadata(struct request *request, struct target *target);
/* The offsets of those that have no error, in the request's memory. */
const struct stream_offset *offset_targets_collect(struct request *request,
                                                   const struct targets *targets, size_t *count);
