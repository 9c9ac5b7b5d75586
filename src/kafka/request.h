/* request.h: one request, from its header to its answer.
 *
 * A handler decodes `in`, calls request_check before acting, writes `out`, and ends with
 * request_answer, at once or later. If it returns false instead, it has started nothing and the
 * connection closes, as with Kafka. What it read points into the connection's input, which is gone
 * when the handler returns unless it sets `holds_input`. */
#pragma once

#include "auth/quotas.h"
#include "base/arena.h"
#include "kafka/codec.h"
#include "kafka/codes.h"
#include "kafka/port.h"

struct request;
typedef void request_action(struct request *request);
/* Handles one item. False if it has started something that will call request_resume. */
typedef bool request_step(struct request *request, size_t index);

struct request {
    struct kafka_server *server;
    struct connection *connection; /* outlives the request */
    STAILQ_ENTRY(request) link;
    struct principal principal;
    const struct api *api;
    int16_t version;
    struct bytes client_id;
    uint64_t client_hash; /* of that, which does not last */
    int64_t throttle_ms;
    struct reader in;
    struct writer out;
    void *state; /* the handler's */
    bool holds_input;
    bool answered;
    bool was_denied; /* by the last guard_check */

    struct arena arena;
    size_t allocated_bytes;
    size_t input_share, output_share; /* of the two budgets */
    request_action *interrupt;        /* while parked */
    struct {
        size_t index, count;
        request_step *step;
        request_action *finish;
    } each;
};

/* For the connection. `api` is NULL if the key is unknown. */
bool request_begin(struct connection *connection, const struct api *api, struct bytes frame,
                   struct error *err);
void request_free(struct request *request);
/* Tells a parked request to stop waiting. */
void request_interrupt(struct request *request);

/* Zeroed memory, and a copy with a NUL after it, that last as long as the request. */
void *request_alloc(struct request *request, size_t count, size_t size);
struct bytes request_copy(struct request *request, struct bytes text);

/* Reads an array of strings. NULL if the array is null. */
const struct bytes *request_read_strings(struct request *request, size_t *count);
/* Reads the tags that end the request, and fails if any of it was malformed. */
bool request_check(struct request *request, struct error *err);
/* Writes the tags that end the response, and sends it in its turn. */
void request_answer(struct request *request);
/* Ends a request that gets no response. */
void request_dismiss(struct request *request);
/* Lets the connection read on, before the answer. */
void request_release_input(struct request *request);
/* Whether the connection is on its way out, so that nothing long should start. */
bool request_is_hurried(const struct request *request);

/* Marks the request as waiting for something that may never come. `interrupt` then runs once, after
 * `wait_ms` (never, if negative) or when the connection begins to close, unless the request is
 * unparked or answered first. The request must not be hurried. */
void request_park(struct request *request, int64_t wait_ms, request_action *interrupt);
void request_unpark(struct request *request);

/* Holds the input, runs `step` for each index in turn, and then `finish`. */
void request_each(struct request *request, size_t count, request_step *step,
                  request_action *finish);
void request_resume(struct request *request);

/* Counts against the client's rate. Past it, the connection begins nothing more for a while. */
void request_charge(struct request *request, enum rate rate, size_t amount);
/* Writes how long that is, if the version has room for it. */
void request_write_throttle(struct request *request, int16_t from_version);
/* Writes what is allowed, or "not asked". `operations` has a bit for each ACL code. */
void request_write_operations(struct request *request, bool asked, int32_t operations);
/* The error's message and hint as one text, or NULL for ERROR_NONE. */
const char *request_describe(struct request *request, const struct error *err);
/* Writes an error code, and then the error's text if the version has room for it. */
void request_write_error(struct request *request, enum kafka_code code, const struct error *err,
                         int16_t text_from_version);
/* Logs an error that the response has no room to explain. */
void request_log(const struct request *request, const char *what, const struct error *err);
