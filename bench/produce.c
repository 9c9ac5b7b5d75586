/* Sends the benchmark's events through librdkafka: idempotent, acks=all, otherwise its defaults.
 *
 * Prints JSON lines: {"acknowledged": N} as the count rises, and last the same with the
 * acknowledgement latency's percentiles. At a fixed rate, a record's latency starts when it was
 * due, so that a stall counts against every record that it delays. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "events.h"

enum {
    BUCKET_US = 10,
    BUCKETS = 1000000, /* the last holds all of 10 s and more */
    RECORDS_PER_POLL = 50,
    PROGRESS_US = 5000,
    TIMEOUT_MS = 120000,
};

static uint32_t latencies[BUCKETS];
static uint64_t acknowledged;

static void on_delivery(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    (void)kafka;
    (void)context;
    if (message->err)
        client_fail("a record was not acknowledged", rd_kafka_err2str(message->err));
    uint64_t bucket = (client_now_us() - (uintptr_t)message->_private) / BUCKET_US;
    latencies[bucket < BUCKETS ? bucket : BUCKETS - 1]++;
    acknowledged++;
}

static double percentile_ms(uint64_t percent)
{
    uint64_t seen = 0;
    size_t bucket = 0;
    while (bucket < BUCKETS && seen * 100 < acknowledged * percent)
        seen += latencies[bucket++];
    return (double)bucket * BUCKET_US / 1000;
}

static rd_kafka_t *producer_new(const char *broker, const char *compression)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", broker},
        {"enable.idempotence", "true"},
        {"acks", "all"},
        {"log_level", "3"},
        {"compression.type", compression},
        {"message.timeout.ms", "120000"},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
    return client_new(RD_KAFKA_PRODUCER, conf, settings, sizeof settings / sizeof *settings);
}

static void serve(rd_kafka_t *kafka, int timeout_ms)
{
    static uint64_t reported_us;
    if (rd_kafka_poll(kafka, timeout_ms) && client_now_us() - reported_us >= PROGRESS_US) {
        printf("{\"acknowledged\": %" PRIu64 "}\n", acknowledged);
        reported_us = client_now_us();
    }
}

static void send_event(rd_kafka_t *kafka, rd_kafka_topic_t *topic, struct events *events,
                       uint64_t due_us)
{
    char event[EVENT_BYTES_MAX];
    size_t size = events_next(events, event);
    while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, event, size, NULL, 0,
                            (void *)(uintptr_t)due_us)) {
        if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            client_fail("cannot send", rd_kafka_err2str(rd_kafka_last_error()));
        serve(kafka, 10);
    }
}

static void drain(rd_kafka_t *kafka)
{
    if (rd_kafka_flush(kafka, TIMEOUT_MS))
        client_fail("records are unanswered", "timed out");
}

static void send_all(rd_kafka_t *kafka, rd_kafka_topic_t *topic, struct events *events,
                     uint64_t records, uint64_t rate)
{
    /* The first record pays for the connection and the producer id, off the schedule. */
    send_event(kafka, topic, events, client_now_us());
    drain(kafka);
    uint64_t start_us = client_now_us();
    for (uint64_t i = 1; i < records; i++) {
        uint64_t due_us = rate ? start_us + i * 1000000 / rate : client_now_us();
        while (rate && client_now_us() < due_us)
            serve(kafka, 1);
        send_event(kafka, topic, events, due_us);
        if (i % RECORDS_PER_POLL == 0)
            serve(kafka, 0);
    }
    drain(kafka);
}

int main(int argc, char **argv)
{
    if (argc != 8 || events_argument(argv[3]) == 0) {
        fputs("usage: produce BROKER TOPIC RECORDS SEED RECORDS_PER_SECOND COMPRESSION SKIPPED\n"
              "A rate of 0 is as fast as the broker allows. The seed's first SKIPPED events are\n"
              "left out.\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct events *events = events_new(events_argument(argv[4]));
    char skipped[EVENT_BYTES_MAX];
    for (uint64_t left = events_argument(argv[7]); left > 0; left--)
        events_next(events, skipped);
    rd_kafka_t *kafka = producer_new(argv[1], argv[6]);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, argv[2], NULL);
    if (!topic)
        client_fail(argv[2], rd_kafka_err2str(rd_kafka_last_error()));

    send_all(kafka, topic, events, events_argument(argv[3]), events_argument(argv[5]));
    printf("{\"acknowledged\": %" PRIu64 ", \"p50_ms\": %.2f, \"p99_ms\": %.2f}\n", acknowledged,
           percentile_ms(50), percentile_ms(99));

    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(kafka);
    events_free(events);
    return 0;
}
