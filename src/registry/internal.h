/* internal.h: what the registry's files share. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "registry/calls.h"
#include "registry/dialect.h"
#include "registry/registry.h"

enum {
    REGISTRY_FORMAT = 1,
    REGISTRY_BYTES_MAX = 64 << 20, /* of all schemas on a shelf */
    SCHEMA_SOURCES_MAX = 256,
    SCHEMA_BYTES_MAX = 3 << 20, /* of one, with all that it refers to */
    SUBJECT_NAME_BYTES_MAX = 1024,
    SUBJECT_VERSIONS_MAX = 10000,
};

/* The name of the subject that holds the settings of the whole registry. */
#define SUBJECT_GLOBAL ""

/* ---- Shelves: schemas by id ---- */

/* A schema's *entry* is the JSON object that docs/registry.md describes. It never changes. */
struct shelved {
    int32_t id;
    json_t *entry;
    struct bytes descriptors; /* a cache, for Protobuf; under the shelf's lock, and set only once */
};

struct shelf {
    struct facts facts;
    const char *kind;
    pthread_mutex_t lock; /* never held during I/O */
    struct map by_id;
    struct map by_fingerprint;
    int32_t last_id;
    size_t bytes;
    size_t descriptor_bytes;
};

/* A shelf is closed even if this fails. */
bool shelf_open(struct shelf *shelf, struct facts facts, const char *kind, struct error *err);
void shelf_close(struct shelf *shelf);
/* These give NULL if there is none. What they give lasts as long as the shelf. */
struct shelved *shelf_get(struct shelf *shelf, int32_t id);
struct shelved *shelf_match(struct shelf *shelf, const json_t *entry);
int32_t shelf_last_id(struct shelf *shelf);
/* Stores the entry, in one transaction with `also` unless that is NULL. One thread at a time. */
bool shelf_add(struct shelf *shelf, int32_t id, json_t *entry, const struct fact *also,
               struct error *err);
/* Gathers what the entry refers to. The entry must outlive `out`, which points into `arena`. */
bool shelf_resolve(struct shelf *shelf, const json_t *entry, struct arena *arena,
                   struct registry_schema *out, struct error *err);
/* The same for a shelved one. */
bool shelf_schema(struct shelf *shelf, struct shelved *shelved, struct arena *arena,
                  struct registry_schema *out, struct error *err);

/* ---- Entries ---- */

/* A new entry from a request or an answer of the REST interface. Its references have no ids yet,
 * and it has no fingerprint. ERROR_INVALID. */
bool entry_read(const json_t *body, json_t **out, struct error *err);
/* Checks an entry whose references have ids, and adds its fingerprint. */
bool entry_identify(struct shelf *shelf, json_t *entry, struct error *err);
const struct dialect *entry_dialect(const json_t *entry, enum schema_type *type); /* or NULL */
/* Reads a stored entry or subject. ERROR_CORRUPT; ERROR_UNSUPPORTED for a newer format. */
bool fact_read(const struct fact *fact, json_t **out, struct error *err);

static inline const char *text_member(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

static inline int32_t number_member(const json_t *object, const char *name)
{
    json_int_t number = json_integer_value(json_object_get(object, name));
    return number < -1 || number > INT32_MAX ? 0 : (int32_t)number;
}

/* ---- The whole ---- */

struct registry {
    struct shelf own;
    struct shelf fetched;    /* from an outside registry */
    struct fetcher *fetcher; /* NULL unless there is one */

    struct task_queue waiting; /* of calls; these two are the loop's */
    bool is_calling;

    /* The rest belongs to the call that runs. */
    json_t *subjects; /* by name */
    size_t subject_bytes;
};

#define REFUSE(call, why, ...)                                                                     \
    ((call)->refusal = (why), error_set(&(call)->error, ERROR_INVALID, __VA_ARGS__))

/* ---- Subjects ---- */

bool subjects_load(struct registry *registry, struct error *err);
/* A subject's versions, oldest first; NULL is none. */
json_t *subject_versions(struct registry *registry, const char *name);
/* A copy to change and store, which is empty for a new subject. */
json_t *subject_copy(struct registry *registry, const char *name);
/* Takes `subject`. Unless `entry` is NULL, it is shelved as `id` in the same transaction. */
bool subject_store(struct registry *registry, const char *name, json_t *subject, int32_t id,
                   json_t *entry, struct error *err);
bool subject_check_name(struct registry_call *call);

static inline bool version_is_deleted(const json_t *version)
{
    return json_is_true(json_object_get(version, "deleted"));
}

/* The newest version, or NULL. */
json_t *versions_latest(json_t *versions, bool with_deleted);
/* The one with this number, deleted or not, or NULL. */
json_t *versions_find(json_t *versions, int32_t number);
/* These two refuse the call if its path names nothing. */
bool call_find_versions(struct registry *registry, struct registry_call *call, bool with_deleted,
                        json_t **out);
bool call_find_version(struct registry *registry, struct registry_call *call, bool with_deleted,
                       json_t **out);
/* A new array: the ids of the schemas in use that refer to this version of a subject. */
json_t *version_referrers(struct registry *registry, const char *subject, const json_t *version,
                          bool with_deleted);
/* Makes a subject's version the call's answer. */
bool call_answer_version(struct registry *registry, struct registry_call *call,
                         const json_t *version);

/* ---- Settings ---- */

struct level {
    const char *name;
    bool is_backward, is_forward, is_transitive;
};

const struct level *subject_level(struct registry *registry, const char *subject);
bool subject_is_importing(struct registry *registry, const char *subject);
/* Refuses the call if its subject is read-only. */
bool call_check_writable(struct registry *registry, struct registry_call *call);

/* ---- An outside registry ---- */

bool fetcher_open(const struct registry_settings *settings, struct shelf *shelf,
                  struct fetcher **out, struct error *err);
void fetcher_close(struct fetcher *fetcher); /* takes NULL */
/* Succeeds once the schema is on the shelf. Fails as registry_find does. */
bool fetcher_await(struct fetcher *fetcher, int32_t id, struct error *err);
