/* libpq.h: PostgreSQL's client library, loaded at run time, so that only a worker pays for it.
 * After pq_load, `pq.NAME(...)` is `PQNAME(...)`. */
#pragma once

#include <libpq-fe.h>

#include "base/error.h"

/* clang-format off */
#define PQ_FUNCTIONS(X) \
    X(clear) \
    X(connectdbParams) \
    X(consumeInput) \
    X(errorMessage) \
    X(exec) \
    X(execParams) \
    X(finish) \
    X(flush) \
    X(freemem) \
    X(getCopyData) \
    X(getResult) \
    X(getvalue) \
    X(ntuples) \
    X(parameterStatus) \
    X(pingParams) \
    X(putCopyData) \
    X(resultErrorField) \
    X(resultStatus) \
    X(serverVersion) \
    X(setNoticeProcessor) \
    X(socket) \
    X(status)
/* clang-format on */

struct pq_api {
#define PQ_MEMBER(name) __typeof__(PQ##name) *(name);
    PQ_FUNCTIONS(PQ_MEMBER)
#undef PQ_MEMBER
};

extern struct pq_api pq;

bool pq_load(struct error *err);
