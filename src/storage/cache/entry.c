/* CACHE ENTRY. A sparse file, named by the XXH3-128 of its object's name, in hexadecimal. Integers
 * are little-endian.
 *
 *   size      field
 *   4096 * B  the object's bytes, in B blocks at their own offsets
 *      4 * B  a mark for each block: 0 if it is absent, else the CRC-32C of the name, the object's
 *             size, the block's index and its bytes, with 1 in place of 0
 *          N  the object's name
 *          4  "tch1": the format and its version
 *          4  N
 *          8  the object's size
 *          8  when it was last used, in ms since 1970
 *          8  the id of its last reader
 *          4  how many readers it has had
 *          4  1 if this node wrote the object, else 0
 *
 * Nothing is synced or locked. A block is served only if it matches its mark, which no hole, torn
 * write or other object's block does; and processes that fill one block write the same bytes. The
 * last four fields only steer eviction. */
#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "storage/cache/internal.h"

#define MAGIC "tch1"

enum {
    BLOCK = CACHE_BLOCK_BYTES,
    MARK_BYTES = 4,
    IDENTITY_BYTES = 16,
    USAGE_BYTES = 24,
    TRAILER_BYTES = IDENTITY_BYTES + USAGE_BYTES,
    MARKS_AT_ONCE = 1024,
    SHORT_READ_BLOCKS = 4,
    RESTAMP_AFTER_MS = 1000,
};

struct cache_entry {
    struct cache *cache;
    struct io_file *file; /* or NULL */
    char *path;
    char *name; /* NULL in one that is only measured */
    uint32_t name_size;
    uint32_t name_crc;
    uint64_t size;
    struct cache_usage usage;
};

/* ---- The layout ---- */

static uint64_t blocks_in(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK;
}

static uint64_t mark_offset(const struct cache_entry *entry, uint64_t block)
{
    return blocks_in(entry->size) * BLOCK + block * MARK_BYTES;
}

static uint64_t name_offset(const struct cache_entry *entry)
{
    return mark_offset(entry, blocks_in(entry->size));
}

static uint64_t file_size(const struct cache_entry *entry)
{
    return name_offset(entry) + entry->name_size + TRAILER_BYTES;
}

/* What an entry with no blocks counts for. */
static uint64_t overhead_bytes(const struct cache_entry *entry)
{
    return blocks_in(file_size(entry) - mark_offset(entry, 0)) * BLOCK;
}

/* `data` starts with the block. */
static uint32_t mark_of(const struct cache_entry *entry, uint64_t block, const uint8_t *data)
{
    uint8_t place[16];
    store_le64(place, entry->size);
    store_le64(place + 8, block);
    uint64_t left = entry->size - block * BLOCK;
    uint32_t crc = checksum_crc32c(entry->name_crc, bytes_make(place, sizeof place));
    crc = checksum_crc32c(crc, bytes_make(data, left < BLOCK ? left : BLOCK));
    return crc ? crc : 1;
}

static void append_marks(const struct cache_entry *entry, uint64_t offset, struct bytes data,
                         struct buffer *out)
{
    for (size_t at = 0; at < data.size; at += BLOCK)
        store_le32(buffer_extend(out, MARK_BYTES),
                   mark_of(entry, (offset + at) / BLOCK, data.data + at));
}

static void encode_usage(const struct cache_usage *usage, uint8_t out[USAGE_BYTES])
{
    store_le64(out, (uint64_t)usage->used_ms);
    store_le64(out + 8, usage->reader);
    store_le32(out + 16, usage->reader_count);
    store_le32(out + 20, usage->was_written);
}

/* ---- The file ---- */

static bool read_at(const struct cache_entry *entry, uint64_t offset, void *out, size_t size)
{
    struct error ignored;
    return io_read_exact(entry->cache->io, entry->file, offset, out, size, &ignored);
}

static bool write_at(const struct cache_entry *entry, uint64_t offset, struct bytes data)
{
    struct error ignored;
    return entry->cache->io->write(entry->cache->io, entry->file, offset, data, &ignored);
}

