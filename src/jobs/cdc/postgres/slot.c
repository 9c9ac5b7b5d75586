/* The slot and the publication, which both have the source's label as their name. */
#include <stdio.h>
#include <unistd.h>

#include "jobs/cdc/postgres/state.h"

/* The server takes a moment to notice that a worker has died. */
enum { RELEASE_TRIES = 100, RELEASE_PAUSE_US = 30000 };

struct slot {
    bool exists;
    bool is_lost;
    bool has_publication, has_whole_publication;
    uint64_t confirmed;
    uint32_t horizon;
};

static const char slot_query[] =
    "SELECT slot_name IS NOT NULL, active, active_pid, wal_status = 'lost' OR restart_lsn IS NULL,"
    " confirmed_flush_lsn, catalog_xmin, pubname IS NOT NULL, " PUBLICATION_IS_WHOLE
    " FROM (SELECT) one LEFT JOIN pg_replication_slots ON slot_name = $1"
    " LEFT JOIN pg_publication ON pubname = $1";

/* Waits until nobody has it, as only then it stands still. */
static bool read_slot(struct pg_source *source, struct slot *out, struct error *err)
{
    struct pg_link *link = &source->link;
    for (int tries = 1;; tries++) {
        TRY(pg_query(link, slot_query, source->options->label, NULL, err));
        if (!pg_flag(link, 0, 1))
            break;
        if (tries == RELEASE_TRIES) {
            error_set(err, ERROR_UNAVAILABLE, "replication slot %s is in use by process %s",
                      source->options->label, pg_text(link, 0, 2));
            return error_hint(err, "If its reader is gone: SELECT pg_terminate_backend(%s);",
                              pg_text(link, 0, 2));
        }
        usleep(RELEASE_PAUSE_US);
    }
    *out = (struct slot){.exists = pg_flag(link, 0, 0),
                         .is_lost = pg_flag(link, 0, 3),
                         .confirmed = pg_lsn(link, 0, 4),
                         .horizon = (uint32_t)pg_integer(link, 0, 5),
                         .has_publication = pg_flag(link, 0, 6),
                         .has_whole_publication = pg_flag(link, 0, 7)};
    return true;
}

static bool drop_slot(struct pg_source *source, struct error *err)
{
    return pg_query(&source->link,
                    "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots"
                    " WHERE slot_name = $1",
                    source->options->label, NULL, err);
}

/* The publication comes first, as the log is decoded under the catalogue of its own time. One that
 * is there stays, with any tables that a superuser has put in it. */
static bool create(struct pg_source *source, struct slot *slot, struct error *err)
{
    const char *label = source->options->label;
    TRY(drop_slot(source, err));
    if (!slot->has_whole_publication)
        TRY(pg_run(&source->link, err,
                   "%s PUBLICATION \"%s\" %s (publish = 'insert, update, delete, truncate',"
                   " publish_via_partition_root = true)",
                   slot->has_publication ? "ALTER" : "CREATE", label,
                   slot->has_publication ? "SET" : "WITH"));
    TRY(pg_run(&source->stream.link, err,
               "CREATE_REPLICATION_SLOT \"%s\" LOGICAL pgoutput NOEXPORT_SNAPSHOT", label));
    return read_slot(source, slot, err);
}

static bool check_resumable(const struct slot *slot, const char *label, uint64_t from, uint64_t end,
                            struct error *err)
{
    if (!slot->exists)
        return error_set(err, ERROR_NOT_FOUND, "replication slot %s is gone", label);
    if (slot->is_lost)
        return error_set(err, ERROR_NOT_FOUND,
                         "the server has given up replication slot %s and removed its log, as it "
                         "does past max_slot_wal_keep_size",
                         label);
    if (slot->confirmed > from)
        return error_set(err, ERROR_NOT_FOUND,
                         "replication slot %s has moved on to " LSN_FORMAT
                         ", but the tables have its changes only up to " LSN_FORMAT,
                         label, LSN_PARTS(slot->confirmed), LSN_PARTS(from));
    if (from > end)
        return error_set(err, ERROR_NOT_FOUND,
                         "the server's log ends at " LSN_FORMAT
                         ", but the tables have changes up to " LSN_FORMAT,
                         LSN_PARTS(end), LSN_PARTS(from));
    return true;
}

bool pg_explain_log_failure(const struct pg_source *source, struct error *err)
{
    /* An object that does not exist, a slot that cannot be used, and a missing file. */
    static const char *const final[] = {"42704", "55000", "58P01"};
    for (size_t i = 0; i < ARRAY_COUNT(final); i++)
        if (strcmp(source->stream.link.state, final[i]) == 0)
            err->code = ERROR_NOT_FOUND;
    return false;
}

/* So that rows under another name are known for what they are, even as a table's first in this run.
 */
static bool name_relations(struct pg_source *source, struct error *err)
{
    struct pg_link *link = &source->link;
    TRY(pg_query(
        link,
        "SELECT c.oid, n.nspname, c.relname FROM pg_publication p"
        " JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid"
        " JOIN pg_namespace n ON n.oid = c.relnamespace WHERE p.pubname = $1",
        source->options->label, NULL, err));
    for (size_t row = 0; row < pg_row_count(link); row++)
        pg_relation_name(pg_relation_of(source, (uint32_t)pg_integer(link, row, 0)),
                         pg_text(link, row, 1), pg_text(link, row, 2));
    return true;
}

bool pg_start(struct cdc_source *base, struct cdc_bookmark *bookmark, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct pg_stream *stream = &source->stream;
    const char *label = source->options->label;
    struct slot slot;
    TRY(read_slot(source, &slot, err));
    TRY(pg_connect(&stream->link, source->options, PG_LINK_LOG, err));
    TRY(pg_run(&stream->link, err, "IDENTIFY_SYSTEM"));
    char log_id[CDC_LOG_ID_BYTES];
    snprintf(log_id, sizeof log_id, "%s", pg_text(&stream->link, 0, 0));

    if (!bookmark->log_id[0]) {
        TRY(create(source, &slot, err));
        memcpy(bookmark->log_id, log_id, sizeof log_id);
        bookmark->position = (struct cdc_position){.offset = slot.confirmed};
    } else if (strcmp(bookmark->log_id, log_id) != 0) {
        return error_set(err, ERROR_NOT_FOUND,
                         "the server's system identifier is %s, but the tables came from %s",
                         log_id, bookmark->log_id);
    } else {
        uint64_t end = pg_lsn(&stream->link, 0, 2);
        TRY(check_resumable(&slot, label, bookmark->position.offset, end, err));
    }

    TRY(name_relations(source, err));
    stream->reached = bookmark->position.offset;
    stream->durable = slot.confirmed;
    stream->horizon = slot.horizon;
    return pg_run(&stream->link, err,
                  "START_REPLICATION SLOT \"%s\" LOGICAL " LSN_FORMAT
                  " (proto_version '1', publication_names '%s')",
                  label, LSN_PARTS(stream->reached), label) ||
           pg_explain_log_failure(source, err);
}

bool pg_forget(struct cdc_source *base, struct error *err)
{
    struct pg_source *source = pg_source_of(base);
    struct slot slot;
    TRY(read_slot(source, &slot, err));
    TRY(drop_slot(source, err));
    /* A superuser's publication is left to its owner. It holds no log back. */
    return pg_run(&source->link, err, "DROP PUBLICATION IF EXISTS \"%s\"",
                  source->options->label) ||
           err->code == ERROR_FORBIDDEN;
}
