/* database.h: one SQLite connection, with tarn's errors. One thread at a time. */
#pragma once

#include "metastore/vfs.h"

struct database {
    struct vfs vfs;
    sqlite3 *connection;
    bool is_image;
};

/* Writes nothing to an existing file, nor does closing it, until database_start_writing.
 * `database` must stay in place, and be closed even if this fails. */
bool database_open(struct database *database, struct io *io, const char *path, struct error *err);
bool database_start_writing(struct database *database, struct error *err);
/* Leaves nothing in its files of rows that were deleted or changed. */
bool database_scrub(struct database *database, struct error *err);
/* One in memory, which starts as a copy of `image`. */
bool database_open_image(struct database *database, struct io *io, struct bytes image,
                         struct error *err);
/* Appends all its pages, as a file that needs no log. */
bool database_take_image(struct database *database, struct buffer *out, struct error *err);
void database_close(struct database *database);

/* Runs statements that have no parameters. */
bool database_script(struct database *database, const char *sql, struct error *err);

typedef bool row_visit(void *context, sqlite3_stmt *row, struct error *err);

/* Runs one statement, passing each row to `visit` unless that is NULL. `types` has a letter for
 * each parameter that follows: i for an int64_t, t for a string, u for the bytes of a UUID. */
bool database_query(struct database *database, row_visit *visit, void *context, struct error *err,
                    const char *sql, const char *types, ...);
/* The same, for a statement that gives no rows. */
#define database_run(database, ...) database_query(database, NULL, NULL, __VA_ARGS__)
/* A row_visit that stores the first column in the int64_t at `context`. */
bool database_read_integer(void *context, sqlite3_stmt *row, struct error *err);

bool database_begin(struct database *database, struct error *err);
/* Commits if `ok`, and otherwise rolls back. Returns whether it committed. */
bool database_finish(struct database *database, bool ok, struct error *err);
