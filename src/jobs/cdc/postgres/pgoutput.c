#include "jobs/cdc/postgres/pgoutput.h"

#include "base/wire.h"

/* The server counts microseconds from the year 2000. */
#define EPOCH_US INT64_C(946684800000000)

static bool check_end(const struct wire *wire, const char *what, struct error *err)
{
    if (wire->failed || wire->left > 0)
        return error_set(err, ERROR_PROTOCOL, "PostgreSQL sent %s that cannot be read", what);
    return true;
}

static void read_body(struct wire *wire, struct pg_message *out)
{
    uint8_t letter = wire_u8(wire);
    switch (letter) {
    case 'B':
        out->kind = PG_BEGIN;
        out->lsn = wire_be64(wire);
        out->time_us = (int64_t)(wire_be64(wire) + EPOCH_US);
        out->xid = wire_be32(wire);
        return;
    case 'C':
        out->kind = PG_COMMIT;
        wire_take(wire, 9); /* flags, and where the commit starts */
        out->lsn = wire_be64(wire);
        wire_take(wire, 8); /* the time again */
        return;
    case 'T': {
        out->kind = PG_TRUNCATE;
        size_t count = wire_be32(wire);
        wire_u8(wire); /* options */
        out->rest = wire_bytes(wire, count * sizeof(uint32_t));
        return;
    }
    case 'R':
        out->kind = PG_RELATION;
        break;
    case 'I':
        out->kind = PG_INSERT;
        break;
    case 'U':
        out->kind = PG_UPDATE;
        break;
    case 'D':
        out->kind = PG_DELETE;
        break;
    case 'O':
    case 'Y':
        out->kind = PG_OTHER;
        wire_take(wire, wire->left);
        return;
    default:
        wire_fail(wire);
    }
    out->oid = wire_be32(wire);
    out->rest = wire_bytes(wire, wire->left);
}

bool pg_message_read(struct bytes bytes, struct pg_message *out, struct error *err)
{
    struct wire wire = wire_make(bytes);
    *out = (struct pg_message){.kind = PG_KEEPALIVE};
    uint8_t letter = wire_u8(&wire);
    if (letter == 'k') {
        out->lsn = wire_be64(&wire);
        wire_take(&wire, 8); /* when it was sent */
        out->wants_reply = wire_u8(&wire);
    } else if (letter == 'w') {
        wire_take(&wire, 24); /* two positions, and when it was sent */
        read_body(&wire, out);
    } else {
        wire_fail(&wire);
    }
    return check_end(&wire, "a message", err);
}

static const char *read_name(struct wire *wire, struct arena *arena)
{
    size_t size = strnlen((const char *)wire->next, wire->left);
    const uint8_t *name = wire_take(wire, size + 1);
    return name ? arena_copy(arena, name, size) : "";
}

bool pg_message_read_table(const struct pg_message *message, struct arena *arena,
                           struct pg_logged_table *out, struct error *err)
{
    struct wire wire = wire_make(message->rest);
    out->schema = read_name(&wire, arena);
    out->name = read_name(&wire, arena);
    wire_u8(&wire); /* the kind of replica identity, which the columns' flags spell out */
    out->column_count = wire_be16(&wire);
    out->columns = arena_alloc(arena, out->column_count, sizeof *out->columns);
    for (size_t i = 0; i < out->column_count && !wire.failed; i++) {
        struct pg_logged_column *column = &out->columns[i];
        column->is_in_identity = wire_u8(&wire) & 1;
        column->name = read_name(&wire, arena);
        column->type = wire_be32(&wire);
        column->modifier = (int32_t)wire_be32(&wire);
    }
    return check_end(&wire, "a table's definition", err);
}

static const struct cdc_value *read_row(struct wire *wire, size_t count,
                                        const struct pg_form *forms, struct pg_row *row)
{
    pg_row_reserve(row, count + 1); /* A table may have no columns. */
    if (wire_be16(wire) != count)
        wire_fail(wire);
    for (size_t i = 0; i < count; i++) {
        uint8_t letter = wire_u8(wire);
        if (letter == 't')
            pg_row_read(row, i, &forms[i], wire_bytes(wire, wire_be32(wire)));
        else if (letter == 'n' || letter == 'u')
            row->values[i].state = letter == 'n' ? CDC_NULL : CDC_ABSENT;
        else
            wire_fail(wire);
    }
    return row->values;
}

/* An old row has nulls outside its replica identity. Inside it, it has the long values that the new
 * row leaves out as unchanged. */
static void reconcile(const struct cdc_table *table, struct cdc_value *before,
                      struct cdc_value *after)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (before[i].state == CDC_NULL && !table->columns[i].is_in_old_rows)
            before[i].state = CDC_ABSENT;
        if (after && after[i].state == CDC_ABSENT && before[i].state != CDC_NULL)
            after[i] = before[i];
    }
}

bool pg_message_read_change(const struct pg_message *message, const struct cdc_table *table,
                            const struct pg_form *forms, struct pg_row *before,
                            struct pg_row *after, struct cdc_event *out, struct error *err)
{
    struct wire wire = wire_make(message->rest);
    *out = (struct cdc_event){.kind = CDC_DELETE, .table = table};
    bool has_before = wire.left > 0 && (*wire.next == 'K' || *wire.next == 'O');
    if (message->kind == (has_before ? PG_INSERT : PG_DELETE))
        wire_fail(&wire);
    if (has_before) {
        wire_u8(&wire);
        out->before = read_row(&wire, table->column_count, forms, before);
    }
    if (message->kind != PG_DELETE) {
        out->kind = message->kind == PG_INSERT ? CDC_INSERT : CDC_UPDATE;
        if (wire_u8(&wire) != 'N')
            wire_fail(&wire);
        out->after = read_row(&wire, table->column_count, forms, after);
    }
    TRY(check_end(&wire, "a row", err));
    if (has_before)
        reconcile(table, before->values, out->after ? after->values : NULL);
    return true;
}

void pg_status_write(uint64_t read, uint64_t durable, int64_t now_us, bool wants_reply,
                     uint8_t out[PG_STATUS_BYTES])
{
    out[0] = 'r';
    store_be64(out + 1, read);
    store_be64(out + 9, durable);
    store_be64(out + 17, durable); /* applied */
    store_be64(out + 25, (uint64_t)(now_us - EPOCH_US));
    out[33] = wants_reply;
}
