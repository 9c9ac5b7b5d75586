#include "workers/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WORKER_NICENESS = 5 };

void channel_begin_frame(struct buffer *out, enum channel_frame type, size_t payload_bytes)
{
    buffer_byte(out, type);
    store_le32(buffer_extend(out, sizeof(uint32_t)), (uint32_t)payload_bytes);
}

bool channel_parse_done(struct bytes payload, struct error *out)
{
    const char *text = (const char *)payload.data;
    const char *end = payload.size ? memchr(text + 1, '\0', payload.size - 1) : NULL;
    if (!end || payload.data[0] > ERROR_UNAVAILABLE)
        return false;
    error_format(out, payload.data[0], "%s", text + 1);
    error_format_hint(out, "%.*s", (int)(text + payload.size - end - 1), end + 1);
    return true;
}

static bool send_all(struct bytes data, struct error *err)
{
    for (size_t sent = 0; sent < data.size;) {
        ssize_t count = send(CHANNEL_DESCRIPTOR, data.data + sent, data.size - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return error_errno(err, errno, "cannot write to the node");
        sent += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool send_frame(enum channel_frame type, struct bytes payload, struct error *err)
{
    struct buffer header = {0};
    channel_begin_frame(&header, type, payload.size);
    bool ok = send_all(buffer_bytes(&header), err) && send_all(payload, err);
    buffer_free(&header);
    return ok;
}

bool channel_write(struct bytes data, struct error *err)
{
    for (size_t at = 0; at < data.size; at += CHANNEL_PIECE_BYTES_MAX) {
        size_t left = data.size - at;
        size_t size = left < CHANNEL_PIECE_BYTES_MAX ? left : CHANNEL_PIECE_BYTES_MAX;
        TRY(send_frame(CHANNEL_OUTPUT, bytes_make(data.data + at, size), err));
    }
    return true;
}

static bool send_done(const struct error *outcome, struct error *err)
{
    struct buffer payload = {0};
    buffer_printf(&payload, "%c%s%c%s", outcome->code, outcome->message, '\0', outcome->hint);
    bool ok = send_frame(CHANNEL_DONE, buffer_bytes(&payload), err);
    buffer_free(&payload);
    return ok;
}

/* False once the node has hung up. */
static bool receive(uint8_t *out, size_t size)
{
    for (size_t got = 0; got < size;) {
        ssize_t count = read(CHANNEL_DESCRIPTOR, out + got, size - got);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        got += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool receive_work(struct buffer *payload)
{
    uint8_t header[CHANNEL_HEADER_BYTES];
    if (!receive(header, sizeof header) || header[0] != CHANNEL_WORK)
        return false;
    size_t size = load_le32(header + 1);
    payload->size = 0;
    return receive(buffer_extend(payload, size), size);
}

static bool do_work(const struct work_kind *kinds, size_t kind_count,
                    void (*assume)(void *context, const char *token), void *context,
                    struct buffer *payload, struct error *err)
{
    const char *name = buffer_string(payload);
    const char *token = name + strlen(name) + (strlen(name) < payload->size);
    size_t head_bytes = (size_t)(token - name) + strlen(token) + 1;
    const struct work_kind *kind = NULL;
    for (size_t i = 0; i < kind_count && head_bytes <= payload->size; i++)
        if (strcmp(kinds[i].name, name) == 0)
            kind = &kinds[i];

    struct error outcome = {0};
    if (!kind) {
        error_format(&outcome, ERROR_UNSUPPORTED, "a worker does not know the work \"%s\"", name);
        return send_done(&outcome, err);
    }
    struct bytes input = bytes_make(name + head_bytes, payload->size - head_bytes);
    if (assume)
        assume(context, token);
    if (kind->run(context, input, &outcome))
        outcome = (struct error){0};
    TRY(send_done(&outcome, err));
    if (kind->rest)
        kind->rest(context);
    return true;
}

/* Whatever the machine runs short of, the worker gives way to the node. Each step is optional. */
static void yield_to_node(void)
{
    (void)setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + WORKER_NICENESS);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        (void)dprintf(score, "1000");
        close(score);
    }
}

bool channel_serve(const struct work_kind *kinds, size_t kind_count,
                   void (*assume)(void *context, const char *token), void *context,
                   struct error *err)
{
    struct stat status;
    if (fstat(CHANNEL_DESCRIPTOR, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        error_set(err, ERROR_INVALID, "a worker needs a node as its parent");
        return error_hint(err, "Run `tarn serve`, which starts workers when it needs them.");
    }
    /* No signal comes from a node that has died already, and its work may still be waiting. */
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct pollfd node = {.fd = CHANNEL_DESCRIPTOR};
    if (poll(&node, 1, 0) > 0)
        return true;
    (void)prctl(PR_SET_NAME, "tarn-worker");
    yield_to_node();

    struct buffer payload = {0};
    bool ok = true;
    while (ok && receive_work(&payload))
        ok = do_work(kinds, kind_count, assume, context, &payload, err);
    buffer_free(&payload);
    return ok;
}
