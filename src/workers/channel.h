/* channel.h: what the node and a worker say to each other, and the worker's end of it.
 *
 * CHANNEL, version 1. A stream socket, which is the worker's descriptor 3. Both ends are the same
 * executable, so no version is sent. Each frame is:
 *
 *   offset  size  field
 *        0     1  type
 *        1     4  payload size N, little-endian
 *        5     N  payload
 *
 *   type  sender  payload
 *    'W'  node    work: its kind, a NUL, the token that it shows the node, a NUL, its input
 *    'O'  worker  the next piece of the answer, at most CHANNEL_PIECE_BYTES_MAX
 *    'D'  worker  done: an error code in one byte (0 for success), the message, a NUL, the hint
 *
 * The node sends 'W' only to a worker that has answered all earlier work with 'D'. A worker exits
 * when the socket closes. */
#pragma once

#include "base/buffer.h"

enum {
    CHANNEL_DESCRIPTOR = 3,
    CHANNEL_HEADER_BYTES = 5,
    CHANNEL_PIECE_BYTES_MAX = 128 << 10,
};

enum channel_frame { CHANNEL_WORK = 'W', CHANNEL_OUTPUT = 'O', CHANNEL_DONE = 'D' };

/* Appends the header of a frame. */
void channel_begin_frame(struct buffer *out, enum channel_frame type, size_t payload_bytes);
/* Reads the payload of a 'D' frame. False if it is not one. */
bool channel_parse_done(struct bytes payload, struct error *out);

/* ---- The worker's end. Calls block; one thread at a time. ---- */

struct work_kind {
    const char *name;
    /* Does one piece of work, answering through channel_write. */
    bool (*run)(void *context, struct bytes input, struct error *err);
    /* Optional: runs once the node has the outcome, to get ready for more. */
    void (*rest)(void *context);
};

/* Makes this process a worker, which dies with its parent, and does work until the node hangs up.
 * `assume`, unless NULL, is lent the token of each piece before that runs. */
bool channel_serve(const struct work_kind *kinds, size_t kind_count,
                   void (*assume)(void *context, const char *token), void *context,
                   struct error *err);
/* Sends more of the answer. Waits while the work is paused. */
bool channel_write(struct bytes data, struct error *err);
