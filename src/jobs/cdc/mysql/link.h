/* link.h: one connection to a MySQL or MariaDB server. Calls block.
 *
 * Its session is in UTC and utf8mb4, with no SQL mode that changes what a SELECT gives.
 *   ERROR_UNAVAILABLE  the server is away
 *   ERROR_FORBIDDEN    a wrong password, or a missing grant
 *   ERROR_CONFLICT     a table or a column is gone, has changed or is locked
 *   ERROR_IO           any other refusal */
#pragma once

#include "jobs/cdc/source.h"

enum { LINK_CONNECT_SECONDS = 10, LINK_SILENCE_SECONDS = 120 };

/* `{0}` is closed. */
struct mysql_link {
    struct st_mysql *handle;
    const struct cdc_options *options;
    bool is_mariadb;
    unsigned long version; /* 8.4.2 is 80402 */
};

bool link_open(struct mysql_link *link, const struct cdc_options *options, struct error *err);
void link_close(struct mysql_link *link);
/* Sets `err` from the last failure on the connection. */
void link_explain(const struct mysql_link *link, struct error *err);

/* A cell is followed by a NUL, unless it is null. */
typedef bool link_visit(void *context, const struct bytes *cells, size_t count, struct error *err);

/* Visits each row as it arrives. `visit` may be NULL, and must not use the link. */
bool link_each(struct mysql_link *link, struct bytes query, link_visit *visit, void *context,
               struct error *err);

static inline bool link_run(struct mysql_link *link, const char *query, struct error *err)
{
    return link_each(link, bytes_of(query), NULL, NULL, err);
}

/* A small result, as text. */
struct link_rows {
    const char ***rows; /* a null is "" */
    size_t count;
};

/* The result lives in `arena`. ERROR_PROTOCOL if it has fewer than `width` columns. */
bool link_fetch(struct mysql_link *link, const char *query, size_t width, struct arena *arena,
                struct link_rows *out, struct error *err);
/* The same for a query that has exactly one row. */
bool link_fetch_row(struct mysql_link *link, const char *query, size_t width, struct arena *arena,
                    const char ***out, struct error *err);

/* These append a name or a value to a statement, in a way that no SQL mode reads otherwise. */
void link_put_name(struct buffer *query, const char *name);
void link_put_table(struct buffer *query, const char *schema, const char *name);
void link_put_hex(struct buffer *query, struct bytes data);
