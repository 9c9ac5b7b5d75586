/* Turns a command line into an invocation, and runs it. */
#include "cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "cli/help.h"
#include "client/client.h"

enum common_option { COMMON_SERVER, COMMON_JSON, COMMON_HELP };

const struct command_option common_options[] = {
    [COMMON_SERVER] = {"server", "URL", "the node to ask (TARN_SERVER; " CLIENT_SERVER_DEFAULT ")",
                       false},
    [COMMON_JSON] = {"json", NULL, "print results and errors as JSON", false},
    [COMMON_HELP] = {"help", NULL, "print this help", false},
    {0},
};

struct parser {
    const struct command *const *commands;
    char **next; /* the words left, ending with NULL */
    struct invocation call;
    bool wants_help;
    bool options_ended;
};

static bool is_option(const char *word)
{
    /* "-" is standard input, and a query may start with an SQL comment. */
    return word[0] == '-' && word[1] && !isspace((unsigned char)word[strcspn(word, "= \t\r\n")]);
}

static const struct command_option *find_option(const struct command_option *option,
                                                struct nearest *nearest)
{
    for (; option && option->name; option++) {
        if (strcmp(option->name, nearest->typed) == 0)
            return option;
        nearest_offer(nearest, option->name);
    }
    return NULL;
}

static bool look_up_option(const struct command *command, const char *word,
                           const struct command_option **out, struct error *err)
{
    size_t dashes = strspn(word, "-");
    int size = (int)strcspn(word, "=");
    char *name = mem_copy(word + dashes, (size_t)size - dashes);
    struct nearest nearest = {.typed = name};
    *out = find_option(command ? command->options : NULL, &nearest);
    if (!*out)
        *out = find_option(common_options, &nearest);
    bool ok = *out && dashes == 2;
    if (!ok) {
        error_set(err, ERROR_INVALID, "unknown option \"%.*s\"", size, word);
        if (*out || nearest_is_close(&nearest))
            error_hint(err, "Did you mean --%s?", *out ? (*out)->name : nearest.best);
    }
    free(name);
    return ok;
}

static bool take_word(struct parser *parser, const struct command_option *option, const char **out,
                      struct error *err)
{
    const char *next = *parser->next;
    if (!next || (next[0] == '-' && next[1] == '-' && is_option(next))) {
        error_set(err, ERROR_INVALID, "--%s needs %s", option->name,
                  strchr(option->value, ' ') ? "two values" : "a value");
        return error_hint(err, "Write --%s %s.", option->name, option->value);
    }
    *out = *parser->next++;
    return true;
}

static bool take_values(struct parser *parser, const char *word, struct given_option *given,
                        struct error *err)
{
    const struct command_option *option = given->option;
    const char *equals = strchr(word, '=');
    given->value = equals ? equals + 1 : "";
    if (!option->value)
        return !equals || error_set(err, ERROR_INVALID, "--%s takes no value", option->name);
    TRY(equals || take_word(parser, option, &given->value, err));
    return !strchr(option->value, ' ') || take_word(parser, option, &given->second, err);
}

static bool parse_option(struct parser *parser, const char *word, struct error *err)
{
    struct invocation *call = &parser->call;
    struct given_option given = {0};
    TRY(look_up_option(call->command, word, &given.option, err));
    TRY(take_values(parser, word, &given, err));
    if (given.option == &common_options[COMMON_SERVER])
        call->server = given.value;
    else if (given.option == &common_options[COMMON_JSON])
        call->json = true;
    else if (given.option == &common_options[COMMON_HELP])
        parser->wants_help = true;
    else if (!given.option->repeats && option_given(call, given.option->name))
        return error_set(err, ERROR_INVALID, "--%s is given twice", given.option->name);
    else
        *ARRAY_PUSH(call->options, call->option_count) = given;
    return true;
}

