/* LEDGER STATE, version 1: what a snapshot's manifests do not say. Fixed-size integers are
 * little-endian, and the others are varints.
 *
 *   1 byte   version
 *   4 bytes  CRC-32C of all that follows
 *   8 bytes  the snapshot's id, or -1
 *            the next file number, and the count of data files
 *   For each data file, in the order of their numbers:
 *            its number, less the one before
 *   8 bytes  XXH3 of its name: its URI, without the table's location if it lies under that
 *            the count of its delete files
 *     For each of these:
 *   8 bytes  XXH3 of its name
 *            a size, and that many bytes: a portable Roaring bitmap of deleted positions, among
 *            them all that this delete file holds for this data file */
#include <assert.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/checksum.h"
#include "iceberg/bitmap.h"
#include "table/ledger_private.h"

enum { LEDGER_STATE_VERSION = 1, HEADER_BYTES = 5 };

static uint64_t hash_of(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

static void put_file(const struct tracked *file, struct buffer *out)
{
    store_le64(buffer_extend(out, 8), hash_of(file->name));
    buffer_varint(out, file->part_count);
    for (size_t i = 0; i < file->part_count; i++) {
        const struct part *part = file->parts[i];
        assert(part->positions);
        size_t size = roaring_bitmap_portable_size_in_bytes(part->positions);
        store_le64(buffer_extend(out, 8), hash_of(part->file->name));
        buffer_varint(out, size);
        roaring_bitmap_portable_serialize(part->positions, (char *)buffer_extend(out, size));
    }
}

void ledger_serialize(const struct ledger *ledger, struct buffer *out)
{
    *buffer_extend(out, HEADER_BYTES) = LEDGER_STATE_VERSION;
    size_t start = out->size;
    store_le64(buffer_extend(out, 8), (uint64_t)ledger->snapshot_id);
    buffer_varint(out, ledger->next_file);
    buffer_varint(out, ledger->slot_count);
    for (size_t i = 0; i < ledger->slot_count; i++) {
        buffer_varint(out, ledger->slots[i].number - (i > 0 ? ledger->slots[i - 1].number : 0));
        put_file(ledger->slots[i].file, out);
    }
    store_le32(out->data + start - 4,
               checksum_crc32c(0, bytes_make(out->data + start, out->size - start)));
}

/* Gives one of the file's parts its positions. */
static bool take_part(struct wire *wire, struct tracked *file)
{
    uint64_t hash = wire_le64(wire);
    struct wire stored = wire_make(wire_bytes(wire, wire_varint(wire)));
    for (size_t i = 0; i < file->part_count; i++) {
        struct part *unread = file->parts[i];
        if (unread->positions || hash_of(unread->file->name) != hash)
            continue;
        roaring_bitmap_t *positions = bitmap_take(&stored);
        TRY(positions);
        file->parts[i] = ledger_part_new(unread->file, positions);
        ledger_part_release(unread);
        return stored.left == 0 && roaring_bitmap_maximum(positions) < file->row_count;
    }
    return false;
}

static bool take_parts(struct wire *wire, struct tracked *file)
{
    for (uint64_t left = wire_varint(wire); left > 0; left--)
        TRY(take_part(wire, file));
    for (size_t i = file->part_count; i-- > 0;) {
        if (file->parts[i]->positions)
            continue;
        /* Only the state knows which of its partition's data files a pooled file is for. */
        TRY(file->parts[i]->file->kind == DELETES_POOLED);
        tracked_remove_part(file, i);
    }
    return true;
}

/* Gives the ledger's files their numbers and positions, and takes them out of `unseen`. */
static bool take_files(struct wire *wire, struct ledger *ledger, struct map *unseen)
{
    TRY((int64_t)wire_le64(wire) == ledger->snapshot_id);
    uint64_t next_file = wire_varint(wire);
    TRY(next_file > PLACE_DELETED && next_file <= UINT32_MAX);
    TRY(wire_varint(wire) == ledger->slot_count);
    ledger->next_file = (uint32_t)next_file;
    uint64_t number = 0;
    for (size_t i = 0; i < ledger->slot_count; i++) {
        uint64_t step = wire_varint(wire);
        uint64_t hash = wire_le64(wire);
        struct slot *slot = map_remove(unseen, MAP_KEY(hash));
        TRY(slot && step > 0 && step < next_file - number);
        number += step;
        slot->number = (uint32_t)number;
        TRY(take_parts(wire, slot->file));
    }
    return !wire->failed && wire->left == 0;
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t left = ((const struct slot *)a)->number;
    uint32_t right = ((const struct slot *)b)->number;
    return (left > right) - (left < right);
}

void ledger_sort_slots(struct ledger *ledger)
{
    if (ledger->slot_count > 0)
        qsort(ledger->slots, ledger->slot_count, sizeof *ledger->slots, compare_numbers);
}

static bool apply_state(struct wire *wire, struct ledger *ledger)
{
    struct map unseen = {0};
    for (size_t i = 0; i < ledger->slot_count; i++) {
        uint64_t hash = hash_of(ledger->slots[i].file->name);
        map_put(&unseen, MAP_KEY(hash), &ledger->slots[i]);
    }
    bool fits = take_files(wire, ledger, &unseen);
    map_free(&unseen, NULL);
    ledger_sort_slots(ledger);
    ledger_measure(ledger);
    return fits;
}

bool ledger_load(struct bytes state, const struct metadata *committed, struct store *store,
                 struct ledger **out, struct error *err)
{
    struct wire wire = wire_make(state);
    uint8_t version = wire_u8(&wire);
    uint32_t crc = wire_le32(&wire);
    if (wire.failed || version != LEDGER_STATE_VERSION ||
        crc != checksum_crc32c(0, bytes_make(wire.next, wire.left)))
        return error_set(err, ERROR_CORRUPT, "the ledger's state is damaged, or not of version %d",
                         LEDGER_STATE_VERSION);
    struct ledger *ledger = NULL;
    TRY(ledger_scan_manifests(committed, store, &ledger, err));
    if (!apply_state(&wire, ledger)) {
        ledger_free(ledger);
        return error_set(err, ERROR_CORRUPT,
                         "the ledger's state is not that of the table's current snapshot");
    }
    *out = ledger;
    return true;
}
