/* binary_json.h: MySQL's JSON columns, from their stored form to the very text that SELECT gives,
 * so that a row is the same whether it was copied or logged. */
#pragma once

#include "base/buffer.h"

enum { BINARY_JSON_DEPTH_MAX = 128 }; /* MySQL's own limit is 100 */

/* Replaces `out`. False if the document is malformed. */
bool binary_json_text(struct bytes document, struct buffer *out);
