#include "journal/survey.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "journal/internal.h"
#include "storage/store.h"

enum { STRETCH_BYTES = 8 << 20, INDEX_BYTES_MAX = 64 << 20 };

static bool take_state(void *context, struct bytes state, struct error *err)
{
    struct survey *survey = context;
    const struct survey_options *options = &survey->options;
    uint64_t edition = survey->journal->shelves.edition;
    TRY(!options->state || options->state(options->context, state, err));
    if (edition == 0 || !options->before_list)
        return true;
    char *path = mem_printf("%s/" LIST_PREFIX "%" PRIu64, options->folder, edition);
    bool ok = options->before_list(options->context, path, err);
    free(path);
    return ok;
}

bool journal_survey_open(struct survey *survey, struct error *err)
{
    struct journal *journal = mem_zalloc(1, sizeof *journal);
    survey->journal = journal;
    journal->io = survey->options.io;
    journal->folder = mem_strdup(survey->options.folder);
    journal->hooks = (struct journal_hooks){.context = survey, .restore = take_state};
    pthread_mutex_init(&journal->lock, NULL);
    struct restart restart;
    TRY(checkpoint_load(journal, &restart, err));
    survey->end.opaque = survey->checkpointed.opaque = restart.position;
    survey->replay_start.opaque = restart.segment_start;
    return true;
}

static void add_segment(struct survey *survey, struct segment_id id, bool is_replayed)
{
    *ARRAY_PUSH(survey->parts, survey->part_count) =
        (struct journal_part){.uri = segment_path(survey->journal, id, SEGMENT_SUFFIX),
                              .start = {id.start},
                              .size_bytes = id.end - id.start,
                              .salt = id.salt,
                              .is_replayed = is_replayed};
}

struct later {
    struct survey *survey;
    uint64_t end;
};

static void note_file(void *context, const char *name, bool is_folder)
{
    const struct later *later = context;
    struct segment_id id;
    const char *suffix = is_folder ? NULL : segment_parse_name(name, &id);
    if (suffix && strcmp(suffix, SEGMENT_SUFFIX) == 0 &&
        id.start >= later->survey->replay_start.opaque && id.start < later->end)
        add_segment(later->survey, id, true);
}

static int compare_parts(const void *left, const void *right)
{
    const struct journal_part *a = left;
    const struct journal_part *b = right;
    return position_before(b->start, a->start) - position_before(a->start, b->start);
}

static bool list_replayed(struct survey *survey, const struct position *end, struct error *err)
{
    struct io *io = survey->options.io;
    struct later later = {survey, end ? end->opaque : UINT64_MAX};
    size_t first = survey->part_count;
    TRY(io->list(io, survey->options.folder, note_file, &later, err) ||
        err->code == ERROR_NOT_FOUND);
    size_t count = survey->part_count - first;
    uint64_t start = survey->replay_start.opaque;
    if (count == 0 && (end ? end->opaque : survey->checkpointed.opaque) <= start)
        return true;
    if (count > 0) {
        struct journal_part *parts = &survey->parts[first];
        qsort(parts, count, sizeof *parts, compare_parts);
        for (size_t i = 0; i + 1 < count; i++)
            if (!(parts[i].size_bytes = parts[i + 1].start.opaque - parts[i].start.opaque))
                return error_set(err, ERROR_CORRUPT, "two segments start at %016" PRIx64,
                                 parts[i].start.opaque);
        parts[count - 1].size_bytes = end ? end->opaque - parts[count - 1].start.opaque : 0;
        if (parts[0].start.opaque == start)
            return true;
    }
    return error_set(err, ERROR_NOT_FOUND, "the segment %016" PRIx64 "-*%s is missing%s", start,
                     SEGMENT_SUFFIX, start ? "" : ", or else the checkpoint");
}

bool journal_survey_list(struct survey *survey, const struct position *end, struct error *err)
{
    struct journal *journal = survey->journal;
    struct store *store = survey->options.store;
    for (size_t i = 0; i < journal->segment_count; i++)
        add_segment(survey, journal->segments[i]->id, false);
    size_t sealed_count = survey->part_count;
    bool ok = list_replayed(survey, end, err);
    while (!ok && survey->part_count > sealed_count)
        free(survey->parts[--survey->part_count].uri);
    for (size_t i = 0; store && i < journal_shelf_count(journal); i++) {
        const struct shelf *shelf = journal_shelf_at(journal, i);
        for (size_t k = 0; k < shelf->count; k++)
            *ARRAY_PUSH(survey->parts, survey->part_count) =
                (struct journal_part){.uri = parcel_uri(store, shelf->parcels[k]),
                                      .start = shelf->parcels[k]->start,
                                      .topic_id = shelf->topic_id,
                                      .parcel = shelf->parcels[k]};
    }
    return ok;
}

