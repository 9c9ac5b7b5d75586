#include "base/checksum.h"

#include <assert.h>
#include <isa-l/crc.h>
#include <limits.h>

uint32_t checksum_crc32c(uint32_t crc, struct bytes data)
{
    assert(data.size <= INT_MAX);
    return ~crc32_iscsi((unsigned char *)data.data, (int)data.size, ~crc);
}
