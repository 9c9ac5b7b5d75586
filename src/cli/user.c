#include <stdio.h>

#include "cli/commands.h"
#include "cli/definition.h"
#include "cli/display.h"
#include "cli/password.h"
#include "cli/remote.h"
#include "client/client.h"
#include "node/admin.h"

#define USERS "/api/v1/users"

/* ---- Answers ---- */

static const char *join(const json_t *items, const char *first, const char *second,
                        struct arena *arena)
{
    const char *text = "";
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        text = arena_printf(arena, "%s%s%s%s%s", text, i ? ", " : "", answer_text(item, first),
                            second ? " " : "", second ? answer_text(item, second) : "");
    }
    return *text ? text : "none";
}

static const char *grants_of(const json_t *user, struct arena *arena)
{
    return join(json_object_get(user, "grants"), "right", "on", arena);
}

static const char *tokens_of(const json_t *user, struct arena *arena)
{
    return join(json_object_get(user, "tokens"), "label", NULL, arena);
}

static void print_user(json_t *user, struct arena *arena)
{
    printf("%s\n  grants: %s\n  tokens: %s\n", answer_text(user, "user"), grants_of(user, arena),
           tokens_of(user, arena));
}

static void print_list(json_t *answer, struct arena *arena)
{
    const json_t *users = json_object_get(answer, "users");
    if (json_array_size(users) == 0) {
        puts("No users yet, so the node asks for no credentials. `tarn user add NAME` changes "
             "that.");
        return;
    }
    struct grid grid = {.layout = "llll"};
    grid_row(&grid, "NAME", "PASSWORD", "TOKENS", "GRANTS");
    for (size_t i = 0; i < json_array_size(users); i++) {
        const json_t *user = json_array_get(users, i);
        grid_row(&grid, answer_text(user, "user"),
                 json_is_true(json_object_get(user, "has_password")) ? "yes" : "no",
                 tokens_of(user, arena), grants_of(user, arena));
    }
    grid_print(&grid);
}

static void print_added(json_t *user, struct arena *arena)
{
    (void)arena;
    const char *name = answer_text(user, "user");
    if (json_is_true(json_object_get(user, "admin")))
        printf("%s: added as the administrator. The node now needs credentials: set TARN_USER and "
               "TARN_PASSWORD.\n",
               name);
    else
        printf("%s: added, with no rights yet. `tarn user grant %s` gives some.\n", name, name);
}

static void print_changed(json_t *user, struct arena *arena)
{
    (void)arena;
    printf("%s: password changed\n", answer_text(user, "user"));
}

static void print_dropped(json_t *answer, struct arena *arena)
{
    (void)arena;
    printf("%s: %sdropped\n", answer_text(answer, "user"),
           json_is_true(json_object_get(answer, "dropped")) ? "" : "would be ");
}

static void print_token(json_t *answer, struct arena *arena)
{
    (void)arena;
    puts(answer_text(answer, "token"));
}

/* ---- Actions ---- */

/* Calls the path of the user, then `part`, then the further operands. */
static enum exit_status ask(const struct invocation *call, const char *part,
                            const struct remote_call *remote)
{
    struct buffer path = {0};
    buffer_text(&path, USERS);
    for (size_t i = 1; i < call->operand_count; i++) {
        buffer_byte(&path, '/');
        /* An empty segment would be skipped, and so address something else. */
        client_escape(&path, *call->operands[i] ? call->operands[i] : " ");
        buffer_text(&path, i == 1 ? part : "");
    }
    enum exit_status status = remote_run_at(call, buffer_string(&path), remote);
    buffer_free(&path);
    return status;
}

static bool put_password(const struct invocation *call, json_t *body, struct error *err)
{
    struct buffer text = {0};
    bool ok = password_read(option_value(call, "password-file"), &text, err) &&
              definition_put(body, "password", buffer_string(&text), err);
    buffer_free(&text);
    return ok;
}

static enum exit_status add(const struct invocation *call)
{
    json_t *body = json_object();
    struct error err;
    if (option_given(call, "no-password") || put_password(call, body, &err))
        return ask(call, "", &(struct remote_call){"PUT", NULL, body, print_added});
    json_decref(body);
    return command_fail(call, &err);
}

static enum exit_status set_password(const struct invocation *call)
{
    const char *data = option_value(call, "data");
    json_t *body = json_object();
    struct error err;
    bool ok = put_password(call, body, &err);
    if (ok && !data)
        return ask(call, "/password", &(struct remote_call){"PUT", NULL, body, print_changed});
    ok = ok && admin_reset_password(data, call->operands[1], answer_text(body, "password"), &err);
    json_decref(body);
    if (!ok)
        return command_fail(call, &err);
    json_t *answer = json_pack("{s:s}", "user", call->operands[1]);
    if (call->json)
        command_print_json(answer);
    else
        print_changed(answer, NULL);
    json_decref(answer);
    return EXIT_OK;
}

