/* Sends changes to the orders, or says what a table must hold after them. */
#include <inttypes.h>
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

#include "events.h"
#include "orders.h"
#include "put.h"

enum { RECORDS_PER_POLL = 1000, TIMEOUT_MS = 300000 };

static _Noreturn void fail(const char *reason)
{
    fprintf(stderr, "changes: %s\n", reason);
    exit(1);
}

static void on_failure(rd_kafka_t *kafka, const rd_kafka_message_t *message, void *context)
{
    (void)kafka;
    (void)context;
    fail(rd_kafka_err2str(message->err));
}

static rd_kafka_t *connect_to(const char *broker)
{
    char reason[512];
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_dr_msg_cb(conf, on_failure);
    if (rd_kafka_conf_set(conf, "bootstrap.servers", broker, reason, sizeof reason) ||
        rd_kafka_conf_set(conf, "enable.idempotence", "true", reason, sizeof reason) ||
        rd_kafka_conf_set(conf, "delivery.report.only.error", "true", reason, sizeof reason) ||
        rd_kafka_conf_set(conf, "linger.ms", "20", reason, sizeof reason) ||
        rd_kafka_conf_set(conf, "log_level", "3", reason, sizeof reason))
        fail(reason);
    rd_kafka_t *kafka = rd_kafka_new(RD_KAFKA_PRODUCER, conf, reason, sizeof reason);
    if (!kafka)
        fail(reason);
    return kafka;
}

static void send_change(rd_kafka_t *kafka, rd_kafka_topic_t *topic, struct orders orders,
                        uint32_t number)
{
    struct order_change change = orders_change(orders, number);
    char key[32];
    char row[ORDER_BYTES_MAX];
    size_t key_size = (size_t)(put(put_number(put(key, "{\"id\":"), change.id), "}") - key);
    size_t row_size = change.deletes ? 0 : order_json(change.id, number, row);
    while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                            change.deletes ? NULL : row, row_size, key, key_size, NULL)) {
        if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
            fail(rd_kafka_err2str(rd_kafka_last_error()));
        rd_kafka_poll(kafka, 2);
    }
}

static void await_answers(rd_kafka_t *kafka)
{
    if (rd_kafka_flush(kafka, TIMEOUT_MS))
        fail("records are unanswered");
}

static void end_step(rd_kafka_t *kafka)
{
    await_answers(kafka);
    if (putchar('\n') == EOF || fflush(stdout) || getchar() == EOF)
        fail("nobody asks for the next step");
}

static void send_changes(const char *broker, const char *name, struct orders orders, uint32_t first,
                         uint32_t end, uint32_t step)
{
    rd_kafka_t *kafka = connect_to(broker);
    rd_kafka_topic_t *topic = rd_kafka_topic_new(kafka, name, NULL);
    /* Without the metadata at hand, librdkafka may wait a second before it sends anything. */
    const struct rd_kafka_metadata *metadata;
    if (!topic || rd_kafka_metadata(kafka, 0, topic, &metadata, TIMEOUT_MS))
        fail("the broker does not answer");
    rd_kafka_metadata_destroy(metadata);
    for (uint32_t number = first; number < end; number++) {
        send_change(kafka, topic, orders, number);
        if (number % RECORDS_PER_POLL == 0)
            rd_kafka_poll(kafka, 0);
        if (step > 0 && (number + 1 - first) % step == 0)
            end_step(kafka);
    }
    await_answers(kafka);
    rd_kafka_topic_destroy(topic);
    rd_kafka_destroy(kafka);
}

/* Going backwards, the first change to a key is the one that stands. */
static void print_contents(struct orders orders, uint32_t first, uint32_t end)
{
    bool *settled = calloc(orders.keys, sizeof *settled);
    if (!settled)
        fail("out of memory");
    uint64_t rows = 0;
    uint64_t checksum = 0;
    for (uint32_t number = end; number-- > first;) {
        struct order_change change = orders_change(orders, number);
        if (!settled[change.id] && !change.deletes) {
            rows++;
            checksum ^= order_hash(change.id, number);
        }
        settled[change.id] = true;
    }
    free(settled);
    printf("{\"rows\": %" PRIu64 ", \"checksum\": %" PRId64 "}\n", rows, (int64_t)checksum);
}

static uint32_t argument(const char *text)
{
    uint64_t value = events_argument(text);
    if (value > INT32_MAX)
        fail("a number of keys or changes is over 2 billion");
    return (uint32_t)value;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--columns") == 0)
        return puts(ORDERS_COLUMNS) < 0;
    if ((argc != 5 && argc != 7 && argc != 8) || argument(argv[1]) == 0) {
        fputs("usage: changes KEYS uniform|skewed FIRST END [BROKER TOPIC [STEP]]\n"
              "       changes --columns\n"
              "Sends the changes from number FIRST to before END. With no broker, prints the\n"
              "number of rows that they leave, and the XOR of those rows' hashes. Each time\n"
              "that STEP changes are acknowledged, prints a line and waits for one.\n",
              stderr);
        return 2;
    }
    struct orders orders = {.keys = argument(argv[1]), .skewed = strcmp(argv[2], "skewed") == 0};
    if (argc >= 7)
        send_changes(argv[5], argv[6], orders, argument(argv[3]), argument(argv[4]),
                     argc == 8 ? argument(argv[7]) : 0);
    else
        print_contents(orders, argument(argv[3]), argument(argv[4]));
    return 0;
}
