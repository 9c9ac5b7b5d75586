/* configs.h: table settings as Kafka's topic configs, for the handlers that change topics. */
#pragma once

#include "catalog/catalog.h"
#include "kafka/request.h"

/* Kafka's numbers. */
enum config_operation { CONFIG_SET, CONFIG_DELETE, CONFIG_APPEND, CONFIG_SUBTRACT };

struct config {
    struct bytes name;
    struct bytes value; /* or null */
    int8_t operation;
};

struct configs {
    struct config *items;
    size_t count;
};

struct configs configs_read(struct request *request, bool has_operations);
/* Adds to `changes` a string for each config that is set and a null for each that is deleted.
 * Lists are changed from their values in `topic`, which is NULL for a new one. */
bool configs_to_changes(struct request *request, struct configs configs, const struct topic *topic,
                        json_t *changes, struct error *err);
/* Writes the configs in effect under these explicit settings, as CreateTopics lists them. */
void configs_write_brief(struct request *request, const json_t *settings);

/* The named topic, for the caller to release, or NULL with ERROR_NOT_FOUND. */
const struct topic *configs_find_topic(struct request *request, struct bytes name,
                                       struct error *err);
/* Fails with ERROR_UNAVAILABLE if the request should start no more changes. */
bool configs_may_start(const struct request *request, struct error *err);
/* For the outcome of a change to a topic, once its name and partition count are known to be good.
 */
enum kafka_code configs_error_code(const struct request *request, const struct error *err);
