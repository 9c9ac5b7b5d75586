/* chunk.h: a range of a table's rows, by a SELECT. */
#pragma once

#include "jobs/cdc/mysql/reader.h"

/* As the driver's `copy`. */
bool mysql_chunk_copy(struct mysql_link *link, const struct binlog_reader *reader,
                      struct cdc_chunk *chunk, struct error *err);
