#include "jobs/backup/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/checksum.h"
#include "base/file.h"
#include "iceberg/json.h"
#include "iceberg/objects.h"
#include "jobs/backup/audit.h"

#define UNFINISHED_NAME "unfinished.jsonl"
#define DRAFT_NAME "list.new"

enum { NAME_BYTES_MAX = 240, PATH_BYTES_MAX = 2048 };
static const size_t LIST_BYTES_MAX = (size_t)4 << 30;

char *archive_path(const struct archive *archive, const char *path)
{
    return mem_printf("%s/files/%s", archive->folder, path);
}

static const char *in_folder(struct archive *archive, const char *name)
{
    return arena_printf(&archive->arena, "%s/%s", archive->folder, name);
}

/* Whether it stays below its folder, and any file system can hold it. */
static bool is_plain_path(const char *path)
{
    for (const char *at = path;; at++) {
        size_t size = strcspn(at, "/");
        if (size > NAME_BYTES_MAX || (size <= 2 && strspn(at, ".") == size))
            return false;
        at += size;
        if (!*at)
            return at - path <= PATH_BYTES_MAX;
    }
}

static const char *below(const char *name, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(name, folder, size) == 0 && name[size] == '/' ? name + size + 1 : NULL;
}

char *archive_choose_path(const struct origin *origin, const char *name)
{
    const char *stored = below(name, store_name(origin->root));
    const char *rest = stored ? stored : below(name, origin->folder);
    if (rest && strlen(rest) < PATH_BYTES_MAX / 2 &&
        strlen(strrchr(name, '/')) < NAME_BYTES_MAX - 8 && is_plain_path(rest))
        return mem_printf("%s%s", stored ? "store/" : "", rest);
    return mem_printf("other/%016" PRIx64, (uint64_t)XXH3_64bits(name, strlen(name)));
}

/* ---- As a source ---- */

static struct archive *archive_of(struct source *source)
{
    return CONTAINER_OF(source, struct archive, source);
}

static bool read_file(struct source *source, const char *name, uint64_t offset, size_t size,
                      struct buffer *out, struct s3_stat *stat, struct error *err)
{
    struct archive *archive = archive_of(source);
    const struct archived_file *file = map_get(&archive->files, bytes_of(name));
    if (!file)
        return error_set(err, ERROR_NOT_FOUND, "\"%s\" is not in the backup", name);
    *stat = (struct s3_stat){file->size_bytes, file->changed_ms};
    if (size == 0 || offset >= file->size_bytes)
        return true;
    struct direct_source disk = direct_source_make(archive->io, NULL);
    char *path = archive_path(archive, file->path);
    bool ok = source_read_exact(&disk.source, path, offset, MIN(size, file->size_bytes - offset),
                                out, err);
    free(path);
    return ok;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct archived_file *const *)a)->name,
                  (*(struct archived_file *const *)b)->name);
}

