/* stream.h: runs a query and streams its rows in Arrow's IPC stream format. */
#pragma once

#include "sql/answer.h"

/* Suits `send` in struct sql_request, and takes no context. */
bool arrow_send(void *context, struct duck_session *session, const struct answer *answer,
                struct error *err);
