/* check_tables.h: compares what tables' files hold with the model. */
#pragma once

#include "model.h"
#include "scan.h"

/* Reads each commit that it has not read yet, of tables and their companions. */
void check_commits(void);
/* After a start: reads the current snapshots anew, and checks that all retained ones are whole. */
void check_recovered_tables(void);
/* The same for one table, after something has deleted files. */
void check_table_history(struct model_topic *topic);
/* After a flush with nothing in flight: the table and its companions lack nothing. */
void check_table_complete(struct model_topic *topic);
/* The rows of a live answer, each checked against its record. The caller frees the scan. */
struct fingerprint check_rows(const struct model_topic *topic, const struct metadata *metadata,
                              struct scan *scan);
/* Whether a value is the column "pad" of that record. */
bool check_pad(struct value pad, int record);
/* Reads through no fault. */
struct store *checker_store(void);
