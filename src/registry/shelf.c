/* Schemas by id: stored, in memory, and gathered with those that they refer to. */
#include <stdio.h>
#include <stdlib.h>

#include "registry/internal.h"
#include "registry/proto.h"

enum { DESCRIPTOR_CACHE_BYTES = 16 << 20 };

static void place(struct shelf *shelf, int32_t id, json_t *entry, size_t bytes)
{
    struct shelved *shelved = mem_zalloc(1, sizeof *shelved);
    *shelved = (struct shelved){.id = id, .entry = entry};
    struct bytes fingerprint = bytes_of(text_member(entry, "fingerprint"));
    pthread_mutex_lock(&shelf->lock);
    map_put(&shelf->by_id, MAP_KEY(id), shelved);
    /* An import may give one schema several ids. The lowest stands for all. */
    const struct shelved *same = map_get(&shelf->by_fingerprint, fingerprint);
    if (!same || id < same->id)
        map_put(&shelf->by_fingerprint, fingerprint, shelved);
    if (id > shelf->last_id)
        shelf->last_id = id;
    shelf->bytes += bytes;
    pthread_mutex_unlock(&shelf->lock);
}

static bool load_one(void *context, const struct fact *fact, struct error *err)
{
    json_t *entry = NULL;
    TRY(fact_read(fact, &entry, err));
    place(context, (int32_t)strtol(fact->name, NULL, 10), entry, strlen(fact->value));
    return entry_dialect(entry, NULL) ||
           error_set(err, ERROR_CORRUPT, "metastore: schema %s is damaged", fact->name);
}

bool shelf_open(struct shelf *shelf, struct facts facts, const char *kind, struct error *err)
{
    *shelf = (struct shelf){.facts = facts, .kind = kind, .lock = PTHREAD_MUTEX_INITIALIZER};
    return facts_list(facts, kind, load_one, shelf, err);
}

static void free_shelved(void *value)
{
    struct shelved *shelved = value;
    json_decref(shelved->entry);
    free((void *)shelved->descriptors.data);
    free(shelved);
}

void shelf_close(struct shelf *shelf)
{
    map_free(&shelf->by_fingerprint, NULL);
    map_free(&shelf->by_id, free_shelved);
}

static struct shelved *get_locked(struct shelf *shelf, const struct map *map, struct bytes key)
{
    pthread_mutex_lock(&shelf->lock);
    struct shelved *shelved = map_get(map, key);
    pthread_mutex_unlock(&shelf->lock);
    return shelved;
}

struct shelved *shelf_get(struct shelf *shelf, int32_t id)
{
    return get_locked(shelf, &shelf->by_id, MAP_KEY(id));
}

struct shelved *shelf_match(struct shelf *shelf, const json_t *entry)
{
    return get_locked(shelf, &shelf->by_fingerprint, bytes_of(text_member(entry, "fingerprint")));
}

int32_t shelf_last_id(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    int32_t id = shelf->last_id;
    pthread_mutex_unlock(&shelf->lock);
    return id;
}

bool shelf_add(struct shelf *shelf, int32_t id, json_t *entry, const struct fact *also,
               struct error *err)
{
    if (shelf->bytes >= REGISTRY_BYTES_MAX) {
        error_set(err, ERROR_LIMIT, "the registry holds %d MiB of schemas, which is its limit",
                  REGISTRY_BYTES_MAX >> 20);
        return error_hint(err, "Look for a producer that makes a new schema for each record.");
    }
    char name[16];
    snprintf(name, sizeof name, "%d", id);
    char *value = json_dumps(entry, JSON_COMPACT);
    struct fact facts[] = {{shelf->kind, name, value}, also ? *also : (struct fact){0}};
    bool ok = facts_put(shelf->facts, facts, also ? 2 : 1, err);
    if (ok)
        place(shelf, id, json_incref(entry), strlen(value));
    free(value);
    return ok;
}

struct gathering {
    struct shelf *shelf;
    struct schema_source sources[SCHEMA_SOURCES_MAX];
    size_t count;
    size_t begun; /* those and the ones that still wait for their references */
    size_t bytes;
};

