/* CHECKPOINT FILE, version 2, in an envelope (format.h) with the magic "TRNC". Little-endian.
 *
 *   size  field
 *      8  the position that the state reflects
 *      8  the start of the segment that was active
 *      8  the edition N of the list of parcels, which is the file offloaded-N (shelves.c); or 0.
 *         Version 1 lacks this.
 *      4  how many sealed segments are kept. For each: start (8), end (8), salt (4), the times of
 *         its first and last indexed entry (8 each), its greatest key time (8), and its filter's
 *         size (4) and bytes
 *   rest  the state of the journal's owner
 *
 * It is written under another name, synced and renamed, so a crash leaves the old or the new. The
 * segments that it no longer lists are deleted only then. The list is written before it, and only
 * when it has changed. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/wire.h"
#include "journal/internal.h"
#include "journal/survey.h"

#define CHECKPOINT_MAGIC "TRNC"
enum { CHECKPOINT_VERSION = 2, CHECKPOINT_BYTES_MAX = 1 << 30 };

struct checkpoint {
    struct call call;
    struct journal *journal;
    struct buffer file;
    struct buffer list; /* empty if the last edition stands */
    uint64_t edition, oldest_edition;
    struct segment_id *discarded;
    size_t discarded_count;
    size_t deleted_count;
    bool ok;
    struct error error;
    void (*done)(void *context, const struct error *err);
    void *context;
};

static char *checkpoint_path(const struct journal *journal, const char *suffix)
{
    return mem_printf("%s/checkpoint%s", journal->folder, suffix);
}

static char *list_path(const struct journal *journal, uint64_t edition)
{
    return mem_printf("%s/" LIST_PREFIX "%" PRIu64, journal->folder, edition);
}

bool checkpoint_outdates(const struct journal *journal, const char *name)
{
    size_t size = strlen(LIST_PREFIX);
    return strncmp(name, LIST_PREFIX, size) == 0 &&
           strtoull(name + size, NULL, 10) != journal->shelves.edition;
}

static void encode_segment(const struct segment *segment, struct buffer *out)
{
    store_le64(buffer_extend(out, 8), segment->id.start);
    store_le64(buffer_extend(out, 8), segment->id.end);
    store_le32(buffer_extend(out, 4), segment->id.salt);
    store_le64(buffer_extend(out, 8), (uint64_t)segment->first_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)segment->last_ms);
    store_le64(buffer_extend(out, 8), (uint64_t)segment->time_max_ms);
    store_le32(buffer_extend(out, 4), (uint32_t)segment->filter.size);
    buffer_append(out, segment->filter.bits, segment->filter.size);
}

static void decode_segment(struct journal *journal, struct wire *wire)
{
    struct segment *segment = segment_push(journal, (struct segment_id){0});
    segment->id.start = wire_le64(wire);
    segment->id.end = wire_le64(wire);
    segment->id.salt = wire_le32(wire);
    segment->first_ms = (int64_t)wire_le64(wire);
    segment->last_ms = (int64_t)wire_le64(wire);
    segment->time_max_ms = (int64_t)wire_le64(wire);
    struct bytes bits = wire_bytes(wire, wire_le32(wire));
    if (bits.size)
        segment->filter = (struct filter){(uint8_t *)mem_copy(bits.data, bits.size), bits.size};
    journal->sealed_bytes += segment->id.end - segment->id.start;
}

static bool decode(struct journal *journal, struct bytes file, struct restart *out,
                   struct error *err)
{
    struct bytes contents;
    bool is_first_version = envelope_open(file, CHECKPOINT_MAGIC, 1, &contents, err);
    TRY(is_first_version ||
        envelope_open(file, CHECKPOINT_MAGIC, CHECKPOINT_VERSION, &contents, err));
    struct wire wire = wire_make(contents);
    out->position = wire_le64(&wire);
    out->segment_start = wire_le64(&wire);
    journal->shelves.edition = is_first_version ? 0 : wire_le64(&wire);
    for (uint32_t left = wire_le32(&wire); left > 0 && !wire.failed; left--)
        decode_segment(journal, &wire);
    if (wire.failed)
        return error_set(err, ERROR_CORRUPT, "it ends inside its list of segments");
    return journal->hooks.restore(journal->hooks.context, wire_bytes(&wire, wire.left), err);
}

static void explain(const char *path, struct error *err)
{
    error_format_context(err, "journal file \"%s\"", path);
    error_format_hint(err, "%s",
                      err->code == ERROR_UNSUPPORTED
                          ? "Run the newer tarn that wrote this data folder."
                          : "Check the disk, and restore the data folder from a copy.");
}

static bool load_list(struct journal *journal, struct error *err)
{
    struct shelves *shelves = &journal->shelves;
    struct buffer file = {0};
    char *path = list_path(journal, shelves->edition);
    bool ok = io_read_file(journal->io, path, CHECKPOINT_BYTES_MAX, &file, err) &&
              shelves_decode(journal, buffer_bytes(&file), err);
    if (!ok)
        explain(path, err);
    shelves->stored_edition = shelves->oldest_edition = shelves->edition;
    sweep_want_survey(journal);
    buffer_free(&file);
    free(path);
    return ok;
}

