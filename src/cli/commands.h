/* commands.h: every command, in the order that `tarn --help` lists them. */
#pragma once

#include "cli/command.h"

/* clang-format off */
#define COMMANDS(X) \
    X(demo) \
    X(serve) \
    X(create) \
    X(adopt) \
    X(move) \
    X(backup) \
    X(restore) \
    X(verify) \
    X(rebuild) \
    X(cdc) \
    X(mirror) \
    X(pipeline) \
    X(route) \
    X(check) \
    X(alter) \
    X(drop) \
    X(undrop) \
    X(tables) \
    X(describe) \
    X(load) \
    X(flush) \
    X(compact) \
    X(jobs) \
    X(groups) \
    X(hold) \
    X(wait) \
    X(history) \
    X(tag) \
    X(rollback) \
    X(redrive) \
    X(erase) \
    X(sql) \
    X(view) \
    X(macro) \
    X(user) \
    X(worker) \
    X(tail) \
    X(get) \
    X(completion) \
    X(complete) \
    X(man) \
    /* Each X(NAME) stands for `command_NAME`. */
/* clang-format on */

#define COMMAND_DECLARE(name) extern const struct command command_##name;
COMMANDS(COMMAND_DECLARE)

extern const struct command *const all_commands[]; /* ends with NULL */
