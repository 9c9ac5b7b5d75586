#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

enum { TARGETS_MAX = 100 };

static const struct fuzz_target *targets[TARGETS_MAX + 1];
static size_t target_count;

void fuzz_fail(const char *what, const char *file, int line)
{
    fprintf(stderr, "%s:%d: a property does not hold: %s\n", file, line, what);
    abort();
}

void fuzz_register(const struct fuzz_target *target)
{
    fuzz_require(target_count < TARGETS_MAX);
    size_t at = target_count++;
    for (; at > 0 && strcmp(targets[at - 1]->name, target->name) > 0; at--)
        targets[at] = targets[at - 1];
    targets[at] = target;
}

const struct fuzz_target *fuzz_target_at(size_t index)
{
    return targets[index];
}

const struct fuzz_target *fuzz_find(const char *name)
{
    for (size_t i = 0; i < target_count; i++)
        if (strcmp(targets[i]->name, name) == 0)
            return targets[i];
    fprintf(stderr, "there is no fuzz target \"%s\"\n", name);
    exit(2);
}

bool fuzz_run(const struct fuzz_target *target, struct bytes data)
{
    struct fuzz_input input = {.rest = data.size ? data : bytes_of(""), .held = json_array()};
    bool is_accepted = target->run(&input);
    json_decref(input.held);
    arena_free(&input.arena);
    return is_accepted;
}

static struct bytes next_part(struct fuzz_input *input)
{
    struct bytes rest = input->rest;
    const uint8_t *divider = memmem(rest.data, rest.size, FUZZ_DIVIDER, strlen(FUZZ_DIVIDER));
    size_t size = divider ? (size_t)(divider - rest.data) : rest.size;
    size_t used = divider ? size + strlen(FUZZ_DIVIDER) : size;
    input->rest = bytes_make(rest.data + used, rest.size - used);
    input->is_used_up = !divider;
    return bytes_make(rest.data, size);
}

struct bytes fuzz_padded(struct fuzz_input *input, size_t padding)
{
    struct bytes part = next_part(input);
    uint8_t *copy = arena_alloc(&input->arena, part.size + padding, 1);
    memcpy(copy, part.data, part.size);
    /* Bytes that would carry a careless reader on. */
    memset(copy + part.size, "\"}1\xff"[part.size % 4], padding);
    return bytes_make(copy, part.size);
}

struct bytes fuzz_bytes(struct fuzz_input *input)
{
    return fuzz_padded(input, 0);
}

const char *fuzz_text(struct fuzz_input *input)
{
    struct bytes part = next_part(input);
    return arena_copy(&input->arena, part.data, strnlen((const char *)part.data, part.size));
}

json_t *fuzz_json(struct fuzz_input *input)
{
    struct bytes part = next_part(input);
    json_t *value = json_loadb((const char *)part.data, part.size, 0, NULL);
    json_array_append_new(input->held, value);
    return value;
}

struct buffer fuzz_buffer(struct fuzz_input *input)
{
    struct bytes part = next_part(input);
    struct buffer buffer = {0};
    buffer_reserve(&buffer, part.size);
    buffer_append(&buffer, part.data, part.size);
    return buffer;
}

bool fuzz_is_json(struct bytes text)
{
    json_error_t error;
    size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_t *value = json_loadb(text.data ? (const char *)text.data : "", text.size, flags, &error);
    bool is_json = value || json_error_code(&error) == json_error_numeric_overflow ||
                   json_error_code(&error) == json_error_null_byte_in_key;
    json_decref(value);
    return is_json;
}

void fuzz_touch(struct bytes bytes)
{
    free(mem_copy(bytes.data, bytes.size));
}

void seeds_add_part(struct fuzz_seeds *seeds, struct bytes part)
{
    buffer_append(&seeds->next, part.data, part.size);
    buffer_text(&seeds->next, FUZZ_DIVIDER);
}

void seeds_finish(struct fuzz_seeds *seeds, struct bytes part)
{
    buffer_append(&seeds->next, part.data, part.size);
    store_le32(buffer_extend(&seeds->all, 4), (uint32_t)seeds->next.size);
    buffer_append(&seeds->all, seeds->next.data, seeds->next.size);
    buffer_free(&seeds->next);
}
