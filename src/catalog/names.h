/* names.h: from a topic's name to its table's, and back. */
#pragma once

#include "catalog/catalog.h"

enum { NAME_BYTES = TOPIC_NAME_BYTES_MAX + sizeof DEAD_LETTERS_SUFFIX };

/* A topic's name in two plain parts. For a table that began as a topic they are its identifier. */
struct flat_name {
    char namespace_name[NAME_BYTES];
    char table[NAME_BYTES];
};

/* "web.page.views" is table "page_views" in namespace "web". */
void names_split(const char *topic, struct flat_name *out);
/* As catalog_find_table, but by the flat name of the table's topic. */
const struct topic *catalog_find_flat(struct catalog *catalog, struct identifier flat);
/* The topic of a table that a client names: the levels and the name, joined by dots. Each byte that
 * Kafka cannot spell, and each dot, becomes "_" and two hex digits. A name that would be too long
 * is cut, and ends in a hash. */
void names_topic(struct identifier identifier, char out[NAME_BYTES]);
/* The bytes before a companion's suffix; all of them for any other name. */
size_t names_stem_size(const char *topic);
/* ERROR_INVALID, about `name`, if `table` ends as a companion's does. */
bool names_check_suffix(const char *name, const char *table, struct error *err);

struct name_key {
    uint8_t data[2 * NAME_BYTES];
};

/* A map key in `key` that is equal for tables that clash. With "" as `table` it stands for the
 * namespace. Names too long for any topic are cut. */
struct bytes names_key(const char *namespace_name, const char *table, struct name_key *key);
/* The same for the flat name of a topic. */
struct bytes names_flat_key(const char *topic, struct name_key *key);
/* The same, but a companion has its source's. */
struct bytes names_stem_key(const char *name, struct name_key *key);

/* Sorts `names`, and gives them as a new array. */
json_t *names_sorted(const char **names, size_t count);
/* One block of `head_bytes` and then copies of the strings, to which they are made to point. */
void *names_pack(size_t head_bytes, const char **const *strings, size_t count);
