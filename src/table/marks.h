/* marks.h: how sources and guards move the watermarks of a node's tables. Call
 * on the loop; requests complete as in tables.h. */
#pragma once

#include "table/tables.h"
#include "table/watermark.h"

struct marked_table {
    uint64_t topic_id;
    enum mark_action action;
};

/* Gives each of the tables `mark`, with its own action. Tables that have gone are passed over.
 *
 * A mark that ends no period may be kept in memory, so that an idle table is seldom committed.
 * Any other is durable on completion, even if its table cannot commit. ERROR_LIMIT past
 * WATERMARK_SOURCES_MAX sources, or as many guards. */
void tables_mark(struct tables *tables, const struct mark *mark, const struct marked_table *marked,
                 size_t count, struct table_request *request);
/* After that has completed: adds to the object `out`, under the name of each source that has yet to
 * reach the end of a period which `mark` has passed, the name of the table. Until there is none,
 * the mark's source must send the table nothing, or the period gets no tag. */
void tables_list_laggards(struct tables *tables, uint64_t topic_id, const struct mark *mark,
                          json_t *out);

/* The ids of the tables that have the source, for the caller to free. */
uint64_t *tables_of_source(struct tables *tables, const char *source, size_t *count);
/* Takes it from all of them. */
void tables_forget_source(struct tables *tables, const char *source, struct table_request *request);
