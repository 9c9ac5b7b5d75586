#include "table/live.h"

#include <stdlib.h>

/* Pieces are merged only up to this size, which bounds the time that any one read takes. */
enum { MERGED_ROWS_MAX = 1 << 16 };

/* A tail file: the build's rows from `first_row` up to the next piece's. */
struct piece {
    uint64_t first_row;
    uint64_t generation; /* the build's, if the piece has rows of its buffer; else UINT64_MAX */
    struct data_file description;
    roaring_bitmap_t *deleted; /* positions; or NULL */
    struct arena arena;
};

static uint64_t covered_rows(const struct live *live)
{
    if (live->piece_count == 0)
        return 0;
    const struct piece *last = &live->pieces[live->piece_count - 1];
    return last->first_row + (uint64_t)last->description.record_count;
}

static void retire_piece(struct live *live, struct piece *piece)
{
    object_list_add(&live->retired, piece->description.path,
                    (uint64_t)piece->description.size_bytes);
    arena_free(&piece->arena);
    if (piece->deleted)
        roaring_bitmap_free(piece->deleted);
}

static void retire_last_piece(struct live *live)
{
    retire_piece(live, &live->pieces[--live->piece_count]);
}

void live_retire_answer(struct live *live)
{
    const struct object_list *objects = &live->answer.objects;
    for (size_t i = 0; i < objects->count; i++)
        object_list_add(&live->retired, objects->items[i].uri, objects->items[i].size_bytes);
    tail_free(&live->answer);
    live->answer = (struct tail){0};
}

void live_reset(struct live *live)
{
    live_retire_answer(live);
    while (live->piece_count > 0)
        retire_last_piece(live);
    while (live->inherited_count > 0)
        retire_piece(live, &live->inherited[--live->inherited_count]);
    free(live->pieces);
    free(live->inherited);
    live->pieces = live->inherited = NULL;
}

struct live live_inherit(struct live *from)
{
    struct live heir = {
        .answer = from->answer, .inherited = from->pieces, .inherited_count = from->piece_count};
    *from = (struct live){.retired = from->retired};
    return heir;
}

uint64_t live_size_bytes(const struct live *live)
{
    uint64_t bytes = live->answer.text.size;
    for (size_t i = 0; i < live->piece_count; i++)
        bytes += (uint64_t)live->pieces[i].description.size_bytes;
    return bytes;
}

/* Rows get new numbers when they leave the buffer. */
static void retire_renumbered(struct live *live, const struct build *build)
{
    while (live->piece_count > 0 &&
           live->pieces[live->piece_count - 1].generation < build_generation(build))
        retire_last_piece(live);
}

/* Retires the small pieces from `start` on that the next one, up to `end`, replaces. So each is at
 * least twice the size of the one after it. */
static void make_way(struct live *live, uint64_t start, uint64_t end)
{
    while (live->piece_count > 0) {
        uint64_t first = live->pieces[live->piece_count - 1].first_row;
        uint64_t covered = covered_rows(live);
        if (first < start || covered - first >= 2 * (end - covered) ||
            end - first > MERGED_ROWS_MAX)
            break;
        retire_last_piece(live);
    }
}

static bool write_piece(const struct live_source *source, struct workbench *bench,
                        struct piece *piece, struct error *err)
{
    struct file file;
    file_begin(&file, source->store, bench);
    const char *uri = file_make_uri(source->store, source->folder, "parquet", &piece->arena);
    bool ok = build_export(source->build, bench, piece->first_row, &file, err) &&
              file_finish(&file, bench, build_buffer(source->build)->schema, &piece->arena,
                          &piece->description, err) &&
              store_publish(source->store, &file.upload, &uri, 1, STORE_VOLATILE, err);
    piece->description.path = uri;
    file_free(&file);
    return ok;
}

static bool cover(struct live *live, const struct live_source *source, struct workbench *bench,
                  uint64_t start, uint64_t end, uint64_t generation, struct error *err)
{
    if (covered_rows(live) >= end)
        return true;
    make_way(live, start, end);
    struct piece piece = {.first_row = covered_rows(live), .generation = generation};
    if (!write_piece(source, bench, &piece, err)) {
        arena_free(&piece.arena);
        return false;
    }
    *ARRAY_PUSH(live->pieces, live->piece_count) = piece;
    return true;
}

