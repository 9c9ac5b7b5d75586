/* sender.h: posts JSON lines to a table from its own thread, while the caller makes the next. */
#pragma once

#include "cli/load/transaction.h"

enum { REQUEST_BYTES_MAX = 16 << 20 }; /* the node's limit */

struct sender;

struct delivery {
    int64_t stored;  /* rows that the node acknowledged */
    int64_t divided; /* records too long for a request, each of which became several rows */
};

/* Uses the transaction's client until sender_stop. Meanwhile SIGINT and SIGTERM make the next call
 * fail, so that the caller can abort. */
struct sender *sender_start(const struct transaction *transaction);
void sender_stop(struct sender *sender);

/* Where the caller appends whole lines. It changes with each call below. */
struct buffer *sender_lines(struct sender *sender);
/* Call after each append: sends the lines once there are enough. `percent` is for the terminal. */
bool sender_offer(struct sender *sender, const char *file, int percent, struct error *err);
/* Ends a file. Sends what is left, if `is_whole`, and waits for the answers. `*out` counts since
 * the last call, and is filled after a failure too. */
bool sender_finish(struct sender *sender, bool is_whole, struct delivery *out, struct error *err);
