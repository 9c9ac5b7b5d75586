/* api.h: the APIs that the port serves. Routing and ApiVersions read the same table. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct request;

enum api_flag {
    API_OVERLAPS = 1 << 0,     /* may begin while earlier ones of its kind await their answers */
    API_LARGE_ANSWER = 1 << 1, /* waits for room in the output budget */
    API_ANY_VERSION = 1 << 2,  /* answers even unknown versions, under a header with no tags */
    /* Its first field is a name that its user takes: see owners.h. With both, the id is first. */
    API_CLAIMS_TRANSACTION = 1 << 3,
    API_CLAIMS_GROUP = 1 << 4,
};

/* Who may call it. Handlers check groups and transactional ids themselves, with owners_check. */
enum api_guard {
    API_FOR_ANYONE = 1, /* before logging in, too */
    API_FOR_USERS,
    /* Users with that right on each topic that it names: guard_check and targets_read see to it. */
    API_TOPICS_SEE,
    API_TOPICS_READ,
    API_TOPICS_WRITE,
    API_TOPICS_ADMIN,
};

/* See request.h. */
typedef bool api_handler(struct request *request, struct error *err);

struct api {
    int16_t key;
    int16_t version_min, version_max, flexible_from;
    unsigned flags;
    enum api_guard guard;
    const char *name;
    api_handler *handle;
};

enum { API_COUNT = 38 };
extern const struct api apis[API_COUNT];

/* NULL for an unknown key. */
const struct api *api_find(int16_t key);

static inline bool api_has_version(const struct api *api, int16_t version)
{
    return api->version_min <= version && version <= api->version_max;
}

api_handler handle_sasl_handshake, handle_sasl_authenticate;                      /* sasl.c */
api_handler handle_produce;                                                       /* produce.c */
api_handler handle_fetch;                                                         /* fetch.c */
api_handler handle_list_offsets, handle_epoch_end, handle_delete_records;         /* offsets.c */
api_handler handle_metadata, handle_describe_cluster, handle_find_coordinator;    /* metadata.c */
api_handler handle_join, handle_sync, handle_heartbeat, handle_leave;             /* membership.c */
api_handler handle_offset_commit, handle_offset_fetch, handle_offset_delete;      /* commits.c */
api_handler handle_describe_groups, handle_list_groups, handle_delete_groups;     /* groups.c */
api_handler handle_crew_heartbeat, handle_describe_crews;                         /* crews.c */
api_handler handle_create_partitions, handle_list_reassignments;                  /* partitions.c */
api_handler handle_create_topics, handle_delete_topics;                           /* topics.c */
api_handler handle_describe_configs, handle_alter_configs, handle_change_configs; /* configs.c */

/* transactions.c */
api_handler handle_init_producer_id, handle_add_partitions, handle_add_offsets;
api_handler handle_stage_offsets, handle_end_transaction;
/* transactions_admin.c */
api_handler handle_describe_producers, handle_describe_transactions, handle_list_transactions;
