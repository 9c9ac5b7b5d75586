/* story.h: one seed from an empty disk to its last check. Returns if every check held. */
#pragma once

#include <stdint.h>

void story_run(uint64_t seed);
