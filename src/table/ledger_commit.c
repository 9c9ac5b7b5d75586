/* Makes the snapshot for a ledger's pending deletes and new files, and the ledger that follows.
 *
 * Format 2 reads fastest when each data file has one delete file, so that is what a commit makes,
 * within two bounds on its cost. Past the first, a new delete file absorbs only small ones. Past
 * the second, the data files with the fewest deletes share a file for each partition. */
#include <stdlib.h>

#include "table/ledger_deletes.h"

enum {
    /* A commit rewrites all deletes of the files that it touches if they number at most this, plus
     * so many for each new one. */
    REWRITTEN_POSITIONS_FREE = 1 << 20,
    REWRITTEN_POSITIONS_PER_NEW = 8,
    OWN_FILES_MAX = 256,
};

struct plan {
    const struct ledger *ledger;
    const struct ledger_change *change;
    struct ledger *next;
    struct arena arena;
    struct delete_writer writer;
    struct target *targets; /* their records are `next`'s own, so they can change */
    size_t target_count;
    struct data_file *added; /* the data files first, in the order of the last slots of `next` */
    size_t added_count;
    size_t data_count;
    struct removal *removals;
    size_t removal_count;
};

static bool is_dead(const struct tracked *file, const roaring_bitmap_t *fresh)
{
    uint64_t count_max = roaring_bitmap_get_cardinality(fresh);
    for (size_t i = 0; i < file->part_count; i++)
        count_max += file->parts[i]->count;
    if (count_max < file->row_count)
        return false;
    roaring_bitmap_t *deleted = tracked_deleted(file);
    uint64_t count = roaring_bitmap_or_cardinality(deleted, fresh);
    roaring_bitmap_free(deleted);
    return count == file->row_count;
}

static void add_target(struct plan *plan, struct tracked *file, const roaring_bitmap_t *fresh)
{
    *ARRAY_PUSH(plan->targets, plan->target_count) =
        (struct target){file, ledger_uri(plan->next, file->name, &plan->arena), fresh};
}

static void carry_over_files(struct plan *plan)
{
    const struct ledger *ledger = plan->ledger;
    for (const struct slot *slot = ledger->slots; slot < ledger->slots + ledger->slot_count;
         slot++) {
        if (!slot->pending) {
            ledger_add_slot(plan->next, slot->number, tracked_retain(slot->file));
        } else if (!is_dead(slot->file, slot->pending)) {
            struct tracked *file = tracked_copy(slot->file);
            ledger_add_slot(plan->next, slot->number, file);
            add_target(plan, file, slot->pending);
        }
    }
}

static void add_new_files(struct plan *plan)
{
    for (size_t i = 0; i < plan->change->file_count; i++) {
        const struct ledger_file *given = &plan->change->files[i];
        uint32_t number = plan->next->next_file++;
        if (!given->description.path)
            continue;
        struct tracked *file =
            tracked_new(ledger_name(plan->next, given->description.path), &given->description);
        ledger_add_slot(plan->next, number, file);
        *ARRAY_PUSH(plan->added, plan->added_count) = given->description;
        if (given->deleted && !roaring_bitmap_is_empty(given->deleted))
            add_target(plan, file, given->deleted);
    }
    plan->data_count = plan->added_count;
}

/* The deletes that a file of its own would take out of pooled files, or keep out of them. */
static uint64_t weight_of(const struct target *target)
{
    return roaring_bitmap_get_cardinality(target->fresh) +
           tracked_count(target->file, DELETES_POOLED);
}

static int compare_heaviest_first(const void *a, const void *b)
{
    uint64_t left = weight_of(a);
    uint64_t right = weight_of(b);
    return (left < right) - (left > right);
}

static bool can_absorb_all(const struct target *targets, size_t count)
{
    uint64_t allowed = REWRITTEN_POSITIONS_FREE;
    uint64_t rewritten = 0;
    for (size_t i = 0; i < count; i++) {
        allowed += REWRITTEN_POSITIONS_PER_NEW * weight_of(&targets[i]);
        rewritten += tracked_count(targets[i].file, DELETES_OWN);
    }
    return rewritten <= allowed;
}

/* Merging a pooled file changes the untouched data files that have a part in it, too. */
static void add_pooled_targets(struct plan *plan)
{
    const struct ledger *ledger = plan->ledger;
    for (const struct slot *old = ledger->slots; old < ledger->slots + ledger->slot_count; old++) {
        if (old->pending || tracked_count(old->file, DELETES_POOLED) == 0)
            continue;
        struct slot *slot = ledger_slot(plan->next, old->number);
        tracked_release(slot->file);
        slot->file = tracked_copy(old->file);
        add_target(plan, slot->file, NULL);
    }
}

static bool write_pooled(struct plan *plan, size_t first, bool absorbs_all, struct error *err)
{
    if (!plan->ledger->is_truncated)
        add_pooled_targets(plan);
    targets_sort(plan->targets + first, plan->target_count - first);
    while (first < plan->target_count) {
        const struct target *targets = plan->targets + first;
        size_t count = targets_in_partition(targets, plan->target_count - first);
        if (count == 1 && targets->fresh)
            TRY(deletes_write_own(&plan->writer, targets, absorbs_all, err));
        else
            TRY(deletes_write_pooled(&plan->writer, targets, count, UINT64_MAX, err));
        first += count;
    }
    return true;
}

static bool write_position_deletes(struct plan *plan, struct error *err)
{
    bool is_wide = plan->target_count > OWN_FILES_MAX;
    size_t own_count = is_wide ? OWN_FILES_MAX : plan->target_count;
    bool absorbs_all = can_absorb_all(plan->targets, plan->target_count);
    if (is_wide)
        qsort(plan->targets, plan->target_count, sizeof *plan->targets, compare_heaviest_first);
    for (size_t i = 0; i < own_count; i++)
        TRY(deletes_write_own(&plan->writer, &plan->targets[i], absorbs_all, err));
    return !is_wide || write_pooled(plan, own_count, absorbs_all, err);
}

