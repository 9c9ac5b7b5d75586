/* ledger_follow.h: a ledger for a snapshot that another engine made. One thread at a time. */
#pragma once

#include "table/ledger.h"

/* The equality-delete files that ledger_scan met, which the next commit must replace. */
const struct removal *ledger_equality_deletes(const struct ledger *ledger, size_t *count);
/* Whether nothing is pending and there are no such files. */
bool ledger_is_plain(const struct ledger *ledger);

/* As ledger_serialize and ledger_load, with the pending deletes. */
void ledger_serialize_pending(struct ledger *ledger, struct buffer *out);
bool ledger_load_pending(struct bytes state, const struct metadata *metadata, struct store *store,
                         struct ledger **out, struct error *err);

/* Gives the files of a scanned ledger the numbers that they have in `earlier`, or else new ones.
 * Returns the new number for each old one, in an array for the caller to free. */
uint32_t *ledger_renumber(struct ledger *ledger, const struct ledger *earlier);

/* Whether that file is there, and the row not deleted by a delete file. */
bool ledger_has_row(const struct ledger *ledger, struct place place);
/* Of two rows with one key, deletes the one that was written first. True if `b` stays. */
bool ledger_keep_later(struct ledger *ledger, struct place a, struct place b);
/* With pending deletes taken off. */
int64_t ledger_count_rows(struct ledger *ledger);
