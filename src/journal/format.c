#include "journal/format.h"

#include "base/checksum.h"

enum { MAGIC_BYTES = 4, CRC_BYTES = 4, ENVELOPE_HEADER_BYTES = 8 };

static uint32_t frame_header_crc(const uint8_t *at, uint32_t salt)
{
    return checksum_crc32c(salt, bytes_make(at + 8, FRAME_HEADER_BYTES - 8));
}

void frame_header_store(uint8_t *at, const struct frame_header *header, uint32_t salt)
{
    store_le32(at, load_le32(FRAME_MAGIC));
    store_le32(at + 8, header->version);
    store_le32(at + 12, header->entries_size);
    store_le64(at + 16, header->position);
    store_le64(at + 24, header->synced);
    store_le32(at + 32, header->entries_crc);
    store_le32(at + 4, frame_header_crc(at, salt));
}

bool frame_header_load(const uint8_t *at, uint64_t position, uint32_t salt,
                       struct frame_header *out)
{
    *out = (struct frame_header){load_le32(at + 8), load_le32(at + 12), load_le64(at + 16),
                                 load_le64(at + 24), load_le32(at + 32)};
    return memcmp(at, FRAME_MAGIC, MAGIC_BYTES) == 0 && out->position == position &&
           load_le32(at + 4) == frame_header_crc(at, salt);
}

static size_t entry_size(const uint8_t *at)
{
    return JOURNAL_ENTRY_HEADER_BYTES + (size_t)load_le32(at + 4);
}

static uint32_t entry_crc(const uint8_t *at, uint64_t position)
{
    return checksum_crc32c((uint32_t)position,
                           bytes_make(at + CRC_BYTES, entry_size(at) - CRC_BYTES));
}

uint32_t entries_seal(uint8_t *entries, size_t size, uint64_t position, uint32_t entries_crc)
{
    for (size_t at = 0; at < size; at += entry_size(entries + at)) {
        store_le32(entries + at, entry_crc(entries + at, position + at));
        entries_crc = checksum_crc32c(entries_crc, bytes_make(entries + at, CRC_BYTES));
    }
    return entries_crc;
}

bool entry_intact(struct bytes bytes, uint64_t position)
{
    return bytes.size >= JOURNAL_ENTRY_HEADER_BYTES && entry_size(bytes.data) <= bytes.size &&
           load_le32(bytes.data) == entry_crc(bytes.data, position);
}

bool entries_intact(struct bytes entries, uint64_t position, uint32_t entries_crc)
{
    uint32_t crc = 0;
    for (size_t at = 0; at < entries.size; at += entry_size(entries.data + at)) {
        if (!entry_intact(bytes_make(entries.data + at, entries.size - at), position + at))
            return false;
        crc = checksum_crc32c(crc, bytes_make(entries.data + at, CRC_BYTES));
    }
    return crc == entries_crc;
}

void key_store(uint8_t *at, const struct journal_key *key)
{
    store_le32(at, (uint32_t)key->partition);
    store_le32(at + 4, key->last_offset_delta);
    store_le64(at + 8, (uint64_t)key->base_offset);
    store_le64(at + 16, (uint64_t)key->time_ms);
    store_le64(at + 24, key->total_bytes);
}

struct journal_key key_load(const uint8_t *at)
{
    return (struct journal_key){(int32_t)load_le32(at), load_le32(at + 4),
                                (int64_t)load_le64(at + 8), (int64_t)load_le64(at + 16),
                                load_le64(at + 24)};
}

void entry_header_store(uint8_t *at, const struct journal_entry *entry)
{
    store_le32(at + 4, (uint32_t)entry->payload.size);
    at[8] = entry->type;
    at[9] = entry->version;
    store_le16(at + 10, 0);
    store_le32(at + 12, entry->epoch);
    store_le64(at + 16, (uint64_t)entry->append_ms);
    store_le64(at + 24, entry->topic_id);
    key_store(at + 32, &entry->key);
}

struct journal_entry entry_load(const uint8_t *at, uint64_t position)
{
    return (struct journal_entry){
        .type = at[8],
        .version = at[9],
        .epoch = load_le32(at + 12),
        .append_ms = (int64_t)load_le64(at + 16),
        .topic_id = load_le64(at + 24),
        .key = key_load(at + 32),
        .payload = bytes_make(at + JOURNAL_ENTRY_HEADER_BYTES, load_le32(at + 4)),
        .end = {position + entry_size(at)},
    };
}

void envelope_begin(struct buffer *out, const char *magic, uint32_t version)
{
    buffer_append(out, magic, MAGIC_BYTES);
    store_le32(buffer_extend(out, 4), version);
}

void envelope_finish(struct buffer *out)
{
    uint32_t crc = checksum_crc32c(0, buffer_bytes(out));
    store_le32(buffer_extend(out, CRC_BYTES), crc);
}

bool envelope_open(struct bytes file, const char *magic, uint32_t version, struct bytes *contents,
                   struct error *err)
{
    if (file.size < ENVELOPE_HEADER_BYTES + CRC_BYTES || memcmp(file.data, magic, MAGIC_BYTES) != 0)
        return error_set(err, ERROR_CORRUPT, "the header at offset 0 is damaged");
    size_t end = file.size - CRC_BYTES;
    if (load_le32(file.data + end) != checksum_crc32c(0, bytes_make(file.data, end)))
        return error_set(err, ERROR_CORRUPT, "the checksum at offset %zu does not match", end);
    uint32_t found = load_le32(file.data + MAGIC_BYTES);
    if (found != version)
        return error_set(err, ERROR_UNSUPPORTED, "it has version %u, and this tarn reads %u", found,
                         version);
    *contents = bytes_make(file.data + ENVELOPE_HEADER_BYTES, end - ENVELOPE_HEADER_BYTES);
    return true;
}