bool checkpoint_load(struct journal *journal, struct restart *out, struct error *err)
{
    struct buffer file = {0};
    char *path = checkpoint_path(journal, "");
    *out = (struct restart){0};
    bool found = io_read_file(journal->io, path, CHECKPOINT_BYTES_MAX, &file, err);
    bool ok = found ? decode(journal, buffer_bytes(&file), out, err) : err->code == ERROR_NOT_FOUND;
    if (found && !ok)
        explain(path, err);
    buffer_free(&file);
    free(path);
    return ok && (journal->shelves.edition == 0 || load_list(journal, err));
}

static bool remove_if_there(struct io *io, const char *path, struct error *err)
{
    return io->remove(io, path, err) || err->code == ERROR_NOT_FOUND;
}

/* Frees `path`. */
static bool replace_file(struct journal *journal, char *path, struct bytes contents,
                         struct error *err)
{
    char *draft = checkpoint_path(journal, ".new");
    bool ok = file_replace(journal->io, path, draft, contents, err);
    free(draft);
    free(path);
    return ok;
}

static bool delete_segment(struct journal *journal, struct segment_id id, struct error *err)
{
    static const char *const suffixes[] = {SEGMENT_SUFFIX, INDEX_SUFFIX, TORN_SUFFIX};
    bool ok = true;
    for (size_t i = 0; ok && i < ARRAY_COUNT(suffixes); i++) {
        char *path = segment_path(journal, id, suffixes[i]);
        ok = remove_if_there(journal->io, path, err);
        free(path);
    }
    return ok;
}

static void store(struct call *call)
{
    struct checkpoint *job = CONTAINER_OF(call, struct checkpoint, call);
    envelope_finish(&job->file);
    struct journal *journal = job->journal;
    job->ok =
        (job->list.size == 0 || replace_file(journal, list_path(journal, job->edition),
                                             buffer_bytes(&job->list), &job->error)) &&
        replace_file(journal, checkpoint_path(journal, ""), buffer_bytes(&job->file), &job->error);
    while (job->ok && job->oldest_edition < job->edition) {
        char *path = list_path(journal, job->oldest_edition);
        job->ok = remove_if_there(journal->io, path, &job->error);
        job->oldest_edition += job->ok;
        free(path);
    }
    while (job->ok && job->deleted_count < job->discarded_count) {
        job->ok = delete_segment(job->journal, job->discarded[job->deleted_count], &job->error);
        job->deleted_count += job->ok;
    }
}

static void finish(struct call *call)
{
    struct checkpoint *job = CONTAINER_OF(call, struct checkpoint, call);
    struct journal *journal = job->journal;
    for (size_t i = 0; i < job->discarded_count; i++) {
        struct segment_id id = job->discarded[i];
        if (i < job->deleted_count) {
            journal->sealed_bytes -= id.end - id.start;
            journal->discarded_bytes -= id.end - id.start;
        } else {
            *ARRAY_PUSH(journal->discarded, journal->discarded_count) = id;
        }
    }
    struct shelves *shelves = &journal->shelves;
    shelves->oldest_edition = job->oldest_edition;
    if (job->ok)
        shelves->stored_edition = job->edition;
    else
        shelves->has_changed |= job->list.size > 0;
    job->done(job->context, job->ok ? NULL : &job->error);
    buffer_free(&job->file);
    buffer_free(&job->list);
    free(job->discarded);
    free(job);
}

bool journal_found(struct io *io, const char *folder, struct position start, struct bytes state,
                   struct error *err)
{
    struct journal journal = {.io = io, .folder = mem_strdup(folder)};
    struct buffer file = {0};
    envelope_begin(&file, CHECKPOINT_MAGIC, CHECKPOINT_VERSION);
    store_le64(buffer_extend(&file, 8), start.opaque);
    store_le64(buffer_extend(&file, 8), start.opaque);
    store_le64(buffer_extend(&file, 8), 0);
    store_le32(buffer_extend(&file, 4), 0);
    buffer_append(&file, state.data, state.size);
    envelope_finish(&file);
    bool ok = io_make_folders(io, folder, err) &&
              replace_file(&journal, checkpoint_path(&journal, ""), buffer_bytes(&file), err);
    buffer_free(&file);
    free(journal.folder);
    return ok;
}

void journal_checkpoint(struct journal *journal, struct buffer *state,
                        void (*done)(void *context, const struct error *err), void *context)
{
    struct checkpoint *job = mem_alloc(sizeof *job);
    *job = (struct checkpoint){.journal = journal,
                               .discarded = journal->discarded,
                               .discarded_count = journal->discarded_count,
                               .done = done,
                               .context = context};
    journal->discarded = NULL;
    journal->discarded_count = 0;

    struct shelves *shelves = &journal->shelves;
    if (shelves->has_changed) {
        shelves_encode(shelves, &job->list);
        shelves->edition++;
    }
    shelves->has_changed = false;
    job->edition = shelves->edition;
    job->oldest_edition = shelves->oldest_edition;

    struct buffer *out = &job->file;
    envelope_begin(out, CHECKPOINT_MAGIC, CHECKPOINT_VERSION);
    store_le64(buffer_extend(out, 8), journal_active(journal)->id.end);
    store_le64(buffer_extend(out, 8), journal_active(journal)->id.start);
    store_le64(buffer_extend(out, 8), job->edition);
    store_le32(buffer_extend(out, 4), (uint32_t)(journal->segment_count - 1));
    for (size_t i = 0; i + 1 < journal->segment_count; i++)
        encode_segment(journal->segments[i], out);
    buffer_append(out, state->data, state->size);
    buffer_free(state);
    runtime_call(journal->runtime, &job->call, store, finish);
}
