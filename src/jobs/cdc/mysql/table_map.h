/* table_map.h: the event that describes a table to the row events after it. */
#pragma once

#include "base/arena.h"
#include "jobs/cdc/mysql/event.h"

enum { BINLOG_COLUMNS_MAX = 4096, BINLOG_COLLATION_BINARY = 63 };

/* The servers' own codes. */
enum binlog_type {
    BINLOG_TYPE_TINY = 1,
    BINLOG_TYPE_SHORT = 2,
    BINLOG_TYPE_LONG = 3,
    BINLOG_TYPE_FLOAT = 4,
    BINLOG_TYPE_DOUBLE = 5,
    BINLOG_TYPE_LONGLONG = 8,
    BINLOG_TYPE_INT24 = 9,
    BINLOG_TYPE_DATE = 10,
    BINLOG_TYPE_YEAR = 13,
    BINLOG_TYPE_VARCHAR = 15,
    BINLOG_TYPE_BIT = 16,
    BINLOG_TYPE_TIMESTAMP = 17,
    BINLOG_TYPE_DATETIME = 18,
    BINLOG_TYPE_TIME = 19,
    BINLOG_TYPE_COMPRESSED_BLOB = 140,
    BINLOG_TYPE_COMPRESSED_VARCHAR = 141,
    BINLOG_TYPE_VECTOR = 242,
    BINLOG_TYPE_JSON = 245,
    BINLOG_TYPE_DECIMAL = 246,
    BINLOG_TYPE_ENUM = 247,
    BINLOG_TYPE_SET = 248,
    BINLOG_TYPE_BLOB = 252,
    BINLOG_TYPE_CHAR = 254,
    BINLOG_TYPE_GEOMETRY = 255,
};

/* MariaDB's types that are logged as BINARY. Only its catalogue tells them from that. */
enum binlog_guise { BINLOG_PLAIN, BINLOG_UUID, BINLOG_INET };

struct binlog_column {
    enum binlog_type type;
    const char *name;
    /* In bytes: of an integer, a BIT, an ENUM or a SET; or of the length before a string. */
    uint8_t size;
    uint16_t length; /* a CHAR's bytes, a BIT's bits, a decimal's digits */
    uint8_t scale;   /* digits after the point, of a decimal or a time */
    bool is_unsigned;
    bool has_one_zero;  /* MariaDB stores a real's -0, but a query gives 0 */
    uint32_t collation; /* of text; otherwise BINLOG_COLLATION_BINARY */
    struct bytes *members;
    size_t member_count;

    /* The parser leaves these to its caller. */
    enum binlog_guise guise;
    struct mysql_charset *charset; /* of a string that is neither UTF-8 nor binary */
};

/* How a table map begins. */
struct binlog_map_head {
    uint64_t table_id; /* what the row events of its statement call it */
    struct bytes schema;
    struct bytes name;
    struct bytes names; /* both, as they lie: a key for the table */
    struct bytes columns;
};

bool binlog_map_head_parse(struct bytes body, struct binlog_map_head *out, struct error *err);

struct binlog_map {
    struct binlog_column *columns;
    size_t count;
};

/* Copies all into `arena`. ERROR_UNSUPPORTED: it has no names, or a type that is not above. */
bool binlog_map_parse(struct bytes columns, bool is_mariadb, struct arena *arena,
                      struct binlog_map *out, struct error *err);
