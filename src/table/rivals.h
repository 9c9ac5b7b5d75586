/* rivals.h: keeps a transaction from undoing what came after it. Calls block; one thread at a time.
 *
 * A transaction applies at its commit, by when records with higher offsets in its partitions may be
 * in the table. Those rivals are read again from the journal, only for their keys, so nothing has
 * to be stored while a transaction is open. Keys past a share of the indexes' memory
 * budget go to a scratch index. */
#pragma once

#include "formats/schema_finder.h"
#include "stream/stream.h"
#include "table/keystore.h"

struct rivals;

/* Takes `cursor`, from stream_cursor_open_rivals. `place` must outlive the rivals. */
struct rivals *rivals_new(struct stream_cursor *cursor, const struct topic *topic,
                          const struct schema *schema, struct schema_finder finder,
                          const struct keystore_place *place);
void rivals_free(struct rivals *rivals); /* takes NULL */
size_t rivals_allocated(const struct rivals *rivals);

bool rivals_are_read(const struct rivals *rivals);
/* Reads on until `*work_bytes`, to which it adds, reaches `work_bytes_max`. */
bool rivals_read_some(struct rivals *rivals, size_t *work_bytes, size_t work_bytes_max,
                      struct error *err);

/* What records after one offset have done to one key. */
struct overtaking {
    bool is_overtaken;
    bool is_replaced; /* by a whole row or a delete, so that only a higher sequence wins */
    bool is_erased;   /* by a delete with no sequence, or a truncate, so that nothing wins */
    int64_t offset;
    struct bytes notes;
};

/* Once they are read. `*out` is valid until the next call. */
bool rivals_find(struct rivals *rivals, struct digest key, int32_t partition, int64_t offset,
                 struct overtaking *out, struct error *err);
/* Whether one of those records gave this top-level column. */
bool overtaking_gives(const struct overtaking *overtaking, int32_t field_id);
