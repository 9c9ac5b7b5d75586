#include "table/rivals.h"

#include <stdlib.h>

#include "base/log.h"
#include "formats/packed.h"
#include "table/key.h"
#include "table/rehearsal.h"

enum {
    EVENT_COST_BYTES = 256,
    KEY_COST_BYTES = 160,
    MERGE_BYTES = 16 << 20,
    SHARES_IN_BUDGET = 8,
};

/* A key has one for each subject: the highest offset that did this, or gave this field. */
struct note {
    int64_t subject;
    int64_t offset;
};

enum { NOTE_CHANGED = 0, NOTE_REPLACED = -1, NOTE_ERASED = -2 };

/* The key whose notes stand for all of a partition's. */
static const struct digest every_key;

struct rivals {
    struct stream_cursor *cursor; /* NULL once all are read */
    struct rehearsal rehearsal;
    struct keying keying;
    uint64_t bound_schema_count;
    struct key_hasher hasher;
    const struct column *sequence; /* or NULL */

    struct map recent; /* by key, a buffer of all its notes */
    size_t recent_bytes, recent_bytes_max;
    const struct keystore_place *place;
    char *folder;
    struct index *earlier; /* NULL until `recent` first fills */
    bool has_truncate;
    struct buffer found;
};

struct rivals *rivals_new(struct stream_cursor *cursor, const struct topic *topic,
                          const struct schema *schema, struct schema_finder finder,
                          const struct keystore_place *place)
{
    struct rivals *rivals = mem_zalloc(1, sizeof *rivals);
    struct error ignored; /* The settings have been checked. */
    rivals->cursor = cursor;
    rivals->place = place;
    rivals->recent_bytes_max = place->budget->limit_bytes / SHARES_IN_BUDGET;
    rivals->folder = keystore_rivals_folder(place->index_folder, topic->id);
    rehearsal_open(&rivals->rehearsal, topic, schema, finder);
    (void)keying_parse(&topic->settings, &rivals->keying, &ignored);
    return rivals;
}

static void free_notes(void *value)
{
    buffer_free(value);
    free(value);
}

void rivals_free(struct rivals *rivals)
{
    if (!rivals)
        return;
    struct error err;
    index_close(rivals->earlier);
    if (rivals->earlier && !io_remove_tree(store_io(rivals->place->store), rivals->folder, &err))
        log_error(&err, "cannot delete a scratch index");
    stream_cursor_close(rivals->cursor);
    keying_free(&rivals->keying);
    rehearsal_close(&rivals->rehearsal);
    key_hasher_free(&rivals->hasher);
    map_free(&rivals->recent, free_notes);
    buffer_free(&rivals->found);
    free(rivals->folder);
    free(rivals);
}

size_t rivals_allocated(const struct rivals *rivals)
{
    return rivals->recent_bytes + row_maker_schema_bytes(rivals->rehearsal.maker);
}

bool rivals_are_read(const struct rivals *rivals)
{
    return !rivals->cursor;
}

/* Offsets order a key's records only within one partition. */
static struct digest key_in(struct digest key, int32_t partition)
{
    key.high ^= (uint64_t)partition * UINT64_C(0x9e3779b97f4a7c15);
    return key;
}

static bool read_earlier(struct rivals *rivals, struct digest key, struct buffer *out,
                         struct error *err)
{
    struct index_hit hit = {0};
    TRY(!rivals->earlier || index_find(rivals->earlier, &key, 1, &hit, err));
    return !hit.found || index_read_row(rivals->earlier, &hit, out, err);
}

static bool spill(struct rivals *rivals, struct error *err)
{
    struct index_options options = {.io = store_io(rivals->place->store),
                                    .folder = rivals->folder,
                                    .budget = rivals->place->budget};
    TRY(rivals->earlier || index_create(&options, &rivals->earlier, err));
    size_t count = rivals->recent.count;
    struct index_entry *entries = mem_zalloc(count, sizeof *entries);
    for (size_t i = 0; i < count; i++) {
        memcpy(&entries[i].key, rivals->recent.entries[i].key.data, sizeof entries[i].key);
        entries[i].place.file = PLACE_DELETED + 1;
        entries[i].row = buffer_bytes(rivals->recent.entries[i].value);
    }
    bool ok =
        index_add(rivals->earlier, entries, count, err) &&
        (!index_wants_merging(rivals->earlier) || index_merge(rivals->earlier, MERGE_BYTES, err));
    free(entries);
    map_free(&rivals->recent, free_notes);
    rivals->recent_bytes = 0;
    return ok;
}

static struct note *find_note(struct bytes notes, int64_t subject)
{
    struct note *all = (struct note *)notes.data;
    for (size_t i = 0; i < notes.size / sizeof *all; i++)
        if (all[i].subject == subject)
            return &all[i];
    return NULL;
}

static void add_note(struct buffer *notes, struct note note)
{
    struct note *known = find_note(buffer_bytes(notes), note.subject);
    if (!known)
        buffer_append(notes, &note, sizeof note);
    else if (known->offset < note.offset)
        *known = note;
}

