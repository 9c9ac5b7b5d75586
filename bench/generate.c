/* Prints the benchmark's events as JSON lines. */
#include <stdio.h>
#include <string.h>

#include "events.h"

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--columns") == 0)
        return puts(EVENTS_COLUMNS) < 0;
    if (argc != 3) {
        fputs("usage: generate RECORDS SEED > FILE\n"
              "       generate --columns\n",
              stderr);
        return 2;
    }
    uint64_t records = events_argument(argv[1]);
    struct events *events = events_new(events_argument(argv[2]));
    static char buffer[1 << 16];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    for (uint64_t i = 0; i < records && !ferror(stdout); i++) {
        char line[EVENT_BYTES_MAX];
        size_t size = events_next(events, line);
        line[size] = '\n';
        fwrite(line, 1, size + 1, stdout);
    }
    events_free(events);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("cannot write the events");
        return 1;
    }
    return 0;
}
