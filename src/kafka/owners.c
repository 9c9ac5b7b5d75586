/* A claim is a fact of the kind "group-owner" or "transaction-owner". The fact's name is the
 * claimed one in base64, and its value is {"version": 1, "user": ID}, with the id as a string. */
#include "kafka/owners.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/view_topics.h"
#include "kafka/groups.h"
#include "kafka/guard.h"
#include "stream/transaction.h"

enum {
    CLAIM_VERSION = 1,
    CLAIM_IDLE_MS = 60 * 60 * 1000,
    CLAIM_BYTES = 128,           /* beside its name */
    HOLDING_BYTES_MAX = 8 << 20, /* for each user */
    SWEPT_PER_TICK = 100,
    RETRY_MS = 5000,
};

static const struct {
    const char *fact, *noun;
    enum kafka_code denial;
} kinds[] = {
    [OWNED_GROUP] = {"group-owner", "group", KAFKA_GROUP_AUTHORIZATION_FAILED},
    [OWNED_TRANSACTION] = {"transaction-owner", "transactional id",
                           KAFKA_TRANSACTIONAL_ID_AUTHORIZATION_FAILED},
};

/* Under these the node's loads, jobs and re-drives keep their own transactions and positions. */
static const char *const reserved_prefixes[] = {"tarn-load/", "tarn-cdc/", "tarn-flow/",
                                                "tarn-mirror.", "redrive#"};

struct name_claim {
    uint64_t user_id;
    int64_t used_ms;
    bool is_awaited; /* it is new, and no try to store it has ended */
};

struct claimant {
    STAILQ_ENTRY(claimant) link;
    struct request *request;
    void (*resume)(struct request *request);
};

struct claim_saving {
    struct call call;
    struct kafka_server *server;
    struct map names[OWNED_KIND_COUNT];
    struct claimants waiting;
    struct fact *rows;
    size_t row_count;
    struct arena arena;
    struct error error;
};

/* ---- Claims in memory ---- */

static size_t *holding_of(struct owners *owners, uint64_t user_id)
{
    size_t *bytes = map_get(&owners->holdings, MAP_KEY(user_id));
    if (!bytes)
        map_put(&owners->holdings, MAP_KEY(user_id), bytes = mem_zalloc(1, sizeof *bytes));
    return bytes;
}

static struct name_claim *add_claim(struct kafka_server *server, enum owned_kind kind,
                                    struct bytes name, uint64_t user_id)
{
    struct name_claim *claim = mem_alloc(sizeof *claim);
    *claim = (struct name_claim){.user_id = user_id, .used_ms = server_now_ms(server)};
    map_put(&server->owners.claims[kind], name, claim);
    *holding_of(&server->owners, user_id) += CLAIM_BYTES + name.size;
    return claim;
}

void owners_release(struct kafka_server *server, enum owned_kind kind, struct bytes name)
{
    struct owners *owners = &server->owners;
    struct name_claim *claim = map_get(&owners->claims[kind], name);
    if (!claim)
        return;
    *holding_of(owners, claim->user_id) -= CLAIM_BYTES + name.size;
    map_put(&owners->unsaved[kind], name, owners);
    free(map_remove(&owners->claims[kind], name));
}

/* NULL also if its user has been dropped. */
static struct name_claim *find_claim(struct kafka_server *server, enum owned_kind kind,
                                     struct bytes name)
{
    struct name_claim *claim = map_get(&server->owners.claims[kind], name);
    struct principal user = {.kind = PRINCIPAL_USER, .user_id = claim ? claim->user_id : 0};
    return claim && auth_is_current(server->auth, &user) ? claim : NULL;
}

/* ---- The rule ---- */

static bool is_reserved(struct bytes name)
{
    for (size_t i = 0; i < ARRAY_COUNT(reserved_prefixes); i++) {
        struct bytes prefix = bytes_of(reserved_prefixes[i]);
        if (name.size >= prefix.size && bytes_equal(bytes_make(name.data, prefix.size), prefix))
            return true;
    }
    return false;
}

