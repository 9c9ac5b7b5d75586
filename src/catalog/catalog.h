/* catalog.h: the node's topics, each with its table: names, settings and commits. Any thread.
 *
 * Look-ups come from memory and never wait for I/O, so the loop may make them. Calls that say
 * "Blocks" stay off the loop. */
#pragma once

#include "base/io.h"
#include "base/position.h"
#include "catalog/identifier.h"
#include "catalog/settings.h"
#include "metastore/facts.h"

struct catalog;
struct metadata;
struct metastore;
struct store;

enum {
    TOPIC_NAME_BYTES_MAX = 249, /* a companion's name is longer by its suffix */
    TOPIC_PARTITIONS_MAX = 10000,
    CATALOG_TOPICS_MAX = 10000,      /* companions aside */
    CATALOG_PARTITIONS_MAX = 100000, /* of all those topics together */
    STAGED_FOLDERS_MAX = 1000,
};

/* The files of live reads lie in ROOT/live/EPOCH/ID, for a start's epoch and a topic's id. */
#define LIVE_AREA "live"

#define DEAD_LETTERS_SUFFIX "__dead_letters"
#define CHANGELOG_SUFFIX "__changelog"

enum companion { COMPANION_DEAD_LETTERS, COMPANION_CHANGELOG, COMPANION_COUNT };

/* A topic as it was at one moment. It never changes: each commit makes a new one. */
struct topic {
    uint64_t id;              /* from 1, rising, never reused */
    uint8_t uuid[UUID_BYTES]; /* Kafka's topic id */
    const char *name;
    const char *namespace_name; /* these two are its table's identifier */
    const char *table_name;
    int32_t partition_count;
    uint64_t source_id; /* the topic whose companion this is, or 0 */

    const json_t *explicit_settings; /* an object of strings: read or deep-copy it */
    struct settings settings;

    const char *location; /* the table's folder, as a URI with no slash at the end */
    /* The one folder in which tarn may delete this table's files, and which no other table uses.
     * It is `location` unless a client put the table elsewhere, and "" if it was never tarn's. */
    const char *own_folder;
    /* Of the last commit. On a remote store it is "" until the writer has stored the first.
     * A plain stream never has one, and the two folders above are only names. */
    const char *metadata_location;
    struct position position; /* the table holds exactly the records before this */
    const char *writer_state; /* the writer's own versioned text; "" before its first commit */
};

/* Whether the topic is that companion of another. */
bool topic_is_companion(const struct topic *topic, enum companion companion);
const char *companion_suffix(enum companion companion);

const struct topic *topic_retain(const struct topic *topic);
void topic_release(const struct topic *topic); /* takes NULL */
/* Whether clients may add records: ERROR_FORBIDDEN for a companion, or a copy that a job keeps. */
bool topic_check_writable(const struct topic *topic, struct error *err);
/* ERROR_UNAVAILABLE while it is being loaded, when a live read would pass for all of its rows. */
bool topic_check_whole(const struct topic *topic, struct error *err);

/* ERROR_INVALID for a plain stream. */
bool topic_check_table(const struct topic *topic, struct error *err);

struct topic_list {
    const struct topic **topics;
    size_t count;
};

void topic_list_free(struct topic_list *list);

struct owner {
    int32_t node_id;
    int64_t epoch; /* from 1, rising with each start; fits Kafka's 32 bits */
};

struct catalog_options {
    int32_t node_id;
    int32_t partition_count;     /* for a topic made without one */
    const json_t *node_defaults; /* table settings for the whole node, or NULL; copied */
};

/* Blocks. Takes ownership of all topics under a new epoch, and deletes the files that a crash left
 * of tables dropped or half made; remote ones wait for catalog_sweep. The metastore and the store
 * must outlive the catalog. */
bool catalog_open(struct metastore *metastore, struct store *store,
                  const struct catalog_options *options, struct catalog **out, struct error *err);
/* Takes NULL. Topics that are still held stay valid. */
void catalog_close(struct catalog *catalog);
/* For the parts that keep facts in the catalog's metastore. */
struct facts catalog_facts(struct catalog *catalog);

