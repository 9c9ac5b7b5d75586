/* An entry is its two hashes, a byte for its side, and its key with a varint size before it. */
#include "jobs/cdc/verify/tally.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/wire.h"

enum { CHUNK_COUNT = 1024, BLOCK_BYTES = 16 << 10 };

struct block {
    uint64_t offset;
    size_t size;
};

struct chunk {
    uint64_t checksums[VERIFY_CHANGED + 1];
    struct buffer newest;
    struct block *blocks;
    size_t block_count;
};

struct verify_tally {
    struct io *io;
    const char *folder;
    struct io_file *file; /* NULL until a block is full */
    uint64_t file_bytes;
    struct chunk chunks[CHUNK_COUNT];
};

struct verify_tally *verify_tally_new(struct io *io, const char *scratch_folder)
{
    struct verify_tally *tally = mem_zalloc(1, sizeof *tally);
    tally->io = io;
    tally->folder = scratch_folder;
    return tally;
}

void verify_tally_free(struct verify_tally *tally)
{
    if (!tally)
        return;
    if (tally->file)
        tally->io->close(tally->io, tally->file);
    for (size_t i = 0; i < CHUNK_COUNT; i++) {
        buffer_free(&tally->chunks[i].newest);
        free(tally->chunks[i].blocks);
    }
    free(tally);
}

/* It has no name, so that it goes with the process. */
static bool make_file(struct verify_tally *tally, struct error *err)
{
    struct io *io = tally->io;
    uint64_t number;
    io->random(io, &number, sizeof number);
    char *path = mem_printf("%s/verify-%016llx", tally->folder, (unsigned long long)number);
    bool ok = io_make_folders(io, tally->folder, err) &&
              io->open(io, path, IO_WRITE | IO_CREATE | IO_EXCLUSIVE, &tally->file, err) &&
              io->remove(io, path, err);
    free(path);
    return ok;
}

bool verify_tally_add(struct verify_tally *tally, const struct verify_entry *entry,
                      struct error *err)
{
    struct chunk *chunk = &tally->chunks[entry->key_hash % CHUNK_COUNT];
    struct buffer *newest = &chunk->newest;
    chunk->checksums[entry->side] += entry->row_hash;
    store_le64(buffer_extend(newest, 8), entry->key_hash);
    store_le64(buffer_extend(newest, 8), entry->row_hash);
    buffer_byte(newest, entry->side);
    buffer_varint(newest, entry->key.size);
    buffer_append(newest, entry->key.data, entry->key.size);
    if (newest->size < BLOCK_BYTES)
        return true;
    TRY(tally->file || make_file(tally, err));
    TRY(tally->io->write(tally->io, tally->file, tally->file_bytes, buffer_bytes(newest), err));
    *ARRAY_PUSH(chunk->blocks, chunk->block_count) =
        (struct block){tally->file_bytes, newest->size};
    tally->file_bytes += newest->size;
    newest->size = 0;
    return true;
}

static bool agrees(const struct chunk *chunk)
{
    return chunk->checksums[VERIFY_SOURCE] == chunk->checksums[VERIFY_TABLE];
}

bool verify_tally_agrees(const struct verify_tally *tally)
{
    for (size_t i = 0; i < CHUNK_COUNT; i++)
        TRY(agrees(&tally->chunks[i]));
    return true;
}

static int order_entries(const void *first, const void *second)
{
    const struct verify_entry *a = first;
    const struct verify_entry *b = second;
    if (a->key_hash != b->key_hash)
        return a->key_hash < b->key_hash ? -1 : 1;
    return (a->row_hash > b->row_hash) - (a->row_hash < b->row_hash);
}

/* The entries of one key, in order. Rows that both sides have cancel out. */
static void judge(const struct verify_entry *entries, size_t count, verify_report *report,
                  void *context)
{
    size_t totals[VERIFY_CHANGED + 1] = {0};
    size_t matched = 0;
    for (size_t at = 0; at < count;) {
        size_t alike[VERIFY_CHANGED + 1] = {0};
        for (uint64_t hash = entries[at].row_hash; at < count && entries[at].row_hash == hash;
             at++) {
            alike[entries[at].side]++;
            totals[entries[at].side]++;
        }
        matched += MIN(alike[VERIFY_SOURCE], alike[VERIFY_TABLE]);
    }
    size_t there = totals[VERIFY_SOURCE];
    size_t here = totals[VERIFY_TABLE];
    if (there == matched && here == matched)
        return;
    enum verify_verdict verdict = totals[VERIFY_CHANGED] ? VERIFY_CHANGING
                                  : here > there         ? VERIFY_EXTRA
                                  : here == 0            ? VERIFY_MISSING
                                  : here == there        ? VERIFY_DIFFERENT
                                                         : VERIFY_SHARED;
    report(context, verdict, entries[0].key);
}

static void judge_all(struct bytes stored, verify_report *report, void *context)
{
    struct verify_entry *entries = NULL;
    size_t count = 0;
    for (struct wire wire = wire_make(stored); wire.left > 0;) {
        struct verify_entry *entry = ARRAY_PUSH(entries, count);
        entry->key_hash = wire_le64(&wire);
        entry->row_hash = wire_le64(&wire);
        entry->side = wire_u8(&wire) % (VERIFY_CHANGED + 1);
        entry->key = wire_bytes(&wire, wire_varint(&wire));
    }
    if (count > 0)
        qsort(entries, count, sizeof *entries, order_entries);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].key_hash == entries[first].key_hash)
            end++;
        judge(entries + first, end - first, report, context);
    }
    free(entries);
}

bool verify_tally_compare(struct verify_tally *tally, verify_report *report, void *context,
                          struct error *err)
{
    for (struct chunk *chunk = tally->chunks; chunk < tally->chunks + CHUNK_COUNT; chunk++) {
        if (agrees(chunk))
            continue;
        for (const struct block *at = chunk->blocks; at < chunk->blocks + chunk->block_count; at++)
            TRY(io_read_exact(tally->io, tally->file, at->offset,
                              buffer_extend(&chunk->newest, at->size), at->size, err));
        judge_all(buffer_bytes(&chunk->newest), report, context);
        buffer_free(&chunk->newest);
    }
    return true;
}
