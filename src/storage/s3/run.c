/* Runs requests side by side, and repeats those that may yet succeed.
 *
 * Every request may be repeated: an object is only ever written with the same bytes, and write.c
 * settles the two steps of a multipart upload for which that is not enough. */
#include <stdlib.h>

#include "storage/s3/attempt.h"

enum {
    LANES = 16,
    ATTEMPTS_MAX = 8,
    CORRECTIONS_MAX = 3,
    STALLS_MAX = 2,
    PAUSE_FIRST_MS = 25,
    PAUSE_MAX_MS = 1000,
    POLL_MS = 100,
    /* To start an upload is to checksum it, while the other lanes wait. */
    CHECKSUM_BYTES_PER_PASS = 4 << 20,
};

enum lane_state { LANE_FREE, LANE_WAITING, LANE_RUNNING };

struct lane {
    enum lane_state state;
    struct s3_request *request;
    int64_t due_ms;
    unsigned corrections, stalls;
    struct attempt attempt;
};

struct run {
    struct s3_client *client;
    CURLM *session;
    struct arena *arena;
    struct lane *lanes;
    size_t lane_count;
    struct s3_request *next;
    size_t unstarted, unfinished;
    int64_t progress_ms;
    uint64_t checksummed; /* bytes, in this pass over the lanes */
};

static int64_t now_ms(const struct s3_client *client)
{
    return client->io->steady_ms(client->io);
}

/* A session keeps its connections open for the next run. */
static CURLM *take_session(struct s3_client *client)
{
    pthread_mutex_lock(&client->mutex);
    CURLM *session = client->idle_count ? client->idle_sessions[--client->idle_count] : NULL;
    pthread_mutex_unlock(&client->mutex);
    if (!session && (session = curl_multi_init()))
        curl_multi_setopt(session, CURLMOPT_MAXCONNECTS, (long)LANES);
    return session;
}

static void return_session(struct s3_client *client, CURLM *session)
{
    pthread_mutex_lock(&client->mutex);
    bool is_kept = client->idle_count < S3_IDLE_SESSIONS_MAX;
    if (is_kept)
        client->idle_sessions[client->idle_count++] = session;
    pthread_mutex_unlock(&client->mutex);
    if (!is_kept)
        curl_multi_cleanup(session);
}

void s3_hurry(struct s3 *s3, int64_t patience_ms)
{
    struct s3_client *client = s3_client_of(s3);
    client->hurried_at_ms = now_ms(client);
    client->patience_ms = patience_ms;
    client->has_given_up = false;
}

void s3_abandon(struct s3 *s3, int64_t silence_ms)
{
    struct s3_client *client = s3_client_of(s3);
    client->abandoned_ms = now_ms(client) - silence_ms;
}

bool s3_is_out_of_patience(struct s3_client *client, int64_t progress_ms)
{
    int64_t patience_ms = client->patience_ms;
    int64_t since_ms = client->hurried_at_ms > progress_ms ? client->hurried_at_ms : progress_ms;
    if (patience_ms && now_ms(client) - since_ms > patience_ms)
        client->has_given_up = true;
    return patience_ms && client->has_given_up;
}

static void count(const struct run *run, const struct lane *lane, enum s3_counter counter,
                  uint64_t amount)
{
    run->client->counters[lane->request->operation][counter] += amount;
}

static bool explain(const struct s3_request *request, struct error *err)
{
    return error_wrap(err, "cannot %s \"s3://%.200s\"", s3_operations[request->operation].verb,
                      request->name);
}

static void stop_attempt(struct run *run, struct lane *lane, bool has_succeeded)
{
    if (!has_succeeded && lane->request->object_out)
        lane->request->object_out->size = lane->attempt.object_start;
    count(run, lane, S3_SENT, lane->attempt.sent);
    count(run, lane, S3_RECEIVED, lane->attempt.received);
    curl_multi_remove_handle(run->session, lane->attempt.curl);
    attempt_close(&lane->attempt);
    lane->state = LANE_FREE;
}

static bool start_attempt(struct run *run, struct lane *lane, struct error *err)
{
    if (!attempt_open(&lane->attempt, run->client, lane->request, err)) {
        attempt_close(&lane->attempt);
        if (err->code != ERROR_UNAVAILABLE) /* Other codes would seem to be about the object. */
            err->code = ERROR_IO;
        return explain(lane->request, err);
    }
    count(run, lane, S3_REQUESTS, 1);
    count(run, lane, S3_RETRIES, lane->request->attempts++ > 0);
    curl_easy_setopt(lane->attempt.curl, CURLOPT_PRIVATE, lane);
    curl_multi_add_handle(run->session, lane->attempt.curl);
    lane->state = LANE_RUNNING;
    return true;
}

/* Between half and all of a time that doubles with each attempt. */
static int64_t pause_ms(struct io *io, unsigned attempts)
{
    int64_t most = (int64_t)PAUSE_FIRST_MS << attempts;
    uint16_t draw = 0;
    io->random(io, &draw, sizeof draw);
    most = most < PAUSE_MAX_MS ? most : PAUSE_MAX_MS;
    return most - draw % (most / 2);
}

static bool may_retry(const struct lane *lane)
{
    return lane->request->attempts < ATTEMPTS_MAX && lane->stalls < STALLS_MAX;
}

