/* VERSION FILE, named "version-" and the XXH3-128 of its tag in hex. A number is a varint, and a
 * string is a number of bytes and then those. Other integers are little-endian.
 *
 *   8 bytes  "tarn-idx"
 *   4 bytes  format version: 2. It covers layout.h too.
 *   string   the tag
 *   string   the caller's state
 *   number   of runs, and for each, oldest first:
 *     number   of entries
 *     numbers  its file set, as in files.h: the lowest, the highest, and the 16 words
 *     part     its keys
 *     number   of row parts, and for each:
 *       number   of bytes that the run uses in it; if not 0, then:
 *       part
 *   4 bytes  CRC-32C of all before
 *
 * A part is three numbers: id, size, and 1 if its bytes follow here or 0 if they are the file named
 * by the id in 16 hex digits.
 *
 * Parts are synced first. The file is synced under another name and renamed, and the folder is
 * synced last. */
#include "index/version.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/checksum.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/wire.h"

#define MAGIC "tarn-idx"

enum { FORMAT_VERSION = 2, VERSION_BYTES_MAX = 1 << 30 };

struct version version_make(const char *tag, const struct run_list *list)
{
    struct version version = {.list = run_list_copy(list)};
    XXH128_hash_t hash = XXH3_128bits(tag, strlen(tag));
    (void)snprintf(version.name, sizeof version.name, "version-%016" PRIx64 "%016" PRIx64,
                   hash.high64, hash.low64);
    return version;
}

static char *path_of(const struct home *home, const char *name)
{
    return mem_printf("%s/%s", home->folder, name);
}

static void put_string(struct buffer *out, struct bytes string)
{
    buffer_varint(out, string.size);
    buffer_append(out, string.data, string.size);
}

static void put_part(struct buffer *out, const struct part *part)
{
    buffer_varint(out, part->id);
    buffer_varint(out, part->size);
    buffer_varint(out, part->state == PART_INLINE);
    if (part->state == PART_INLINE)
        buffer_append(out, part->contents, part->size);
}

static void put_files(struct buffer *out, const struct file_set *files)
{
    buffer_varint(out, files->lowest);
    buffer_varint(out, files->highest);
    for (size_t i = 0; i < FILE_SET_WORDS; i++)
        buffer_varint(out, files->words[i]);
}

static void encode(const struct run_list *list, const char *tag, struct bytes state,
                   struct buffer *out)
{
    buffer_text(out, MAGIC);
    store_le32(buffer_extend(out, 4), FORMAT_VERSION);
    put_string(out, bytes_of(tag));
    put_string(out, state);
    buffer_varint(out, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const struct index_run *run = list->runs[i];
        buffer_varint(out, run->count);
        put_files(out, &run->files);
        put_part(out, run->keys);
        buffer_varint(out, run->row_part_count);
        for (size_t k = 0; k < run->row_part_count; k++) {
            buffer_varint(out, run->rows[k].used_bytes);
            if (run->rows[k].part)
                put_part(out, run->rows[k].part);
        }
    }
    uint32_t checksum = checksum_crc32c(0, buffer_bytes(out));
    store_le32(buffer_extend(out, CHECKSUM_BYTES), checksum);
}

static bool each_part(const struct run_list *list, bool (*call)(struct part *, struct error *),
                      struct error *err)
{
    for (size_t i = 0; i < list->count; i++)
        for (size_t k = 0; k <= list->runs[i]->row_part_count; k++)
            if (run_part(list->runs[i], k))
                TRY(call(run_part(list->runs[i], k), err));
    return true;
}

static bool write_synced(struct io *io, const char *path, struct bytes contents, struct error *err)
{
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_WRITE | IO_CREATE, &file, err));
    bool ok = io->truncate(io, file, contents.size, err) && io->write(io, file, 0, contents, err) &&
              io->sync(io, file, err);
    io->close(io, file);
    return ok;
}

bool version_store(struct home *home, const struct version *version, const char *tag,
                   struct bytes state, struct error *err)
{
    TRY(each_part(&version->list, part_sync, err));
    struct io *io = home->io;
    struct buffer contents = {0};
    encode(&version->list, tag, state, &contents);
    char *draft = path_of(home, "draft");
    char *path = path_of(home, version->name);
    bool ok = write_synced(io, draft, buffer_bytes(&contents), err) &&
              io->rename(io, draft, path, err) && io->sync_folder(io, home->folder, err);
    free(path);
    free(draft);
    buffer_free(&contents);
    return ok;
}

static struct bytes take_string(struct wire *wire)
{
    return wire_bytes(wire, wire_varint(wire));
}

