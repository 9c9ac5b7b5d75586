#include "cli/load/sender.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/display.h"
#include "cli/remote.h"

enum {
    CHUNK_BYTES = 2 << 20,
    PIECE_BYTES = 8 << 20, /* of a record that is too long for one request */
    FULL_RETRIES = 20,
    FULL_PAUSE_MS = 250,
};

enum sender_state { SENDER_IDLE, SENDER_POSTING, SENDER_FAILED, SENDER_STOPPING };

struct sender {
    struct client *client;
    char *path;
    struct buffer filling;
    bool shows_progress;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    enum sender_state state;
    /* The thread's while the state is SENDER_POSTING, and otherwise the caller's. */
    struct buffer posting;
    struct delivery delivery;
    struct error failure;
};

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    (void)number;
    interrupted = 1;
}

static bool post(struct sender *sender, struct bytes lines)
{
    struct client_request request = {
        .method = "POST",
        .path = sender->path,
        .content_type = "application/x-ndjson",
        .body = lines,
    };
    json_t *answer = NULL;
    /* Only a full node is sure to have stored nothing, so nothing else is tried again. */
    for (int retry = 0; !client_send(sender->client, &request, &answer, &sender->failure);
         retry++) {
        TRY(sender->failure.code == ERROR_FULL && retry < FULL_RETRIES && !interrupted);
        usleep(FULL_PAUSE_MS * 1000);
    }
    sender->delivery.stored += answer_integer(answer, "records");
    json_decref(answer);
    return true;
}

static bool post_pieces(struct sender *sender, struct bytes line)
{
    sender->delivery.divided++;
    while (line.size > 0) {
        size_t size = line.size < PIECE_BYTES ? line.size : PIECE_BYTES;
        for (int i = 0; i < 3 && size < line.size && (line.data[size] & 0xc0) == 0x80; i++)
            size--;
        TRY(post(sender, bytes_make(line.data, size)));
        line = bytes_make(line.data + size, line.size - size);
    }
    return true;
}

static bool post_all(struct sender *sender, struct bytes lines)
{
    while (lines.size > 0) {
        /* Twice the chunk is as many lines as a request may have, at two bytes each. */
        size_t reach = lines.size < (size_t)2 * CHUNK_BYTES ? lines.size : (size_t)2 * CHUNK_BYTES;
        const uint8_t *end = memrchr(lines.data, '\n', reach);
        end = end ? end : memchr(lines.data, '\n', lines.size);
        size_t size = (size_t)(end - lines.data);
        struct bytes part = bytes_make(lines.data, size);
        TRY(size == 0 || (size > REQUEST_BYTES_MAX ? post_pieces : post)(sender, part));
        lines = bytes_make(end + 1, lines.size - size - 1);
    }
    return true;
}

static void set_state(struct sender *sender, enum sender_state state)
{
    pthread_mutex_lock(&sender->mutex);
    sender->state = state;
    pthread_cond_signal(&sender->changed);
    pthread_mutex_unlock(&sender->mutex);
}

/* Waits until the other thread hands over, and returns the state that it set. */
static enum sender_state await_turn(struct sender *sender, bool is_poster)
{
    pthread_mutex_lock(&sender->mutex);
    while ((sender->state == SENDER_POSTING || sender->state == SENDER_STOPPING) != is_poster)
        pthread_cond_wait(&sender->changed, &sender->mutex);
    enum sender_state state = sender->state;
    pthread_mutex_unlock(&sender->mutex);
    return state;
}

static void *run_poster(void *context)
{
    struct sender *sender = context;
    while (await_turn(sender, true) == SENDER_POSTING)
        set_state(sender,
                  post_all(sender, buffer_bytes(&sender->posting)) ? SENDER_IDLE : SENDER_FAILED);
    return NULL;
}

static void handle_signals(void (*handler)(int))
{
    /* A second signal ends the process at once. */
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

struct sender *sender_start(const struct transaction *transaction)
{
    struct sender *sender = mem_zalloc(1, sizeof *sender);
    sender->client = transaction->client;
    sender->path = transaction_records_path(transaction);
    sender->shows_progress = isatty(STDERR_FILENO);
    pthread_mutex_init(&sender->mutex, NULL);
    pthread_cond_init(&sender->changed, NULL);
    handle_signals(on_signal);
    if (pthread_create(&sender->thread, NULL, run_poster, sender) != 0)
        abort(); /* Out of memory, as in memory.h. */
    return sender;
}

void sender_stop(struct sender *sender)
{
    await_turn(sender, false);
    set_state(sender, SENDER_STOPPING);
    pthread_join(sender->thread, NULL);
    handle_signals(SIG_DFL);
    pthread_cond_destroy(&sender->changed);
    pthread_mutex_destroy(&sender->mutex);
    buffer_free(&sender->filling);
    buffer_free(&sender->posting);
    free(sender->path);
    free(sender);
}

struct buffer *sender_lines(struct sender *sender)
{
    return &sender->filling;
}

static bool await_answer(struct sender *sender, struct error *err)
{
    if (await_turn(sender, false) == SENDER_IDLE)
        return true;
    *err = sender->failure;
    return false;
}

static bool hand_over(struct sender *sender, struct error *err)
{
    if (interrupted)
        return error_set(err, ERROR_IO, "interrupted");
    struct buffer spare = sender->posting;
    sender->posting = sender->filling;
    sender->filling = spare;
    sender->filling.size = 0;
    set_state(sender, SENDER_POSTING);
    return true;
}

static void show_progress(const struct sender *sender, const char *file, int percent)
{
    struct arena arena = {0};
    struct buffer name = {0};
    display_escape(bytes_of(basename(file)), &name);
    const char *shown = buffer_string(&name);
    fprintf(stderr, "\r%.*s: %d%%, %s\033[K", (int)display_fit(shown, 40), shown, percent,
            display_amount(&arena, sender->delivery.stored, "row"));
    buffer_free(&name);
    arena_free(&arena);
}

bool sender_offer(struct sender *sender, const char *file, int percent, struct error *err)
{
    if (sender->filling.size < CHUNK_BYTES)
        return true;
    TRY(await_answer(sender, err));
    if (sender->shows_progress)
        show_progress(sender, file, percent);
    return hand_over(sender, err);
}

bool sender_finish(struct sender *sender, bool is_whole, struct delivery *out, struct error *err)
{
    bool ok = is_whole && await_answer(sender, err) && hand_over(sender, err) &&
              await_answer(sender, err);
    await_turn(sender, false);
    if (sender->shows_progress)
        fputs("\r\033[K", stderr);
    *out = sender->delivery;
    sender->delivery = (struct delivery){0};
    return ok;
}
