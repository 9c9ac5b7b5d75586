/* Where things are: Metadata, which also creates the topics it is asked for, DescribeCluster
 * and FindCoordinator. */
#include "catalog/view_topics.h"
#include "kafka/guard.h"
#include "table/tables.h"

enum {
    /* Bits for ACL operations: all that apply to the cluster, and those that change nothing. */
    CLUSTER_OPERATIONS = 0x1fa0,
    CLUSTER_USER_OPERATIONS = 0x1500,
    KEY_TYPE_GROUP = 0,
    KEY_TYPE_TRANSACTION = 1,
};

static const uint8_t no_uuid[UUID_BYTES];

struct wanted {
    struct bytes name; /* null if the topic is named by its id */
    const uint8_t *uuid;
    enum kafka_code code; /* what to say if it is not there */
};

struct metadata {
    struct request *request;
    bool all_topics;
    bool may_create;
    bool wants_cluster_operations;
    bool wants_topic_operations;
    struct wanted *topics;
    size_t count;
    struct wanted *current;
    struct table_request creation;
};

static int32_t node_id(const struct request *request)
{
    return catalog_owner(request->server->catalog, 0).node_id;
}

static int32_t cluster_operations(const struct request *request)
{
    return guard_is_administrator(request) ? CLUSTER_OPERATIONS : CLUSTER_USER_OPERATIONS;
}

static void write_node(struct request *request, bool exists)
{
    write_i32(&request->out, exists ? node_id(request) : -1);
    write_text(&request->out, exists ? request->server->advertised_host : "");
    write_i32(&request->out, exists ? request->server->advertised_port : -1);
}

static void write_partition(struct request *request, int32_t index, struct owner owner)
{
    struct writer *out = &request->out;
    write_i16(out, KAFKA_NONE);
    write_i32(out, index);
    write_i32(out, owner.node_id);
    if (request->version >= 7)
        write_i32(out, (int32_t)owner.epoch);
    for (int list = 0; list < 2; list++) { /* the replicas, and those in sync */
        write_count(out, 1);
        write_i32(out, owner.node_id);
    }
    if (request->version >= 5)
        write_count(out, 0); /* offline replicas */
    write_tags(out);
}

/* `topic` is NULL if the wanted one is not there. */
static void write_topic(struct metadata *metadata, const struct topic *topic, struct wanted wanted)
{
    struct request *request = metadata->request;
    struct writer *out = &request->out;
    if (topic)
        wanted = (struct wanted){bytes_of(topic->name), topic->uuid, KAFKA_NONE};
    write_i16(out, wanted.code);
    (request->version >= 12 ? write_nullable_string : write_string)(out, wanted.name);
    if (request->version >= 10)
        write_raw(out, bytes_make(wanted.uuid, UUID_BYTES));
    if (request->version >= 1)
        write_bool(out, false); /* internal */
    write_count(out, topic ? (size_t)topic->partition_count : 0);
    if (topic) {
        struct owner owner = catalog_owner(request->server->catalog, topic->id);
        for (int32_t i = 0; i < topic->partition_count && !out->overflowed; i++)
            write_partition(request, i, owner);
    }
    bool wants_operations = metadata->wants_topic_operations;
    if (request->version >= 8)
        request_write_operations(request, wants_operations,
                                 wants_operations && topic ? guard_operations(request, wanted.name)
                                                           : 0);
    write_tags(out);
}

static const struct topic *find_wanted(struct catalog *catalog, const struct wanted *wanted)
{
    return wanted->name.data ? catalog_find_readable(catalog, wanted->name)
                             : catalog_find_readable_uuid(catalog, wanted->uuid);
}

