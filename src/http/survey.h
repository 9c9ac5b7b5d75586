/* survey.h: the facts of tables as JSON, from the catalog, the stream, the writers and the stored
 * metadata. docs/http.md lists the members. Call on the loop. */
#pragma once

#include "catalog/catalog.h"
#include "http/request.h"

enum survey_depth { SURVEY_BRIEF, SURVEY_FULL };

/* Takes the reference to `tables`: an array with an object for each topic. */
typedef void survey_done(struct http_request *request, json_t *tables);

/* Takes `topics`. A table whose metadata cannot be read has that as its "error". `done` may run
 * before this returns.
 *
 * For a full survey of one topic, `live` may hold the text of its live metadata, which adds the
 * columns that no commit has yet. Its memory is taken. */
void survey_tables(struct http_request *request, struct topic_list topics, enum survey_depth depth,
                   struct buffer *live, survey_done *done);

/* A list of the topic and, if `catalog` is not NULL, its companions. */
struct topic_list survey_list(const struct topic *topic, struct catalog *catalog);

/* For the values of the server's `briefs`. */
void survey_free_brief(void *brief);