static bool may_use_topic(const struct request *request, unsigned rights, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_readable_id(request->server->catalog, topic_id);
    bool ok = !topic || guard_allows(request, rights, (struct bytes){0}, topic);
    topic_release(topic);
    return ok;
}

/* A name may have no owner and yet a past: from before the node had users, from a mirror, or from a
 * user who was dropped. */
static bool may_inherit(const struct request *request, enum owned_kind kind, struct bytes name)
{
    struct stream *stream = request->server->stream;
    if (kind == OWNED_TRANSACTION) {
        const struct transaction_view *view = stream_transaction(stream, name);
        for (size_t i = 0; view && i < view->partition_count; i++)
            TRY(may_use_topic(request, RIGHT_WRITE, view->partitions[i].topic_id));
        return true;
    }
    size_t count = 0;
    const struct stream_offset *offsets = stream_group_offsets(stream, name, &count);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || offsets[i].topic_id != offsets[i - 1].topic_id)
            TRY(may_use_topic(request, RIGHT_READ, offsets[i].topic_id));
    return true;
}

static bool has_room(const struct request *request)
{
    return *holding_of(&request->server->owners, request->principal.user_id) < HOLDING_BYTES_MAX;
}

/* Why the request may not use the name, or NULL. */
static const char *find_objection(const struct request *request, enum owned_kind kind,
                                  struct bytes name)
{
    if (!auth_is_required(request->server->auth))
        return NULL;
    const struct name_claim *claim = find_claim(request->server, kind, name);
    if ((claim && claim->user_id == request->principal.user_id) || guard_is_administrator(request))
        return NULL;
    if (claim)
        return "it belongs to another user";
    if (is_reserved(name))
        return "such names are tarn's own";
    if (!guard_has_grants(request))
        return "the user has no grant";
    if (!has_room(request))
        return "the user has as many groups and transactional ids as one may";
    return may_inherit(request, kind, name) ? NULL : "it has used topics that the user may not";
}

bool owners_allow(const struct request *request, enum owned_kind kind, struct bytes name)
{
    return !find_objection(request, kind, name);
}

enum kafka_code owners_check(const struct request *request, enum owned_kind kind, struct bytes name,
                             struct error *err)
{
    const char *objection = find_objection(request, kind, name);
    if (!objection)
        return KAFKA_NONE;
    struct error own;
    err = err ? err : &own;
    error_format(err, ERROR_FORBIDDEN, "user \"%s\" may not use the %s \"%.*s\": %s",
                 request->principal.name, kinds[kind].noun, name.size < 200 ? (int)name.size : 200,
                 name.data, objection);
    error_format_hint(err, "Choose another name, or connect as its owner.");
    guard_deny(request, name, err);
    return kinds[kind].denial;
}

bool owners_is_foreign_group(struct kafka_server *server, const struct principal *principal,
                             struct bytes name)
{
    const struct name_claim *claim = find_claim(server, OWNED_GROUP, name);
    return claim ? claim->user_id != principal->user_id : is_reserved(name);
}

bool owners_is_foreign(const struct request *request, enum owned_kind kind, struct bytes name)
{
    const struct name_claim *claim = find_claim(request->server, kind, name);
    return claim && claim->user_id != request->principal.user_id;
}

/* ---- Storing ---- */

static void add_row(struct claim_saving *saving, enum owned_kind kind, struct bytes name)
{
    const struct name_claim *claim = map_get(&saving->server->owners.claims[kind], name);
    struct buffer text = {0};
    buffer_base64(&text, name);
    *ARRAY_PUSH(saving->rows, saving->row_count) = (struct fact){
        kinds[kind].fact, arena_strdup(&saving->arena, buffer_string(&text)),
        claim ? arena_printf(&saving->arena, "{\"version\":%d,\"user\":\"%" PRIu64 "\"}",
                             CLAIM_VERSION, claim->user_id)
              : NULL};
    buffer_free(&text);
}

