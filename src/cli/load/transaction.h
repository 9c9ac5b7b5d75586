/* transaction.h: the node's side of one load, which shows none of its rows until the commit. */
#pragma once

#include "client/client.h"

/* `{.client, .topic}` has not begun. */
struct transaction {
    struct client *client;
    const char *topic;
    char *token;      /* NULL until it has begun */
    bool is_repeated; /* a load with its id has been committed, so it does not begin */
    bool is_unsure;   /* its commit got no answer */
};

/* `id` may be NULL. */
bool transaction_begin(struct transaction *transaction, const char *id, struct error *err);
/* Where to post its lines. The caller frees it. */
char *transaction_records_path(const struct transaction *transaction);
bool transaction_commit(struct transaction *transaction, bool is_strict, struct error *err);
/* Aborts it unless it is committed. If the node does not hear that, it does so itself later. */
void transaction_close(struct transaction *transaction);
