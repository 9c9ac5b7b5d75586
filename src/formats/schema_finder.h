/* schema_finder.h: where the schemas of framed records come from. */
#pragma once

#include "registry/registry.h"

/* `{0}` knows none. */
struct schema_finder {
    /* Answers and fails as registry_find does. */
    bool (*find)(void *context, int32_t id, struct arena *arena, struct registry_schema *out,
                 struct error *err);
    void *context;
};

/* Takes NULL. */
struct schema_finder schema_finder_of(struct registry *registry);
