/* outlets.h: the tables that a route writes, and which others it may begin to write. Calls block.
 */
#pragma once

#include "jobs/flow/operator.h"

/* Why a row does not go where its expression says. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_NULL,
    REFUSAL_INVALID,
    REFUSAL_FORBIDDEN,
    REFUSAL_CAP,
    REFUSAL_COUNT
};

struct outlet {
    const char *topic;
    struct sink_target *target; /* NULL until it is needed */
    bool is_reserved;           /* one of the route's own, which no expression can name */
    uint32_t *picks;            /* the caller's; freed with the outlet */
    size_t pick_count;
};

/* `{0}` is closed. */
struct outlets {
    struct flow *flow;
    const struct schema *schema;
    struct map known; /* by table */
    size_t routed_count;
    struct map refused; /* by name */
    int64_t refused_ms;
};

/* `schema` is that of a routed row, and must outlive the outlets. `reserved` ends with NULL. */
bool outlets_open(struct outlets *outlets, struct flow *flow, const struct schema *schema,
                  const char *const *reserved, struct error *err);
void outlets_close(struct outlets *outlets);

/* Gives the open outlet for a name that an expression gave, or else NULL and why not. Fails only if
 * the node cannot say. */
bool outlets_admit(struct outlets *outlets, struct bytes name, struct outlet **out,
                   enum refusal *refusal, struct error *err);
/* The outlet of a table that the route has written, whatever it may write now; it may not be open.
 * NULL for any other. */
struct outlet *outlets_find(const struct outlets *outlets, const char *topic);
/* Does nothing if it is open. */
bool outlets_connect(struct outlets *outlets, struct outlet *outlet, struct error *err);
