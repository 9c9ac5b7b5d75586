/* The ledger's records of data files and delete files. */
#include <assert.h>
#include <stdlib.h>

#include "table/ledger_private.h"

/* What Roaring and malloc take for a bitmap beside its stored size, roughly. */
enum { BITMAP_OVERHEAD_BYTES = 160 };

static bool has_scheme(const char *uri)
{
    return uri[strcspn(uri, ":/")] == ':';
}

bool ledger_takes_path(const char *path)
{
    return path[0] == '/' ? path[1] != '/' && !has_scheme(path + 1) : has_scheme(path);
}

/* A plain path, as Hadoop's tables have, loses its first slash: that marks the table's own. */
const char *ledger_name(const struct ledger *ledger, const char *uri)
{
    size_t size = ledger->location ? strlen(ledger->location) : 0;
    bool is_under = size > 0 && strncmp(uri, ledger->location, size) == 0 && uri[size] == '/';
    return is_under ? uri + size : uri + (uri[0] == '/');
}

const char *ledger_uri(const struct ledger *ledger, const char *name, struct arena *arena)
{
    const char *start = name[0] == '/' ? ledger->location : has_scheme(name) ? "" : "/";
    return arena_printf(arena, "%s%s", start, name);
}

size_t bitmap_allocated(const roaring_bitmap_t *bitmap)
{
    return bitmap ? BITMAP_OVERHEAD_BYTES + roaring_bitmap_portable_size_in_bytes(bitmap) : 0;
}

struct delete_file *delete_file_new(enum delete_kind kind, const char *name)
{
    size_t name_size = strlen(name) + 1;
    struct delete_file *file = mem_zalloc(1, sizeof *file + name_size);
    atomic_init(&file->references, 1);
    file->kind = kind;
    file->sequence_number = SEQUENCE_UNCOMMITTED;
    memcpy(file->name, name, name_size);
    return file;
}

struct delete_file *delete_file_retain(struct delete_file *file)
{
    atomic_fetch_add(&file->references, 1);
    return file;
}

void delete_file_release(struct delete_file *file)
{
    if (atomic_fetch_sub(&file->references, 1) == 1)
        free(file);
}

struct part *ledger_part_new(struct delete_file *file, roaring_bitmap_t *positions)
{
    struct part *part = mem_zalloc(1, sizeof *part);
    atomic_init(&part->references, 1);
    part->file = delete_file_retain(file);
    part->positions = positions;
    if (positions) {
        roaring_bitmap_run_optimize(positions);
        roaring_bitmap_shrink_to_fit(positions);
        part->count = (uint32_t)roaring_bitmap_get_cardinality(positions);
    }
    return part;
}

struct part *ledger_part_retain(struct part *part)
{
    atomic_fetch_add(&part->references, 1);
    return part;
}

void ledger_part_release(struct part *part)
{
    if (atomic_fetch_sub(&part->references, 1) > 1)
        return;
    delete_file_release(part->file);
    if (part->positions)
        roaring_bitmap_free(part->positions);
    free(part);
}

struct tracked *tracked_new(const char *name, const struct data_file *description)
{
    size_t name_size = strlen(name) + 1;
    struct bytes partition = description->partition;
    struct tracked *file = mem_zalloc(1, sizeof *file + name_size + partition.size);
    atomic_init(&file->references, 1);
    file->row_count = (uint32_t)description->record_count;
    file->spec_id = description->spec_id;
    file->sequence_number = SEQUENCE_UNCOMMITTED;
    file->first_row_id = description->first_row_id;
    memcpy(file->name, name, name_size);
    if (partition.size > 0)
        memcpy(file->name + name_size, partition.data, partition.size);
    file->partition = bytes_make(file->name + name_size, partition.size);
    return file;
}

struct tracked *tracked_copy(const struct tracked *file)
{
    struct data_file description = {.spec_id = file->spec_id,
                                    .partition = file->partition,
                                    .record_count = file->row_count,
                                    .first_row_id = file->first_row_id};
    struct tracked *copy = tracked_new(file->name, &description);
    copy->sequence_number = file->sequence_number;
    for (size_t i = 0; i < file->part_count; i++)
        tracked_add_part(copy, ledger_part_retain(file->parts[i]));
    return copy;
}

struct tracked *tracked_retain(struct tracked *file)
{
    atomic_fetch_add(&file->references, 1);
    return file;
}

void tracked_release(struct tracked *file)
{
    if (!file || atomic_fetch_sub(&file->references, 1) > 1)
        return;
    for (size_t i = 0; i < file->part_count; i++)
        ledger_part_release(file->parts[i]);
    free(file->parts);
    free(file);
}

void tracked_add_part(struct tracked *file, struct part *part)
{
    file->parts = mem_resize(file->parts, file->part_count + 1, sizeof(struct part *));
    file->parts[file->part_count++] = part;
}

void tracked_remove_part(struct tracked *file, size_t index)
{
    ledger_part_release(file->parts[index]);
    file->part_count--;
    for (size_t i = index; i < file->part_count; i++)
        file->parts[i] = file->parts[i + 1];
}

static void add_positions(const struct part *part, roaring_bitmap_t *into)
{
    assert(part->positions); /* Writing without them would bring rows back. */
    roaring_bitmap_or_inplace(into, part->positions);
}

void tracked_absorb_part(struct tracked *file, size_t index, roaring_bitmap_t *into)
{
    add_positions(file->parts[index], into);
    tracked_remove_part(file, index);
}

uint64_t tracked_count(const struct tracked *file, enum delete_kind kind)
{
    uint64_t count = 0;
    for (size_t i = 0; i < file->part_count; i++)
        if (file->parts[i]->file->kind == kind)
            count += file->parts[i]->count;
    return count;
}

roaring_bitmap_t *tracked_deleted(const struct tracked *file)
{
    roaring_bitmap_t *deleted = roaring_bitmap_create();
    for (size_t i = 0; i < file->part_count; i++)
        add_positions(file->parts[i], deleted);
    return deleted;
}

size_t tracked_allocated(const struct tracked *file)
{
    size_t bytes = sizeof *file + strlen(file->name) + file->partition.size;
    for (size_t i = 0; i < file->part_count; i++) {
        const struct part *part = file->parts[i];
        bytes += sizeof *part + bitmap_allocated(part->positions);
        if (part->file->kind == DELETES_OWN)
            bytes += sizeof *part->file + strlen(part->file->name);
    }
    return bytes;
}

struct removal part_removal(const struct ledger *ledger, const struct tracked *file,
                            const struct part *part, struct arena *arena)
{
    bool is_vector = part->file->kind == DELETES_PUFFIN;
    return (struct removal){.content = MANIFEST_DELETES,
                            .spec_id = file->spec_id,
                            .sequence_number = part->file->sequence_number,
                            .path = ledger_uri(ledger, part->file->name, arena),
                            .vector_of = is_vector ? ledger_uri(ledger, file->name, arena) : NULL};
}
