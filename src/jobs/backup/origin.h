/* origin.h: all that a node has stored, to be read: a running node's, a stopped one's, or a
 * backup's. Calls block. */
#pragma once

#include "base/position.h"
#include "storage/source.h"

/* The metastore at one moment, and where the journal ended then. A start from the two is a start
 * after a power cut at that moment. */
struct cut {
    struct buffer image;
    struct position end;
    bool has_end; /* otherwise the journal is read as far as it goes */
};

struct origin {
    struct source *source;
    const char *folder;     /* the data folder */
    const char *cluster_id; /* of a running node */
    const char *root;
    const char *outer_roots; /* or NULL */
    bool (*cut)(struct origin *origin, struct cut *out, struct error *err);
    bool is_running; /* so a file may go before it is read */
};
