/* The log as events. One message makes any number of them, which are delivered before the next. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/io.h"
#include "jobs/cdc/postgres/state.h"

enum { PROBE_INTERVAL_MS = 500, SILENT_MESSAGES_MAX = 10000 };

static struct cdc_event *add_event(struct pg_stream *stream, enum cdc_event_kind kind)
{
    if (stream->event_count == stream->event_capacity) {
        stream->event_capacity = 2 * stream->event_capacity + 8;
        stream->events = mem_resize(stream->events, stream->event_capacity, sizeof *stream->events);
    }
    struct cdc_event *event = &stream->events[stream->event_count++];
    *event = (struct cdc_event){.kind = kind};
    return event;
}

/* Adds an event of the open transaction, after its CDC_BEGIN. */
static struct cdc_event *add_change(struct pg_stream *stream, enum cdc_event_kind kind)
{
    if (stream->phase != PG_ANNOUNCED)
        add_event(stream, CDC_BEGIN)->time_us = stream->begin.time_us;
    stream->phase = PG_ANNOUNCED;
    return add_event(stream, kind);
}

static void add_notice(struct pg_stream *stream, enum cdc_event_kind kind,
                       struct pg_relation *relation)
{
    struct cdc_event *event = add_change(stream, kind);
    event->schema = arena_strdup(&stream->names, buffer_string(&relation->schema));
    event->name = arena_strdup(&stream->names, buffer_string(&relation->name));
}

static bool send_status(struct pg_stream *stream, bool wants_reply, struct error *err)
{
    uint8_t status[PG_STATUS_BYTES];
    struct io *io = io_system();
    pg_status_write(stream->reached, stream->durable, io->wall_ms(io) * 1000, wants_reply, status);
    PGconn *connection = stream->link.connection;
    if (pq.putCopyData(connection, (const char *)status, sizeof status) != 1 ||
        pq.flush(connection))
        return pg_lost(&stream->link, err);
    return true;
}

/* A copy that began during a doubt may have been overwritten from the log since. */
static void end_doubts(struct pg_source *source, uint64_t lsn)
{
    struct pg_stream *stream = &source->stream;
    for (size_t i = 0; stream->doubt_count > 0 && i < source->relations.count; i++) {
        struct pg_relation *relation = source->relations.entries[i].value;
        if (relation->doubted_until && relation->doubted_until <= lsn) {
            add_notice(stream, CDC_STALE_VALUES, relation);
            relation->doubted_until = 0;
            stream->doubt_count--;
        }
    }
}

/* Every commit up to `lsn` has been read. */
static void reach(struct pg_source *source, uint64_t lsn)
{
    struct pg_stream *stream = &source->stream;
    bool has_moved = lsn > stream->reached;
    struct cdc_position position = {.offset = stream->reached = MAX(stream->reached, lsn)};
    end_doubts(source, stream->reached);
    bool is_told = stream->phase == PG_ANNOUNCED;
    if (is_told)
        add_event(stream, CDC_COMMIT)->position = position;
    stream->phase = PG_BETWEEN;

    bool is_probed = stream->probe.lsn && stream->probe.lsn <= stream->reached;
    if (is_probed || (has_moved && !is_told))
        add_event(stream, CDC_HEARTBEAT)->position = position;
    if (is_probed) {
        /* A transaction that is made up for a notice takes this time. */
        stream->begin.time_us = stream->probe.time_us;
        stream->events[stream->event_count - 1].time_us = stream->probe.time_us;
        stream->horizon = stream->probe.horizon;
        stream->probe.lsn = 0;
    }
}

static bool is_renamed(const struct pg_relation *relation)
{
    return relation->name.size > 0 &&
           !(bytes_equal(buffer_bytes(&relation->schema), bytes_of(relation->logged.schema)) &&
             bytes_equal(buffer_bytes(&relation->name), bytes_of(relation->logged.name)));
}

static bool resolve(struct pg_source *source, struct pg_relation *relation, struct error *err)
{
    struct pg_stream *stream = &source->stream;
    /* If it ever has its old name again, that lacks what was written under this one. */
    if (is_renamed(relation) &&
        pg_wants(source, buffer_string(&relation->schema), buffer_string(&relation->name)))
        add_notice(stream, CDC_STALE_ROWS, relation);
    pg_relation_name(relation, relation->logged.schema, relation->logged.name);
    bool is_sure;
    TRY(pg_relation_resolve(source, relation, &is_sure, err));
    /* It may have had a wanted name before this run. */
    if (!relation->table)
        add_change(stream, CDC_STALE_ROWS)->identity = relation->oid;
    if (!is_sure) {
        add_notice(stream, CDC_STALE_VALUES, relation);
        stream->doubt_count += !relation->doubted_until;
        relation->doubted_until = MAX(relation->attributes_since, stream->begin.lsn);
    }
    return true;
}

static bool find_defined(struct pg_source *source, uint32_t oid, struct pg_relation **out,
                         struct error *err)
{
    *out = map_get(&source->relations, MAP_KEY(oid));
    if (!*out || !(*out)->logged.name)
        return error_set(err, ERROR_PROTOCOL, "PostgreSQL changed table %u before defining it",
                         oid);
    return (*out)->is_resolved || resolve(source, *out, err);
}

static bool take_definition(struct pg_source *source, const struct pg_message *message,
                            struct error *err)
{
    struct pg_relation *relation = pg_relation_of(source, message->oid);
    arena_free(&relation->arena);
    relation->is_resolved = false;
    source->stream.last_defined = message->oid;
    return pg_message_read_table(message, &relation->arena, &relation->logged, err);
}

