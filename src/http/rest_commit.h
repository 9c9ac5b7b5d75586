/* rest_commit.h: what the routes that create tables and commit to them share. */
#pragma once

#include "http/rest.h"

/* As rest_fail, with the statuses on which a client decides whether to delete its files. */
void rest_fail_commit(struct http_request *request, enum rest_subject subject, struct error *err);

/* Must finish the request, at once or later. */
typedef void rest_commit_failure(struct http_request *request, struct error *err);
/* Commits `body`, which it retains, and answers with the table. It is never cancelled. */
void rest_commit_and_answer(struct http_request *request, uint64_t topic_id, json_t *body,
                            const char *access, rest_commit_failure *on_failure);

/* Blocks. Whether the manifest list that `main` moves to can be read. `before` may be NULL. */
bool rest_check_head(struct store *store, const struct metadata *before,
                     const struct metadata *after, struct error *err);

/* Serves a commit that asserts the table's creation. */
void rest_create_from_commit(struct http_request *request, struct identifier identifier,
                             json_t *body);
