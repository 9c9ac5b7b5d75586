#include "cli/help.h"

enum { HELP_COLUMN = 28 };

void help_print_overview(const struct command *const *commands, FILE *out)
{
    fputs("tarn: a Kafka port in, Iceberg tables out.\n\n"
          "Usage: tarn COMMAND [OPTIONS]\n\n"
          "Commands:\n",
          out);
    for (; *commands; commands++)
        if (!(*commands)->hidden)
            fprintf(out, "  %-10s %s\n", (*commands)->name, (*commands)->summary);
    fputs("\n`tarn COMMAND --help` gives a command's options and an example.\n"
          "`tarn --version` gives the version.\n",
          out);
}

static void print_options(const struct command_option *option)
{
    for (; option && option->name; option++) {
        int width = printf("  --%s%s%s%s", option->name, option->value ? " " : "",
                           option->value ? option->value : "", option->repeats ? "..." : "");
        if (width >= HELP_COLUMN - 1) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
    }
}

static void print_lines(const char *indent, const char *text)
{
    while (*text) {
        int size = (int)strcspn(text, "\n");
        printf("%s%.*s\n", indent, size, text);
        text += size + (text[size] == '\n');
    }
}

void help_print_command(const struct command *command)
{
    printf("Usage: tarn %s%s%s [OPTIONS]\n\n%s.\n", command->name, command->operands ? " " : "",
           command->operands ? command->operands : "", command->summary);
    if (command->details) {
        putchar('\n');
        print_lines("", command->details);
    }
    puts("\nOptions:");
    print_options(command->options);
    print_options(common_options);
    if (command->example) {
        puts("\nExample:");
        print_lines("  ", command->example);
    }
}
