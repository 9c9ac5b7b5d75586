/* Shows a ledger's pending deletes in a live tail, writing only what changed since the last one.
 *
 * In format 2 the new deletes of each partition go into one pooled file, on top of the committed
 * ones. In format 3 a data file with new deletes gets a new vector, which hides its committed one.
 */
#include <stdlib.h>

#include "table/ledger_deletes.h"

/* Pooled files are merged only up to this size, which bounds the time that any one read takes. */
enum { MERGED_POSITIONS_MAX = 1 << 17 };

/* A data file with uncommitted deletes. */
struct shown {
    struct tracked *file; /* whose parts are the tail's */
    uint64_t count;       /* of the uncommitted deletes that they hold */
};

struct update {
    struct ledger *ledger;
    bool uses_vectors;
    struct arena arena;
    struct delete_writer writer;
    struct map shown; /* takes over from the tail's those that remain */
    struct target *targets;
    size_t target_count;
    struct data_file *files;
    size_t file_count;
    struct removal *removals;
    size_t removal_count;
};

static void shown_free(void *shown)
{
    tracked_release(((struct shown *)shown)->file);
    free(shown);
}

/* Retires the delete files that no part uses. */
static void retire_unused(struct ledger *ledger, struct object_list *retired)
{
    struct ledger_tail *tail = &ledger->tail;
    struct arena arena = {0};
    size_t kept = 0;
    for (size_t i = 0; i < tail->file_count; i++) {
        struct delete_file *file = tail->files[i];
        if (atomic_load(&file->references) > 1) {
            tail->files[kept++] = file;
            continue;
        }
        if (retired)
            object_list_add(retired, ledger_uri(ledger, file->name, &arena),
                            (uint64_t)file->size_bytes);
        delete_file_release(file);
    }
    tail->file_count = kept;
    arena_free(&arena);
}

void ledger_reset_tail(struct ledger *ledger, struct object_list *retired)
{
    map_free(&ledger->tail.shown, shown_free);
    retire_unused(ledger, retired);
    free(ledger->tail.files);
    ledger->tail = (struct ledger_tail){0};
}

uint64_t ledger_tail_bytes(const struct ledger *ledger)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < ledger->tail.file_count; i++)
        bytes += (uint64_t)ledger->tail.files[i]->size_bytes;
    return bytes;
}

static struct shown *take_shown(struct update *update, const char *uri, const struct tracked *file)
{
    struct shown *shown = map_remove(&update->ledger->tail.shown, bytes_of(uri));
    if (!shown) {
        shown = mem_zalloc(1, sizeof *shown);
        shown->file = tracked_copy(file);
        while (!update->uses_vectors && shown->file->part_count > 0)
            tracked_remove_part(shown->file, 0);
    }
    map_put(&update->shown, bytes_of(uri), shown);
    return shown;
}

static void add_target(struct update *update, const struct tracked *file,
                       const roaring_bitmap_t *deleted)
{
    const char *uri = ledger_uri(update->ledger, file->name, &update->arena);
    struct shown *shown = take_shown(update, uri, file);
    uint64_t count = roaring_bitmap_get_cardinality(deleted);
    roaring_bitmap_t *fresh = NULL;
    if (count > shown->count) {
        fresh = roaring_bitmap_copy(deleted);
        for (size_t i = 0; !update->uses_vectors && i < shown->file->part_count; i++)
            roaring_bitmap_andnot_inplace(fresh, shown->file->parts[i]->positions);
    }
    shown->count = count;
    *ARRAY_PUSH(update->targets, update->target_count) = (struct target){shown->file, uri, fresh};
}

static void add_committed_files(struct update *update)
{
    const struct ledger *ledger = update->ledger;
    for (const struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count;
         slot++) {
        if (!slot->pending)
            continue;
        add_target(update, slot->file, slot->pending);
        for (size_t i = 0; i < slot->file->part_count; i++)
            if (slot->file->parts[i]->file->kind == DELETES_PUFFIN)
                *ARRAY_PUSH(update->removals, update->removal_count) =
                    part_removal(ledger, slot->file, slot->file->parts[i], &update->arena);
    }
}

