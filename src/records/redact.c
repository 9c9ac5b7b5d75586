#include "records/redact.h"

#include <inttypes.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "base/checksum.h"

enum {
    SIZE_AT = 8,
    CRC_AT = 17,
    ATTRIBUTES_AT = 21,
    COUNT_AT = 57,
    CODEC_MASK = 7,
    GZIP_WINDOW_BITS = 15 + 16,
    GZIP_MEMORY_LEVEL = 8,
    LZ4_LEVEL = 12,
    ZSTD_LEVEL_HIGH = 19,
};

/* Each replaces `out`, and leaves it empty if it fails. */

static void compress_gzip(struct bytes plain, struct buffer *out)
{
    z_stream stream = {.next_in = (uint8_t *)plain.data, .avail_in = (uInt)plain.size};
    if (deflateInit2(&stream, Z_BEST_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return;
    stream.avail_out = (uInt)deflateBound(&stream, plain.size);
    stream.next_out = buffer_reserve(out, stream.avail_out);
    if (deflate(&stream, Z_FINISH) == Z_STREAM_END)
        out->size = stream.total_out;
    deflateEnd(&stream);
}

static void compress_snappy(struct bytes plain, struct buffer *out)
{
    size_t size = snappy_max_compressed_length(plain.size);
    char *at = (char *)buffer_reserve(out, size);
    if (snappy_compress((const char *)plain.data, plain.size, at, &size) == SNAPPY_OK)
        out->size = size;
}

/* Java's client reads only independent blocks. */
static void compress_lz4(struct bytes plain, struct buffer *out)
{
    LZ4F_preferences_t how = {.frameInfo.blockMode = LZ4F_blockIndependent,
                              .compressionLevel = LZ4_LEVEL};
    size_t room = LZ4F_compressFrameBound(plain.size, &how);
    size_t size = LZ4F_compressFrame(buffer_reserve(out, room), room, plain.data, plain.size, &how);
    out->size = LZ4F_isError(size) ? 0 : size;
}

static void compress_zstd_at(int level, struct bytes plain, struct buffer *out)
{
    size_t room = ZSTD_compressBound(plain.size);
    size_t size = ZSTD_compress(buffer_reserve(out, room), room, plain.data, plain.size, level);
    out->size = ZSTD_isError(size) ? 0 : size;
}

static void compress_zstd(struct bytes plain, struct buffer *out)
{
    compress_zstd_at(ZSTD_CLEVEL_DEFAULT, plain, out);
}

static void compress_zstd_hard(struct bytes plain, struct buffer *out)
{
    compress_zstd_at(ZSTD_LEVEL_HIGH, plain, out);
}

static const struct attempt {
    void (*compress)(struct bytes plain, struct buffer *out);
    enum codec codec;
} attempts[] = {
    {compress_gzip, CODEC_GZIP}, {compress_zstd, CODEC_ZSTD},     {compress_zstd_hard, CODEC_ZSTD},
    {compress_lz4, CODEC_LZ4},   {compress_snappy, CODEC_SNAPPY},
};

/* Its consumers surely know the batch's own codec, so the others come second. */
static bool squeeze(struct bytes plain, size_t room, enum codec *codec, struct buffer *out)
{
    for (int is_other = 0; is_other <= 1; is_other++) {
        for (const struct attempt *at = attempts; at < attempts + ARRAY_COUNT(attempts); at++) {
            if ((at->codec != *codec) != is_other)
                continue;
            out->size = 0;
            at->compress(plain, out);
            if (out->size > 0 && out->size <= room) {
                *codec = at->codec;
                return true;
            }
        }
    }
    return false;
}

static bool store_records(uint8_t *data, size_t size, const struct batch *batch, struct bytes plain,
                          int32_t count, struct error *err)
{
    size_t room = size - BATCH_HEADER_BYTES;
    struct buffer packed = {0};
    enum codec codec = plain.size <= room ? CODEC_NONE : batch->codec;
    bool ok = codec == CODEC_NONE || squeeze(plain, room, &codec, &packed);
    if (ok) {
        struct bytes records = codec == CODEC_NONE ? plain : buffer_bytes(&packed);
        size_t end = BATCH_HEADER_BYTES + records.size;
        memset(data + BATCH_HEADER_BYTES, 0, room);
        if (records.size)
            memcpy(data + BATCH_HEADER_BYTES, records.data, records.size);
        data[ATTRIBUTES_AT + 1] = (uint8_t)((data[ATTRIBUTES_AT + 1] & ~CODEC_MASK) | codec);
        store_be32(data + SIZE_AT, (uint32_t)(end - BATCH_PREFIX_BYTES));
        store_be32(data + COUNT_AT, (uint32_t)count);
        store_be32(data + CRC_AT,
                   checksum_crc32c(0, bytes_make(data + ATTRIBUTES_AT, end - ATTRIBUTES_AT)));
    }
    buffer_free(&packed);
    return ok || error_set(err, ERROR_LIMIT,
                           "the batch at offset %" PRId64 " would grow without those records",
                           batch->base_offset);
}

bool batch_redact(uint8_t *data, size_t size, record_filter *drops, const void *context,
                  struct decoder *decoder, bool *has_changed, struct error *err)
{
    struct batch batch;
    struct record_cursor cursor;
    TRY(batch_parse(bytes_make(data, size), &batch, err));
    if (batch.flags & BATCH_CONTROL)
        return true;
    TRY(batch_records(&batch, decoder, &cursor, err));
    struct buffer kept = {0};
    int32_t count = 0;
    const uint8_t *start = cursor.next;
    for (struct record record; record_next(&cursor, &record); start = cursor.next) {
        if (drops(context, record.offset))
            continue;
        buffer_append(&kept, start, (size_t)(cursor.next - start));
        count++;
    }
    *has_changed |= count < batch.record_count;
    bool ok = count == batch.record_count ||
              store_records(data, size, &batch, buffer_bytes(&kept), count, err);
    buffer_free(&kept);
    return ok;
}
