#include "cli/password.h"

#include <stdio.h>
#include <unistd.h>

#include "node/admin.h"

static bool ask_once(const char *prompt, struct buffer *out, struct error *err)
{
    const char *typed = getpass(prompt);
    if (!typed)
        return error_set(err, ERROR_IO, "cannot read a password from the terminal");
    buffer_text(out, typed);
    return true;
}

static bool ask(struct buffer *out, struct error *err)
{
    struct buffer again = {0};
    bool ok = ask_once("New password: ", out, err) && ask_once("The same again: ", &again, err) &&
              (bytes_equal(buffer_bytes(out), buffer_bytes(&again)) ||
               error_set(err, ERROR_INVALID, "the two passwords differ"));
    buffer_free(&again);
    return ok;
}

bool password_read(const char *path, struct buffer *out, struct error *err)
{
    if (path)
        return admin_read_password(path, out, err);
    if (isatty(STDIN_FILENO))
        return ask(out, err);
    for (int byte; out->size <= PASSWORD_BYTES_MAX && (byte = getchar()) != EOF && byte != '\n' &&
                   byte != '\r';)
        buffer_byte(out, (uint8_t)byte);
    return true;
}
