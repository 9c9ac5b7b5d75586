/* follow.h: brings a keyed table's keystore to the snapshot that an edit gives it, from the delta
 * that a worker has made (reindex.h). Calls block; the writer stands still meanwhile. */
#pragma once

#include "table/edit.h"
#include "table/writer.h"

struct follow;

/* `subject->metadata` has been written. `settings` are those after the edit. */
bool follow_open(struct writer *writer, struct edit_subject *subject,
                 const struct settings *settings, struct follow **out, struct error *err);
/* Does a bounded amount of work. The writer loses its draft. Once done, the index has its changes
 * pending and `subject->ledger` is set. If keys had to be made unique or equality deletes replaced,
 * `subject->metadata` has one more snapshot, and must be written again. */
bool follow_step(struct follow *follow, bool *done, struct error *err);
/* Once done: the writer state to commit, for the caller to free; NULL to keep the one there is. */
char *follow_format_state(const struct follow *follow);
void follow_free(struct follow *follow); /* takes NULL */
