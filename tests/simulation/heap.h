/* heap.h: failed allocations. This program's malloc stands before the C library's, so it reaches
 * SQLite, jansson and the other libraries as well as tarn. */
#pragma once

#include <stdbool.h>

/* Whose code is running. The checker's allocations never fail. */
enum actor { ACTOR_CHECKER, ACTOR_NODE, ACTOR_WORKER };

/* Gives the actor that it replaces. */
enum actor act_as(enum actor actor);

#define AS_NODE(statement)                                                                         \
    do {                                                                                           \
        enum actor before = act_as(ACTOR_NODE);                                                    \
        statement;                                                                                 \
        act_as(before);                                                                            \
    } while (0)

/* Fails the `count`th allocation from now; 0 disarms. */
void heap_fail_after(unsigned count);
/* `failed` runs at each failure. `stops` must not return: it runs if the actor then aborts. */
void heap_start(void (*failed)(void), void (*stops)(enum actor actor));
/* Ends the time in which an abort counts as the last failure's doing. */
void heap_forget_failure(void);
