/* remote.h: a running node as an origin, through its HTTP port. */
#pragma once

#include "client/client.h"
#include "jobs/backup/origin.h"

struct remote_origin {
    struct origin origin;
    struct source source;
    struct client *client;
    json_t *places; /* holds the origin's texts */
    struct buffer answer;
};

/* `remote` must stay in place, and be closed even if this fails. */
bool remote_origin_open(struct remote_origin *remote, const char *server, struct error *err);
void remote_origin_close(struct remote_origin *remote);
