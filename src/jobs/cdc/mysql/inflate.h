/* inflate.h: what the servers compress. Bad input gives ERROR_CORRUPT. */
#pragma once

#include "jobs/cdc/mysql/event.h"

/* MariaDB's events and COMPRESSED columns: a byte 1000rnnn, the plain size in n big-endian bytes,
 * and a zlib stream, which is raw if r is set. Replaces `out`. */
bool binlog_inflate(struct bytes packed, struct buffer *out, struct error *err);

/* MySQL's compressed transactions. `{0}` is new. It holds one plain event at a time. */
struct binlog_payload {
    struct ZSTD_DCtx_s *zstd;
    struct buffer plain;
};

typedef bool binlog_visit(void *context, const struct binlog_event *event, struct error *err);

/* Visits each of the events inside one of type BINLOG_PAYLOAD. */
bool binlog_payload_visit(struct binlog_payload *payload, struct bytes body, binlog_visit *visit,
                          void *context, struct error *err);
void binlog_payload_free(struct binlog_payload *payload);
