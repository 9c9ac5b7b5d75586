/* `tarn complete -- WORD...`: what the last word of a command line could become, from the table of
 * commands. Each line is a word, perhaps with a tab and a description. The line ":files" asks the
 * shell for paths. No node is asked. */
#include <ctype.h>
#include <stdio.h>

#include "cli/commands.h"

/* What stands before the word that is being typed. */
struct context {
    const struct command *command;
    const struct command_option *option; /* that awaits a value; or NULL */
    size_t operand_count;
    bool options_ended;
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const struct command *find_command(const char *name)
{
    const struct command *const *command = all_commands;
    while (*command && strcmp((*command)->name, name) != 0)
        command++;
    return *command;
}

static const struct command_option *find_option(const struct command_option *option,
                                                const char *name)
{
    for (; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

static void take_word(struct context *context, const char *word)
{
    if (context->option) {
        context->option = NULL;
    } else if (!context->options_ended && starts_with(word, "--")) {
        const struct command_option *option =
            find_option(context->command ? context->command->options : NULL, word + 2);
        option = option ? option : find_option(common_options, word + 2);
        context->option = option && option->value ? option : NULL;
        context->options_ended = !word[2];
    } else if (context->command) {
        context->operand_count++;
    } else {
        context->command = find_command(word);
    }
}

static void offer_options(const struct command_option *option, const char *typed)
{
    for (; option && option->name; option++)
        if (starts_with(option->name, typed + strspn(typed, "-")))
            printf("--%s\t%s\n", option->name, option->help);
}

/* `usage` starts with one word of the help, such as FILE... or [show|pause. In it, what is in lower
 * case stands for itself. */
static void offer_values(const char *usage, const char *typed)
{
    static const char *const paths[] = {"FILE", "DIR", "FOLDER", "SOURCE", "DESTINATION"};
    usage += strspn(usage, "[");
    for (size_t i = 0; i < ARRAY_COUNT(paths); i++)
        if (starts_with(usage, paths[i]))
            puts(":files");
    for (bool has_more = true; has_more; usage++) {
        size_t size = strcspn(usage, "| ]");
        if (islower((unsigned char)*usage) && strlen(typed) <= size && starts_with(usage, typed))
            printf("%.*s\n", (int)size, usage);
        usage += size;
        has_more = *usage == '|';
    }
}

static void offer_operands(const struct context *context, const char *typed)
{
    const char *usage = context->command->operands;
    for (size_t i = 0; usage && i < context->operand_count; i++) {
        const char *space = strchr(usage, ' ');
        if (space || !strstr(usage, "..."))
            usage = space ? space + 1 : NULL;
    }
    if (usage)
        offer_values(usage, typed);
}

static enum exit_status run(const struct invocation *call)
{
    struct context context = {0};
    for (size_t i = 0; i + 1 < call->operand_count; i++)
        take_word(&context, call->operands[i]);
    const char *typed = call->operands[call->operand_count - 1];
    if (context.option) {
        offer_values(context.option->value, typed);
    } else if (*typed == '-' && !context.options_ended) {
        offer_options(context.command ? context.command->options : NULL, typed);
        offer_options(common_options, typed);
    } else if (context.command) {
        offer_operands(&context, typed);
    } else {
        for (const struct command *const *command = all_commands; *command; command++)
            if (!(*command)->hidden && starts_with((*command)->name, typed))
                printf("%s\t%s\n", (*command)->name, (*command)->summary);
    }
    return EXIT_OK;
}

const struct command command_complete = {
    .name = "complete",
    .operands = "WORD...",
    .operands_min = 1,
    .operands_max = OPERANDS_ANY,
    .summary = "Print what the last word could become, for a shell",
    .example = "tarn complete -- load --form",
    .hidden = true,
    .run = run,
};
