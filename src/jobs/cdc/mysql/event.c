#include "jobs/cdc/mysql/event.h"

#include <isa-l/crc.h>

#include "iceberg/calendar.h"
#include "jobs/cdc/mysql/inflate.h"

enum { FLAG_IGNORABLE = 0x80, UUID_SIZE = 16, XID_PART_BYTES_MAX = 64 };

bool binlog_checksum_holds(struct bytes raw)
{
    if (raw.size < BINLOG_HEADER_BYTES + BINLOG_CHECKSUM_BYTES)
        return false;
    size_t size = raw.size - BINLOG_CHECKSUM_BYTES;
    return crc32_gzip_refl(0, raw.data, size) == load_le32(raw.data + size);
}

bool binlog_event_parse(struct bytes raw, size_t trailer_bytes, struct binlog_event *out,
                        struct error *err)
{
    if (raw.size < BINLOG_HEADER_BYTES + trailer_bytes || load_le32(raw.data + 9) != raw.size)
        return binlog_malformed("an event's header", err);
    size_t body_size = raw.size - BINLOG_HEADER_BYTES - trailer_bytes;
    *out = (struct binlog_event){.time_s = load_le32(raw.data),
                                 .type = raw.data[4],
                                 .end = load_le32(raw.data + 13),
                                 .flags = load_le16(raw.data + 17),
                                 .body = bytes_make(raw.data + BINLOG_HEADER_BYTES, body_size)};
    return true;
}

bool binlog_event_is_inert(const struct binlog_event *event)
{
    static const uint8_t inert[] = {
        3,                         /* the server stops */
        5,  9,   11,  13,  14, 17, /* variables and files for the statement that follows */
        28, 29,  160,              /* remarks, such as the statement behind some rows */
        35, 161, 163, 164,         /* about the file: earlier GTIDs, checkpoints, encryption */
        36, 37,                    /* group replication's */
    };
    return event->flags & FLAG_IGNORABLE || memchr(inert, event->type, sizeof inert);
}

/* ---- The start of a group ---- */

static void read_gtid(struct wire *wire, struct binlog_opening *out)
{
    wire_take(wire, 1 + UUID_SIZE + 8 + 1 + 8 + 8); /* flags, the GTID, a logical clock */
    /* The top bit tells that the time on the first server follows. */
    out->time_us = (int64_t)(binlog_le(wire, 7) & ~(UINT64_C(1) << 55));
}

/* The number of ones at the low end of the first byte is the number of bytes that follow it. */
static uint64_t read_serialized(struct wire *wire)
{
    uint8_t first = wire_u8(wire);
    unsigned more = (unsigned)__builtin_ctz(~(unsigned)first);
    uint64_t rest = binlog_le(wire, more);
    return more == 8 ? rest : rest << (7 - more) | (unsigned)first >> (more + 1);
}

static void read_tagged_gtid(struct wire *wire, struct binlog_opening *out)
{
    enum { FIELD_UUID = 1, FIELD_TAG = 3, FIELD_COMMIT_TIME = 6, HEADER_NUMBERS = 3 };
    for (int i = 0; i < HEADER_NUMBERS; i++)
        read_serialized(wire);
    for (uint64_t field = 0; field != FIELD_COMMIT_TIME && !wire->failed;) {
        field = read_serialized(wire);
        uint64_t value = read_serialized(wire);
        for (int i = 1; field == FIELD_UUID && i < UUID_SIZE; i++)
            read_serialized(wire);
        if (field == FIELD_TAG)
            wire_take(wire, value);
        out->time_us = (int64_t)(value & INT64_MAX);
    }
}

