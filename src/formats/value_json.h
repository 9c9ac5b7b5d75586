/* value_json.h: a primitive value that is not null, as the JSON that converts back to it: numbers
 * exact, times in ISO 8601 and bytes in base64. Any thread. */
#pragma once

#include "columns/value.h"

/* `as_name` puts it in quotes whatever its type. */
void value_format_json(struct type type, struct value value, bool as_name, struct buffer *out);
/* With no quotes, for any type but string. */
void value_format_bare(struct type type, struct value value, struct buffer *out);
