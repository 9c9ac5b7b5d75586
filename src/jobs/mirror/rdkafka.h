/* rdkafka.h: librdkafka, loaded at run time, so that only a mirror's worker pays for its memory.
 * After rdk_load, `rdk.NAME(...)` is `rd_kafka_NAME(...)`. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"

/* To use another function, add it here. */
/* clang-format off */
#define RDK_FUNCTIONS(X) \
    X(AdminOptions_destroy) \
    X(AdminOptions_new) \
    X(AdminOptions_set_request_timeout) \
    X(clusterid) \
    X(conf_destroy) \
    X(conf_new) \
    X(conf_set) \
    X(conf_set_error_cb) \
    X(conf_set_opaque) \
    X(ConfigEntry_name) \
    X(ConfigEntry_value) \
    X(ConfigResource_configs) \
    X(ConfigResource_destroy_array) \
    X(ConfigResource_error) \
    X(ConfigResource_name) \
    X(ConfigResource_new) \
    X(consume_callback_queue) \
    X(consume_queue) \
    X(consume_start_queue) \
    X(consume_stop) \
    X(ConsumerGroupListing_group_id) \
    X(ConsumerGroupListing_state) \
    X(DescribeConfigs) \
    X(DescribeConfigs_result_resources) \
    X(destroy) \
    X(err2str) \
    X(error_code) \
    X(error_destroy) \
    X(event_destroy) \
    X(event_error) \
    X(get_watermark_offsets) \
    X(group_result_error) \
    X(group_result_partitions) \
    X(header_cnt) \
    X(header_get_all) \
    X(last_error) \
    X(ListConsumerGroupOffsets) \
    X(ListConsumerGroupOffsets_destroy) \
    X(ListConsumerGroupOffsets_new) \
    X(ListConsumerGroupOffsets_result_groups) \
    X(ListConsumerGroups) \
    X(ListConsumerGroups_result_errors) \
    X(ListConsumerGroups_result_valid) \
    X(mem_free) \
    X(message_destroy) \
    X(message_errstr) \
    X(message_headers) \
    X(message_timestamp) \
    X(metadata) \
    X(metadata_destroy) \
    X(new) \
    X(offsets_for_times) \
    X(poll) \
    X(queue_destroy) \
    X(queue_new) \
    X(queue_poll) \
    X(sasl_set_credentials) \
    X(topic_destroy) \
    X(topic_name) \
    X(topic_new) \
    X(topic_partition_list_add) \
    X(topic_partition_list_copy) \
    X(topic_partition_list_destroy) \
    X(topic_partition_list_new) \
    X(version) \
    X(version_str)
/* clang-format on */

struct rdk_api {
#define RDK_MEMBER(name) __typeof__(rd_kafka_##name) *(name);
    RDK_FUNCTIONS(RDK_MEMBER)
#undef RDK_MEMBER
};

extern struct rdk_api rdk;

bool rdk_load(struct error *err);
