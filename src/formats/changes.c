#include "formats/changes.h"

#include <stdlib.h>

void changes_clear(struct changes *changes)
{
    changes->count = 0;
    arena_free(&changes->arena);
}

void changes_free(struct changes *changes)
{
    free(changes->items);
    arena_free(&changes->arena);
    *changes = (struct changes){0};
}