static void add_tail_files(struct update *update, const struct ledger_change *change,
                           int32_t spec_id)
{
    for (const struct ledger_file *given = change->files;
         given < change->files + change->file_count; given++) {
        if (!given->description.path)
            continue;
        *ARRAY_PUSH(update->files, update->file_count) = given->description;
        if (!given->deleted || roaring_bitmap_is_empty(given->deleted))
            continue;
        struct tracked *file = tracked_new(ledger_name(update->ledger, given->description.path),
                                           &(struct data_file){.spec_id = spec_id});
        add_target(update, file, given->deleted);
        tracked_release(file);
    }
}

static bool write_deletes(struct update *update, struct error *err)
{
    if (update->uses_vectors)
        return deletes_write_vectors(&update->writer, update->targets, update->target_count, err);
    targets_sort(update->targets, update->target_count);
    for (size_t first = 0, count = 0; first < update->target_count; first += count) {
        count = targets_in_partition(update->targets + first, update->target_count - first);
        TRY(deletes_write_pooled(&update->writer, update->targets + first, count,
                                 MERGED_POSITIONS_MAX, err));
    }
    return true;
}

/* The tail takes over the new files whether or not they were stored, so that it retires them. */
static bool store_deletes(struct update *update, struct error *err)
{
    struct ledger_tail *tail = &update->ledger->tail;
    struct object_list written = {0};
    bool ok = write_deletes(update, err) &&
              deletes_publish(&update->writer, STORE_VOLATILE, &written, err);
    object_list_free(&written);
    for (size_t i = 0; i < update->writer.count; i++)
        *ARRAY_PUSH(tail->files, tail->file_count) = delete_file_retain(update->writer.files[i]);
    map_free(&tail->shown, shown_free);
    tail->shown = update->shown;
    tail->allocated = 0;
    for (size_t i = 0; i < update->target_count; i++)
        tail->allocated += tracked_allocated(update->targets[i].file);
    return ok;
}

static void update_free(struct update *update)
{
    for (size_t i = 0; i < update->target_count; i++)
        if (update->targets[i].fresh)
            roaring_bitmap_free(update->targets[i].fresh);
    delete_writer_free(&update->writer);
    free(update->targets);
    free(update->files);
    free(update->removals);
    arena_free(&update->arena);
}

static bool write_answer(struct update *update, struct tail_request request, struct tail *out,
                         struct error *err)
{
    deletes_describe(&update->writer, update->targets, update->target_count, &update->files,
                     &update->file_count);
    request.files = update->files;
    request.file_count = update->file_count;
    request.removals = update->removals;
    request.removal_count = update->removal_count;
    request.removes_all = update->ledger->is_truncated;
    return tail_write(update->writer.change->store, &request, out, err);
}

bool ledger_write_tail(struct ledger *ledger, const struct ledger_change *change,
                       const struct tail_request *request, struct tail *out,
                       struct object_list *retired, struct error *err)
{
    *out = (struct tail){0};
    ledger_settle(ledger);
    struct update update = {.ledger = ledger,
                            .uses_vectors = metadata_format_version(request->committed) >= 3};
    update.writer = (struct delete_writer){
        .ledger = ledger, .change = change, .folder = request->folder, .arena = &update.arena};
    add_committed_files(&update);
    add_tail_files(&update, change, tail_spec_id(request->committed));
    bool is_stored = store_deletes(&update, err);
    bool ok = is_stored && write_answer(&update, *request, out, err);
    update_free(&update);
    if (is_stored)
        retire_unused(ledger, retired);
    else
        ledger_reset_tail(ledger, retired);
    return ok;
}
