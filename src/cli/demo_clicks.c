#include "cli/demo_clicks.h"

#include <time.h>

enum { USER_COUNT = 5000 };

enum step { STEP_NONE, STEP_HOME, STEP_SEARCH, STEP_PRODUCT, STEP_CART, STEP_PURCHASE };

static const struct {
    const char *event;
    const char *page; /* NULL for the product's */
    unsigned stay_percent;
} steps[] = {
    [STEP_HOME] = {"view", "/", 80},
    [STEP_SEARCH] = {"search", "/search", 75},
    [STEP_PRODUCT] = {"view", NULL, 40},
    [STEP_CART] = {"add_to_cart", "/cart", 50},
    [STEP_PURCHASE] = {"purchase", "/checkout", 0},
};

static const struct {
    const char *name;
    const char *price;
    const char *category;
} products[] = {
    {"rain-jacket", "129.00", "clothing"}, {"wool-socks", "14.50", "clothing"},
    {"head-torch", "39.90", "navigation"}, {"trail-map", "9.99", "navigation"},
    {"stove", "64.00", "camping"},         {"two-person-tent", "289.00", "camping"},
};

static const struct {
    const char *country;
    const char *city;
} places[] = {
    {"US", "Seattle"},   {"GB", "Keswick"}, {"DE", "München"}, {"IN", "Pune"},
    {"BR", "São Paulo"}, {"JP", "札幌"},    {"NO", "Tromsø"},  {"KE", "Nairobi"},
};

static const struct {
    const char *type;
    const char *browser;
} devices[] = {
    {"phone", "Chrome"},    {"phone", "Safari"},  {"desktop", "Chrome"},
    {"desktop", "Firefox"}, {"tablet", "Safari"}, {"bot", "none"},
};

static uint32_t below(struct clicks *clicks, uint32_t limit)
{
    uint32_t value = 0;
    clicks->io->random(clicks->io, &value, sizeof value);
    return value % limit;
}

/* Favours low numbers, as traffic favours a few products and places. */
static uint32_t skewed(struct clicks *clicks, uint32_t limit)
{
    uint32_t first = below(clicks, limit);
    uint32_t second = below(clicks, limit);
    return first < second ? first : second;
}

static void advance(struct clicks *clicks, struct visit *visit)
{
    if (below(clicks, 100) < steps[visit->step].stay_percent) {
        visit->step++;
        return;
    }
    *visit = (struct visit){.session_id = below(clicks, UINT32_MAX),
                            .user_id = 1 + skewed(clicks, USER_COUNT),
                            .step = STEP_HOME + skewed(clicks, STEP_PRODUCT),
                            .product = skewed(clicks, ARRAY_COUNT(products)),
                            .place = skewed(clicks, ARRAY_COUNT(places)),
                            .device = skewed(clicks, ARRAY_COUNT(devices))};
}

static void append_event(struct clicks *clicks, const struct visit *visit, int64_t time_ms,
                         struct buffer *out)
{
    time_t seconds = time_ms / 1000;
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &utc));
    const char *page = steps[visit->step].page;
    buffer_printf(out,
                  "{\"event_time\":\"%s.%03dZ\",\"event\":\"%s\",\"page\":\"%s%s\",\"user_id\":%u,"
                  "\"session\":\"s-%08x\",\"country\":\"%s\",\"city\":\"%s\","
                  "\"device\":{\"type\":\"%s\",\"browser\":\"%s\"},\"load_ms\":%u",
                  stamp, (int)(time_ms % 1000), steps[visit->step].event,
                  page ? page : "/products/", page ? "" : products[visit->product].name,
                  visit->user_id, visit->session_id, places[visit->place].country,
                  places[visit->place].city, devices[visit->device].type,
                  devices[visit->device].browser, 40 + skewed(clicks, 900));
    if (visit->step >= STEP_PRODUCT)
        buffer_printf(out, ",\"product\":\"%s\"", products[visit->product].name);
    if (visit->step == STEP_PURCHASE)
        buffer_printf(out, ",\"amount\":%s", products[visit->product].price);
    buffer_text(out, "}\n");
}

void clicks_append_products(struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_COUNT(products); i++)
        buffer_printf(out, "{\"slug\":\"%s\",\"category\":\"%s\"}\n", products[i].name,
                      products[i].category);
}

void clicks_append(struct clicks *clicks, unsigned count, int64_t span_ms, int64_t until_ms,
                   struct buffer *out)
{
    for (unsigned left = count; left-- > 0;) {
        struct visit *visit = &clicks->visits[below(clicks, CLICKS_VISITS)];
        advance(clicks, visit);
        append_event(clicks, visit, until_ms - span_ms * left / count, out);
    }
}
