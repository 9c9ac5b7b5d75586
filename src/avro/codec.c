#include "avro/codec.h"

#define ZLIB_CONST
#include <assert.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

enum {
    STEP_BYTES = 64 << 10,
    RAW_DEFLATE = -MAX_WBITS, /* no zlib header or checksum */
    DEFLATE_MEMORY_LEVEL = 8,
    SNAPPY_CRC_BYTES = 4,
};

static bool expand_deflate(struct bytes block, struct buffer *out)
{
    z_stream stream = {.next_in = block.data, .avail_in = (uInt)block.size};
    int status = inflateInit2(&stream, RAW_DEFLATE);
    for (out->size = 0; status == Z_OK && out->size <= AVRO_BLOCK_BYTES_MAX;) {
        stream.next_out = buffer_reserve(out, STEP_BYTES);
        stream.avail_out = STEP_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        out->size += STEP_BYTES - stream.avail_out;
    }
    inflateEnd(&stream);
    assert(status != Z_MEM_ERROR); /* It must not pass for damage. */
    return status == Z_STREAM_END;
}

/* Raw Snappy, then the big-endian CRC-32 of what it expands to. */
static bool expand_snappy(struct bytes block, struct buffer *out)
{
    if (block.size < SNAPPY_CRC_BYTES)
        return false;
    const char *packed = (const char *)block.data;
    size_t packed_size = block.size - SNAPPY_CRC_BYTES;
    size_t size = 0;
    out->size = 0;
    if (snappy_uncompressed_length(packed, packed_size, &size) != SNAPPY_OK ||
        size > AVRO_BLOCK_BYTES_MAX)
        return false;
    char *expanded = (char *)buffer_extend(out, size);
    return snappy_uncompress(packed, packed_size, expanded, &size) == SNAPPY_OK &&
           crc32_z(0, out->data, size) == load_be32(block.data + packed_size);
}

static bool expand_zstd(struct bytes block, struct buffer *out)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer input = {block.data, block.size, 0};
    assert(context);
    bool ended = false;
    for (out->size = 0; !ended && out->size <= AVRO_BLOCK_BYTES_MAX;) {
        ZSTD_outBuffer output = {buffer_reserve(out, STEP_BYTES), STEP_BYTES, 0};
        size_t wanted = ZSTD_decompressStream(context, &output, &input);
        bool drained = input.pos == input.size;
        if (ZSTD_isError(wanted) || (wanted && drained && output.pos < output.size))
            break;
        out->size += output.pos;
        ended = drained && wanted == 0;
    }
    ZSTD_freeDCtx(context);
    return ended;
}

avro_expand *avro_codec_find(struct bytes name)
{
    static const struct {
        const char *name;
        avro_expand *expand;
    } codecs[] = {
        {"deflate", expand_deflate},
        {"snappy", expand_snappy},
        {"zstandard", expand_zstd},
    };
    for (size_t i = 0; i < ARRAY_COUNT(codecs); i++)
        if (bytes_equal(name, bytes_of(codecs[i].name)))
            return codecs[i].expand;
    return NULL;
}

void avro_deflate(struct bytes block, struct buffer *out)
{
    z_stream stream = {.next_in = block.data, .avail_in = (uInt)block.size};
    int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, RAW_DEFLATE, DEFLATE_MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);
    assert(status == Z_OK);
    out->size = 0;
    stream.avail_out = (uInt)deflateBound(&stream, block.size);
    stream.next_out = buffer_reserve(out, stream.avail_out);
    status = deflate(&stream, Z_FINISH);
    assert(status == Z_STREAM_END);
    out->size = stream.total_out;
    deflateEnd(&stream);
}