static struct part *take_part(struct home *home, struct wire *wire)
{
    uint64_t id = wire_varint(wire);
    uint64_t size = wire_varint(wire);
    return part_stored(home, id, size, wire_varint(wire) ? wire_take(wire, size) : NULL);
}

static struct file_set take_files(struct wire *wire)
{
    struct file_set files = {.lowest = (uint32_t)wire_varint(wire)};
    files.highest = (uint32_t)wire_varint(wire);
    for (size_t i = 0; i < FILE_SET_WORDS; i++)
        files.words[i] = wire_varint(wire);
    return files;
}

static struct index_run *take_run(struct home *home, struct wire *wire)
{
    uint64_t count = wire_varint(wire);
    struct file_set files = take_files(wire);
    struct index_run *run = run_new(take_part(home, wire), count);
    run->files = files;
    for (uint64_t left = wire_varint(wire); left > 0 && !wire->failed; left--) {
        struct row_part *rows = ARRAY_PUSH(run->rows, run->row_part_count);
        rows->used_bytes = wire_varint(wire);
        rows->part = rows->used_bytes ? take_part(home, wire) : NULL;
    }
    return run;
}

static bool decode(struct home *home, struct bytes contents, const char *tag, struct run_list *list,
                   struct bytes *state, struct error *err)
{
    struct wire wire = wire_make(contents);
    struct bytes body = wire_bytes(&wire, contents.size - CHECKSUM_BYTES);
    if (wire_le32(&wire) != checksum_crc32c(0, body) || wire.failed)
        return error_set(err, ERROR_CORRUPT, "it fails its checksum");
    wire = wire_make(body);
    if (!bytes_equal(wire_bytes(&wire, strlen(MAGIC)), bytes_of(MAGIC)) ||
        wire_le32(&wire) != FORMAT_VERSION)
        return error_set(err, ERROR_CORRUPT, "its format is not version %d", FORMAT_VERSION);
    if (!bytes_equal(take_string(&wire), bytes_of(tag)))
        return error_set(err, ERROR_CORRUPT, "it has another tag");
    *state = take_string(&wire);
    for (uint64_t left = wire_varint(&wire); left > 0 && !wire.failed; left--) {
        struct index_run *run = take_run(home, &wire);
        *ARRAY_PUSH(list->runs, list->count) = run;
    }
    if (wire.failed || wire.left)
        return error_set(err, ERROR_CORRUPT, "it is malformed");
    for (size_t i = 0; i < list->count; i++)
        TRY(run_load(list->runs[i], err));
    return each_part(list, part_check, err);
}

bool version_load(struct home *home, const char *tag, struct version *out, struct buffer *state,
                  struct error *err)
{
    *out = version_make(tag, &(struct run_list){0});
    char *path = path_of(home, out->name);
    struct buffer contents = {0};
    struct bytes stored = {0};
    bool ok = io_read_file(home->io, path, VERSION_BYTES_MAX, &contents, err) &&
              (decode(home, buffer_bytes(&contents), tag, &out->list, &stored, err) ||
               error_wrap(err, "index version \"%s\"", path));
    if (ok)
        buffer_append(state, stored.data, stored.size);
    else if (err->code == ERROR_LIMIT)
        err->code = ERROR_CORRUPT;
    buffer_free(&contents);
    free(path);
    return ok;
}

static void remove_file(const struct home *home, const char *name)
{
    struct error ignored; /* It only wastes space, until the next index_open. */
    char *path = path_of(home, name);
    (void)home->io->remove(home->io, path, &ignored);
    free(path);
}

static void note_name(void *names, const char *name, bool is_folder)
{
    if (!is_folder)
        map_put(names, bytes_of(name), names);
}

bool version_remove_others(struct home *home, const struct version *version, struct error *err)
{
    struct io *io = home->io;
    struct map names = {0};
    bool ok = io->list(io, home->folder, note_name, &names, err);
    map_remove(&names, bytes_of(version->name));
    for (size_t i = 0; i < version->list.count; i++) {
        const struct index_run *run = version->list.runs[i];
        for (size_t k = 0; k <= run->row_part_count; k++) {
            char name[PART_NAME_BYTES] = "";
            if (run_part(run, k))
                part_name(run_part(run, k)->id, name);
            map_remove(&names, bytes_of(name));
        }
    }
    /* The process that stored this version may have died before its last sync. */
    ok = ok && io->sync_folder(io, home->folder, err);
    for (size_t i = 0; ok && i < names.count; i++)
        remove_file(home, (const char *)names.entries[i].key.data);
    map_free(&names, NULL);
    return ok;
}

void version_retire(struct home *home, struct version *version, const struct version *successor)
{
    if (version->name[0] && strcmp(version->name, successor->name) != 0)
        remove_file(home, version->name);
    run_list_free(&version->list);
}
