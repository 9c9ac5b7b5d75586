#include "http/offsets.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

bool offsets_parse(const char *text, size_t count, bool may_be_fewer, int64_t *out,
                   struct error *err)
{
    memset(out, 0, count * sizeof *out);
    for (size_t i = 0; i < count && (*text || !may_be_fewer); i++) {
        char *end = NULL;
        errno = 0;
        out[i] = strtoll(text, &end, 10);
        bool is_last = i + 1 == count || (may_be_fewer && !*end);
        if (errno || !isdigit((uint8_t)*text) || *end != (is_last ? '\0' : ',')) {
            error_set(err, ERROR_INVALID, "offsets must be %zu numbers with commas between them",
                      count);
            return error_hint(err, "Pass on \"next\" from the last answer.");
        }
        text = end + !is_last;
    }
    return true;
}
