/* files.h: which data files a run may name: a range of numbers, and their remainders within it.
 * The range alone would not do, since a rewrite gives an old run the newest number. */
#pragma once

#include "index/index.h"

enum { FILE_SET_WORDS = 16 };

/* `{0}` is empty. */
struct file_set {
    uint32_t lowest; /* less one, and inverted, so that PLACE_DELETED never lowers it */
    uint32_t highest;
    uint64_t words[FILE_SET_WORDS]; /* bit n % 64 of word n / 64 % 16, for each number n */
};

static inline void file_set_add(struct file_set *set, uint32_t file)
{
    uint32_t inverted = ~(file - 1);
    set->lowest = inverted > set->lowest ? inverted : set->lowest;
    set->highest = file > set->highest ? file : set->highest;
    set->words[file / 64 % FILE_SET_WORDS] |= UINT64_C(1) << file % 64;
}

static inline bool file_set_may_hold(const struct file_set *set, uint32_t file)
{
    return ~(file - 1) <= set->lowest && file <= set->highest &&
           set->words[file / 64 % FILE_SET_WORDS] >> file % 64 & 1;
}
