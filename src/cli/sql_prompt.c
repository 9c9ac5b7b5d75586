#include <histedit.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/io.h"
#include "base/memory.h"
#include "cli/sql_session.h"
#include "sql/text.h"

enum { HISTORY_ENTRIES_MAX = 1000 };

struct prompt {
    EditLine *editor;
    History *history;
    char *history_path;  /* or NULL */
    struct buffer typed; /* lines that no semicolon has ended yet */
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
}

static const char *prompt_text(EditLine *editor)
{
    struct prompt *prompt = NULL;
    el_get(editor, EL_CLIENTDATA, &prompt);
    return prompt->typed.size > 0 ? " ...> " : "tarn> ";
}

static char *make_history_path(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    bool has_state = state && *state;
    if (!has_state && !home)
        return NULL;
    char *folder =
        has_state ? mem_printf("%s/tarn", state) : mem_printf("%s/.local/state/tarn", home);
    struct error ignored;
    char *path = io_make_folders(io_system(), folder, &ignored)
                     ? mem_printf("%s/sql_history", folder)
                     : NULL;
    free(folder);
    return path;
}

static void prompt_open(struct prompt *prompt)
{
    setlocale(LC_CTYPE, "");
    HistEvent event;
    prompt->history = history_init();
    prompt->history_path = make_history_path();
    history(prompt->history, &event, H_SETSIZE, HISTORY_ENTRIES_MAX);
    history(prompt->history, &event, H_SETUNIQUE, 1);
    if (prompt->history_path)
        history(prompt->history, &event, H_LOAD, prompt->history_path);

    /* The prompt stays out of standard output, which may be a file for the results. */
    prompt->editor = el_init("tarn", stdin, stderr, stderr);
    el_set(prompt->editor, EL_EDITOR, "emacs");
    el_set(prompt->editor, EL_SIGNAL, 1);
    el_set(prompt->editor, EL_CLIENTDATA, prompt);
    el_set(prompt->editor, EL_PROMPT, prompt_text);
    el_set(prompt->editor, EL_HIST, history, prompt->history);
    el_set(prompt->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    el_source(prompt->editor, NULL);
}

static void prompt_close(struct prompt *prompt)
{
    el_end(prompt->editor);
    history_end(prompt->history);
    free(prompt->history_path);
    buffer_free(&prompt->typed);
}

/* Whether nothing but white space and comments follows the last semicolon. */
static bool is_complete(const char *text)
{
    for (const char *end = text_statement_end(text); *end; end = text_statement_end(text))
        text = end + 1;
    return !*text_skip_blank(text);
}

static bool asks_to_leave(const char *line)
{
    bool is_word = text_take_words(&line, "exit") || text_take_words(&line, "quit") ||
                   text_take_words(&line, "\\q");
    return is_word && !line[strspn(line, " ;\n")];
}

static void run_typed(struct prompt *prompt, struct sql_session *session,
                      const struct invocation *call)
{
    prompt->typed.size -= prompt->typed.data[prompt->typed.size - 1] == '\n';
    const char *script = buffer_string(&prompt->typed);
    HistEvent event;
    if (*text_skip_blank(script))
        history(prompt->history, &event, H_ENTER, script);
    if (prompt->history_path)
        history(prompt->history, &event, H_SAVE, prompt->history_path);
    struct error err;
    if (!sql_session_run(session, script, &err))
        command_print_error(call, &err);
    prompt->typed.size = 0;
}

void sql_prompt(struct sql_session *session, const struct invocation *call)
{
    /* Restarting keeps Ctrl-C from failing a write of rows. While it reads, libedit has a handler
     * of its own, which does interrupt the read and then calls this one. */
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    session->interrupted = &interrupted;
    struct prompt prompt = {0};
    prompt_open(&prompt);
    fputs("End a query with a semicolon. SHOW TABLES; lists the tables. Ctrl-D leaves.\n", stderr);
    for (;;) {
        interrupted = 0;
        int size = 0;
        const char *line = el_gets(prompt.editor, &size);
        if (!line)
            fputc('\n', stderr);
        if (interrupted) {
            prompt.typed.size = 0;
            continue;
        }
        if (!line || !*line || (prompt.typed.size == 0 && asks_to_leave(line)))
            break;
        buffer_text(&prompt.typed, line);
        if (is_complete(buffer_string(&prompt.typed)))
            run_typed(&prompt, session, call);
    }
    prompt_close(&prompt);
}