static struct segment_id id_of(const struct journal_part *part)
{
    return (struct segment_id){part->start.opaque, part->start.opaque + part->size_bytes,
                               part->salt};
}

static bool scan_frames(struct survey *survey, struct scan *scan, uint64_t end, struct error *err)
{
    const struct survey_options *options = &survey->options;
    while (scan->id.end < end) {
        uint64_t position = scan->id.end;
        struct bytes frame;
        TRY(scan_next(scan, &frame, err));
        if (frame.size == 0)
            break;
        struct journal_entry entry;
        for (size_t at = 0; options->entry && frame_next_entry(frame, position, &at, &entry);)
            TRY(options->entry(options->context, &entry,
                               position_before(survey->checkpointed, entry.end), err));
    }
    return true;
}

static bool check_segment(struct survey *survey, const struct journal_part *part, struct scan *scan,
                          struct error *err)
{
    uint64_t end = part->size_bytes ? id_of(part).end : UINT64_MAX;
    TRY(scan_open(scan, survey->journal, id_of(part), err) && scan_frames(survey, scan, end, err));
    bool is_short = scan->id.end < (part->size_bytes ? end : survey->checkpointed.opaque);
    if (!is_short && !part->size_bytes)
        TRY(scan_stopped_below_sync(scan, &is_short, err));
    survey->end.opaque = MAX(survey->end.opaque, scan->id.end);
    uint64_t size = scan->id.end - scan->id.start;
    bool is_whole_file = part->is_replayed && scan->file_size == block_ceiling(size);
    return !is_short || error_set(err, ERROR_CORRUPT, "it is damaged at offset %" PRIu64 "%s", size,
                                  is_whole_file ? ", or the segment after it is missing" : "");
}

static int compare_offsets(const void *left, const void *right)
{
    const struct parcel_item *a = left;
    const struct parcel_item *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool check_items(struct store *store, const struct journal_part *part,
                        const struct parcel_item *items, struct buffer *stretch, struct error *err)
{
    uint64_t stretch_at = 0;
    for (const struct parcel_item *item = items; item < items + part->parcel->item_count; item++) {
        if ((uint64_t)item->offset + item->size > stretch_at + stretch->size) {
            stretch_at = item->offset;
            stretch->size = 0;
            size_t size = MIN(MAX(item->size, STRETCH_BYTES), part->parcel->size - stretch_at);
            struct store_range range = {part->uri, stretch_at, size, buffer_extend(stretch, size)};
            TRY(store_read(store, &range, 1, err));
        }
        if (!entry_intact(bytes_make(stretch->data + (item->offset - stretch_at), item->size),
                          item->position))
            return error_set(err, ERROR_CORRUPT, "it is damaged at offset %" PRIu32, item->offset);
    }
    return true;
}

static bool check_parcel(struct store *store, const struct journal_part *part, struct error *err)
{
    struct parcel_item *items = NULL;
    struct buffer stretch = {0};
    uint64_t size = 0;
    TRY(store_size(store, part->uri, &size, err) &&
        parcel_load_index(store, part->parcel, &items, err));
    qsort(items, part->parcel->item_count, sizeof *items, compare_offsets);
    bool ok = check_items(store, part, items, &stretch, err);
    buffer_free(&stretch);
    free(items);
    return ok;
}

bool journal_survey_check(struct survey *survey, const struct journal_part *part, struct error *err)
{
    if (part->parcel)
        return check_parcel(survey->options.store, part, err);
    struct scan scan;
    bool ok = check_segment(survey, part, &scan, err);
    scan_close(&scan);
    return ok;
}

bool journal_survey_check_index(struct survey *survey, const struct journal_part *part, char **path,
                                struct error *err)
{
    struct buffer file = {0};
    *path = segment_path(survey->journal, id_of(part), INDEX_SUFFIX);
    bool is_read = io_read_file(survey->options.io, *path, INDEX_BYTES_MAX, &file, err);
    struct index *index = is_read ? index_decode(buffer_bytes(&file), id_of(part)) : NULL;
    bool ok = is_read ? index || error_set(err, ERROR_CORRUPT, "it fails its checksum")
                      : err->code == ERROR_NOT_FOUND;
    index_free(index);
    buffer_free(&file);
    return ok;
}

void journal_survey_close(struct survey *survey)
{
    for (size_t i = 0; i < survey->part_count; i++)
        free(survey->parts[i].uri);
    free(survey->parts);
    if (survey->journal)
        journal_close(survey->journal);
}

struct position journal_durable_end(struct journal *journal)
{
    journal_lock(journal);
    struct position end = {journal_active(journal)->id.end};
    journal_unlock(journal);
    return end;
}
