/* rosters.h: keeps classic groups' members in the journal, so that a restart disturbs nobody.
 * Call on the loop. A roster is one group as group_encode gives it.
 *
 * No member is told of a generation, an assignment or a static place until a roster at least that
 * new is durable. So after a crash a stored roster may lack the last changes, but only those that
 * gave nobody anything: it never brings back a member whose partitions another was given, and no
 * generation that a client knows is used again. */
#pragma once

#include "base/executor.h"
#include "stream/group.h"

struct stream;

/* Set the first two. Close it after the stream has stopped. */
struct rosters {
    struct stream *stream;
    struct coordinator *coordinator;
    struct map saves; /* by group: its write that is under way */
};

/* Embed one, and set `done`. That runs once, perhaps before the call returns. `err` is NULL if the
 * answer may be given, and else the client must ask again. */
struct roster_waiter {
    void (*done)(struct roster_waiter *waiter, const struct error *err);
    struct task link;
};

/* Gives the coordinator, which has no groups, those that are stored. */
void rosters_open(struct rosters *rosters);
void rosters_close(struct rosters *rosters);
/* Stores the changes that nobody waits for. Call about ten times a second. */
void rosters_tick(struct rosters *rosters);
/* Waits until no restart can bring back an older roster. May be called from a group's waiter. */
void rosters_await(struct rosters *rosters, struct bytes group, struct roster_waiter *waiter);
/* Call before a commit of offsets. If the group's members have gone and that is not yet durable,
 * this puts it into the journal, so the commit cannot be stored without it. */
void rosters_precede_commit(struct rosters *rosters, struct bytes group);
