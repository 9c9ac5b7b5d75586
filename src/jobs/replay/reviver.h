/* reviver.h: rows become records again. One thread at a time. */
#pragma once

#include "jobs/replay/harvest.h"

struct reviver;

struct reviver *reviver_new(const struct archive *archive, const struct fonds *fonds);
void reviver_free(struct reviver *reviver); /* takes NULL */

/* Adds those of the reader's present rows that the harvest wants. */
bool reviver_take(struct reviver *reviver, struct harvest *harvest, struct error *err);