static bool take_change(struct pg_source *source, const struct pg_message *message,
                        struct error *err)
{
    struct pg_stream *stream = &source->stream;
    struct pg_relation *relation;
    TRY(find_defined(source, message->oid, &relation, err));
    /* A partition is defined just before its first row, which has the oid of the whole. */
    uint32_t partition = stream->last_defined;
    stream->last_defined = 0;
    if (!relation->table)
        return true;
    if (partition && partition != message->oid)
        map_put(&relation->partitions, MAP_KEY(partition), relation);
    const struct pg_layout *layout = relation->table->own;
    return pg_message_read_change(message, relation->table, layout->forms, &stream->before,
                                  &stream->after, add_change(stream, CDC_INSERT), err);
}

static bool take_truncate(struct pg_source *source, struct bytes oids, struct error *err)
{
    source->stream.last_defined = 0;
    for (size_t at = 0; at < oids.size; at += sizeof(uint32_t)) {
        struct pg_relation *relation;
        TRY(find_defined(source, load_be32(oids.data + at), &relation, err));
        if (relation->table)
            add_notice(&source->stream, CDC_TRUNCATE, relation);
    }
    return true;
}

static bool take_message(struct pg_source *source, struct bytes bytes, struct error *err)
{
    struct pg_stream *stream = &source->stream;
    struct pg_message message;
    TRY(pg_message_read(bytes, &message, err));
    bool is_between = stream->phase == PG_BETWEEN;
    if (message.kind != PG_KEEPALIVE && is_between != (message.kind == PG_BEGIN))
        return error_set(err, ERROR_PROTOCOL, "PostgreSQL sent a transaction out of order");
    switch (message.kind) {
    case PG_KEEPALIVE:
        if (is_between)
            reach(source, message.lsn);
        return !message.wants_reply || send_status(stream, false, err);
    case PG_BEGIN:
        stream->begin = message;
        stream->phase = PG_OPEN;
        return true;
    case PG_COMMIT:
        if (stream->phase == PG_ANNOUNCED)
            TRY(pg_expect(source, stream->begin.xid, err));
        reach(source, message.lsn);
        return true;
    case PG_RELATION:
        return take_definition(source, &message, err);
    case PG_INSERT:
    case PG_UPDATE:
    case PG_DELETE:
        return take_change(source, &message, err);
    case PG_TRUNCATE:
        return take_truncate(source, message.rest, err);
    case PG_OTHER:
        break;
    }
    return true;
}

/* `*size` is 0 if no whole message has arrived. */
static bool receive(struct pg_source *source, int *size, struct error *err)
{
    struct pg_stream *stream = &source->stream;
    PGconn *connection = stream->link.connection;
    pq.freemem(stream->received);
    if ((*size = pq.getCopyData(connection, &stream->received, true)) == 0) {
        if (!pq.consumeInput(connection))
            return pg_lost(&stream->link, err);
        *size = pq.getCopyData(connection, &stream->received, true);
    }
    if (*size >= 0)
        return true;
    if (*size == -1 && !pg_finish_copy(&stream->link, err))
        return pg_explain_log_failure(source, err);
    return pg_lost(&stream->link, err);
}

/* One probe is awaited at a time. Another is still sent, as it notices a server that is stopping,
 * which would wait for this reader. */
static bool probe_if_due(struct pg_source *source, struct error *err)
{
    struct pg_stream *stream = &source->stream;
    struct io *io = io_system();
    int64_t now_ms = io->steady_ms(io);
    if (now_ms - stream->probed_ms < PROBE_INTERVAL_MS)
        return true;
    stream->probed_ms = now_ms;
    struct pg_probe probe;
    TRY(pg_probe(source, &probe, err));
    if (!stream->probe.lsn)
        stream->probe = probe;
    reach(source, stream->reached);
    return !stream->probe.lsn || send_status(stream, true, err);
}

static bool make_events(struct pg_source *source, struct error *err)
{
    struct pg_stream *stream = &source->stream;
    stream->event_count = stream->delivered_count = 0;
    arena_free(&stream->names);
    if (stream->phase == PG_BETWEEN)
        TRY(probe_if_due(source, err));
    /* A long transaction on unwanted tables must not keep the engine from its own duties. */
    for (size_t count = 0; stream->event_count == 0 && count < SILENT_MESSAGES_MAX; count++) {
        int size;
        TRY(receive(source, &size, err));
        if (size == 0)
            break;
        TRY(take_message(source, bytes_make(stream->received, (size_t)size), err));
    }
    return true;
}

bool pg_next(struct cdc_source *base, struct cdc_event *out, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct pg_stream *stream = &source->stream;
    if (stream->delivered_count == stream->event_count)
        TRY(make_events(source, err));
    bool has_event = stream->delivered_count < stream->event_count;
    *out = has_event ? stream->events[stream->delivered_count++]
                     : (struct cdc_event){.kind = CDC_IDLE};
    return true;
}

bool pg_acknowledge(struct cdc_source *base, struct cdc_position position, struct error *err)
{
    struct pg_stream *stream = &pg_source_of(base)->stream;
    stream->durable = MAX(stream->durable, position.offset);
    return send_status(stream, false, err);
}

bool pg_mark(struct cdc_source *base, struct cdc_position *out, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct pg_stream *stream = &source->stream;
    struct pg_probe probe;
    TRY(pg_probe(source, &probe, err));
    *out = (struct cdc_position){.offset = probe.lsn};
    if (!stream->link.connection)
        return true;
    /* If the log is there already, only a probe makes an event. */
    if (!stream->probe.lsn)
        stream->probe = probe;
    return send_status(stream, true, err);
}

void pg_stream_close(struct pg_stream *stream)
{
    if (stream->received)
        pq.freemem(stream->received);
    pg_disconnect(&stream->link);
    pg_row_free(&stream->before);
    pg_row_free(&stream->after);
    arena_free(&stream->names);
    free(stream->events);
}
