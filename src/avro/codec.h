/* codec.h: the compression of a container file's blocks. */
#pragma once

#include "base/buffer.h"

enum { AVRO_BLOCK_BYTES_MAX = 64 << 20 }; /* once expanded */

/* Replaces the contents of `out`. False if the block is damaged or too large. */
typedef bool avro_expand(struct bytes block, struct buffer *out);

/* For a value of "avro.codec" other than "null". NULL if it is unknown. */
avro_expand *avro_codec_find(struct bytes name);

/* Replaces the contents of `out`. */
void avro_deflate(struct bytes block, struct buffer *out);
