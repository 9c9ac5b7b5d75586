/* demo_layers.h: the tables and jobs of examples/clickstream, from that folder's own SQL. The
 * products are written straight to their table, where the example follows a database. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct client;

#define PRODUCTS_TOPIC "shop.products"
#define DETAIL_TOPIC "web.detail"
#define SUMMARY_TOPIC "web.summary"
#define PURCHASES_TOPIC "web.purchases"

/* Both leave what an earlier run made as it is, with whatever its user has changed. */

/* Makes the clicks' table and the products. `*is_new` says whether the first is new. */
bool demo_make_sources(struct client *client, bool *is_new, struct error *err);
bool demo_define_layers(struct client *client, struct error *err);
/* Appends JSON lines to a table. */
bool demo_send(struct client *client, const char *topic, struct bytes lines, struct error *err);
