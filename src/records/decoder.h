/* decoder.h: decompresses batches, keeping its memory from one to the next.
 * `{0}` is a new decoder. One thread at a time. */
#pragma once

#include "base/buffer.h"

/* Kafka's numbers. */
enum codec { CODEC_NONE, CODEC_GZIP, CODEC_SNAPPY, CODEC_LZ4, CODEC_ZSTD, CODEC_COUNT };

struct decoder {
    struct buffer plain; /* the last result */
    /* Each is made when its codec is first met. */
    struct inflate_state *gzip;
    struct LZ4F_dctx_s *lz4;
    struct ZSTD_DCtx_s *zstd;
};

/* Replaces `plain` with the decompressed `input`. The codec is not CODEC_NONE.
 *   ERROR_INVALID  the input is not what the codec writes
 *   ERROR_LIMIT    the result would pass `size_max`, which so bounds time and memory */
bool decoder_run(struct decoder *decoder, enum codec codec, struct bytes input, size_t size_max,
                 struct error *err);
/* Gives back the memory that an unusually large batch took. Ends the last result's life. */
void decoder_trim(struct decoder *decoder);
/* Leaves the decoder new. */
void decoder_free(struct decoder *decoder);
