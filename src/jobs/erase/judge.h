/* judge.h: decides which rows, records, changes and dead letters are the person's. Calls block.
 *
 * Each becomes rows of the table's schema. One matches if the condition holds for it, or cannot be
 * decided and what did not fit the columns mentions what it looks for. */
#pragma once

#include "formats/json_walk.h"
#include "jobs/erase/condition.h"
#include "jobs/erase/findings.h"
#include "table/rehearsal.h"

/* What the caller knows a record by. */
struct mark_of_record {
    int64_t group, number;
};

/* Set the first three, and zero the rest. */
struct judge {
    struct findings *findings;
    struct condition condition;
    bool gathers_keys; /* what matches adds its key to the findings */

    /* For the caller to set: it hears of each record that is the person's, perhaps twice. */
    void (*found)(void *context, struct mark_of_record mark);
    void *context;
    int64_t opaque_count; /* dead letters for which the condition could not be decided */

    struct schema *schema; /* the table's, with nothing required */
    int32_t key_ids[KEY_COLUMNS_MAX];
    size_t key_count;
    int32_t *read_ids; /* the fields that judge_rows needs */
    size_t read_count;

    json_t *lenient_explicit;
    struct settings lenient_settings;
    struct rehearsal strict, lenient;
    struct rows waiting;
    struct buffer tickets; /* one for each of those rows */
    struct buffer truths, scratch;
    struct json_walk walk;
};

/* `settings` must outlive it. Close it after a failure too. */
bool judge_open(struct judge *judge, const struct job_site *site, const char *condition,
                const struct settings *settings, const struct schema *schema, struct error *err);
void judge_close(struct judge *judge);

enum verdict {
    VERDICT_OTHER,
    VERDICT_CLEARED, /* the condition is false for it, and all its values fitted the columns */
    VERDICT_MATCH,
    VERDICT_SAME_KEY, /* it does not match, but has one of the findings' keys */
};

static inline bool verdict_erases(enum verdict verdict)
{
    return verdict == VERDICT_MATCH || verdict == VERDICT_SAME_KEY;
}

/* Gives an `enum verdict`, as a byte, for each of the table's rows, until the judge's next use. */
bool judge_rows(struct judge *judge, const struct rows *rows, const uint8_t **out,
                struct error *err);
/* Takes that row's key out of the findings, for a current row that does not match. */
void judge_spare(struct judge *judge, const struct rows *rows, uint32_t row);

/* A record of that part's topic. JSON_PADDING_BYTES must be readable after it. */
bool judge_record(struct judge *judge, enum erasure_part part, int32_t partition,
                  const struct record *record, struct mark_of_record mark, struct error *err);
/* A packed row of the table. */
bool judge_packed(struct judge *judge, struct bytes packed, struct mark_of_record mark,
                  struct error *err);
/* Decides the records that still wait. */
bool judge_finish(struct judge *judge, struct error *err);
