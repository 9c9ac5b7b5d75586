#include <re2/re2.h>

extern "C" {
#include "stream/pattern.h"
}

struct pattern : re2::RE2 {
    using re2::RE2::RE2;
};

bool pattern_compile(bytes text, pattern **out, error *err)
{
    if (text.size > PATTERN_BYTES_MAX)
        return error_set(err, ERROR_INVALID, "the pattern is longer than %d bytes",
                         PATTERN_BYTES_MAX);
    re2::StringPiece piece(reinterpret_cast<const char *>(text.data), text.size);
    auto *compiled = new pattern(piece, re2::RE2::Quiet);
    if (compiled->ok()) {
        *out = compiled;
        return true;
    }
    error_format(err, ERROR_INVALID, "the pattern is not one of RE2: %s",
                 compiled->error().c_str());
    delete compiled;
    return false;
}

bool pattern_matches(const pattern *pattern, const char *text)
{
    return re2::RE2::FullMatch(text, *pattern);
}

void pattern_free(pattern *pattern)
{
    delete pattern;
}