static void store(struct call *call)
{
    struct claim_saving *saving = CONTAINER_OF(call, struct claim_saving, call);
    if (facts_put(catalog_facts(saving->server->catalog), saving->rows, saving->row_count,
                  &saving->error))
        saving->error.code = ERROR_NONE;
}

static void start_saving(struct kafka_server *server);

/* After a failure the work goes on, since the claim holds in memory and is stored later. */
static void on_stored(struct call *call)
{
    struct claim_saving *saving = CONTAINER_OF(call, struct claim_saving, call);
    struct kafka_server *server = saving->server;
    struct owners *owners = &server->owners;
    if (saving->error.code)
        log_error(&saving->error, "cannot store who owns groups and transactional ids");
    owners->retry_ms = saving->error.code ? server_now_ms(server) + RETRY_MS : 0;
    for (enum owned_kind kind = 0; kind < OWNED_KIND_COUNT; kind++) {
        for (size_t i = 0; i < saving->names[kind].count; i++) {
            struct bytes name = saving->names[kind].entries[i].key;
            struct name_claim *claim = map_get(&owners->claims[kind], name);
            if (claim && !map_get(&owners->unsaved[kind], name))
                claim->is_awaited = false;
            if (saving->error.code)
                map_put(&owners->unsaved[kind], name, owners);
        }
        map_free(&saving->names[kind], NULL);
    }
    for (struct claimant *next; (next = STAILQ_FIRST(&saving->waiting));) {
        STAILQ_REMOVE_HEAD(&saving->waiting, link);
        next->resume(next->request);
    }
    arena_free(&saving->arena);
    free(saving->rows);
    free(saving);
    owners->saving = NULL;
    if (!STAILQ_EMPTY(&owners->waiting))
        start_saving(server);
    server_schedule(server); /* A stop may be waiting. */
}

static void start_saving(struct kafka_server *server)
{
    struct owners *owners = &server->owners;
    if (owners->saving)
        return;
    struct claim_saving *saving = owners->saving = mem_zalloc(1, sizeof *saving);
    saving->server = server;
    STAILQ_INIT(&saving->waiting);
    STAILQ_CONCAT(&saving->waiting, &owners->waiting);
    for (enum owned_kind kind = 0; kind < OWNED_KIND_COUNT; kind++) {
        saving->names[kind] = owners->unsaved[kind];
        owners->unsaved[kind] = (struct map){0};
        for (size_t i = 0; i < saving->names[kind].count; i++)
            add_row(saving, kind, saving->names[kind].entries[i].key);
    }
    runtime_call(server->runtime, &saving->call, store, on_stored);
}

/* Gives whether the request must wait for the claim. */
static bool take(struct request *request, enum owned_kind kind, struct bytes name)
{
    struct kafka_server *server = request->server;
    _Static_assert((int)STREAM_GROUP_NAME_BYTES_MAX == (int)TRANSACTION_ID_BYTES_MAX, "one limit");
    if (name.size == 0 || name.size > STREAM_GROUP_NAME_BYTES_MAX ||
        !owners_allow(request, kind, name))
        return false;
    struct name_claim *claim = find_claim(server, kind, name);
    if (!claim && has_room(request)) {
        owners_release(server, kind, name);
        claim = add_claim(server, kind, name, request->principal.user_id);
        claim->is_awaited = true;
        map_put(&server->owners.unsaved[kind], name, &server->owners);
    }
    if (claim)
        claim->used_ms = server_now_ms(server);
    return claim && claim->is_awaited;
}

