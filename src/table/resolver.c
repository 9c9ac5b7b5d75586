#include <assert.h>
#include <stdlib.h>

#include "formats/packed.h"
#include "table/resolver_private.h"

enum { CHANGES_AT_ONCE = 256 };

/* The buffer's columns move when it is released. */
static void bind_columns(struct resolver *resolver)
{
    const struct schema *schema = resolver->rows->schema;
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(&resolver->topic->settings, schema, ids);
    key_hasher_free(&resolver->hasher);
    key_hasher_init(&resolver->hasher, resolver->topic, resolver->rows, ids, count);
    resolver->kafka =
        rows_column(resolver->rows, field_find_child(&schema->root, bytes_of(COLUMN_KAFKA)));
}

struct resolver *resolver_new(const struct topic *topic, struct keystore *keystore,
                              struct build *build, struct store *store)
{
    const struct settings *settings = &topic->settings;
    struct rows *rows = build_buffer(build);
    struct keying keying;
    struct error ignored;
    (void)keying_parse(settings, &keying, &ignored);
    struct resolver *resolver = mem_alloc(sizeof *resolver);
    *resolver = (struct resolver){
        .topic = topic,
        .keystore = keystore,
        .build = build,
        .store = store,
        .result.row_count = keystore->row_count,
        .rows = rows,
        .first_file = ledger_next_file(keystore->ledger),
        .merger = merger_new(&keying, rows->schema),
        .row_id = schema_find_id(rows->schema, FIELD_ID_ROW_ID),
        .is_keyed_by_columns = !settings_keys_by_record(settings),
        .has_changelog = keystore_feeds_changelog(settings),
        .needs_rows = keystore_rows_are_hot(settings) || settings->merge == MERGE_FIRST,
        .changelog = {.schema = build_schema(build), .topic = topic->name},
    };
    if (keying.sequence)
        resolver->sequence = field_find_child(&rows->schema->root, bytes_of(keying.sequence));
    if (resolver->sequence)
        packed_locate(&rows->schema->root, resolver->sequence->id, &resolver->sequence_index);
    keying_free(&keying);
    bind_columns(resolver);
    return resolver;
}

static void free_scratch(struct resolver *resolver)
{
    overlay_free(&resolver->overlay);
    buffer_free(&resolver->harvest.rows);
    buffer_free(&resolver->harvest.offsets);
    buffer_free(&resolver->harvest.places);
    buffer_free(&resolver->harvest.entries);
    buffer_free(&resolver->old);
    buffer_free(&resolver->given);
    buffer_free(&resolver->merged);
    buffer_free(&resolver->inherited);
    changelog_free(&resolver->changelog);
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    free_scratch(resolver);
    key_hasher_free(&resolver->hasher);
    tombstones_free(&resolver->result.tombstones);
    merger_free(resolver->merger);
    changes_free(&resolver->changes);
    free(resolver->waiting);
    free(resolver->missed);
    free(resolver->hits);
    free(resolver);
}

void resolver_release_buffer(struct resolver *resolver)
{
    free_scratch(resolver);
    bind_columns(resolver);
}

size_t resolver_allocated(const struct resolver *resolver)
{
    const struct harvest *harvest = &resolver->harvest;
    return overlay_allocated(&resolver->overlay) + harvest->rows.capacity +
           harvest->offsets.capacity + harvest->places.capacity + harvest->entries.capacity +
           resolver->result.tombstones.block.capacity;
}

const struct resolved *resolver_result(const struct resolver *resolver)
{
    return &resolver->result;
}

struct changelog *resolver_changelog(struct resolver *resolver)
{
    return &resolver->changelog;
}

struct changes *resolver_changes(struct resolver *resolver)
{
    return &resolver->changes;
}

static void make_room(struct resolver *resolver, size_t count)
{
    if (count <= resolver->capacity)
        return;
    resolver->capacity = count * 2;
    resolver->waiting = mem_resize(resolver->waiting, count * 2, sizeof *resolver->waiting);
    resolver->missed = mem_resize(resolver->missed, count * 2, sizeof *resolver->missed);
    resolver->hits = mem_resize(resolver->hits, count * 2, sizeof *resolver->hits);
}

void resolver_note_record(struct resolver *resolver, struct stream_mark mark,
                          const struct origin *origin)
{
    make_room(resolver, resolver->changes.count);
    while (resolver->noted_count < resolver->changes.count)
        resolver->waiting[resolver->noted_count++] =
            (struct waiting){.mark = mark, .origin = *origin};
    resolver->result.last_stored_s = (uint32_t)(origin->stored_ms / 1000);
}

void resolver_set_rivals(struct resolver *resolver, struct rivals *rivals)
{
    resolver->rivals = rivals;
}

bool resolver_is_full(const struct resolver *resolver)
{
    const struct changes *changes = &resolver->changes;
    return changes->count >= CHANGES_AT_ONCE ||
           (changes->count > 0 && changes->items[changes->count - 1].op == CHANGE_TRUNCATE);
}

bool resolver_has_waiting(const struct resolver *resolver)
{
    return resolver->changes.count > 0;
}

