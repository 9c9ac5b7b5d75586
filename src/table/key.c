#include "table/key.h"

#include <sodium/crypto_shorthash_siphash24.h>

#include "formats/packed.h"

void key_hasher_init(struct key_hasher *hasher, const struct topic *topic, const struct rows *rows,
                     const int32_t *ids, size_t count)
{
    *hasher = (struct key_hasher){.count = count};
    memcpy(hasher->secret, topic->uuid, sizeof hasher->secret);
    for (size_t i = 0; i < count; i++) {
        size_t lower = 0;
        for (size_t j = 0; j < count; j++)
            lower += ids[j] < ids[i];
        hasher->columns[lower] = rows_column(rows, schema_find_id(rows->schema, ids[i]));
    }
}

void key_hasher_free(struct key_hasher *hasher)
{
    buffer_free(&hasher->scratch);
}

/* SipHash's 128 bits stand for the key: among a trillion keys, the chance that any two share them
 * is about one in 10^15. */
struct digest key_digest(struct key_hasher *hasher, uint32_t row)
{
    _Static_assert(sizeof hasher->secret == crypto_shorthash_siphashx24_KEYBYTES, "a whole key");
    hasher->scratch.size = 0;
    for (size_t i = 0; i < hasher->count; i++)
        packed_write_field(hasher->columns[i], row, &hasher->scratch);
    uint8_t hash[crypto_shorthash_siphashx24_BYTES];
    crypto_shorthash_siphashx24(hash, hasher->scratch.data, hasher->scratch.size, hasher->secret);
    return (struct digest){load_le64(hash), load_le64(hash + 8)};
}
