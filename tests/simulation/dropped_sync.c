#include "dropped_sync.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool syncs_are_dropped;

static bool has_word(const char *text, const char *word)
{
    size_t size = strlen(word);
    for (const char *at = text; at && (at = strstr(at, word)); at++)
        if (at[size] == ' ' || at[size] == '\0')
            return true;
    return false;
}

bool enter_sync_site(const char *site, bool *was_reached)
{
    bool were_dropped = syncs_are_dropped;
    if (!has_word(getenv("TARN_DROP_SYNC"), site))
        return were_dropped;
    syncs_are_dropped = true;
    char line[256];
    if (!*was_reached)
        *was_reached = write(STDOUT_FILENO, line,
                             (size_t)snprintf(line, sizeof line, "reached %s\n", site)) > 0;
    return were_dropped;
}
