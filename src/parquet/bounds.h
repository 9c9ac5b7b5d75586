/* bounds.h: the least and greatest of a column's values, and how long ones are cut. */
#pragma once

#include "parquet/values.h"

/* One end of a range: the least or the greatest value so far, as value_serialize writes it. */
struct bound {
    bool known;
    struct buffer bytes;
};

/* `{0}` has seen nothing. NaN is counted, and is never a bound. */
struct bounds {
    struct bound lower;
    struct bound upper;
    uint64_t nan_count;
};

/* Forgets all values, and keeps the memory. */
void bounds_reset(struct bounds *bounds);
void bounds_free(struct bounds *bounds);

void bounds_add_values(struct bounds *bounds, struct type type, const struct values *values);
/* Widens the range to hold one serialized value. */
void bounds_add_serialized(struct bounds *bounds, struct type type, struct bytes bytes);

/* Each cuts a string's bound to `length` code points or a binary's to `length` bytes, so that it
 * is still a bound, and says whether it is unchanged. Other types are left alone. An upper bound
 * that cannot be rounded up becomes unknown. */
bool bound_cut_lower(struct bound *bound, struct type type, size_t length);
bool bound_cut_upper(struct bound *bound, struct type type, size_t length);

enum { BOUND_ROOM_BYTES = sizeof(int128) };

/* A serialized bound as Parquet's statistics hold it, borrowing from `bound` or `room`. */
struct bytes bound_as_plain(struct type type, struct bytes bound, bool is_upper,
                            uint8_t room[BOUND_ROOM_BYTES]);

/* `data` is NULL if the bound is unknown. */
struct bytes bound_bytes(const struct bound *bound);
