/* facts.h: the facts of a metastore that others use too. Any thread. Calls block, and do what the
 * metastore's do. */
#pragma once

#include <pthread.h>

#include "metastore/metastore.h"

struct facts {
    struct metastore *metastore;
    pthread_mutex_t *lock; /* which all its users hold across a call */
};

bool facts_list(struct facts facts, const char *kind, fact_visit *visit, void *context,
                struct error *err);
bool facts_put(struct facts facts, const struct fact *rows, size_t count, struct error *err);
