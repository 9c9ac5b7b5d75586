/* groups.h: what the handlers of consumer groups share. */
#pragma once

#include "kafka/targets.h"
#include "stream/stream.h"

enum { GROUP_OPERATIONS = 0x148 }; /* bits for the ACL operations read, delete and describe */

enum kafka_code group_status_code(enum group_status status);
enum kafka_code crew_status_code(enum crew_status status);
/* KAFKA_INVALID_GROUP_ID for a name that is empty or too long. */
enum kafka_code group_name_code(struct bytes name);
/* For the outcome of storing or deleting offsets. */
enum kafka_code group_write_code(const struct request *request, const struct stream_request *write);
/* Reads a group's name, a generation, a member id and, if the version has it, an instance id. */
struct group_caller group_read_caller(struct request *request, int16_t instance_from_version);
/* The group if it has members, or NULL. */
const struct group *group_find_active(const struct request *request, struct bytes name);
/* The same for a group of the newer protocol. A name has members of only one at a time. */
const struct crew *group_find_crew(const struct request *request, struct bytes name);
const char *group_crew_state(const struct crew *crew);
/* For a member of one protocol that meets those of the other: it is to ask again. */
enum kafka_code group_wait_for_others(const struct request *request, struct error *err);
/* Whether the caller may commit offsets; call it just before storing them. `stale` is the code for
 * an old epoch in a crew. */
enum kafka_code group_commit_code(const struct request *request, const struct group_caller *caller,
                                  enum kafka_code stale);
struct bytes group_client_host(struct request *request);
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
