/* descriptor.h: the settings that describe Protobuf values with no registry framing. Any thread. */
#pragma once

#include "catalog/settings.h"
#include "protobuf/descriptor.h"

#define SETTING_DESCRIPTOR "tarn.protobuf.descriptor"
#define SETTING_MESSAGE "tarn.protobuf.message"

/* `*out` lives in `arena`. ERROR_INVALID, also if there is no descriptor. */
bool descriptor_parse(const struct settings *settings, struct arena *arena,
                      struct protobuf_set *out, struct error *err);
/* Whether the two settings suit each other and the format. ERROR_INVALID. */
bool descriptor_check(const struct settings *settings, struct error *err);
