/* room.h: how many topics and partitions a catalog takes. */
#pragma once

#include <stddef.h>

struct catalog;

/* In place of CATALOG_TOPICS_MAX and CATALOG_PARTITIONS_MAX. Topics that exist stay. Call before
 * the catalog is shared. */
void catalog_set_room(struct catalog *catalog, size_t topics_max, size_t partitions_max);
