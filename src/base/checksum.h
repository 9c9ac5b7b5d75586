/* checksum.h: CRC-32C, as Kafka's batches and tarn's own files use it. */
#pragma once

#include "base/bytes.h"

/* Pass 0 as `crc` to start, or an earlier result to continue it. */
uint32_t checksum_crc32c(uint32_t crc, struct bytes data);