/* No piece has rows of both runs and the buffer, or it would not outlast the buffer's. */
static bool cover_new_rows(struct live *live, const struct live_source *source,
                           struct workbench *bench, struct error *err)
{
    const struct build *build = source->build;
    uint64_t in_runs = build_buffer_first_row(build);
    retire_renumbered(live, build);
    return cover(live, source, bench, 0, in_runs, UINT64_MAX, err) &&
           cover(live, source, bench, in_runs, build_row_count(build), build_generation(build),
                 err);
}

static void update_deleted(struct piece *piece, const roaring_bitmap_t *deleted)
{
    uint32_t first = (uint32_t)piece->first_row;
    uint32_t end = first + (uint32_t)piece->description.record_count;
    uint64_t known = piece->deleted ? roaring_bitmap_get_cardinality(piece->deleted) : 0;
    if (roaring_bitmap_range_cardinality(deleted, first, end) == known)
        return;
    if (piece->deleted)
        roaring_bitmap_free(piece->deleted);
    piece->deleted = roaring_bitmap_create();
    roaring_uint32_iterator_t walk;
    roaring_init_iterator(deleted, &walk);
    roaring_move_uint32_iterator_equalorlarger(&walk, first);
    while (walk.has_value && walk.current_value < end) {
        uint32_t rows[256];
        size_t read = roaring_read_uint32_iterator(&walk, rows, ARRAY_COUNT(rows));
        size_t count = 0;
        for (; count < read && rows[count] < end; count++)
            rows[count] -= first;
        roaring_bitmap_add_many(piece->deleted, count, rows);
    }
}

static bool write_keyed_answer(struct live *live, const struct live_source *source,
                               struct workbench *bench, const struct tail_request *request,
                               struct error *err)
{
    struct ledger_file *files = mem_zalloc(live->piece_count, sizeof *files);
    for (size_t i = 0; i < live->piece_count; i++) {
        struct piece *piece = &live->pieces[i];
        update_deleted(piece, build_deleted(source->build));
        files[i] = (struct ledger_file){piece->description, piece->deleted};
        if (file_is_all_deleted(&piece->description, piece->deleted))
            files[i].description.path = NULL;
    }
    struct ledger_change change = {
        .store = source->store, .bench = bench, .files = files, .file_count = live->piece_count};
    bool ok =
        ledger_write_tail(source->ledger, &change, request, &live->answer, &live->retired, err);
    free(files);
    return ok;
}

static bool write_answer(struct live *live, const struct live_source *source,
                         struct workbench *bench, struct error *err)
{
    size_t count = live->inherited_count + live->piece_count;
    struct data_file *files = mem_zalloc(count, sizeof *files);
    for (size_t i = 0; i < live->inherited_count; i++)
        files[i] = live->inherited[i].description;
    for (size_t i = 0; i < live->piece_count; i++)
        files[live->inherited_count + i] = live->pieces[i].description;
    struct tail_request request = {.committed = source->committed,
                                   .schema = build_schema(source->build),
                                   .files = files,
                                   .file_count = count,
                                   .folder = source->folder};
    bool ok = source->ledger ? write_keyed_answer(live, source, bench, &request, err)
                             : tail_write(source->store, &request, &live->answer, err);
    free(files);
    return ok;
}

/* With nothing uncommitted, nothing need be written, so this works on a full disk too. */
static void answer_committed(struct live *live, const struct metadata *committed)
{
    struct metadata *metadata = metadata_copy(committed);
    metadata_set_property(metadata, "gc.enabled", "false");
    metadata_format(metadata, &live->answer.text);
    live->answer.location = mem_strdup(metadata_file(committed));
    metadata_free(metadata);
}

bool live_is_current(const struct live *live, const struct live_source *source)
{
    return live->answer.location && live->change_count == source->change_count;
}

bool live_update(struct live *live, const struct live_source *source, struct workbench *bench,
                 struct error *err)
{
    if (live_is_current(live, source))
        return true;
    live_retire_answer(live);
    live->change_count = source->change_count;
    if (source->change_count == 0) {
        answer_committed(live, source->committed);
        return true;
    }
    if (!source->may_write) {
        error_format(err, ERROR_UNAVAILABLE, "the files of recent live reads fill live.budget");
        return error_hint(err, "Try again shortly, read the warehouse \"lake\", raise live.budget "
                               "or lower live.lease.");
    }
    store_gather(source->store);
    bool ok = cover_new_rows(live, source, bench, err) && write_answer(live, source, bench, err);
    if (store_send_gathered(source->store, ok, err))
        return true;
    /* Any of the new files may be missing, and they have taken the place of older ones. */
    if (store_is_remote(source->folder)) {
        live_reset(live);
        if (source->ledger)
            ledger_reset_tail(source->ledger, &live->retired);
    }
    return false;
}
