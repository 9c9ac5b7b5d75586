/* copies.h: a table's data and delete files without the erased rows. Rows after an erased one move
 * up, so every delete of that file is renumbered. Calls block. */
#pragma once

#include "catalog/settings.h"
#include "iceberg/puffin.h"
#include "iceberg/redact.h"
#include "jobs/erase/history.h"
#include "jobs/move/positions.h"
#include "table/workbench.h"

struct copies {
    struct redactor redactor;
    const struct table_history *history;
    const struct settings *settings;
    const struct metadata *metadata; /* the caller keeps it up to date */
    struct object_list replaced;     /* data and delete files */

    struct map deletes; /* what has become of each, by its URI and any vector's offset */
    struct positions positions;
    struct puffin_reader puffin;
    struct workbenches benches;
    struct arena arena;
};

void copies_init(struct copies *copies, const struct table_history *history,
                 const struct settings *settings);
void copies_free(struct copies *copies);

/* Rewrites each of the history's fresh files that has erased rows. The redactor does the deletes as
 * it meets them. */
bool copies_write_data(struct copies *copies, struct error *err);
