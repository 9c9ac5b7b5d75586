/* tally.h: compares two sets of rows by their hashes, in bounded memory. Calls block.
 *
 * Rows fall into chunks by the hash of their key, so neither side needs an order. Each chunk has a
 * checksum for each side, and keeps its entries in a scratch file. Only a chunk whose checksums
 * differ is read back. */
#pragma once

#include "base/io.h"

struct verify_tally;

enum verify_side {
    VERIFY_SOURCE,
    VERIFY_TABLE,
    VERIFY_CHANGED, /* a key that changed while the sides were read; `row_hash` does not count */
};

struct verify_entry {
    enum verify_side side;
    uint64_t key_hash;
    uint64_t row_hash;
    struct bytes key;
};

enum verify_verdict {
    VERIFY_MISSING,   /* from the table */
    VERIFY_EXTRA,     /* in the table */
    VERIFY_DIFFERENT, /* in its values */
    VERIFY_SHARED,    /* the source has another row with that key */
    VERIFY_CHANGING,  /* the sides differ, as they may */
    VERIFY_VERDICT_COUNT,
};

struct verify_tally *verify_tally_new(struct io *io, const char *scratch_folder);
void verify_tally_free(struct verify_tally *tally); /* takes NULL */
bool verify_tally_add(struct verify_tally *tally, const struct verify_entry *entry,
                      struct error *err);
/* Whether every chunk's checksums are equal. */
bool verify_tally_agrees(const struct verify_tally *tally);

typedef void verify_report(void *context, enum verify_verdict verdict, struct bytes key);
/* Reports each row that the two sides do not both have. */
bool verify_tally_compare(struct verify_tally *tally, verify_report *report, void *context,
                          struct error *err);
