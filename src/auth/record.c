#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "auth/internal.h"
#include "base/memory.h"

enum { RECORD_VERSION = 1 };

static const char *const hash_names[SCRAM_HASH_COUNT] = {"SCRAM-SHA-256", "SCRAM-SHA-512"};

static char *dump(json_t *json)
{
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

static json_t *hex(const uint8_t *data, size_t size)
{
    char text[2 * SCRAM_KEY_BYTES_MAX + 1];
    return json_string(sodium_bin2hex(text, sizeof text, data, size));
}

static bool from_hex(const char *text, uint8_t *out, size_t size)
{
    return strlen(text) == 2 * size &&
           sodium_hex2bin(out, size, text, 2 * size, NULL, NULL, NULL) == 0;
}

char *user_format(const struct user *user)
{
    json_t *verifiers = json_object();
    for (enum scram_hash hash = 0; user->password_id && hash < SCRAM_HASH_COUNT; hash++) {
        const struct scram_verifier *verifier = &user->verifiers[hash];
        json_object_set_new(verifiers, hash_names[hash],
                            json_pack("{s:i, s:o, s:o, s:o}", "iterations",
                                      (int)verifier->iterations, "salt",
                                      hex(verifier->salt, SCRAM_SALT_BYTES), "stored_key",
                                      hex(verifier->stored_key, digest_size(hash)), "server_key",
                                      hex(verifier->server_key, digest_size(hash))));
    }
    return dump(json_pack("{s:i, s:I, s:I, s:I, s:o, s:o}", "version", RECORD_VERSION, "id",
                          (json_int_t)user->id, "created_ms", (json_int_t)user->created_ms,
                          "password_id", (json_int_t)user->password_id, "verifiers", verifiers,
                          "grants", json_deep_copy(user->grants)));
}

char *token_format(const struct token *token)
{
    return dump(json_pack("{s:i, s:I, s:I, s:I, s:I, s:I, s:s}", "version", RECORD_VERSION, "id",
                          (json_int_t)token->id, "user_id", (json_int_t)token->user_id, "origin_id",
                          (json_int_t)token->origin_id, "created_ms", (json_int_t)token->created_ms,
                          "expires_ms", (json_int_t)token->expires_ms, "label", token->label));
}

static bool read_verifier(json_t *json, enum scram_hash hash, struct scram_verifier *out)
{
    const char *salt, *stored_key, *server_key;
    int iterations;
    TRY(json_unpack(json, "{s:i, s:s, s:s, s:s}", "iterations", &iterations, "salt", &salt,
                    "stored_key", &stored_key, "server_key", &server_key) == 0);
    out->iterations = (uint32_t)iterations;
    return iterations > 0 && from_hex(salt, out->salt, SCRAM_SALT_BYTES) &&
           from_hex(stored_key, out->stored_key, digest_size(hash)) &&
           from_hex(server_key, out->server_key, digest_size(hash));
}

static bool read_user(json_t *json, const char *name, void *out)
{
    struct user *user = out;
    json_int_t id, created_ms, password_id;
    json_t *verifiers, *grants;
    TRY(json_unpack(json, "{s:I, s:I, s:I, s:o, s:o}", "id", &id, "created_ms", &created_ms,
                    "password_id", &password_id, "verifiers", &verifiers, "grants", &grants) == 0);
    TRY(id > 0 && json_is_object(grants) && strlen(name) <= USER_NAME_BYTES_MAX);
    for (enum scram_hash hash = 0; password_id && hash < SCRAM_HASH_COUNT; hash++)
        TRY(read_verifier(json_object_get(verifiers, hash_names[hash]), hash,
                          &user->verifiers[hash]));
    user->id = (uint64_t)id;
    user->password_id = (uint64_t)password_id;
    user->created_ms = created_ms;
    user->grants = json_incref(grants);
    snprintf(user->name, sizeof user->name, "%s", name);
    return true;
}

static bool read_token(json_t *json, const char *hash, void *out)
{
    struct token *token = out;
    json_int_t id, user_id, origin_id, created_ms, expires_ms;
    const char *label;
    TRY(json_unpack(json, "{s:I, s:I, s:I, s:I, s:I, s:s}", "id", &id, "user_id", &user_id,
                    "origin_id", &origin_id, "created_ms", &created_ms, "expires_ms", &expires_ms,
                    "label", &label) == 0);
    *token = (struct token){.id = (uint64_t)id,
                            .user_id = (uint64_t)user_id,
                            .origin_id = (uint64_t)origin_id,
                            .created_ms = created_ms,
                            .expires_ms = expires_ms};
    snprintf(token->hash, sizeof token->hash, "%s", hash);
    snprintf(token->label, sizeof token->label, "%s", label);
    return id > 0 && strlen(hash) == DIGEST_TEXT_BYTES - 1;
}

/* Gives `size` new bytes, as `read` has filled them; or NULL. */
static void *parse(const struct fact *fact, bool (*read)(json_t *, const char *, void *),
                   size_t size, struct error *err)
{
    json_t *json = json_loads(fact->value, 0, NULL);
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    void *record = mem_zalloc(1, size);
    bool ok = version == RECORD_VERSION && read(json, fact->name, record);
    json_decref(json);
    if (ok)
        return record;
    free(record);
    bool is_newer = version > RECORD_VERSION;
    error_format(err, is_newer ? ERROR_UNSUPPORTED : ERROR_CORRUPT, "the %s \"%.64s\" %s",
                 fact->kind, fact->name, is_newer ? "has a newer format" : "cannot be read");
    error_format_hint(err, is_newer ? "Run the newer tarn that made it."
                                    : "Restore metastore.db from a backup.");
    return NULL;
}

bool user_parse(const struct fact *fact, struct user **out, struct error *err)
{
    return (*out = parse(fact, read_user, sizeof **out, err)) != NULL;
}

bool token_parse(const struct fact *fact, struct token **out, struct error *err)
{
    return (*out = parse(fact, read_token, sizeof **out, err)) != NULL;
}

void user_free(void *pointer)
{
    struct user *user = pointer;
    if (!user)
        return;
    json_decref(user->grants);
    json_decref(user->namespaces);
    free(user);
}