static bool open_file(struct cache_entry *entry, const char *path, unsigned flags)
{
    struct error ignored;
    return entry->cache->io->open(entry->cache->io, path, flags, &entry->file, &ignored);
}

static void close_file(struct cache_entry *entry)
{
    if (entry->file)
        entry->cache->io->close(entry->cache->io, entry->file);
    entry->file = NULL;
}

static bool read_trailer(struct cache_entry *entry)
{
    struct error ignored;
    uint64_t size = 0;
    uint8_t trailer[TRAILER_BYTES];
    TRY(entry->cache->io->size(entry->cache->io, entry->file, &size, &ignored));
    TRY(size >= sizeof trailer && read_at(entry, size - sizeof trailer, trailer, sizeof trailer));
    const uint8_t *usage = trailer + IDENTITY_BYTES;
    entry->name_size = load_le32(trailer + 4);
    entry->size = load_le64(trailer + 8);
    entry->usage = (struct cache_usage){(int64_t)load_le64(usage), load_le64(usage + 8),
                                        load_le32(usage + 16), load_le32(usage + 20) == 1};
    return memcmp(trailer, MAGIC, strlen(MAGIC)) == 0 && entry->size < size &&
           file_size(entry) == size;
}

static bool write_trailer(struct cache_entry *entry)
{
    struct buffer end = {0};
    buffer_text(&end, entry->name);
    buffer_text(&end, MAGIC);
    store_le32(buffer_extend(&end, 4), entry->name_size);
    store_le64(buffer_extend(&end, 8), entry->size);
    entry->usage.used_ms = entry->cache->io->wall_ms(entry->cache->io);
    encode_usage(&entry->usage, buffer_extend(&end, USAGE_BYTES));
    bool ok = write_at(entry, name_offset(entry), buffer_bytes(&end));
    buffer_free(&end);
    entry->cache->shared->entry_count++;
    return ok;
}

static bool has_own_name(const struct cache_entry *entry)
{
    TRY(entry->name_size == strlen(entry->name));
    char *name = mem_alloc(entry->name_size + 1);
    bool ok = read_at(entry, name_offset(entry), name, entry->name_size) &&
              memcmp(name, entry->name, entry->name_size) == 0;
    free(name);
    return ok;
}

/* How many of these blocks have a mark. */
static uint64_t count_marked(const struct cache_entry *entry, uint64_t first, uint64_t end)
{
    uint32_t marks[MARKS_AT_ONCE];
    uint64_t marked = 0;
    for (; first < end; first += MARKS_AT_ONCE) {
        size_t count = end - first < MARKS_AT_ONCE ? end - first : MARKS_AT_ONCE;
        if (!read_at(entry, mark_offset(entry, first), marks, count * MARK_BYTES))
            break;
        for (size_t i = 0; i < count; i++)
            marked += marks[i] != 0;
    }
    return marked;
}

static struct cache_entry *entry_new(struct cache *cache, const char *name, uint64_t size)
{
    XXH128_hash_t hash = XXH3_128bits(name, strlen(name));
    struct cache_entry *entry = mem_alloc(sizeof *entry);
    *entry = (struct cache_entry){
        .cache = cache,
        .path = mem_printf("%s/%016" PRIx64 "%016" PRIx64, cache->shared->folder, hash.high64,
                           hash.low64),
        .name = mem_strdup(name),
        .name_size = (uint32_t)strlen(name),
        .name_crc = checksum_crc32c(0, bytes_of(name)),
        .size = size,
    };
    return entry;
}

void cache_entry_close(struct cache_entry *entry)
{
    if (!entry)
        return;
    close_file(entry);
    free(entry->path);
    free(entry->name);
    free(entry);
}

