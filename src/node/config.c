#include "node/config.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "base/utf8.h"
#include "catalog/catalog.h"
#include "catalog/units.h"
#include "node/endpoint.h"
#include "outside/target.h"
#include "storage/store.h"

#define SPACES " \t\r"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define KIB (1LL << 10)
#define MIB (1LL << 20)
#define GIB (1LL << 30)
#define PIB (1LL << 50)
#define DAY_MS 86400000LL

enum { CONFIG_FILE_BYTES_MAX = 1 << 20 };

struct config_row {
    const char *name;
    const char *default_value; /* "" for none; "auto" and "none" stand for 0 */
    bool (*parse)(const struct config_row *row, const char *text, void *member, struct error *err);
    size_t member;
    struct quantity quantity;
    const char *lacks; /* completes "this version does not ..." */
};

static bool parse_path(const struct config_row *row, const char *text, void *member,
                       struct error *err)
{
    char **path = member;
    if (!*text && *row->default_value) {
        error_set(err, ERROR_INVALID, "the path is empty");
        return error_hint(err, "Give a folder, such as %s.", row->default_value);
    }
    free(*path);
    *path = mem_strdup(text);
    return true;
}

static bool parse_text(const struct config_row *row, const char *text, void *member,
                       struct error *err)
{
    (void)row;
    (void)err;
    char **copy = member;
    free(*copy);
    *copy = *text ? mem_strdup(text) : NULL;
    return true;
}

/* A relative path is left for the node to resolve. */
static bool parse_storage(const struct config_row *row, const char *text, void *member,
                          struct error *err)
{
    char *root = NULL;
    if (strstr(text, ":/"))
        TRY(store_spell_root(text, &root, err));
    bool ok = parse_text(row, root ? root : text, member, err);
    free(root);
    return ok;
}

static bool parse_endpoint(const struct config_row *row, const char *text, void *member,
                           struct error *err)
{
    return endpoint_parse(text, *row->default_value != '\0', member, err);
}

/* One that is closed unless it is set. */
static bool parse_port(const struct config_row *row, const char *text, void *member,
                       struct error *err)
{
    (void)row;
    *(struct endpoint *)member = (struct endpoint){0};
    return !*text || endpoint_parse(text, true, member, err);
}

static bool parse_boolean(const struct config_row *row, const char *text, void *member,
                          struct error *err)
{
    (void)row;
    return units_parse_boolean(text, member, err);
}

static bool parse_log_format(const struct config_row *row, const char *text, void *member,
                             struct error *err)
{
    (void)row;
    return log_parse_format(text, member, err);
}

static bool parse_log_level(const struct config_row *row, const char *text, void *member,
                            struct error *err)
{
    (void)row;
    return log_parse_level(text, member, err);
}

static bool parse_quantity(const struct config_row *row, const char *text, void *member,
                           struct error *err)
{
    if (!isalpha((unsigned char)*text) || strcasecmp(text, row->default_value) != 0)
        return units_parse_quantity(text, &row->quantity, member, err);
    *(int64_t *)member = 0;
    return true;
}

static bool refuse(const struct config_row *row, const char *text, void *member, struct error *err)
{
    (void)text; /* It may hold a password, so it stays out of the message. */
    (void)member;
    error_set(err, ERROR_UNSUPPORTED, "this version does not %s", row->lacks);
    return error_hint(err, "Leave the setting out.");
}

#define INTO(parser, name) .parse = (parser), .member = offsetof(struct node_config, name)
#define AMOUNT(name, kind, min, max) INTO(parse_quantity, name), .quantity = {kind, min, max}