/* Only of an archive that is open for reading. */
static bool list_files(struct source *source, const char *folder, source_visit *visit,
                       void *context, struct error *err)
{
    (void)err;
    struct archive *archive = archive_of(source);
    char *start = mem_printf("%s/", folder);
    size_t low = 0;
    for (size_t high = archive->files.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (strcmp(archive->sorted[middle]->name, start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    for (const char *rest;
         low < archive->files.count && (rest = below(archive->sorted[low]->name, folder)); low++)
        visit(context, rest);
    free(start);
    return true;
}

static bool take_cut(struct origin *origin, struct cut *out, struct error *err)
{
    struct archive *archive = CONTAINER_OF(origin, struct archive, origin);
    out->end.opaque = (uint64_t)json_integer_at(archive->header, "position", 0);
    out->has_end = true;
    return source_get(&archive->source,
                      arena_printf(&archive->arena, "%s/" METASTORE_NAME, origin->folder), INT_MAX,
                      &out->image, err);
}

/* ---- The lists ---- */

static bool take_line(struct archive *archive, const json_t *line)
{
    const char *name = json_text_at(line, "name");
    const char *path = json_text_at(line, "path");
    TRY(name && path && is_plain_path(path) && json_integer_at(line, "size", -1) >= 0);
    struct archived_file *file = arena_alloc(&archive->arena, 1, sizeof *file);
    *file = (struct archived_file){.name = arena_strdup(&archive->arena, name),
                                   .path = arena_strdup(&archive->arena, path),
                                   .size_bytes = (uint64_t)json_integer_at(line, "size", 0),
                                   .changed_ms = json_integer_at(line, "changed-ms", 0),
                                   .crc = (uint32_t)json_integer_at(line, "crc32c", 0)};
    map_put(&archive->files, bytes_of(name), file);
    map_put(&archive->listed, bytes_of(path), file);
    return true;
}

static json_t *next_line(const char **at, const char *end)
{
    const char *stop = memchr(*at, '\n', (size_t)(end - *at));
    json_t *line = stop ? json_loadb(*at, (size_t)(stop - *at), 0, NULL) : NULL;
    *at = stop ? stop + 1 : end;
    return line;
}

/* Gives the end of the lines that it covers, or NULL. */
static const char *check_trailer(const char *text, size_t size)
{
    const char *last = size > 1 ? memrchr(text, '\n', size - 1) : NULL;
    if (!last++)
        return NULL;
    const char *at = last;
    json_t *trailer = next_line(&at, text + size);
    bool ok = json_integer_at(trailer, "crc32c", -1) ==
              checksum_crc32c(0, bytes_make(text, (size_t)(last - text)));
    json_decref(trailer);
    return ok ? last : NULL;
}

static bool parse_list(struct archive *archive, struct buffer *text, json_t **header,
                       struct error *err)
{
    const char *at = buffer_string(text);
    const char *end = check_trailer(at, text->size);
    *header = next_line(&at, at + text->size);
    int64_t version = json_integer_at(*header, "version", 0);
    if (version > ARCHIVE_VERSION) {
        error_set(err, ERROR_UNSUPPORTED,
                  "it has format version %" PRId64 ", and this tarn reads up to %d", version,
                  ARCHIVE_VERSION);
        return error_hint(err, "Use the newer tarn that made it. Nothing was changed.");
    }
    bool ok = end && json_text_at(*header, "data-folder") && json_text_at(*header, "storage");
    while (ok && at < end) {
        json_t *line = next_line(&at, end);
        ok = take_line(archive, line);
        json_decref(line);
    }
    if (ok)
        return true;
    error_set(err, ERROR_CORRUPT, "it is damaged");
    return error_hint(err, "Use another copy of this backup, and make new ones in a new folder.");
}

/* One that is missing leaves `*header` NULL. */
static bool load_list(struct archive *archive, const char *name, json_t **header, struct error *err)
{
    struct buffer text = {0};
    const char *path = in_folder(archive, name);
    bool ok = io_read_file(archive->io, path, LIST_BYTES_MAX, &text, err)
                  ? parse_list(archive, &text, header, err) || error_wrap(err, "\"%s\"", path)
                  : err->code == ERROR_NOT_FOUND;
    buffer_free(&text);
    return ok;
}

static void format_file(const struct archived_file *file, struct buffer *out)
{
    buffer_text(out, "{\"name\":");
    buffer_json_string(out, bytes_of(file->name));
    buffer_text(out, ",\"path\":");
    buffer_json_string(out, bytes_of(file->path));
    buffer_printf(out, ",\"size\":%" PRIu64 ",\"crc32c\":%" PRIu32 ",\"changed-ms\":%" PRId64 "}\n",
                  file->size_bytes, file->crc, file->changed_ms);
}

static bool sync_file(struct io *io, const char *path, struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_WRITE, &file, err));
    bool ok = io->sync(io, file, err);
    io->close(io, file);
    return ok;
}

static bool sync_copies(struct archive *archive, struct error *err)
{
    struct io *io = archive->io;
    struct map folders = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < archive->files.count; i++) {
        struct archived_file *file = archive->files.entries[i].value;
        if (!file->is_unsynced)
            continue;
        char *path = archive_path(archive, file->path);
        ok = sync_file(io, path, err);
        file->is_unsynced = !ok;
        for (char *slash; (slash = strrchr(path + strlen(archive->folder), '/'));) {
            *slash = '\0';
            map_put(&folders, bytes_of(path), archive);
        }
        free(path);
    }
    for (size_t i = 0; ok && i < folders.count; i++)
        ok = io->sync_folder(io, (const char *)folders.entries[i].key.data, err);
    map_free(&folders, NULL);
    return ok;
}

