#include "parquet/codec.h"

#define ZLIB_CONST
#define ZSTD_STATIC_LINKING_ONLY /* for the name of ZSTD_c_literalCompressionMode */
#include <assert.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <sys/param.h>
#include <zlib.h>
#include <zstd.h>

enum {
    /* Below this, zstd takes longer to set itself up than a page is worth. */
    ZSTD_PAGE_BYTES_MIN = 96,
    TRIAL_PAGE_BYTES_MIN = 32 << 10,
    PAGES_PER_TRIAL = 32,
    /* The search for repeats pays if a page is larger by this fraction without it. */
    REPEATS_GAIN_DIVISOR = 8,
};

/* How zstd's level 1 looks for repeats. Zeros leave it as it is. Bytes that it passes over are
 * still Huffman coded. */
struct search {
    int stride_bytes;
    int table_bits;
};

static const struct search search_usual = {0, 0};
/* Packed bits repeat only where whole stretches of rows do, which a long stride still finds. */
static const struct search search_sparse = {31, 12};
static const struct search search_none = {ZSTD_TARGETLENGTH_MAX, ZSTD_HASHLOG_MIN};

/* With room for the worst case, the libraries fail only when the heap has run out. That stops the
 * process, as it does everywhere else. */

static size_t run_zstd(struct compressor *compressor, struct search search, struct bytes page)
{
    if (!compressor->zstd)
        compressor->zstd = ZSTD_createCCtx();
    ZSTD_CCtx *zstd = compressor->zstd;
    assert(zstd);
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_and_parameters);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, compressor->level);
    /* The last parameter is experimental, so another series of releases may number it anew. */
    if (search.stride_bytes && ZSTD_versionNumber() / 100 == ZSTD_VERSION_NUMBER / 100) {
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_targetLength, search.stride_bytes);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, search.table_bits);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    }
    size_t room = ZSTD_compressBound(page.size);
    compressor->output.size = 0;
    uint8_t *out = buffer_reserve(&compressor->output, room);
    size_t size = ZSTD_compress2(zstd, out, room, page.data, page.size);
    assert(!ZSTD_isError(size));
    compressor->output.size = size;
    return size;
}

/* A frame of one raw block (RFC 8878, section 3.1.1), for fewer than 256 bytes. */
static void store_zstd(struct bytes page, struct buffer *out)
{
    enum { SINGLE_SEGMENT = 0x20, LAST_RAW_BLOCK = 1 };
    store_le32(buffer_extend(out, 4), ZSTD_MAGICNUMBER);
    buffer_byte(out, SINGLE_SEGMENT);
    buffer_byte(out, (uint8_t)page.size);
    store_le16(buffer_extend(out, 2), (uint16_t)(page.size << 3 | LAST_RAW_BLOCK));
    buffer_byte(out, 0);
    buffer_append(out, page.data, page.size);
}

/* In random ids and measurements zstd finds short chance repeats, which triple its time and save
 * little. So now and then a page is compressed both ways, to choose for the pages after it. */
static void compress_zstd_values(struct compressor *compressor, struct bytes page)
{
    if (compressor->pages_until_trial > 0) {
        compressor->pages_until_trial--;
        run_zstd(compressor, compressor->repeats_pay ? search_usual : search_none, page);
    } else if (page.size < TRIAL_PAGE_BYTES_MIN) {
        run_zstd(compressor, search_usual, page);
    } else {
        size_t without = run_zstd(compressor, search_none, page);
        size_t with = run_zstd(compressor, search_usual, page);
        compressor->repeats_pay = without > with + with / REPEATS_GAIN_DIVISOR;
        compressor->pages_until_trial = PAGES_PER_TRIAL - 1;
    }
}

/* Level 1 asks for speed. Every other level is zstd's own. */
static void compress_zstd(struct compressor *compressor, enum page_content content,
                          struct bytes page)
{
    if (page.size < ZSTD_PAGE_BYTES_MIN)
        store_zstd(page, &compressor->output);
    else if (compressor->level != 1 || content == CONTENT_DICTIONARY)
        run_zstd(compressor, search_usual, page);
    else if (content == CONTENT_INDEXES)
        run_zstd(compressor, search_sparse, page);
    else
        compress_zstd_values(compressor, page);
}

static void compress_snappy(struct compressor *compressor, enum page_content content,
                            struct bytes page)
{
    (void)content;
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

static void compress_gzip(struct compressor *compressor, enum page_content content,
                          struct bytes page)
{
    (void)content;
    int level = MAX(Z_BEST_SPEED, MIN(compressor->level, Z_BEST_COMPRESSION));
    z_stream *stream = start_gzip(compressor, level);
    stream->next_in = page.data;
    stream->avail_in = (uInt)page.size;
    stream->avail_out = (uInt)deflateBound(stream, page.size);
    stream->next_out = buffer_reserve(&compressor->output, stream->avail_out);
    int status = deflate(stream, Z_FINISH);
    assert(status == Z_STREAM_END);
    compressor->output.size = stream->total_out;
}

static void compress_lz4(struct compressor *compressor, enum page_content content,
                         struct bytes page)
{
    (void)content;
    int room = LZ4_compressBound((int)page.size);
    int size = LZ4_compress_default((const char *)page.data,
                                    (char *)buffer_reserve(&compressor->output, (size_t)room),
                                    (int)page.size, room);
    assert(size > 0);
    compressor->output.size = (size_t)size;
}

static const struct codec {
    int number;
    void (*compress)(struct compressor *compressor, enum page_content content, struct bytes page);
} codecs[] = {
    [PARQUET_ZSTD] = {6, compress_zstd}, [PARQUET_SNAPPY] = {1, compress_snappy},
    [PARQUET_GZIP] = {2, compress_gzip}, [PARQUET_LZ4_RAW] = {7, compress_lz4},
    [PARQUET_NONE] = {0, NULL},
};

int codec_number(enum parquet_codec codec)
{
    return codecs[codec].number;
}

void compressor_start(struct compressor *compressor, enum parquet_codec codec, int level)
{
    compressor->codec = codec;
    compressor->level = level;
    compressor->pages_until_trial = 0;
}

struct bytes compressor_run(struct compressor *compressor, enum page_content content,
                            struct bytes page)
{
    if (!codecs[compressor->codec].compress)
        return page;
    compressor->output.size = 0;
    codecs[compressor->codec].compress(compressor, content, page);
    return buffer_bytes(&compressor->output);
}

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->zstd);
    free_gzip(compressor);
    buffer_free(&compressor->output);
    *compressor = (struct compressor){0};
}
