/* state.h: what the files of the PostgreSQL source share. */
#pragma once

#include "base/map.h"
#include "jobs/cdc/postgres/align.h"
#include "jobs/cdc/postgres/link.h"

/* A table, as the log and `admit` have met it in this run. */
struct pg_relation {
    uint32_t oid;
    struct arena arena;            /* of `logged` */
    struct pg_logged_table logged; /* no `name` until the log has defined it */
    bool is_resolved;              /* `table` is that of `logged` */
    struct cdc_table *table;       /* NULL if it is not wanted */
    struct buffer schema, name;    /* under which it was last wanted */

    struct buffer attribute_stamps; /* the `writer` of each attribute, when they were last read */
    uint64_t attributes_since;      /* they were so before the log reached this */
    uint64_t doubted_until;         /* its columns may be mismatched up to there; or 0 */

    struct map partitions; /* by oid: those that the log had rows of, and no `list` has shown */
    char *writers;         /* the transactions that `admit` waits for, as an array; or NULL */
};

/* What the server was at one moment. */
struct pg_probe {
    uint64_t lsn;     /* the end of the log, or 0 for no probe */
    int64_t time_us;  /* read before that */
    uint32_t horizon; /* the oldest transaction that was open */
};

struct pg_stream {
    struct pg_link link;
    char *received; /* the last message, which events borrow from */
    struct pg_row before, after;
    struct cdc_event *events; /* made from it */
    size_t event_count, event_capacity, delivered_count;
    struct arena names; /* of those events */

    uint64_t reached; /* every commit up to here has its events */
    uint64_t durable;
    uint32_t horizon; /* every transaction that precedes this ended before `reached` */
    struct pg_probe probe;
    int64_t probed_ms;
    size_t doubt_count; /* relations with `doubted_until` */

    enum { PG_BETWEEN, PG_OPEN, PG_ANNOUNCED } phase; /* CDC_BEGIN waits for a wanted row */
    struct pg_message begin;
    uint32_t last_defined; /* the oid of a definition that no row has followed yet; or 0 */
};

struct pg_source {
    struct cdc_source base;
    const struct cdc_options *options;
    struct pg_link link;
    struct arena arena;
    struct map types;     /* by oid, in `arena` */
    struct map relations; /* by oid */
    uint8_t money_scale;
    struct buffer unseen; /* the ids of delivered commits that no snapshot has shown yet */
    struct pg_row copied;
    struct pg_stream stream;
};

static inline struct pg_source *pg_source_of(struct cdc_source *source)
{
    return CONTAINER_OF(source, struct pg_source, base);
}

/* types.c */

struct pg_type {
    struct pg_form form;
    uint32_t base_oid; /* beneath any domains and array */
    const char *cast;  /* what a value needs after it to be compared, such as "::mood"; or "" */
    uint32_t enum_oid; /* of the enum beneath any domains and array; or 0 */
    const char *operator_schema; /* where its comparisons are, quoted */
};

/* A type that no longer exists is a string. */
bool pg_type_find(struct pg_source *source, uint32_t oid, int32_t modifier, struct pg_type *out,
                  struct error *err);

/* The `own` of a definition. Each array has an item for each column. */
struct pg_layout {
    struct pg_form *forms;
    struct pg_type *types;
    struct pg_logged_column *columns;
    const char *target; /* from `list`: its name in a statement, with ONLY where that is needed */
};

/* A definition with names, types and a layout. */
bool pg_table_define(struct pg_source *source, uint32_t oid, const struct pg_logged_table *logged,
                     struct cdc_table **out, struct error *err);

/* catalogue.c */

/* One table of the catalogue. Names for statements are quoted. */
struct pg_entry {
    uint32_t oid;
    const char *schema, *name;
    const char *quoted, *quoted_schema;
    const char *owner, *user;
    const char *key_index; /* or "" */
    const char *key;       /* its columns' numbers, with spaces between */
    const char *files;     /* its part of the note */
    const char *unlogged;  /* the table or a partition whose rows are not in the log; or "" */
    const char *anonymous; /* one with no replica identity; or "" */
    int64_t row_estimate;
    bool is_partitioned, has_primary_key, has_deferrable_key;
    bool is_readable, has_row_security, is_owned;
    bool is_published, is_filtered;
    struct pg_attribute *attributes;
    size_t attribute_count;
};

