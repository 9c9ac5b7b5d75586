/* A consumer group of two members that reads what `paced` sends. One member leaves twice a minute
 * and a new one joins, so partitions change hands at committed offsets. Exits 0 once every number
 * below RECORDS has come, and 1 if one comes twice, was aborted, or does not come. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "client.h"
#include "events.h"

enum { STAY_US = 30000000, SILENCE_US = 180000000, NAP_US = 20000 };

static const char PREFIX[] = "{\"seq\":";

static struct {
    const char *broker, *topic;
    _Atomic uint8_t *seen; /* a bit for each number */
    uint64_t records;
    _Atomic uint64_t count, last_us;
} group;

static void take(const rd_kafka_message_t *message)
{
    if (message->err)
        client_fail("cannot read", rd_kafka_message_errstr(message));
    const char *value = message->payload;
    if (message->len < sizeof PREFIX || value[message->len - 1] != '}')
        client_fail("cannot read", "a record is not an event");
    long long number = strtoll(value + strlen(PREFIX), NULL, 10);
    if (number < 0 || (uint64_t)number >= group.records)
        client_fail("cannot read", "a record came that was aborted, or never sent");
    uint8_t bit = (uint8_t)(1 << number % 8);
    if (atomic_fetch_or(&group.seen[number / 8], bit) & bit)
        client_fail("cannot read", "a record came twice");
    group.count++;
}

static rd_kafka_t *join(void)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", group.broker},
        {"group.id", group.topic},
        {"auto.offset.reset", "earliest"},
        {"isolation.level", "read_committed"},
        {"check.crcs", "true"},
        {"log_level", "3"},
    };
    rd_kafka_t *kafka = client_new(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings,
                                   sizeof settings / sizeof *settings);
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
    if (argc != 4) {
        fputs("usage: members BROKER TOPIC RECORDS\n", stderr);
        return 2;
    }
    group.broker = argv[1];
    group.topic = argv[2];
    group.records = events_argument(argv[3]);
    group.last_us = client_now_us();
    group.seen = calloc(group.records / 8 + 1, 1);
    pthread_t other;
    if (!group.seen || pthread_create(&other, NULL, come_and_go, NULL))
        client_fail("cannot start", "out of memory");
    be_member(UINT64_MAX);
    return pthread_join(other, NULL);
}