static void bind_columns(struct rivals *rivals)
{
    const struct rehearsal *rehearsal = &rivals->rehearsal;
    const struct schema *schema = rehearsal->rows.schema;
    int32_t ids[KEY_COLUMNS_MAX];
    size_t count = keying_key_ids(&rehearsal->topic->settings, schema, ids);
    key_hasher_free(&rivals->hasher);
    key_hasher_init(&rivals->hasher, rehearsal->topic, &rehearsal->rows, ids, count);
    const char *name = rivals->keying.sequence;
    const struct field *sequence = name ? field_find_child(&schema->root, bytes_of(name)) : NULL;
    rivals->sequence = sequence ? rows_column(&rehearsal->rows, sequence) : NULL;
    rivals->bound_schema_count = rehearsal->schema_count;
}

static bool erases(struct rivals *rivals, const struct change *change)
{
    if (change->op == CHANGE_UPSERT)
        return false;
    rivals->found.size = 0;
    if (rivals->sequence && change->op != CHANGE_TRUNCATE)
        packed_write_field(rivals->sequence, change->row, &rivals->found);
    return rivals->found.size == 0;
}

static void describe_change(struct rivals *rivals, const struct change *change, int64_t offset,
                            struct buffer *notes)
{
    const struct field *root = &rivals->rehearsal.rows.schema->root;
    add_note(notes, (struct note){NOTE_CHANGED, offset});
    if (erases(rivals, change))
        add_note(notes, (struct note){NOTE_ERASED, offset});
    else if (change->op != CHANGE_UPSERT || !change->given)
        add_note(notes, (struct note){NOTE_REPLACED, offset});
    else
        for (size_t i = 0; i < root->child_count; i++)
            if (change_gives(change, i))
                add_note(notes, (struct note){root->children[i]->id, offset});
}

static bool note_change(struct rivals *rivals, const struct change *change, int32_t partition,
                        int64_t offset, struct error *err)
{
    if (rivals->bound_schema_count != rivals->rehearsal.schema_count)
        bind_columns(rivals);
    bool is_truncate = change->op == CHANGE_TRUNCATE;
    rivals->has_truncate |= is_truncate;
    struct digest key =
        key_in(is_truncate ? every_key : key_digest(&rivals->hasher, change->row), partition);
    struct buffer *notes = map_get(&rivals->recent, MAP_KEY(key));
    size_t bytes_before = notes ? KEY_COST_BYTES + notes->capacity : 0;
    if (!notes) {
        notes = mem_zalloc(1, sizeof *notes);
        map_put(&rivals->recent, MAP_KEY(key), notes);
        TRY(read_earlier(rivals, key, notes, err));
    }
    describe_change(rivals, change, offset, notes);
    rivals->recent_bytes += KEY_COST_BYTES + notes->capacity - bytes_before;
    return rivals->recent_bytes < rivals->recent_bytes_max || spill(rivals, err);
}

static bool read_batch(struct rivals *rivals, const struct stream_event *event, size_t *work_bytes,
                       struct error *err)
{
    const struct changes *changes = &rivals->rehearsal.changes;
    struct record_cursor records;
    TRY(rehearsal_records(&rivals->rehearsal, event->data, &records, err));
    *work_bytes += (size_t)(records.end - records.next);
    for (struct record record; record_next(&records, &record);) {
        TRY(rehearsal_take(&rivals->rehearsal, event->partition, &record, err));
        for (size_t i = 0; i < changes->count; i++)
            if (changes->items[i].op != CHANGE_RECALL)
                TRY(note_change(rivals, &changes->items[i], event->partition, record.offset, err));
    }
    return true;
}

bool rivals_read_some(struct rivals *rivals, size_t *work_bytes, size_t work_bytes_max,
                      struct error *err)
{
    for (; *work_bytes < work_bytes_max; *work_bytes += EVENT_COST_BYTES) {
        struct stream_event event;
        TRY(stream_cursor_next(rivals->cursor, (struct position){0}, &event, err));
        if (event.type == STREAM_EVENT_RECORDS)
            TRY(read_batch(rivals, &event, work_bytes, err));
        if (event.type == STREAM_EVENT_END) {
            stream_cursor_close(rivals->cursor);
            rivals->cursor = NULL;
            return true;
        }
    }
    stream_cursor_pause(rivals->cursor);
    return true;
}

static bool find_notes(struct rivals *rivals, struct digest key, struct bytes *out,
                       struct error *err)
{
    const struct buffer *notes = map_get(&rivals->recent, MAP_KEY(key));
    rivals->found.size = 0;
    TRY(notes || read_earlier(rivals, key, &rivals->found, err));
    *out = buffer_bytes(notes ? notes : &rivals->found);
    return true;
}

bool overtaking_gives(const struct overtaking *overtaking, int32_t field_id)
{
    const struct note *note = find_note(overtaking->notes, field_id);
    return note && note->offset > overtaking->offset;
}

bool rivals_find(struct rivals *rivals, struct digest key, int32_t partition, int64_t offset,
                 struct overtaking *out, struct error *err)
{
    *out = (struct overtaking){.offset = offset};
    if (rivals->has_truncate)
        TRY(find_notes(rivals, key_in(every_key, partition), &out->notes, err));
    if (!overtaking_gives(out, NOTE_ERASED))
        TRY(find_notes(rivals, key_in(key, partition), &out->notes, err));
    out->is_overtaken = overtaking_gives(out, NOTE_CHANGED);
    out->is_replaced = overtaking_gives(out, NOTE_REPLACED);
    out->is_erased = overtaking_gives(out, NOTE_ERASED);
    return true;
}
