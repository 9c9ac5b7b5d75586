/* port.h: the state that the Kafka port's files share. All of it belongs to the loop. */
#pragma once

#include "kafka/api.h"
#include "kafka/budget.h"
#include "kafka/owners.h"
#include "kafka/server.h"
#include "records/decoder.h"
#include "stream/crew.h"
#include "stream/rosters.h"

enum {
    REQUEST_BYTES_MAX = 16 << 20,
    INPUT_BUDGET_BYTES = 16 << 20,
    OUTPUT_BUDGET_BYTES = 32 << 20,
};

enum server_state { SERVER_RUNNING, SERVER_DRAINING, SERVER_CLOSING };

/* Checks produced batches: small ones on the loop, and others a request at a time beside it. */
struct checker {
    struct decoder on_loop;
    struct decoder off_loop;
    struct task_queue waiting;
    bool busy;
    int64_t used_ms; /* when `off_loop` last was */
};

struct kafka_server {
    const struct runtime *runtime;
    struct catalog *catalog;
    struct stream *stream;
    struct tables *tables;
    struct slices *slices;
    const struct tls_identity *identity; /* or NULL */
    struct auth *auth;
    struct audit *audit;
    struct owners owners;
    struct kafka_limits limits;
    struct quotas *quotas;
    struct coordinator coordinator;
    struct rosters rosters;
    struct crews crews;
    char *advertised_host;
    int advertised_port;
    int port;
    int32_t partition_count;
    bool never_creates;

    enum server_state state;
    uv_tcp_t listener;
    uv_timer_t tick;
    uv_idle_t turn; /* runs while connections are ready */
    unsigned handle_count;
    void (*stopped)(void *context);
    void *stopped_context;

    TAILQ_HEAD(, connection) connections;
    TAILQ_HEAD(, connection) ready;
    size_t connection_count;
    struct budget input;          /* requests being read or handled */
    struct budget output;         /* responses being built or sent */
    struct connection *overdrawn; /* may finish reading one request past the input budget */
    struct checker checker;
    int64_t produced_ms, fetched_ms; /* when large buffers were last of use */
    int64_t log_window_ms;
    unsigned log_count;
    int64_t throttle_log_due_ms;
    int64_t waiting_log_due_ms; /* of the next line on a consumer that waits for another protocol */

    uint64_t request_counts[API_COUNT];
    uint64_t received_bytes, sent_bytes;
    uint64_t produced_records, refused_batches, dropped_connections, throttled_requests;
};

int64_t server_now_ms(const struct kafka_server *server);
/* Has the loop, before it next sleeps, serve ready connections and those that wait for memory. */
void server_schedule(struct kafka_server *server);
/* Logs what a client did wrong, unless clients have just filled the log. */
void server_log(struct kafka_server *server, const char *peer, const char *what,
                const struct error *err);
