/* A copy gets a new salt or tag, so a name always stands for the same bytes, and a crash leaves the
 * one that the checkpoint names. */
#include "journal/scrub.h"

#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "journal/internal.h"
#include "storage/store.h"

#define DRAFT_NAME "scrubbed.new"

enum { WRITE_BYTES = 1 << 20, READ_BYTES = 8 << 20, VERSION_AT = 9 };

struct scrub {
    struct call call;
    struct journal *journal;
    struct scrubbing *scrubbing;
    struct buffer bytes; /* of the copy, on their way out */
    struct segment_id old, new;
    struct buffer index_file;
    struct parcel *parcel; /* the copy, with only its tag until it is made */
    bool has_changed;
    bool ok;
    struct error error;
};

/* `at` is an intact entry, and is one afterwards. */
static bool scrub_entry(struct scrub *scrub, uint8_t *at, uint64_t position, struct error *err)
{
    struct scrubbing *scrubbing = scrub->scrubbing;
    struct journal_entry entry = entry_load(at, position);
    bool has_changed = false;
    if (entry.topic_id != scrubbing->range.topic_id ||
        position_before(scrubbing->range.until, entry.end) ||
        !scrubbing->may_change(scrubbing, &entry.key))
        return true;
    TRY(scrubbing->change(scrubbing, &entry, at + JOURNAL_ENTRY_HEADER_BYTES, &has_changed, err));
    if (has_changed) {
        at[VERSION_AT] = scrubbing->changed_version;
        entries_seal(at, entry.end.opaque - position, position, 0);
    }
    scrub->has_changed |= has_changed;
    return true;
}

/* ---- Segments ---- */

static bool copy_frame(struct scrub *scrub, struct bytes frame, uint64_t position,
                       struct index *index, struct error *err)
{
    struct frame_header header;
    uint8_t *copy = memcpy(buffer_extend(&scrub->bytes, frame.size), frame.data, frame.size);
    (void)frame_header_load(copy, position, scrub->old.salt, &header);
    header.entries_crc = 0;
    struct journal_entry entry;
    for (size_t at = 0; frame_next_entry(frame, position, &at, &entry);) {
        uint64_t start = journal_entry_start(&entry).opaque;
        uint8_t *bytes = copy + (start - position);
        TRY(scrub_entry(scrub, bytes, start, err));
        header.entries_crc = checksum_crc32c(header.entries_crc, bytes_make(bytes, 4));
        if (entry.topic_id)
            segment_index_add(index, scrub->old.start, &entry);
    }
    frame_header_store(copy, &header, scrub->new.salt);
    return true;
}

static bool copy_frames(struct scrub *scrub, struct scan *scan, struct io_file *file,
                        struct index *index, struct error *err)
{
    struct io *io = scrub->journal->io;
    struct buffer *bytes = &scrub->bytes;
    for (uint64_t written = 0; scan->id.end < scrub->old.end;) {
        uint64_t position = scan->id.end;
        struct bytes frame;
        TRY(scan_next(scan, &frame, err));
        if (frame.size == 0)
            return segment_damaged(scrub->journal, scrub->old, position - scrub->old.start, err);
        TRY(copy_frame(scrub, frame, position, index, err));
        if (scan->id.end == scrub->old.end) {
            size_t padding = block_ceiling(written + bytes->size) - written - bytes->size;
            memset(buffer_extend(bytes, padding), 0, padding);
        } else if (bytes->size < WRITE_BYTES) {
            continue;
        }
        TRY(io->write(io, file, written, buffer_bytes(bytes), err));
        written += bytes->size;
        bytes->size = 0;
    }
    return true;
}

static bool copy_segment(struct scrub *scrub, struct error *err)
{
    struct journal *journal = scrub->journal;
    struct io *io = journal->io;
    scrub->new = scrub->old;
    while (scrub->new.salt == scrub->old.salt)
        scrub->new.salt = segment_new_salt(journal);
    char *draft = mem_printf("%s/" DRAFT_NAME, journal->folder);
    char *path = segment_path(journal, scrub->new, SEGMENT_SUFFIX);
    struct index *index = index_new();
    struct io_file *file = NULL;
    struct scan scan;
    bool ok =
        scan_open(&scan, journal, scrub->old, err) &&
        (io->remove(io, draft, err) || err->code == ERROR_NOT_FOUND) &&
        io->open(io, draft, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &file, err) &&
        copy_frames(scrub, &scan, file, index, err) &&
        (!scrub->has_changed || (io->sync(io, file, err) && io->rename(io, draft, path, err) &&
                                 io->sync_folder(io, journal->folder, err)));
    scan_close(&scan);
    if (file)
        io->close(io, file);
    struct error ignored; /* The next scrub or start removes them. */
    if (ok && scrub->has_changed) {
        index_encode(index, scrub->new, &scrub->index_file);
        segment_save_index(journal, scrub->new, buffer_bytes(&scrub->index_file));
    } else {
        io->remove(io, draft, &ignored);
        io->remove(io, path, &ignored);
    }
    index_free(index);
    free(path);
    free(draft);
    return ok;
}

