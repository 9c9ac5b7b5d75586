/* store.h: objects that are written once, named by full URI. Calls block, so they stay off the
 * loop. Threads may share a store; an upload belongs to one at a time. */
#pragma once

#include "base/io.h"

struct store;
struct upload;

enum store_durability {
    STORE_DURABLE, /* survives power loss once the call returns */
    STORE_VOLATILE /* may not: for what can be built again */
};

/* Keeps objects under the absolute path `folder`. Uploads grow in `staging`, on the same file
 * system, which is emptied here. */
bool store_open_local(struct io *io, const char *folder, const char *staging, struct store **out,
                      struct error *err);
/* A store that only reads the objects under `folder`, for worker processes. */
struct store *store_open_local_reader(struct io *io, const char *folder);
void store_close(struct store *store);

/* Adds outer roots: folders of others, in which objects may be read and written but are never
 * deleted. `list` has absolute paths or file: URIs, with commas between. Nothing in or above the
 * folder at the path `barred`, unless that is NULL, counts as under one. Call once, before the
 * store is shared. ERROR_INVALID; ERROR_UNSUPPORTED for another scheme. */
bool store_add_roots(struct store *store, const char *list, const char *barred, struct error *err);

/* The URI of the store's own root, with no slash at the end: "file:///srv/tarn". A URI under no
 * root, or one that climbs out with "..", is ERROR_FORBIDDEN in all calls below. Engines also spell
 * one as "file:/srv" or "/srv", so compare two by their store_local_path. */
const char *store_root(const struct store *store);
struct io *store_io(const struct store *store);
/* Whether it lies under an outer root, and is a name that engines can read. */
bool store_is_outer(const struct store *store, const char *uri);
/* For a URI under the store's own root, tarn's spelling of it, for the caller to free; or NULL. */
char *store_own_uri(const struct store *store, const char *uri);
/* Whether `uri` lies under the URI `folder`, however each is spelt. False if `folder` is "". */
bool store_is_under(const struct store *store, const char *uri, const char *folder);
/* The path of the file that holds an object, for DuckDB. It points into `uri`. */
bool store_local_path(const struct store *store, const char *uri, const char **out,
                      struct error *err);

/* Appends the whole object to `out`. ERROR_NOT_FOUND; ERROR_LIMIT past `size_max`. */
bool store_get(struct store *store, const char *uri, size_t size_max, struct buffer *out,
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
/* A missing object is no error. Nor is one under an outer root, which stays. */
bool store_delete(struct store *store, const char *uri, struct error *err);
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

/* Makes each upload the object at its URI, syncing each folder once for all of them. After a
 * failure some may exist. Either way the uploads can then only be freed. */
bool store_publish(struct store *store, struct upload *const *uploads, const char *const *uris,
                   size_t count, enum store_durability durability, struct error *err);
