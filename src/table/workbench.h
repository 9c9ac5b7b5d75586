/* workbench.h: the scratch memory that a step needs. Steps borrow one, so a node holds as many as
 * run at once, however many tables it has. */
#pragma once

#include <pthread.h>

#include "parquet/parquet.h"
#include "records/decoder.h"

/* Nothing in it lasts from one step to the next. */
struct workbench {
    struct parquet_encoder *encoder;
    struct decoder decoder;
    struct buffer output; /* a Parquet file's bytes on their way to its upload */
    struct buffer plain;  /* spilled rows, before and after compression */
    struct buffer packed;
    struct workbench *next;
};

/* Any thread. */
struct workbenches {
    pthread_mutex_t mutex;
    struct workbench *idle;
};

#define WORKBENCHES_EMPTY ((struct workbenches){.mutex = PTHREAD_MUTEX_INITIALIZER})

struct workbench *workbench_borrow(struct workbenches *pool);
void workbench_return(struct workbenches *pool, struct workbench *bench);
void workbenches_free(struct workbenches *pool);