bool cache_entry_measure(struct cache *cache, const char *path, struct cache_usage *usage,
                         uint64_t *bytes)
{
    struct cache_entry entry = {.cache = cache};
    bool ok = open_file(&entry, path, IO_READ) && read_trailer(&entry);
    if (ok) {
        *usage = entry.usage;
        *bytes = overhead_bytes(&entry) + count_marked(&entry, 0, blocks_in(entry.size)) * BLOCK;
    }
    close_file(&entry);
    return ok;
}

static void remove_file(struct cache *cache, const char *path)
{
    struct cache_usage usage;
    struct error ignored;
    uint64_t bytes = 0;
    cache_entry_measure(cache, path, &usage, &bytes);
    if (!cache->io->remove(cache->io, path, &ignored))
        return;
    cache_release(cache, bytes);
    cache->shared->entry_count--;
}

void cache_forget(struct cache *cache, const char *name)
{
    struct cache_entry *entry = entry_new(cache, name, 0);
    remove_file(cache, entry->path);
    cache_entry_close(entry);
}

/* ---- Reading ---- */

static void note_use(struct cache_entry *entry, uint64_t reader)
{
    struct cache_usage *usage = &entry->usage;
    int64_t now_ms = entry->cache->io->wall_ms(entry->cache->io);
    bool counts = reader != usage->reader && usage->reader_count < CACHE_READERS_OFTEN;
    if (!counts && usage->used_ms <= now_ms && usage->used_ms > now_ms - RESTAMP_AFTER_MS)
        return;
    *usage = (struct cache_usage){now_ms, reader, usage->reader_count + counts, usage->was_written};
    uint8_t bytes[USAGE_BYTES];
    encode_usage(usage, bytes);
    write_at(entry, file_size(entry) - sizeof bytes, bytes_make(bytes, sizeof bytes));
}

struct cache_entry *cache_find(struct cache *cache, const char *name, uint64_t reader)
{
    struct cache_entry *entry = entry_new(cache, name, 0);
    if (!open_file(entry, entry->path, IO_WRITE) || !read_trailer(entry) || !has_own_name(entry)) {
        cache_entry_close(entry);
        return NULL;
    }
    if (reader != CACHE_READER_UNCOUNTED)
        note_use(entry, reader);
    return entry;
}

uint64_t cache_entry_size(const struct cache_entry *entry)
{
    return entry->size;
}

static bool holds(const struct cache_entry *entry, uint64_t offset, size_t size)
{
    return offset <= entry->size && size <= entry->size - offset;
}

bool cache_entry_has(struct cache_entry *entry, uint64_t offset, size_t size)
{
    uint64_t first = offset / BLOCK;
    uint64_t end = blocks_in(offset + size);
    return holds(entry, offset, size) && count_marked(entry, first, end) == end - first;
}

/* Reads at most MARKS_AT_ONCE whole blocks. The marks come first, since they are written last. */
static bool read_blocks(struct cache_entry *entry, uint64_t first, size_t count, uint8_t *out)
{
    uint32_t marks[MARKS_AT_ONCE];
    TRY(read_at(entry, mark_offset(entry, first), marks, count * MARK_BYTES));
    for (size_t i = 0; i < count; i++)
        TRY(marks[i] != 0);
    bool ok = read_at(entry, first * BLOCK, out, count * BLOCK);
    for (size_t i = 0; ok && i < count; i++)
        ok = load_le32(&marks[i]) == mark_of(entry, first + i, out + i * BLOCK);
    if (!ok) {
        entry->cache->shared->damaged_reads++;
        remove_file(entry->cache, entry->path);
    }
    return ok;
}

bool cache_entry_read(struct cache_entry *entry, uint64_t offset, void *out, size_t size)
{
    TRY(holds(entry, offset, size));
    uint8_t edge[SHORT_READ_BLOCKS * BLOCK];
    for (uint8_t *at = out; size > 0;) {
        size_t skip = offset % BLOCK;
        bool is_short = skip + size <= sizeof edge;
        size_t step = is_short ? size : BLOCK - skip;
        if (is_short || skip > 0) {
            TRY(read_blocks(entry, offset / BLOCK, blocks_in(skip + step), edge));
            memcpy(at, edge + skip, step);
        } else {
            step = (size / BLOCK < MARKS_AT_ONCE ? size / BLOCK : MARKS_AT_ONCE) * BLOCK;
            TRY(read_blocks(entry, offset / BLOCK, step / BLOCK, at));
        }
        at += step;
        offset += step;
        size -= step;
    }
    return true;
}

