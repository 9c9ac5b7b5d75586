/* event.h: the events of a binlog, as MySQL 8 and MariaDB write them.
 *
 * EVENT. Integers are little-endian.
 *
 *   offset  size  field
 *        0     4  when its statement began, in seconds since 1970
 *        4     1  type
 *        5     4  the id of the server that first wrote it
 *        9     4  size, all included
 *       13     4  the low 32 bits of the offset of its end in the file, or 0
 *       17     2  flags
 *       19     N  body
 *   19 + N     4  CRC-32 of all before it, if the file's format event says so
 *
 * Whatever is malformed gives ERROR_CORRUPT. Results borrow from the event. */
#pragma once

#include "base/buffer.h"
#include "base/wire.h"

enum binlog_event_type {
    BINLOG_QUERY = 2,
    BINLOG_ROTATE = 4,
    BINLOG_FORMAT = 15,
    BINLOG_XID = 16,
    BINLOG_LOAD_QUERY = 18,
    BINLOG_TABLE_MAP = 19,
    BINLOG_INSERT_V1 = 23,
    BINLOG_UPDATE_V1 = 24,
    BINLOG_DELETE_V1 = 25,
    BINLOG_INCIDENT = 26,
    BINLOG_HEARTBEAT = 27,
    BINLOG_INSERT = 30,
    BINLOG_UPDATE = 31,
    BINLOG_DELETE = 32,
    BINLOG_GTID = 33,
    BINLOG_ANONYMOUS_GTID = 34,
    BINLOG_XA_PREPARE = 38,
    BINLOG_PARTIAL_UPDATE = 39,
    BINLOG_PAYLOAD = 40,
    BINLOG_HEARTBEAT_V2 = 41,
    BINLOG_TAGGED_GTID = 42,
    /* MariaDB's own. */
    BINLOG_MARIADB_GTID = 162,
    BINLOG_COMPRESSED_QUERY = 165,
    BINLOG_COMPRESSED_INSERT_V1 = 166,
    BINLOG_COMPRESSED_UPDATE_V1 = 167,
    BINLOG_COMPRESSED_DELETE_V1 = 168,
};

enum {
    BINLOG_HEADER_BYTES = 19,
    BINLOG_CHECKSUM_BYTES = 4,
    BINLOG_EVENT_BYTES_MAX = 1 << 30, /* the servers' own limit; also for what is inflated */
    BINLOG_FIRST_OFFSET = 4,          /* of a file's first event */
};

struct binlog_event {
    uint8_t type;
    uint16_t flags;
    uint32_t time_s;
    uint32_t end;
    struct bytes body;
};

/* An integer of `size` bytes, at most 8. */
static inline uint64_t binlog_le(struct wire *wire, size_t size)
{
    const uint8_t *at = wire_take(wire, size);
    uint64_t value = 0;
    for (size_t i = 0; at && i < size; i++)
        value |= (uint64_t)at[i] << 8 * i;
    return value;
}

static inline uint64_t binlog_be(struct wire *wire, size_t size)
{
    const uint8_t *at = wire_take(wire, size);
    uint64_t value = 0;
    for (size_t i = 0; at && i < size; i++)
        value = value << 8 | at[i];
    return value;
}

/* A byte below 251, or 252, 253 or 254 and then 2, 3 or 8 bytes. */
static inline uint64_t binlog_packed(struct wire *wire)
{
    uint8_t first = wire_u8(wire);
    if (first == 251 || first == 255)
        wire_fail(wire);
    return first < 251 ? first : binlog_le(wire, first == 254 ? 8 : first - 250U);
}

static inline struct bytes binlog_rest(struct wire *wire)
{
    return wire_bytes(wire, wire->left);
}

/* Sets the error for an event or a part of one, such as "a table map". Always false. */
static inline bool binlog_malformed(const char *what, struct error *err)
{
    return error_set(err, ERROR_CORRUPT, "%s in the binlog is malformed", what);
}

bool binlog_checksum_holds(struct bytes raw);
/* `trailer_bytes` are left out of the body. */
bool binlog_event_parse(struct bytes raw, size_t trailer_bytes, struct binlog_event *out,
                        struct error *err);
/* Whether it changes no table and ends no group. */
bool binlog_event_is_inert(const struct binlog_event *event);

static inline bool binlog_event_opens_group(uint8_t type)
{
    return type == BINLOG_GTID || type == BINLOG_ANONYMOUS_GTID || type == BINLOG_TAGGED_GTID ||
           type == BINLOG_MARIADB_GTID;
}

/* What a GTID event of any kind says of the group of events that it opens. */
struct binlog_opening {
    int64_t time_us;     /* of the commit; only to the second from MariaDB */
    bool is_transaction; /* MySQL says so later, with BEGIN */
    bool is_void;        /* announces or withdraws an ALTER, which takes effect in another group */
};

bool binlog_opening_parse(const struct binlog_event *event, struct binlog_opening *out,
                          struct error *err);

struct binlog_query {
    struct bytes schema; /* the session's database, in UTF-8 */
    struct bytes text;
    uint32_t collation; /* of `text`, or 0 */
    uint64_t sql_mode;
};

/* For the three types of query. A compressed one's text is put in `plain`. */
bool binlog_query_parse(const struct binlog_event *event, struct buffer *plain,
                        struct binlog_query *out, struct error *err);

/* Replaces `xid` with the name that XA COMMIT will give, as in X'6162',X'',1. */
bool binlog_prepare_parse(const struct binlog_event *event, bool *is_one_phase, struct buffer *xid,
                          struct error *err);
