/* orders.h: changes to a table of orders, of about 270 bytes of JSON each.
 *
 * Changes are numbered from 0, and each follows from its number alone, so the final rows of any
 * stream can be worked out without keeping it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The fields of an order, as a value of tarn.columns. */
#define ORDERS_COLUMNS                                                                             \
    "id long, version long, customer_id long, status string, sku string, quantity int, "           \
    "total decimal(12,2), country string, postcode string, tracking string, gift boolean, "        \
    "created_at timestamptz, updated_at timestamptz"

enum { ORDER_BYTES_MAX = 512 };

/* The first `keys` changes insert the ids from 0 in order. Each later one picks an id, and deletes
 * it one time in 20. */
struct orders {
    uint32_t keys;
    bool skewed; /* by Zipf's law with exponent 1, and not uniformly */
};

struct order_change {
    uint32_t id;
    bool deletes;
};

struct order_change orders_change(struct orders orders, uint32_t number);

/* The row that change number `version` gives to `id`. `out` has room for ORDER_BYTES_MAX. */
size_t order_json(uint32_t id, uint32_t version, char *out);
/* What Spark's xxhash64 gives for all the columns of that row. */
uint64_t order_hash(uint32_t id, uint32_t version);

#ifdef __cplusplus
}
#endif
