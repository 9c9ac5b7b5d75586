/* proto.h: Protobuf schemas, through libprotobuf. A source is the text of a .proto file, or a
 * FileDescriptorProto in base64. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "registry/schema.h"

/* Sets the schema's descriptors, in `arena`. ERROR_INVALID. */
bool proto_compile(struct registry_schema *schema, struct arena *arena, struct error *err);
/* Appends a compiled schema in one of its two forms. */
bool proto_spell(const struct registry_schema *schema, bool as_base64, struct buffer *out,
                 struct error *err);

/* The text of a file that schemas import with no reference, unless libprotobuf has it; or NULL. */
const char *proto_known_file(const char *name);
