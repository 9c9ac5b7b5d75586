#include "formats/schema_finder.h"

static bool find(void *registry, int32_t id, struct arena *arena, struct registry_schema *out,
                 struct error *err)
{
    return registry_find(registry, id, arena, out, err);
}

struct schema_finder schema_finder_of(struct registry *registry)
{
    return (struct schema_finder){registry ? find : NULL, registry};
}
