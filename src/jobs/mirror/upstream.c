#include "jobs/mirror/upstream.h"

#include <stdio.h>

#include "base/bytes.h"

enum {
    FIRST_TRY_MS = 1000,
    SCRAM_VERSION_MIN = 0x02060100, /* Earlier ones repeat a nonce, which newer brokers refuse. */
};

/* Each list is of names and values in turn. */
/* clang-format off */
static const char *const shared_properties[] = {
    "client.id", "tarn-mirror",
    "auto.offset.reset", "error", /* Never skip what has gone. */
    "enable.auto.commit", "false",
    "enable.auto.offset.store", "false",
    "enable.partition.eof", "true",
    "check.crcs", "true",
    "topic.metadata.propagation.max.ms", "0", /* Tell at once of a topic that has gone. */
    "socket.keepalive.enable", "true",
    "socket.nagle.disable", "true",
    "fetch.error.backoff.ms", "100",
    "reconnect.backoff.max.ms", "2000",
    "log_level", "0",
    NULL,
};
static const char *const reader_properties[] = {
    "isolation.level", "read_committed",
    "fetch.wait.max.ms", "100",
    "fetch.max.bytes", "16777216",
    "receive.message.max.bytes", "100000000",
    "max.partition.fetch.bytes", "4194304",
    "queued.min.messages", "200000",
    "queued.max.messages.kbytes", "32768",
    NULL,
};
static const char *const prober_properties[] = {
    "isolation.level", "read_uncommitted",
    "fetch.wait.max.ms", "10",
    "max.partition.fetch.bytes", "1024", /* One batch comes whatever the limit. */
    NULL,
};
/* clang-format on */

static void on_error(rd_kafka_t *client, int code, const char *reason, void *context)
{
    (void)client;
    struct upstream *source = context;
    source->trouble_count++;
    bool is_refusal = code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL;
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && (is_refusal || !source->is_refused))
        snprintf(source->last_trouble, sizeof source->last_trouble, "%s", reason);
    char *timing =
        strstr(source->last_trouble, " (after "); /* Each try would look new in the log. */
    if (timing)
        *timing = '\0';
    source->is_refused |= is_refusal;
}

/* librdkafka's own message would quote the value. */
static bool set(rd_kafka_conf_t *conf, const char *name, const char *value, struct error *err)
{
    char ignored[256];
    return rdk.conf_set(conf, name, value, ignored, sizeof ignored) == RD_KAFKA_CONF_OK ||
           error_set(err, ERROR_INVALID, "librdkafka does not take that value for %s", name);
}

static bool configure(rd_kafka_conf_t *conf, const char *const *own, json_t *given,
                      struct error *err)
{
    for (const char *const *at = shared_properties; *at; at += 2)
        TRY(set(conf, at[0], at[1], err));
    for (; *own; own += 2)
        TRY(set(conf, own[0], own[1], err));
    const char *name;
    json_t *value;
    json_object_foreach(given, name, value)
        TRY(set(conf, name, json_string_value(value), err));
    const char *mechanism = json_string_value(json_object_get(given, "sasl.mechanism"));
    const char *protocol = json_string_value(json_object_get(given, "security.protocol"));
    if (!mechanism)
        mechanism = json_string_value(json_object_get(given, "sasl.mechanisms"));
    if (!protocol || !strcasestr(protocol, "sasl") ||
        (mechanism && (strcmp(mechanism, "PLAIN") == 0 || strncmp(mechanism, "SCRAM-", 6) == 0)))
        return true;
    return error_set(err, ERROR_INVALID,
                     "sasl.mechanism must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512");
}

static bool open_client(struct upstream *source, const char *const *own, json_t *given,
                        rd_kafka_t **out, struct error *err)
{
    rd_kafka_conf_t *conf = rdk.conf_new();
    rdk.conf_set_opaque(conf, source);
    rdk.conf_set_error_cb(conf, on_error);
    char reason[400];
    if (set(conf, "bootstrap.servers", source->brokers, err) && configure(conf, own, given, err)) {
        *out = rdk.new(RD_KAFKA_CONSUMER, conf, reason, sizeof reason);
        if (*out)
            return true;
        error_format(err, ERROR_INVALID, "%s", reason);
    }
    rdk.conf_destroy(conf);
    return error_hint(err, "Check the file that --config names.");
}

bool upstream_open(struct upstream *source, const char *brokers, json_t *properties,
                   struct error *err)
{
    source->brokers = brokers;
    source->properties = json_incref(properties);
    TRY(rdk_load(err) && open_client(source, prober_properties, properties, &source->prober, err));
    source->answers = rdk.queue_new(source->prober);
    TRY(open_client(source, reader_properties, properties, &source->reader, err));
    source->records = rdk.queue_new(source->reader);
    return true;
}

