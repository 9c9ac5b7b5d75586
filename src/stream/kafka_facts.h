/* kafka_facts.h: what the Kafka port lets the HTTP port see. It belongs to the loop. */
#pragma once

#include "auth/principal.h"
#include "base/bytes.h"

struct kafka_facts {
    struct kafka_server *server;
    /* Whether the group belongs to another user. */
    bool (*is_foreign)(struct kafka_server *server, const struct principal *principal,
                       struct bytes group);
    const struct coordinator *coordinator;
    const struct crews *crews;
    struct rosters *rosters;
    const char *host; /* these two are what clients are told to connect to */
    int port;
};
