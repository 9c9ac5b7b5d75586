/* archive.h: a backup's folder. Calls block; one thread at a time.
 *
 * BACKUP, version 1. The copies lie under "files/", and "tarn-backup.jsonl" lists them, in lines of
 * JSON: a header, one line for each file, and the CRC-32C of all the lines before.
 *
 *   {"version": 1, "cluster-id", "data-folder", "storage", "roots", "position", "made-ms"}
 *   {"name": as the node has it, "path": below "files/", "size", "crc32c", "changed-ms"}
 *   {"crc32c"}
 *
 * A copy never changes, but that of a journal segment may have more bytes than its size. The list
 * is replaced by a rename once all that it names is durable, and what it no longer names is deleted
 * only then. "unfinished.jsonl" has the same form, and lists what a run has copied so far. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/map.h"
#include "jobs/backup/origin.h"

#define ARCHIVE_LIST_NAME "tarn-backup.jsonl"
enum { ARCHIVE_VERSION = 1 };

struct archived_file {
    const char *name;
    const char *path;
    uint64_t size_bytes;
    int64_t changed_ms; /* of the original, before it was read */
    uint32_t crc;
    bool is_needed;    /* by the backup that is being made */
    bool is_copied;    /* in this run */
    bool is_compared;  /* with the original, in this run */
    bool is_unchecked; /* so far */
    bool is_unsynced;
};

struct archive {
    struct origin origin; /* the backup that is there */
    struct source source;
    struct io *io;
    const char *folder;
    json_t *header;    /* NULL if nothing is there yet */
    struct map files;  /* by name */
    struct map listed; /* the paths in the lists that were read */
    struct archived_file **sorted;
    struct arena arena;
    int lock;
};

/* Each takes a lock: ERROR_CONFLICT. `archive` must stay in place, and be closed either way. */
/* To read it: ERROR_NOT_FOUND if no backup is there. */
bool backup_open(struct archive *archive, const char *folder, struct error *err);
/* To write to it. Makes the folder, and refuses one that has other things. */
bool backup_open_writable(struct archive *archive, const char *folder, struct error *err);
void backup_close(struct archive *archive);

/* These texts are the caller's to free. */
char *archive_path(const struct archive *archive, const char *path);
/* Where a copy would best lie, as a `path`. */
char *archive_choose_path(const struct origin *origin, const char *name);

/* Whether the file is there at its size, and with `reads` has its checksum. */
bool archive_check_file(struct archive *archive, const struct archived_file *file, bool reads,
                        struct error *err);
/* Adds a finding, as in audit.h, for each file that fails that. */
void archive_check_all(struct archive *archive, json_t *findings);

/* Makes all copies durable, and notes them for a later run. */
bool archive_save(struct archive *archive, const json_t *header, struct error *err);
/* Makes the needed files the backup. */
bool archive_commit(struct archive *archive, const json_t *header, struct error *err);
/* Deletes the files that no list names, and counts them. */
bool archive_sweep(struct archive *archive, int64_t *count, struct error *err);
