/* remote.h: a command that is one call to /api/v1. */
#pragma once

#include "base/arena.h"
#include "cli/command.h"

struct remote_call {
    const char *method;
    /* What follows the path of the first operand's table, such as "/flush" or "". NULL addresses
     * the list of tables. */
    const char *suffix;
    json_t *body; /* or NULL; the reference is taken */
    /* Prints the answer for people. With --json it is printed as it came. One with "obstacles" is a
     * failure. */
    void (*print)(json_t *answer, struct arena *arena);
};

enum exit_status remote_run(const struct invocation *call, const struct remote_call *remote);

/* The same for a call with a body that waits for the table's maintenance, which a terminal sees. */
enum exit_status remote_run_long(const struct invocation *call, const struct remote_call *remote);
/* As remote_run, at any path; `suffix` does not count. */
enum exit_status remote_run_at(const struct invocation *call, const char *path,
                               const struct remote_call *remote);
enum exit_status remote_run_long_at(const struct invocation *call, const char *path,
                                    const struct remote_call *remote);

/* Members of an answer. These give "" and 0 for one that is missing. */
const char *answer_text(const json_t *object, const char *name);
int64_t answer_integer(const json_t *object, const char *name);
/* Its "result", as "would be created" after a "dry_run". */
const char *answer_result(const json_t *answer, struct arena *arena);
bool answer_is_plain(const json_t *table);
/* The sum of the members of a member, such as a table's "rescued". */
int64_t answer_total(const json_t *object, const char *name);
/* A member that lists strings, as "a, b". */
const char *answer_names(const json_t *object, const char *name, struct arena *arena);
/* A table's key as "store, item"; empty if it has none, or none yet. */
const char *answer_key(const json_t *table, struct arena *arena);
/* "1,200 rows in 3 files, 1.2 MiB", for the committed part of a table. */
const char *answer_contents(const json_t *table, struct arena *arena);
