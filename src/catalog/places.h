/* places.h: whose a folder is meant to be. Any thread; nothing blocks. */
#pragma once

#include "catalog/catalog.h"

/* Whether catalog_place_table could have chosen `location` for a table of this name. */
bool catalog_is_place_of(const struct catalog *catalog, struct identifier identifier,
                         const char *location);