static void read_mariadb_gtid(struct wire *wire, struct binlog_opening *out)
{
    enum { STANDALONE = 1, HAS_COMMIT_ID = 2, IS_DDL = 32, ALTER_STARTS = 2, ALTER_FAILS = 8 };
    wire_take(wire, 8 + 4);
    uint8_t flags = wire_u8(wire);
    if (flags & HAS_COMMIT_ID)
        wire_take(wire, 8);
    out->is_transaction = !(flags & STANDALONE);
    out->is_void = flags & IS_DDL && flags & STANDALONE && wire->left > 0 &&
                   wire_u8(wire) & (ALTER_STARTS | ALTER_FAILS);
}

bool binlog_opening_parse(const struct binlog_event *event, struct binlog_opening *out,
                          struct error *err)
{
    struct wire wire = wire_make(event->body);
    *out = (struct binlog_opening){.time_us = event->time_s * MICROS_PER_SECOND};
    if (event->type == BINLOG_MARIADB_GTID)
        read_mariadb_gtid(&wire, out);
    else if (event->type == BINLOG_TAGGED_GTID)
        read_tagged_gtid(&wire, out);
    else
        read_gtid(&wire, out);
    return !wire.failed || binlog_malformed("a GTID event", err);
}

/* ---- Statements ---- */

/* A variable has no size, so reading ends at an unknown one. Those of interest come first. */
static void read_variables(struct bytes variables, struct binlog_query *out)
{
    enum { FLAGS = 0, SQL_MODE = 1, AUTO_INCREMENT = 3, CHARSETS = 4, CATALOG = 6 };
    struct wire wire = wire_make(variables);
    while (wire.left > 0) {
        uint8_t code = wire_u8(&wire);
        if (code == FLAGS || code == AUTO_INCREMENT) {
            wire_take(&wire, 4);
        } else if (code == SQL_MODE) {
            out->sql_mode = wire_le64(&wire);
        } else if (code == CATALOG) {
            wire_take(&wire, wire_u8(&wire));
        } else {
            out->collation = code == CHARSETS ? wire_le16(&wire) : 0;
            return;
        }
    }
}

bool binlog_query_parse(const struct binlog_event *event, struct buffer *plain,
                        struct binlog_query *out, struct error *err)
{
    enum { LOAD_FIELDS_BYTES = 13 };
    struct wire wire = wire_make(event->body);
    *out = (struct binlog_query){0};
    wire_take(&wire, 4 + 4); /* the session, and how long it ran */
    size_t schema_size = wire_u8(&wire);
    wire_take(&wire, 2); /* its error */
    size_t variables_size = wire_le16(&wire);
    if (event->type == BINLOG_LOAD_QUERY)
        wire_take(&wire, LOAD_FIELDS_BYTES);
    read_variables(wire_bytes(&wire, variables_size), out);
    out->schema = wire_bytes(&wire, schema_size);
    wire_take(&wire, 1);
    out->text = binlog_rest(&wire);
    if (wire.failed)
        return binlog_malformed("a statement", err);
    if (event->type == BINLOG_COMPRESSED_QUERY) {
        TRY(binlog_inflate(out->text, plain, err));
        out->text = buffer_bytes(plain);
    }
    return true;
}

bool binlog_prepare_parse(const struct binlog_event *event, bool *is_one_phase, struct buffer *xid,
                          struct error *err)
{
    struct wire wire = wire_make(event->body);
    *is_one_phase = wire_u8(&wire);
    uint32_t format = wire_le32(&wire);
    uint32_t sizes[2];
    for (size_t i = 0; i < 2; i++)
        if ((sizes[i] = wire_le32(&wire)) > XID_PART_BYTES_MAX)
            wire_fail(&wire);
    xid->size = 0;
    for (size_t i = 0; i < 2 && !wire.failed; i++) {
        buffer_text(xid, "X'");
        for (size_t at = 0; at < sizes[i]; at++)
            buffer_printf(xid, "%02x", wire_u8(&wire));
        buffer_text(xid, "',");
    }
    buffer_integer(xid, format);
    return !wire.failed || binlog_malformed("an XA PREPARE", err);
}
