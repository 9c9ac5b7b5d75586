/* pattern.h: regular expressions in RE2's syntax, which is what Kafka's clients write. Matching
 * takes time in proportion to the text. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum { PATTERN_BYTES_MAX = 16 << 10 };

struct pattern;

/* ERROR_INVALID. */
bool pattern_compile(struct bytes text, struct pattern **out, struct error *err);
/* Whether it matches all of `text`. */
bool pattern_matches(const struct pattern *pattern, const char *text);
void pattern_free(struct pattern *pattern); /* takes NULL */
