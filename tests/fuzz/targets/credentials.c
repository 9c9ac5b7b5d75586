/* What a client sends to prove who it is, and stored secrets. */
#include "auth/scram.h"
#include "auth/secrets.h"
#include "targets/disk.h"

/* The client's two messages. "@" in the second stands for the nonce. No proof is that of a verifier
 * of zeros, so an exchange that is well formed ends in a refusal of the password. */
static bool run_scram(struct fuzz_input *input)
{
    struct sim *sim = sim_new(1);
    struct scram scram = {0};
    struct buffer said = {0}, last = {0};
    struct error err;
    if (scram_begin(&scram, SCRAM_SHA_256, fuzz_bytes(input), &err)) {
        scram_challenge(&scram, &(struct scram_verifier){.iterations = 1}, sim_io(sim), &said);
        struct bytes typed = fuzz_bytes(input);
        for (size_t i = 0; i < typed.size; i++)
            buffer_append(&last, typed.data[i] == '@' ? scram.nonce.data : &typed.data[i],
                          typed.data[i] == '@' ? scram.nonce.size : 1);
        uint8_t *exact = arena_alloc(&input->arena, last.size, 1);
        memcpy(exact, buffer_string(&last), last.size);
        fuzz_require(!scram_finish(&scram, bytes_make(exact, last.size), &said, &err));
    }
    scram_free(&scram);
    buffer_free(&said);
    buffer_free(&last);
    sim_free(sim);
    return err.code == ERROR_FORBIDDEN;
}

FUZZ_TARGET(scram, run_scram, NULL)

/* A key file and a sealed value. What the file's key seals opens again, under its own label. */
static bool run_secrets(struct fuzz_input *input)
{
    struct disk disk = disk_open();
    struct secrets *secrets = NULL;
    json_t *value = json_string("a password"), *sealed = NULL;
    struct error err;
    bool is_old;
    disk_write(&disk, "/data/key", fuzz_bytes(input));
    bool ok = secrets_open(disk.io, "/data/key", &secrets, &err) &&
              secrets_seal(secrets, "job", value, &sealed, &err);
    if (ok) {
        json_t *opened = secrets_unseal(secrets, "job", sealed, &is_old);
        fuzz_require(json_equal(opened, value) && !secrets_unseal(secrets, "jo", sealed, &is_old));
        json_decref(opened);
        const json_t *given = fuzz_json(input);
        fuzz_require(!secret_is_sealed(given) || !secrets_unseal(secrets, "job", given, &is_old));
    }
    json_decref(sealed);
    json_decref(value);
    secrets_close(secrets);
    disk_close(&disk);
    return ok;
}

FUZZ_TARGET(secrets, run_secrets, NULL)
