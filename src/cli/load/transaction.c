#include "cli/load/transaction.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/remote.h"

enum { COMMIT_RETRIES = 10, COMMIT_PAUSE_MS = 500 };

static char *make_path(const struct transaction *transaction, const char *before, const char *after)
{
    struct buffer suffix = {0};
    buffer_text(&suffix, before);
    client_escape(&suffix, transaction->token ? transaction->token : "");
    buffer_text(&suffix, after);
    char *path = client_table_path(transaction->topic, buffer_string(&suffix));
    buffer_free(&suffix);
    return path;
}

bool transaction_begin(struct transaction *transaction, const char *id, struct error *err)
{
    json_t *body = json_pack("{s:s*}", "id", id);
    if (id && !json_object_get(body, "id")) {
        json_decref(body);
        return error_set(err, ERROR_INVALID, "--id is not UTF-8");
    }
    json_t *answer = NULL;
    char *path = make_path(transaction, "/loads", "");
    bool ok = client_call(transaction->client, "POST", path, body, &answer, err);
    transaction->is_repeated = json_is_true(json_object_get(answer, "repeated"));
    if (ok && !transaction->is_repeated)
        transaction->token = mem_strdup(answer_text(answer, "load"));
    json_decref(body);
    json_decref(answer);
    free(path);
    return ok;
}

char *transaction_records_path(const struct transaction *transaction)
{
    return make_path(transaction, "/records?load=", "");
}

/* A commit may be repeated, and the transaction outlasts a restart of the node. */
bool transaction_commit(struct transaction *transaction, bool is_strict, struct error *err)
{
    json_t *body = json_pack("{s:b}", "strict", is_strict);
    char *path = make_path(transaction, "/loads/", "/commit");
    bool ok = false;
    for (int retry = 0; retry <= COMMIT_RETRIES; retry++) {
        ok = client_call(transaction->client, "POST", path, body, NULL, err);
        transaction->is_unsure = !ok && err->code == ERROR_UNAVAILABLE;
        if (!transaction->is_unsure)
            break;
        usleep(COMMIT_PAUSE_MS * 1000);
    }
    json_decref(body);
    free(path);
    if (ok) {
        free(transaction->token);
        transaction->token = NULL;
    }
    return ok;
}

void transaction_close(struct transaction *transaction)
{
    if (!transaction->token)
        return;
    struct error ignored;
    char *path = make_path(transaction, "/loads/", "");
    (void)client_call(transaction->client, "DELETE", path, NULL, NULL, &ignored);
    free(path);
    free(transaction->token);
}
