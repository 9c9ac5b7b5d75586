#include "workers/process.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/memory.h"
#include "workers/channel.h"

enum { READ_BYTES = 64 << 10 };

struct process {
    uv_process_t child;
    uv_pipe_t channel;
    uv_write_t write;
    unsigned open_handles;
    bool killed;
    struct buffer sending;
    struct buffer received; /* starts at a frame */
    const struct process_events *events;
    void *owner;
};

static void on_closed(uv_handle_t *handle)
{
    struct process *process = handle->data;
    if (--process->open_handles > 0)
        return;
    buffer_free(&process->sending);
    buffer_free(&process->received);
    free(process);
}

static void release(struct process *process)
{
    uv_close((uv_handle_t *)&process->channel, on_closed);
    uv_close((uv_handle_t *)&process->child, on_closed);
}

static void on_exited(uv_process_t *child, int64_t status, int signal_number)
{
    struct process *process = child->data;
    process->killed = true;
    char *how = signal_number ? mem_printf("was ended by signal %d (%s)", signal_number,
                                           strsignal(signal_number))
                              : mem_printf("exited with status %d", (int)status);
    process->events->exited(process->owner, how);
    free(how);
    release(process);
}

void process_kill(struct process *process)
{
    if (process->killed)
        return;
    process->killed = true;
    uv_read_stop((uv_stream_t *)&process->channel);
    uv_process_kill(&process->child, SIGKILL);
}

static void deliver(struct process *process, uint8_t type, struct bytes payload)
{
    struct error outcome;
    if (type == CHANNEL_OUTPUT)
        process->events->output(process->owner, payload);
    else if (type == CHANNEL_DONE && channel_parse_done(payload, &outcome))
        process->events->done(process->owner, &outcome);
    else
        process_kill(process);
}

static void deliver_frames(struct process *process)
{
    struct buffer *received = &process->received;
    size_t at = 0;
    while (!process->killed && received->size - at >= CHANNEL_HEADER_BYTES) {
        const uint8_t *frame = received->data + at;
        size_t size = load_le32(frame + 1);
        if (size > CHANNEL_PIECE_BYTES_MAX)
            process_kill(process);
        if (size > CHANNEL_PIECE_BYTES_MAX || size > received->size - at - CHANNEL_HEADER_BYTES)
            break;
        deliver(process, frame[0], bytes_make(frame + CHANNEL_HEADER_BYTES, size));
        at += CHANNEL_HEADER_BYTES + size;
    }
    received->size -= at;
    memmove(received->data, received->data + at, received->size);
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *out)
{
    (void)suggested;
    struct process *process = handle->data;
    *out = uv_buf_init((char *)buffer_reserve(&process->received, READ_BYTES), READ_BYTES);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    (void)buffer;
    struct process *process = stream->data;
    if (count < 0) {
        /* One that is exiting already keeps its own status. */
        process_kill(process);
        return;
    }
    process->received.size += (size_t)count;
    deliver_frames(process);
}

void process_set_reading(struct process *process, bool reading)
{
    uv_stream_t *stream = (uv_stream_t *)&process->channel;
    if (reading && !process->killed)
        uv_read_start(stream, on_allocate, on_read);
    else
        uv_read_stop(stream);
}

static void on_written(uv_write_t *write, int status)
{
    struct process *process = CONTAINER_OF(write, struct process, write);
    buffer_free(&process->sending);
    if (status < 0)
        process_kill(process);
}

void process_send(struct process *process, struct buffer *frame)
{
    /* Only a broken worker answers before it has read its work. */
    if (process->sending.data) {
        buffer_free(frame);
        process_kill(process);
        return;
    }
    process->sending = *frame;
    *frame = (struct buffer){0};
    uv_buf_t data = uv_buf_init((char *)process->sending.data, (unsigned)process->sending.size);
    if (uv_write(&process->write, (uv_stream_t *)&process->channel, &data, 1, on_written) < 0)
        process_kill(process);
}

bool process_start(uv_loop_t *loop, const char *program, char **arguments,
                   const struct process_events *events, void *owner, struct process **out,
                   struct error *err)
{
    struct process *process = mem_zalloc(1, sizeof *process);
    *process = (struct process){.open_handles = 2, .events = events, .owner = owner};
    uv_pipe_init(loop, &process->channel, false);
    uv_stdio_container_t descriptors[] = {
        [STDIN_FILENO] = {.flags = UV_IGNORE},
        [STDOUT_FILENO] = {.flags = UV_IGNORE},
        [STDERR_FILENO] = {.flags = UV_INHERIT_FD, .data.fd = STDERR_FILENO},
        [CHANNEL_DESCRIPTOR] = {.flags = UV_CREATE_PIPE | UV_READABLE_PIPE | UV_WRITABLE_PIPE,
                                .data.stream = (uv_stream_t *)&process->channel},
    };
    /* Detached, so that Ctrl-C in the node's terminal reaches only the node. */
    uv_process_options_t options = {.exit_cb = on_exited,
                                    .file = program,
                                    .args = arguments,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = ARRAY_COUNT(descriptors),
                                    .stdio = descriptors};
    int status = uv_spawn(loop, &process->child, &options);
    process->child.data = process->channel.data = process;
    if (status < 0) {
        release(process);
        return error_set(err, ERROR_UNAVAILABLE, "cannot start a worker: %s", uv_strerror(status));
    }
    process_set_reading(process, true);
    *out = process;
    return true;
}

/* The kernel answers this file from counters, so reading it does not block. */
uint64_t process_resident_bytes(const struct process *process, struct io *io)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/statm", process->child.pid);
    struct io_file *file = NULL;
    struct error err;
    if (!io->open(io, path, IO_READ, &file, &err))
        return 0;
    char text[128] = "";
    size_t got = 0;
    bool ok = io->read(io, file, 0, text, sizeof text - 1, &got, &err);
    io->close(io, file);
    const char *resident = ok ? strchr(text, ' ') : NULL;
    return resident ? strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE) : 0;
}

int64_t process_cpu_us(const struct process *process)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(process->child.pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}
