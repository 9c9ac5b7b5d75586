/* undrop.h: dropped tables, while they can be brought back. Call on the loop; requests complete as
 * in tables.h, and take the id of a topic that catalog_list_dropped gives. */
#pragma once

#include "table/tables.h"

struct topic;

/* For how long the topic could be brought back if it were dropped now; 0 if not at all. */
int64_t tables_grace_ms(const struct tables *tables, const struct topic *topic);
/* These fail as catalog_undrop and catalog_purge do. `name` is copied. */
void tables_undrop(struct tables *tables, uint64_t topic_id, const char *name,
                   struct table_request *request);
void tables_purge(struct tables *tables, uint64_t topic_id, struct table_request *request);
