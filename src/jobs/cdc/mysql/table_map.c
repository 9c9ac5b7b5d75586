#include "jobs/cdc/mysql/table_map.h"

#include "jobs/cdc/mysql/scalars.h"

/* The lists that follow the types. Each has entries for one class of columns. */
enum list_tag {
    LIST_SIGNS = 1,
    LIST_USUAL_COLLATION = 2,
    LIST_COLLATIONS = 3,
    LIST_NAMES = 4,
    LIST_SET_MEMBERS = 5,
    LIST_ENUM_MEMBERS = 6,
    LIST_USUAL_MEMBER_COLLATION = 10,
    LIST_MEMBER_COLLATIONS = 11,
};

bool binlog_map_head_parse(struct bytes body, struct binlog_map_head *out, struct error *err)
{
    struct wire wire = wire_make(body);
    out->table_id = binlog_le(&wire, 6);
    wire_take(&wire, 2); /* flags */
    const uint8_t *names = wire.next;
    out->schema = wire_bytes(&wire, wire_u8(&wire));
    uint8_t ends = wire_u8(&wire);
    out->name = wire_bytes(&wire, wire_u8(&wire));
    ends |= wire_u8(&wire);
    out->names = bytes_make(names, (size_t)(wire.next - names));
    out->columns = binlog_rest(&wire);
    return (!wire.failed && ends == 0) || binlog_malformed("a table map", err);
}

/* CHAR, ENUM and SET share a code. Two bits of the true one carry the top of a CHAR's length. */
static bool read_char(struct wire *wire, struct binlog_column *column)
{
    uint8_t first = wire_u8(wire);
    column->type = first | 0x30;
    column->length = (uint16_t)(wire_u8(wire) | (~first & 0x30) << 4);
    if (column->type == BINLOG_TYPE_CHAR) {
        column->size = column->length > UINT8_MAX ? 2 : 1;
        return true;
    }
    column->size = (uint8_t)column->length;
    return (column->type == BINLOG_TYPE_ENUM || column->type == BINLOG_TYPE_SET) &&
           column->length >= 1 && column->length <= 8;
}

/* Gives whether the type is known. Parameters that it cannot have fail `wire`. */
static bool read_parameters(struct wire *wire, struct binlog_column *column)
{
    static const uint8_t integer_sizes[] = {[BINLOG_TYPE_TINY] = 1,
                                            [BINLOG_TYPE_SHORT] = 2,
                                            [BINLOG_TYPE_INT24] = 3,
                                            [BINLOG_TYPE_LONG] = 4,
                                            [BINLOG_TYPE_LONGLONG] = 8};
    bool is_valid = true;
    switch (column->type) {
    case BINLOG_TYPE_TINY:
    case BINLOG_TYPE_SHORT:
    case BINLOG_TYPE_INT24:
    case BINLOG_TYPE_LONG:
    case BINLOG_TYPE_LONGLONG:
        column->size = integer_sizes[column->type];
        break;
    case BINLOG_TYPE_DATE:
    case BINLOG_TYPE_YEAR:
        break;
    case BINLOG_TYPE_FLOAT:
    case BINLOG_TYPE_DOUBLE:
        wire_take(wire, 1);
        break;
    case BINLOG_TYPE_TIMESTAMP:
    case BINLOG_TYPE_DATETIME:
    case BINLOG_TYPE_TIME:
        column->scale = wire_u8(wire);
        is_valid = column->scale <= BINLOG_TIME_SCALE_MAX;
        break;
    case BINLOG_TYPE_DECIMAL:
        column->length = wire_u8(wire);
        column->scale = wire_u8(wire);
        is_valid = binlog_decimal_is_valid(column->length, column->scale);
        break;
    case BINLOG_TYPE_BIT:
        column->length = wire_u8(wire);
        column->length += 8 * wire_u8(wire);
        column->size = (uint8_t)((column->length + 7) / 8);
        is_valid = column->length >= 1 && column->length <= 64;
        break;
    case BINLOG_TYPE_VARCHAR:
    case BINLOG_TYPE_COMPRESSED_VARCHAR:
        column->size = wire_le16(wire) > UINT8_MAX ? 2 : 1;
        break;
    case BINLOG_TYPE_BLOB:
    case BINLOG_TYPE_COMPRESSED_BLOB:
    case BINLOG_TYPE_JSON:
    case BINLOG_TYPE_GEOMETRY:
    case BINLOG_TYPE_VECTOR:
        column->size = wire_u8(wire);
        is_valid = column->size >= 1 && column->size <= 4;
        break;
    case BINLOG_TYPE_CHAR:
        is_valid = read_char(wire, column);
        break;
    default:
        return false;
    }
    if (!is_valid)
        wire_fail(wire);
    return true;
}

