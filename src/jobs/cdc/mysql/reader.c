#include "jobs/cdc/mysql/reader.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/checksum.h"
#include "jobs/cdc/mysql/files.h"

enum { STEP_EVENTS_MAX = 4096 };

/* ---- Opening ---- */

/* Servers are mostly given small ids, or their address. */
static uint32_t replica_id(const char *label)
{
    return checksum_crc32c(0, bytes_of(label)) | UINT32_C(0xf0000000);
}

static bool open_feed(struct binlog_reader *reader, const struct binlog_file *file, uint64_t offset,
                      struct error *err)
{
    /* A request has only 32 bits for it. What lies before the bookmark is passed over anyway. */
    if (offset > UINT32_MAX)
        offset = BINLOG_FIRST_OFFSET;
    feed_close(reader->feed);
    reader->feed = NULL;
    groups_drop(&reader->groups);
    reader->at = (struct cdc_position){file->number, offset};
    const struct cdc_options *options = reader->link->options;
    return feed_open(options, replica_id(options->label), file->name, (uint32_t)offset,
                     &reader->feed, err);
}

/* Finds the file of `position`, or says why the log no longer has that. */
static bool find_file(struct binlog_reader *reader, struct cdc_position position,
                      struct binlog_file *file, struct error *err)
{
    TRY(binlog_file_find(reader->link, position.file, file, err));
    if (!file->name[0])
        return error_set(err, ERROR_NOT_FOUND,
                         "the binlog has been reset: it ends before its file number %" PRIu64,
                         position.file);
    if (file->number > position.file)
        return error_set(err, ERROR_NOT_FOUND,
                         "binlog file number %" PRIu64 " has been purged; the oldest is now \"%s\"",
                         position.file, file->name);
    if (file->size < position.offset)
        return error_set(err, ERROR_NOT_FOUND,
                         "\"%s\" has %" PRIu64 " bytes, but %" PRIu64
                         " had been read: it was reset, "
                         "or a crash lost what sync_binlog had not yet made durable",
                         file->name, file->size, position.offset);
    return true;
}

static bool identify_server(struct binlog_reader *reader, struct error *err)
{
    struct arena arena = {0};
    const char **row;
    const char *query = reader->link->is_mariadb ? "SELECT @@server_id" : "SELECT @@server_uuid";
    bool ok = link_fetch_row(reader->link, query, 1, &arena, &row, err);
    if (ok)
        reader->server_id_size =
            (size_t)snprintf(reader->file_id, sizeof reader->file_id, "%.64s/", row[0]);
    arena_free(&arena);
    return ok;
}

bool binlog_reader_start(struct binlog_reader *reader, struct cdc_bookmark *bookmark,
                         struct error *err)
{
    TRY(identify_server(reader, err));
    size_t size = reader->server_id_size;
    if (!bookmark->log_id[0]) {
        memcpy(bookmark->log_id, reader->file_id, sizeof bookmark->log_id);
        TRY(binlog_end(reader->link, &bookmark->position, err));
    }
    if (strncmp(bookmark->log_id, reader->file_id, size) != 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "this is another server: its id is %.*s, and the one followed had %.*s",
                         (int)size - 1, reader->file_id, (int)strcspn(bookmark->log_id, "/"),
                         bookmark->log_id);
    reader->bookmark = *bookmark;
    reader->first = bookmark->position;
    struct binlog_file file;
    TRY(find_file(reader, bookmark->position, &file, err));
    return open_feed(reader, &file, bookmark->position.offset, err);
}

/* Reads the log again from further back, to learn what an XA transaction had prepared. */
static bool look_further_back(struct binlog_reader *reader, struct error *err)
{
    struct cdc_position first = reader->first;
    uint64_t more = first.offset > BINLOG_FIRST_OFFSET ? 0 : reader->at.file - first.file + 1;
    struct binlog_file file;
    TRY(binlog_file_find(reader->link, first.file > more ? first.file - more : 0, &file, err));
    reader->first = (struct cdc_position){file.number, BINLOG_FIRST_OFFSET};
    if (!file.name[0] || cdc_position_compare(reader->first, first) >= 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "XA transaction %s has committed, but the binlog file with its changes "
                         "has been purged",
                         buffer_string(&reader->groups.xid));
    groups_free(&reader->groups);
    return open_feed(reader, &file, BINLOG_FIRST_OFFSET, err);
}

/* The server has refused to go on. A crash may have left half an event at the end of a file:
 * MariaDB does not cut that off, and never sends what follows it. */
static bool recover(struct binlog_reader *reader, struct error *err)
{
    struct error refusal = *err;
    struct binlog_file file;
    TRY(find_file(reader, reader->at, &file, err));
    TRY(binlog_file_find(reader->link, reader->at.file + 1, &file, err));
    if (!file.name[0] || !strstr(refusal.message, "truncated in the middle of event")) {
        *err = refusal;
        return false;
    }
    reader->needs_restarted_file = true;
    return open_feed(reader, &file, BINLOG_FIRST_OFFSET, err);
}

/* ---- Events about the file ---- */

