/* inspect.h: what the audit's files share. Each call fails only if the audit cannot go on. */
#pragma once

#include "jobs/backup/audit.h"

#define REMEDY_JOURNAL                                                                             \
    "Restore a backup, or copy a sealed segment from its files/journal/. Or move journal/ aside "  \
    "and run `tarn rebuild`, which loses what no table has committed."

struct inspection {
    const char *uri;
    uint64_t size_bytes; /* 0 if unknown */
    enum file_nature nature;
    const char *part; /* tells apart several inspections of one file; or NULL */
    const char *remedy;
    bool is_optional; /* it need not exist */
    /* Checks its contents, and inspects what it names; or NULL. */
    bool (*check)(struct audit *audit, const struct inspection *file, struct error *err);
    const void *subject;
};

bool inspect(struct audit *audit, const struct inspection *file, struct error *err);
/* Makes a finding of the failure in `err`, unless it must end the audit. */
bool inspect_note(struct audit *audit, const char *uri, const char *remedy, struct error *err);

/* Every table and view of the cut, or those that are chosen. */
bool inspect_catalog(struct audit *audit, struct error *err);
