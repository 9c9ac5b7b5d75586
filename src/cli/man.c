/* `tarn man`: the manual page, from the table of commands. Installing runs it. */
#include <stdio.h>

#include "cli/commands.h"

static const char head[] =
    ".TH TARN 1 \"\" \"tarn " TARN_VERSION "\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "tarn \\- a Kafka port in, Iceberg tables out\n"
    ".SH SYNOPSIS\n"
    ".B tarn\n.I COMMAND\n.RI [ OPTIONS ]\n"
    ".SH DESCRIPTION\n"
    "In tarn a Kafka topic is an Iceberg table. Kafka clients write and consume it, and Iceberg\n"
    "engines query it.\n.B tarn serve\nruns a node, and most other commands ask one.\n"
    ".SH OPTIONS\n"
    "Every command takes these.\n";

static const char tail[] =
    ".SH \"EXIT STATUS\"\n"
    "0 for success, 1 for a failure, and 2 for misuse.\n"
    ".SH FILES\n"
    ".TP\n.I /etc/tarn/tarn.conf\nThe settings of the node that systemd runs.\n"
    ".TP\n.I /var/lib/tarn\nIts data.\n"
    ".SH \"SEE ALSO\"\n"
    "The manual, in\n.I share/doc/tarn\nunder the prefix that tarn is installed in.\n";

/* Prints a line or several, so that nothing in them is a request or an escape. */
static void print_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (at == text || at[-1] == '\n')
            fputs("\\&", stdout);
        if (*at == '\\' || *at == '-' || *at == '\'' || *at == '`')
            fputs(*at == '\\'  ? "\\e"
                  : *at == '-' ? "\\-"
                  : *at == '`' ? "\\(ga"
                               : "\\(aq",
                  stdout);
        else
            putchar(*at);
    }
}

static void print_line(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    puts(after);
}

static void print_options(const struct command_option *option)
{
    for (; option && option->name; option++) {
        fputs(".TP\n\\fB\\-\\-", stdout);
        print_text(option->name);
        print_line("\\fR \\fI", option->value ? option->value : "",
                   option->repeats ? "\\fR..." : "\\fR");
        print_line("", option->help, "");
    }
}

static void print_command(const struct command *command)
{
    printf(".SS\ntarn %s", command->name);
    print_line(" \\fI", command->operands ? command->operands : "", "\\fR");
    print_line("", command->summary, ".");
    if (command->details)
        print_line(".PP\n", command->details, "");
    print_options(command->options);
    if (command->example)
        print_line(".PP\nExample:\n.RS\n.EX\n", command->example, "\n.EE\n.RE");
}

static enum exit_status run(const struct invocation *call)
{
    (void)call;
    fputs(head, stdout);
    print_options(common_options);
    puts(".SH COMMANDS");
    for (const struct command *const *command = all_commands; *command; command++)
        if (!(*command)->hidden)
            print_command(*command);
    fputs(tail, stdout);
    return EXIT_OK;
}

const struct command command_man = {
    .name = "man",
    .summary = "Print the manual page, in roff",
    .example = "tarn man | man -l -",
    .hidden = true,
    .run = run,
};
