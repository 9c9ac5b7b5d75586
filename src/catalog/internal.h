/* internal.h: what the catalog's own files share. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "catalog/catalog.h"
#include "iceberg/objects.h"
#include "metastore/metastore.h"

struct namespace_entry {
    size_t use_count;   /* its tables, views and namespaces, and itself if it lasts */
    json_t *properties; /* NULL unless it lasts; replaced, never changed */
    char name[];
};

struct catalog {
    struct metastore *metastore;
    struct store *store;
    json_t *node_defaults;
    size_t topics_max, partitions_max;
    int32_t default_partition_count;
    struct owner owner;
    char cluster_id[CLUSTER_ID_TEXT_BYTES];

    /* Locks are taken in this order. None is held while a remote store is waited for. */
    pthread_mutex_t naming;  /* across all that gives or frees a name, so that checks stay true */
    pthread_mutex_t writing; /* across a metastore call and the change in memory that mirrors it */
    pthread_mutex_t index;   /* guards the maps and counts; never held during I/O */

    /* Under `naming`: a ring of the folders that wait for a table or view, with NULL in gaps. */
    char *staged[STAGED_FOLDERS_MAX];
    size_t next_staged;

    struct map by_id;   /* holds one reference to each topic */
    struct map dropped; /* `struct dropped`, by id; changes only under `naming` too */
    uint64_t purge_count;
    struct map by_name;
    struct map by_uuid;
    struct map by_table;    /* keyed by names_key, like the next three */
    struct map by_flat;     /* the same topics, by their flat names */
    struct map views;       /* `struct view_row`; changes only under `naming` too */
    struct map namespaces;  /* `struct namespace_entry`; likewise */
    struct map view_reads;  /* by a view's id: the array of VIEW_SUMMARY_READS */
    json_t *macros;         /* by name; changes only under `naming` too */
    struct map view_topics; /* by the view's id */
    struct map view_topics_by_name, view_topics_by_id; /* those of them that have their topic */
    size_t topic_count;                                /* companions aside */
    size_t partition_count;
    uint64_t roster;
    size_t lasting_namespace_count;
    json_t *uses;               /* as catalog_set_uses takes them; or NULL */
    struct map changed;         /* as catalog_take_changes gives it */
    struct object_list unswept; /* orphans that wait for catalog_sweep */
};

/* A topic with one reference. It copies the row but for its settings' text, and shares the two
 * objects, which nobody may change from then on. Fails as settings_read does. */
bool topic_make(const struct topic_row *row, const json_t *explicit, const json_t *node_defaults,
                const struct topic **out, struct error *err);
/* The reverse, without the settings. It borrows from the topic. */
struct topic_row topic_to_row(const struct topic *topic);

/* Adds the topics, or replaces those with their ids, all at one moment. Retains them. */
void index_put(struct catalog *catalog, const struct topic *const *topics, size_t count);
/* The same for taking topics out. Skips NULL. */
void index_remove(struct catalog *catalog, const struct topic *const *topics, size_t count);
void index_remove_all(struct catalog *catalog);

/* In clashes.c. A topic's name: its own faults, then ERROR_EXISTS or ERROR_CONFLICT for what is
 * there now. */
bool clashes_check_topic(struct catalog *catalog, const char *name, struct error *err);
bool clashes_check_partitions(struct catalog *catalog, int32_t added_count, struct error *err);
/* The same for a new topic. */
bool clashes_check_room(struct catalog *catalog, int32_t partition_count, struct error *err);

/* Who wants an identifier. */
struct claimant {
    bool is_view;
    uint64_t id;            /* 0 for a new one; otherwise it may keep its name in another case */
    struct identifier from; /* with `id`: its name so far */
};

/* Fails as catalog_check_table does, but for the limit. */
bool clashes_check_identifier(struct catalog *catalog, struct identifier identifier,
                              struct claimant claimant, struct error *err);

