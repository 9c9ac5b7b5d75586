#include "parquet/codec.h"

#define ZLIB_CONST
#include <assert.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>

/* With room for the worst case, the libraries fail only when the heap has run out. That stops the
 * process, as it does everywhere else. */

static void compress_zstd(struct compressor *compressor, int level, struct bytes page)
{
    if (!compressor->zstd)
        compressor->zstd = ZSTD_createCCtx();
    assert(compressor->zstd);
    size_t room = ZSTD_compressBound(page.size);
    size_t size = ZSTD_compressCCtx(compressor->zstd, buffer_reserve(&compressor->output, room),
                                    room, page.data, page.size, level);
    assert(!ZSTD_isError(size));
    compressor->output.size = size;
}

static void compress_snappy(struct compressor *compressor, int level, struct bytes page)
{
    (void)level;
    size_t size = snappy_max_compressed_length(page.size);
    snappy_status status =
        snappy_compress((const char *)page.data, page.size,
                        (char *)buffer_reserve(&compressor->output, size), &size);
    assert(status == SNAPPY_OK);
    compressor->output.size = size;
}

static void free_gzip(struct compressor *compressor)
{
    if (compressor->gzip)
        deflateEnd(compressor->gzip);
    free(compressor->gzip);
    compressor->gzip = NULL;
}

static z_stream *start_gzip(struct compressor *compressor, int level)
{
    enum { GZIP_WRAPPER = 16, MEMORY_LEVEL = 8 };
    if (compressor->gzip && compressor->gzip_level == level) {
        deflateReset(compressor->gzip);
        return compressor->gzip;
    }
    free_gzip(compressor);
    compressor->gzip = mem_zalloc(1, sizeof *compressor->gzip);
    compressor->gzip_level = level;
    int status = deflateInit2(compressor->gzip, level, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
                              MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    assert(status == Z_OK);
    return compressor->gzip;
}

static void compress_gzip(struct compressor *compressor, int level, struct bytes page)
{
    z_stream *stream = start_gzip(compressor, MAX(Z_BEST_SPEED, MIN(level, Z_BEST_COMPRESSION)));
    stream->next_in = page.data;
    stream->avail_in = (uInt)page.size;
    stream->avail_out = (uInt)deflateBound(stream, page.size);
    stream->next_out = buffer_reserve(&compressor->output, stream->avail_out);
    int status = deflate(stream, Z_FINISH);
    assert(status == Z_STREAM_END);
    compressor->output.size = stream->total_out;
}

static void compress_lz4(struct compressor *compressor, int level, struct bytes page)
{
    (void)level;
    int room = LZ4_compressBound((int)page.size);
    int size = LZ4_compress_default((const char *)page.data,
                                    (char *)buffer_reserve(&compressor->output, (size_t)room),
                                    (int)page.size, room);
    assert(size > 0);
    compressor->output.size = (size_t)size;
}

static const struct codec {
    const char *name;
    const char *alias;
    int number;
    void (*compress)(struct compressor *compressor, int level, struct bytes page);
} codecs[] = {
    [PARQUET_ZSTD] = {"zstd", "zstandard", 6, compress_zstd},
    [PARQUET_SNAPPY] = {"snappy", "snappy", 1, compress_snappy},
    [PARQUET_GZIP] = {"gzip", "gzip", 2, compress_gzip},
    [PARQUET_LZ4_RAW] = {"lz4_raw", "lz4", 7, compress_lz4},
    [PARQUET_NONE] = {"uncompressed", "none", 0, NULL},
};

bool parquet_codec_parse(const char *name, enum parquet_codec *out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_COUNT(codecs); i++) {
        if (strcasecmp(name, codecs[i].name) == 0 || strcasecmp(name, codecs[i].alias) == 0) {
            *out = (enum parquet_codec)i;
            return true;
        }
    }
    error_format(err, ERROR_INVALID, "tarn does not write Parquet with the codec \"%.100s\"", name);
    return error_hint(err, "Use zstd, snappy, gzip, lz4_raw or uncompressed.");
}

int codec_number(enum parquet_codec codec)
{
    return codecs[codec].number;
}

struct bytes compressor_run(struct compressor *compressor, enum parquet_codec codec, int level,
                            struct bytes page)
{
    if (!codecs[codec].compress)
        return page;
    compressor->output.size = 0;
    codecs[codec].compress(compressor, level, page);
    return buffer_bytes(&compressor->output);
}

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->zstd);
    free_gzip(compressor);
    buffer_free(&compressor->output);
    *compressor = (struct compressor){0};
}
