/* answer.h: runs a query and streams its rows.
 *
 * SQL ANSWER, version 1. One JSON object, in lines, so that a client can read it as a whole or a
 * row at a time:
 *
 *   {"columns":[{"name":"id","type":"BIGINT"},{"name":"at","type":"TIMESTAMPTZ"}],"rows":[
 *   [1,"2024-06-01T12:00:00+00:00"],
 *   [2,null]
 *   ],"row_count":2,"time_zone":"UTC"}
 *
 * Only the last line starts with "]". It has "plan" too after an explain. If the query fails once
 * rows have gone out, the node writes that line, with "error" as its only member. */
#pragma once

#include "sql/shape.h"

enum { ANSWER_FLUSH_BYTES = 64 << 10 };

struct answer {
    const char *query; /* or NULL, for an answer with no columns */
    const char *time_zone;
    const char *plan; /* or NULL */
    /* Takes whole rows. It is first called once there are many, so most failures come before it. */
    bool (*write)(struct bytes data, struct error *err);
    bool *has_begun; /* set before the first `write` */
};

bool answer_send(struct duck_session *session, const struct answer *answer, struct error *err);

/* ---- For answers in other formats ---- */

struct answer_column {
    const char *name;
    struct shape *shape;
};

/* The columns live in `arena`. */
bool answer_describe(struct duck_session *session, const char *query, struct arena *arena,
                     struct answer_column **columns, size_t *count, struct error *err);
/* Writes `out`, and empties it. */
bool answer_flush(const struct answer *answer, struct buffer *out, struct error *err);
