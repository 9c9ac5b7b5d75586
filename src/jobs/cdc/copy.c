/* Copies tables a chunk at a time. source.h says how a chunk joins the log. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "cdc/definition.h"
#include "jobs/cdc/engine.h"

enum {
    CHUNK_MS = 200, /* for which the logs wait */
    CHUNK_ROWS_FIRST = 2000,
    CHUNK_ROWS_MIN = 10,
    CHUNK_GROWTH_MAX = 4,
    /* A smaller chunk that is slow has spent its time on a distant server or a missing index, which
     * cost the same for fewer rows. */
    CHUNK_BYTES_MIN = 4 << 20,
    ROW_OVERHEAD_BYTES = 32,
    RETRY_MS = 200,
    /* A copy that ran far ahead of its table's writer would hold up live reads, and then the alter
     * that ends it. So a chunk waits, up to a point, while the writer is this far behind. */
    WRITER_LAG_MS_MAX = 400,
    WRITER_WAIT_MS_MAX = 5000,
    ROWS_BETWEEN_LOOKS = 1024, /* at the clock */
};

struct copying {
    struct cdc_shard *shard;
    size_t row_count;
    size_t bytes;
    bool has_failed; /* and not the source */
};

static struct cdc_shard *choose_shard(const struct cdc_run *run, int64_t now_ms)
{
    struct cdc_shard *best = NULL;
    for (size_t i = 0; i < run->shards.count; i++) {
        struct cdc_shard *shard = cdc_shard_at(run, i);
        if (shard->phase != CDC_FOLLOWING && shard->listed && cdc_target_is_active(shard->target) &&
            now_ms >= shard->copy_not_before_ms &&
            (!best || shard->row_estimate < best->row_estimate))
            best = shard;
    }
    return best;
}

static bool take_row(void *context, const struct cdc_value *row, struct error *err)
{
    struct copying *copying = context;
    struct cdc_shard *shard = copying->shard;
    shard->server->run->chunk.shard = shard;
    copying->has_failed =
        !cdc_send_row(shard, NULL, row, err) || (++copying->row_count % ROWS_BETWEEN_LOOKS == 0 &&
                                                 !cdc_keep_alive(shard->server->run, err));
    copying->bytes += shard->server->run->record.size + ROW_OVERHEAD_BYTES;
    return !copying->has_failed;
}

/* A cursor means nothing under other columns. */
static void check_order(struct cdc_shard *shard, const struct cdc_chunk *chunk)
{
    uint32_t digest = 0;
    for (size_t i = 0; i < chunk->order_count; i++) {
        const char *name = chunk->table->columns[chunk->order[i]].name;
        digest = checksum_crc32c(digest, bytes_make(name, strlen(name) + 1));
    }
    if (digest != shard->order_digest)
        cdc_copy_again(shard);
    shard->order_digest = digest;
}

static bool put_off(struct cdc_shard *shard, struct error *err)
{
    struct cdc_run *run = shard->server->run;
    if (err->code == ERROR_FORBIDDEN) {
        struct error cause = *err;
        error_format_hint(err, "%s Then `tarn jobs rerun %s`.", cause.hint, run->name);
        return cdc_halt(run, shard->target, err, err);
    }
    if (err->code != ERROR_CONFLICT || run->chunk.shard)
        return cdc_server_failed(shard->server, err);
    shard->copy_delay = mem_strdup(err->message);
    shard->copy_not_before_ms = cdc_steady_ms() + RETRY_MS;
    return true;
}

static void adapt_size(const struct copying *copying, int64_t took_ms)
{
    size_t had = copying->shard->chunk_rows;
    size_t by_time = had * CHUNK_MS / (size_t)MAX(took_ms, CHUNK_MS / CHUNK_GROWTH_MAX);
    size_t by_size = copying->row_count * CHUNK_BYTES_MIN / MAX(copying->bytes, 1);
    size_t rows = MAX(by_time, MIN(by_size, had * CHUNK_GROWTH_MAX));
    copying->shard->chunk_rows = MIN(MAX(rows, MAX(had / 2, CHUNK_ROWS_MIN)), CDC_CHUNK_ROWS_MAX);
}

static bool copy_chunk(struct cdc_shard *shard, struct cdc_chunk *chunk, struct error *err)
{
    struct cdc_server *server = shard->server;
    struct cdc_run *run = server->run;
    struct copying copying = {.shard = shard};
    if (!shard->is_admitted && server->driver->admit &&
        !server->driver->admit(server->source, shard->listed, err))
        return put_off(shard, err);
    shard->is_admitted = true;
    check_order(shard, chunk);
    chunk->after = buffer_bytes(&shard->cursor);
    chunk->take = take_row;
    chunk->context = &copying;
    run->record_ms = cdc_wall_ms();
    int64_t started_ms = cdc_steady_ms();
    if (!server->driver->copy(server->source, chunk, err))
        return !copying.has_failed && put_off(shard, err);
    shard->chunk_ms = cdc_steady_ms();
    adapt_size(&copying, shard->chunk_ms - started_ms);
    shard->cursor.size = 0;
    buffer_append(&shard->cursor, chunk->cursor.data, chunk->cursor.size);
    shard->copied_rows += (int64_t)copying.row_count;
    cdc_shard_touch(shard);
    run->chunk.shard = shard;
    run->chunk.is_last = chunk->is_last;
    return server->driver->mark(server->source, &run->chunk.mark, err) ||
           cdc_server_failed(server, err);
}

bool cdc_chunk_begin(struct cdc_run *run, struct error *err)
{
    int64_t now_ms = cdc_steady_ms();
    struct cdc_shard *shard = now_ms >= run->next_chunk_ms ? choose_shard(run, now_ms) : NULL;
    if (!shard) {
        run->next_chunk_ms = now_ms >= run->next_chunk_ms ? now_ms + RETRY_MS : run->next_chunk_ms;
        return true;
    }
    int64_t lag_ms = 0;
    if (shard->chunk_ms && now_ms - shard->chunk_ms < WRITER_WAIT_MS_MAX)
        TRY(cdc_target_lag(run, shard->target, &lag_ms, err));
    if (lag_ms > WRITER_LAG_MS_MAX) {
        run->next_chunk_ms = now_ms + RETRY_MS / 4;
        return true;
    }
    const struct cdc_table *table = shard->listed;
    struct cdc_key key;
    TRY(cdc_choose_key(run, table, &key, err));
    size_t fixed_rows = (size_t)json_integer_at(run->definition, "chunk_rows", 0);
    if (fixed_rows || !shard->chunk_rows)
        shard->chunk_rows = fixed_rows ? fixed_rows : CHUNK_ROWS_FIRST;
    free(shard->copy_delay);
    shard->copy_delay = NULL;
    struct cdc_chunk chunk = {.table = table,
                              .order = table->key_count ? table->key : key.columns,
                              .order_count = table->key_count ? table->key_count : key.count,
                              .rows_wanted = shard->chunk_rows};
    bool ok = copy_chunk(shard, &chunk, err);
    buffer_free(&chunk.cursor);
    return ok;
}

void cdc_chunk_end(struct cdc_run *run)
{
    struct cdc_shard *shard = run->chunk.shard;
    run->chunk.shard = NULL;
    if (!run->chunk.is_last)
        return;
    shard->phase = shard->needs_another_copy ? CDC_REFRESHING : CDC_FOLLOWING;
    shard->needs_another_copy = false;
    shard->cursor.size = 0;
    shard->copied_rows = 0;
    shard->target->copied_us = MAX(shard->target->copied_us, cdc_heard_us(shard->server));
    run->may_have_whole_targets = true;
}