static bool scrub_segment(struct scrub *scrub, struct error *err)
{
    struct scrubbing *scrubbing = scrub->scrubbing;
    struct sifted_segment segment;
    TRY(sift_list_segment(scrub->journal, &scrubbing->range, &segment, err));
    bool may_change = false;
    for (size_t i = 0; !may_change && i < segment.count; i++)
        may_change = scrubbing->may_change(scrubbing, &segment.items[i].key);
    free(segment.items);
    scrub->old = segment.id;
    sift_pass(&scrubbing->range, segment.id.end);
    if (!may_change || copy_segment(scrub, err))
        return true;
    scrub->has_changed = false;
    return err->code == ERROR_NOT_FOUND; /* It has just been trimmed or offloaded. */
}

/* If the segment has gone meanwhile, so does its copy. */
static void replace_segment(struct journal *journal, struct segment_id old, struct segment_id new)
{
    journal_lock(journal);
    size_t at = segment_find(journal, old.start);
    bool is_there = at < journal->segment_count && journal->segments[at]->id.start == old.start;
    if (is_there)
        journal->segments[at]->id.salt = new.salt;
    if (journal->ring.floor < old.end)
        journal->ring.floor = old.end;
    journal_unlock(journal);
    *ARRAY_PUSH(journal->discarded, journal->discarded_count) = is_there ? old : new;
    journal->sealed_bytes += old.end - old.start;
    journal->discarded_bytes += old.end - old.start;
}

/* ---- Parcels ---- */

