#include "auth/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"

#define KEY_PREFIX "1:"

enum {
    SEALED_VERSION = 1,
    KEYS_MAX = 16,
    KEY_FILE_BYTES_MAX = 4096,
    KEY_BYTES = crypto_aead_xchacha20poly1305_ietf_KEYBYTES,
    NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    TAG_BYTES = crypto_aead_xchacha20poly1305_ietf_ABYTES,
};

struct secrets {
    struct io *io;
    char *path;
    size_t key_count;
    uint8_t keys[KEYS_MAX][KEY_BYTES];
};

/* ---- The key file ---- */

static bool parse_keys(struct secrets *secrets, char *text, struct error *err)
{
    size_t count = 0;
    bool ok = true;
    for (const char *line; ok && (line = strsep(&text, "\r\n"));) {
        if (!*line)
            continue;
        ok = count < KEYS_MAX && strncmp(line, KEY_PREFIX, strlen(KEY_PREFIX)) == 0 &&
             strlen(line) == strlen(KEY_PREFIX) + 2 * KEY_BYTES &&
             sodium_hex2bin(secrets->keys[count++], KEY_BYTES, line + strlen(KEY_PREFIX),
                            2 * KEY_BYTES, NULL, NULL, NULL) == 0;
    }
    secrets->key_count = ok ? count : 0;
    if (secrets->key_count > 0)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is not 1 to %d keys, one a line", secrets->path,
              KEYS_MAX);
    return error_hint(err, "Put the file back as it was. A new key is: "
                           "echo 1:$(openssl rand -hex 32)");
}

static bool read_keys(struct secrets *secrets, struct error *err)
{
    struct buffer text = {0};
    bool ok = io_read_file(secrets->io, secrets->path, KEY_FILE_BYTES_MAX, &text, err) &&
              parse_keys(secrets, buffer_string(&text), err);
    if (text.data)
        sodium_memzero(text.data, text.size);
    buffer_free(&text);
    return ok;
}

/* Made apart from the seam, which has no modes: nobody else may ever have had it open. */
static bool write_private(struct io *io, const char *path, struct bytes text, struct error *err)
{
    (void)unlink(path);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return error_errno(err, errno, "cannot create \"%s\"", path);
    close(descriptor);
    struct io_file *file = NULL;
    TRY(io->open(io, path, IO_WRITE, &file, err));
    bool ok = io->write(io, file, 0, text, err) && io->sync(io, file, err);
    io->close(io, file);
    return ok;
}

static bool make_key_file(struct secrets *secrets, struct error *err)
{
    struct io *io = secrets->io;
    char line[sizeof KEY_PREFIX + 2 * KEY_BYTES] = KEY_PREFIX;
    io->random(io, secrets->keys[0], KEY_BYTES);
    sodium_bin2hex(line + strlen(KEY_PREFIX), 2 * KEY_BYTES + 1, secrets->keys[0], KEY_BYTES);
    line[sizeof line - 1] = '\n';
    char *draft = mem_printf("%s.new", secrets->path);
    bool ok = write_private(io, draft, bytes_make(line, sizeof line), err) &&
              io->rename(io, draft, secrets->path, err);
    sodium_memzero(line, sizeof line);
    free(draft);
    if (ok)
        log_info("made \"%s\", the key of stored secrets; keep a copy, since backups have none",
                 secrets->path);
    return ok;
}

/* The file may have come since the start, or from a try that failed at its last step. */
static bool need_key(struct secrets *secrets, struct error *err)
{
    if (secrets->key_count > 0)
        return true;
    bool ok = read_keys(secrets, err) || (err->code == ERROR_NOT_FOUND &&
                                          make_key_file(secrets, err) && read_keys(secrets, err));
    if (ok && io_sync_parent(secrets->io, secrets->path, err))
        return true;
    secrets->key_count = 0;
    return error_wrap(err, "secrets.key-file");
}

static bool check_folder(const char *path, struct error *err)
{
    char *copy = mem_strdup(path);
    bool ok = access(dirname(copy), W_OK) == 0 ||
              error_errno(err, errno, "\"%s\" is missing, and cannot be made", path);
    free(copy);
    return ok || error_hint(err, "Put the key there, or let the node write to that folder.");
}

bool secrets_open(struct io *io, const char *path, struct secrets **out, struct error *err)
{
    if (sodium_init() < 0)
        return error_set(err, ERROR_IO, "cannot start libsodium");
    struct secrets *secrets = mem_zalloc(1, sizeof *secrets);
    secrets->io = io;
    secrets->path = mem_strdup(path);
    if (read_keys(secrets, err) || (err->code == ERROR_NOT_FOUND && check_folder(path, err))) {
        *out = secrets;
        return true;
    }
    secrets_close(secrets);
    return error_wrap(err, "secrets.key-file");
}

void secrets_close(struct secrets *secrets)
{
    if (!secrets)
        return;
    sodium_memzero(secrets->keys, sizeof secrets->keys);
    free(secrets->path);
    free(secrets);
}

/* ---- Values ---- */

bool secret_is_sealed(const json_t *value)
{
    return json_object_get(value, "sealed") != NULL;
}

bool secrets_seal(struct secrets *secrets, const char *label, const json_t *value, json_t **out,
                  struct error *err)
{
    TRY(need_key(secrets, err));
    char *plain = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    size_t size = strlen(plain);
    struct buffer box = {0}, text = {0};
    uint8_t *nonce = buffer_extend(&box, NONCE_BYTES + size + TAG_BYTES);
    secrets->io->random(secrets->io, nonce, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(nonce + NONCE_BYTES, NULL, (const uint8_t *)plain,
                                               size, (const uint8_t *)label, strlen(label), NULL,
                                               nonce, secrets->keys[0]);
    buffer_base64(&text, buffer_bytes(&box));
    *out = json_pack("{s:i, s:s}", "sealed", SEALED_VERSION, "box", buffer_string(&text));
    free(plain);
    buffer_free(&box);
    buffer_free(&text);
    return true;
}

json_t *secrets_unseal(const struct secrets *secrets, const char *label, const json_t *sealed,
                       bool *is_old)
{
    const char *text = json_string_value(json_object_get(sealed, "box"));
    struct buffer box = {0}, plain = {0};
    bool is_whole = json_integer_value(json_object_get(sealed, "sealed")) == SEALED_VERSION &&
                    text && buffer_from_base64(&box, bytes_of(text)) &&
                    box.size > NONCE_BYTES + TAG_BYTES;
    json_t *value = NULL;
    for (size_t i = 0; is_whole && !value && i < secrets->key_count; i++) {
        size_t size = box.size - NONCE_BYTES - TAG_BYTES;
        if (crypto_aead_xchacha20poly1305_ietf_decrypt(
                buffer_reserve(&plain, size), NULL, NULL, box.data + NONCE_BYTES, size + TAG_BYTES,
                (const uint8_t *)label, strlen(label), box.data, secrets->keys[i]) != 0)
            continue;
        value = json_loadb((const char *)plain.data, size, JSON_DECODE_ANY, NULL);
        *is_old = i > 0;
    }
    buffer_free(&box);
    buffer_free(&plain);
    return value;
}

bool secrets_fail_locked(const struct secrets *secrets, struct error *err)
{
    error_set(err, ERROR_FORBIDDEN, "its secret was encrypted with a key that is not in \"%s\"",
              secrets->path);
    return error_hint(err, "Put the old key's line in that file and restart the node, or define "
                           "the job again with --replace.");
}
