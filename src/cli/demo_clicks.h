/* demo_clicks.h: an invented click stream: visitors who find a shop, browse, and sometimes buy. */
#pragma once

#include "base/io.h"

#define CLICKS_TOPIC "web.clicks"

enum { CLICKS_VISITS = 12 }; /* under way at a time */

struct visit {
    uint32_t session_id;
    uint32_t user_id;
    unsigned step; /* 0 until it starts */
    unsigned product;
    unsigned place;
    unsigned device;
};

/* Start with `{.io = ...}`. */
struct clicks {
    struct io *io;
    struct visit visits[CLICKS_VISITS];
};

/* Appends a JSON line for each product that the events name. */
void clicks_append_products(struct buffer *out);
/* Appends `count` events as JSON lines, spread over the span that ends at `until_ms`. */
void clicks_append(struct clicks *clicks, unsigned count, int64_t span_ms, int64_t until_ms,
                   struct buffer *out);
