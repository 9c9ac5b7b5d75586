#include "orders.h"

#include <math.h>
#include <time.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "put.h"

enum {
    DELETE_ONE_IN = 20,
    CUSTOMERS = 2000000,
    PRODUCTS = 200000,
    SPARK_HASH_SEED = 42,
    TEXT_BYTES = 24,
};

#define CREATED_MS INT64_C(1735689600000) /* of the first order: 2025-01-01T00:00:00Z */
#define UPDATED_MS INT64_C(1767225600000) /* of the first change: 2026-01-01T00:00:00Z */
/* A prime above any number of keys, so that multiplying by it only shuffles them. */
#define SCATTER UINT64_C(4294967291)

/* From "shipped" on, an order has a tracking code. */
static const char *const statuses[] = {"placed", "paid", "packed", "shipped", "delivered"};
enum { STATUS_SHIPPED = 3 };
static const char *const countries[] = {"US", "US", "US", "US", "DE", "DE", "GB", "GB",
                                        "FR", "JP", "BR", "IN", "CA", "AU", "ES", "NL"};

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct order {
    int64_t id, version, customer_id, total_cents, created_ms, updated_ms;
    int32_t quantity, gift;
    const char *status, *country;
    char sku[TEXT_BYTES], postcode[TEXT_BYTES], tracking[TEXT_BYTES]; /* empty is null */
};

enum draw { DRAW_CHANGE, DRAW_ORDER, DRAW_CUSTOMER, DRAW_VERSION };

static uint64_t random_bits(enum draw draw, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, draw);
}

struct order_change orders_change(struct orders orders, uint32_t number)
{
    if (number < orders.keys)
        return (struct order_change){.id = number};
    uint64_t bits = random_bits(DRAW_CHANGE, number);
    double fraction = ldexp((double)(bits >> 11), -53);
    double rank = orders.skewed ? pow(orders.keys + 1.0, fraction) - 1 : orders.keys * fraction;
    return (struct order_change){
        .id = (uint32_t)((uint64_t)rank * SCATTER % orders.keys),
        .deletes = (uint16_t)bits % DELETE_ONE_IN == 0,
    };
}

/* An order keeps its customer, product and address. The rest differs between its versions. */
static struct order order_make(uint32_t id, uint32_t version)
{
    uint64_t fixed = random_bits(DRAW_ORDER, id);
    uint64_t changing = random_bits(DRAW_VERSION, version);
    uint32_t customer = (uint32_t)fixed % CUSTOMERS;
    uint32_t product = (uint32_t)(fixed >> 32) % PRODUCTS;
    uint64_t address = random_bits(DRAW_CUSTOMER, customer);
    size_t status = (uint16_t)changing % COUNT(statuses);
    struct order order = {
        .id = id,
        .version = version,
        .customer_id = customer,
        .status = statuses[status],
        .quantity = 1 + (int32_t)(changing >> 16 & 3),
        .country = countries[address % COUNT(countries)],
        .gift = fixed >> 60 == 0,
        .created_ms = CREATED_MS + (int64_t)id * 500 + (int64_t)(fixed % 500),
        .updated_ms = UPDATED_MS + version / 10,
    };
    order.total_cents = (int64_t)(199 + product * 7919 % 20000) * order.quantity;
    put_digits(put(order.sku, "SKU-"), product, 10, 6);
    put_digits(order.postcode, address >> 8, 10, 5);
    if (status >= STATUS_SHIPPED)
        put_digits(put(order.tracking, "1Z"), changing >> 20, 10, 12);
    return order;
}

static char *put_time(char *out, int64_t ms)
{
    time_t seconds = ms / 1000;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    out = put(put_digits(out, 1900 + (uint64_t)parts.tm_year, 10, 4), "-");
    out = put(put_digits(out, 1 + (uint64_t)parts.tm_mon, 10, 2), "-");
    out = put(put_digits(out, (uint64_t)parts.tm_mday, 10, 2), "T");
    out = put(put_digits(out, (uint64_t)parts.tm_hour, 10, 2), ":");
    out = put(put_digits(out, (uint64_t)parts.tm_min, 10, 2), ":");
    out = put(put_digits(out, (uint64_t)parts.tm_sec, 10, 2), ".");
    return put(put_digits(out, (uint64_t)ms, 10, 3), "Z");
}

size_t order_json(uint32_t id, uint32_t version, char *out)
{
    struct order order = order_make(id, version);
    char *end = put_number(put(out, "{\"id\":"), id);
    end = put_number(put(end, ",\"version\":"), version);
    end = put_number(put(end, ",\"customer_id\":"), (uint32_t)order.customer_id);
    end = put(put(end, ",\"status\":\""), order.status);
    end = put(put(end, "\",\"sku\":\""), order.sku);
    end = put_number(put(end, "\",\"quantity\":"), (uint32_t)order.quantity);
    end = put_number(put(end, ",\"total\":"), (uint32_t)(order.total_cents / 100));
    end = put_digits(put(end, "."), (uint64_t)order.total_cents, 10, 2);
    end = put(put(end, ",\"country\":\""), order.country);
    end = put(put(end, "\",\"postcode\":\""), order.postcode);
    end = put(end, "\",\"tracking\":");
    end = *order.tracking ? put(put(put(end, "\""), order.tracking), "\"") : put(end, "null");
    end = put(end, order.gift ? ",\"gift\":true" : ",\"gift\":false");
    end = put_time(put(end, ",\"created_at\":\""), order.created_ms);
    end = put_time(put(end, "\",\"updated_at\":\""), order.updated_ms);
    return (size_t)(put(end, "\"}") - out);
}

/* Spark seeds each column's hash with that of the columns before it, and skips nulls. */

static uint64_t hash_long(uint64_t hash, int64_t value)
{
    return XXH64(&value, sizeof value, hash);
}

static uint64_t hash_int(uint64_t hash, int32_t value)
{
    return XXH64(&value, sizeof value, hash);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return *text ? XXH64(text, strlen(text), hash) : hash;
}

uint64_t order_hash(uint32_t id, uint32_t version)
{
    struct order order = order_make(id, version);
    uint64_t hash = hash_long(SPARK_HASH_SEED, order.id);
    hash = hash_long(hash, order.version);
    hash = hash_long(hash, order.customer_id);
    hash = hash_text(hash, order.status);
    hash = hash_text(hash, order.sku);
    hash = hash_int(hash, order.quantity);
    hash = hash_long(hash, order.total_cents);
    hash = hash_text(hash, order.country);
    hash = hash_text(hash, order.postcode);
    hash = hash_text(hash, order.tracking);
    hash = hash_int(hash, order.gift);
    hash = hash_long(hash, order.created_ms * 1000);
    return hash_long(hash, order.updated_ms * 1000);
}
