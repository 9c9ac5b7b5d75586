#include "kafka/guard.h"

#include <stdio.h>

#include "catalog/names.h"
#include "catalog/view_topics.h"
#include "kafka/connection.h"

enum {
    /* Bits for Kafka's ACL operations. */
    OPERATIONS_READ = 1 << 3,
    OPERATIONS_WRITE = 1 << 4 | 1 << 5,           /* write, create */
    OPERATIONS_ADMIN = 1 << 6 | 1 << 7 | 1 << 11, /* delete, alter, alter configs */
    OPERATIONS_SEE = 1 << 8 | 1 << 10,            /* describe, describe configs */
};

/* `err` may be NULL. */
static bool decide(const struct request *request, unsigned rights, struct bytes name,
                   const struct topic *topic, struct error *err)
{
    struct kafka_server *server = request->server;
    char text[NAME_BYTES] = "";
    if (!topic && name.size > 0)
        memcpy(text, name.data, name.size < sizeof text ? name.size : sizeof text - 1);
    const char *asked = topic ? topic->name : text;
    TRY(err ? auth_check_topic(server->auth, &request->principal, rights, asked, err)
            : auth_allows_topic(server->auth, &request->principal, rights, asked));
    if (!topic || !topic_is_view(topic) || rights != RIGHT_READ)
        return true;
    const struct topic *source = catalog_find_readable_id(server->catalog, topic->source_id);
    bool ok = !source || decide(request, rights, name, source, err);
    topic_release(source);
    return ok;
}

bool guard_allows(const struct request *request, unsigned rights, struct bytes name,
                  const struct topic *topic)
{
    return decide(request, rights, name, topic, NULL);
}

bool guard_shows(const struct request *request, const struct topic *topic)
{
    return topic && guard_allows(request, RIGHT_SEE, (struct bytes){0}, topic);
}

static unsigned rights_of(enum api_guard guard)
{
    switch (guard) {
    case API_TOPICS_SEE:
        return RIGHT_SEE;
    case API_TOPICS_READ:
        return RIGHT_READ;
    case API_TOPICS_WRITE:
        return RIGHT_WRITE;
    case API_TOPICS_ADMIN:
    case API_FOR_ANYONE: /* These two name no topic, so the strictest is the safest. */
    case API_FOR_USERS:
        break;
    }
    return RIGHT_ADMIN;
}

bool guard_check(struct request *request, struct bytes name, const struct topic *topic,
                 struct error *err)
{
    request->was_denied = !decide(request, rights_of(request->api->guard), name, topic, err);
    if (request->was_denied)
        guard_deny(request, name, err);
    return !request->was_denied;
}

bool guard_has_grants(const struct request *request)
{
    return auth_allows(request->server->auth, &request->principal, RIGHT_SEE, NULL, NULL);
}

bool guard_is_administrator(const struct request *request)
{
    return auth_allows(request->server->auth, &request->principal, RIGHT_ADMIN, NULL, NULL);
}

int32_t guard_operations(const struct request *request, struct bytes name)
{
    return (guard_allows(request, RIGHT_SEE, name, NULL) ? OPERATIONS_SEE : 0) |
           (guard_allows(request, RIGHT_READ, name, NULL) ? OPERATIONS_READ : 0) |
           (guard_allows(request, RIGHT_WRITE, name, NULL) ? OPERATIONS_WRITE : 0) |
           (guard_allows(request, RIGHT_ADMIN, name, NULL) ? OPERATIONS_ADMIN : 0);
}

static void record(const struct request *request, struct bytes object, enum audit_outcome outcome,
                   const char *detail)
{
    audit_record(request->server->audit,
                 &(struct audit_event){request->principal.name, request->connection->host, "kafka",
                                       request->api->name, object, detail, outcome});
}

void guard_deny(const struct request *request, struct bytes object, const struct error *err)
{
    record(request, object, AUDIT_DENIED, err->message);
    request_log(request, "denied", err); /* Most answers have room only for a code. */
}

void guard_audit(const struct request *request, struct bytes object, enum kafka_code code,
                 const char *detail)
{
    char failure[32];
    snprintf(failure, sizeof failure, "error %d", code);
    if (code == KAFKA_NONE)
        record(request, object, AUDIT_DONE, detail);
    else if (!kafka_code_is_denial(code))
        record(request, object, AUDIT_FAILED, failure);
}
