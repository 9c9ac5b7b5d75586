/* A consumer group of two members that reads what `paced` sends. One member leaves twice a minute
 * and a new one joins, so partitions change hands at committed offsets. Exits 0 once every number
 * below RECORDS has come. Exits 1 if one is missing, aborted, doubled or out of order, or comes
 * again after an acknowledged commit. After a refused commit records do come again, as with Kafka:
 * it prints how many did. */
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "client.h"
#include "events.h"

enum { STAY_US = 30000000, SILENCE_US = 180000000, NAP_US = 20000, PARTITIONS_MAX = 64 };

static const char PREFIX[] = "{\"seq\":";

static struct {
    const char *broker, *topic;
    int64_t partitions;
    uint64_t records;
    _Atomic uint64_t count, last_us, repeats;
    _Atomic int64_t taken[PARTITIONS_MAX], next[PARTITIONS_MAX], committed[PARTITIONS_MAX];
} group;

static void take(const rd_kafka_message_t *message)
{
    if (message->err)
        client_fail("cannot read", rd_kafka_message_errstr(message));
    if (message->offset < group.committed[message->partition])
        client_fail("cannot read", "a record came again after its offset was committed");
    if (message->offset < group.next[message->partition]) {
        group.repeats++;
        return;
    }
    group.next[message->partition] = message->offset + 1;
    const char *value = message->payload;
    if (message->len < sizeof PREFIX || value[message->len - 1] != '}')
        client_fail("cannot read", "a record is not an event");
    long long number = strtoll(value + strlen(PREFIX), NULL, 10);
    long long due = group.taken[message->partition]++ * group.partitions + message->partition;
    if (number != due) {
        fprintf(stderr, "%s: offset %" PRId64 " has record %lld, not %lld\n", group.topic,
                message->offset, number, due);
        exit(1);
    }
    group.count++;
}

static void on_commit(rd_kafka_t *kafka, rd_kafka_resp_err_t code,
                      rd_kafka_topic_partition_list_t *offsets, void *context)
{
    (void)kafka;
    (void)context;
    if (code && code != RD_KAFKA_RESP_ERR__NO_OFFSET)
        fprintf(stderr, "%s: a commit was refused: %s\n", group.topic, rd_kafka_err2str(code));
    for (int i = 0; !code && i < offsets->cnt; i++) {
        const rd_kafka_topic_partition_t *at = &offsets->elems[i];
        if (!at->err && at->offset > group.committed[at->partition])
            group.committed[at->partition] = at->offset;
    }
}

static rd_kafka_t *join(void)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", group.broker},
        {"group.id", group.topic},
        {"auto.offset.reset", "earliest"},
        {"isolation.level", "read_committed"},
        /* Left to itself, a member that closes stores the offset of a transaction's marker that was
         * still in its queue, and so skips the records before it. */
        {"enable.auto.offset.store", "false"},
        {"check.crcs", "true"},
        {"log_level", "3"},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_offset_commit_cb(conf, on_commit);
    rd_kafka_t *kafka =
        client_new(RD_KAFKA_CONSUMER, conf, settings, sizeof settings / sizeof *settings);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, group.topic, RD_KAFKA_PARTITION_UA);
    rd_kafka_poll_set_consumer(kafka);
    if (rd_kafka_subscribe(kafka, topics))
        client_fail(group.topic, "cannot subscribe");
    rd_kafka_topic_partition_list_destroy(topics);
    return kafka;
}

static void be_member(uint64_t until_us)
{
    rd_kafka_t *kafka = join();
    while (group.count < group.records) {
        rd_kafka_message_t *message = rd_kafka_consumer_poll(kafka, 0);
        uint64_t now_us = client_now_us();
        if (message) {
            take(message);
            rd_kafka_offset_store(message->rkt, message->partition, message->offset);
            rd_kafka_message_destroy(message);
            group.last_us = now_us;
        } else if (now_us > group.last_us + SILENCE_US) {
            client_fail("records are missing", "timed out");
        } else {
            usleep(NAP_US); /* Cheaper than being woken for each record. */
        }
        if (now_us > until_us)
            break;
    }
    rd_kafka_consumer_close(kafka);
    rd_kafka_destroy(kafka);
}

static void *come_and_go(void *unused)
{
    while (group.count < group.records)
        be_member(client_now_us() + STAY_US);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 5 || events_argument(argv[3]) > PARTITIONS_MAX) {
        fputs("usage: members BROKER TOPIC PARTITIONS RECORDS\n", stderr);
        return 2;
    }
    group.broker = argv[1];
    group.topic = argv[2];
    group.partitions = (int64_t)events_argument(argv[3]);
    group.records = events_argument(argv[4]);
    group.last_us = client_now_us();
    pthread_t other;
    if (pthread_create(&other, NULL, come_and_go, NULL))
        client_fail("cannot start", "out of memory");
    be_member(UINT64_MAX);
    pthread_join(other, NULL);
    printf("%s: its group was given %" PRIu64 " records again\n", group.topic, group.repeats);
    return 0;
}
