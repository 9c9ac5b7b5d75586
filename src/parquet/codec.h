/* codec.h: compresses pages. One thread at a time. */
#pragma once

#include "parquet/parquet.h"

/* `{0}` is ready. Each library's state is made on first use, and kept. */
struct compressor {
    struct ZSTD_CCtx_s *zstd;
    struct z_stream_s *gzip;
    int gzip_level;
    struct buffer output;
};

/* The result lasts until the next call, or as long as `page` if the codec is none. */
struct bytes compressor_run(struct compressor *compressor, enum parquet_codec codec, int level,
                            struct bytes page);
void compressor_free(struct compressor *compressor);

/* parquet.thrift's CompressionCodec. */
int codec_number(enum parquet_codec codec);
