/* text_values.h: from the text that SELECT gives to the value that the binlog would give. */
#pragma once

#include "jobs/cdc/source.h"

struct text_room {
    uint8_t uuid[16];
};

/* For a listed column. `*out` borrows from `text` or `room`. */
void text_value_read(const struct cdc_column *column, struct bytes text, struct text_room *room,
                     struct cdc_value *out);
