/* Parsing the same few schemas, one in each manifest, would take much of a seed's time. The linker
 * sends the parser's calls here, and it sees each text once. */
#include "avro/schema.h"
#include "base/map.h"
#include "heap.h"

__typeof__(avro_schema_parse) __wrap_avro_schema_parse, __real_avro_schema_parse;

bool __wrap_avro_schema_parse(struct bytes text, struct arena *arena,
                              const struct avro_schema **out, struct error *err)
{
    static struct map parsed;
    static struct arena lasting;
    (void)arena;
    *out = map_get(&parsed, text);
    if (*out)
        return true;
    enum actor actor = act_as(ACTOR_CHECKER);
    bool ok = __real_avro_schema_parse(text, &lasting, out, err);
    if (ok)
        map_put(&parsed, text, (void *)*out);
    act_as(actor);
    return ok;
}
