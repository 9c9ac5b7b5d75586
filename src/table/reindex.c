/* Has a worker rebuild a table's key index. */
#include "table/table.h"

void reindex_start(struct table *table)
{
    table_resume(table, &table->writer.error);
}