static int by_offset(const void *left, const void *right)
{
    const struct parcel_item *a = left;
    const struct parcel_item *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* `items` are in the order in which they lie. */
static bool copy_entries(struct scrub *scrub, const struct parcel *old, const char *uri,
                         const struct parcel_item *items, struct upload *upload, struct error *err)
{
    struct store *store = scrub->journal->shelves.store;
    for (size_t first = 0, end = 0; first < old->item_count; first = end) {
        size_t size = 0;
        while (end < old->item_count && size < READ_BYTES)
            size += items[end++].size;
        uint8_t *data = buffer_reserve(&scrub->bytes, size);
        struct store_range range = {uri, items[first].offset, size, data};
        TRY(store_read(store, &range, 1, err) || parcel_unreadable(store, old, err));
        uint8_t *at = data;
        for (const struct parcel_item *item = items + first; item < items + end; item++) {
            if (!entry_intact(bytes_make(at, item->size), item->position))
                return parcel_damaged(store, old, item->offset, err);
            TRY(scrub_entry(scrub, at, item->position, err));
            at += item->size;
        }
        TRY(upload_append(upload, bytes_make(data, size), err));
    }
    return true;
}

static bool copy_parcel(struct scrub *scrub, const struct parcel *old,
                        const struct parcel_item *items, struct error *err)
{
    struct store *store = scrub->journal->shelves.store;
    struct parcel *new = scrub->parcel;
    for (size_t i = 0; i < old->item_count; i++)
        parcel_note(new, &items[i]);
    struct parcel_item *sorted = (void *)mem_copy(items, old->item_count * sizeof *items);
    qsort(sorted, old->item_count, sizeof *sorted, by_offset);
    char *from = parcel_uri(store, old);
    char *to = parcel_uri(store, new);
    struct upload *upload = upload_new(store);
    parcel_encode_index(new, items, &scrub->index_file);
    bool ok = copy_entries(scrub, old, from, sorted, upload, err) &&
              (!scrub->has_changed ||
               (upload_append(upload, buffer_bytes(&scrub->index_file), err) &&
                store_publish(store, &upload, (const char *[]){to}, 1, STORE_DURABLE, err)));
    upload_free(upload);
    free(to);
    free(from);
    free(sorted);
    return ok;
}

static bool scrub_parcel(struct scrub *scrub, struct error *err)
{
    struct scrubbing *scrubbing = scrub->scrubbing;
    struct parcel *old = sift_hold_parcel(scrub->journal, &scrubbing->range);
    sift_pass(&scrubbing->range, old ? old->end.opaque : UINT64_MAX);
    if (!old)
        return true;
    const struct parcel_item *items = NULL;
    bool ok = parcel_open(scrub->journal, old, &items, err);
    if (ok) {
        bool may_change = false;
        for (size_t i = 0; !may_change && i < old->item_count; i++)
            may_change = scrubbing->may_change(scrubbing, &items[i].key);
        ok = !may_change || copy_parcel(scrub, old, items, err);
        parcel_close(scrub->journal, old);
    }
    parcel_close(scrub->journal, old);
    return ok;
}

static void replace_parcel(struct scrub *scrub)
{
    struct journal *journal = scrub->journal;
    struct parcel *new = scrub->parcel;
    journal->shelves.packing_tags[1] = 0;
    if (scrub->ok && scrub->has_changed)
        shelves_replace(
            journal,
            &(struct pack_order){.topic_id = new->topic_id, .after = new->start, .until = new->end},
            new);
    else
        free(new);
    if (!scrub->ok)
        sweep_want_survey(journal);
}

/* ---- Either ---- */

static void run_scrub(struct call *call)
{
    struct scrub *scrub = CONTAINER_OF(call, struct scrub, call);
    scrub->ok = (scrub->parcel ? scrub_parcel : scrub_segment)(scrub, &scrub->error);
}

static void finish_scrub(struct call *call)
{
    struct scrub *scrub = CONTAINER_OF(call, struct scrub, call);
    if (scrub->parcel)
        replace_parcel(scrub);
    else if (scrub->ok && scrub->has_changed)
        replace_segment(scrub->journal, scrub->old, scrub->new);
    buffer_free(&scrub->bytes);
    buffer_free(&scrub->index_file);
    scrub->scrubbing->done(scrub->scrubbing, scrub->ok ? NULL : &scrub->error);
    free(scrub);
}

void journal_scrub(struct journal *journal, struct scrubbing *scrubbing)
{
    struct scrub *scrub = mem_alloc(sizeof *scrub);
    *scrub = (struct scrub){.journal = journal, .scrubbing = scrubbing};
    if (scrubbing->range.is_offloaded) {
        struct parcel *parcel = scrub->parcel = mem_zalloc(1, sizeof *parcel);
        parcel->topic_id = scrubbing->range.topic_id;
        journal->io->random(journal->io, &parcel->tag, sizeof parcel->tag);
        journal->shelves.packing_tags[1] = parcel->tag |= 1;
    }
    runtime_call_on(journal->runtime, journal->runtime->cold, &scrub->call, run_scrub,
                    finish_scrub);
}

/* ---- What is left over ---- */

uint64_t journal_running_pack(const struct journal *journal)
{
    return journal->shelves.packing_tags[0];
}

void journal_seek_strays(struct journal *journal)
{
    /* One that has never offloaded may have taken the place of a lost one that had. */
    if (journal->shelves.stored_edition > 0)
        sweep_want_survey(journal);
    else if (journal->shelves.store)
        journal->shelves.survey_due_ms = 1; /* at once: no write of its own can be on its way */
}

bool journal_is_swept(const struct journal *journal, uint64_t topic_id)
{
    const struct shelves *shelves = &journal->shelves;
    for (size_t i = 0; i < shelves->dropped_count; i++)
        TRY(shelves->dropped[i]->topic_id != topic_id);
    return !shelves->is_sweeping &&
           (!shelves->survey_due_ms || shelves->survey_due_ms == shelves->second_survey_ms);
}

struct scraps {
    const char *folder;
    char **paths;
    size_t count;
};

static void note_scrap(void *context, const char *name, bool is_folder)
{
    struct scraps *scraps = context;
    struct segment_id id;
    const char *suffix = is_folder ? NULL : segment_parse_name(name, &id);
    if ((suffix && strcmp(suffix, TORN_SUFFIX) == 0) || strcmp(name, DRAFT_NAME) == 0)
        *ARRAY_PUSH(scraps->paths, scraps->count) = mem_printf("%s/%s", scraps->folder, name);
}

bool journal_remove_scraps(struct journal *journal, struct error *err)
{
    struct io *io = journal->io;
    struct scraps scraps = {.folder = journal->folder};
    bool ok = io->list(io, journal->folder, note_scrap, &scraps, err);
    for (size_t i = 0; i < scraps.count; i++) {
        ok = ok && (io->remove(io, scraps.paths[i], err) || err->code == ERROR_NOT_FOUND);
        free(scraps.paths[i]);
    }
    free(scraps.paths);
    return ok && io->sync_folder(io, journal->folder, err);
}
