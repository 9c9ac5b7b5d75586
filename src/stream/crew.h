/* crew.h: consumer groups of the newer protocol (KIP-848), here called crews. The node assigns the
 * partitions, and each member moves towards its share in its own heartbeats: it first gives up what
 * it must, and then takes what others have given up. So no partition has two owners, and nobody
 * waits for the whole group.
 *
 * One thread at a time; nothing blocks. Membership lives only in memory, and a crew is forgotten
 * with its last member. */
#pragma once

#include "base/io.h"
#include "base/map.h"

struct catalog;

enum {
    CREW_MEMBERS_MAX = 4096,
    CREWS_BYTES_MAX = 32 << 20, /* of memory, for all crews together */
    CREW_SESSION_MS = 45000,
    CREW_JOINING = 0, /* these three stand in for an epoch */
    CREW_LEAVING = -1,
    CREW_PAUSING = -2, /* a static member leaves, and its partitions wait for it */
};

enum crew_status {
    CREW_OK,
    CREW_INVALID,
    CREW_BAD_PATTERN,
    CREW_UNKNOWN_ASSIGNOR,
    CREW_UNKNOWN_MEMBER,
    CREW_WRONG_EPOCH,
    CREW_FENCED,         /* another member has this instance id now */
    CREW_INSTANCE_TAKEN, /* and has not left */
    CREW_FULL,
};

enum assignor { ASSIGNOR_UNIFORM, ASSIGNOR_RANGE, ASSIGNOR_ANY };

extern const char *const assignor_names[ASSIGNOR_ANY];

/* Others may read these four, until the next call. */
struct crew_member {
    struct bytes id;
    struct bytes instance_id; /* null unless the member is static */
    struct bytes rack, client_id, client_host;
    struct map names;     /* of the topics that it has named */
    struct bytes pattern; /* that names more; or null */
    uint64_t user_id;     /* whose grants limit the pattern */
    struct map topics;    /* the ids of those that exist */
    enum assignor assignor;
    int32_t epoch;
    int32_t known_epoch;  /* the last that it has sent */
    int32_t commit_epoch; /* the first in which it had no partition that it has since lost */
    int32_t rebalance_ms;
    int64_t expires_ms;
    int64_t release_by_ms; /* 0 unless it has been told to give up partitions */
    bool is_settled;       /* has its share, and nothing else */
    bool is_paused;
    bool has_news; /* its partitions have changed since it was told */
    size_t load;   /* the size of its share */
};

/* One partition. */
struct seat {
    struct crew_member *target; /* whose share it is in; or NULL, like the next */
    struct crew_member *owner;  /* who may be reading it */
    bool is_recalled;           /* the owner has been told to give it up */
};

struct crew_topic {
    uint64_t id;
    uint8_t uuid[UUID_BYTES];
    struct seat *seats;
    int32_t seat_count;
    struct crew_member **readers; /* who subscribe to it; valid only while shares are made */
    size_t reader_count;
};

struct crew {
    struct bytes name;
    int32_t epoch;
    enum assignor assignor;
    struct map members;   /* by id */
    struct map instances; /* the static members, by instance id */
    struct map topics;    /* by uuid */
    uint64_t roster;      /* the catalog's plus grants_version, when the topics were looked up */
    bool is_stale;        /* its shares must be made again */
};

/* `{.io, .catalog}` has no crews. */
struct crews {
    struct io *io;
    struct catalog *catalog;
    int64_t session_ms; /* 0 means CREW_SESSION_MS */
    /* Optional: whether a user's pattern may take in a topic. `grants_version` must rise whenever
     * an answer may have changed. */
    bool (*may_read)(const struct crews *crews, uint64_t user_id, const char *topic);
    uint64_t grants_version;
    struct map by_name; /* others may read it */
    size_t bytes;
    uint64_t rebalance_count;
};

/* Partitions of one topic. */
struct crew_claim {
    const uint8_t *uuid;
    const int32_t *partitions;
    size_t count;
};

/* What is null or negative is as it was in the last one. */
struct crew_beat {
    struct bytes group, member_id, instance_id, rack, client_id, client_host;
    uint64_t user_id;
    int32_t epoch;
    int32_t rebalance_ms;
    const struct bytes *names;
    size_t name_count;
    struct bytes pattern;
    struct bytes assignor;
    const struct crew_claim *claims; /* what the member is reading */
    size_t claim_count;
};

struct crew_answer {
    enum crew_status status;
    struct error error; /* unless that is CREW_OK */
    /* These two are NULL after a refusal or a leave, and valid until the next call. */
    const struct crew *crew;
    const struct crew_member *member;
    bool tells_partitions;
    int32_t interval_ms;
};

void crews_free(struct crews *crews);
/* Call about ten times a second. */
void crews_tick(struct crews *crews);
void crew_beat(struct crews *crews, const struct crew_beat *beat, struct crew_answer *out);
/* Whether a member may commit offsets under this epoch. */
enum crew_status crew_check_commit(const struct crew *crew, struct bytes member_id, int32_t epoch);
bool crew_is_stable(const struct crew *crew);

/* Whether the member has been told to read it. */
static inline bool seat_is_assigned(const struct seat *seat, const struct crew_member *member)
{
    return seat->owner == member && !seat->is_recalled;
}
