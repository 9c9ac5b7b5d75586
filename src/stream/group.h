/* group.h: the coordinator of classic consumer groups: who is in each, and its rebalances.
 * One thread at a time; nothing blocks.
 *
 * It works in memory, and rosters.h stores it. A group is forgotten with its last member.
 *
 *   EMPTY -> PREPARING -> COMPLETING -> STABLE
 *            (all join)   (the leader assigns)
 *
 * A member that comes, goes or changes its protocols sends the group back to PREPARING. */
#pragma once

#include "base/io.h"
#include "base/map.h"

enum {
    GROUP_SESSION_MS_MIN = 6000,
    GROUP_SESSION_MS_MAX = 30 * 60 * 1000,
    /* A new group waits this long after each arrival, so members started together join once. */
    GROUP_FIRST_REBALANCE_DELAY_MS = 300,
    GROUP_MEMBERS_MAX = 4096,
    GROUP_PROTOCOLS_MAX = 16,    /* of one member */
    GROUPS_BYTES_MAX = 16 << 20, /* of memory, for all groups together */
};

enum group_state { GROUP_EMPTY, GROUP_PREPARING, GROUP_COMPLETING, GROUP_STABLE };

enum group_status {
    GROUP_OK,
    GROUP_MEMBER_ID_REQUIRED, /* join again, with the id given */
    GROUP_UNKNOWN_MEMBER,
    GROUP_FENCED, /* a newer member has this instance id */
    GROUP_WRONG_GENERATION,
    GROUP_REBALANCING,
    GROUP_WRONG_PROTOCOL,
    GROUP_BAD_SESSION_TIMEOUT,
    GROUP_FULL, /* past a limit above */
    GROUP_CANCELLED,
};

/* A protocol with its metadata, or a member id with its assignment. Values are opaque. */
struct group_pair {
    struct bytes name;
    struct bytes value;
};

/* Others may read these two, until the next call. */
struct group_member {
    struct bytes id;
    struct bytes instance_id; /* null unless the member is static */
    struct bytes client_id;
    struct bytes client_host;
    struct group_pair *protocols; /* the most wanted first */
    size_t protocol_count;
    struct bytes assignment;
    int32_t session_ms;
    int32_t rebalance_ms;
    int64_t expires_ms;          /* unless it is waiting */
    struct group_waiter *waiter; /* its join while PREPARING, its sync while COMPLETING */
    bool knows_id;
};

struct group {
    struct bytes name;
    enum group_state state;
    int32_t generation;
    struct bytes protocol_type;
    struct bytes protocol; /* of this generation */
    struct group_member *leader;
    struct map members;   /* by id */
    struct map instances; /* the static members, by instance id */
    struct map invited;   /* ids handed out and not yet used, each with its expiry */
    int64_t earliest_ms;  /* PREPARING ends no sooner */
    int64_t deadline_ms;  /* of PREPARING or COMPLETING */
    bool is_unsaved; /* set at each change that should outlast a restart; rosters.h clears it */
};

/* Who is asking. */
struct group_caller {
    struct bytes group;
    struct bytes member_id;
    struct bytes instance_id; /* or null */
    int32_t generation;
};

struct group_join {
    struct group_caller caller; /* a new member has an empty id; the generation is not read */
    struct bytes client_id;
    struct bytes client_host;
    int32_t session_ms;
    int32_t rebalance_ms;
    struct bytes protocol_type;
    const struct group_pair *protocols;
    size_t protocol_count;
    bool id_required;         /* the client knows GROUP_MEMBER_ID_REQUIRED */
    bool can_skip_assignment; /* the client knows `skip_assignment` */
};

struct group_sync {
    struct group_caller caller;
    struct bytes protocol_type, protocol; /* each checked unless null */
    const struct group_pair *assignments; /* the leader's */
    size_t assignment_count;
};

/* Valid only while `done` runs. */
struct group_answer {
    enum group_status status;
    struct bytes member_id;
    /* The rest is set with GROUP_OK. */
    const struct group *group;
    struct bytes assignment;
    struct bytes leader_id; /* the member that finds its own id here is shown all members */
    bool skip_assignment;   /* a static leader is back, and the assignment stands */
};

/* Embed one, and set `done`. That runs once, perhaps before the call returns, and must not call the
 * coordinator. */
struct group_waiter {
    void (*done)(struct group_waiter *waiter, const struct group_answer *answer);
    struct group *group;
    struct group_member *member;
};

/* `{.io = io}` is a coordinator with no groups. */
struct coordinator {
    struct io *io;
    int64_t first_delay_ms; /* 0 means GROUP_FIRST_REBALANCE_DELAY_MS */
    struct map groups;      /* by name; others may read it */
    size_t bytes;
    uint64_t rebalance_count;
};

/* Answers whoever still waits with GROUP_CANCELLED. */
void coordinator_free(struct coordinator *coordinator);
/* Call about ten times a second. */
void coordinator_tick(struct coordinator *coordinator);

/* These copy what they keep. */
void group_join(struct coordinator *coordinator, const struct group_join *join,
                struct group_waiter *waiter);
void group_sync(struct coordinator *coordinator, const struct group_sync *sync,
                struct group_waiter *waiter);
/* Answers a join or sync that still waits with GROUP_CANCELLED. */
void group_cancel(struct coordinator *coordinator, struct group_waiter *waiter);
enum group_status group_heartbeat(struct coordinator *coordinator,
                                  const struct group_caller *caller);
/* A static member may be named by its instance id alone. The generation is not read. */
enum group_status group_leave(struct coordinator *coordinator, const struct group_caller *caller);
/* Whether the caller may commit offsets. With no members, anyone of generation -1 may. */
enum group_status group_check_commit(struct coordinator *coordinator,
                                     const struct group_caller *caller);

/* For a group that has members and has begun a generation. */
void group_encode(const struct group *group, struct buffer *out);
/* Adds a group as it was encoded, with sessions that run from now. One that was in a rebalance
 * begins that again. False if `roster` is malformed. */
bool group_restore(struct coordinator *coordinator, struct bytes name, struct bytes roster);

/* The member's metadata for a protocol, or null if it does not offer that one. */
struct bytes group_member_metadata(const struct group_member *member, struct bytes protocol);
