/* overwrite.h: for a format that knows some of its first bytes only at its end. */
#pragma once

#include "storage/store.h"

/* Changes bytes that were appended. Fails as upload_append does. */
bool upload_overwrite(struct upload *upload, uint64_t offset, struct bytes data, struct error *err);
