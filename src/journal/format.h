/* format.h: the bytes of a segment. Integers are little-endian.
 *
 * A segment is frames with no gaps between them, then zeros to the end of a block. A byte's
 * position is the segment's start plus its offset in the file.
 *
 * FRAME, version 1
 *   offset  size  field
 *        0     4  "TRNJ"
 *        4     4  CRC-32C of bytes 8 to 36, continued from the salt in the file's name
 *        8     4  version
 *       12     4  size N of the entries
 *       16     8  the frame's own position
 *       24     8  the position up to which the journal was synced when this frame was written
 *       32     4  CRC-32C of the entries' CRC fields, in order
 *       36     N  entries
 *
 * The salt keeps a record that looks like a frame from ever passing for one.
 *
 * ENTRY
 *        0     4  CRC-32C of the rest of the entry, continued from the low half of its position
 *        4     4  size N of the payload
 *        8     1  type
 *        9     1  the type's version
 *       10     2  zero
 *       12     4  the owner's epoch
 *       16     8  when it was appended, in ms since 1970
 *       24     8  topic id, or 0
 *       32    32  key: partition (4), last offset delta (4), base offset, time, total bytes
 *       64     N  payload
 *
 * An entry has its own checksum so that a reader need not load its whole frame. */
#pragma once

#include "journal/journal.h"

enum { FRAME_HEADER_BYTES = 36, FRAME_VERSION = 1, KEY_BYTES = 32 };
#define FRAME_MAGIC "TRNJ"

struct frame_header {
    uint32_t version;
    uint32_t entries_size;
    uint64_t position;
    uint64_t synced;
    uint32_t entries_crc;
};

static inline uint64_t block_floor(uint64_t offset)
{
    return offset - offset % IO_BLOCK_BYTES;
}

static inline uint64_t block_ceiling(uint64_t offset)
{
    return block_floor(offset + IO_BLOCK_BYTES - 1);
}

void frame_header_store(uint8_t *at, const struct frame_header *header, uint32_t salt);
/* False unless `at` holds an intact header written for this position. */
bool frame_header_load(const uint8_t *at, uint64_t position, uint32_t salt,
                       struct frame_header *out);
/* Sets the checksum of each of these whole entries, and continues `entries_crc` over them. */
uint32_t entries_seal(uint8_t *entries, size_t size, uint64_t position, uint32_t entries_crc);
bool entries_intact(struct bytes entries, uint64_t position, uint32_t entries_crc);

void key_store(uint8_t *at, const struct journal_key *key);
struct journal_key key_load(const uint8_t *at);

void entry_header_store(uint8_t *at, const struct journal_entry *entry);
/* Whether `bytes` starts with a whole entry that passes its checksum. */
bool entry_intact(struct bytes bytes, uint64_t position);
/* The entry must be intact. */
struct journal_entry entry_load(const uint8_t *at, uint64_t position);

/* Indexes and checkpoints are files of this shape: 4 bytes of magic, a version (4), the contents,
 * and a CRC-32C (4) of all before it. */
void envelope_begin(struct buffer *out, const char *magic, uint32_t version);
void envelope_finish(struct buffer *out);
/* ERROR_CORRUPT, or ERROR_UNSUPPORTED for another version. */
bool envelope_open(struct bytes file, const char *magic, uint32_t version, struct bytes *contents,
                   struct error *err);
