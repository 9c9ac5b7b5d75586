#include "access/access.h"

#include <stdlib.h>
#include <strings.h>

#include "storage/store.h"

enum {
    LOANS_MAX = STAGED_FOLDERS_MAX,
    LOAN_MS = 24 * 3600 * 1000,
    ENDPOINT_BYTES_MAX = 300,
};

struct loan {
    char *namespace_name; /* NULL in a gap */
    char *name;
    char *location;
    int64_t end_ms;
};

struct access {
    struct store *store;
    struct s3 *s3;
    struct access_settings settings; /* with NULL for "" */
    struct loan loans[LOANS_MAX];    /* a ring */
    size_t next_loan;
};

/* ---- Settings ---- */

static bool is_set(const char *text)
{
    return text && *text;
}

static char *copy_set(const char *text)
{
    return is_set(text) ? mem_strdup(text) : NULL;
}

void access_settings_free(struct access_settings *settings)
{
    free(settings->endpoint);
    free(settings->reader_key_id);
    free(settings->reader_secret);
}

static bool is_origin(const char *url)
{
    size_t size = signing_origin_size(url);
    return size > 0 && size <= ENDPOINT_BYTES_MAX && (!url[size] || strcmp(url + size, "/") == 0);
}

bool access_settings_check(const struct access_settings *settings, struct error *err)
{
    if (is_set(settings->endpoint) && !is_origin(settings->endpoint)) {
        /* It may hold a password, so it stays out of the message. */
        error_set(err, ERROR_INVALID, "s3.client-endpoint is not a scheme, a host and a port");
        return error_hint(err, "Write it as https://s3.example.com or http://10.0.0.5:9000.");
    }
    if (is_set(settings->reader_key_id) == is_set(settings->reader_secret))
        return true;
    error_set(err, ERROR_INVALID, "only one of s3.reader-key-id and s3.reader-secret is set");
    return error_hint(err, "Set both, or neither.");
}

/* Keys that cannot be had now come from a service, which gives out none that a setting holds. */
static bool check_apart(struct s3 *s3, const struct access_settings *settings, struct error *err)
{
    struct s3_keys own;
    struct error ignored;
    if (!s3 || !is_set(settings->reader_secret) || !s3_keys(s3, &own, &ignored) ||
        strcmp(own.secret, settings->reader_secret) != 0)
        return true;
    error_set(err, ERROR_INVALID,
              "s3.reader-secret is the node's own, and every client would get it");
    return error_hint(err, "Make keys that can only read, or leave clients to remote signing.");
}

bool access_open(struct store *store, struct s3 *s3, const struct access_settings *settings,
                 struct access **out, struct error *err)
{
    TRY(check_apart(s3, settings, err));
    struct access *access = *out = mem_zalloc(1, sizeof *access);
    access->store = store;
    access->s3 = s3;
    access->settings = (struct access_settings){.signs = settings->signs,
                                                .reader_key_id = copy_set(settings->reader_key_id),
                                                .reader_secret = copy_set(settings->reader_secret)};
    if (is_set(settings->endpoint))
        access->settings.endpoint =
            mem_copy(settings->endpoint, signing_origin_size(settings->endpoint));
    return true;
}

static void loan_clear(struct loan *loan)
{
    free(loan->namespace_name);
    free(loan->name);
    free(loan->location);
}

void access_close(struct access *access)
{
    if (!access)
        return;
    for (size_t i = 0; i < LOANS_MAX; i++)
        loan_clear(&access->loans[i]);
    access_settings_free(&access->settings);
    free(access);
}

/* ---- What clients are told ---- */

struct delegation delegation_parse(const char *header)
{
    return (struct delegation){
        .is_stated = is_set(header),
        .wants_keys = header && strcasestr(header, "vended-credentials"),
        .wants_signing = header && strcasestr(header, "remote-signing"),
    };
}

static bool is_reachable(const struct access *access, const char *location)
{
    return access->s3 && store_is_remote(location);
}

static void put(json_t *config, const char *name, const char *value)
{
    if (is_set(value))
        json_object_set_new(config, name, json_string(value));
}

/* Java and PyIceberg have different names for most of these. */
static void put_route(const struct access *access, const char *location, json_t *config)
{
    const char *name = store_name(location);
    char *bucket = mem_copy(name, strcspn(name, "/"));
    struct s3_route route;
    s3_route(access->s3, bucket, &route);
    free(bucket);
    const char *endpoint = access->settings.endpoint ? access->settings.endpoint : route.endpoint;
    put(config, "s3.endpoint", endpoint);
    put(config, "client.region", route.region);
    put(config, "s3.region", route.region);
    put(config, "s3.path-style-access", route.is_path_style ? "true" : "false");
    if (endpoint && !route.is_path_style)
        put(config, "s3.force-virtual-addressing", "true");
    if (!route.encryption)
        return;
    put(config, "s3.sse.type",
        strcmp(route.encryption, "AES256") == 0    ? "s3"
        : strcmp(route.encryption, "aws:kms") == 0 ? "kms"
                                                   : "dsse-kms");
    put(config, "s3.sse.key", route.kms_key);
    put(config, "s3.server-side-encryption", route.encryption);
    put(config, "s3.sse-kms-key-id", route.kms_key);
}

