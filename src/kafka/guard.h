/* guard.h: what a request's principal may do to topics, and the audit of it. docs/kafka.md has the
 * rules; owners.h has those for groups and transactional ids. */
#pragma once

#include "audit/audit.h"
#include "catalog/catalog.h"
#include "kafka/request.h"

/* Whether it has `rights` on the name, whether or not that exists. `topic` is the one of that name,
 * or NULL. To read a view takes the same right on what it filters, as in SQL. */
bool guard_allows(const struct request *request, unsigned rights, struct bytes name,
                  const struct topic *topic);
bool guard_shows(const struct request *request, const struct topic *topic);
/* The same for the rights that its API's guard names. A refusal is audited and logged, and sets
 * `was_denied` until the next check. */
bool guard_check(struct request *request, struct bytes name, const struct topic *topic,
                 struct error *err);
/* Whether it has a grant on anything; and admin on everything. */
bool guard_has_grants(const struct request *request);
bool guard_is_administrator(const struct request *request);
/* A bit for each ACL operation that it may do to the topic. */
int32_t guard_operations(const struct request *request, struct bytes name);

/* Audits and logs a refusal. */
void guard_deny(const struct request *request, struct bytes object, const struct error *err);
/* Audits an administrative act with this result, unless it was denied and so is audited already.
 * `detail` may be NULL. */
void guard_audit(const struct request *request, struct bytes object, enum kafka_code code,
                 const char *detail);
