/* An entry is the owner as text, and then any number of pairs of texts: a name and a value. One
 * with no pairs removes all of the owner's notes. A checkpoint has a count (4) of such entries,
 * each as a text. */
#include "stream/notes.h"

#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

enum { NOTE_OVERHEAD_BYTES = 128 };

void notes_add(struct buffer *changes, struct bytes name, struct bytes value)
{
    text_encode(name, changes);
    text_encode(value, changes);
}

bool notes_are_valid(struct bytes changes)
{
    struct wire wire = wire_make(changes);
    while (wire.left > 0) {
        text_decode(&wire);
        text_decode(&wire);
    }
    return !wire.failed;
}

static size_t cost_of(struct bytes name, size_t value_size)
{
    return value_size ? NOTE_OVERHEAD_BYTES + name.size + value_size : 0;
}

static void put(struct stream *stream, struct map *notes, struct bytes name, struct bytes value)
{
    struct buffer *old = map_get(notes, name);
    stream->note_bytes += cost_of(name, value.size) - cost_of(name, old ? old->size : 0);
    if (value.size) {
        struct buffer *kept = mem_zalloc(1, sizeof *kept);
        buffer_append(kept, value.data, value.size);
        map_put(notes, name, kept);
    } else {
        map_remove(notes, name);
    }
    if (old)
        buffer_free(old);
    free(old);
}

static void forget(struct stream *stream, struct bytes owner)
{
    struct map *notes = map_remove(&stream->notes, owner);
    if (!notes)
        return;
    while (notes->count > 0)
        put(stream, notes, notes->entries[notes->count - 1].key, (struct bytes){0});
    map_free(notes, NULL);
    free(notes);
}

void notes_apply(struct stream *stream, const struct journal_entry *entry, struct wire *payload)
{
    (void)entry;
    struct bytes owner = text_decode(payload);
    if (payload->left == 0) {
        forget(stream, owner);
        return;
    }
    struct map *notes = map_get(&stream->notes, owner);
    if (!notes)
        map_put(&stream->notes, owner, notes = mem_zalloc(1, sizeof *notes));
    while (payload->left > 0) {
        struct bytes name = text_decode(payload);
        struct bytes value = text_decode(payload);
        if (!payload->failed)
            put(stream, notes, name, value);
    }
}

bool notes_check_room(struct stream *stream, struct bytes owner, struct bytes changes,
                      struct error *err)
{
    const struct map *notes = stream_notes(stream, owner);
    size_t bytes = stream->note_bytes;
    for (struct wire wire = wire_make(changes); wire.left > 0;) {
        struct bytes name = text_decode(&wire);
        const struct buffer *old = notes ? map_get(notes, name) : NULL;
        size_t cost = cost_of(name, text_decode(&wire).size);
        size_t old_cost = cost_of(name, old ? old->size : 0);
        bytes += cost > old_cost ? cost - old_cost : 0;
    }
    if (bytes == stream->note_bytes || bytes <= NOTES_BYTES_MAX)
        return true;
    error_format(err, ERROR_LIMIT, "the progress of all jobs would take more than %d MiB",
                 NOTES_BYTES_MAX >> 20);
    return error_hint(err, "Follow fewer tables, or drop a job.");
}

const struct map *stream_notes(struct stream *stream, struct bytes owner)
{
    return map_get(&stream->notes, owner);
}

void stream_forget_notes(struct stream *stream, struct bytes owner, struct stream_request *request)
{
    struct buffer payload = {0};
    text_encode(owner, &payload);
    write_entry(stream,
                (struct journal_entry){.type = ENTRY_NOTES, .payload = buffer_bytes(&payload)},
                request);
    buffer_free(&payload);
}

void notes_encode(const struct stream *stream, struct buffer *out)
{
    struct buffer entry = {0};
    store_le32(buffer_extend(out, 4), (uint32_t)stream->notes.count);
    for (size_t i = 0; i < stream->notes.count; i++) {
        const struct map *notes = stream->notes.entries[i].value;
        entry.size = 0;
        text_encode(stream->notes.entries[i].key, &entry);
        for (size_t at = 0; at < notes->count; at++)
            notes_add(&entry, notes->entries[at].key, buffer_bytes(notes->entries[at].value));
        text_encode(buffer_bytes(&entry), out);
    }
    buffer_free(&entry);
}

void notes_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct wire entry = wire_make(text_decode(wire));
        notes_apply(stream, NULL, &entry);
        if (entry.failed)
            wire_fail(wire);
    }
}

void notes_free(struct stream *stream)
{
    while (stream->notes.count > 0)
        forget(stream, stream->notes.entries[stream->notes.count - 1].key);
    map_free(&stream->notes, NULL);
}
