/* dialect.h: what the registry needs of each schema language. Any thread. */
#pragma once

#include "base/buffer.h"
#include "registry/schema.h"

/* Bounds one comparison of two schemas, whose parts may refer to each other many times over. */
enum { DIALECT_STEPS_MAX = 1000000 };

struct dialect {
    const char *name;
    /* Checks the schema, and appends a text that all spellings of it share. */
    bool (*identify)(const struct registry_schema *schema, struct buffer *out, struct error *err);
    /* Of two schemas that have passed that: ERROR_CONFLICT, with the place and the reason, unless
     * `reader` can read all that is written with `writer`. */
    bool (*can_read)(const struct registry_schema *reader, const struct registry_schema *writer,
                     struct error *err);
};

extern const struct dialect avro_dialect, json_dialect, proto_dialect;

static inline struct bytes schema_text(const struct registry_schema *schema)
{
    return schema->sources[schema->source_count - 1].text;
}
