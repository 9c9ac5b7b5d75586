#include "jobs/cdc/mysql/snapshot.h"

#include <stdlib.h>
#include <unistd.h>

#include "jobs/cdc/mysql/files.h"

enum { LOOKS_MAX = 100, LOOK_AGAIN_MICROS = 200 }; /* times the number of looks so far */

static bool not_yet(struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "a transaction in the binlog is not yet visible");
}

/* MariaDB tells a snapshot's position in the binlog. */
static bool look_at_mariadb(struct mysql_link *link, const struct binlog_reader *reader,
                            struct arena *arena, bool *is_visible, struct error *err)
{
    struct link_rows found;
    struct cdc_position position = {0};
    TRY(link_run(link, "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY", err));
    TRY(link_fetch(link, "SHOW STATUS LIKE 'binlog_snapshot_%'", 2, arena, &found, err));
    for (size_t i = 0; i < found.count; i++) {
        if (strstr(found.rows[i][0], "position"))
            position.offset = strtoull(found.rows[i][1], NULL, 10);
        else
            TRY(binlog_file_number(bytes_of(found.rows[i][1]), &position.file, err));
    }
    *is_visible = cdc_position_compare(position, reader->bookmark.position) >= 0;
    return true;
}

/* A transaction owns its GTID from when it is logged until it is visible. The server lists those
 * as "UUID:5#21:6#23", where a session's number follows each "#". */
static bool wait_for_owned(struct mysql_link *link, const char *owned, struct arena *arena,
                           struct error *err)
{
    struct buffer set = {0};
    for (const char *at = owned; *at; at++) {
        if (*at != '#')
            buffer_byte(&set, (uint8_t)*at);
        else
            at += strspn(at + 1, "0123456789");
    }
    struct buffer query = {0};
    buffer_text(&query, "SELECT WAIT_FOR_EXECUTED_GTID_SET(_ascii ");
    link_put_hex(&query, buffer_bytes(&set));
    buffer_text(&query, ", 1)");
    const char **row;
    bool ok = link_fetch_row(link, buffer_string(&query), 1, arena, &row, err);
    buffer_free(&query);
    buffer_free(&set);
    return ok && (strcmp(row[0], "0") == 0 || not_yet(err));
}

/* Without GTIDs, MySQL only counts the transactions that are logged and not yet visible. They
 * become visible in the log's order, so if as many have arrived after ours, ours is not one. */
static bool look_at_mysql(struct mysql_link *link, const struct binlog_reader *reader,
                          struct arena *arena, bool *is_visible, struct error *err)
{
    uint64_t later = feed_groups_ahead(reader->feed);
    const char **settings, **status;
    TRY(link_fetch_row(link, "SELECT @@global.gtid_owned, @@global.binlog_order_commits", 2, arena,
                       &settings, err));
    TRY(link_fetch_row(link, "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'", 2,
                       arena, &status, err));
    *is_visible = strtoull(status[1], NULL, 10) <= (strcmp(settings[1], "1") == 0 ? later : 0);
    if (*is_visible && *settings[0])
        TRY(wait_for_owned(link, settings[0], arena, err));
    return !*is_visible || link_run(link, "START TRANSACTION READ ONLY", err);
}

bool snapshot_begin(struct mysql_link *link, const struct binlog_reader *reader, struct error *err)
{
    if (!reader->feed)
        return link_run(link, "START TRANSACTION READ ONLY", err);
    for (unsigned looks = 1; looks <= LOOKS_MAX; looks++) {
        struct arena arena = {0};
        bool is_visible = false;
        bool ok = (link->is_mariadb ? look_at_mariadb : look_at_mysql)(link, reader, &arena,
                                                                       &is_visible, err);
        arena_free(&arena);
        if (!ok || is_visible)
            return ok;
        usleep(looks * LOOK_AGAIN_MICROS);
    }
    return not_yet(err);
}
