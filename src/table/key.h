/* key.h: a row's key as the index knows it. One thread at a time. */
#pragma once

#include "catalog/catalog.h"
#include "columns/rows.h"
#include "index/index.h"

struct key_hasher {
    uint8_t secret[UUID_BYTES];
    const struct column *columns[KEY_COLUMNS_MAX];
    size_t count;
    struct buffer scratch;
};

/* `ids` are the key's fields, in any order. Valid until rows_free. */
void key_hasher_init(struct key_hasher *hasher, const struct topic *topic, const struct rows *rows,
                     const int32_t *ids, size_t count);
void key_hasher_free(struct key_hasher *hasher); /* takes a zeroed one */
struct digest key_digest(struct key_hasher *hasher, uint32_t row);
