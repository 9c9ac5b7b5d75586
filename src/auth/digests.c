#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sodium.h>
#include <stdlib.h>

#include "auth/internal.h"

/* These calls fail only for lack of memory, and a key left unset must never be compared. */
static void must(bool ok)
{
    if (!ok)
        abort();
}

static const EVP_MD *method_of(enum scram_hash hash)
{
    return hash == SCRAM_SHA_256 ? EVP_sha256() : EVP_sha512();
}

size_t digest_size(enum scram_hash hash)
{
    return (size_t)EVP_MD_get_size(method_of(hash));
}

void digest_sign(enum scram_hash hash, const uint8_t *key, struct bytes data, uint8_t *out)
{
    must(HMAC(method_of(hash), key, (int)digest_size(hash), data.data, data.size, out, NULL));
}

void digest_key(enum scram_hash hash, const uint8_t *key, uint8_t *out)
{
    must(EVP_Digest(key, digest_size(hash), out, NULL, method_of(hash), NULL));
}

void digest_password(const char *password, enum scram_hash hash, struct scram_verifier *verifier)
{
    uint8_t salted[SCRAM_KEY_BYTES_MAX], client_key[SCRAM_KEY_BYTES_MAX];
    size_t size = digest_size(hash);
    must(PKCS5_PBKDF2_HMAC(password, (int)strlen(password), verifier->salt, SCRAM_SALT_BYTES,
                           (int)verifier->iterations, method_of(hash), (int)size, salted));
    digest_sign(hash, salted, bytes_of("Client Key"), client_key);
    digest_sign(hash, salted, bytes_of("Server Key"), verifier->server_key);
    digest_key(hash, client_key, verifier->stored_key);
    sodium_memzero(salted, sizeof salted);
    sodium_memzero(client_key, sizeof client_key);
}

void digest_keyed(const uint8_t key[DIGEST_BYTES], const char *purpose, struct bytes data,
                  uint8_t out[DIGEST_BYTES])
{
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, key, DIGEST_BYTES);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)purpose, strlen(purpose) + 1);
    crypto_auth_hmacsha256_update(&state, data.data, data.size);
    crypto_auth_hmacsha256_final(&state, out);
}

void digest_token(const char *token, char out[DIGEST_TEXT_BYTES])
{
    uint8_t digest[DIGEST_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)token, strlen(token));
    sodium_bin2hex(out, DIGEST_TEXT_BYTES, digest, sizeof digest);
}
