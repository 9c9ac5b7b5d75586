/* simd.h: sixteen bytes at a time, with what every x86-64 and arm64 processor has. */
#pragma once

#include "base/bytes.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#else
#error "tarn runs on x86-64 and arm64"
#endif

enum { SIMD_BYTES = 16 };

typedef int8_t simd_bytes __attribute__((vector_size(SIMD_BYTES)));

static inline simd_bytes simd_load(const uint8_t *at)
{
    simd_bytes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* The index of the first byte that a comparison marked, or SIMD_BYTES. */
static inline size_t simd_first(simd_bytes marks)
{
#if defined(__x86_64__)
    return (size_t)__builtin_ctz((unsigned)_mm_movemask_epi8((__m128i)marks) | 1U << SIMD_BYTES);
#else
    uint64_t nibbles = vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16((uint16x8_t)marks, 4)), 0);
    return nibbles ? (size_t)__builtin_ctzll(nibbles) / 4 : SIMD_BYTES;
#endif
}
