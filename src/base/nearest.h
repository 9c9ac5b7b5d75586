/* nearest.h: which valid name a mistyped one was meant to be. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Start with `{.typed = text}`, offer every valid name, then read `best`. */
struct nearest {
    const char *typed;
    const char *best; /* borrowed; NULL until a name is offered */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *name);
/* Whether `best` is near enough to be a likely typo. */
bool nearest_is_close(const struct nearest *nearest);
