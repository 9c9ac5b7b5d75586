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
/* For a table with rows: ERROR_INVALID if replay could no longer encode those of `before`. */
bool descriptor_check_change(const struct settings *before, const struct settings *after,
                             struct error *err);
