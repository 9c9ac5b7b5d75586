/* store.h: objects that are written once, named by full URI. Calls block, so they stay off the
 * loop. Threads may share a store; an upload belongs to one at a time. */
#pragma once

#include "base/io.h"

#define STORE_MARKER "tarn-owner.json" /* in a root that is apart: see store_claim */

/* The folders that tarn makes in its own root. Ends with NULL. */
extern const char *const store_areas[];

struct arena;
struct cache;
struct runtime;
struct s3;
struct store;
struct upload;

enum store_durability {
    STORE_DURABLE, /* survives power loss once the call returns */
    STORE_VOLATILE /* may not: for what can be built again */
};

/* What the owner of a root knows to be there. */
enum store_use {
    STORE_MAYBE_USED,
    STORE_UNUSED, /* it has no table there yet */
    STORE_USED,   /* it has stored some table's files */
};

struct store_options {
    const char *root;    /* a folder's absolute path, or a file: or s3: URI */
    const char *staging; /* where uploads grow; emptied here. NULL for a store that only reads. */
    struct s3 *s3;       /* borrowed. NULL if no root is remote. */
    struct cache *cache; /* borrowed: for what `s3` holds. NULL will do if no SQL reads that. */
    bool is_apart;       /* `root` is not in the data folder: see store_claim */
    enum store_use use;  /* of a root that is apart */
};

/* Makes no request to a remote store. */
bool store_open(struct io *io, const struct store_options *options, struct store **out,
                struct error *err);
/* The same for a folder on the file system of `staging`. */
bool store_open_local(struct io *io, const char *folder, const char *staging, struct store **out,
                      struct error *err);
void store_close(struct store *store);

/* Adds outer roots: folders of others, in which objects may be read and written but are never
 * deleted. `list` has absolute paths, file: URIs or remote ones, with commas between. Nothing in or
 * above the folder at the path `barred`, unless that is NULL, counts as under one. Call once,
 * before the store is shared. ERROR_INVALID; ERROR_UNSUPPORTED for another scheme. */
bool store_add_roots(struct store *store, const char *list, const char *barred, struct error *err);

/* Says whose the own root is. If that is apart, nothing under it is then written or deleted until
 * store_claim has succeeded, which such a call tries by itself. Call before the store is shared. */
void store_set_owner(struct store *store, const char *cluster_id, const char *data_folder);
/* Marks the own root as the owner's. ERROR_CONFLICT if it is another's, or if it has no
 * marker and its files do not fit its `use`. */
bool store_claim(struct store *store, struct error *err);
/* Fails as that would, but writes nothing. */
bool store_check_claim(struct store *store, struct error *err);
/* For another process that writes to the same root: the claim that has yet to succeed, as text in
 * `arena`, or "". That process gives it to its own store, in place of store_set_owner. */
const char *store_format_claim(const struct store *store, struct arena *arena);
void store_take_claim(struct store *store, const char *text);

/* For a node, before the store is shared: watches for outages, as watch.h says. Then call
 * store_tick on the loop, about ten times a second, and close the store after the executors. */
void store_watch(struct store *store, const struct runtime *runtime);
void store_tick(struct store *store);
/* ERROR_UNAVAILABLE, with the cause, during an outage. Any thread; does not block. */
bool store_check_answering(struct store *store, struct error *err);

/* Whether its scheme is s3, s3a, s3n, oss, cos or cosn, which all mean the same. */
bool store_is_remote(const char *uri);
/* What all spellings of a URI share: "/path", "bucket/key", or "" for another scheme. It points
 * into `uri`. */
const char *store_name(const char *uri);
/* tarn's spelling of a root, for the caller to free. ERROR_INVALID; ERROR_UNSUPPORTED. */
bool store_spell_root(const char *uri, char **out, struct error *err);
/* ERROR_FORBIDDEN unless it lies under a root. */
bool store_check(const struct store *store, const char *uri, struct error *err);
struct cache *store_cache(const struct store *store); /* or NULL */
struct s3 *store_s3(const struct store *store);       /* or NULL */