static void write_topics(struct metadata *metadata)
{
    struct catalog *catalog = metadata->request->server->catalog;
    if (metadata->all_topics) {
        struct topic_list list = catalog_list_readable(catalog);
        size_t shown = 0;
        for (size_t i = 0; i < list.count; i++) {
            if (guard_shows(metadata->request, list.topics[i]))
                list.topics[shown++] = list.topics[i];
            else
                topic_release(list.topics[i]);
        }
        list.count = shown;
        write_count(&metadata->request->out, list.count);
        for (size_t i = 0; i < list.count; i++)
            write_topic(metadata, list.topics[i], (struct wanted){0});
        topic_list_free(&list);
        return;
    }
    write_count(&metadata->request->out, metadata->count);
    for (size_t i = 0; i < metadata->count; i++) {
        struct wanted *wanted = &metadata->topics[i];
        const struct topic *topic = find_wanted(catalog, wanted);
        struct error err;
        if ((topic || wanted->name.data) && !kafka_code_is_denial(wanted->code) &&
            !guard_check(metadata->request, topic ? bytes_of(topic->name) : wanted->name, topic,
                         &err))
            wanted->code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        write_topic(metadata, kafka_code_is_denial(wanted->code) ? NULL : topic, *wanted);
        topic_release(topic);
    }
}

static void answer_metadata(struct request *request)
{
    struct metadata *metadata = request->state;
    struct writer *out = &request->out;
    request_write_throttle(request, 3);
    write_count(out, 1);
    write_node(request, true);
    if (request->version >= 1)
        write_text(out, NULL); /* the rack */
    write_tags(out);
    if (request->version >= 2)
        write_text(out, catalog_cluster_id(request->server->catalog));
    if (request->version >= 1)
        write_i32(out, node_id(request)); /* the controller */
    write_topics(metadata);
    if (request->version >= 8 && request->version <= 10)
        request_write_operations(request, metadata->wants_cluster_operations,
                                 cluster_operations(request));
    request_answer(request);
}

static enum kafka_code creation_code(enum error_code code)
{
    switch (code) {
    case ERROR_INVALID:
    case ERROR_UNSUPPORTED:
    case ERROR_CONFLICT:
        return KAFKA_INVALID_TOPIC;
    case ERROR_LIMIT:
        return KAFKA_POLICY_VIOLATION;
    default:
        return KAFKA_LEADER_NOT_AVAILABLE; /* The client asks again. */
    }
}

static void on_created(struct table_request *creation)
{
    struct metadata *metadata = CONTAINER_OF(creation, struct metadata, creation);
    enum error_code code = creation->error.code;
    if (code != ERROR_NONE && code != ERROR_EXISTS) {
        metadata->current->code = creation_code(code);
        request_log(metadata->request, "cannot create a topic", &creation->error);
    }
    if (code != ERROR_EXISTS)
        guard_audit(metadata->request, metadata->current->name,
                    code ? metadata->current->code : KAFKA_NONE, "created the topic");
    request_resume(metadata->request);
}

static bool create_if_missing(struct request *request, size_t index)
{
    struct kafka_server *server = request->server;
    struct metadata *metadata = request->state;
    struct wanted *wanted = metadata->current = &metadata->topics[index];
    const struct topic *topic = find_wanted(server->catalog, wanted);
    bool missing = !topic && wanted->name.data;
    topic_release(topic);
    if (!missing || !metadata->may_create || server->never_creates || request_is_hurried(request))
        return true;
    struct error err;
    if (!auth_check_topic(server->auth, &request->principal, RIGHT_WRITE,
                          (const char *)request_copy(request, wanted->name).data, &err)) {
        wanted->code = KAFKA_TOPIC_AUTHORIZATION_FAILED;
        guard_deny(request, wanted->name, &err);
        return true;
    }
    if (!catalog_check_name(wanted->name, &err)) {
        wanted->code = KAFKA_INVALID_TOPIC;
        request_log(request, "cannot create a topic", &err);
        return true;
    }
    metadata->creation = (struct table_request){.done = on_created};
    tables_create(server->tables, (const char *)request_copy(request, wanted->name).data,
                  server->partition_count, NULL, &metadata->creation);
    return false;
}

static struct wanted read_wanted(struct request *request)
{
    struct reader *in = &request->in;
    struct wanted wanted = {.uuid = no_uuid, .code = KAFKA_UNKNOWN_TOPIC_OR_PARTITION};
    const uint8_t *uuid = request->version >= 10 ? wire_take(&in->wire, UUID_BYTES) : NULL;
    wanted.name = uuid ? read_nullable_string(in) : read_string(in);
    read_tags(in);
    /* Beside an id, Java sends an empty name. */
    if (uuid && (!wanted.name.data || memcmp(uuid, no_uuid, UUID_BYTES) != 0))
        return (struct wanted){.uuid = uuid, .code = KAFKA_UNKNOWN_TOPIC_ID};
    return wanted;
}

