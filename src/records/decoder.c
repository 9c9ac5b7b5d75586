#include "records/decoder.h"

#include <assert.h>
#include <isa-l/igzip_lib.h>
#include <lz4frame.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/memory.h"
#include "base/wire.h"

enum {
    STEP_BYTES = 64 << 10,
    KEPT_BYTES_MAX = 4 << 20, /* clients' default batches, of 1 MB at most, stay well below */
    XERIAL_HEADER_BYTES = 16,
};

enum outcome { OUTCOME_DONE, OUTCOME_DAMAGED, OUTCOME_TOO_LARGE };

/* The room after the output so far. It reaches at most one byte past the limit, so that an output
 * that fills the limit can be told from one that exceeds it. */
static size_t make_room(struct buffer *plain, size_t wanted, size_t size_max)
{
    size_t allowed = size_max + 1 - plain->size;
    buffer_reserve(plain, wanted < allowed ? wanted : allowed);
    size_t room = plain->capacity - plain->size;
    return room < allowed ? room : allowed;
}

static enum outcome run_gzip(struct decoder *decoder, struct bytes input, size_t size_max)
{
    if (!decoder->gzip)
        decoder->gzip = mem_alloc(sizeof *decoder->gzip);
    struct inflate_state *state = decoder->gzip;
    struct buffer *plain = &decoder->plain;
    isal_inflate_init(state);
    state->crc_flag = ISAL_GZIP;
    state->next_in = (uint8_t *)input.data;
    state->avail_in = (uint32_t)input.size;
    for (;;) {
        size_t room = make_room(plain, STEP_BYTES, size_max);
        state->next_out = plain->data + plain->size;
        state->avail_out = (uint32_t)room;
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            return OUTCOME_DAMAGED;
        plain->size += room - state->avail_out;
        if (plain->size > size_max)
            return OUTCOME_TOO_LARGE;
        if (state->block_state == ISAL_BLOCK_FINISH)
            return state->avail_in == 0 ? OUTCOME_DONE : OUTCOME_DAMAGED;
        if (state->avail_out > 0)
            return OUTCOME_DAMAGED;
    }
}

static enum outcome append_snappy_block(struct buffer *plain, struct bytes block, size_t size_max)
{
    const char *input = (const char *)block.data;
    size_t size = 0;
    if (!input || snappy_uncompressed_length(input, block.size, &size) != SNAPPY_OK)
        return OUTCOME_DAMAGED;
    if (size > size_max - plain->size)
        return OUTCOME_TOO_LARGE;
    char *output = (char *)buffer_reserve(plain, size);
    if (snappy_uncompress(input, block.size, output, &size) != SNAPPY_OK)
        return OUTCOME_DAMAGED;
    plain->size += size;
    return OUTCOME_DONE;
}

/* One raw block, or Java's framing: a header, then blocks that each follow their size. */
static enum outcome run_snappy(struct decoder *decoder, struct bytes input, size_t size_max)
{
    static const char magic[] = "\x82SNAPPY";
    if (input.size < XERIAL_HEADER_BYTES || memcmp(input.data, magic, sizeof magic) != 0)
        return append_snappy_block(&decoder->plain, input, size_max);
    struct wire wire = wire_make(input);
    wire_take(&wire, XERIAL_HEADER_BYTES);
    enum outcome outcome = OUTCOME_DONE;
    while (outcome == OUTCOME_DONE && wire.left > 0) {
        uint32_t size = wire_be32(&wire);
        outcome = append_snappy_block(&decoder->plain, wire_bytes(&wire, size), size_max);
    }
    return outcome;
}

