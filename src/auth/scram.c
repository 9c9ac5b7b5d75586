#include "auth/scram.h"

#include <sodium.h>
#include <stdlib.h>

#include "auth/internal.h"
#include "base/utf8.h"

enum { NONCE_BYTES = 18 };

/* Takes the text up to the next comma, and the comma. */
static struct bytes take_field(struct bytes *rest)
{
    const uint8_t *comma = memchr(rest->data, ',', rest->size);
    struct bytes field = {rest->data, comma ? (size_t)(comma - rest->data) : rest->size};
    size_t taken = field.size + (comma != NULL);
    *rest = bytes_make(rest->data + taken, rest->size - taken);
    return field;
}

static bool value_of(struct bytes field, uint8_t name, struct bytes *out)
{
    if (field.size < 2 || field.data[0] != name || field.data[1] != '=')
        return false;
    *out = bytes_make(field.data + 2, field.size - 2);
    return true;
}

static bool fail_malformed(const char *which, struct error *err)
{
    error_set(err, ERROR_PROTOCOL, "the client's %s SCRAM message is malformed", which);
    return error_hint(err, "Check that the client uses the mechanism that it named.");
}

static bool is_text(struct bytes message)
{
    return message.size > 0 && message.size <= SCRAM_MESSAGE_BYTES_MAX &&
           !memchr(message.data, '\0', message.size) && utf8_valid(message);
}

/* NULL for an escape that is neither of the two. */
static char *unescape_name(struct bytes name)
{
    struct buffer plain = {0};
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = name.data[i];
        if (byte == '=') {
            struct bytes code = {name.data + i + 1, name.size - i > 2 ? 2 : 0};
            bool is_comma = bytes_equal(code, bytes_of("2C"));
            if (!is_comma && !bytes_equal(code, bytes_of("3D"))) {
                buffer_free(&plain);
                return NULL;
            }
            byte = is_comma ? ',' : '=';
            i += 2;
        }
        buffer_byte(&plain, byte);
    }
    return buffer_string(&plain);
}

/* "n,,n=USER,r=NONCE". A first "y" says that the client could bind to the channel. */
bool scram_begin(struct scram *scram, enum scram_hash hash, struct bytes message, struct error *err)
{
    *scram = (struct scram){.hash = hash};
    if (!is_text(message))
        return fail_malformed("first", err);
    struct bytes rest = message, name, nonce, other;
    struct bytes binding = take_field(&rest);
    struct bytes acts_as = take_field(&rest);
    struct bytes bare = rest;
    if (value_of(binding, 'p', &other)) {
        error_set(err, ERROR_UNSUPPORTED, "SCRAM's channel binding is not supported");
        return error_hint(err, "Turn it off in the client, and verify the node's certificate.");
    }
    if (binding.size != 1 || !strchr("ny", binding.data[0]) ||
        !value_of(take_field(&rest), 'n', &name) || !value_of(take_field(&rest), 'r', &nonce) ||
        nonce.size == 0 || !(scram->user = unescape_name(name)))
        return fail_malformed("first", err);
    if (acts_as.size > 0 && !(value_of(acts_as, 'a', &other) && bytes_equal(other, name))) {
        error_set(err, ERROR_UNSUPPORTED, "a user cannot act as another");
        return error_hint(err, "Leave the authorization id out.");
    }
    buffer_base64(&scram->header, bytes_make(message.data, message.size - bare.size));
    buffer_append(&scram->nonce, nonce.data, nonce.size);
    buffer_append(&scram->transcript, bare.data, bare.size);
    return true;
}

void scram_challenge(struct scram *scram, const struct scram_verifier *verifier, struct io *io,
                     struct buffer *out)
{
    uint8_t random[NONCE_BYTES];
    io->random(io, random, sizeof random);
    for (size_t i = 0; i < sizeof random; i++)
        buffer_printf(&scram->nonce, "%02x", random[i]);
    scram->verifier = *verifier;
    size_t start = out->size;
    buffer_printf(out, "r=%s,s=", buffer_string(&scram->nonce));
    buffer_base64(out, bytes_make(verifier->salt, SCRAM_SALT_BYTES));
    buffer_printf(out, ",i=%u", verifier->iterations);
    buffer_byte(&scram->transcript, ',');
    buffer_append(&scram->transcript, out->data + start, out->size - start);
}

/* librdkafka before 2.6.1 puts its own nonce in front once more. The proof covers all of it. */
static bool ends_with(struct bytes text, struct bytes end)
{
    return text.size >= end.size &&
           bytes_equal(bytes_make(text.data + text.size - end.size, end.size), end);
}

static bool proves(const struct scram *scram, const uint8_t *proof)
{
    uint8_t client_key[SCRAM_KEY_BYTES_MAX], stored_key[SCRAM_KEY_BYTES_MAX];
    size_t size = digest_size(scram->hash);
    digest_sign(scram->hash, scram->verifier.stored_key, buffer_bytes(&scram->transcript),
                client_key);
    for (size_t i = 0; i < size; i++)
        client_key[i] ^= proof[i];
    digest_key(scram->hash, client_key, stored_key);
    sodium_memzero(client_key, sizeof client_key);
    return sodium_memcmp(stored_key, scram->verifier.stored_key, size) == 0;
}

/* "c=HEADER,r=NONCE,p=PROOF", perhaps with extensions before the proof. */
bool scram_finish(struct scram *scram, struct bytes message, struct buffer *out, struct error *err)
{
    const uint8_t *comma = is_text(message) ? memrchr(message.data, ',', message.size) : NULL;
    if (!comma)
        return fail_malformed("last", err);
    struct bytes signed_part = {message.data, (size_t)(comma - message.data)};
    struct bytes rest = signed_part, header, nonce, text;
    struct buffer proof = {0};
    bool is_whole =
        value_of(take_field(&rest), 'c', &header) && value_of(take_field(&rest), 'r', &nonce) &&
        bytes_equal(header, buffer_bytes(&scram->header)) &&
        ends_with(nonce, buffer_bytes(&scram->nonce)) &&
        value_of(bytes_make(comma + 1, message.size - signed_part.size - 1), 'p', &text) &&
        buffer_from_base64(&proof, text) && proof.size == digest_size(scram->hash);
    buffer_byte(&scram->transcript, ',');
    buffer_append(&scram->transcript, signed_part.data, signed_part.size);
    bool is_right = is_whole && proves(scram, proof.data);
    buffer_free(&proof);
    if (!is_whole)
        return fail_malformed("last", err);
    if (!is_right)
        return error_set(err, ERROR_FORBIDDEN, "the user or the password is wrong");
    uint8_t signature[SCRAM_KEY_BYTES_MAX];
    digest_sign(scram->hash, scram->verifier.server_key, buffer_bytes(&scram->transcript),
                signature);
    buffer_text(out, "v=");
    buffer_base64(out, bytes_make(signature, digest_size(scram->hash)));
    return true;
}

void scram_free(struct scram *scram)
{
    free(scram->user);
    buffer_free(&scram->header);
    buffer_free(&scram->nonce);
    buffer_free(&scram->transcript);
    *scram = (struct scram){0};
}