static enum exit_status drop(const struct invocation *call)
{
    return ask(call, option_given(call, "dry-run") ? "?dry_run=true" : "",
               &(struct remote_call){"DELETE", NULL, NULL, print_dropped});
}

static enum exit_status list(const struct invocation *call)
{
    return ask(call, "",
               &(struct remote_call){"GET", NULL, NULL,
                                     call->operand_count > 1 ? print_user : print_list});
}

static enum exit_status grant(const struct invocation *call)
{
    return ask(call, "/grants", &(struct remote_call){"PUT", NULL, NULL, print_user});
}

static enum exit_status revoke_grant(const struct invocation *call)
{
    return ask(call, "/grants", &(struct remote_call){"DELETE", NULL, NULL, print_user});
}

static enum exit_status token(const struct invocation *call)
{
    if (option_given(call, "revoke"))
        return ask(call, "/tokens", &(struct remote_call){"DELETE", NULL, NULL, print_user});
    json_t *body = json_object();
    const char *lifetime = option_value(call, "expires-in");
    struct error err;
    if (!lifetime || definition_put(body, "expires_in", lifetime, &err))
        return ask(call, "/tokens", &(struct remote_call){"POST", NULL, body, print_token});
    json_decref(body);
    return command_misuse(call, &err);
}

static const struct action {
    const char *name;
    const char *operands;
    const char *options; /* each between spaces */
    enum exit_status (*run)(const struct invocation *call);
    unsigned operands_min;
    unsigned operands_max;
} actions[] = {
    {"list", "[NAME]", "", list, 0, 1},
    {"add", "NAME", " password-file no-password ", add, 1, 1},
    {"password", "NAME", " password-file data ", set_password, 1, 1},
    {"drop", "NAME", " dry-run ", drop, 1, 1},
    {"grant", "NAME RIGHTS ON", "", grant, 3, 3},
    {"revoke", "NAME RIGHTS ON", "", revoke_grant, 3, 3},
    {"token", "NAME LABEL", " expires-in revoke ", token, 2, 2},
};

static bool check_use(const struct invocation *call, const struct action *action, struct error *err)
{
    size_t count = call->operand_count ? call->operand_count - 1 : 0;
    if (count < action->operands_min || count > action->operands_max) {
        error_set(err, ERROR_INVALID, "`tarn user %s` takes %s", action->name, action->operands);
        return error_hint(err,
                          "Quote a '*'. A password is asked for, or read from standard input.");
    }
    for (size_t i = 0; i < call->option_count; i++) {
        char word[32];
        snprintf(word, sizeof word, " %s ", call->options[i].option->name);
        if (!strstr(action->options, word))
            return error_set(err, ERROR_INVALID, "--%s does not go with `tarn user %s`",
                             call->options[i].option->name, action->name);
    }
    return true;
}

static enum exit_status run(const struct invocation *call)
{
    const char *name = call->operand_count ? call->operands[0] : "list";
    struct error err;
    for (const struct action *at = actions; at < actions + ARRAY_COUNT(actions); at++)
        if (strcmp(at->name, name) == 0)
            return check_use(call, at, &err) ? at->run(call) : command_misuse(call, &err);
    error_format(&err, ERROR_INVALID, "`tarn user` has no action \"%.40s\"", name);
    error_format_hint(&err, "Give list, add, password, drop, grant, revoke or token.");
    return command_misuse(call, &err);
}

const struct command command_user = {
    .name = "user",
    .operands = "[ACTION ...]",
    .operands_max = OPERANDS_ANY,
    .summary = "Keep users, their grants and their tokens",
    .details =
        "  list [NAME]             the users, or one\n"
        "  add NAME                the first is an administrator, and closes the node to all "
        "others\n"
        "  password NAME           change it\n"
        "  drop NAME\n"
        "  grant NAME RIGHTS ON    read, write or admin, on '*', 'NAMESPACE.*' or a topic\n"
        "  revoke NAME RIGHTS ON\n"
        "  token NAME LABEL        print a new token for a script\n"
        "A new password is asked for, or read from standard input. Every command logs in with\n"
        "TARN_TOKEN, or with TARN_USER and TARN_PASSWORD.",
    .example = "tarn user add ana\n"
               "tarn user grant ana read,write 'web.*'\n"
               "tarn user token ana nightly --expires-in 90d",
    .options =
        (const struct command_option[]){
            {"password-file", "FILE", "add, password: its first line is the new password", false},
            {"no-password", NULL, "add: a user who has only tokens", false},
            {"data", "DIR", "password: reset it in the folder of a stopped node", false},
            {"dry-run", NULL, "drop: only check", false},
            {"expires-in", "DURATION", "token: when it ends; by default never", false},
            {"revoke", NULL, "token: end the one with that label", false},
            {0},
        },
    .run = run,
};