/* Reads those of an array of oids that exist, in one snapshot, into `arena`. */
bool pg_catalogue_read(struct pg_source *source, const char *oids, struct arena *arena,
                       struct pg_entry **out, size_t *count, struct error *err);
/* `*out` is NULL if it is gone. */
bool pg_catalogue_find(struct pg_source *source, uint32_t oid, struct arena *arena,
                       struct pg_entry **out, struct error *err);

/* Starts a statement in which `leaves` has the tables that hold the rows of those in the array $1:
 * each itself, or its partitions. The server's own function for this takes locks. */
extern const char pg_with_leaves[];

/* list.c */

bool pg_wants(const struct pg_source *source, const char *schema, const char *name);
bool pg_list(struct cdc_source *base, struct cdc_tables *out, struct error *err);

/* checks.c */

bool pg_check(struct cdc_source *base, struct cdc_findings *findings, struct error *err);
/* ERROR_FORBIDDEN if the table cannot be followed, whatever its key is to be. */
bool pg_check_table(const struct pg_source *source, const struct pg_entry *entry,
                    struct error *err);

/* drift.c */

void pg_note_write(const struct pg_entry *entry, const struct cdc_table *table,
                   const struct map *enums, struct buffer *out);
/* Gives each enum's part of a note, by its oid, in `arena`. */
bool pg_note_enums(struct pg_source *source, struct arena *arena, struct map *out,
                   struct error *err);
bool pg_drift(struct cdc_source *base, const struct cdc_table *table, const char *note,
              enum cdc_event_kind *out, struct error *err);

/* slot.c */

bool pg_start(struct cdc_source *base, struct cdc_bookmark *bookmark, struct error *err);
bool pg_forget(struct cdc_source *base, struct error *err);
/* Makes the log's last failure ERROR_NOT_FOUND if no new start can mend it. Always false. */
bool pg_explain_log_failure(const struct pg_source *source, struct error *err);

/* admit.c */

bool pg_admit(struct cdc_source *base, const struct cdc_table *table, struct error *err);

/* probe.c */

#define PUBLICATION_IS_WHOLE "pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot"

/* The log is sure to reach `out->lsn`, even if the server does nothing more. ERROR_NOT_FOUND if the
 * publication no longer has every kind of change. */
bool pg_probe(struct pg_source *source, struct pg_probe *out, struct error *err);
/* Remembers a commit that the log has had. */
bool pg_expect(struct pg_source *source, uint32_t xid, struct error *err);
/* Forgets those that a snapshot has, given its text. True if that leaves none. */
bool pg_snapshot_has_all(struct pg_source *source, const char *snapshot);
/* Waits a moment for queries to see a commit that the log has had. */
bool pg_await(struct pg_source *source, uint32_t xid, bool *is_seen, struct error *err);

/* relations.c */

/* Adds it if it is new. */
struct pg_relation *pg_relation_of(struct pg_source *source, uint32_t oid);
void pg_relation_free(void *item); /* for map_free */
void pg_relation_name(struct pg_relation *relation, const char *schema, const char *name);
/* Makes `table` from `logged` and the catalogue. `*is_sure` is false if a column may be mistaken
 * for another, which can then go on until the log has reached `attributes_since`. */
bool pg_relation_resolve(struct pg_source *source, struct pg_relation *relation, bool *is_sure,
                         struct error *err);

/* stream.c */

bool pg_next(struct cdc_source *base, struct cdc_event *out, struct error *err);
bool pg_acknowledge(struct cdc_source *base, struct cdc_position position, struct error *err);
bool pg_mark(struct cdc_source *base, struct cdc_position *out, struct error *err);
void pg_stream_close(struct pg_stream *stream);

/* copy.c */

bool pg_copy(struct cdc_source *base, struct cdc_chunk *chunk, struct error *err);
