#include "stream/outcome.h"

#include <stdlib.h>

#include "base/memory.h"

void outcome_encode(const struct outcome *outcome, struct buffer *out)
{
    store_le64(buffer_extend(out, 8), (uint64_t)outcome->producer_id);
    buffer_byte(out, outcome->is_commit);
    store_le64(buffer_extend(out, 8), outcome->open_since.opaque);
    store_le32(buffer_extend(out, 4), (uint32_t)outcome->span_count);
    for (size_t i = 0; i < outcome->span_count; i++) {
        store_le64(buffer_extend(out, 8), outcome->spans[i].start.opaque);
        store_le64(buffer_extend(out, 8), outcome->spans[i].end.opaque);
    }
    store_le32(buffer_extend(out, 4), (uint32_t)outcome->contest_count);
    for (size_t i = 0; i < outcome->contest_count; i++) {
        store_le32(buffer_extend(out, 4), (uint32_t)outcome->contests[i].partition);
        store_le64(buffer_extend(out, 8), (uint64_t)outcome->contests[i].offset);
    }
}

void outcome_decode(struct wire *wire, struct outcome *out)
{
    *out = (struct outcome){.producer_id = (int64_t)wire_le64(wire)};
    out->is_commit = wire_u8(wire);
    out->open_since.opaque = wire_le64(wire);
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct span *span = ARRAY_PUSH(out->spans, out->span_count);
        span->start.opaque = wire_le64(wire);
        span->end.opaque = wire_le64(wire);
    }
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct contest *contest = ARRAY_PUSH(out->contests, out->contest_count);
        contest->partition = (int32_t)wire_le32(wire);
        contest->offset = (int64_t)wire_le64(wire);
    }
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->spans);
    free(outcome->contests);
    *outcome = (struct outcome){0};
}
