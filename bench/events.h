/* events.h: click events of about 300 bytes of JSON, the same for the same seed on any machine.
 *
 * They have the texture of a shop's traffic: a unique id, a rising time, visits that keep their
 * user, address and browser, a few popular pages among very many, and fields that are often null.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The events' fields, as a value of tarn.columns. */
#define EVENTS_COLUMNS                                                                             \
    "event_id string, at timestamptz, user_id long, session_id string, action string, "            \
    "page string, referrer string, country string, browser string, ip string, "                    \
    "duration_ms int, price double, mobile boolean"

enum { EVENT_BYTES_MAX = 512 };

struct events;

/* Aborts when out of memory. */
struct events *events_new(uint64_t seed);
void events_free(struct events *events);

/* Writes the next event to `out`, which has room for EVENT_BYTES_MAX, and returns its size.
 * Neither a line end nor a NUL follows it, but there is room for one. */
size_t events_next(struct events *events, char *out);

/* Reads a command-line argument as a whole number, or exits with status 2. */
uint64_t events_argument(const char *text);

#ifdef __cplusplus
}
#endif
