/* real.h: decimal text to the nearest binary number, by the C++ library, which is several times
 * faster at it than strtod and needs no NUL. False when out of range. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

bool real_parse_double(const char *text, size_t size, double *out);
bool real_parse_float(const char *text, size_t size, float *out);

#ifdef __cplusplus
}
#endif
