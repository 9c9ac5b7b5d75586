/* metastore.h: the durable facts of a node: its topics, namespaces and views, and where each
 * table stands.
 *
 * Calls block, and the caller makes one at a time. Each is one transaction. One that fails with
 * ERROR_IO has an unknown outcome: the next open may find it applied, unless a later write has
 * succeeded. Any other error means that nothing was applied. The metastore stays usable after
 * either kind. docs/formats.md has the schema. */
#pragma once

#include "base/io.h"
#include "base/position.h"

enum { METASTORE_VERSION = 3, CLUSTER_ID_TEXT_BYTES = 23 };

/* What changes with each commit. */
struct table_state {
    const char *settings; /* a JSON object */
    const char *metadata_location;
    struct position position;
    const char *writer_state;
    const char *location;
};

struct topic_row {
    uint64_t id;
    uint8_t uuid[UUID_BYTES];
    const char *name;
    const char *namespace_name;
    const char *table_name;
    int32_t partition_count;
    uint64_t source_id;     /* or 0 */
    const char *own_folder; /* or "" */
    struct table_state state;
};

struct view_row {
    uint64_t id;
    const char *namespace_name;
    const char *name;
    const char *own_folder; /* or "" */
    const char *metadata_location;
};

struct job_row {
    const char *name;
    const char *kind;       /* NULL removes the row */
    const char *definition; /* JSON, like the next */
    const char *progress;
    bool is_paused;
};

/* What a part of the node keeps by name. The part defines its kinds and their values. */
struct fact {
    const char *kind;
    const char *name;
    const char *value; /* JSON; NULL removes the fact */
};

struct table_swap {
    uint64_t topic_id;
    int64_t epoch;
    const char *previous_metadata_location;
    struct table_state state;
};

/* The numbers are stored. */
enum unowned_kind { UNOWNED_ORPHAN, UNOWNED_KEPT, UNOWNED_FORMER_ROOT };

/* Of each row, only the id and the members that can name a file count. */
struct moved_rows {
    const char *from; /* the old root, and the new */
    const char *to;
    struct topic_row *topics;
    size_t topic_count;
    struct view_row *views;
    size_t view_count;
};

struct claim {
    int64_t epoch;
    char cluster_id[CLUSTER_ID_TEXT_BYTES];
};

/* A visitor borrows what it is given, makes no call to the metastore, and may fail. */
typedef bool topic_visit(void *context, const struct topic_row *row, struct error *err);
typedef bool view_visit(void *context, const struct view_row *row, struct error *err);
typedef bool namespace_visit(void *context, const char *name, const char *properties,
                             struct error *err);
typedef bool fact_visit(void *context, const struct fact *fact, struct error *err);
typedef bool job_visit(void *context, const struct job_row *row, struct error *err);
typedef void orphan_visit(void *context, const char *location);

/* An orphan is a folder that no topic or view owns: that is being made, or was dropped. Folders are
 * listed as such before they exist and until they are gone, so a crash never strands one. A kept
 * folder has no owner either, but is never deleted. */
struct metastore {
    /* Makes this node the owner of every topic, under an epoch above all earlier ones. */
    bool (*claim)(struct metastore *metastore, int32_t node_id, struct claim *out,
                  struct error *err);
    /* In the order of their ids. */
    bool (*list_topics)(struct metastore *metastore, topic_visit *visit, void *context,
                        struct error *err);
    /* Takes an id that was never used. Unless it is NULL, `location_prefix` + id is an orphan. */
    bool (*reserve_id)(struct metastore *metastore, const char *location_prefix, uint64_t *id,
                       struct error *err);
    /* Adds a topic under a reserved id. Its folder is then neither an orphan nor kept. */
    bool (*add_topic)(struct metastore *metastore, const struct topic_row *row, struct error *err);
    /* Changes all of the tables or none. ERROR_CONFLICT if one has gone, is owned under another
     * epoch, or has another metadata location. */
    bool (*swap_tables)(struct metastore *metastore, const struct table_swap *swaps, size_t count,
                        struct error *err);
    /* Gives the topics with these ids the three names and the partition count in their rows. */
    bool (*update_topics)(struct metastore *metastore, const struct topic_row *rows, size_t count,
                          struct error *err);
    /* Removes a topic and its companions, and lists their folders as kept or as orphans. */
    bool (*drop_topic)(struct metastore *metastore, uint64_t id, bool keeps_files,
                       struct error *err);

    bool (*list_namespaces)(struct metastore *metastore, namespace_visit *visit, void *context,
                            struct error *err);
    /* `properties` is a JSON object; NULL removes the namespace. */
    bool (*put_namespace)(struct metastore *metastore, const char *name, const char *properties,
                          struct error *err);

    bool (*list_views)(struct metastore *metastore, view_visit *visit, void *context,
                       struct error *err);
    /* Adds the view as add_topic does a topic, or replaces the one with its id. */
    bool (*put_view)(struct metastore *metastore, const struct view_row *row, struct error *err);
    bool (*drop_view)(struct metastore *metastore, uint64_t id, bool keeps_files,
                      struct error *err);

    bool (*list_jobs)(struct metastore *metastore, job_visit *visit, void *context,
                      struct error *err);
    /* Adds, replaces or removes each. */
    bool (*put_jobs)(struct metastore *metastore, const struct job_row *rows, size_t count,
                     struct error *err);

    bool (*list_facts)(struct metastore *metastore, const char *kind, fact_visit *visit,
                       void *context, struct error *err);
    /* Adds, replaces or removes each. */
    bool (*put_facts)(struct metastore *metastore, const struct fact *facts, size_t count,
                      struct error *err);

    bool (*is_kept)(struct metastore *metastore, const char *location, bool *out,
                    struct error *err);
    bool (*list_unowned)(struct metastore *metastore, enum unowned_kind kind, orphan_visit *visit,
                         void *context, struct error *err);
    /* Changes the rows, takes the unowned folders along, and lists `from` as a former root. */
    bool (*move_tables)(struct metastore *metastore, const struct moved_rows *rows,
                        struct error *err);
    /* Once the folder is gone. */
    bool (*forget_orphan)(struct metastore *metastore, const char *location, struct error *err);
    void (*close)(struct metastore *metastore);
};

/* Opens the SQLite file at the absolute `path`, or makes it, and holds it until it is closed.
 *   ERROR_UNSUPPORTED  a newer tarn wrote it; it is left as it is
 *   ERROR_CORRUPT      it is damaged, or no metastore
 *   ERROR_CONFLICT     another process holds it */
bool metastore_open_sqlite(struct io *io, const char *path, struct metastore **out,
                           struct error *err);
