/* stand_ins.h: functions that the linker puts in place of tarn's own, in the fuzz programs alone.
 *
 * Every checksum is 0, for writers and readers alike. So a changed input still passes, and reaches
 * the code behind the check. An arena's allocations end in a gap that the sanitizer watches. */
#pragma once

#include "base/buffer.h"

/* What `tarn load` would send. The target frees it. */
extern struct buffer stand_in_lines;