/* The URI of the store's own root, with no slash at the end: "file:///srv/tarn" or
 * "s3://bucket/prefix". A URI under no root, or one that climbs out with "..", is ERROR_FORBIDDEN
 * in all calls below. Engines also spell one as "file:/srv" or "/srv", so compare two by their
 * store_name. */
const char *store_root(const struct store *store);
struct io *store_io(const struct store *store);
/* Whether it lies under an outer root, and is a name that engines can read. */
bool store_is_outer(const struct store *store, const char *uri);
/* For a URI under the store's own root, tarn's spelling of it, for the caller to free; or NULL. */
char *store_own_uri(const struct store *store, const char *uri);
/* Whether `uri` lies under the URI `folder`, however each is spelt. False if `folder` is "". */
bool store_is_under(const struct store *store, const char *uri, const char *folder);
/* The path of the file that holds an object, for DuckDB. It points into `uri`.
 * ERROR_UNSUPPORTED for a remote one. */
bool store_local_path(const struct store *store, const char *uri, const char **out,
                      struct error *err);

/* Appends the whole object to `out`. ERROR_NOT_FOUND; ERROR_LIMIT past `size_max`. */
bool store_get(struct store *store, const char *uri, size_t size_max, struct buffer *out,
               struct error *err);

struct store_range {
    const char *uri;
    uint64_t offset;
    size_t size;
    void *out;
};

/* Fills each range, several at a time. ERROR_NOT_FOUND; ERROR_CORRUPT if an object ends first. */
bool store_read(struct store *store, const struct store_range *ranges, size_t count,
                struct error *err);
/* ERROR_NOT_FOUND. */
bool store_size(struct store *store, const char *uri, uint64_t *out, struct error *err);
/* When it was last written, as a wall time. ERROR_NOT_FOUND, also for a link. */
bool store_changed_ms(struct store *store, const char *uri, int64_t *out, struct error *err);
/* The object appears whole or not at all. */
bool store_put(struct store *store, const char *uri, struct bytes data,
               enum store_durability durability, struct error *err);
/* Visits the names directly under `uri` + "/". That there are none is no error. */
bool store_list(struct store *store, const char *uri, io_visit *visit, void *context,
                struct error *err);

struct store_entry {
    const char *uri; /* begins as the listed one is spelt */
    uint64_t size;
    int64_t changed_ms;
};
typedef void store_visit(void *context, const struct store_entry *entry);

/* Visits every object under `uri` + "/", at any depth and in no order. Follows no link. */
bool store_walk(struct store *store, const char *uri, store_visit *visit, void *context,
                struct error *err);
/* A missing object is no error. Nor is one under an outer root, which stays. */
bool store_delete(struct store *store, const char *uri, struct error *err);
/* The same for many, in few requests. After a failure any of them may be gone. */
bool store_delete_many(struct store *store, const char *const *uris, size_t count,
                       struct error *err);
/* Deletes every object under `uri` + "/", durably. ERROR_FORBIDDEN under an outer root. */
bool store_delete_under(struct store *store, const char *uri, struct error *err);

/* An object in the making: local, nameless and gone after a crash. It holds no descriptor between
 * calls, so thousands may be open. One that is never published serves as a spill file. */
struct upload *upload_new(struct store *store);
/* After a failure the upload can only be freed. */
bool upload_append(struct upload *upload, struct bytes data, struct error *err);
bool upload_read(struct upload *upload, uint64_t offset, void *out, size_t size, struct error *err);
uint64_t upload_size(const struct upload *upload);
/* Discards the bytes unless they were published. Takes NULL. */
void upload_free(struct upload *upload);

/* Makes each upload the object at its URI, syncing each folder once for all of them, or sending
 * several at a time. After a failure some may exist. Either way the uploads can then only be freed.
 */
bool store_publish(struct store *store, struct upload *const *uploads, const char *const *uris,
                   size_t count, enum store_durability durability, struct error *err);

/* From here on, the remote objects that this thread puts or publishes are only set aside: the calls
 * succeed, and nothing can read them yet. store_send_gathered must follow. */
void store_gather(struct store *store);
/* Sends them, several at a time; or if `ok` is false, discards them and fails. */
bool store_send_gathered(struct store *store, bool ok, struct error *err);
