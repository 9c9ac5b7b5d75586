#include "cli/script.h"

#include <errno.h>
#include <stdio.h>

enum { SCRIPT_BYTES_MAX = 16 << 20 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* `path` is "-" for standard input. */
static bool read_file(const char *path, struct buffer *out, struct error *err)
{
    bool is_input = strcmp(path, "-") == 0;
    const char *name = is_input ? "standard input" : path;
    FILE *file = is_input ? stdin : fopen(path, "re");
    if (!file)
        return error_errno(err, errno, "cannot open %s", name);
    while (!feof(file) && !ferror(file) && out->size <= SCRIPT_BYTES_MAX)
        out->size += fread(buffer_reserve(out, BUFSIZ), 1, BUFSIZ, file);
    bool ok = !ferror(file) || error_errno(err, errno, "cannot read %s", name);
    if (!is_input)
        fclose(file);
    TRY(ok);
    if (out->size > SCRIPT_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "%s is over %d MiB", name, SCRIPT_BYTES_MAX >> 20);
    if (strlen(buffer_string(out)) == out->size)
        return true;
    error_set(err, ERROR_INVALID, "%s has a NUL byte, so it is not SQL in UTF-8", name);
    return error_hint(err, "Save it as UTF-8, or convert it with iconv.");
}

bool script_read(const char *typed, struct buffer *file, const char **out, struct error *err)
{
    *out = typed;
    if (typed[0] == '@' || strcmp(typed, "-") == 0) {
        TRY(read_file(typed + (typed[0] == '@'), file, err));
        *out = buffer_string(file);
    }
    if (strncmp(*out, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        *out += strlen(BYTE_ORDER_MARK);
    return true;
}