static bool gives_keys(const struct access *access, struct delegation delegation)
{
    /* Of the two, signing lets a client do more and tells it less. */
    return access->settings.reader_secret && delegation.wants_keys &&
           !(delegation.wants_signing && access->settings.signs);
}

static void put_keys(const struct access *access, json_t *config)
{
    put(config, "s3.access-key-id", access->settings.reader_key_id);
    put(config, "s3.secret-access-key", access->settings.reader_secret);
}

json_t *access_defaults(const struct access *access, struct delegation delegation)
{
    json_t *defaults = json_object();
    const char *root = store_root(access->store);
    if (!is_reachable(access, root))
        return defaults;
    put_route(access, root, defaults);
    if (gives_keys(access, delegation))
        put_keys(access, defaults);
    return defaults;
}

static void put_signer(struct delegation delegation, const char *signer_path, json_t *config)
{
    put(config, "s3.remote-signing-enabled", "true");
    put(config, "s3.signer", "S3V4RestSigner");
    put(config, "s3.signer.endpoint", signer_path);
    /* PyIceberg signs only through s3fs, which it may lack unless it has asked for signing. */
    if (!delegation.wants_signing)
        return;
    put(config, "py-io-impl", "pyiceberg.io.fsspec.FsspecFileIO");
    /* Tables with equal settings would share one s3fs client, and so the last one's signer. This
     * tells them apart, and a client that signs remotely never sends it. */
    put(config, "s3.session-token", signer_path);
}

json_t *access_for_table(const struct access *access, struct delegation delegation,
                         const char *location, const char *signer_path)
{
    json_t *config = json_object();
    json_t *members = json_pack("{s:o}", "config", config);
    bool is_declined = delegation.is_stated && !delegation.wants_keys && !delegation.wants_signing;
    if (!is_reachable(access, location) || is_declined)
        return members;
    put_route(access, location, config);
    if (gives_keys(access, delegation) && !delegation.may_write) {
        put_keys(access, config);
        /* The prefix is the whole bucket, since a table's live tail lies outside its folder. */
        const char *name = store_name(location);
        size_t size = (size_t)(name - location) + strcspn(name, "/");
        json_object_set_new(
            members, "storage-credentials",
            json_pack("[{s:s#+,s:O}]", "prefix", location, (int)size, "/", "config", config));
    } else if (access->settings.signs) {
        put_signer(delegation, signer_path, config);
    }
    return members;
}

/* ---- What is signed ---- */

static int64_t steady_ms(const struct access *access)
{
    struct io *io = store_io(access->store);
    return io->steady_ms(io);
}

void access_lend(struct access *access, struct identifier name, const char *location)
{
    if (!is_reachable(access, location))
        return;
    struct loan *loan = &access->loans[access->next_loan++ % LOANS_MAX];
    loan_clear(loan);
    *loan = (struct loan){mem_strdup(name.namespace_name), mem_strdup(name.name),
                          mem_strdup(location), steady_ms(access) + LOAN_MS};
}

static void add_area(const struct access *access, const char *location, uint64_t tail_of,
                     struct scope *scope)
{
    if (!is_reachable(access, location))
        return;
    char *own = store_own_uri(access->store, location);
    /* A location around the node's own root would take in every other table. */
    if (own || (store_is_outer(access->store, location) &&
                !store_is_under(access->store, store_root(access->store), location)))
        *ARRAY_PUSH(scope->areas, scope->area_count) = (struct area){store_name(location), tail_of};
    free(own);
}

static bool add_loans(const struct access *access, struct identifier name, struct scope *scope)
{
    size_t before = scope->area_count;
    int64_t now_ms = steady_ms(access);
    for (const struct loan *loan = access->loans; loan < access->loans + LOANS_MAX; loan++)
        if (loan->namespace_name && loan->end_ms > now_ms && strcmp(loan->name, name.name) == 0 &&
            strcmp(loan->namespace_name, name.namespace_name) == 0)
            add_area(access, loan->location, 0, scope);
    return scope->area_count > before;
}

bool access_check(const struct access *access, struct identifier name, const struct topic *topic,
                  bool is_live, const json_t *body, struct arena *arena, struct signable *out,
                  struct error *err)
{
    if (!access->settings.signs || !access->s3)
        return error_set(err, ERROR_FORBIDDEN, "this node signs no requests: %s",
                         access->settings.signs ? "it has no tables on S3"
                                                : "s3.remote-signing is false");
    struct scope scope = {.store = access->store,
                          .s3 = access->s3,
                          .endpoint = access->settings.endpoint,
                          .may_write = !is_live};
    if (topic) {
        add_area(access, topic->location, 0, &scope);
        add_area(access, topic->own_folder, 0, &scope);
    }
    if (topic && is_live)
        add_area(access, arena_printf(arena, "%s/" LIVE_AREA, store_root(access->store)), topic->id,
                 &scope);
    bool ok = (add_loans(access, name, &scope) || topic ||
               error_set(err, ERROR_NOT_FOUND, "there is no such table")) &&
              signing_check(&scope, body, arena, out, err);
    free(scope.areas);
    return ok;
}