/* Whether there are folders that wait to be deleted. */
bool catalog_wants_sweep(struct catalog *catalog);
/* Blocks. Deletes them. Those that fail wait on. */
bool catalog_sweep(struct catalog *catalog, struct error *err);

/* Each gives a topic for the caller to release, or NULL. Names match exactly. A plain stream
 * is found by the identifier that its table would have. */
const struct topic *catalog_find(struct catalog *catalog, struct bytes name);
const struct topic *catalog_find_id(struct catalog *catalog, uint64_t id);
const struct topic *catalog_find_uuid(struct catalog *catalog, const uint8_t uuid[UUID_BYTES]);
const struct topic *catalog_find_table(struct catalog *catalog, const char *namespace_name,
                                       const char *table_name);
const struct topic *catalog_find_companion(struct catalog *catalog, uint64_t source_id,
                                           enum companion companion);

/* Fills `err` with ERROR_NOT_FOUND and the nearest topic's name, for a look-up that gave NULL.
 * Returns false. */
bool catalog_unknown_topic(struct catalog *catalog, const char *name, struct error *err);

/* The topics of a namespace, or all for NULL, ordered by name. */
struct topic_list catalog_list(struct catalog *catalog, const char *namespace_name);
/* A number that rises whenever a topic comes, goes, is renamed or gains partitions. */
uint64_t catalog_roster(struct catalog *catalog);

struct owner catalog_owner(struct catalog *catalog, uint64_t topic_id);
/* 22 characters, as Kafka spells its own. Lasts as long as the data folder. */
const char *catalog_cluster_id(const struct catalog *catalog);
/* For settings_parse and its kin. Lasts as long as the catalog. */
const json_t *catalog_node_defaults(const struct catalog *catalog);

/* Whether a topic could have this name, whatever other topics there are: ERROR_INVALID if not. */
bool catalog_check_name(struct bytes name, struct error *err);

/* Whether catalog_create would succeed now. A `partition_count` of -1 takes the node's default, and
 * `settings` may be NULL. Checks the name first, then the count, then the settings.
 *   ERROR_INVALID, ERROR_UNSUPPORTED  a bad name, count or setting
 *   ERROR_EXISTS    a topic has this very name
 *   ERROR_CONFLICT  another topic has the same table or namespace, letter case aside
 *   ERROR_LIMIT     too many topics or partitions */
bool catalog_check_create(struct catalog *catalog, const char *name, int32_t partition_count,
                          const json_t *settings, struct error *err);

/* Blocks. Makes the topic and its empty table at position `{0}`, or fails as catalog_check_create
 * does, or for the disk. It asks nothing of a remote store. The caller releases `*out`. */
bool catalog_create(struct catalog *catalog, const char *name, int32_t partition_count,
                    const json_t *settings, const struct topic **out, struct error *err);

/* Whether the topic could have `count` partitions from now on. ERROR_INVALID unless that is more;
 * ERROR_LIMIT; ERROR_FORBIDDEN for a companion. */
bool catalog_check_grow(struct catalog *catalog, const struct topic *topic, int32_t count,
                        struct error *err);
/* Blocks. Gives it that many. */
bool catalog_grow(struct catalog *catalog, uint64_t topic_id, int32_t count, struct error *err);

/* Blocks. The metadata of the topic's last commit, or else its first, which then has no file. */
bool catalog_load_metadata(struct catalog *catalog, const struct topic *topic,
                           struct metadata **out, struct error *err);

/* Whether a client could give a new table this identifier now.
 *   ERROR_INVALID    a bad name
 *   ERROR_NOT_FOUND  no such namespace
 *   ERROR_EXISTS     a table or a view has it, or one that tarn cannot tell from it
 *   ERROR_LIMIT      too many topics */
bool catalog_check_table(struct catalog *catalog, struct identifier identifier, struct error *err);

/* Blocks. The first step of a create, staged or not: after catalog_check_table, gives the new
 * table's location for the caller to free. That is `requested`, which is ERROR_FORBIDDEN unless it
 * lies under one of the store's outer roots, or for NULL a new folder of tarn's. Unless a table
 * takes that folder it is deleted: at the next start, or after STAGED_FOLDERS_MAX newer ones. */
