/* cycle.h: keeps a plain view from reading what jobs compute from it. */
#pragma once

#include "client/client.h"
#include "sql/resolve.h"

/* ERROR_INVALID if one of `tables` comes from the view `name`, through any number of jobs. */
bool cycle_check(struct client *client, const char *name, const struct resolver *tables,
                 struct error *err);
