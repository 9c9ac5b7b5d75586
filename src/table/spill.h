/* spill.h: rows set aside on disk, because they are too few to make a row group yet and memory is
 * wanted. The file lasts no longer than the process. Calls block; one thread at a time. */
#pragma once

#include "storage/store.h"
#include "table/workbench.h"

/* `{0}` is empty. After a failure it can only be freed. */
struct spill {
    struct upload *upload;
    struct buffer waiting; /* not yet in the upload */
};

struct spilled {
    uint64_t offset;
    uint32_t size_bytes;
    uint32_t plain_bytes;
    uint32_t checksum;
};

bool spill_add(struct spill *spill, struct store *store, struct workbench *bench,
               const struct rows *rows, struct spilled *out, struct error *err);
/* Call after adding, before reading. */
bool spill_flush(struct spill *spill, struct error *err);
/* Appends the rows to `rows`, which has the same schema. */
bool spill_read(const struct spill *spill, struct workbench *bench, struct spilled spilled,
                struct rows *rows, struct error *err);
void spill_free(struct spill *spill);