static bool give_up(struct run *run, struct lane *lane, struct error *err)
{
    struct s3_request *request = lane->request;
    explain(request, err);
    request->error = memcpy(arena_alloc(run->arena, 1, sizeof *err), err, sizeof *err);
    count(run, lane, S3_FAILURES, err->code != ERROR_NOT_FOUND && err->code != ERROR_EXISTS);
    return err->code != ERROR_UNAVAILABLE && request->may_be_refused;
}

static bool end_attempt(struct run *run, struct lane *lane, CURLcode code, struct error *err)
{
    struct s3_client *client = run->client;
    enum verdict verdict = attempt_judge(&lane->attempt, code, run->arena, err);
    stop_attempt(run, lane, verdict == VERDICT_DONE);
    lane->stalls += code == CURLE_OPERATION_TIMEDOUT;
    if (verdict == VERDICT_CORRECTED && lane->corrections++ < CORRECTIONS_MAX) {
        lane->state = LANE_WAITING;
    } else if (verdict == VERDICT_RETRY && may_retry(lane)) {
        lane->state = LANE_WAITING;
        lane->due_ms = now_ms(client) + pause_ms(client->io, lane->request->attempts);
    } else {
        run->unfinished--;
        run->progress_ms = now_ms(client);
        return verdict == VERDICT_DONE || give_up(run, lane, err);
    }
    return true;
}

static bool tend(struct run *run, struct lane *lane, struct error *err)
{
    struct s3_client *client = run->client;
    if (lane->state == LANE_FREE && run->unstarted > 0) {
        *lane = (struct lane){.state = LANE_WAITING, .request = run->next++};
        run->unstarted--;
    }
    if (lane->state == LANE_RUNNING && lane->attempt.progress_ms > run->progress_ms &&
        lane->attempt.sent + lane->attempt.received > 0)
        run->progress_ms = lane->attempt.progress_ms;
    if (lane->state != LANE_FREE && (run->progress_ms < client->abandoned_ms ||
                                     s3_is_out_of_patience(client, run->progress_ms))) {
        error_set(err, ERROR_UNAVAILABLE, "the store does not answer");
        return give_up(run, lane, err);
    }
    if (lane->state != LANE_WAITING || lane->due_ms > now_ms(client) ||
        run->checksummed >= CHECKSUM_BYTES_PER_PASS)
        return true;
    run->checksummed += lane->request->path ? lane->request->size : 0;
    return start_attempt(run, lane, err);
}

static bool collect(struct run *run, struct error *err)
{
    int left = 0;
    CURLMcode code = curl_multi_perform(run->session, &left);
    if (code != CURLM_OK)
        return error_set(err, ERROR_IO, "libcurl failed: %s", curl_multi_strerror(code));
    for (CURLMsg *message; (message = curl_multi_info_read(run->session, &left));) {
        char *lane = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &lane);
        TRY(end_attempt(run, (struct lane *)lane, message->data.result, err));
    }
    for (struct lane *lane = run->lanes; lane < run->lanes + run->lane_count; lane++)
        if (lane->state == LANE_RUNNING &&
            now_ms(run->client) - lane->attempt.progress_ms > run->client->timeout_ms)
            TRY(end_attempt(run, lane, CURLE_OPERATION_TIMEDOUT, err));
    return true;
}

static int wait_ms(const struct run *run)
{
    int64_t now = now_ms(run->client);
    int64_t until = now + POLL_MS;
    for (const struct lane *lane = run->lanes; lane < run->lanes + run->lane_count; lane++) {
        if (lane->state == LANE_FREE && run->unstarted > 0)
            return 0;
        if (lane->state == LANE_WAITING && lane->due_ms < until)
            until = lane->due_ms;
    }
    return until > now ? (int)(until - now) : 0;
}

static bool drive(struct run *run, struct error *err)
{
    for (;;) {
        run->checksummed = 0;
        for (size_t i = 0; i < run->lane_count; i++)
            TRY(tend(run, &run->lanes[i], err));
        TRY(collect(run, err));
        if (run->unfinished == 0)
            return true;
        curl_multi_poll(run->session, NULL, 0, wait_ms(run), NULL);
    }
}

bool s3_run(struct s3_client *client, struct s3_request *requests, size_t count,
            struct arena *arena, struct error *err)
{
    if (count == 0)
        return true;
    struct run run = {.client = client,
                      .session = take_session(client),
                      .arena = arena,
                      .lane_count = count < LANES ? count : LANES,
                      .next = requests,
                      .unstarted = count,
                      .unfinished = count};
    if (!run.session)
        return error_set(err, ERROR_IO, "cannot start libcurl");
    run.progress_ms = now_ms(client);
    run.lanes = mem_zalloc(run.lane_count, sizeof *run.lanes);
    struct error failure; /* Attempts that fail on the way leave `err` as it was. */
    bool ok = drive(&run, &failure);
    if (!ok)
        *err = failure;
    for (size_t i = 0; i < run.lane_count; i++)
        if (run.lanes[i].state == LANE_RUNNING)
            stop_attempt(&run, &run.lanes[i], false);
    free(run.lanes);
    return_session(client, run.session);
    return ok;
}
