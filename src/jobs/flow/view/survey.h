/* survey.h: what a view's query reads, and whether it can be kept incrementally. */
#pragma once

#include "jobs/flow/operator.h"

/* Its text lives in the flow's arena. */
struct survey {
    const char *statement; /* with its macros expanded */
    const char *obstacle; /* why it needs refreshes; NULL if its form and its source allow better */
    bool is_volatile;     /* its result may change while its sources do not */
    json_t *topics;       /* an array, of the tables that it reads, also through plain views */
    json_t *views;        /* {NAME: SQL} of those views */
};

/* Binds `flow->text` as `tarn sql` would, and reads no rows. Free `out` after a failure too. */
bool survey_run(struct flow *flow, struct survey *out, struct error *err);
void survey_free(struct survey *survey);