bool catalog_place_table(struct catalog *catalog, struct identifier identifier,
                         const char *requested, char **location, struct error *err);

/* Blocks. Makes a topic for a table that has `metadata`, with `settings` (or NULL) as all its
 * explicit ones. Metadata that has no file yet is written here, and its location must be one that
 * catalog_place_table gives. Metadata that was read from a file is registered as it is, from under
 * an outer root or from the folder of a table that was unregistered. Any other location is
 * ERROR_FORBIDDEN. Also fails as catalog_check_table and settings_parse do. ERROR_IO leaves the
 * outcome unknown. The caller releases `*out`. */
bool catalog_create_table(struct catalog *catalog, struct identifier identifier,
                          struct metadata *metadata, const json_t *settings,
                          const struct topic **out, struct error *err);

/* Blocks. Whether catalog_create_table would accept the metadata's location, and its file if it has
 * one. Ask before writing anything there. */
bool catalog_check_location(struct catalog *catalog, const struct metadata *metadata,
                            struct error *err);

/* Whether the table's location may become this one: ERROR_FORBIDDEN unless it is the present one,
 * the table's own folder, or under an outer root. Ask before writing anything there. */
bool catalog_check_move(struct catalog *catalog, const struct topic *topic, const char *location,
                        struct error *err);

/* Blocks. Gives the source's companion, first making it if need be, with one partition and
 * `settings`. No limit or clash can refuse it. ERROR_NOT_FOUND if the source has gone. */
bool catalog_create_companion(struct catalog *catalog, uint64_t source_id, enum companion companion,
                              const json_t *settings, const struct topic **out, struct error *err);

struct catalog_change {
    uint64_t topic_id;
    int64_t epoch;                          /* the owner's, from catalog_owner */
    const char *previous_metadata_location; /* what the change was built on */
    const char *metadata_location;          /* already durable; may equal the previous one */
    struct position position;               /* never before the committed one */
    const char *writer_state;               /* NULL keeps the one there is */
    const json_t *settings;                 /* all explicit settings; NULL keeps those there are */
    const char *location;                   /* has passed catalog_check_move; NULL keeps it */
};

/* Blocks. Applies all changes in one durable transaction; look-ups then see them together.
 *
 * ERROR_IO leaves the outcome unknown: look-ups show the old state, but a restart may find the new
 * one, whole. Keep the files of both. Once a later commit of any table succeeds, the failed change
 * is gone for good, so it is safe to commit again on top of the old state.
 *
 * Every other error promises that nothing was applied:
 *   ERROR_NOT_FOUND  a topic has gone
 *   ERROR_CONFLICT   another epoch, or another previous metadata location
 *   ERROR_FULL       no disk space; retry later
 *   and those of settings_parse */
bool catalog_commit(struct catalog *catalog, const struct catalog_change *changes, size_t count,
                    struct error *err);

/* Blocks. Changes the settings of a plain stream. Fails as settings_apply_changes and
 * catalog_commit do. */
bool catalog_alter_plain(struct catalog *catalog, uint64_t topic_id, const json_t *changes,
                         bool dry_run, struct error *err);

/* Blocks. Removes the topic and its companions, then their files: stop their writers first. Files
 * that cannot be deleted now wait for catalog_sweep. ERROR_NOT_FOUND if there is no such topic. */
bool catalog_drop(struct catalog *catalog, uint64_t topic_id, struct error *err);
/* Blocks. The same, but their files stay for good. */
bool catalog_unregister(struct catalog *catalog, uint64_t topic_id, struct error *err);

/* Blocks. Gives the table and its companions new identifiers, and their topics the names that
 * follow. Ids and files stay. Fails as catalog_check_table does; also ERROR_NOT_FOUND if the topic
 * has gone, and ERROR_INVALID for a companion. ERROR_IO leaves the outcome unknown. */
bool catalog_rename(struct catalog *catalog, uint64_t topic_id, struct identifier to,
                    struct error *err);
