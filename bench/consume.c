/* Reads a topic from offset 0 through librdkafka, as a new consumer that joins no group.
 *
 * Fails unless each partition's offsets have no gap, each batch passes its checksum, each
 * partition's events are in the order of their times, and their ids are those that the seed gives.
 * Prints one JSON object: the records, their values' bytes, the seconds from the first fetch, and
 * whether the values are those that were sent, byte for byte.
 */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client.h"
#include "events.h"

enum { MESSAGES_AT_ONCE = 1000, TIMEOUT_MS = 120000, POLL_MS = 100 };

/* Where every event has its id, and its time up to the second. */
enum { ID_AT = 13, ID_BYTES = 36, TIME_AT = 57, TIME_BYTES = 19 };

struct place {
    int64_t next_offset;
    char time[TIME_BYTES];
};

/* Of hashes, so that the order among partitions does not count. */
struct sums {
    uint64_t ids, values;
};

struct tally {
    struct place *places;
    uint64_t records, bytes;
    struct sums sums;
};

static void add_event(struct sums *sums, const char *event, size_t size)
{
    sums->ids += XXH3_64bits(event + ID_AT, ID_BYTES);
    sums->values += XXH3_64bits(event, size);
}

static struct sums sum_events(uint64_t seed, uint64_t records)
{
    struct events *events = events_new(seed);
    struct sums sums = {0};
    for (char event[EVENT_BYTES_MAX]; records > 0; records--)
        add_event(&sums, event, events_next(events, event));
    events_free(events);
    return sums;
}

static void take(struct tally *tally, rd_kafka_message_t *message)
{
    if (message->err)
        client_fail("cannot read", rd_kafka_message_errstr(message));
    struct place *place = &tally->places[message->partition];
    const char *event = message->payload;
    if (message->offset != place->next_offset++)
        client_fail("cannot read", "an offset is out of order");
    if (message->len < TIME_AT + TIME_BYTES || memcmp(event + TIME_AT, place->time, TIME_BYTES) < 0)
        client_fail("cannot read", "an event is out of order");
    memcpy(place->time, event + TIME_AT, TIME_BYTES);
    add_event(&tally->sums, event, message->len);
    tally->records++;
    tally->bytes += message->len;
    rd_kafka_message_destroy(message);
}

int main(int argc, char **argv)
{
    if (argc != 6 || events_argument(argv[3]) == 0) {
        fputs("usage: consume BROKER TOPIC PARTITIONS RECORDS SEED\n", stderr);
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
    struct tally tally = {.places = calloc(partitions, sizeof(struct place))};
    if (!topic || !tally.places)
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
    double seconds = (double)(client_now_us() - start_us) / 1e6;
    struct sums sent = sum_events(events_argument(argv[5]), records);
    if (tally.sums.ids != sent.ids)
        client_fail("cannot read", "the events are not those that were sent");
    printf(
        "{\"records\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %.4f, \"is_exact\": %s}\n",
        tally.records, tally.bytes, seconds, tally.sums.values == sent.values ? "true" : "false");
    free(tally.places);
    return 0;
}