bool owners_claim(struct request *request, void (*resume)(struct request *request))
{
    if (request->principal.kind != PRINCIPAL_USER)
        return true;
    struct reader in = request->in;
    bool waits = false;
    if (request->api->flags & API_CLAIMS_TRANSACTION)
        waits |= take(request, OWNED_TRANSACTION, read_nullable_string(&in));
    if (request->api->flags & API_CLAIMS_GROUP)
        waits |= take(request, OWNED_GROUP, read_string(&in));
    if (!waits)
        return true;
    struct claimant *claimant = request_alloc(request, 1, sizeof *claimant);
    *claimant = (struct claimant){.request = request, .resume = resume};
    STAILQ_INSERT_TAIL(&request->server->owners.waiting, claimant, link);
    start_saving(request->server);
    return false;
}

/* ---- Life ---- */

static bool is_in_use(struct kafka_server *server, enum owned_kind kind, struct bytes name)
{
    if (kind == OWNED_TRANSACTION)
        return stream_transaction(server->stream, name);
    size_t count = 0;
    stream_group_offsets(server->stream, name, &count);
    return count > 0 || map_get(&server->coordinator.groups, name) ||
           map_get(&server->crews.by_name, name);
}

static void sweep_one(struct kafka_server *server, enum owned_kind kind, size_t index)
{
    const struct map *claims = &server->owners.claims[kind];
    const struct map_entry *entry = &claims->entries[index % claims->count];
    struct name_claim *claim = find_claim(server, kind, entry->key);
    if (claim && is_in_use(server, kind, entry->key))
        claim->used_ms = server_now_ms(server);
    if (!claim || server_now_ms(server) - claim->used_ms > CLAIM_IDLE_MS)
        owners_release(server, kind, entry->key);
}

void owners_tick(struct kafka_server *server)
{
    struct owners *owners = &server->owners;
    size_t unsaved_count = 0;
    for (enum owned_kind kind = 0; kind < OWNED_KIND_COUNT; kind++) {
        for (size_t i = 0; i < SWEPT_PER_TICK && i < owners->claims[kind].count; i++)
            sweep_one(server, kind, owners->sweep_index + i);
        unsaved_count += owners->unsaved[kind].count;
    }
    owners->sweep_index += SWEPT_PER_TICK;
    if (unsaved_count > 0 && server_now_ms(server) >= owners->retry_ms)
        start_saving(server);
}

static bool restore(void *server, const struct fact *fact, struct error *err)
{
    bool is_group = strcmp(fact->kind, kinds[OWNED_GROUP].fact) == 0;
    json_t *value = json_loads(fact->value, 0, NULL);
    const char *user = json_string_value(json_object_get(value, "user"));
    json_int_t version = json_integer_value(json_object_get(value, "version"));
    struct buffer name = {0};
    bool ok = version == CLAIM_VERSION && user && buffer_from_base64(&name, bytes_of(fact->name));
    if (ok)
        add_claim(server, is_group ? OWNED_GROUP : OWNED_TRANSACTION, buffer_bytes(&name),
                  strtoull(user, NULL, 10));
    buffer_free(&name);
    json_decref(value);
    if (ok || version <= CLAIM_VERSION)
        return ok || error_set(err, ERROR_CORRUPT, "the stored %s is damaged", fact->kind);
    error_set(err, ERROR_UNSUPPORTED, "a newer tarn stored a %s", fact->kind);
    return error_hint(err, "Run that version.");
}

bool owners_open(struct kafka_server *server, struct error *err)
{
    STAILQ_INIT(&server->owners.waiting);
    for (enum owned_kind kind = 0; kind < OWNED_KIND_COUNT; kind++)
        TRY(facts_list(catalog_facts(server->catalog), kinds[kind].fact, restore, server, err));
    return true;
}

void owners_close(struct owners *owners)
{
    for (enum owned_kind kind = 0; kind < OWNED_KIND_COUNT; kind++) {
        map_free(&owners->claims[kind], free);
        map_free(&owners->unsaved[kind], NULL);
    }
    map_free(&owners->holdings, free);
}
