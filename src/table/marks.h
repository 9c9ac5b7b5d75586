/* marks.h: how sources move the watermarks of a node's tables, and how others wait for them. Call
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
 * Any other is durable on completion. ERROR_LIMIT past WATERMARK_SOURCES_MAX. */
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

enum watermark_state { WATERMARK_REACHED, WATERMARK_COMING, WATERMARK_ABSENT };

/* Whether the watermark in `lake` has reached `until_ms`. If a commit would take it there, has that
 * made soon, unless the table is held. WATERMARK_ABSENT if nothing moves it, or the table has gone.
 */
enum watermark_state tables_hasten_watermark(struct tables *tables, uint64_t topic_id,
                                             int64_t until_ms);
/* A new value: null for a table that neither has a watermark nor anything to move one, or
 *   {"ms": 1798070400120, "committed_ms": null, "sources": {"shop": 1798070400120}} */
json_t *tables_describe_watermark(struct tables *tables, uint64_t topic_id);