static const struct config_row rows[] = {
    {"data", "./tarn-data", INTO(parse_path, data)},
    {"kafka", "127.0.0.1:9092", INTO(parse_endpoint, kafka)},
    {"http", "127.0.0.1:8181", INTO(parse_endpoint, http)},
    {"advertise", "", INTO(parse_endpoint, advertise)},
    {"storage", "", INTO(parse_storage, storage)},
    {"metadata", "", refuse, .lacks = "keep its metastore in PostgreSQL"},
    {"pg", "", INTO(parse_port, pg)},
    {"pg.connections", "256", AMOUNT(pg_connections, QUANTITY_COUNT, 1, 10000)},

    {"admin.user", "admin", INTO(parse_text, admin_user)},
    {"admin.password-file", "", INTO(parse_text, admin_password_file)},
    {"login.lifetime", "1h", AMOUNT(login_lifetime_ms, QUANTITY_DURATION, 1000, 7 * DAY_MS)},
    {"tls.cert", "", INTO(parse_text, tls_cert)},
    {"tls.key", "", INTO(parse_text, tls_key)},
    {"allow-unauthenticated-access", "false", INTO(parse_boolean, admits_anyone)},
    {"audit.always", "false", INTO(parse_boolean, always_audits)},
    {"audit.ttl", "none", AMOUNT(audit_ttl_ms, QUANTITY_DURATION, DAY_MS, 36500 * DAY_MS)},
    {"secrets.key-file", "", INTO(parse_text, secrets_key_file)},
    {"storage.roots", "", INTO(parse_path, storage_roots)},
    {"s3.endpoint", "", INTO(parse_text, s3.endpoint)},
    {"s3.region", "", INTO(parse_text, s3.region)},
    {"s3.addressing", "auto", INTO(parse_text, s3.addressing)},
    {"s3.encryption", "", INTO(parse_text, s3.encryption)},
    {"s3.kms-key", "", INTO(parse_text, s3.kms_key)},
    {"s3.part-bytes", "16MiB", AMOUNT(s3.part_bytes, QUANTITY_SIZE, 5 * MIB, GIB)},
    {"s3.timeout", "15s", AMOUNT(s3.timeout_ms, QUANTITY_DURATION, 100, DAY_MS)},
    {"cache.bytes", "10GiB", AMOUNT(cache_bytes, QUANTITY_SIZE, 0, PIB)},
    {"s3.client-endpoint", "", INTO(parse_text, access.endpoint)},
    {"s3.remote-signing", "true", INTO(parse_boolean, access.signs)},
    {"s3.reader-key-id", "", INTO(parse_text, access.reader_key_id)},
    {"s3.reader-secret", "", INTO(parse_text, access.reader_secret)},
    {"registry.url", "", INTO(parse_text, registry.url)},
    {"registry.user-info", "", INTO(parse_text, registry.user_info)},
    {"registry.token", "", INTO(parse_text, registry.token)},
    {"registry.ca-file", "", INTO(parse_text, registry.ca_file)},
    {"memory", "256MiB", AMOUNT(memory_bytes, QUANTITY_SIZE, 16 * MIB, PIB)},
    {"threads", "auto", AMOUNT(threads, QUANTITY_COUNT, 1, 256)},
    {"num.partitions", "1", AMOUNT(partition_count, QUANTITY_COUNT, 1, TOPIC_PARTITIONS_MAX)},
    {"auto.create.topics.enable", "true", INTO(parse_boolean, auto_create)},
    {"group.initial.rebalance.delay.ms", "300",
     AMOUNT(rebalance_delay_ms, QUANTITY_MILLISECONDS, 0, 300000)},
    {"group.consumer.session.timeout.ms", "45000",
     AMOUNT(crew_session_ms, QUANTITY_MILLISECONDS, 3000, 1800000)},
    {"journal.hot-bytes", "10GiB", AMOUNT(journal_hot_bytes, QUANTITY_SIZE, MIB, PIB)},
    {"journal.backlog-bytes", "10GiB", AMOUNT(journal_backlog_bytes, QUANTITY_SIZE, MIB, PIB)},
    {"journal.reserve-bytes", "64MiB", AMOUNT(journal_reserve_bytes, QUANTITY_SIZE, 64 * KIB, PIB)},
    {"journal.segment-bytes", "auto", AMOUNT(journal_segment_bytes, QUANTITY_SIZE, 64 * KIB, GIB)},
    {"journal.cache-bytes", "auto", AMOUNT(journal_cache_bytes, QUANTITY_SIZE, MIB, 16 * GIB)},
    {"live.lease", "10m", AMOUNT(live_lease_ms, QUANTITY_DURATION, 100, 7 * DAY_MS)},
    {"drop.retention", "1d", AMOUNT(drop_retention_ms, QUANTITY_DURATION, 0, 365 * DAY_MS)},
    {"live.budget", "8GiB", AMOUNT(live_budget_bytes, QUANTITY_SIZE, KIB, PIB)},
    {"worker.count", "4", AMOUNT(worker_count, QUANTITY_COUNT, 1, 256)},
    {"worker.queue", "64", AMOUNT(worker_queue, QUANTITY_COUNT, 0, 10000)},
    {"worker.memory", "1GiB", AMOUNT(worker_memory_bytes, QUANTITY_SIZE, 64 * MIB, PIB)},
    {"worker.time-limit", "10m", AMOUNT(worker_time_limit_ms, QUANTITY_DURATION, 100, 7 * DAY_MS)},
    {"worker.idle", "1m", AMOUNT(worker_idle_ms, QUANTITY_DURATION, 100, 7 * DAY_MS)},
    {"replay.workers", "2", AMOUNT(replay_worker_count, QUANTITY_COUNT, 1, 256)},
    {"replay.cache-bytes", "4GiB", AMOUNT(replay_cache_bytes, QUANTITY_SIZE, MIB, PIB)},
    {"jobs.count", "2", AMOUNT(job_count, QUANTITY_COUNT, 1, 256)},
    {"jobs.cpu-percent", "auto", AMOUNT(job_cpu_percent, QUANTITY_COUNT, 1, 25600)},
    {"log.format", "text", INTO(parse_log_format, log.format)},
    {"log.level", "info", INTO(parse_log_level, log.level)},

    {"topics.max", "10000", AMOUNT(topics_max, QUANTITY_COUNT, 1, 100000)},
    {"partitions.max", "100000", AMOUNT(partitions_max, QUANTITY_COUNT, 1, 500000)},
    {"kafka.max-connections", "10000", AMOUNT(kafka_connections_max, QUANTITY_COUNT, 1, 1000000)},
    {"kafka.idle-time", "10m", AMOUNT(kafka_idle_ms, QUANTITY_DURATION, 1000, 7 * DAY_MS)},
    {"http.max-connections", "4096", AMOUNT(http_connections_max, QUANTITY_COUNT, 1, 100000)},
    {"http.idle-time", "1m", AMOUNT(http_idle_ms, QUANTITY_DURATION, 1000, DAY_MS)},
    {"http.max-body-bytes", "1MiB", AMOUNT(http_body_bytes_max, QUANTITY_SIZE, MIB, 16 * MIB)},
    {"client.transfer-time", "5m", AMOUNT(transfer_ms, QUANTITY_DURATION, 1000, DAY_MS)},
    {"client.request-rate", "250000", AMOUNT(request_rate, QUANTITY_COUNT, 1, 1000000000)},
    {"client.write-rate", "2GiB", AMOUNT(write_rate, QUANTITY_SIZE, KIB, PIB)},
    {"client.read-rate", "4GiB", AMOUNT(read_rate, QUANTITY_SIZE, KIB, PIB)},
};

