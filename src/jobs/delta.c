#include "jobs/delta.h"

#include <stdlib.h>

#include "catalog/keying.h"
#include "table/ledger_follow.h"

struct side {
    struct table_reader reader;
    struct key_hasher hasher;
    struct map by_uri;
    roaring_bitmap_t **changed; /* for each file: its rows that the other side lacks */
};

struct delta {
    struct index_filler *filler;
    struct side base;
    struct side next;
    struct ledger *ledger;
    uint32_t *numbers;
    bool removes_rows;
};

static bool replaces(void *context, const struct index_entry *old, const struct index_entry *entry)
{
    struct delta *delta = context;
    return old->place.file == REINDEX_REMOVED ||
           ledger_keep_later(delta->ledger, old->place, entry->place);
}

static bool open_side(struct delta *delta, struct side *side, const char *location,
                      struct error *err)
{
    struct metadata *metadata = NULL;
    TRY(metadata_load(delta->filler->site->store, location, &metadata, err));

    TRY(filler_open_reader(delta->filler, metadata, &side->reader, &side->hasher, err));
    const struct source *source = &side->reader.source;
    for (size_t i = 0; i < source->file_count; i++)
        map_put(&side->by_uri, bytes_of(source->files[i]->uri), source->files[i]);
    return true;
}

static void close_side(struct side *side)
{
    for (size_t i = 0; side->changed && i < side->reader.source.file_count; i++)
        roaring_bitmap_free(side->changed[i]);
    free(side->changed);
    map_free(&side->by_uri, NULL);
    key_hasher_free(&side->hasher);
    table_reader_close(&side->reader);
}

static roaring_bitmap_t *live_rows(const struct source_file *file)
{
    roaring_bitmap_t *rows = roaring_bitmap_create();
    if (file)
        roaring_bitmap_add_range(rows, 0, (uint64_t)file->row_count);
    if (file && file->deleted)
        roaring_bitmap_andnot_inplace(rows, file->deleted);
    return rows;
}

/* Whether a field at or below this one is back after a drop. An index that was rebuilt meanwhile
 * lacks its values. */
static bool is_restored(const struct field *field, const struct schema *before)
{
    for (size_t i = 0; i < field->child_count; i++)
        if (is_restored(field->children[i], before))
            return true;
    return field->parent && field->id <= before->last_field_id &&
           !schema_find_id(before, field->id);
}

/* With no `other`, every row counts as changed. */
static void find_changes(struct side *side, const struct side *other)
{
    const struct source *source = &side->reader.source;
    side->changed = mem_zalloc(source->file_count, sizeof(roaring_bitmap_t *));
    for (size_t i = 0; i < source->file_count; i++) {
        roaring_bitmap_t *shared =
            live_rows(other ? map_get(&other->by_uri, bytes_of(source->files[i]->uri)) : NULL);
        side->changed[i] = live_rows(source->files[i]);
        roaring_bitmap_andnot_inplace(side->changed[i], shared);
        roaring_bitmap_free(shared);
    }
}

static bool descends_from_base(const struct delta *delta)
{
    const struct metadata *metadata = delta->next.reader.source.metadata;
    struct snapshot base;
    struct snapshot at;
    bool goes_on = delta->base.reader.source.metadata &&
                   metadata_current_snapshot(delta->base.reader.source.metadata, &base) &&
                   metadata_current_snapshot(metadata, &at);
    for (size_t left = metadata_snapshot_count(metadata); goes_on && left > 0; left--) {
        if (at.parent_id == base.id)
            return true;
        goes_on = metadata_find_snapshot(metadata, at.parent_id, &at);
    }
    return false;
}

/* Whatever an equality delete may have taken is deleted again, by its position. */
static void replace_equality_deletes(struct delta *delta)
{
    const struct source *source = &delta->next.reader.source;
    bool keeps_old_deletes = descends_from_base(delta);
    for (size_t i = 0; i < source->file_count; i++) {
        const struct source_file *file = source->files[i];
        const struct source_file *old = map_get(&delta->base.by_uri, bytes_of(file->uri));
        if (!file->deleted)
            continue;
        roaring_bitmap_t *fresh = roaring_bitmap_copy(file->deleted);
        if (keeps_old_deletes && old && old->deleted)
            roaring_bitmap_andnot_inplace(fresh, old->deleted);
        filler_delete_rows(delta->ledger, delta->numbers[i], file, fresh);
        roaring_bitmap_free(fresh);
    }
}

/* Has the reader give the changed rows of one file. False if it has none. */
static bool seek_changes(struct side *side, size_t index, const int32_t *ids, size_t id_count)
{
    struct source_file *file = side->reader.source.files[index];
    uint64_t wanted = roaring_bitmap_get_cardinality(side->changed[index]);
    if (wanted == 0)
        return false;
    if (file->deleted)
        roaring_bitmap_free(file->deleted);
    file->deleted = wanted < (uint64_t)file->row_count
                        ? roaring_bitmap_flip(side->changed[index], 0, (uint64_t)file->row_count)
                        : NULL;
    table_reader_seek(&side->reader, index, 1, ids, id_count);
    return true;
}

