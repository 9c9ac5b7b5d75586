/* defaults.h: a field's default, from the text that its descriptor has. */
#pragma once

#include "protobuf/descriptor.h"

/* Text that is not of the field's type gives zero. Bytes live in `arena`, with BUFFER_SLACK_BYTES
 * after them. */
struct protobuf_value protobuf_parse_default(const struct protobuf_field *field, struct bytes text,
                                             struct arena *arena);
