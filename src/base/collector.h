/* collector.h: gathers an answer of bounded size from libcurl. Any thread. */
#pragma once

#include "base/buffer.h"

struct collector {
    struct buffer buffer;
    size_t size_max;
};

/* For CURLOPT_WRITEFUNCTION, with a collector as its data. Past the limit the transfer fails with
 * CURLE_WRITE_ERROR. */
static inline size_t collector_take(char *data, size_t size, size_t count, void *context)
{
    struct collector *collector = context;
    if (collector->buffer.size + size * count > collector->size_max)
        return 0;
    buffer_append(&collector->buffer, data, size * count);
    return size * count;
}