static bool store_list_file(struct archive *archive, const json_t *header, bool is_final,
                            struct error *err)
{
    struct buffer text = {0};
    json_format(header, &text);
    buffer_byte(&text, '\n');
    for (size_t i = 0; i < archive->files.count; i++) {
        const struct archived_file *file = archive->files.entries[i].value;
        if (is_final ? file->is_needed : !file->is_unchecked)
            format_file(file, &text);
    }
    buffer_printf(&text, "{\"crc32c\":%" PRIu32 "}\n", checksum_crc32c(0, buffer_bytes(&text)));
    bool ok = sync_copies(archive, err) &&
              file_replace(archive->io,
                           in_folder(archive, is_final ? ARCHIVE_LIST_NAME : UNFINISHED_NAME),
                           in_folder(archive, DRAFT_NAME), buffer_bytes(&text), err);
    buffer_free(&text);
    return ok;
}

bool archive_save(struct archive *archive, const json_t *header, struct error *err)
{
    return store_list_file(archive, header, false, err);
}

bool archive_commit(struct archive *archive, const json_t *header, struct error *err)
{
    struct io *io = archive->io;
    /* The next run lets the other list override this one, so that must not be the older. */
    TRY(store_list_file(archive, header, false, err) &&
        store_list_file(archive, header, true, err));
    map_free(&archive->listed, NULL);
    for (size_t i = 0; i < archive->files.count; i++) {
        struct archived_file *file = archive->files.entries[i].value;
        if (file->is_needed)
            map_put(&archive->listed, bytes_of(file->path), file);
    }
    return io->remove(io, in_folder(archive, UNFINISHED_NAME), err) &&
           io->sync_folder(io, archive->folder, err);
}

struct sweep {
    struct archive *archive;
    struct object_list unlisted;
};

static void note_unlisted(void *context, const char *path)
{
    struct sweep *sweep = context;
    if (!map_get(&sweep->archive->listed, bytes_of(path)))
        object_list_add(&sweep->unlisted, path, 0);
}

bool archive_sweep(struct archive *archive, int64_t *count, struct error *err)
{
    struct io *io = archive->io;
    struct direct_source disk = direct_source_make(io, NULL);
    struct sweep sweep = {.archive = archive};
    const char *files = in_folder(archive, "files");
    bool ok = disk.source.list(&disk.source, files, note_unlisted, &sweep, err);
    for (size_t i = 0; ok && i < sweep.unlisted.count; i++) {
        char *path = archive_path(archive, sweep.unlisted.items[i].uri);
        struct error not_empty;
        ok = io->remove(io, path, err);
        *count += ok;
        do
            *strrchr(path, '/') = '\0';
        while (strlen(path) > strlen(files) && io->remove(io, path, &not_empty));
        free(path);
    }
    object_list_free(&sweep.unlisted);
    return ok;
}

/* ---- Checking ---- */

bool archive_check_file(struct archive *archive, const struct archived_file *file, bool reads,
                        struct error *err)
{
    struct direct_source disk = direct_source_make(archive->io, NULL);
    struct s3_stat stat;
    uint32_t crc = file->crc;
    char *path = archive_path(archive, file->path);
    bool may_grow = below(file->path, "journal") && strstr(file->path, ".log");
    bool ok = source_stat(&disk.source, path, &stat, err) &&
              (stat.size == file->size_bytes || (may_grow && stat.size > file->size_bytes) ||
               error_set(err, ERROR_CORRUPT, "it has %" PRIu64 " bytes, and should have %" PRIu64,
                         stat.size, file->size_bytes)) &&
              (!reads || source_checksum(&disk.source, path, file->size_bytes, &crc, err)) &&
              (crc == file->crc || error_set(err, ERROR_CORRUPT, "it fails its checksum"));
    free(path);
    return ok;
}