void resolver_skip(struct resolver *resolver)
{
    changes_clear(&resolver->changes);
    resolver->noted_count = resolver->applied_count = 0;
}

struct version resolver_version(const struct resolver *resolver, struct digest key,
                                const struct index_hit *hit)
{
    struct version version = {.slot = overlay_find(&resolver->overlay, key)};
    if (version.slot->row == OVERLAY_DELETED) {
        version.state = VERSION_DELETED;
        overlay_kept(&resolver->overlay, version.slot, &version.until_s);
    } else if (version.slot->row) {
        version.state = VERSION_BUFFERED;
    } else if (hit->found) {
        version.hit = hit;
        version.state = hit->place.file == PLACE_DELETED ? VERSION_DELETED : VERSION_PLACED;
        version.until_s = hit->place.position;
    }
    return version;
}

bool resolver_read(struct resolver *resolver, const struct version *version, struct buffer *out,
                   struct error *err)
{
    if (version->hit)
        return index_read_row(resolver->keystore->index, version->hit, out, err) ||
               keystore_failed(resolver->keystore, err);
    uint32_t until_s;
    struct bytes kept = overlay_kept(&resolver->overlay, version->slot, &until_s);
    if (version->state == VERSION_BUFFERED && kept.size == 0)
        packed_write(resolver->rows, version->slot->row - 1, out);
    else
        buffer_append(out, kept.data, kept.size);
    return true;
}

static bool find_missed(struct resolver *resolver, size_t count, bool needs_rows, struct error *err)
{
    struct index *index = resolver->keystore->index;
    if (!index_find(index, resolver->missed, count, resolver->hits, err))
        return keystore_failed(resolver->keystore, err);
    if (needs_rows)
        index_expect_rows(index, resolver->hits, count);
    return true;
}

/* Hits last only until the index next merges, so this is done again after a pause. */
static bool look_up_waiting(struct resolver *resolver, struct error *err)
{
    const struct changes *changes = &resolver->changes;
    size_t end = changes->count - (changes->items[changes->count - 1].op == CHANGE_TRUNCATE);
    overlay_reserve(&resolver->overlay, changes->count);
    for (size_t i = resolver->applied_count; i < end; i++) {
        assert(resolver->hasher.count > 0);
        resolver->waiting[i].key = key_digest(&resolver->hasher, changes->items[i].row);
        overlay_prefetch(&resolver->overlay, resolver->waiting[i].key);
    }
    size_t count = 0;
    for (size_t i = resolver->applied_count; i < end; i++) {
        struct waiting *waiting = &resolver->waiting[i];
        waiting->hit = count;
        resolver->missed[count] = waiting->key;
        count += overlay_find(&resolver->overlay, waiting->key)->row == 0;
    }
    return find_missed(resolver, count, resolver->needs_rows, err);
}

/* The changelog gets a delete for each row, since Debezium's own truncate stops Flink. The keys
 * come in the order of their digests, which a replay repeats. */
static bool emit_deletes(struct resolver *resolver, const struct waiting *waiting,
                         struct outbox *changelog, bool *done, struct error *err)
{
    struct digest keys[CHANGES_AT_ONCE];
    struct index_hit hits[CHANGES_AT_ONCE];
    for (size_t count = 1; count > 0 && !outbox_is_full(changelog);) {
        count = CHANGES_AT_ONCE;
        const struct digest *after = resolver->truncated_count ? &resolver->truncated_key : NULL;
        if (!index_scan(resolver->keystore->index, after, keys, hits, &count, err))
            return keystore_failed(resolver->keystore, err);
        for (size_t i = 0; i < count && !outbox_is_full(changelog); i++) {
            resolver->old.size = 0;
            TRY(resolver_read(resolver, &(struct version){.hit = &hits[i]}, &resolver->old, err));
            apply_emit(resolver, waiting, resolver->truncated_count++, buffer_bytes(&resolver->old),
                       bytes_make(NULL, 0), changelog);
            resolver->truncated_key = keys[i];
        }
        *done = count == 0;
    }
    return true;
}

static bool truncate_table(struct resolver *resolver, struct workbench *bench,
                           const struct waiting *waiting, struct outbox *changelog, bool *done,
                           struct error *err)
{
    *done = !resolver->has_changelog;
    TRY(resolver_make_run(resolver, bench, false, err));
    if (resolver->has_changelog)
        TRY(emit_deletes(resolver, waiting, changelog, done, err));
    if (!*done)
        return true;
    index_clear(resolver->keystore->index);
    ledger_truncate(resolver->keystore->ledger);
    build_delete_all(resolver->build);
    tombstones_free(&resolver->result.tombstones);
    resolver->result.truncated = true;
    resolver->result.row_count = 0;
    resolver->result.change_count++;
    resolver->truncated_count = 0;
    return true;
}

