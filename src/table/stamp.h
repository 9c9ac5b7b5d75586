/* stamp.h: shows a watermark in the metadata of a commit: as properties, and as a tag for each
 * period that it has passed. Any thread. */
#pragma once

#include "iceberg/metadata.h"
#include "table/watermark.h"

enum { STAMP_TAGS_MAX = 1000, STAMP_REFS_MAX = 10000 };

/* Tags the current snapshot, and leaves a tag or branch of the same name as it is. True if the
 * metadata has changed. */
bool stamp_watermark(struct metadata *metadata, const struct watermark *watermark,
                     const struct topic *topic, int64_t now_ms);
