/* test.h: cmocka, and what every unit test needs beside it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "support/random.h"

/* Fails the test with the error's message unless `call` succeeds. */
#define assert_ok(call, err)                                                                       \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s: %s", #call, (err)->message);                                             \
    } while (0)

/* A new empty folder, to be passed to test_folder_remove, which also frees the name. */
char *test_folder_make(void);
void test_folder_remove(char *folder);