bool resolver_run(struct resolver *resolver, struct workbench *bench, struct outbox *changelog,
                  struct mishaps *mishaps, struct error *err)
{
    const struct changes *changes = &resolver->changes;
    if (changes->count == 0)
        return true;
    TRY(look_up_waiting(resolver, err));
    while (resolver->applied_count < changes->count && !outbox_is_full(changelog)) {
        const struct change *change = &changes->items[resolver->applied_count];
        const struct waiting *waiting = &resolver->waiting[resolver->applied_count];
        bool done = true;
        if (change->op == CHANGE_TRUNCATE)
            TRY(truncate_table(resolver, bench, waiting, changelog, &done, err));
        else
            TRY(apply_change(resolver, change, waiting, changelog, mishaps, err));
        resolver->applied_count += done;
    }
    if (resolver->applied_count == changes->count)
        resolver_skip(resolver);
    return true;
}

/* Gives an array of `count` items that lasts until the buffer's next use. */
static void *reuse(struct buffer *buffer, size_t count, size_t size)
{
    buffer->size = 0;
    return buffer_extend(buffer, count * size);
}

/* Packs the rows that the overlay has no copy of, in the buffer's order, which reads each column
 * from start to end. Gives the offsets of the packed rows: row i lies between those at i and i + 1.
 */
static const uint32_t *pack_rows(struct resolver *resolver)
{
    const struct overlay *overlay = &resolver->overlay;
    struct buffer *packed = &resolver->harvest.rows;
    uint32_t count = resolver->rows->count;
    uint32_t *offsets = reuse(&resolver->harvest.offsets, (size_t)count + 1, sizeof *offsets);
    memset(offsets, 0, resolver->harvest.offsets.size);
    for (size_t i = 0; i < overlay->slot_count; i++)
        if (overlay->slots[i].row != OVERLAY_DELETED && !overlay->slots[i].packed_at)
            offsets[overlay->slots[i].row] = 1;
    offsets[0] = 0;
    packed->size = 0;
    for (uint32_t row = 0; row < count; row++) {
        if (offsets[row + 1])
            packed_write(resolver->rows, row, packed);
        offsets[row + 1] = (uint32_t)packed->size;
    }
    return offsets;
}

static bool add_to_index(struct resolver *resolver, const uint32_t *offsets,
                         const struct build_place *places, struct error *err)
{
    const struct overlay *overlay = &resolver->overlay;
    struct index_entry *entries =
        reuse(&resolver->harvest.entries, overlay->key_count, sizeof *entries);
    struct index_entry *entry = entries;
    for (size_t i = 0; i < overlay->slot_count; i++) {
        const struct overlay_slot *slot = &overlay->slots[i];
        if (slot->row == 0)
            continue;
        *entry = (struct index_entry){.key = slot->key, .place.file = PLACE_DELETED};
        entry->row = overlay_kept(overlay, slot, &entry->place.position);
        if (slot->row != OVERLAY_DELETED) {
            const uint32_t *bounds = &offsets[slot->row - 1];
            struct build_place place = places[slot->row - 1];
            entry->place = (struct place){resolver->first_file + place.partition, place.position};
            if (!slot->packed_at)
                entry->row =
                    bytes_make(resolver->harvest.rows.data + bounds[0], bounds[1] - bounds[0]);
        }
        entry++;
    }
    return overlay->key_count == 0 ||
           index_add(resolver->keystore->index, entries, overlay->key_count, err) ||
           keystore_failed(resolver->keystore, err);
}

bool resolver_make_run(struct resolver *resolver, struct workbench *bench, bool is_last,
                       struct error *err)
{
    struct build_place *places =
        reuse(&resolver->harvest.places, resolver->rows->count, sizeof *places);
    const uint32_t *offsets = pack_rows(resolver);
    TRY(build_make_run(resolver->build, bench, is_last, places, err));
    TRY(add_to_index(resolver, offsets, places, err));
    overlay_clear(&resolver->overlay);
    return tombstones_flush(&resolver->result.tombstones, resolver->store, err);
}

bool resolver_refuse_size(size_t bytes_max, struct error *err)
{
    error_format(err, ERROR_LIMIT, "the rows take over %zu MiB", bytes_max >> 20);
    return error_hint(err, "Look up fewer keys at a time.");
}

bool resolver_look_up(struct resolver *resolver, const struct digest *keys, size_t count,
                      size_t bytes_max, struct buffer *rows, size_t *ends, struct error *err)
{
    make_room(resolver, CHANGES_AT_ONCE);
    overlay_reserve(&resolver->overlay, 0);
    for (size_t i = 0; i < count; i++) {
        if (i % CHANGES_AT_ONCE == 0) {
            size_t some = count - i < CHANGES_AT_ONCE ? count - i : CHANGES_AT_ONCE;
            memcpy(resolver->missed, keys + i, some * sizeof *keys);
            TRY(find_missed(resolver, some, true, err));
        }
        struct version version =
            resolver_version(resolver, keys[i], &resolver->hits[i % CHANGES_AT_ONCE]);
        if (version.state == VERSION_BUFFERED || version.state == VERSION_PLACED)
            TRY(resolver_read(resolver, &version, rows, err));
        ends[i] = rows->size;
        if (rows->size > bytes_max)
            return resolver_refuse_size(bytes_max, err);
    }
    return true;
}