static bool has_part(const struct tracked *file, const struct part *part)
{
    for (size_t i = 0; file && i < file->part_count; i++)
        if (file->parts[i] == part)
            return true;
    return false;
}

/* `after` is NULL for a dead file. Pooled files go to `unpooled`, since others may need them. */
static void remove_lost(struct plan *plan, const struct tracked *before,
                        const struct tracked *after, struct map *unpooled)
{
    if (!after)
        *ARRAY_PUSH(plan->removals, plan->removal_count) =
            (struct removal){.content = MANIFEST_DATA,
                             .spec_id = before->spec_id,
                             .sequence_number = before->sequence_number,
                             .path = ledger_uri(plan->ledger, before->name, &plan->arena)};
    for (size_t i = 0; i < before->part_count; i++) {
        const struct part *part = before->parts[i];
        struct bytes name = bytes_of(part->file->name);
        bool is_pooled = part->file->kind == DELETES_POOLED;
        if (has_part(after, part) || (is_pooled && map_get(unpooled, name)))
            continue;
        struct removal *removal = is_pooled ? arena_alloc(&plan->arena, 1, sizeof *removal)
                                            : ARRAY_PUSH(plan->removals, plan->removal_count);
        *removal = part_removal(plan->ledger, before, part, &plan->arena);
        if (is_pooled)
            map_put(unpooled, name, removal);
    }
}

static void list_removals(struct plan *plan)
{
    const struct ledger *ledger = plan->ledger;
    const struct ledger *next = plan->next;
    struct map unpooled = {0};
    size_t at = 0;
    for (const struct slot *old = ledger->slots; old < ledger->slots + ledger->slot_count; old++) {
        bool lives = at < next->slot_count && next->slots[at].number == old->number;
        const struct tracked *after = lives ? next->slots[at++].file : NULL;
        if (after != old->file)
            remove_lost(plan, old->file, after, &unpooled);
    }
    for (size_t i = 0; i < next->slot_count && unpooled.count > 0; i++)
        for (size_t j = 0; j < next->slots[i].file->part_count; j++)
            map_remove(&unpooled, bytes_of(next->slots[i].file->parts[j]->file->name));
    for (size_t i = 0; i < unpooled.count; i++)
        *ARRAY_PUSH(plan->removals, plan->removal_count) =
            *(struct removal *)unpooled.entries[i].value;
    map_free(&unpooled, NULL);
}

static void record_snapshot(struct plan *plan, const struct metadata *metadata,
                            const int64_t *first_row_ids)
{
    struct ledger *next = plan->next;
    struct snapshot snapshot;
    metadata_current_snapshot(metadata, &snapshot);
    next->snapshot_id = snapshot.id;
    for (size_t i = 0; i < plan->writer.count; i++)
        plan->writer.files[i]->sequence_number = snapshot.sequence_number;
    for (size_t i = 0; i < plan->data_count; i++) {
        struct tracked *file = next->slots[next->slot_count - plan->data_count + i].file;
        file->sequence_number = snapshot.sequence_number;
        file->first_row_id = first_row_ids[i];
    }
    ledger_measure(next);
}

static bool run_plan(struct plan *plan, struct metadata *metadata, struct append append,
                     struct object_list *written, struct error *err)
{
    if (!append.removes_all)
        carry_over_files(plan);
    add_new_files(plan);
    TRY(metadata_format_version(metadata) >= 3
            ? deletes_write_vectors(&plan->writer, plan->targets, plan->target_count, err)
            : write_position_deletes(plan, err));
    TRY(deletes_publish(&plan->writer, STORE_DURABLE, written, err));
    deletes_describe(&plan->writer, plan->targets, plan->target_count, &plan->added,
                     &plan->added_count);
    if (!append.removes_all)
        list_removals(plan);
    for (size_t i = 0; i < plan->change->removal_count; i++)
        *ARRAY_PUSH(plan->removals, plan->removal_count) = plan->change->removals[i];

    append.files = plan->added;
    append.file_count = plan->added_count;
    append.removals = plan->removals;
    append.removal_count = plan->removal_count;
    append.first_row_ids = arena_alloc(&plan->arena, plan->added_count, sizeof(int64_t));
    TRY(append_commit(metadata, plan->change->store, &append, written, err));
    record_snapshot(plan, metadata, append.first_row_ids);
    return true;
}

bool ledger_commit(struct ledger *ledger, const struct ledger_change *change,
                   struct metadata *metadata, const json_t *summary, int64_t now_ms,
                   struct object_list *written, struct ledger **out, struct error *err)
{
    ledger_settle(ledger);
    struct plan plan = {.ledger = ledger, .change = change, .next = ledger_new()};
    plan.next->location =
        mem_strdup(ledger->location ? ledger->location : metadata_location(metadata));
    plan.next->next_file = ledger->next_file;
    plan.writer = (struct delete_writer){
        .ledger = plan.next,
        .change = change,
        .folder = arena_printf(&plan.arena, "%s/data", metadata_location(metadata)),
        .arena = &plan.arena};
    struct append append = {.summary = summary,
                            .now_ms = now_ms,
                            .removes_all = ledger->is_truncated,
                            .operation = change->operation};
    bool ok = run_plan(&plan, metadata, append, written, err);
    if (ok)
        *out = plan.next;
    else
        ledger_free(plan.next);
    delete_writer_free(&plan.writer);
    free(plan.targets);
    free(plan.added);
    free(plan.removals);
    arena_free(&plan.arena);
    return ok;
}
