/* settings.h: what SET changes and SHOW shows. Only TimeZone, search_path and statement_timeout
 * have an effect. Those that would change how values are spelt keep their one value. Any other is
 * kept, since drivers set many that mean nothing here. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Objects of strings, by names in lower case. `{0}` may be freed. */
struct pg_settings {
    json_t *now;
    json_t *start;    /* what RESET returns to */
    json_t *reported; /* what the client has been told */
    json_t *before;   /* what a rollback returns to; NULL outside a transaction, like the next */
    json_t *lasting;  /* what a commit keeps */
    int64_t timeout_ms;
};

void pg_settings_init(struct pg_settings *settings);
void pg_settings_free(struct pg_settings *settings);

/* Takes a connection's parameter, which may be "options": "-c NAME=VALUE ...". */
bool pg_settings_start_with(struct pg_settings *settings, const char *name, const char *value,
                            struct error *err);
/* `name` is in lower case. A NULL `value` resets it, and a NULL `name` too resets all. */
bool pg_settings_set(struct pg_settings *settings, const char *name, const char *value,
                     bool is_local, struct error *err);
/* NULL for one that is unknown. */
const char *pg_settings_get(const struct pg_settings *settings, const char *name);
/* As PostgreSQL spells it: "TimeZone". */
const char *pg_settings_spell(const char *name);

void pg_settings_begin(struct pg_settings *settings);
void pg_settings_end(struct pg_settings *settings, bool commits);

/* Appends a ParameterStatus for each that clients follow and that has changed. */
void pg_settings_report(struct pg_settings *settings, struct buffer *out);
/* Adds "settings", "time_zone" and "path", as in sql/postgres/work.h. */
void pg_settings_describe(const struct pg_settings *settings, json_t *session);