/* The server makes one up before each file, with or without a checksum. */
static bool take_rotation(struct binlog_reader *reader, struct bytes raw, struct error *err)
{
    struct binlog_event event;
    size_t trailer_bytes = binlog_checksum_holds(raw) ? BINLOG_CHECKSUM_BYTES : 0;
    TRY(binlog_event_parse(raw, trailer_bytes, &event, err));
    struct wire wire = wire_make(event.body);
    struct cdc_position next = {.offset = wire_le64(&wire)};
    TRY(binlog_file_number(binlog_rest(&wire), &next.file, err));
    if (next.file > reader->at.file)
        reader->at = next;
    return true;
}

/* It ends with the file's kind of checksum, and room for one. */
static bool take_format(struct binlog_reader *reader, struct bytes raw, struct error *err)
{
    enum { VERSIONS_BYTES = 2 + 50 };
    struct binlog_event event;
    TRY(binlog_event_parse(raw, 1 + BINLOG_CHECKSUM_BYTES, &event, err));
    reader->trailer_bytes = event.body.data[event.body.size] ? BINLOG_CHECKSUM_BYTES : 0;
    struct wire wire = wire_make(event.body);
    wire_take(&wire, VERSIONS_BYTES);
    bool follows_restart = wire_le32(&wire) != 0;
    if (reader->needs_restarted_file && !follows_restart)
        return error_set(err, ERROR_NOT_FOUND,
                         "binlog file number %" PRIu64 " is cut short, and not by a crash",
                         reader->at.file - 1);
    reader->needs_restarted_file = false;
    groups_drop(&reader->groups);

    size_t size = reader->server_id_size;
    snprintf(reader->file_id + size, sizeof reader->file_id - size, "%" PRIu32, event.time_s);
    char *log_id = reader->bookmark.log_id;
    if (reader->at.file != reader->bookmark.position.file)
        return true;
    if (log_id[size] && strcmp(log_id, reader->file_id) != 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "the binlog has been reset: its file number %" PRIu64 " is a new one",
                         reader->at.file);
    memcpy(log_id, reader->file_id, sizeof reader->file_id);
    reader->has_seen_file = true;
    return true;
}

/* ---- Reading ---- */

/* Events that the server leaves out make the true end later than their sizes say, never sooner. */
static void move_past(struct binlog_reader *reader, struct bytes raw)
{
    enum { END_AT = 13, FLAGS_AT = 17, FLAG_MADE_UP = 0x20 };
    uint32_t end = load_le32(raw.data + END_AT);
    if (load_le16(raw.data + FLAGS_AT) & FLAG_MADE_UP || (end == 0 && raw.data[4] == BINLOG_FORMAT))
        return;
    if (end == 0)
        reader->at.offset += raw.size;
    else
        reader->at.offset += (uint32_t)(end - (uint32_t)reader->at.offset);
}

static bool take_event(struct binlog_reader *reader, struct bytes raw, struct error *err)
{
    uint8_t type = raw.data[4];
    if (type == BINLOG_FORMAT)
        return take_format(reader, raw, err);
    if (reader->trailer_bytes && !binlog_checksum_holds(raw))
        return error_set(err, ERROR_CORRUPT, "an event fails its checksum");
    struct binlog_event event;
    TRY(binlog_event_parse(raw, reader->trailer_bytes, &event, err));
    return groups_take(&reader->groups, &event, err);
}

static bool take(struct binlog_reader *reader, struct bytes raw, struct error *err)
{
    uint8_t type = raw.data[4];
    if (type == BINLOG_HEARTBEAT || type == BINLOG_HEARTBEAT_V2)
        return true;
    if (type == BINLOG_ROTATE)
        return take_rotation(reader, raw, err);
    if (!take_event(reader, raw, err))
        return error_wrap(err, "binlog file number %" PRIu64 ", offset %" PRIu64, reader->at.file,
                          reader->at.offset);
    move_past(reader, raw);
    struct groups *groups = &reader->groups;
    if (groups->state == GROUP_OPEN)
        return true;
    bool is_new = cdc_position_compare(reader->at, reader->bookmark.position) > 0;
    if (is_new && groups->state == GROUP_ORPHANED)
        return look_further_back(reader, err);
    if (is_new && reader->at.file != reader->bookmark.position.file)
        memcpy(reader->bookmark.log_id, reader->file_id, sizeof reader->file_id);
    if (is_new)
        reader->bookmark.position = reader->at;
    if (!is_new || spool_size(&groups->spool) == 0)
        groups_drop(groups);
    return true;
}

bool binlog_reader_step(struct binlog_reader *reader, struct error *err)
{
    for (int i = 0; i < STEP_EVENTS_MAX && reader->groups.state != GROUP_COMMITTED; i++) {
        struct bytes raw;
        if (!feed_next(reader->feed, &raw, err))
            return err->code == ERROR_IO && recover(reader, err);
        if (raw.size == 0)
            break;
        TRY(take(reader, raw, err));
    }
    return true;
}

void binlog_reader_free(struct binlog_reader *reader)
{
    feed_close(reader->feed);
    groups_free(&reader->groups);
}
