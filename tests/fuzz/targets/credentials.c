/* What a client sends to prove who it is. */
#include "auth/scram.h"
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
