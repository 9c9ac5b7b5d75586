#include "catalog/time_zone.h"

#include <ctype.h>
#include <pthread.h>

#include "base/io.h"
#include "base/nearest.h"

/* The whole database as text, where "Z NAME ..." is a zone and "L TARGET NAME" another name. */
#define ZONES_PATH "/usr/share/zoneinfo/tzdata.zi"

enum { ZONES_FILE_BYTES_MAX = 4 << 20, OFFSET_MINUTES_MAX = 18 * 60 };

static struct buffer names; /* each with a NUL after it */

static void add_name(const char *name)
{
    buffer_append(&names, name, strcspn(name, " "));
    buffer_byte(&names, '\0');
}

static void read_names(void)
{
    struct buffer file = {0};
    struct error ignored; /* Without the file, UTC and offsets remain. */
    add_name("UTC");
    (void)io_read_file(io_system(), ZONES_PATH, ZONES_FILE_BYTES_MAX, &file, &ignored);
    char *rest = buffer_string(&file);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        if (strncmp(line, "Z ", 2) == 0)
            add_name(line + 2);
        else if (strncmp(line, "L ", 2) == 0)
            add_name(strrchr(line, ' ') + 1);
    }
    buffer_free(&file);
}

void time_zones_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_names);
}

/* The number of two digits, or one that is too high for any part of a time. */
static int two_digits(const char *at)
{
    bool ok = isdigit((unsigned char)at[0]) && isdigit((unsigned char)at[1]);
    return ok ? (at[0] - '0') * 10 + at[1] - '0' : 100;
}

static bool is_offset(const char *text)
{
    if (strlen(text) != 6 || (text[0] != '+' && text[0] != '-') || text[3] != ':')
        return false;
    int minutes = two_digits(text + 4);
    return minutes < 60 && two_digits(text + 1) * 60 + minutes <= OFFSET_MINUTES_MAX;
}

static const char *next_name(const char *name)
{
    const char *next = name ? name + strlen(name) + 1 : (const char *)names.data;
    return next < (const char *)names.data + names.size ? next : NULL;
}

bool time_zone_check(const char *name, struct error *err)
{
    if (is_offset(name))
        return true;
    time_zones_load();
    for (const char *known = next_name(NULL); known; known = next_name(known))
        if (strcmp(known, name) == 0)
            return true;
    struct nearest nearest = {.typed = name};
    for (const char *known = next_name(NULL); known; known = next_name(known))
        nearest_offer(&nearest, known);
    error_set(err, ERROR_INVALID, "\"%.80s\" is not a time zone", name);
    if (nearest_is_close(&nearest) && isalpha((unsigned char)name[0]))
        return error_hint(err, "Did you mean \"%s\"?", nearest.best);
    return error_hint(err, "Use UTC, an offset such as +05:30, or a name from the system's tzdata "
                           "package, such as Europe/Paris.");
}
