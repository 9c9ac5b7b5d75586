/* `tarn completion`: the script that makes a shell ask `tarn complete`. */
#include <stdio.h>

#include "catalog/units.h"
#include "cli/commands.h"

static const unsigned char bash_script[] = {
#include "tarn.bash.inc"
};
static const unsigned char zsh_script[] = {
#include "tarn.zsh.inc"
};
static const unsigned char fish_script[] = {
#include "tarn.fish.inc"
};

static enum exit_status run(const struct invocation *call)
{
    static const char *const shells[] = {"bash", "zsh", "fish", NULL};
    static const unsigned char *const scripts[] = {bash_script, zsh_script, fish_script};
    struct error err;
    int shell;
    if (!units_parse_choice(call->operands[0], shells, &shell, &err))
        return command_misuse(call, &err);
    const char *script = (const char *)scripts[shell];
    if (!call->json) {
        fputs(script, stdout);
        return EXIT_OK;
    }
    json_t *answer = json_pack("{s:s,s:s}", "shell", shells[shell], "script", script);
    command_print_json(answer);
    json_decref(answer);
    return EXIT_OK;
}

const struct command command_completion = {
    .name = "completion",
    .operands = "bash|zsh|fish",
    .operands_min = 1,
    .operands_max = 1,
    .summary = "Print a shell's completion script",
    .details = "The package and `make install` put these in place already.",
    .example = "tarn completion bash > ~/.local/share/bash-completion/completions/tarn",
    .run = run,
};
