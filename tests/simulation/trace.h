/* trace.h: one seed's dice, the record of what it did, and its verdict. A seed has a process to
 * itself, so this and the other parts keep their state in globals. */
#pragma once

#include <stdnoreturn.h>

#include "base/bytes.h"
#include "base/error.h"

void trace_start(uint64_t seed, bool is_printed);

uint32_t roll(uint64_t sides);
bool one_in(uint32_t count);
/* From 1 to `most`, with each power of two as likely as the next. */
uint32_t roll_scale(uint32_t most);

/* Both go into the hash. A note is printed too, if the trace is. */
PRINTF(1) void note(const char *format, ...);
void trace_mix(struct bytes data);
bool trace_is_printed(void);
uint64_t trace_hash(void);

PRINTF(1) noreturn void fail(const char *format, ...);

#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
/* For a call of the checker's own, which no fault reaches. `err` is a `struct error`. */
#define MUST(call, err) CHECK(call, "%s", (err).message)
