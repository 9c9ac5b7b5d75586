#include "kafka/api.h"

#include "kafka/request.h"

enum { NEVER = INT16_MAX };

static api_handler handle_api_versions;

/* Produce 0 to 2 carry the old message formats and are refused. They are listed because older
 * librdkafka stops compressing for a broker without them. */
const struct api apis[] = {
    {0, 0, 9, 9, API_OVERLAPS, API_TOPICS_WRITE, "Produce", handle_produce},
    {1, 4, 12, 12, 0, API_TOPICS_READ, "Fetch", handle_fetch},
    {2, 1, 7, 6, 0, API_TOPICS_SEE, "ListOffsets", handle_list_offsets},
    {3, 0, 12, 9, API_LARGE_ANSWER, API_TOPICS_SEE, "Metadata", handle_metadata},
    {8, 1, 9, 8, API_CLAIMS_GROUP, API_TOPICS_READ, "OffsetCommit", handle_offset_commit},
    {9, 1, 9, 6, API_LARGE_ANSWER, API_TOPICS_SEE, "OffsetFetch", handle_offset_fetch},
    {10, 0, 4, 3, 0, API_FOR_USERS, "FindCoordinator", handle_find_coordinator},
    {11, 0, 9, 6, API_LARGE_ANSWER | API_CLAIMS_GROUP, API_FOR_USERS, "JoinGroup", handle_join},
    {12, 0, 4, 4, API_CLAIMS_GROUP, API_FOR_USERS, "Heartbeat", handle_heartbeat},
    {13, 0, 5, 4, 0, API_FOR_USERS, "LeaveGroup", handle_leave},
    {14, 0, 5, 4, API_LARGE_ANSWER | API_CLAIMS_GROUP, API_FOR_USERS, "SyncGroup", handle_sync},
    {15, 0, 5, 5, API_LARGE_ANSWER, API_FOR_USERS, "DescribeGroups", handle_describe_groups},
    {16, 0, 5, 3, API_LARGE_ANSWER, API_FOR_USERS, "ListGroups", handle_list_groups},
    {17, 0, 1, NEVER, 0, API_FOR_ANYONE, "SaslHandshake", handle_sasl_handshake},
    {18, 0, 4, 3, API_ANY_VERSION, API_FOR_ANYONE, "ApiVersions", handle_api_versions},
    {19, 0, 7, 5, API_LARGE_ANSWER, API_TOPICS_WRITE, "CreateTopics", handle_create_topics},
    {20, 0, 6, 4, API_LARGE_ANSWER, API_TOPICS_ADMIN, "DeleteTopics", handle_delete_topics},
    {21, 0, 2, 2, 0, API_TOPICS_ADMIN, "DeleteRecords", handle_delete_records},
    {22, 0, 4, 2, API_CLAIMS_TRANSACTION, API_FOR_USERS, "InitProducerId", handle_init_producer_id},
    {23, 2, 4, 4, 0, API_TOPICS_SEE, "OffsetForLeaderEpoch", handle_epoch_end},
    {24, 0, 3, 3, API_CLAIMS_TRANSACTION, API_TOPICS_WRITE, "AddPartitionsToTxn",
     handle_add_partitions},
    {25, 0, 3, 3, API_CLAIMS_TRANSACTION, API_FOR_USERS, "AddOffsetsToTxn", handle_add_offsets},
    {26, 0, 3, 3, API_CLAIMS_TRANSACTION, API_FOR_USERS, "EndTxn", handle_end_transaction},
    {28, 0, 3, 3, API_CLAIMS_TRANSACTION | API_CLAIMS_GROUP, API_TOPICS_READ, "TxnOffsetCommit",
     handle_stage_offsets},
    {32, 1, 4, 4, API_LARGE_ANSWER, API_TOPICS_SEE, "DescribeConfigs", handle_describe_configs},
    {33, 0, 2, 2, API_LARGE_ANSWER, API_TOPICS_ADMIN, "AlterConfigs", handle_alter_configs},
    {36, 0, 2, 2, 0, API_FOR_ANYONE, "SaslAuthenticate", handle_sasl_authenticate},
    {37, 0, 3, 2, API_LARGE_ANSWER, API_TOPICS_ADMIN, "CreatePartitions", handle_create_partitions},
    {42, 0, 2, 2, 0, API_FOR_USERS, "DeleteGroups", handle_delete_groups},
    {44, 0, 1, 1, API_LARGE_ANSWER, API_TOPICS_ADMIN, "IncrementalAlterConfigs",
     handle_change_configs},
    {46, 0, 0, 0, 0, API_FOR_USERS, "ListPartitionReassignments", handle_list_reassignments},
    {47, 0, 0, NEVER, 0, API_TOPICS_READ, "OffsetDelete", handle_offset_delete},
    {60, 0, 2, 0, 0, API_FOR_USERS, "DescribeCluster", handle_describe_cluster},
    {61, 0, 0, 0, API_LARGE_ANSWER, API_TOPICS_READ, "DescribeProducers",
     handle_describe_producers},
    {65, 0, 0, 0, API_LARGE_ANSWER, API_FOR_USERS, "DescribeTransactions",
     handle_describe_transactions},
    {66, 0, 1, 0, API_LARGE_ANSWER, API_FOR_USERS, "ListTransactions", handle_list_transactions},
    {68, 0, 1, 0, API_CLAIMS_GROUP, API_TOPICS_SEE, "ConsumerGroupHeartbeat",
     handle_crew_heartbeat},
    {69, 0, 1, 0, API_LARGE_ANSWER, API_FOR_USERS, "ConsumerGroupDescribe", handle_describe_crews},
};

const struct api *api_find(int16_t key)
{
    for (size_t i = 0; i < API_COUNT; i++)
        if (apis[i].key == key)
            return &apis[i];
    return NULL;
}

/* A version that is too new gets the layout of version 0, from which the client picks another. */
static bool handle_api_versions(struct request *request, struct error *err)
{
    bool known = api_has_version(request->api, request->version);
    if (request->in.flexible) {
        read_string(&request->in); /* the client's software */
        read_string(&request->in); /* and its version */
    }
    TRY(request_check(request, err));
    struct writer *out = &request->out;
    write_i16(out, known ? KAFKA_NONE : KAFKA_UNSUPPORTED_VERSION);
    write_count(out, API_COUNT);
    for (size_t i = 0; i < API_COUNT; i++) {
        write_i16(out, apis[i].key);
        write_i16(out, apis[i].version_min);
        write_i16(out, apis[i].version_max);
        write_tags(out);
    }
    if (known)
        request_write_throttle(request, 1);
    request_answer(request);
    return true;
}
