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

size_t real_format(double value, bool as_float, char out[REAL_TEXT_BYTES])
{
    char *end = out + REAL_TEXT_BYTES;
    end = (as_float ? std::to_chars(out, end, float(value)) : std::to_chars(out, end, value)).ptr;
    return size_t(end - out);
}

size_t real_format_scientific(double value, char out[REAL_TEXT_BYTES])
{
    char *end = std::to_chars(out, out + REAL_TEXT_BYTES, value, std::chars_format::scientific).ptr;
    return size_t(end - out);
}