static bool is_in_list(enum list_tag tag, enum binlog_type type, bool is_mariadb)
{
    switch (tag) {
    case LIST_SIGNS:
        return type <= BINLOG_TYPE_INT24 || type == BINLOG_TYPE_DECIMAL || type == BINLOG_TYPE_YEAR;
    case LIST_USUAL_COLLATION:
    case LIST_COLLATIONS:
        return type == BINLOG_TYPE_CHAR || type == BINLOG_TYPE_VARCHAR ||
               type == BINLOG_TYPE_BLOB || type == BINLOG_TYPE_COMPRESSED_VARCHAR ||
               type == BINLOG_TYPE_COMPRESSED_BLOB || type == BINLOG_TYPE_VECTOR ||
               (type == BINLOG_TYPE_GEOMETRY && is_mariadb);
    case LIST_NAMES:
        return true;
    case LIST_SET_MEMBERS:
        return type == BINLOG_TYPE_SET;
    case LIST_ENUM_MEMBERS:
        return type == BINLOG_TYPE_ENUM;
    case LIST_USUAL_MEMBER_COLLATION:
    case LIST_MEMBER_COLLATIONS:
        return type == BINLOG_TYPE_SET || type == BINLOG_TYPE_ENUM;
    }
    return false;
}

static struct bytes copy_text(struct wire *wire, struct arena *arena)
{
    struct bytes text = wire_bytes(wire, binlog_packed(wire));
    return bytes_make(arena_copy(arena, text.data, text.size), text.size);
}

static void read_members(struct wire *wire, struct arena *arena, struct binlog_column *column)
{
    uint64_t count = binlog_packed(wire);
    if (count > wire->left) {
        wire_fail(wire);
        return;
    }
    column->member_count = count;
    column->members = arena_alloc(arena, count, sizeof *column->members);
    for (size_t i = 0; i < count; i++)
        column->members[i] = copy_text(wire, arena);
}

/* One collation for all, and then pairs of a column and its own. */
static void read_usual_collation(struct wire *wire, struct binlog_column **columns, size_t count)
{
    uint32_t usual = (uint32_t)binlog_packed(wire);
    for (size_t i = 0; i < count; i++)
        columns[i]->collation = usual;
    while (wire->left > 0) {
        uint64_t index = binlog_packed(wire);
        if (index < count)
            columns[index]->collation = (uint32_t)binlog_packed(wire);
        else
            wire_fail(wire);
    }
}

static void read_list(struct wire *wire, enum list_tag tag, struct binlog_column **columns,
                      size_t count, struct arena *arena)
{
    if (tag == LIST_USUAL_COLLATION || tag == LIST_USUAL_MEMBER_COLLATION) {
        read_usual_collation(wire, columns, count);
        return;
    }
    uint8_t signs = 0;
    for (size_t i = 0; i < count; i++) {
        if (tag == LIST_SIGNS) {
            signs = i % 8 ? (uint8_t)(signs << 1) : wire_u8(wire);
            columns[i]->is_unsigned = signs & 0x80;
        } else if (tag == LIST_NAMES) {
            columns[i]->name = (const char *)copy_text(wire, arena).data;
        } else if (tag == LIST_SET_MEMBERS || tag == LIST_ENUM_MEMBERS) {
            read_members(wire, arena, columns[i]);
        } else {
            columns[i]->collation = (uint32_t)binlog_packed(wire);
        }
    }
    if (wire->left > 0)
        wire_fail(wire);
}

static void read_lists(struct wire *wire, bool is_mariadb, struct arena *arena,
                       struct binlog_map *map)
{
    struct binlog_column **chosen = arena_alloc(arena, map->count, sizeof(struct binlog_column *));
    while (wire->left > 0) {
        enum list_tag tag = wire_u8(wire);
        struct wire list = wire_make(wire_bytes(wire, binlog_packed(wire)));
        size_t count = 0;
        for (size_t i = 0; i < map->count; i++)
            if (is_in_list(tag, map->columns[i].type, is_mariadb))
                chosen[count++] = &map->columns[i];
        if (count > 0)
            read_list(&list, tag, chosen, count, arena);
        if (list.failed)
            wire_fail(wire);
    }
}

bool binlog_map_parse(struct bytes columns, bool is_mariadb, struct arena *arena,
                      struct binlog_map *out, struct error *err)
{
    struct wire wire = wire_make(columns);
    uint64_t count = binlog_packed(&wire);
    const uint8_t *types = wire_take(&wire, count);
    struct wire parameters = wire_make(wire_bytes(&wire, binlog_packed(&wire)));
    wire_take(&wire, (count + 7) / 8); /* which may be null */
    if (wire.failed || count == 0 || count > BINLOG_COLUMNS_MAX)
        return binlog_malformed("a table map", err);
    *out = (struct binlog_map){arena_alloc(arena, count, sizeof *out->columns), count};
    for (size_t i = 0; i < count; i++) {
        out->columns[i].type = types[i];
        out->columns[i].has_one_zero = is_mariadb;
        out->columns[i].collation = BINLOG_COLLATION_BINARY;
        if (!read_parameters(&parameters, &out->columns[i]))
            return error_set(err, ERROR_UNSUPPORTED, "column %zu has the unknown type %u", i + 1,
                             types[i]);
    }
    read_lists(&wire, is_mariadb, arena, out);
    if (wire.failed || parameters.failed || parameters.left > 0)
        return binlog_malformed("a table map", err);
    if (!out->columns[0].name)
        return error_set(err, ERROR_UNSUPPORTED, "the binlog does not name its columns");
    return true;
}
