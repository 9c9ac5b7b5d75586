/* codec.h: compresses pages. One thread at a time. */
#pragma once

#include "parquet/parquet.h"

enum page_content { CONTENT_VALUES, CONTENT_INDEXES, CONTENT_DICTIONARY };

/* `{0}` is ready for compressor_start. Each library's state is made on first use, and kept. */
struct compressor {
    enum parquet_codec codec;
    int level;
    unsigned pages_until_trial;
    bool repeats_pay; /* in this column's values, at the last trial */
    struct ZSTD_CCtx_s *zstd;
    struct z_stream_s *gzip;
    int gzip_level;
    struct buffer output;
};

/* Begins a column chunk. */
void compressor_start(struct compressor *compressor, enum parquet_codec codec, int level);
/* The result lasts until the next call, or as long as `page` if the codec is none. */
struct bytes compressor_run(struct compressor *compressor, enum page_content content,
                            struct bytes page);
void compressor_free(struct compressor *compressor);

/* parquet.thrift's CompressionCodec. */
int codec_number(enum parquet_codec codec);
