#include "stand_ins.h"

#include <sanitizer/asan_interface.h>
#include <zlib.h>

#include "base/arena.h"
#include "base/checksum.h"
#include "cli/load/sender.h"

enum { GAP_BYTES = 16 };

struct buffer stand_in_lines;

__typeof__(checksum_crc32c) __wrap_checksum_crc32c;
uint32_t __wrap_crc32_gzip_refl(uint32_t crc, const unsigned char *data, uint64_t size);
__typeof__(crc32_z) __wrap_crc32_z;
__typeof__(arena_alloc) __wrap_arena_alloc, __real_arena_alloc;
__typeof__(arena_copy) __wrap_arena_copy;
__typeof__(arena_strdup) __wrap_arena_strdup;
__typeof__(sender_lines) __wrap_sender_lines;
__typeof__(sender_offer) __wrap_sender_offer;

/* The real ones are in libraries, so the sanitizer would not see them read too far. */
static uint32_t check_range(const uint8_t *data, size_t size)
{
    const volatile uint8_t *bad = __asan_region_is_poisoned((void *)data, size);
    return bad ? *bad : 0;
}

uint32_t __wrap_checksum_crc32c(uint32_t crc, struct bytes data)
{
    (void)crc;
    return check_range(data.data, data.size);
}

uint32_t __wrap_crc32_gzip_refl(uint32_t crc, const unsigned char *data, uint64_t size)
{
    (void)crc;
    return check_range(data, size);
}

uLong __wrap_crc32_z(uLong crc, const Bytef *data, z_size_t size)
{
    (void)crc;
    return check_range(data, size);
}

void *__wrap_arena_alloc(struct arena *arena, size_t count, size_t size)
{
    size_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted) || wanted > SIZE_MAX / 2)
        return __real_arena_alloc(arena, count, size);
    uint8_t *start = __real_arena_alloc(arena, wanted + GAP_BYTES, 1);
    ASAN_POISON_MEMORY_REGION(start + wanted, GAP_BYTES);
    return start;
}

char *__wrap_arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = __wrap_arena_alloc(arena, size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

char *__wrap_arena_strdup(struct arena *arena, const char *text)
{
    return __wrap_arena_copy(arena, text, strlen(text));
}

struct buffer *__wrap_sender_lines(struct sender *sender)
{
    (void)sender;
    return &stand_in_lines;
}

bool __wrap_sender_offer(struct sender *sender, const char *file, int percent, struct error *err)
{
    (void)sender, (void)file, (void)percent, (void)err;
    return true;
}
