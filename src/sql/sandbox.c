#include "sql/sandbox.h"

#include <inttypes.h>
#include <stdlib.h>

#include "sql/remote/mount.h"
#include "sql/view.h"

enum {
    /* DuckDB does not count all that it allocates, so it must start to spill well below the limit
     * at which the node ends the worker. */
    DUCKDB_MEMORY_PERCENT = 60,
    THREAD_MEMORY_BYTES = 128 << 20, /* what a thread needs to spill at all */
    SPILL_MEMORY_MULTIPLE = 16,
    SPILL_DISK_DIVISOR = 4,
};

bool sandbox_open(struct duck_session *session, struct io *io, const char *scratch_folder,
                  size_t memory_bytes, bool is_query, struct error *err)
{
    /* The disk is the node's too. A full one still serves queries that do not spill. */
    uint64_t spill_bytes = 0;
    struct error ignored;
    if (io_make_folders(io, scratch_folder, &ignored))
        io->free_bytes(io, scratch_folder, &spill_bytes, &ignored);
    spill_bytes /= SPILL_DISK_DIVISOR;
    if (spill_bytes > (uint64_t)memory_bytes * SPILL_MEMORY_MULTIPLE)
        spill_bytes = (uint64_t)memory_bytes * SPILL_MEMORY_MULTIPLE;
    size_t limit_bytes = memory_bytes / 100 * DUCKDB_MEMORY_PERCENT;

    TRY(duck_open(session, err));
    duck_mount(session, memory_bytes, is_query);
    struct buffer sql = {0};
    buffer_text(&sql, "SET temp_directory = ");
    duck_quote_string(&sql, scratch_folder);
    buffer_printf(&sql,
                  "; SET max_temp_directory_size = '%" PRIu64 "B'; SET memory_limit = '%zuB'"
                  "; SET threads = least(current_setting('threads'), %zu)"
                  "; SET enable_external_file_cache = false"
                  "; CREATE SCHEMA \"" NAMESPACE_DEFAULT "\""
                  "; USE " VIEW_DATABASE ".\"" NAMESPACE_DEFAULT "\"",
                  spill_bytes, limit_bytes, limit_bytes / THREAD_MEMORY_BYTES + 1);
    bool ok = duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    if (!ok)
        duck_close(session);
    return ok;
}

/* DuckDB checks a path as it was given, and again once its wildcards are resolved. */
static void allow(const struct map *paths, struct buffer *sql)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = (const char *)paths->entries[i].key.data;
        duck_quote_string(sql, path);
        buffer_text(sql, ", ");
        duck_quote_path(sql, path);
        buffer_text(sql, ", ");
    }
}

bool sandbox_seal(struct duck_session *session, const struct reach *reach, struct error *err)
{
    struct buffer sql = {0};
    buffer_text(&sql, "SET allowed_directories = [");
    allow(&reach->folders, &sql);
    duck_quote_string(&sql, mount_folder(session->mount));
    buffer_text(&sql, "]; SET allowed_paths = [");
    allow(&reach->files, &sql);
    buffer_text(
        &sql,
        "]; SET enable_external_access = false"
        "; SET allowed_configs = ['TimeZone', 'disabled_optimizers', 'parquet_metadata_cache']"
        "; SET lock_configuration = true");
    bool ok = duck_run(session, buffer_string(&sql), err);
    buffer_free(&sql);
    return ok;
}
