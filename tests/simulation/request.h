/* request.h: a client's call to the node. Its answer is heard after the step that gave it, so that
 * the checker never runs inside the node. */
#pragma once

#include "model.h"
#include "node.h"
#include "stream/transaction.h"

struct request {
    /* Runs on the answer, if one comes. */
    void (*heard)(struct request *request);
    union {
        struct stream_produce produce;
        struct stream_request write;
        struct stream_fetch fetch;
        struct transaction_request transact;
        struct table_request table;
    };
    union {
        struct stream_produce_part produce_part;
        struct stream_fetch_part fetch_part;
    };
    struct model_topic *topic;
    void *subject;
    int64_t number;
    uint64_t end; /* the topic's, when this was asked */
    struct request *next;
    bool is_read;
    bool is_answered;
    bool is_heard;
    bool is_good; /* `heard` sets it if the call succeeded */
};

/* Each gives a request in flight, which lasts for the whole seed, with that member's `done` set. */
struct request *request_write(struct model_topic *topic, void (*heard)(struct request *request));
struct request *request_produce(struct model_topic *topic, void (*heard)(struct request *request));
struct request *request_fetch(struct model_topic *topic, void (*heard)(struct request *request));
struct request *request_transact(void (*heard)(struct request *request));
struct request *request_table(struct model_topic *topic, void (*heard)(struct request *request));

/* Whether a table's request succeeded. Judges its error otherwise. */
bool request_succeeded(struct request *request);

/* Call after each step. */
void requests_hear(void);
/* After the node's end: hears the writes that it had answered, and forgets all else. */
void requests_cut_off(void);
/* Waits until none is in flight. */
void requests_settle(void);
