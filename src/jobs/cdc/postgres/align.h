/* align.h: which column of the catalogue each column of the log is.
 *
 * The log has only names, as they were; the catalogue has numbers that outlast a rename, but only
 * as it is now. Both keep the order in which columns were added, and the catalogue keeps the places
 * of dropped ones. So the log's columns are the catalogue's first, less those that had been dropped
 * by then. That is in doubt only when a column was dropped lately. */
#pragma once

#include "jobs/cdc/postgres/pgoutput.h"

/* A row of pg_attribute. */
struct pg_attribute {
    const char *name;
    const char *spelled_type;
    uint32_t number;
    uint32_t type;
    int32_t modifier;
    uint32_t writer; /* the transaction that last changed it */
    bool is_ancient; /* so long ago that its id now seems to lie ahead */
    bool is_dropped;
    bool is_generated;
    bool is_serial;
    bool began_null;
    bool is_in_old_rows; /* in every partition */
};

/* Transaction ids count round a circle. */
static inline bool pg_xid_precedes(uint32_t a, uint32_t b)
{
    return (int32_t)(a - b) < 0;
}

struct pg_alignment {
    const struct pg_logged_table *logged;
    const struct pg_attribute *attributes; /* by number */
    size_t attribute_count;
    uint32_t xid;     /* of the transaction that the log's definition came with */
    uint32_t horizon; /* every transaction that precedes this ended before that one */
    bool is_settled;  /* all the attributes are known to be older than that one */
};

/* Gives each logged column the attribute that is likeliest, or NULL to all if none can be right.
 * True if there is exactly one answer. */
bool pg_align(const struct pg_alignment *alignment, const struct pg_attribute **out);
