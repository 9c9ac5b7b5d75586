#include "table/workbench.h"

#include <stdlib.h>

enum { KEPT_BUFFER_BYTES_MAX = 2 << 20 };

struct workbench *workbench_borrow(struct workbenches *pool)
{
    pthread_mutex_lock(&pool->mutex);
    struct workbench *bench = pool->idle;
    if (bench)
        pool->idle = bench->next;
    pthread_mutex_unlock(&pool->mutex);
    if (!bench) {
        bench = mem_zalloc(1, sizeof *bench);
        bench->encoder = parquet_encoder_new();
    }
    return bench;
}

static void trim(struct buffer *buffer)
{
    buffer->size = 0;
    if (buffer->capacity > KEPT_BUFFER_BYTES_MAX)
        buffer_free(buffer);
}

void workbench_return(struct workbenches *pool, struct workbench *bench)
{
    decoder_trim(&bench->decoder);
    trim(&bench->output);
    trim(&bench->plain);
    trim(&bench->packed);
    pthread_mutex_lock(&pool->mutex);
    bench->next = pool->idle;
    pool->idle = bench;
    pthread_mutex_unlock(&pool->mutex);
}

void workbenches_free(struct workbenches *pool)
{
    while (pool->idle) {
        struct workbench *bench = pool->idle;
        pool->idle = bench->next;
        parquet_encoder_free(bench->encoder);
        decoder_free(&bench->decoder);
        buffer_free(&bench->output);
        buffer_free(&bench->plain);
        buffer_free(&bench->packed);
        free(bench);
    }
}
