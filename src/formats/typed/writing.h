/* writing.h: one row on its way back into a value: what the writers of Avro and Protobuf share. */
#pragma once

#include "formats/typed/form.h"

/* Ready once it has `out`. One thread at a time. */
struct writing {
    struct buffer *out;
    const struct form *failed;  /* the first form whose column holds what it cannot express */
    const struct column *nanos; /* KAFKA_FIELD_NANOS, or NULL */
    uint32_t row;               /* in that */
    struct buffer text;
};

static inline bool writing_is_null(const struct form *form, uint32_t slot)
{
    return !form->column || slot >= form->column->count || !form->column->valid[slot];
}

static inline void writing_fail(struct writing *writing, const struct form *form)
{
    writing->failed = writing->failed ? writing->failed : form;
}

/* What reading_keep_nanos was given, or 0. */
int32_t writing_get_nanos(const struct writing *writing, const struct form *form);

/* Each undoes the form's cast for a slot that is not null, or fails the writing. */
int128 writing_get_integer(struct writing *writing, const struct form *form, uint32_t slot,
                           int128 low, int128 high);
/* The result lasts until the next call. */
struct bytes writing_get_bytes(struct writing *writing, const struct form *form, uint32_t slot);
/* The same, as big-endian two's complement, for a decimal with a scale of its own. */
struct bytes writing_get_scaled(struct writing *writing, const struct form *form, uint32_t slot,
                                int *scale);
/* Also takes the digits of a number that the enum lacks. */
int32_t writing_get_symbol(struct writing *writing, const struct form *form, uint32_t slot);