static bool parse_command(struct parser *parser, const char *word, struct error *err)
{
    struct nearest nearest = {.typed = word};
    for (const struct command *const *command = parser->commands; *command; command++) {
        if (strcmp((*command)->name, word) == 0) {
            parser->call.command = *command;
            return true;
        }
        if (!(*command)->hidden)
            nearest_offer(&nearest, (*command)->name);
    }
    error_set(err, ERROR_INVALID, "unknown command \"%s\"", word);
    if (nearest_is_close(&nearest))
        error_hint(err, "Did you mean \"%s\"?", nearest.best);
    return false;
}

static bool parse_word(struct parser *parser, const char *word, struct error *err)
{
    struct invocation *call = &parser->call;
    bool may_be_option = !parser->options_ended;
    if (may_be_option && strcmp(word, "--") == 0)
        parser->options_ended = true;
    else if ((may_be_option && strcmp(word, "-h") == 0) ||
             (!call->command && strcmp(word, "help") == 0))
        parser->wants_help = true;
    else if (may_be_option && is_option(word))
        return parse_option(parser, word, err);
    else if (!call->command)
        return parse_command(parser, word, err);
    else
        *ARRAY_PUSH(call->operands, call->operand_count) = word;
    return true;
}

static bool check_operands(const struct invocation *call, struct error *err)
{
    const struct command *command = call->command;
    if (call->operand_count < (size_t)command->operands_min)
        return error_set(err, ERROR_INVALID, "%s needs %s", command->name, command->operands);
    size_t most = command->operands_max == OPERANDS_ANY ? SIZE_MAX : (size_t)command->operands_max;
    if (call->operands && call->operand_count > most)
        return error_set(err, ERROR_INVALID, "unexpected argument \"%s\"", call->operands[most]);
    return true;
}

/* Reads on after a mistake, so that a later --json or --help still counts. */
static bool parse(struct parser *parser, struct error *err)
{
    bool ok = true;
    struct error later;
    while (*parser->next)
        ok = parse_word(parser, *parser->next++, ok ? err : &later) && ok;
    return ok && (!parser->call.command || check_operands(&parser->call, err));
}

static char *server_url(const char *given)
{
    const char *text = given ? given : getenv("TARN_SERVER");
    if (!text || (!given && !*text))
        text = CLIENT_SERVER_DEFAULT;
    int size = (int)strlen(text);
    while (size > 0 && text[size - 1] == '/')
        size--;
    bool has_scheme =
        strstr(text, "://") || strncmp(text, CLIENT_UNIX_SCHEME, strlen(CLIENT_UNIX_SCHEME)) == 0;
    return mem_printf("%s%.*s", has_scheme ? "" : "http://", size, text);
}

static enum exit_status run(struct parser *parser)
{
    struct invocation *call = &parser->call;
    struct error err = {0};
    bool parsed = parse(parser, &err);
    if (parser->wants_help && call->command) {
        help_print_command(call->command);
        return EXIT_OK;
    }
    if (!parsed)
        return command_misuse(call, &err);
    if (!call->command) {
        help_print_overview(parser->commands, parser->wants_help ? stdout : stderr);
        return parser->wants_help ? EXIT_OK : EXIT_MISUSE;
    }
    /* An unset shell variable must not send `drop` to the default node. */
    if (call->server && !*call->server) {
        error_set(&err, ERROR_INVALID, "--server is empty");
        return command_misuse(call, &err);
    }
    char *server = server_url(call->server);
    call->server = server;
    enum exit_status status = call->command->run(call);
    free(server);
    return status;
}

enum exit_status command_main(const struct command *const *commands, int argc, char **argv)
{
    struct parser parser = {.commands = commands, .next = argv + (argc > 0)};
    enum exit_status status = EXIT_OK;
    if (argc == 2 && (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "version") == 0))
        puts("tarn " TARN_VERSION);
    else
        status = run(&parser);
    errno = EIO;
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK && errno != EPIPE) {
        struct error err;
        error_set(&err, ERROR_IO, "cannot write the output: %s", strerror(errno));
        status = command_fail(&parser.call, &err);
    }
    free(parser.call.operands);
    free(parser.call.options);
    return status;
}
