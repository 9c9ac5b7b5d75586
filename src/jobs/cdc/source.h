/* source.h: all that the engine knows of a database server. Calls block; one thread.
 *
 * A source keeps nothing between runs but what the server holds for it, such as a slot. It has two
 * connections: one for the log, and one for the catalogue and for copies.
 *
 * HOW A COPY JOINS THE LOG. Between two transactions of the log the engine copies a chunk, takes a
 * `mark`, and reads the log up to that. It stores the chunk and then those changes, as one whole.
 * Changes that the chunk already had are so applied again, which leaves each key at its last. A
 * chunk therefore needs no exact position. It only must not be older than the log: see `copy`.
 *
 * HOW A SCHEMA CHANGES. Each row names the definition that it was written under, and the engine
 * compares that with the last. It also calls `list` every few seconds, and believes the answer once
 * the log has reached a mark taken after it. When in doubt it copies the table again, so a source
 * that is unsure of what a statement did says CDC_STALE_VALUES or CDC_STALE_ROWS.
 *
 * ERRORS. No message holds the password. After any failure but those that a call names as leaving
 * the source usable, the engine only closes it.
 *   ERROR_UNAVAILABLE  the server is away; the job starts again from its stored position
 *   ERROR_NOT_FOUND    from `start` or `next`: the log no longer has that position, or is another
 *                      log. The job stops until `tarn jobs rerun`. */
#pragma once

#include "base/arena.h"
#include "columns/value.h"

/* ---- Places in the log ---- */

/* Between two transactions. It rises through one server's log, and {0, 0} is before all.
 * PostgreSQL: {0, LSN}. MySQL: {the number of the file, the offset in it}. */
struct cdc_position {
    uint64_t file;
    uint64_t offset;
};

