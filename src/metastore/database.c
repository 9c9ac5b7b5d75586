#include "metastore/database.h"

#include <assert.h>

/* The log is made this long in advance and then overwritten in place, about four times what it
 * holds between checkpoints. So a node can start, and drop a table, on a full disk. */
enum { LOG_RESERVE_BYTES = 512 << 10 };

static bool explain(struct database *database, int status, struct error *err)
{
    const struct error *failure = &database->vfs.failure;
    status &= 0xff;
    if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB) {
        error_set(err, ERROR_CORRUPT, "%s", sqlite3_errmsg(database->connection));
        error_hint(err, "Restore the data folder from a backup.");
    } else if (failure->code != ERROR_NONE) {
        *err = *failure;
        if (status != SQLITE_FULL && err->code != ERROR_CONFLICT)
            err->code = ERROR_IO;
    } else {
        error_set(err, status == SQLITE_CONSTRAINT ? ERROR_CONFLICT : ERROR_IO, "%s",
                  sqlite3_errmsg(database->connection));
    }
    return error_wrap(err, "metastore");
}

bool database_script(struct database *database, const char *sql, struct error *err)
{
    database->vfs.failure.code = ERROR_NONE;
    int status = sqlite3_exec(database->connection, sql, NULL, NULL, NULL);
    return status == SQLITE_OK || explain(database, status, err);
}

bool database_open(struct database *database, struct io *io, const char *path, struct error *err)
{
    vfs_register(&database->vfs, io);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int status = sqlite3_open_v2(path, &database->connection, flags, database->vfs.name);
    if (status != SQLITE_OK)
        return explain(database, status, err);
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return database_script(database,
                           "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;"
                           "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -256;",
                           err);
}

bool database_open_image(struct database *database, struct io *io, struct bytes image,
                         struct error *err)
{
    database->is_image = true;
    TRY(database_open(database, io, ":memory:", err));
    if (image.size == 0)
        return true;
    uint8_t *copy = sqlite3_malloc64(image.size);
    if (!copy)
        return explain(database, SQLITE_NOMEM, err);
    memcpy(copy, image.data, image.size);
    int status = sqlite3_deserialize(
        database->connection, "main", copy, (sqlite3_int64)image.size, (sqlite3_int64)image.size,
        SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE);
    return status == SQLITE_OK || explain(database, status, err);
}

bool database_take_image(struct database *database, struct buffer *out, struct error *err)
{
    enum { WRITE_VERSION_AT = 18, READ_VERSION_AT = 19, WITHOUT_LOG = 1 };
    int64_t page_count = 0;
    TRY(database_query(database, database_read_integer, &page_count, err, "PRAGMA page_count", ""));
    if (page_count == 0)
        return true;
    sqlite3_int64 size = 0;
    uint8_t *pages = sqlite3_serialize(database->connection, "main", &size, 0);
    if (!pages)
        return explain(database, SQLITE_IOERR, err);
    pages[WRITE_VERSION_AT] = pages[READ_VERSION_AT] = WITHOUT_LOG;
    buffer_append(out, pages, (size_t)size);
    sqlite3_free(pages);
    /* SQLite gives zeros for a page that it cannot read. */
    return database->vfs.failure.code == ERROR_NONE || explain(database, SQLITE_IOERR, err);
}

/* Does what it can: without the reserve, writes only wait for free space like all others. */
static void reserve_log(sqlite3_file *log)
{
    static const uint8_t zeros[16 << 10];
    sqlite3_int64 size = 0;
    if (log->pMethods->xFileSize(log, &size) != SQLITE_OK)
        return;
    while (size < LOG_RESERVE_BYTES &&
           log->pMethods->xWrite(log, zeros, sizeof zeros, size) == SQLITE_OK)
        size += sizeof zeros;
}

bool database_start_writing(struct database *database, struct error *err)
{
    if (database->is_image) /* A log would hold changes that its pages lack. */
        return true;
    TRY(database_script(database,
                        "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 32;"
                        "SELECT count(*) FROM sqlite_schema;", /* opens the log */
                        err));
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    sqlite3_file *log = NULL;
    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (!log || !log->pMethods)
        return error_set(err, ERROR_IO, "metastore: its log did not open");
    /* After a failed sync, the last process's frames may read back from a cache though the disk
     * lacks them. A power cut would then end the log there, before all that this one commits. */
    TRY(vfs_write_again(log, err) || error_wrap(err, "metastore"));
    reserve_log(log);
    return true;
}

bool database_scrub(struct database *database, struct error *err)
{
    bool ok = database_script(database, "VACUUM; PRAGMA wal_checkpoint(TRUNCATE);", err);
    sqlite3_file *log = NULL;
    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    if (log && log->pMethods)
        reserve_log(log);
    return ok;
}

void database_close(struct database *database)
{
    sqlite3_close(database->connection);
    vfs_unregister(&database->vfs);
}

static int bind(sqlite3_stmt *statement, const char *types, va_list values)
{
    assert(sqlite3_bind_parameter_count(statement) == (int)strlen(types));
    int status = SQLITE_OK;
    for (int i = 0; types[i] && status == SQLITE_OK; i++) {
        if (types[i] == 'i')
            status = sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        else if (types[i] == 't')
            status = sqlite3_bind_text(statement, i + 1, va_arg(values, const char *), -1, NULL);
        else
            status = sqlite3_bind_blob(statement, i + 1, va_arg(values, void *), UUID_BYTES, NULL);
    }
    return status;
}

bool database_query(struct database *database, row_visit *visit, void *context, struct error *err,
                    const char *sql, const char *types, ...)
{
    database->vfs.failure.code = ERROR_NONE;
    sqlite3_stmt *statement = NULL;
    int status = sqlite3_prepare_v2(database->connection, sql, -1, &statement, NULL);
    if (status == SQLITE_OK) {
        va_list values;
        va_start(values, types);
        status = bind(statement, types, values);
        va_end(values);
    }
    bool ok = status == SQLITE_OK || explain(database, status, err);
    while (ok && (status = sqlite3_step(statement)) != SQLITE_DONE) {
        if (status != SQLITE_ROW)
            ok = explain(database, status, err);
        else if (visit)
            ok = visit(context, statement, err);
    }
    sqlite3_finalize(statement);
    return ok;
}

bool database_read_integer(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    *(int64_t *)context = sqlite3_column_int64(row, 0);
    return true;
}

bool database_begin(struct database *database, struct error *err)
{
    return database_script(database, "BEGIN IMMEDIATE", err);
}

bool database_finish(struct database *database, bool ok, struct error *err)
{
    if (ok && database_script(database, "COMMIT", err))
        return true;
    if (!sqlite3_get_autocommit(database->connection))
        sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return false;
}
