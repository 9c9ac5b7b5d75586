/* examine.h: works out what an adoption would do, and changes nothing. Calls block. */
#pragma once

#include "jobs/adopt/steps.h"
#include "jobs/outside.h"

struct adoption {
    const struct job_site *site;
    const json_t *order;
    struct table_name name;
    json_t *definition; /* what makes two adoptions the same */
    char *file;         /* the former owner's */
    struct metadata *metadata;
    json_t *settings; /* all explicit ones */
    struct inspection inspection;
    struct settlement settlement;
    struct object_list written;
    json_t *report;
};

/* Loads the table, gives it the order's settings, and fills in the report. Fails only for the
 * request's own faults: the table's become obstacles. */
bool adopt_examine(struct adoption *adoption, struct error *err);
