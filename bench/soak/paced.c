/* Sends numbered events at a fixed rate, in rounds: all that are due, and then a wait for their
 * answers. After each round it prints N, meaning that every event below N is acknowledged. */
#include <inttypes.h>
#include <stdbool.h>
#include <unistd.h>

#include "client.h"
#include "events.h"
#include "put.h"

enum {
    ROUND_US = 50000,
    ROUND_RECORDS_MAX = 50000,
    ABORT_EVERY = 10, /* rounds */
    TIMEOUT_MS = 120000,
};

struct sender {
    rd_kafka_t *kafka;
    rd_kafka_topic_t *topic;
    struct events *events;
    uint32_t partitions;
    uint32_t keys; /* 0 for records with no key */
};

static void on_failure(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    (void)kafka;
    (void)context;
    client_fail("a record was not acknowledged", rd_kafka_err2str(message->err));
}

static void check(rd_kafka_error_t *error)
{
    if (error)
        client_fail("a transaction failed", rd_kafka_error_string(error));
}

/* audit.py has the same function, to know what the keyed table must hold. */
static uint32_t scatter(uint64_t number)
{
    uint64_t bits = number * 0x9e3779b97f4a7c15;
    return (uint32_t)((bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 32);
}

/* An event that is to be aborted has a negative number, so that a reader knows it at sight. */
static void send_event(struct sender *sender, uint32_t number, bool is_doomed)
{
    char key[32];
    char value[EVENT_BYTES_MAX + 64];
    size_t key_size = 0;
    bool deletes = false;
    char *end = put_number(put(value, is_doomed ? "{\"seq\":-1" : "{\"seq\":"), number);
    if (sender->keys) {
        uint32_t id = scatter(number) % sender->keys;
        key_size = (size_t)(put(put_number(put(key, "{\"id\":"), id), "}") - key);
        end = put_number(put(end, ",\"id\":"), id);
        deletes = id % 10 == 0 && number % 2 == 0;
    }
    size_t size = (size_t)(end - value) + events_next(sender->events, end);
    *end = ',';
    int32_t partition = key_size ? RD_KAFKA_PARTITION_UA : (int32_t)(number % sender->partitions);
    if (rd_kafka_produce(sender->topic, partition, RD_KAFKA_MSG_F_COPY, deletes ? NULL : value,
                         deletes ? 0 : size, key_size ? key : NULL, key_size, NULL))
        client_fail("cannot send", rd_kafka_err2str(rd_kafka_last_error()));
}

static void send_round(struct sender *sender, uint32_t first, uint32_t end, bool is_doomed)
{
    for (uint32_t number = first; number < end; number++)
        send_event(sender, number, is_doomed);
    if (rd_kafka_flush(sender->kafka, TIMEOUT_MS))
        client_fail("records are unanswered", "timed out");
}

static void transact(struct sender *sender, uint32_t first, uint32_t end, bool is_doomed)
{
    check(rd_kafka_begin_transaction(sender->kafka));
    send_round(sender, first, end, is_doomed);
    check(is_doomed ? rd_kafka_abort_transaction(sender->kafka, TIMEOUT_MS)
                    : rd_kafka_commit_transaction(sender->kafka, TIMEOUT_MS));
}

static rd_kafka_t *producer_new(const char *broker, const char *transactional_id)
{
    const char *const settings[][2] = {
        {"bootstrap.servers", broker},
        {"enable.idempotence", "true"},
        {"compression.type", "lz4"},
        {"linger.ms", "50"},
        {"log_level", "3"},
        {"delivery.report.only.error", "true"},
        {"transactional.id", transactional_id},
    };
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_failure);
    size_t count = sizeof settings / sizeof *settings - !transactional_id;
    rd_kafka_t *kafka = client_new(RD_KAFKA_PRODUCER, conf, settings, count);
    if (transactional_id)
        check(rd_kafka_init_transactions(kafka, TIMEOUT_MS));
    return kafka;
}

int main(int argc, char **argv)
{
    if (argc != 8 || events_argument(argv[3]) == 0 || events_argument(argv[4]) > INT32_MAX) {
        fputs("usage: paced BROKER TOPIC PARTITIONS RECORDS RECORDS_PER_SECOND KEYS TRANSACTS\n"
              "With KEYS above 0 the records upsert and delete. With TRANSACTS 1 each round is a\n"
              "transaction, and every tenth follows one that is aborted.\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    uint64_t records = events_argument(argv[4]);
    uint64_t rate = events_argument(argv[5]);
    bool transacts = events_argument(argv[7]);
    struct sender sender = {
        .kafka = producer_new(argv[1], transacts ? argv[2] : NULL),
        .events = events_new(rate),
        .partitions = (uint32_t)events_argument(argv[3]),
        .keys = (uint32_t)events_argument(argv[6]),
    };
    sender.topic = rd_kafka_topic_new(sender.kafka, argv[2], NULL);
    if (!sender.topic)
        client_fail(argv[2], rd_kafka_err2str(rd_kafka_last_error()));

    uint64_t start_us = client_now_us();
    for (uint64_t sent = 0, round = 1; sent < records; round++) {
        uint64_t due = (client_now_us() - start_us) * rate / 1000000 + 1;
        uint64_t end = due < records ? due : records;
        if (end > sent + ROUND_RECORDS_MAX)
            end = sent + ROUND_RECORDS_MAX;
        if (transacts && round % ABORT_EVERY == 0)
            transact(&sender, (uint32_t)sent, (uint32_t)end, true);
        (transacts ? transact : send_round)(&sender, (uint32_t)sent, (uint32_t)end, false);
        printf("%" PRIu64 "\n", sent = end);
        if (end == due)
            usleep((useconds_t)(ROUND_US - (client_now_us() - start_us) % ROUND_US));
    }
    rd_kafka_topic_destroy(sender.topic);
    rd_kafka_destroy(sender.kafka);
    events_free(sender.events);
    return 0;
}
