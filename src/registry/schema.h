/* schema.h: a registered schema, as its readers need it. */
#pragma once

#include "base/bytes.h"

enum schema_type { SCHEMA_AVRO, SCHEMA_PROTOBUF, SCHEMA_JSON };

struct schema_source {
    const char *name;  /* by which others refer to it; "" for the schema itself */
    struct bytes text; /* as it was registered */
};

/* A schema with all that it refers to. */
struct registry_schema {
    int32_t id;
    enum schema_type type;
    /* Each once and after those that it refers to, so the schema itself is last. */
    const struct schema_source *sources;
    size_t source_count;
    /* For Protobuf: a serialized FileDescriptorSet in the same order, with the well-known imports
     * too. Every field has its type, and its type's full name. */
    struct bytes descriptors;
};
