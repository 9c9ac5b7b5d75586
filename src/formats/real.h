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

enum { REAL_TEXT_BYTES = 32 };

/* Writes the shortest text that reads back as the same finite number, and returns its size. */
size_t real_format(double value, bool as_float, char out[REAL_TEXT_BYTES]);
/* The same, always as in -1.5e+02. */
size_t real_format_scientific(double value, char out[REAL_TEXT_BYTES]);

#ifdef __cplusplus
}
#endif