bool handle_metadata(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct metadata *metadata = request->state = request_alloc(request, 1, sizeof *metadata);
    metadata->request = request;
    metadata->count = read_nullable_count(in, &metadata->all_topics);
    metadata->all_topics |= request->version == 0 && metadata->count == 0;
    metadata->topics = request_alloc(request, metadata->count, sizeof *metadata->topics);
    for (size_t i = 0; i < metadata->count; i++)
        metadata->topics[i] = read_wanted(request);
    metadata->may_create = request->version < 4 || read_bool(in);
    if (request->version >= 8 && request->version <= 10)
        metadata->wants_cluster_operations = read_bool(in);
    if (request->version >= 8)
        metadata->wants_topic_operations = read_bool(in);
    TRY(request_check(request, err));
    request_each(request, metadata->count, create_if_missing, answer_metadata);
    return true;
}

/* ---- DescribeCluster ---- */

bool handle_describe_cluster(struct request *request, struct error *err)
{
    enum { ENDPOINT_BROKERS = 1 };
    struct writer *out = &request->out;
    bool wants_operations = read_bool(&request->in);
    bool wants_brokers = request->version < 1 || read_i8(&request->in) == ENDPOINT_BROKERS;
    if (request->version >= 2)
        read_bool(&request->in); /* whether fenced brokers are wanted too */
    TRY(request_check(request, err));
    request_write_throttle(request, 0);
    write_i16(out, wants_brokers ? KAFKA_NONE : KAFKA_MISMATCHED_ENDPOINT_TYPE);
    write_text(out, wants_brokers ? NULL : "tarn has no controllers; use --bootstrap-server");
    if (request->version >= 1)
        write_i8(out, ENDPOINT_BROKERS);
    write_text(out, catalog_cluster_id(request->server->catalog));
    write_i32(out, node_id(request)); /* the controller */
    write_count(out, 1);
    write_node(request, true);
    write_text(out, NULL); /* the rack */
    if (request->version >= 2)
        write_bool(out, false); /* fenced */
    write_tags(out);
    request_write_operations(request, wants_operations, cluster_operations(request));
    request_answer(request);
    return true;
}

/* ---- FindCoordinator ---- */

static enum kafka_code check_key(const struct request *request, int8_t type, struct bytes key,
                                 struct error *err)
{
    if (type == KEY_TYPE_GROUP || type == KEY_TYPE_TRANSACTION)
        return owners_check(request, type == KEY_TYPE_GROUP ? OWNED_GROUP : OWNED_TRANSACTION, key,
                            err);
    error_format(err, ERROR_UNSUPPORTED, "tarn coordinates only consumer groups and transactions");
    return KAFKA_INVALID_REQUEST;
}

bool handle_find_coordinator(struct request *request, struct error *err)
{
    struct reader *in = &request->in;
    struct writer *out = &request->out;
    bool batched = request->version >= 4;
    struct bytes key = batched ? (struct bytes){0} : read_string(in);
    int8_t type = (int8_t)(request->version >= 1 ? read_i8(in) : KEY_TYPE_GROUP);
    size_t count = 0;
    const struct bytes *keys = batched ? request_read_strings(request, &count) : NULL;
    TRY(request_check(request, err));

    request_write_throttle(request, 1);
    if (batched) {
        write_count(out, count);
    } else {
        enum kafka_code code = check_key(request, type, key, err);
        request_write_error(request, code, err, 1);
        write_node(request, code == KAFKA_NONE);
    }
    for (size_t i = 0; i < count; i++) {
        enum kafka_code code = check_key(request, type, keys[i], err);
        write_string(out, keys[i]);
        write_node(request, code == KAFKA_NONE);
        request_write_error(request, code, err, 4);
        write_tags(out);
    }
    request_answer(request);
    return true;
}
