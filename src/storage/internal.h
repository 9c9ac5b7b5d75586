/* internal.h: what the files of the store share. A `name` is what store_name gives. */
#pragma once

#include <stdatomic.h>

#include "storage/s3/s3.h"
#include "storage/store.h"

struct store {
    struct io *io;
    struct cache *cache; /* or NULL */
    struct s3 *s3;       /* or NULL; the watch's, if there is one */
    struct s3 *client;   /* as it was given */
    struct watch *watch; /* or NULL */
    char *root;
    char **outer_roots; /* names, with no slash at the end */
    size_t outer_count;
    char *barred;  /* or NULL */
    char *staging; /* NULL in a store that only reads */
    atomic_uint_fast64_t upload_count;

    bool is_apart;
    enum store_use use;
    char *cluster_id; /* NULL until store_set_owner, like the next */
    char *data_folder;
    atomic_bool is_claimed;
};

struct upload {
    struct store *store;
    char *path;
    uint64_t size;
    bool is_staged; /* a file may exist at `path` */
};

static inline bool name_is_remote(const char *name)
{
    return *name && *name != '/';
}

bool roots_is_own(const struct store *store, const char *name);
/* The name of the root above `name`, or NULL. */
const char *roots_find(const struct store *store, const char *name);
/* store_check, which also gives the name. */
bool roots_admit(const struct store *store, const char *uri, const char **name, struct error *err);
/* The same for what is to be written or deleted. */
bool claim_admit(struct store *store, const char *uri, const char **name, struct error *err);

bool upload_check_writable(const struct store *store, struct error *err);
/* Leaves the upload as a file, even an empty one, and as durable as asked. */
bool upload_seal(struct upload *upload, enum store_durability durability, struct error *err);

typedef bool sync_one(void *context, size_t index, struct error *err);
/* Calls `sync` for each index, on several threads if there are many, until one fails. */
bool syncs_run(const struct io *io, size_t count, sync_one *sync, void *context, struct error *err);

/* If the thread is gathering, takes over the sealed upload's file, to send it as `name`. */
bool gather_take(struct upload *upload, const char *name);

/* Each takes only local names. */
bool local_size(struct io *io, const char *path, uint64_t *out, struct error *err);
bool local_read(struct io *io, const char *path, const struct store_range *range,
                struct error *err);
bool local_walk(struct io *io, const char *uri, store_visit *visit, void *context,
                struct error *err);
/* Moves a sealed upload to `path`. */
bool local_place(struct upload *upload, const char *path, struct error *err);
/* Makes the names of the local ones among these durable. */
bool local_sync(struct store *store, const char *const *uris, size_t count, struct error *err);
