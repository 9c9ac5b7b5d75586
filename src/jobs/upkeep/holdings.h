/* holdings.h: the files that some snapshots need, and the garbage that is left without them.
 * Calls block. */
#pragma once

#include "jobs/upkeep/task.h"

/* Start with `{.store = ...}`. Data and delete files are read from the manifests when needed. */
struct holdings {
    struct store *store;
    bool forgives;        /* passes over a list or manifest that is missing or damaged */
    struct map files;     /* by URI: those that name no others */
    struct map lists;     /* by URI */
    struct map manifests; /* by URI, to a `struct manifest` */
};

void holdings_add_file(struct holdings *holdings, const char *uri);
/* Reads the manifest list. */
bool holdings_add_list(struct holdings *holdings, const char *uri, struct error *err);
/* Adds the statistics and tombstone files that the metadata names. */
bool holdings_add_attachments(struct holdings *holdings, const struct metadata *metadata,
                              struct error *err);
/* Adds all that it names, itself included. */
bool holdings_add_table(struct holdings *holdings, const struct metadata *metadata,
                        struct error *err);
/* Adds the current snapshot of each version in its log that was replaced less than a lease ago. */
bool holdings_add_leased(struct holdings *leased, const struct upkeep *upkeep,
                         const struct metadata *metadata, struct error *err);
/* Adds what the table's published versions need. Unless `*is_known`, no file may be deleted. */
bool holdings_add_published(struct holdings *holdings, const struct upkeep *upkeep, bool *is_known,
                            struct error *err);
void holdings_free(struct holdings *holdings);

/* Files to delete, unless something turns out to need them. Start with `{.upkeep = ...}`.
 *
 * Engines spell one path in many ways, so a file is spared if any that is needed has its last name.
 */
struct garbage {
    const struct upkeep *upkeep;
    struct map by_name;
    size_t added_count;
    struct arena arena;
};

/* Whether the table lies in a folder where its files may be deleted. */
bool garbage_is_possible(const struct upkeep *upkeep);
/* Ignores a file outside that folder. */
void garbage_add(struct garbage *garbage, const char *uri);
/* Adds what `gone` has, but for the manifests of `kept` and their files. */
bool garbage_add_holdings(struct garbage *garbage, const struct holdings *gone,
                          const struct holdings *kept, struct error *err);
bool garbage_spare(struct garbage *garbage, const struct holdings *holdings, struct error *err);
/* Adds what is left to `out`, in the order in which it came: a file before those that name it. */
void garbage_list(const struct garbage *garbage, struct object_list *out);
void garbage_free(struct garbage *garbage);