/* The first schema to take a name keeps it. */
static bool has_name(const struct gathering *gathering, const char *name)
{
    for (size_t i = 0; i < gathering->count; i++)
        if (strcmp(gathering->sources[i].name, name) == 0)
            return true;
    return false;
}

static bool gather(struct gathering *gathering, const char *name, const json_t *entry,
                   struct error *err)
{
    if (++gathering->begun > SCHEMA_SOURCES_MAX)
        return error_set(err, ERROR_INVALID, "the schema refers to more than %d others",
                         SCHEMA_SOURCES_MAX - 1);
    struct bytes text = bytes_of(text_member(entry, "schema"));
    if ((gathering->bytes += text.size) > SCHEMA_BYTES_MAX)
        return error_set(err, ERROR_INVALID,
                         "the schema has over %d MiB with all that it refers to",
                         SCHEMA_BYTES_MAX >> 20);
    const json_t *references = json_object_get(entry, "references");
    for (size_t i = 0; i < json_array_size(references); i++) {
        const json_t *reference = json_array_get(references, i);
        const char *its_name = text_member(reference, "name");
        const struct shelved *other = shelf_get(gathering->shelf, number_member(reference, "id"));
        if (!other || entry_dialect(other->entry, NULL) != entry_dialect(entry, NULL))
            return error_set(err, ERROR_INVALID, "the reference \"%s\" is not to a %s schema",
                             its_name, text_member(entry, "schemaType"));
        TRY(has_name(gathering, its_name) || gather(gathering, its_name, other->entry, err));
    }
    gathering->sources[gathering->count++] = (struct schema_source){name, text};
    return true;
}

static bool gather_all(struct shelf *shelf, const json_t *entry, struct arena *arena,
                       struct registry_schema *out, struct error *err)
{
    struct gathering gathering = {.shelf = shelf};
    TRY(gather(&gathering, "", entry, err));
    struct schema_source *sources = arena_alloc(arena, gathering.count, sizeof *sources);
    memcpy(sources, gathering.sources, gathering.count * sizeof *sources);
    *out = (struct registry_schema){.sources = sources, .source_count = gathering.count};
    entry_dialect(entry, &out->type);
    return true;
}

bool shelf_resolve(struct shelf *shelf, const json_t *entry, struct arena *arena,
                   struct registry_schema *out, struct error *err)
{
    return gather_all(shelf, entry, arena, out, err) &&
           (out->type != SCHEMA_PROTOBUF || proto_compile(out, arena, err));
}

/* Each schema's descriptors repeat those of its imports, so the shelf's size does not bound them.
 */
static bool find_descriptors(struct shelf *shelf, struct shelved *shelved, struct arena *arena,
                             struct registry_schema *schema, struct error *err)
{
    pthread_mutex_lock(&shelf->lock);
    schema->descriptors = shelved->descriptors;
    pthread_mutex_unlock(&shelf->lock);
    if (schema->descriptors.data)
        return true;

    TRY(proto_compile(schema, arena, err));
    struct bytes made = schema->descriptors;
    pthread_mutex_lock(&shelf->lock);
    if (!shelved->descriptors.data &&
        shelf->descriptor_bytes + made.size <= DESCRIPTOR_CACHE_BYTES) {
        shelved->descriptors = bytes_make(mem_copy(made.data, made.size), made.size);
        shelf->descriptor_bytes += made.size;
    }
    pthread_mutex_unlock(&shelf->lock);
    return true;
}

bool shelf_schema(struct shelf *shelf, struct shelved *shelved, struct arena *arena,
                  struct registry_schema *out, struct error *err)
{
    bool ok = gather_all(shelf, shelved->entry, arena, out, err) &&
              (out->type != SCHEMA_PROTOBUF || find_descriptors(shelf, shelved, arena, out, err));
    out->id = shelved->id;
    return ok || error_wrap(err, "schema %d", shelved->id);
}
