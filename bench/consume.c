/* Reads a topic from offset 0 through librdkafka, as a new consumer that joins no group.
 *
 * Fails unless each partition's offsets have no gap and each batch passes its producer's checksum.
 * Prints one JSON object: the records, their values' bytes, and the seconds from the first fetch.
 */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

#include "client.h"
#include "events.h"

enum { MESSAGES_AT_ONCE = 1000, TIMEOUT_MS = 120000, POLL_MS = 100 };

struct tally {
    int64_t *next_offsets;
    uint64_t records, bytes;
};

static void take(struct tally *tally, rd_kafka_message_t *message)
{
    if (message->err)
        client_fail("cannot read", rd_kafka_message_errstr(message));
    if (message->offset != tally->next_offsets[message->partition]++)
        client_fail("cannot read", "an offset is out of order");
    tally->records++;
    tally->bytes += message->len;
    rd_kafka_message_destroy(message);
}

int main(int argc, char **argv)
{
    if (argc != 5 || events_argument(argv[3]) == 0) {
        fputs("usage: consume BROKER TOPIC PARTITIONS RECORDS\n", stderr);
        return 2;
    }
    /* By default a full queue pauses fetching for a second, and that is all one would measure. */
    const char *const settings[][2] = {{"bootstrap.servers", argv[1]},
                                       {"check.crcs", "true"},
                                       {"auto.offset.reset", "error"},
                                       {"queued.min.messages", "10000000"},
                                       {"queued.max.messages.kbytes", "1000000"},
                                       {"log_level", "3"}};
    rd_kafka_t *kafka = client_new(RD_KAFKA_CONSUMER, rd_kafka_conf_new(), settings,
                                   sizeof settings / sizeof *settings);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, argv[2], NULL);
    rd_kafka_queue_t *queue = rd_kafka_queue_new(kafka);
    uint64_t partitions = events_argument(argv[3]);
    uint64_t records = events_argument(argv[4]);
    struct tally tally = {.next_offsets = calloc(partitions, sizeof(int64_t))};
    if (!topic || !tally.next_offsets)
        client_fail(argv[2], "cannot open it");

    uint64_t start_us = client_now_us();
    for (uint64_t partition = 0; partition < partitions; partition++)
        if (rd_kafka_consume_start_queue(topic, (int32_t)partition, 0, queue))
            client_fail(argv[2], rd_kafka_err2str(rd_kafka_last_error()));
    for (int idle_ms = 0; tally.records < records;) {
        rd_kafka_message_t *messages[MESSAGES_AT_ONCE];
        uint64_t left = records - tally.records;
        ssize_t count = rd_kafka_consume_batch_queue(
            queue, POLL_MS, messages, left < MESSAGES_AT_ONCE ? left : MESSAGES_AT_ONCE);
        idle_ms = count > 0 ? 0 : idle_ms + POLL_MS;
        if (idle_ms > TIMEOUT_MS)
            client_fail("records are missing", "timed out");
        for (ssize_t i = 0; i < count; i++)
            take(&tally, messages[i]);
    }
    printf("{\"records\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.3f}\n", tally.records,
           tally.bytes, (double)(client_now_us() - start_us) / 1e6);
    free(tally.next_offsets);
    return 0;
}