static void close_client(rd_kafka_t *client, rd_kafka_queue_t *queue)
{
    if (!client)
        return;
    rdk.queue_destroy(queue);
    rdk.destroy(client);
}

void upstream_close(struct upstream *source)
{
    close_client(source->reader, source->records);
    close_client(source->prober, source->answers);
    json_decref(source->properties);
}

/* librdkafka 2.0 would sleep for up to a second. Setting the same credentials again is the one call
 * that wakes all of its threads and does nothing else. */
void upstream_wake(struct upstream *source)
{
    const char *user = json_string_value(json_object_get(source->properties, "sasl.username"));
    const char *password = json_string_value(json_object_get(source->properties, "sasl.password"));
    rdk.error_destroy(
        rdk.sasl_set_credentials(source->reader, user ? user : "", password ? password : ""));
}

void upstream_poll(struct upstream *source)
{
    rdk.poll(source->prober, 0);
    rdk.poll(source->reader, 0);
}

bool upstream_fail(struct upstream *source, rd_kafka_resp_err_t code, const char *what,
                   struct error *err)
{
    upstream_poll(source);
    if (code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
        code == RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED) {
        error_set(err, ERROR_FORBIDDEN, "the source does not allow the mirror to read %s", what);
        return error_hint(
            err, "Grant Read, Describe and DescribeConfigs on topics, and Describe on groups.");
    }
    bool is_silence = code == RD_KAFKA_RESP_ERR__TRANSPORT ||
                      code == RD_KAFKA_RESP_ERR__TIMED_OUT ||
                      code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    error_set(err, ERROR_UNAVAILABLE, "cannot read %s from %.100s: %s", what, source->brokers,
              is_silence && *source->last_trouble ? source->last_trouble : rdk.err2str(code));
    if (source->is_refused && strstr(source->last_trouble, "SCRAM") &&
        rdk.version() < SCRAM_VERSION_MIN)
        return error_hint(err,
                          "Check the file that --config names. SCRAM with Kafka 4 also needs "
                          "librdkafka 2.6.1 or later, and this is %s.",
                          rdk.version_str());
    return error_hint(
        err, source->is_refused ? "Check the file that --config names."
             : is_silence
                 ? "Check that the brokers run, and whether they need TLS or SASL (--config)."
                 : "");
}

bool upstream_check_other(struct upstream *source, const char *cluster_id, struct error *err)
{
    char *id = rdk.clusterid(source->prober, 0);
    bool is_other = !id || strcmp(id, cluster_id) != 0;
    if (id)
        rdk.mem_free(source->prober, id);
    return is_other || error_set(err, ERROR_INVALID, "%.100s is this very node", source->brokers);
}

bool upstream_topics(struct upstream *source, json_t **out, struct error *err)
{
    const rd_kafka_metadata_t *metadata = NULL;
    rd_kafka_resp_err_t code = rdk.metadata(source->prober, true, NULL, &metadata, FIRST_TRY_MS);
    upstream_poll(source);
    if (code && !source->is_refused)
        code = rdk.metadata(source->prober, true, NULL, &metadata, UPSTREAM_TIMEOUT_MS);
    if (code)
        return upstream_fail(source, code, "the topics", err);
    *out = json_object();
    for (int i = 0; i < metadata->topic_cnt; i++) {
        const rd_kafka_metadata_topic_t *topic = &metadata->topics[i];
        json_object_set_new(*out, topic->topic,
                            json_integer(topic->err ? 0 : topic->partition_cnt));
    }
    rdk.metadata_destroy(metadata);
    return true;
}

bool upstream_offsets(struct upstream *source, const char *topic, int32_t count, int64_t which,
                      int64_t *out, struct error *err)
{
    rd_kafka_topic_partition_list_t *list = rdk.topic_partition_list_new(count);
    for (int32_t i = 0; i < count; i++)
        rdk.topic_partition_list_add(list, topic, i)->offset = which;
    rd_kafka_resp_err_t code = rdk.offsets_for_times(source->prober, list, UPSTREAM_TIMEOUT_MS);
    for (int32_t i = 0; !code && i < count; i++) {
        const rd_kafka_topic_partition_t *found = &list->elems[i];
        out[found->partition] = found->offset;
        code =
            found->err || found->offset >= 0 ? found->err : RD_KAFKA_RESP_ERR_OFFSET_NOT_AVAILABLE;
    }
    rdk.topic_partition_list_destroy(list);
    return !code || upstream_fail(source, code, "its offsets", err);
}