void config_init(struct node_config *config)
{
    *config = (struct node_config){.catalogs = json_object(), .table_defaults = json_object()};
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++) {
        struct error err;
        bool ok = !*rows[i].default_value ||
                  config_set(config, rows[i].name, rows[i].default_value, &err);
        assert(ok);
    }
}

void config_free(struct node_config *config)
{
    free(config->data);
    free(config->admin_user);
    free(config->admin_password_file);
    free(config->storage);
    free(config->storage_roots);
    free(config->tls_cert);
    free(config->tls_key);
    free(config->secrets_key_file);
    s3_settings_free(&config->s3);
    access_settings_free(&config->access);
    registry_settings_free(&config->registry);
    json_decref(config->catalogs);
    json_decref(config->table_defaults);
}

bool config_describe(size_t index, const char **name, const char **default_value)
{
    if (index >= ARRAY_COUNT(rows))
        return false;
    *name = rows[index].name;
    *default_value = rows[index].default_value;
    return true;
}

/* A topic may have any property. Here any other name is more likely a mistyped node setting. */
static bool is_table_setting(const char *name)
{
    static const char *const families[] = {"tarn.", "write.", "read.", "commit."};
    for (size_t i = 0; i < ARRAY_COUNT(families); i++)
        if (strncmp(name, families[i], strlen(families[i])) == 0)
            return true;
    return settings_knows(name);
}

bool config_set(struct node_config *config, const char *name, const char *value, struct error *err)
{
    struct nearest nearest = {.typed = name};
    for (const struct config_row *row = rows; row < rows + ARRAY_COUNT(rows); row++) {
        if (strcmp(row->name, name) == 0)
            return row->parse(row, value, (char *)config + row->member, err) ||
                   error_wrap(err, "%s", name);
        nearest_offer(&nearest, row->name);
    }
    if (strncmp(name, TARGET_SETTING_PREFIX, strlen(TARGET_SETTING_PREFIX)) == 0)
        return target_set(config->catalogs, name, value, err);
    if (!is_table_setting(name)) {
        settings_offer_names(&nearest);
        error_set(err, ERROR_INVALID, "unknown setting \"%.255s\"", name);
        return error_hint(err, "The nearest valid name is \"%s\".", nearest.best);
    }
    if (json_object_set_new(config->table_defaults, name, json_string(value)) != 0)
        return error_set(err, ERROR_INVALID, "%s: the text is not UTF-8", name);
    return true;
}