/* ---- Filling ---- */

/* Returns by how much the entry has grown. */
static uint64_t write_part(struct cache_entry *entry, const struct cache_part *part)
{
    uint64_t first = part->offset / BLOCK;
    uint64_t count = blocks_in(part->data.size);
    uint64_t absent = count - count_marked(entry, first, first + count);
    struct buffer marks = {0};
    append_marks(entry, part->offset, part->data, &marks);
    bool ok = write_at(entry, part->offset, part->data) &&
              write_at(entry, mark_offset(entry, first), buffer_bytes(&marks));
    buffer_free(&marks);
    if (!ok) /* Blocks with no mark would take disk that nothing counts. */
        remove_file(entry->cache, entry->path);
    return ok ? absent * BLOCK : 0;
}

/* Opens the object's entry, which another process may be making too. */
static bool open_for_filling(struct cache_entry *entry, uint64_t *grown_bytes)
{
    struct error ignored;
    uint64_t size = 0;
    TRY(open_file(entry, entry->path, IO_WRITE | IO_CREATE));
    TRY(entry->cache->io->size(entry->cache->io, entry->file, &size, &ignored));
    if (size == 0) {
        *grown_bytes = overhead_bytes(entry);
        return write_trailer(entry);
    }
    struct cache_entry found = *entry;
    return read_trailer(&found) && has_own_name(&found) && found.size == entry->size;
}

void cache_fill(struct cache *cache, const struct cache_part *part, uint64_t reader)
{
    struct cache_entry *entry = entry_new(cache, part->name, part->object_size);
    entry->usage =
        (struct cache_usage){.reader = reader, .reader_count = reader != CACHE_READER_UNCOUNTED};
    uint64_t reserved = overhead_bytes(entry) + blocks_in(part->data.size) * BLOCK;
    if (cache_reserve(cache, reserved, false)) {
        uint64_t grown = 0;
        bool is_open = open_for_filling(entry, &grown);
        if (!is_open) { /* What is in the way is damaged, or of another size. */
            close_file(entry);
            remove_file(cache, entry->path);
            is_open = open_for_filling(entry, &grown);
        }
        cache_release(cache, is_open ? reserved - grown - write_part(entry, part) : reserved);
    }
    cache_entry_close(entry);
}

static bool mark_whole(struct cache_entry *entry)
{
    enum { STEP_BYTES = 64 * BLOCK };
    uint8_t *data = mem_alloc(STEP_BYTES);
    struct buffer marks = {0};
    bool ok = true;
    for (uint64_t at = 0; ok && at < entry->size; at += STEP_BYTES) {
        size_t size = entry->size - at < STEP_BYTES ? entry->size - at : STEP_BYTES;
        if ((ok = read_at(entry, at, data, size)))
            append_marks(entry, at, bytes_make(data, size), &marks);
    }
    ok = ok && write_at(entry, mark_offset(entry, 0), buffer_bytes(&marks));
    buffer_free(&marks);
    free(data);
    return ok;
}

void cache_take(struct cache *cache, const char *name, const char *path, uint64_t size)
{
    struct cache_entry *entry = entry_new(cache, name, size);
    struct error ignored;
    entry->usage.was_written = true;
    remove_file(cache, entry->path);
    uint64_t reserved = overhead_bytes(entry) + blocks_in(size) * BLOCK;
    if (cache_reserve(cache, reserved, true) &&
        !(open_file(entry, path, IO_WRITE) && mark_whole(entry) && write_trailer(entry) &&
          cache->io->rename(cache->io, path, entry->path, &ignored)))
        cache_release(cache, reserved);
    cache_entry_close(entry);
}
