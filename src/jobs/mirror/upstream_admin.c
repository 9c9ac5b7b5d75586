/* What takes librdkafka's admin calls: configs and groups. */
#include <stdlib.h>

#include "base/bytes.h"
#include "base/memory.h"
#include "jobs/mirror/upstream.h"

/* The configs that change what consumers or tables get. */
static const char *const copied_configs[] = {
    "cleanup.policy",    "delete.retention.ms",    "max.compaction.lag.ms", "min.compaction.lag.ms",
    "max.message.bytes", "message.timestamp.type", "retention.bytes",       "retention.ms"};

struct admin_call {
    rd_kafka_AdminOptions_t *options;
    rd_kafka_queue_t *queue;
    rd_kafka_event_t *event;
};

static struct admin_call admin_begin(struct upstream *source, rd_kafka_admin_op_t operation)
{
    struct admin_call call = {rdk.AdminOptions_new(source->prober, operation),
                              rdk.queue_new(source->prober), NULL};
    char ignored[256];
    rdk.AdminOptions_set_request_timeout(call.options, UPSTREAM_TIMEOUT_MS, ignored,
                                         sizeof ignored);
    return call;
}

static bool admin_wait(struct upstream *source, struct admin_call *call, const char *what,
                       struct error *err)
{
    call->event = rdk.queue_poll(call->queue, 2 * UPSTREAM_TIMEOUT_MS);
    rd_kafka_resp_err_t code =
        call->event ? rdk.event_error(call->event) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    return !code || upstream_fail(source, code, what, err);
}

static void admin_end(struct admin_call *call)
{
    rdk.event_destroy(call->event);
    rdk.queue_destroy(call->queue);
    rdk.AdminOptions_destroy(call->options);
}

static json_t *read_configs(const rd_kafka_ConfigResource_t *resource)
{
    if (rdk.ConfigResource_error(resource))
        return json_string(rdk.err2str(rdk.ConfigResource_error(resource)));
    json_t *configs = json_object();
    size_t count = 0;
    const rd_kafka_ConfigEntry_t **entries = rdk.ConfigResource_configs(resource, &count);
    for (size_t i = 0; i < count; i++)
        for (size_t known = 0; known < ARRAY_COUNT(copied_configs); known++)
            if (strcmp(rdk.ConfigEntry_name(entries[i]), copied_configs[known]) == 0)
                json_object_set_new(configs, copied_configs[known],
                                    json_string(rdk.ConfigEntry_value(entries[i])));
    return configs;
}

bool upstream_configs(struct upstream *source, json_t *topics, struct error *err)
{
    rd_kafka_ConfigResource_t **asked = NULL;
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach(topics, name, value)
        *ARRAY_PUSH(asked, count) = rdk.ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, name);
    if (count == 0)
        return true;
    struct admin_call call = admin_begin(source, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rdk.DescribeConfigs(source->prober, asked, count, call.options, call.queue);
    rdk.ConfigResource_destroy_array(asked, count);
    free(asked);
    bool ok = admin_wait(source, &call, "the topics' configs", err);
    const rd_kafka_ConfigResource_t **found =
        ok ? rdk.DescribeConfigs_result_resources(call.event, &count) : NULL;
    for (size_t i = 0; ok && i < count; i++)
        json_object_set_new(topics, rdk.ConfigResource_name(found[i]), read_configs(found[i]));
    admin_end(&call);
    return ok;
}

/* A broker that did not answer has left its groups out. */
static bool read_groups(struct upstream *source, const rd_kafka_event_t *event, json_t **out,
                        struct error *err)
{
    size_t count = 0;
    const rd_kafka_error_t **errors = rdk.ListConsumerGroups_result_errors(event, &count);
    if (count > 0)
        return upstream_fail(source, rdk.error_code(errors[0]), "all groups", err);
    const rd_kafka_ConsumerGroupListing_t **groups =
        rdk.ListConsumerGroups_result_valid(event, &count);
    *out = json_object();
    for (size_t i = 0; i < count; i++) {
        rd_kafka_consumer_group_state_t state = rdk.ConsumerGroupListing_state(groups[i]);
        json_object_set_new(*out, rdk.ConsumerGroupListing_group_id(groups[i]),
                            json_boolean(state != RD_KAFKA_CONSUMER_GROUP_STATE_EMPTY &&
                                         state != RD_KAFKA_CONSUMER_GROUP_STATE_DEAD &&
                                         state != RD_KAFKA_CONSUMER_GROUP_STATE_UNKNOWN));
    }
    return true;
}

bool upstream_groups(struct upstream *source, json_t **out, struct error *err)
{
    struct admin_call call = admin_begin(source, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS);
    rdk.ListConsumerGroups(source->prober, call.options, call.queue);
    bool ok =
        admin_wait(source, &call, "the groups", err) && read_groups(source, call.event, out, err);
    admin_end(&call);
    return ok;
}

static bool read_positions(struct upstream *source, const rd_kafka_event_t *event,
                           rd_kafka_topic_partition_list_t **out, struct error *err)
{
    size_t count = 0;
    const rd_kafka_group_result_t **results =
        rdk.ListConsumerGroupOffsets_result_groups(event, &count);
    if (count != 1)
        return upstream_fail(source, RD_KAFKA_RESP_ERR__BAD_MSG, "its positions", err);
    const rd_kafka_error_t *error = rdk.group_result_error(results[0]);
    const rd_kafka_topic_partition_list_t *list = rdk.group_result_partitions(results[0]);
    if (error)
        return upstream_fail(source, rdk.error_code(error), "its positions", err);
    *out = list ? rdk.topic_partition_list_copy(list) : rdk.topic_partition_list_new(0);
    return true;
}

bool upstream_positions(struct upstream *source, const char *group,
                        rd_kafka_topic_partition_list_t **out, struct error *err)
{
    struct admin_call call = admin_begin(source, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS);
    rd_kafka_ListConsumerGroupOffsets_t *asked = rdk.ListConsumerGroupOffsets_new(group, NULL);
    rdk.ListConsumerGroupOffsets(source->prober, &asked, 1, call.options, call.queue);
    rdk.ListConsumerGroupOffsets_destroy(asked);
    bool ok = admin_wait(source, &call, "its positions", err) &&
              read_positions(source, call.event, out, err);
    admin_end(&call);
    return ok;
}