static char *trim(char *text)
{
    text += strspn(text, SPACES);
    size_t size = strlen(text);
    while (size > 0 && strchr(SPACES, text[size - 1]))
        size--;
    text[size] = '\0';
    return text;
}

static char *unquote(char *text)
{
    size_t size = strlen(text);
    if (size < 2 || (text[0] != '"' && text[0] != '\'') ||
        strchr(text + 1, text[0]) != text + size - 1)
        return text;
    text[size - 1] = '\0';
    return text + 1;
}

static bool set_pair_in_place(struct node_config *config, char *pair, struct error *err)
{
    for (;;) {
        char *value = pair;
        const char *name = trim(strsep(&value, "="));
        if (!value || !*name) {
            error_set(err, ERROR_INVALID, "\"%.80s\" is not a name and a value", name);
            return error_hint(err, "Write NAME=VALUE, such as memory=1GiB.");
        }
        pair = unquote(trim(value));
        if (strcmp(name, "set") != 0) /* Like every flag, --set can be a line of the file. */
            return config_set(config, name, pair, err);
    }
}

bool config_set_pair(struct node_config *config, const char *pair, struct error *err)
{
    char *copy = mem_strdup(pair);
    bool ok = set_pair_in_place(config, copy, err);
    free(copy);
    return ok;
}

/* `*number` counts the pieces, so that after a failure it names the bad one. */
static bool set_pairs(struct node_config *config, char *text, const char *separators,
                      size_t *number, struct error *err)
{
    for (char *piece; (piece = strsep(&text, separators));) {
        ++*number;
        piece = trim(piece);
        if (*piece && *piece != '#')
            TRY(set_pair_in_place(config, piece, err));
    }
    return true;
}

static bool read_text(const char *path, struct buffer *out, struct error *err)
{
    TRY(io_read_file(io_system(), path, CONFIG_FILE_BYTES_MAX, out, err));
    if (strlen(buffer_string(out)) == out->size && utf8_valid(buffer_bytes(out)))
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is not UTF-8 text", path);
    return error_hint(err, "Save it as UTF-8.");
}

bool config_read_file(struct node_config *config, const char *path, struct error *err)
{
    struct buffer file = {0};
    bool ok = read_text(path, &file, err) || error_wrap(err, "config file");
    if (ok) {
        char *text = buffer_string(&file);
        size_t line = 0;
        if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            text += strlen(BYTE_ORDER_MARK);
        ok = set_pairs(config, text, "\n", &line, err) ||
             error_wrap(err, "\"%s\", line %zu", path, line);
    }
    buffer_free(&file);
    return ok;
}

bool config_read_environment(struct node_config *config, struct error *err)
{
    for (size_t i = 0; i < ARRAY_COUNT(rows); i++) {
        char variable[64];
        snprintf(variable, sizeof variable, "TARN_%s", rows[i].name);
        for (char *at = variable; *at; at++)
            *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
        const char *value = getenv(variable);
        if (value && *value && !config_set(config, rows[i].name, value, err))
            return error_wrap(err, "%s", variable);
    }
    const char *pairs = getenv("TARN_SET");
    char *copy = mem_strdup(pairs ? pairs : "");
    size_t count = 0;
    bool ok = set_pairs(config, copy, ";\n", &count, err) || error_wrap(err, "TARN_SET");
    free(copy);
    return ok;
}

bool config_check(const struct node_config *config, struct error *err)
{
    if (config->journal_cache_bytes > config->memory_bytes / 2) {
        error_set(err, ERROR_INVALID, "journal.cache-bytes is more than half of memory");
        return error_hint(err, "Lower it, or raise memory.");
    }
    if (!config->tls_cert != !config->tls_key) {
        error_set(err, ERROR_INVALID, "%s is not set", config->tls_key ? "tls.cert" : "tls.key");
        return error_hint(err, "TLS needs both tls.cert and tls.key. They may name one file.");
    }
    TRY(target_check_all(config->catalogs, err));
    TRY(access_settings_check(&config->access, err));
    struct settings settings;
    return settings_parse(config->table_defaults, NULL, &settings, err);
}
