/* fuzz.h: what a fuzz target is made of. docs/testing.md tells how to run them.
 *
 * An input is one or more parts, with FUZZ_DIVIDER between them. A target that needs several
 * things, such as a schema and values, takes a part for each. Parts that are missing are empty. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/buffer.h"

#define FUZZ_DIVIDER "\n~\n"

struct fuzz_input {
    struct bytes rest;
    bool is_used_up;
    struct arena arena; /* for the target too; freed after it has run */
    json_t *held;
};

/* Inputs, each after its size in 4 bytes. */
struct fuzz_seeds {
    struct buffer all;
    struct buffer next; /* the parts of the one in the making */
};

struct fuzz_target {
    const char *name;
    /* Whether the parser accepted the input. It must accept every seed, so none can go stale. */
    bool (*run)(struct fuzz_input *input);
    /* Optional: adds seeds from tarn's own writers to those in seeds/NAME.txt. */
    void (*sow)(struct fuzz_seeds *seeds);
};

/* Defines a target, which the programs find by its name. */
#define FUZZ_TARGET(name, run, sow)                                                                \
    static const struct fuzz_target target_##name = {#name, run, sow};                             \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        fuzz_register(&target_##name);                                                             \
    }

/* A property that holds for every input. */
#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
/* A call that fills `err`, and must succeed. */
#define fuzz_require_ok(call, err)                                                                 \
    ((call) ? (void)0 : fuzz_fail((err)->message, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *what, const char *file, int line);

/* ---- The next part. Each is a copy that ends where its memory does. ---- */

struct bytes fuzz_bytes(struct fuzz_input *input);
/* With `padding` more bytes that may be read. */
struct bytes fuzz_padded(struct fuzz_input *input, size_t padding);
/* Up to its first NUL. */
const char *fuzz_text(struct fuzz_input *input);
/* Borrowed. NULL unless it is JSON. */
json_t *fuzz_json(struct fuzz_input *input);
/* For a parser that takes a buffer, which the caller frees. */
struct buffer fuzz_buffer(struct fuzz_input *input);

/* Whether jansson can read it, large numbers and NULs aside. */
bool fuzz_is_json(struct bytes text);
/* Reads every byte, so that the sanitizer checks the range. */
void fuzz_touch(struct bytes bytes);

/* ---- Seeds ---- */

void seeds_add_part(struct fuzz_seeds *seeds, struct bytes part);
/* Adds a seed's last part. */
void seeds_finish(struct fuzz_seeds *seeds, struct bytes part);

/* ---- For the two programs ---- */

void fuzz_register(const struct fuzz_target *target);
/* In the order of their names; NULL past the last. */
const struct fuzz_target *fuzz_target_at(size_t index);
/* Ends the program if there is none. */
const struct fuzz_target *fuzz_find(const char *name);
bool fuzz_run(const struct fuzz_target *target, struct bytes data);
