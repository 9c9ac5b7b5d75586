/* config.h: a node's settings, gathered from a file, variables and flags. docs/settings.md
 * describes each. */
#pragma once

#include <jansson.h>

#include "access/access.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/log.h"
#include "registry/registry.h"
#include "storage/s3/client.h"

enum { HOST_BYTES = 256 };

struct endpoint {
    char host[HOST_BYTES]; /* without brackets; empty when not set */
    uint16_t port;
};

/* A number is 0 where its setting is "auto" or "none". */
struct node_config {
    char *data;
    char *storage; /* or NULL, like the next */
    char *storage_roots;
    struct s3_settings s3;
    int64_t cache_bytes;
    struct access_settings access;
    struct registry_settings registry;
    char *admin_user; /* or NULL, like the next */
    char *admin_password_file;
    int64_t login_lifetime_ms;
    struct endpoint kafka;
    struct endpoint http;
    struct endpoint advertise;
    char *tls_cert; /* or NULL, like the next */
    char *tls_key;
    struct endpoint pg;
    char *secrets_key_file; /* or NULL */
    int64_t audit_ttl_ms;
    bool always_audits;
    bool admits_anyone;

    int64_t memory_bytes;
    int64_t threads;
    int64_t pg_connections;
    int64_t partition_count;
    bool auto_create;
    int64_t rebalance_delay_ms;
    int64_t crew_session_ms;
    int64_t journal_hot_bytes;
    int64_t journal_backlog_bytes;
    int64_t journal_reserve_bytes;
    int64_t journal_segment_bytes;
    int64_t journal_cache_bytes;
    int64_t live_lease_ms;
    int64_t drop_retention_ms;
    int64_t live_budget_bytes;
    int64_t worker_count;
    int64_t worker_queue;
    int64_t worker_memory_bytes;
    int64_t worker_time_limit_ms;
    int64_t worker_idle_ms;
    int64_t replay_worker_count;
    int64_t replay_cache_bytes;
    int64_t job_count;
    int64_t job_cpu_percent;
    struct log_options log;

    int64_t topics_max;
    int64_t partitions_max;
    int64_t kafka_connections_max;
    int64_t kafka_idle_ms;
    int64_t http_connections_max;
    int64_t http_idle_ms;
    int64_t http_body_bytes_max;
    int64_t transfer_ms;
    int64_t request_rate;
    int64_t write_rate;
    int64_t read_rate;

    json_t *catalogs; /* outside ones by name, with their secrets: see outside/target.h */
    json_t *table_defaults;
};

/* Fills `config` with the defaults. */
void config_init(struct node_config *config);
void config_free(struct node_config *config);

/* Each of these overrides what earlier calls set. */

/* Takes a flag's name, a node setting or a table setting. */
bool config_set(struct node_config *config, const char *name, const char *value, struct error *err);
/* The same for "NAME=VALUE", where spaces around each part do not count. */
bool config_set_pair(struct node_config *config, const char *pair, struct error *err);
/* Lines of NAME = VALUE; those that start with "#" are comments. */
bool config_read_file(struct node_config *config, const char *path, struct error *err);
/* TARN_DATA, TARN_JOURNAL_HOT_BYTES and so on, then the pairs of TARN_SET. */
bool config_read_environment(struct node_config *config, struct error *err);

/* Checks the settings together, once all are in. */
bool config_check(const struct node_config *config, struct error *err);

/* The name and the default of the node setting at `index`; false past the last. */
bool config_describe(size_t index, const char **name, const char **default_value);
