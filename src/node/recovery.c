/* Backup and verify, and what all four commands share. */
#include "node/recovery.h"

#include <stdlib.h>

#include "jobs/backup/backup.h"
#include "jobs/backup/remote.h"
#include "node/storage.h"

void recovery_note(json_t *report, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(json_object_get(report, "notes"), json_vsprintf(format, arguments));
    va_end(arguments);
}

struct pausing {
    bool (*picks)(const struct job_row *row);
    struct job_row *rows;
    size_t count;
    struct arena arena;
};

static bool pick_job(void *context, const struct job_row *row, struct error *err)
{
    (void)err;
    struct pausing *pausing = context;
    struct arena *arena = &pausing->arena;
    if (!row->is_paused && pausing->picks(row))
        *ARRAY_PUSH(pausing->rows, pausing->count) = (struct job_row){
            arena_strdup(arena, row->name), arena_strdup(arena, row->kind),
            arena_strdup(arena, row->definition), arena_strdup(arena, row->progress), true};
    return true;
}

bool recovery_pause_jobs(struct metastore *metastore, bool (*picks)(const struct job_row *row),
                         json_t *names, struct error *err)
{
    struct pausing pausing = {.picks = picks};
    bool ok = metastore->list_jobs(metastore, pick_job, &pausing, err) &&
              metastore->put_jobs(metastore, pausing.rows, pausing.count, err);
    for (size_t i = 0; i < pausing.count; i++)
        json_array_append_new(names, json_string(pausing.rows[i].name));
    free(pausing.rows);
    arena_free(&pausing.arena);
    return ok;
}

/* ---- Backup ---- */

static bool check_apart(const char *folder, const struct origin *origin, struct error *err)
{
    const char *places[] = {origin->folder, origin->root};
    struct arena arena = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_COUNT(places); i++)
        ok = storage_relate(&arena, folder, places[i]) == PLACES_APART ||
             error_set(err, ERROR_INVALID, "\"%s\" is in or above the node's own \"%s\"", folder,
                       places[i]);
    arena_free(&arena);
    return ok || error_hint(err, "Give a folder apart from it, best on another disk.");
}

bool recovery_back_up(const char *server, const char *folder, audit_progress *progress,
                      json_t *report, struct error *err)
{
    struct remote_origin remote;
    struct archive archive = {.lock = -1};
    bool ok = remote_origin_open(&remote, server, err) &&
              check_apart(folder, &remote.origin, err) &&
              backup_open_writable(&archive, folder, err) &&
              backup_make(&remote.origin, &archive, progress, report, err);
    if (json_integer_value(json_object_get(report, "outside_files")) > 0 ||
        json_array_size(json_object_get(report, "outside_tables")) > 0)
        recovery_note(report, "Files under storage.roots are not in the backup, and its tables "
                              "still need them.");
    backup_close(&archive);
    remote_origin_close(&remote);
    return ok;
}

/* ---- Verify ---- */

static bool verify(const struct verify_order *order, struct origin *origin, json_t *report,
                   struct error *err)
{
    struct audit audit = {.origin = origin,
                          .topics = order->topics,
                          .topic_count = order->topic_count,
                          .checks_indexes = !order->backup,
                          .leaves_outside = order->backup != NULL,
                          .progress = order->progress};
    bool ok = audit_run(&audit, err);
    const struct audit_counts *counts = &audit.counts;
    json_object_update_new(
        report, json_pack("{s:I, s:I, s:I, s:I, s:O, s:O}", "tables", (json_int_t)counts->tables,
                          "views", (json_int_t)counts->views, "files", (json_int_t)counts->files,
                          "bytes", (json_int_t)counts->bytes, "findings", audit.findings,
                          "absent_indexes", audit.absent_indexes));
    audit_free(&audit);
    return ok;
}

static bool verify_backup(const struct verify_order *order, json_t *report, struct error *err)
{
    struct archive archive;
    json_t *findings = json_array();
    json_object_set_new(report, "findings", findings);
    bool ok = backup_open(&archive, order->backup, err);
    if (ok)
        archive_check_all(&archive, findings);
    ok = ok && (json_array_size(findings) > 0 || verify(order, &archive.origin, report, err));
    backup_close(&archive);
    return ok;
}

struct stopped {
    struct origin origin;
    struct data_folder folder;
    struct direct_source direct;
};

static bool read_stopped(struct origin *origin, struct cut *out, struct error *err)
{
    struct data_folder *folder = &CONTAINER_OF(origin, struct stopped, origin)->folder;
    return data_folder_read_metastore(folder, &out->image, err);
}

static bool verify_stopped(const struct verify_order *order, json_t *report, struct error *err)
{
    const struct node_config *config = order->config;
    struct stopped stopped = {
        .origin = {.outer_roots = config->storage_roots, .cut = read_stopped}};
    struct data_folder *folder = &stopped.folder;
    struct s3 *s3 = NULL;
    bool ok = data_folder_inspect(io_system(), config->data, folder, err) &&
              storage_find(config, folder, &stopped.origin.root, &s3, err);
    stopped.direct = direct_source_make(folder->io, s3);
    stopped.origin.source = &stopped.direct.source;
    stopped.origin.folder = folder->path;
    ok = ok && verify(order, &stopped.origin, report, err);
    s3_close(s3);
    data_folder_close(folder);
    return ok;
}

bool recovery_verify(const struct verify_order *order, json_t *report, struct error *err)
{
    if (order->backup)
        return verify_backup(order, report, err);
    if (order->config)
        return verify_stopped(order, report, err);
    struct remote_origin remote;
    bool ok = remote_origin_open(&remote, order->server, err) &&
              verify(order, &remote.origin, report, err);
    remote_origin_close(&remote);
    return ok;
}