static enum outcome run_lz4(struct decoder *decoder, struct bytes input, size_t size_max)
{
    if (!decoder->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&decoder->lz4, LZ4F_VERSION)))
        abort();
    struct buffer *plain = &decoder->plain;
    for (;;) {
        size_t made = make_room(plain, STEP_BYTES, size_max);
        size_t used = input.size;
        size_t wanted = LZ4F_decompress(decoder->lz4, plain->data + plain->size, &made, input.data,
                                        &used, NULL);
        if (LZ4F_isError(wanted) || (made == 0 && used == 0))
            return OUTCOME_DAMAGED;
        plain->size += made;
        input = bytes_make(input.data + used, input.size - used);
        if (plain->size > size_max)
            return OUTCOME_TOO_LARGE;
        if (wanted == 0)
            return input.size == 0 ? OUTCOME_DONE : OUTCOME_DAMAGED;
    }
}

/* In one call, started again with more room when that runs out: streaming would keep a window of
 * whatever size the frame asks for, and copy every byte through it. */
static enum outcome run_zstd(struct decoder *decoder, struct bytes input, size_t size_max)
{
    if (!decoder->zstd && !(decoder->zstd = ZSTD_createDCtx()))
        abort();
    struct buffer *plain = &decoder->plain;
    for (size_t room = input.size * 4 + STEP_BYTES;; room *= 2) {
        room = make_room(plain, room, size_max);
        size_t size = ZSTD_decompressDCtx(decoder->zstd, plain->data, room, input.data, input.size);
        if (!ZSTD_isError(size)) {
            plain->size = size;
            return size > size_max ? OUTCOME_TOO_LARGE : OUTCOME_DONE;
        }
        if (ZSTD_getErrorCode(size) != ZSTD_error_dstSize_tooSmall)
            return OUTCOME_DAMAGED;
        if (room > size_max)
            return OUTCOME_TOO_LARGE;
    }
}

static const struct {
    const char *name;
    enum outcome (*run)(struct decoder *decoder, struct bytes input, size_t size_max);
} codecs[CODEC_COUNT] = {
    [CODEC_GZIP] = {"gzip", run_gzip},
    [CODEC_SNAPPY] = {"snappy", run_snappy},
    [CODEC_LZ4] = {"lz4", run_lz4},
    [CODEC_ZSTD] = {"zstd", run_zstd},
};

bool decoder_run(struct decoder *decoder, enum codec codec, struct bytes input, size_t size_max,
                 struct error *err)
{
    assert(codec > CODEC_NONE && codec < CODEC_COUNT && size_max < INT32_MAX);
    /* A large buffer stays while batches keep filling it, since fresh pages are dear. */
    if (decoder->plain.size < decoder->plain.capacity / 4)
        decoder_trim(decoder);
    decoder->plain.size = 0;
    buffer_reserve(&decoder->plain, 0); /* An empty result is not null. */
    enum outcome outcome = codecs[codec].run(decoder, input, size_max);
    if (outcome == OUTCOME_DONE)
        return true;
    /* Resetting an LZ4 context leaves behind what it expected of the frame that failed. */
    LZ4F_freeDecompressionContext(decoder->lz4);
    decoder->lz4 = NULL;
    decoder_trim(decoder);
    if (outcome == OUTCOME_DAMAGED) {
        error_format(err, ERROR_INVALID, "the batch's records are not valid %s data",
                     codecs[codec].name);
        return error_hint(err, "Check the producer's compression library, or try another codec.");
    }
    error_format(err, ERROR_LIMIT, "the batch's records decompress to more than %zu bytes",
                 size_max);
    return error_hint(err, "Send smaller batches.");
}

void decoder_trim(struct decoder *decoder)
{
    decoder->plain.size = 0;
    if (decoder->plain.capacity > KEPT_BYTES_MAX)
        buffer_free(&decoder->plain);
}

void decoder_free(struct decoder *decoder)
{
    buffer_free(&decoder->plain);
    free(decoder->gzip);
    LZ4F_freeDecompressionContext(decoder->lz4);
    ZSTD_freeDCtx(decoder->zstd);
    *decoder = (struct decoder){0};
}
