/* warning.h: what the owner of a topic must hear, in each answer that defines or describes it. */
#pragma once

#include "catalog/catalog.h"

/* Sets the member "warning" of `answer`, if the topic's settings deserve one and it has none. */
void warning_add(json_t *answer, struct catalog *catalog, const struct topic *topic);
