/* command.h: what a `tarn` command is made of.
 *
 * A command lives in its own file, which defines `const struct command command_NAME`, and is one
 * line of src/cli/commands.h. Parsing, --help, --server, --json and the exit status come from here.
 */
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

enum exit_status { EXIT_OK = 0, EXIT_FAILED = 1, EXIT_MISUSE = 2 };

enum { OPERANDS_ANY = -1 };

struct command_option {
    const char *name; /* without the dashes */
    /* Its value in the help, such as "N"; NULL for a flag. With two words it takes two values. */
    const char *value;
    const char *help;
    bool repeats; /* otherwise giving it twice is misuse */
};

/* Those that every command takes. Ends with `{0}`. */
extern const struct command_option common_options[];

struct invocation;

struct command {
    const char *name;
    const char *operands; /* in the help: "TOPIC FILE...", or NULL */
    int operands_min;
    int operands_max;                     /* or OPERANDS_ANY */
    const char *summary;                  /* one line, with no full stop */
    const char *details;                  /* more lines for --help, or NULL */
    const char *example;                  /* one or more whole command lines */
    const struct command_option *options; /* ends with `{0}`; or NULL */
    bool hidden;                          /* left out of the list of commands */
    enum exit_status (*run)(const struct invocation *call);
};

struct given_option {
    const struct command_option *option;
    const char *value;  /* "" for a flag */
    const char *second; /* if the option takes two */
};

/* A command line that has been checked against its command. Strings last until the process ends. */
struct invocation {
    const struct command *command;
    const char
        *server; /* --server, TARN_SERVER or the local node: a URL with no slash at the end */
    bool json;   /* --json */
    const char **operands;
    size_t operand_count;
    struct given_option *options; /* the command's own, in the order typed */
    size_t option_count;
};

/* Each `name` below must be one of the command's options. */

bool option_given(const struct invocation *call, const char *name);
/* NULL if it was not given. */
const char *option_value(const struct invocation *call, const char *name);
/* The value given at `index` for an option that repeats, or NULL past the last. */
const char *option_value_at(const struct invocation *call, const char *name, size_t index);

/* These leave `*out` alone if the option was not given. Pass their errors to command_misuse. */
bool option_integer(const struct invocation *call, const char *name, int64_t min, int64_t max,
                    int64_t *out, struct error *err);
/* `*out` becomes an index into `choices`, which ends with NULL. */
bool option_choice(const struct invocation *call, const char *name, const char *const *choices,
                   int *out, struct error *err);
/* Adds each NAME=VALUE of an option that repeats to `object`, as strings. */
bool option_pairs(const struct invocation *call, const char *name, json_t *object,
                  struct error *err);

/* Prints the message and the hint on standard error; with --json, as one line of
 * {"error": {"message", "hint", "type"}}. */
void command_print_error(const struct invocation *call, const struct error *err);
/* These print the error and give the status for `run` to return. */
enum exit_status command_fail(const struct invocation *call, const struct error *err);
enum exit_status command_misuse(const struct invocation *call, const struct error *err);

/* Prints a value on standard output, as one line of JSON. */
void command_print_json(const json_t *value);

/* Runs the command line against `commands`, which ends with NULL. */
enum exit_status command_main(const struct command *const *commands, int argc, char **argv);
