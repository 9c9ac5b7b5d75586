#include "formats/real.h"

#include <charconv>

bool real_parse_double(const char *text, size_t size, double *out)
{
    return std::from_chars(text, text + size, *out).ec == std::errc();
}

bool real_parse_float(const char *text, size_t size, float *out)
{
    return std::from_chars(text, text + size, *out).ec == std::errc();
}
