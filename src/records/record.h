/* record.h: the records inside a batch. Inline, because table writers run it for every record.
 *
 * RECORD. Numbers are zigzag varints; a size of -1 means null.
 *
 *   size of the rest, one unused byte, timestamp delta, offset delta,
 *   key size, key, value size, value,
 *   header count, and for each: key size, key (never null), value size, value
 *
 * No input makes these functions read outside it. */
#pragma once

#include "base/bytes.h"

struct record_header {
    struct bytes key;   /* meant to be UTF-8, but not checked */
    struct bytes value; /* null has `data == NULL` */
};

/* The headers that record_header_next has yet to give. */
struct record_headers {
    const uint8_t *next;
    const uint8_t *end;
    int32_t count;
};

struct record {
    int64_t offset;
    int64_t timestamp_ms; /* -1 if the producer gave none */
    struct bytes key;     /* null has `data == NULL` */
    struct bytes value;   /* likewise */
    struct record_headers headers;
};

/* From batch_records. */
struct record_cursor {
    const uint8_t *next;
    const uint8_t *end;
    int64_t base_offset;
    int64_t base_timestamp_ms;
    uint64_t timestamp_delta_mask; /* 0 under log-append time, where deltas do not count */
};

static inline bool record_varint(const uint8_t **next, const uint8_t *end, int64_t *out)
{
    const uint8_t *at = *next;
    if (UNLIKELY(at == end))
        return false;
    uint64_t value = *at++;
    if (value >= 0x80) {
        value &= 0x7f;
        for (unsigned shift = 7;; shift += 7) {
            if (UNLIKELY(at == end || shift > 63))
                return false;
            uint64_t byte = *at++;
            value |= (byte & 0x7f) << shift;
            if (LIKELY(byte < 0x80))
                break;
        }
    }
    *next = at;
    *out = (int64_t)(value >> 1 ^ -(value & 1));
    return true;
}

static inline bool record_bytes(const uint8_t **next, const uint8_t *end, struct bytes *out)
{
    int64_t size;
    if (UNLIKELY(!record_varint(next, end, &size) || size > end - *next || size < -1))
        return false;
    *out = size < 0 ? bytes_make(NULL, 0) : bytes_make(*next, (size_t)size);
    *next += out->size;
    return true;
}

/* False at the end, and at a malformed record, which leaves `next` short of `end`. A batch that
 * passed batch_validate has none. */
static inline __attribute__((always_inline)) bool record_next(struct record_cursor *cursor,
                                                              struct record *out)
{
    const uint8_t *at = cursor->next;
    int64_t size;
    if (UNLIKELY(!record_varint(&at, cursor->end, &size) || size < 1 || size > cursor->end - at))
        return false;
    const uint8_t *end = at + size;
    at++;
    int64_t timestamp_delta;
    int64_t offset_delta;
    int64_t header_count;
    if (UNLIKELY(!record_varint(&at, end, &timestamp_delta) ||
                 !record_varint(&at, end, &offset_delta) || !record_bytes(&at, end, &out->key) ||
                 !record_bytes(&at, end, &out->value) || !record_varint(&at, end, &header_count) ||
                 header_count < 0 || header_count > end - at))
        return false;
    /* Unsigned, so that any delta wraps as it does in Java. */
    out->offset = (int64_t)((uint64_t)cursor->base_offset + (uint64_t)offset_delta);
    out->timestamp_ms = (int64_t)((uint64_t)cursor->base_timestamp_ms +
                                  ((uint64_t)timestamp_delta & cursor->timestamp_delta_mask));
    out->headers = (struct record_headers){at, end, (int32_t)header_count};
    cursor->next = end;
    return true;
}

/* False at the end, and at a malformed header, which leaves `count` above 0. */
static inline bool record_header_next(struct record_headers *headers, struct record_header *out)
{
    if (headers->count == 0 || !record_bytes(&headers->next, headers->end, &out->key) ||
        !out->key.data || !record_bytes(&headers->next, headers->end, &out->value))
        return false;
    headers->count--;
    return true;
}
