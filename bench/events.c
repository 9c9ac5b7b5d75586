#include "events.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "put.h"

enum {
    VISITS = 20000, /* going on at any moment */
    EVENTS_PER_VISIT = 25,
    USERS = 50000000,
    PRODUCTS = 200000,
    EVENTS_PER_SECOND = 50000,  /* in the events' own time */
    START_SECONDS = 1767225600, /* 2026-01-01T00:00:00Z */
};

/* In each list, earlier words are the more common. */
static const char *const actions[] = {"view", "click", "scroll", "search", "add_to_cart", "buy"};
static const char *const departments[] = {"shoes", "audio",  "books",   "kitchen", "garden", "toys",
                                          "bikes", "beauty", "cameras", "tools",   "pets",   "tea"};
static const char *const countries[] = {"US", "IN", "BR", "DE", "GB", "JP", "FR", "CA", "MX", "ID",
                                        "ES", "IT", "AU", "KR", "NL", "PL", "TR", "SE", "NG", "AR"};
static const char *const browsers[] = {"Chrome/143",  "Safari/26.2", "Chrome/142", "Edge/143",
                                       "Firefox/146", "Safari/18.6", "Samsung/29", "Opera/125"};
static const char *const referrers[] = {"null",
                                        "\"search.example\"",
                                        "\"social.example\"",
                                        "\"mail.example\"",
                                        "\"video.example\"",
                                        "\"news.example\""};

struct visit {
    uint64_t session;
    uint32_t user;
    uint32_t address;
    const char *country;
    const char *browser;
    const char *referrer;
    bool mobile;
};

struct events {
    uint64_t random;
    uint64_t count;
    char second[32]; /* the current time, up to its decimal point */
    struct visit visits[VISITS];
};

/* SplitMix64. */
static uint64_t random_bits(struct events *events)
{
    uint64_t bits = events->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static uint32_t random_below(struct events *events, uint32_t limit)
{
    return (uint32_t)((random_bits(events) >> 32) * limit >> 32);
}

/* The cube of a uniform fraction: half of the draws fall in the first eighth. */
static uint32_t random_skewed(struct events *events, uint32_t limit)
{
    uint64_t fraction = random_bits(events) >> 43;
    return (uint32_t)((fraction * fraction * fraction >> 31) * limit >> 32);
}

#define PICK(events, words) ((words)[random_skewed(events, sizeof(words) / sizeof *(words))])

static void visit_begin(struct events *events, struct visit *visit)
{
    visit->session = random_bits(events);
    visit->user = 1 + random_skewed(events, USERS);
    visit->address = (uint32_t)random_bits(events);
    visit->country = PICK(events, countries);
    visit->browser = PICK(events, browsers);
    visit->referrer = PICK(events, referrers);
    visit->mobile = random_below(events, 100) < 60;
}

struct events *events_new(uint64_t seed)
{
    struct events *events = calloc(1, sizeof *events);
    if (!events)
        abort();
    events->random = seed;
    for (size_t i = 0; i < VISITS; i++)
        visit_begin(events, &events->visits[i]);
    return events;
}

void events_free(struct events *events)
{
    free(events);
}

static char *put_uuid(char *out, struct events *events)
{
    uint64_t high = random_bits(events);
    uint64_t low = random_bits(events);
    out = put(put_digits(out, high >> 32, 16, 8), "-");
    out = put(put_digits(out, high >> 16, 16, 4), "-4");
    out = put(put_digits(out, high, 16, 3), "-");
    out = put(put_digits(out, 0x8000 | low >> 50, 16, 4), "-");
    return put_digits(out, low, 16, 12);
}

static char *put_time(char *out, struct events *events)
{
    uint64_t within_second = events->count % EVENTS_PER_SECOND;
    if (within_second == 0) {
        time_t now = START_SECONDS + (time_t)(events->count / EVENTS_PER_SECOND);
        struct tm parts;
        strftime(events->second, sizeof events->second, "%FT%T.", gmtime_r(&now, &parts));
    }
    out = put(out, events->second);
    return put(put_digits(out, within_second * 1000 / EVENTS_PER_SECOND, 10, 3), "Z");
}

static char *put_address(char *out, uint32_t address)
{
    for (int shift = 24; shift > 0; shift -= 8)
        out = put(put_number(out, address >> shift & 255), ".");
    return put_number(out, address & 255);
}

static char *put_page(char *out, uint32_t product)
{
    out = put(put(out, "/"), departments[product % (sizeof departments / sizeof *departments)]);
    return put_number(put(out, "/"), 100000 + product);
}

/* A product always costs the same. */
static char *put_price(char *out, uint32_t product)
{
    uint32_t cents = 199 + product * 7919 % 20000;
    return put_digits(put(put_number(out, cents / 100), "."), cents, 10, 2);
}

size_t events_next(struct events *events, char *out)
{
    struct visit *visit = &events->visits[random_below(events, VISITS)];
    if (random_below(events, EVENTS_PER_VISIT) == 0)
        visit_begin(events, visit);
    uint32_t product = random_skewed(events, PRODUCTS);
    const char *action = PICK(events, actions);

    char *end = put_uuid(put(out, "{\"event_id\":\""), events);
    end = put_time(put(end, "\",\"at\":\""), events);
    end = put_number(put(end, "\",\"user_id\":"), visit->user);
    end = put_digits(put(end, ",\"session_id\":\""), visit->session, 16, 12);
    end = put(put(end, "\",\"action\":\""), action);
    end = put_page(put(end, "\",\"page\":\""), product);
    end = put(put(end, "\",\"referrer\":"), visit->referrer);
    end = put(put(end, ",\"country\":\""), visit->country);
    end = put(put(end, "\",\"browser\":\""), visit->browser);
    end = put_address(put(end, "\",\"ip\":\""), visit->address);
    end = put_number(put(end, "\",\"duration_ms\":"), 20 + random_skewed(events, 60000));
    end = put(end, ",\"price\":");
    end = action == actions[0] ? put(end, "null") : put_price(end, product);
    end = put(end, visit->mobile ? ",\"mobile\":true}" : ",\"mobile\":false}");
    events->count++;
    return (size_t)(end - out);
}

uint64_t events_argument(const char *text)
{
    if (!*text || text[strspn(text, "0123456789")]) {
        fprintf(stderr, "\"%s\" is not a whole number\n", text);
        exit(2);
    }
    return strtoull(text, NULL, 10);
}
