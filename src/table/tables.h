/* tables.h: all tables of a node: their writers, their live reads, and the changes that concern a
 * topic and its table together. Call on the loop; requests complete there, never before the call
 * returns. */
#pragma once

#include <jansson.h>

#include "base/executor.h"
#include "catalog/identifier.h"

struct catalog;
struct metadata;
struct registry;
struct store;
struct stream;
struct tables;
struct workers;

enum { LOOKUP_KEYS_MAX = 10000, LOOKUP_ANSWER_BYTES_MAX = 64 << 20 };

/* In the live metadata of a table with a changelog: the offset of T__changelog's first record that
 * the metadata does not reflect. Likewise in the summary of a commit that left no record unread. */
#define PROPERTY_CHANGELOG_OFFSET "tarn.changelog-offset"

/* In the summary of a keyed table's snapshot: its rows. Iceberg's totals cannot tell, since delete
 * files may repeat a position, or name a data file that has gone. */
#define SUMMARY_ROWS "tarn.rows"

struct tables_options {
    const char *index_folder;   /* holds a folder for each keyed table, named by its topic's id */
    struct workers *workers;    /* that rebuild indexes; used from the first tick to tables_stop */
    struct registry *registry;  /* of framed records' schemas; or NULL */
    size_t memory_bytes;        /* for the buffered rows of all tables together */
    int64_t live_lease_ms;      /* how long the files of a live read outlast its last reader */
    int64_t drop_retention_ms;  /* how long a dropped table can be brought back */
    uint64_t live_budget_bytes; /* past this much in such files, live reads are refused */
};

/* Embed one, zeroed, and set `done`. It must stay in place until `done` runs. */
struct table_request {
    void (*done)(struct table_request *request);
    struct error error; /* ERROR_NONE on success; ERROR_NOT_FOUND if the topic has gone */
    uint64_t topic_id;  /* the topic, also after tables_create and its ERROR_EXISTS */
    /* After tables_live succeeds: the metadata's location and JSON text. The caller frees both. */
    char *metadata_location;
    struct buffer metadata;
    /* After tables_lookup succeeds: a JSON array of a row or null for each key. The caller frees
     * it.
     */
    struct buffer rows;
};

/* Call before the loop runs. Writers then catch up with the journal in the background. */
struct tables *tables_open(const struct runtime *runtime, struct catalog *catalog,
                           struct stream *stream, struct store *store,
                           const struct tables_options *options);
/* Call about ten times a second. */
void tables_tick(struct tables *tables);
/* Commits every table and stops the writers; fails if one cannot commit. No other request may
 * follow. */
void tables_stop(struct tables *tables, struct table_request *request);
/* Once the executors are idle. */
void tables_close(struct tables *tables);

/* Makes a topic and its table. `settings` is an object of strings, or NULL. Fails as
 * catalog_check_create does, which also serves for a dry run. Of several requests for one name,
 * one succeeds and the others get ERROR_EXISTS once the topic can be used. */
void tables_create(struct tables *tables, const char *name, int32_t partition_count,
                   const json_t *settings, struct table_request *request);
/* The same through catalog_create_table, for a table that a client defines. Takes `metadata`, and
 * copies the rest. Success fills the request's `metadata_location` and `metadata`. */
void tables_create_table(struct tables *tables, struct identifier identifier,
                         struct metadata *metadata, const json_t *settings,
                         struct table_request *request);
/* Gives a topic more partitions. Fails as catalog_check_grow does. */
void tables_grow(struct tables *tables, uint64_t topic_id, int32_t partition_count,
                 struct table_request *request);
/* Renames the table, its topic and its companions. Fails as catalog_rename does. */
void tables_rename(struct tables *tables, uint64_t topic_id, struct identifier to,
                   struct table_request *request);
/* Commits, and then removes the topic and its companions but none of their files. */
void tables_unregister(struct tables *tables, uint64_t topic_id, struct table_request *request);
/* A new topic is in the catalog a moment before the stream and the tables hear of it. Whoever has
 * found a topic there calls this before using it with the stream. Does nothing for one that is
 * known or gone. */
void tables_adopt(struct tables *tables, uint64_t topic_id);
/* Commits all earlier records together with `changes`: an object as alter.h describes it.
 * ERROR_INVALID if they do not suit the table; with `dry_run` that is all that happens. */
void tables_alter(struct tables *tables, uint64_t topic_id, const json_t *changes, bool dry_run,
                  struct table_request *request);
/* Removes the topic, its table with all files, and its companions. Like tables_unregister, it can
 * be undone for a while: see undrop.h. */
void tables_drop(struct tables *tables, uint64_t topic_id, struct table_request *request);
/* Either of those two, for good and with no commit. */
void tables_drop_now(struct tables *tables, uint64_t topic_id, bool keeps_files,
                     struct table_request *request);
/* Completes when every record acknowledged before the call is in `lake`, dead letters too. */
void tables_flush(struct tables *tables, uint64_t topic_id, struct table_request *request);
/* Completes when the writer has decoded every record acknowledged before the call, so that
 * tables_status counts them and the dead letters among them are durable. Commits nothing. */
void tables_catch_up(struct tables *tables, uint64_t topic_id, struct table_request *request);
/* Gives metadata that holds every record acknowledged before the call, or ERROR_UNAVAILABLE. */
void tables_live(struct tables *tables, uint64_t topic_id, struct table_request *request);

/* Gives the current row for each key, as of every record acknowledged before the call. `keys` is a
 * JSON array of at most LOOKUP_KEYS_MAX keys, each an object or the bare value of a single column;
 * it must stay in place until `done`. ERROR_INVALID for a table with no key or a key that does not
 * fit it; ERROR_LIMIT past LOOKUP_ANSWER_BYTES_MAX. With `is_packed` the answer is not JSON, but as
 * in lookup.h. */
void tables_lookup(struct tables *tables, uint64_t topic_id, struct bytes keys, bool is_packed,
                   struct table_request *request);

/* The writer's state as a new object, or NULL for a plain stream or an unknown topic:
 *   {"uncommitted_rows": 3, "lag_ms": 120, "commit_lag_ms": 900, "held_ms": 0,
 *    "rebuilding_index": false, "error": null or {"message", "hint"},
 *    "warning": likewise, for a tarn.partition-by that an inferred type rules out,
 *    "watermark", "readiness": as in readiness.h,
 *    "raw_rows": 0, "rescued": {"price": 2}, "dead_letters": {"invalid_json": 1}}
 * The last three count over the table's life, uncommitted rows included. For a keyed table
 * "uncommitted_rows" counts changes, and while there are any "rows" is what they leave in it. */
json_t *tables_status(struct tables *tables, uint64_t topic_id);

/* What a list of a table's columns needs beside its last commit. */
struct table_outlook {
    bool may_differ; /* a live read may have other columns */
    bool has_raw;    /* over its life, as in tables_status */
    bool has_rescued;
};

struct table_outlook tables_outlook(struct tables *tables, uint64_t topic_id);
void tables_metrics(struct tables *tables, struct buffer *out);