static bool add_removed(struct delta *delta, struct error *err)
{
    struct index_filler *filler = delta->filler;
    struct table_reader *reader = &delta->base.reader;
    delta->removes_rows = true;
    do {
        TRY(table_reader_next(reader, err));
        for (uint32_t row = 0; row < reader->rows.count; row++)
            TRY(filler_add(filler, key_digest(&delta->base.hasher, row),
                           (struct place){REINDEX_REMOVED, 0}, filler->rows.size, err));
    } while (reader->rows.count > 0);
    return true;
}

static bool forget_tombstone(void *context, struct digest key, uint32_t until_s, struct bytes row,
                             struct error *err)
{
    (void)until_s;
    (void)row;
    struct index_filler *filler = context;
    return filler_add(filler, key, (struct place){REINDEX_REMOVED, 0}, filler->rows.size, err);
}

static bool restore_tombstone(void *context, struct digest key, uint32_t until_s, struct bytes row,
                              struct error *err)
{
    return filler_add_row(context, key, (struct place){REINDEX_REMOVED, until_s}, row, err);
}

static bool restore_if_removed(void *context, struct digest key, uint32_t until_s, struct bytes row,
                               struct error *err)
{
    struct index_filler *filler = context;
    struct index_hit hit;
    TRY(index_find(filler->index, &key, 1, &hit, err));
    return !hit.found || restore_tombstone(filler, key, until_s, row, err);
}

/* A key with no row must end up as a rebuilt index would have it: with its last tombstone in the
 * new snapshot's history. If that history continues the base's, only removed keys can differ. */
static bool add_tombstones(struct delta *delta, struct error *err)
{
    struct index_filler *filler = delta->filler;
    struct side *base = &delta->base;
    struct side *next = &delta->next;
    bool descends = descends_from_base(delta);
    if (!base->reader.source.metadata || (descends && !delta->removes_rows))
        return true;
    TRY(descends ? filler_finish(filler, err)
                 : filler_visit_tombstones(filler, &base->reader, &base->hasher, forget_tombstone,
                                           filler, err));
    return filler_visit_tombstones(filler, &next->reader, &next->hasher,
                                   descends ? restore_if_removed : restore_tombstone, filler, err);
}

static bool add_changes(struct delta *delta, uint64_t *key_count, struct error *err)
{
    struct index_filler *filler = delta->filler;
    struct side *next = &delta->next;
    int32_t ids[KEY_COLUMNS_MAX];
    for (size_t i = 0; i < delta->base.reader.source.file_count; i++) {
        size_t count = keying_key_ids(&filler->topic.settings, delta->base.reader.schema, ids);
        if (seek_changes(&delta->base, i, ids, count))
            TRY(add_removed(delta, err));
    }
    TRY(add_tombstones(delta, err) && filler_finish(filler, err));
    filler->replaces = replaces;
    filler->context = delta;
    for (size_t i = 0; i < next->reader.source.file_count; i++)
        if (seek_changes(next, i, NULL, 0))
            TRY(filler_add_rows(filler, &next->reader, &next->hasher, delta->numbers, key_count,
                                err));
    return filler_finish(filler, err);
}

static bool fill(struct delta *delta, uint64_t *key_count, struct error *err)
{
    struct index_filler *filler = delta->filler;
    struct side *next = &delta->next;
    TRY(filler_make_ledger(filler, &next->reader, &delta->ledger, &delta->numbers, err));
    if (!ledger_is_plain(delta->ledger))
        replace_equality_deletes(delta);
    find_changes(&delta->base, next);
    const struct metadata *base = delta->base.reader.source.metadata;
    bool restores = base && is_restored(&metadata_schema(next->reader.source.metadata)->root,
                                        metadata_schema(base));
    find_changes(next, restores ? NULL : &delta->base);
    TRY(add_changes(delta, key_count, err));

    struct buffer state = {0};
    ledger_serialize_pending(delta->ledger, &state);
    bool ok = index_prepare(filler->index, REINDEX_DELTA_TAG, buffer_bytes(&state), err);
    buffer_free(&state);
    return ok;
}

bool delta_make(struct index_filler *filler, uint64_t *key_count, struct error *err)
{
    const struct reindex_order *order = &filler->order;
    struct delta delta = {.filler = filler};
    bool ok =
        (!order->base_location[0] || open_side(&delta, &delta.base, order->base_location, err)) &&
        open_side(&delta, &delta.next, order->metadata_location, err) &&
        fill(&delta, key_count, err);
    close_side(&delta.base);
    close_side(&delta.next);
    ledger_free(delta.ledger);
    free(delta.numbers);
    return ok;
}