static inline int cdc_position_compare(struct cdc_position a, struct cdc_position b)
{
    if (a.file != b.file)
        return a.file < b.file ? -1 : 1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

enum { CDC_LOG_ID_BYTES = 128 };

/* Where to go on from. The engine stores it with the rows. */
struct cdc_bookmark {
    char log_id[CDC_LOG_ID_BYTES]; /* text that tells this log from any other server's */
    struct cdc_position position;
};

/* ---- Tables ---- */

/* The log and the catalogue must give one column the same name, type and element. */
struct cdc_column {
    const char *name;
    struct type type;        /* a primitive, or TYPE_LIST */
    struct type element;     /* of a list: a primitive */
    const char *source_type; /* as the database spells it, for people; NULL from the log */
    /* Stays through a rename, and is never another column's, as PostgreSQL's attnum; or 0. */
    uint32_t identity;
    bool is_in_old_rows;    /* `before` has it, whenever it has changed and in every delete */
    bool is_auto_increment; /* only `list` need know */
    /* Certain: when it was added, the rows that were there got null. That saves a copy. */
    bool began_null;
};

/* One definition of a table, which never changes: an altered table gets a new one. */
struct cdc_table {
    struct arena arena; /* holds all that it points to */
    uint64_t serial;    /* no other definition in this process has it */
    const char *schema; /* MySQL's database, or PostgreSQL's schema */
    const char *name;
    struct cdc_column *columns;
    size_t column_count;
    /* Changes when the name comes to mean another table, as PostgreSQL's oid; or 0. The engine
     * takes a change as CDC_STALE_ROWS. */
    uint64_t identity;
    void *own; /* the source's, in `arena` */

    /* Only `list` need fill these. */
    size_t *key; /* indexes of the primary key, or else of a unique one with no nulls */
    size_t key_count;
    int64_t row_estimate;
    bool needs_admission;  /* the log does not carry it now */
    struct error obstacle; /* why it cannot be followed, with the remedy; or ERROR_NONE */
    struct error caution;  /* what its log leaves out, though it is followed; or ERROR_NONE */
    /* A statement that makes `is_in_old_rows` true of every column; or NULL. */
    const char *old_rows_remedy;
    const char *key_flaw; /* why a primary key that it has does not count; or NULL */
    /* A statement that adds a primary key, with COLUMN in place of its name; or NULL. */
    const char *key_remedy;
    const char *note; /* ASCII for `drift`, which the engine stores with the table; or NULL */
};

/* With zeroed columns and a new serial. Copies the names. */
struct cdc_table *cdc_table_new(const char *schema, const char *name, size_t column_count);
void cdc_table_free(struct cdc_table *table); /* takes NULL */

/* `{0}` is empty. It owns its tables. */
struct cdc_tables {
    struct cdc_table **items;
    size_t count;
};

void cdc_tables_add(struct cdc_tables *tables, struct cdc_table *table);
void cdc_tables_free(struct cdc_tables *tables);

/* ---- Values ---- */

enum cdc_state {
    CDC_NULL,
    CDC_SET,
    CDC_ABSENT, /* the log leaves it out: an unchanged TOAST value, or not part of an old row */
    /* Its column's type has no such value: a zero date, infinity, an array of arrays. `bytes` is
     * the database's text for it, which the row keeps in _rescued. */
    CDC_UNFIT,
};

/* A row is an array of these, one for each column, which the source fills again for each row.
 * The members are those of `struct value`: an unsigned or a decimal must fit its type, a time is
 * below 24 hours, and a uuid is 16 bytes. The engine takes a string that is not UTF-8 as unfit.
 * Bytes are borrowed, at best straight from the connection's buffer. */
struct cdc_value {
    enum cdc_state state;
    union {
        int64_t integer;
        double real;
        int128 unscaled;
        struct bytes bytes; /* for a list, what cdc_list_add has made */
    };
};

/* Appends an element, which is CDC_SET or CDC_NULL. An empty list has no bytes. */
void cdc_list_add(struct buffer *list, struct type element, const struct cdc_value *value);

/* ---- The log ---- */

enum cdc_event_kind {
    CDC_IDLE, /* nothing more has arrived, even inside a transaction: poll `descriptor` */
    /* Outside transactions: the log has been read to `position`. Unless `time_us` is 0, every
     * commit before that time, by the server's clock, has been delivered. A quiet source gives one
     * with a time at least once a second, and never from the worker's clock or from silence. */
    CDC_HEARTBEAT,
    CDC_BEGIN,  /* `time_us` is that of its commit. Only what has committed is delivered. */
    CDC_COMMIT, /* `position` is just after it */

    /* The rest lie between those two, a schema change's statement too. These have `table`. */
    CDC_INSERT, /* `after` */
    CDC_UPDATE, /* `after`, and `before` unless no column with `is_in_old_rows` has changed */
    CDC_DELETE, /* `before` */

    /* These have `schema` and `name`. */
    CDC_TRUNCATE,
    /* `old_column`, in any letter case, and `new_column`, which is NULL if it was dropped. Needless
     * for a column with an identity. */
    CDC_RENAME_COLUMN,
    CDC_ALTERED, /* made, dropped or changed: the engine calls `list` soon */
    /* It has the same keys, but values may have changed unlogged: a column was dropped and added
     * again or converted, or a migration tool swapped its copy in. It is copied over itself, and
     * stays readable. If `old_column` is given and is in the key, this is CDC_STALE_ROWS. */
    CDC_STALE_VALUES,
    /* Rows may have come or gone unlogged: it was dropped, another table took its name, or a
     * partition was dropped or exchanged. If it still exists it is emptied and loaded again. */
    CDC_STALE_ROWS,
};

/* All that it points to lasts until the next call of `next`, whatever else is called meanwhile. */
struct cdc_event {
    enum cdc_event_kind kind;
    struct cdc_position position;
    const char *log_id; /* with `position`: the bookmark's from here on; NULL keeps it */
    int64_t time_us;    /* since 1970 */
    const struct cdc_table *table;
    const struct cdc_value *before;
    const struct cdc_value *after;
    const char *schema;
    const char *name;
    uint64_t identity; /* for CDC_STALE_ROWS, in place of those two; or 0 */
    const char *old_column;
    const char *new_column;
};

/* ---- Copies ---- */

struct cdc_chunk {
    const struct cdc_table *table; /* from `list` */
    /* The columns to go by: the table's key if it has one. Others may hold nulls after all, and the
     * first chunk then has such a row. */
    const size_t *order;
    size_t order_count;
    struct bytes after; /* the `cursor` of the chunk before, perhaps of another run; or empty */
    size_t rows_wanted;
    /* Takes each row as it arrives. False ends the copy with that error. */
    bool (*take)(void *context, const struct cdc_value *row, struct error *err);
    void *context;

    /* The source's answer. */
    bool is_last;
    struct buffer cursor; /* empty when it is called; any bytes that name where the chunk ends */
};

/* ---- A source ---- */

enum cdc_tls {
    CDC_TLS_PREFER, /* if the server has it; its certificate is not checked */
    CDC_TLS_DISABLE,
    CDC_TLS_REQUIRE,
    CDC_TLS_VERIFY_CA,
    CDC_TLS_VERIFY_FULL, /* and the host's name */
};

/* Outlasts the source. A text that was not given is NULL. */
struct cdc_options {
    const char *host;
    uint16_t port; /* or 0 */
    const char *user;
    const char *password;
    const char *database; /* MySQL may have none: `wants` alone then chooses */
    enum cdc_tls tls;
    const char *tls_ca, *tls_cert, *tls_key; /* paths */

    /* Of [a-z0-9_], at most 63 bytes, and unique to this node, job and source: the name of a slot
     * and a publication, and what a replica's server id is made from. */
    const char *label;
    const char *scratch_folder; /* for what does not fit in memory */
    /* Other tables are neither listed nor decoded. The source leaves out the server's own, and
     * the working tables of migration tools. */
    bool (*wants)(void *context, const char *schema, const char *name);
    /* The type that a column has had up to the log's present position; or NULL. For a log that
     * tells some types apart only with the catalogue's help, which no longer has that column. */
    const struct type *(*recall_type)(void *context, const char *schema, const char *name,
                                      const char *column);
    void *context;
};

/* `{0}` is empty. */
struct cdc_findings {
    struct error *items; /* the message says what is missing; the hint is the statement */
    size_t count;
};

/* Adds a zeroed one, for error_format and error_format_hint. */
struct error *cdc_findings_add(struct cdc_findings *findings);
void cdc_findings_free(struct cdc_findings *findings);

/* A source's own struct starts with this. */
struct cdc_source {
    const struct cdc_driver *driver;
};

struct cdc_driver {
    /* Loads the client library and connects. Changes nothing on the server. */
    bool (*open)(const struct cdc_options *options, struct cdc_source **out, struct error *err);
    void (*close)(struct cdc_source *source);

    /* Adds every setting and grant that is missing. Changes nothing. */
    bool (*check)(struct cdc_source *source, struct cdc_findings *findings, struct error *err);
    /* Adds the wanted tables as they are now, in a few queries however many they are. */
    bool (*list)(struct cdc_source *source, struct cdc_tables *out, struct error *err);

    /* Opens the log after `bookmark`. For a zeroed one it starts afresh from about now, in place of
     * any slot that an earlier run left, and fills it in. */
    bool (*start)(struct cdc_source *source, struct cdc_bookmark *bookmark, struct error *err);
    /* Never waits for the server to have news, and holds no whole transaction in memory. */
    bool (*next)(struct cdc_source *source, struct cdc_event *out, struct error *err);
    /* Readable when `next` may have more. After CDC_IDLE the engine polls it, for at most 100 ms,
     * so `next` is also where a source does what is due by the clock. */
    int (*descriptor)(struct cdc_source *source);
    /* All up to `position` is durable, and will not be asked for again. It is also called about
     * once a second while `next` is not, from within a chunk's `take` too, to keep the log's
     * connection alive. */
    bool (*acknowledge)(struct cdc_source *source, struct cdc_position position, struct error *err);
    /* A position at or after every commit that a query has seen so far. A CDC_COMMIT or a
     * CDC_HEARTBEAT reaches it within milliseconds of the log being read that far, even if the
     * server is quiet: each chunk waits for that. It works without `start` too. */
    bool (*mark)(struct cdc_source *source, struct cdc_position *out, struct error *err);

    /* Optional: makes the log carry a listed table. Called after `start`, in each run, before the
     * table's first chunk. Once it succeeds, every change that a later chunk does not see is in the
     * log. These leave the source usable:
     *   ERROR_CONFLICT   not yet: ask again later
     *   ERROR_FORBIDDEN  this table cannot be followed; the hint has the statement */
    bool (*admit)(struct cdc_source *source, const struct cdc_table *table, struct error *err);
    /* Reads the next rows by key, in one snapshot, with no lock that stops a writer. The snapshot
     * has every commit up to the last that `next` delivered, or up to the bookmark: a server may
     * log a commit before it shows it. It works without `start` too. These leave the source usable:
     *   ERROR_CONFLICT   before any row: the table is gone, locked or no longer as `table` says, or
     *                    such a commit is still not visible, or the server cannot read it now
     *   ERROR_FORBIDDEN  before any row: as for `admit` */
    bool (*copy)(struct cdc_source *source, struct cdc_chunk *chunk, struct error *err);

    /* Optional: finds what only the catalogue shows, such as a dropped partition or a rewritten
     * column. Called for each table of a `list` that the engine believes, with the note of the one
     * before. `*out` is CDC_STALE_ROWS, CDC_STALE_VALUES or, for neither, CDC_IDLE. */
    bool (*drift)(struct cdc_source *source, const struct cdc_table *table, const char *note,
                  enum cdc_event_kind *out, struct error *err);

    /* Optional: removes what the server holds for `label`. Called without `start`; may repeat. */
    bool (*forget)(struct cdc_source *source, struct error *err);
};
