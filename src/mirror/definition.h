/* definition.h: what a mirror follows. Any thread.
 *
 * A definition is an object, in one spelling so that equal ones compare equal:
 *   {"brokers": "a:9092,b:9092", "topics": [GLOB], "exclude": [GLOB], "settings": {NAME: VALUE},
 *    "skip_lost": false}
 * and perhaps "config_file", a path, and "registry", a URL. It holds no secret. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum { MIRROR_GLOBS_MAX = 1000 };

/* With the mirror's name after it: the group whose offsets say how far each partition is copied. */
#define MIRROR_GROUP_PREFIX "tarn-mirror."

/* Gives a new definition from a request's body, whose other members it ignores. */
bool mirror_read_definition(json_t *body, const json_t *node_defaults, json_t **out,
                            struct error *err);
/* Whether the globs take in a topic of that name. */
bool mirror_wants(const json_t *definition, const char *topic);
