/* sql_session.h: the statements of one `tarn sql`, sent to the node and printed as they arrive. */
#pragma once

#include <signal.h>

#include "cli/command.h"
#include "cli/sql_print.h"
#include "client/client.h"

struct sql_session {
    struct client *client;
    const struct sql_format *format;
    const char *at; /* these two are NULL unless given */
    const char *tag;
    bool explain;
    bool verbatim;   /* see sql_printer */
    char *time_zone; /* as the last statement left it, or NULL; the owner frees it */
    volatile sig_atomic_t *interrupted; /* or NULL; cancels the statement once it is set */
};

/* Runs each statement of `script` in turn, and stops at the first that fails. */
bool sql_session_run(struct sql_session *session, const char *script, struct error *err);
/* Reads statements at the terminal, and runs them, until the input ends. */
void sql_prompt(struct sql_session *session, const struct invocation *call);