/* In namespaces.c. Call these four with `index` held. */
const struct namespace_entry *namespaces_find(const struct catalog *catalog, const char *name);
void namespaces_use(struct catalog *catalog, const char *name);
void namespaces_leave(struct catalog *catalog, const char *name);
/* ERROR_CONFLICT if it, or one around it, differs from another only in letter case. */
bool namespaces_check_spelling(const struct catalog *catalog, const char *name, struct error *err);
bool namespaces_load(struct catalog *catalog, struct error *err);
void namespaces_free(struct catalog *catalog);

/* In dropped.c. */
struct dropped;
void dropped_remember(struct catalog *catalog, struct dropped dropped); /* retains its topic */
void dropped_free(void *value);
/* The id of the unregistered topic that has this folder, or whose companion does; or 0. */
uint64_t dropped_find_unregistered(struct catalog *catalog, const char *folder);
/* Blocks, with `naming` held. Purges that topic, so that the folder can be registered. */
bool dropped_yield_folder(struct catalog *catalog, const char *folder, struct error *err);

/* In jobs.c. Call with `index` held. */
void changes_note(struct catalog *catalog, uint64_t topic_id);

bool views_load(struct catalog *catalog, struct error *err);
bool macros_load(struct catalog *catalog, struct error *err);

/* In view_reads.c. These block. */
bool view_reads_load(struct catalog *catalog, struct error *err);
/* With `naming` held, and without `writing`. `metadata` is NULL for a view that has gone. */
bool view_reads_put(struct catalog *catalog, uint64_t view_id, const json_t *metadata,
                    struct error *err);
/* These two do not. ERROR_CONFLICT if a view reads what has this name, or a companion of it. */
bool view_reads_check(struct catalog *catalog, const char *name, struct error *err);
void view_reads_free(struct catalog *catalog);

/* In view_topics.c. `{0}` is a view with no topic. */
struct view_binding {
    uint64_t topic_id, source_id;
};

struct view_binding view_topics_binding(struct catalog *catalog, uint64_t view_id);
/* Blocks; call without `writing`. Stores what the view's new metadata asks for, or with NULL that
 * it has no topic. */
bool view_topics_bind(struct catalog *catalog, const struct view_row *view, const json_t *metadata,
                      struct view_binding *out, struct error *err);
/* With `index` held. `view` is NULL for one that has gone, or is not yet loaded. */
void view_topics_remember(struct catalog *catalog, uint64_t view_id, const struct view_row *view,
                          struct view_binding binding);
bool view_topics_load(struct catalog *catalog, struct error *err);
void view_topics_free(struct catalog *catalog);

/* In folders.c. These block; call them without `writing`. */

/* Takes a new id, and lists a folder under `area` for it as an orphan. The caller frees it. */
bool folders_reserve(struct catalog *catalog, const char *area, const char *topic, uint64_t *id,
                     char **out, struct error *err);
/* With `naming` held, as the next two: catalog_place_table, without its checks of the name. */
bool folders_place(struct catalog *catalog, const char *area, struct identifier identifier,
                   const char *requested, char **out, struct error *err);
/* Checks the location of a new table or view as catalog_create_table says. `file` is the metadata
 * that is being registered, or NULL. Gives its own folder, for the caller to free. */
bool folders_admit(struct catalog *catalog, const char *location, const char *file, char **own,
                   struct error *err);
/* The folder has, or may have, an owner now. */
void folders_unstage(struct catalog *catalog, const char *own);
/* ERROR_FORBIDDEN unless `location` is `own` or under an outer root. */
bool folders_check_move(const struct catalog *catalog, const char *own, const char *location,
                        struct error *err);
/* Deletes an orphan's files and then forgets it; "" is none. What fails is logged, and left for
 * catalog_sweep. */
void folders_sweep(struct catalog *catalog, const char *location);
/* The same, but a remote folder is always left, so `naming` may be held. */
void folders_sweep_soon(struct catalog *catalog, const char *location);
bool folders_sweep_orphans(struct catalog *catalog, struct error *err);

/* Blocks. An id that was never used, with no folder. Call without `writing`. */
bool catalog_take_id(struct catalog *catalog, uint64_t *id, struct error *err);
/* Fills `err` with ERROR_NOT_FOUND, and returns false. */
bool catalog_topic_gone(uint64_t id, struct error *err);
