/* reader.h: follows a binlog from file to file, and stops at each committed transaction.
 *
 * A log's id is "SERVER/TIME": the server's UUID, or MariaDB's server_id, and when the file of the
 * position was begun. So a binlog that was reset and has grown again is told from the old one. */
#pragma once

#include "jobs/cdc/mysql/feed.h"
#include "jobs/cdc/mysql/groups.h"
#include "jobs/cdc/mysql/link.h"

/* Set `link`, and in `groups` what that needs, in a zeroed one. */
struct binlog_reader {
    struct mysql_link *link;
    struct groups groups;
    struct cdc_bookmark bookmark; /* after the last whole transaction */
    bool has_seen_file;           /* of the first bookmark, and found it to be the same */

    struct feed *feed;
    size_t server_id_size;     /* in the log's id, with the slash */
    struct cdc_position first; /* since where every XA PREPARE has been seen */
    struct cdc_position at;    /* the end of the last event, which may be before the bookmark */
    size_t trailer_bytes;      /* of each event in this file */
    char file_id[CDC_LOG_ID_BYTES]; /* the log's id at `at` */
    bool needs_restarted_file;      /* the rest of the last file was unreadable */
};

/* As the driver's `start`. */
bool binlog_reader_start(struct binlog_reader *reader, struct cdc_bookmark *bookmark,
                         struct error *err);
/* Takes a bounded number of the events that have arrived. If `groups` is then GROUP_COMMITTED, its
 * spool has something, which the caller reads before it calls groups_drop. */
bool binlog_reader_step(struct binlog_reader *reader, struct error *err);
void binlog_reader_free(struct binlog_reader *reader);
