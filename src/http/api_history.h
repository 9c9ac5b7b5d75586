/* api_history.h: a table's snapshots, its tags, going back, and correcting it. */
#pragma once

#include "http/request.h"
#include "iceberg/metadata.h"

void api_read_history(struct http_request *request);
void api_create_tag(struct http_request *request);
void api_drop_tag(struct http_request *request);
void api_roll_back(struct http_request *request);
void api_write_into(struct http_request *request);

/* A snapshot as these routes show it, as a new object. Any thread. */
json_t *history_snapshot_json(const struct snapshot *snapshot);
/* Likewise a tag or branch of the table. */
json_t *history_ref_json(const struct metadata *metadata, const char *name);
/* A ref as the metadata holds it, or NULL. */
const json_t *history_find_ref(const struct metadata *metadata, const char *name);
