/* reflect.h: keeps a table's settings and its metadata saying the same, whichever of the two a
 * client of the catalog changes. Any thread; nothing blocks.
 *
 * Properties become settings, and those that shape a table change its schema, spec and order. A
 * change of those three, or of the format, is written into the settings; where a commit changes
 * both sides, it wins. A property that Iceberg allows and tarn's settings do not stays only a
 * property. */
#pragma once

#include "catalog/catalog.h"
#include "iceberg/metadata.h"

/* Completes `after`, a changed copy of the topic's `before`. `*out` is a new object of all the
 * explicit settings, or NULL if they stay. Fails as settings_parse and renames_follow do, and with
 * ERROR_INVALID for a change that would break the table's key or tarn's own columns. */
bool reflect_commit(const struct topic *topic, const json_t *node_defaults,
                    const struct metadata *before, struct metadata *after, json_t **out,
                    struct error *err);
/* The same for a table that has no topic yet. `*out` is never NULL. */
bool reflect_new_table(const json_t *node_defaults, struct metadata *metadata, json_t **out,
                       struct error *err);

/* Takes out the properties that can give a table a key, and those that need one. Gives them as a
 * new object. */
json_t *reflect_take_keying(struct metadata *metadata);

/* The other way: changes the properties as the explicit settings go from `before` to `after`. */
void reflect_settings(const json_t *before, const json_t *after, const json_t *node_defaults,
                      struct metadata *metadata);
