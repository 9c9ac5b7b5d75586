/* How far the server is: its clock, the end of its log, and which commits its queries see.
 *
 * A commit is in the log before queries see it, for microseconds or, where it waits for a standby,
 * for as long as that takes. */
#include <stdlib.h>
#include <unistd.h>

#include "jobs/cdc/postgres/state.h"

enum { UNSEEN_PRUNE_COUNT = 1 << 16, AWAIT_TRIES = 200, AWAIT_PAUSE_US = 5000 };

/* The server decodes only what it has flushed, and may be in no hurry to flush. An empty message
 * then makes it, and an idle server gets no write at all. */
static const char probe_query[] =
    "WITH moment AS MATERIALIZED (SELECT pg_current_snapshot() AS snapshot,"
    "  clock_timestamp() AS clock, pg_current_wal_insert_lsn() AS lsn)"
    " SELECT lsn, (extract(epoch FROM clock) * 1000000)::int8, pg_snapshot_xmin(snapshot),"
    "  CASE WHEN lsn > pg_current_wal_flush_lsn()"
    "  THEN pg_logical_emit_message(true, 'tarn', ''::text) END,"
    "  (SELECT " PUBLICATION_IS_WHOLE " FROM pg_publication WHERE pubname = $1) FROM moment";

bool pg_probe(struct pg_source *source, struct pg_probe *out, struct error *err)
{
    struct pg_link *link = &source->link;
    TRY(pg_query(link, probe_query, source->options->label, NULL, err));
    if (!pg_flag(link, 0, 4))
        return error_set(err, ERROR_NOT_FOUND, "publication %s %s", source->options->label,
                         *pg_text(link, 0, 4) ? "has been altered to leave changes out"
                                              : "is gone");
    *out = (struct pg_probe){.lsn = pg_lsn(link, 0, 0),
                             .time_us = pg_integer(link, 0, 1),
                             .horizon = (uint32_t)pg_integer(link, 0, 2)};
    return true;
}

/* A snapshot's text is "oldest:next:open,open,...". */
static bool snapshot_has(const char *snapshot, uint32_t xid)
{
    char *at;
    if (pg_xid_precedes(xid, (uint32_t)strtoull(snapshot, &at, 10)))
        return true;
    if (!*at || !pg_xid_precedes(xid, (uint32_t)strtoull(at + 1, &at, 10)))
        return false;
    while (*at && at[1])
        if ((uint32_t)strtoull(at + 1, &at, 10) == xid)
            return false;
    return true;
}

static bool take_snapshot(struct pg_source *source, struct error *err)
{
    return pg_run(&source->link, err, "SELECT pg_current_snapshot()");
}

bool pg_snapshot_has_all(struct pg_source *source, const char *snapshot)
{
    struct buffer *unseen = &source->unseen;
    size_t kept = 0;
    for (size_t at = 0; at < unseen->size; at += sizeof(uint32_t)) {
        uint32_t xid = load_le32(unseen->data + at);
        if (!snapshot_has(snapshot, xid)) {
            store_le32(unseen->data + kept, xid);
            kept += sizeof xid;
        }
    }
    unseen->size = kept;
    return kept == 0;
}

bool pg_expect(struct pg_source *source, uint32_t xid, struct error *err)
{
    if (source->unseen.size >= UNSEEN_PRUNE_COUNT * sizeof xid) {
        TRY(take_snapshot(source, err));
        pg_snapshot_has_all(source, pg_text(&source->link, 0, 0));
    }
    store_le32(buffer_extend(&source->unseen, sizeof xid), xid);
    return true;
}

bool pg_await(struct pg_source *source, uint32_t xid, bool *is_seen, struct error *err)
{
    for (int tries = 1;; tries++) {
        TRY(take_snapshot(source, err));
        *is_seen = snapshot_has(pg_text(&source->link, 0, 0), xid);
        if (*is_seen || tries == AWAIT_TRIES)
            return true;
        usleep(AWAIT_PAUSE_US);
    }
}
