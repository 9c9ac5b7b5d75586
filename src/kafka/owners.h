/* owners.h: whose each consumer group and transactional id is, on a node that has users.
 *
 * A name belongs to the first user who works under it; only that user and the node's
 * administrators may then use or see it. The claim is durable before that work begins. It lapses
 * with its user, and an hour after the name last stood for anything. */
#pragma once

#include <sys/queue.h>

#include "base/executor.h"
#include "base/map.h"
#include "kafka/codes.h"

struct kafka_server;
struct principal;
struct request;

enum owned_kind { OWNED_GROUP, OWNED_TRANSACTION, OWNED_KIND_COUNT };

STAILQ_HEAD(claimants, claimant);

struct owners {
    struct map claims[OWNED_KIND_COUNT]; /* by name */
    struct map unsaved[OWNED_KIND_COUNT];
    struct map holdings; /* bytes, by user id */
    struct claimants waiting;
    struct claim_saving *saving; /* or NULL */
    size_t sweep_index;
    int64_t retry_ms;
};

/* Blocks. Close them either way, once `saving` is NULL. */
bool owners_open(struct kafka_server *server, struct error *err);
void owners_close(struct owners *owners);
/* Call about ten times a second. */
void owners_tick(struct kafka_server *server);

/* Before the handler: claims the names with which its API's flags say that it begins, where it may.
 * False if that must first be stored, and then `resume` runs later. */
bool owners_claim(struct request *request, void (*resume)(struct request *request));
/* After a group is deleted. */
void owners_release(struct kafka_server *server, enum owned_kind kind, struct bytes name);

/* Whether the request may see and use the name. */
bool owners_allow(const struct request *request, enum owned_kind kind, struct bytes name);
/* The same as Kafka's code. A refusal is audited and logged, and explained in `err` unless that is
 * NULL. */
enum kafka_code owners_check(const struct request *request, enum owned_kind kind, struct bytes name,
                             struct error *err);
/* Whether another user owns it. */
bool owners_is_foreign(const struct request *request, enum owned_kind kind, struct bytes name);
/* The same for a caller outside this port. */
bool owners_is_foreign_group(struct kafka_server *server, const struct principal *principal,
                             struct bytes name);
