/* names.h: from a topic's name to its table's. */
#pragma once

#include "catalog/catalog.h"

enum { NAME_BYTES = TOPIC_NAME_BYTES_MAX + sizeof DEAD_LETTERS_SUFFIX };

struct table_name {
    char namespace_name[NAME_BYTES];
    char table[NAME_BYTES];
};

/* "web.page.views" is table "page_views" in namespace "web". */
void names_split(const char *topic, struct table_name *out);

struct name_key {
    uint8_t data[2 * NAME_BYTES];
};

/* A map key in `key` that is equal for tables that clash. With "" as `table` it stands for the
 * namespace. Names too long for any topic are cut. */
struct bytes names_key(const char *namespace_name, const char *table, struct name_key *key);
