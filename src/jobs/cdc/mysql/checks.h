/* checks.h: the settings and grants that following a MySQL or MariaDB server needs. */
#pragma once

#include "jobs/cdc/mysql/link.h"

/* As the driver's `check`. */
bool checks_run(struct mysql_link *link, struct cdc_findings *findings, struct error *err);
/* Fails with the first setting that is wrong. */
bool checks_require_settings(struct mysql_link *link, struct error *err);
/* Logs what a power cut at the server could cost, if its settings allow any. */
bool checks_warn_of_losses(struct mysql_link *link, struct error *err);
/* Sets the hint to the statement that lets the user read a table, or a whole schema. */
void checks_hint_select(struct mysql_link *link, const char *schema, const char *name,
                        struct error *err);
