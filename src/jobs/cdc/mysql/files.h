/* files.h: a server's binlog files, as SQL shows them. */
#pragma once

#include "jobs/cdc/mysql/link.h"

enum { BINLOG_NAME_BYTES = 512 };

/* Reads the number in "binlog.000012". */
bool binlog_file_number(struct bytes name, uint64_t *out, struct error *err);

struct binlog_status {
    const char *file;
    struct cdc_position end;  /* always between two transactions */
    const char *only_schemas; /* binlog-do-db, with commas */
    const char *skipped_schemas;
};

bool binlog_status_fetch(struct mysql_link *link, struct arena *arena, struct binlog_status *out,
                         struct error *err);
bool binlog_end(struct mysql_link *link, struct cdc_position *out, struct error *err);

struct binlog_file {
    char name[BINLOG_NAME_BYTES];
    uint64_t number;
    uint64_t size;
};

/* Finds the first file that the server still has whose number is `number` or more. If there is
 * none, the name is empty. */
bool binlog_file_find(struct mysql_link *link, uint64_t number, struct binlog_file *out,
                      struct error *err);