void archive_check_all(struct archive *archive, json_t *findings)
{
    for (size_t i = 0; i < archive->files.count; i++) {
        const struct archived_file *file = archive->files.entries[i].value;
        struct error err;
        if (archive_check_file(archive, file, true, &err))
            continue;
        char *path = archive_path(archive, file->path);
        json_array_append_new(
            findings, json_pack("{s:s?, s:s, s:s, s:s}", "file", path, "state",
                                err.code == ERROR_NOT_FOUND ? "missing" : "damaged", "problem",
                                err.message, "remedy",
                                "Delete it if it is there, and run `tarn backup` into this folder "
                                "again. Or take it from another copy of the backup."));
        free(path);
    }
}

/* ---- Opening ---- */

/* On the folder itself, so that one on a read-only disk can be restored. */
static bool lock(struct archive *archive, const char *folder, int kind, struct error *err)
{
    char real[PATH_MAX];
    if (!realpath(folder, real) ||
        (archive->lock = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, errno, "cannot open \"%s\"", folder);
    archive->folder = arena_strdup(&archive->arena, real);
    if (flock(archive->lock, kind | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return error_errno(err, errno, "cannot lock \"%s\"", folder);
    error_set(err, ERROR_CONFLICT, "another command is using the backup in \"%s\"", real);
    return error_hint(err, "Wait for it to end.");
}

static void begin(struct archive *archive)
{
    *archive = (struct archive){
        .source = {.read = read_file, .list = list_files}, .io = io_system(), .lock = -1};
}

bool backup_open(struct archive *archive, const char *folder, struct error *err)
{
    begin(archive);
    TRY(lock(archive, folder, LOCK_SH, err) &&
        load_list(archive, ARCHIVE_LIST_NAME, &archive->header, err));
    if (!archive->header) {
        error_set(err, ERROR_NOT_FOUND, "\"%s\" has no finished backup", archive->folder);
        return error_hint(err, "Give a folder that `tarn backup` has filled: it has the file "
                               "" ARCHIVE_LIST_NAME ".");
    }
    size_t count = archive->files.count;
    archive->sorted = arena_alloc(&archive->arena, count + 1, sizeof(struct archived_file *));
    for (size_t i = 0; i < count; i++)
        archive->sorted[i] = archive->files.entries[i].value;
    qsort(archive->sorted, count, sizeof(struct archived_file *), compare_names);
    archive->origin = (struct origin){.source = &archive->source,
                                      .folder = json_text_at(archive->header, "data-folder"),
                                      .root = json_text_at(archive->header, "storage"),
                                      .outer_roots = json_text_at(archive->header, "roots"),
                                      .cut = take_cut};
    return true;
}

static void note_stranger(void *has_others, const char *name, bool is_folder)
{
    (void)is_folder;
    *(bool *)has_others |= strcmp(name, DRAFT_NAME) != 0 && strcmp(name, "lost+found") != 0;
}

bool backup_open_writable(struct archive *archive, const char *folder, struct error *err)
{
    begin(archive);
    struct io *io = archive->io;
    json_t *unfinished = NULL;
    bool has_others = false;
    if (access(folder, F_OK) != 0) {
        TRY(io_make_folders(io, folder, err));
        (void)chmod(folder, S_IRWXU); /* Some file systems have no modes. */
    }
    bool ok = lock(archive, folder, LOCK_EX, err) &&
              load_list(archive, ARCHIVE_LIST_NAME, &archive->header, err) &&
              load_list(archive, UNFINISHED_NAME, &unfinished, err);
    if (archive->header)
        json_decref(unfinished);
    else
        archive->header = unfinished;
    TRY(ok && (archive->header || io->list(io, archive->folder, note_stranger, &has_others, err)));
    if (!has_others)
        return true;
    error_set(err, ERROR_EXISTS, "\"%s\" has files, and is no backup", archive->folder);
    return error_hint(err, "Give a new or empty folder.");
}

void backup_close(struct archive *archive)
{
    if (archive->lock >= 0)
        close(archive->lock);
    json_decref(archive->header);
    map_free(&archive->files, NULL);
    map_free(&archive->listed, NULL);
    arena_free(&archive->arena);
}
