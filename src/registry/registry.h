/* registry.h: the schemas that framed records name by id. Any thread may call. */
#pragma once

#include "base/arena.h"
#include "metastore/facts.h"
#include "registry/schema.h"

struct registry;

/* An outside registry to take schemas from. Each text is NULL when it is not set. */
struct registry_settings {
    char *url;
    char *user_info; /* "USER:PASSWORD" */
    char *token;
    char *ca_file;
};

void registry_settings_free(struct registry_settings *settings);

/* Blocks, but asks nothing of an outside registry. `settings` is copied. */
bool registry_open(struct facts facts, const struct registry_settings *settings,
                   struct registry **out, struct error *err);
void registry_close(struct registry *registry); /* takes NULL */

/* `*out` points into `arena`. A deleted schema is still found, since records may need it.
 * It may have to be compiled, so remember the answer. An outside registry may take a second.
 *   ERROR_NOT_FOUND    no schema has this id
 *   ERROR_INVALID      an outside registry has one that cannot be read
 *   any other          it cannot be told now; ask again later */
bool registry_find(struct registry *registry, int32_t id, struct arena *arena,
                   struct registry_schema *out, struct error *err);
