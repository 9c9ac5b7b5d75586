/* record.h: a row as the JSON object that converts back to it. */
#pragma once

#include "columns/rows.h"

/* Spells objects with the same members. `{0}` has none yet. */
struct record_speller {
    struct record_member *members;
    size_t count;
};

void record_add_member(struct record_speller *speller, const char *name);
/* The column that a member's values come from, until it is set again. */
void record_set_column(struct record_speller *speller, size_t member, const struct column *column);
/* Replaces `out`. ERROR_INVALID for a time that no record can hold. */
bool record_spell(const struct record_speller *speller, uint32_t row, struct buffer *out,
                  struct error *err);
void record_speller_free(struct record_speller *speller);
