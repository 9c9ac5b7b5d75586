#include "stream/crew.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"
#include "stream/crew_shares.h"
#include "stream/pattern.h"

enum {
    MEMBER_BYTES = 1024, /* counted for each, beside its texts and maps */
    ID_BYTES_MAX = 1024,
    /* Members hear of changes only when they ask, so they ask more often than Kafka has them. */
    INTERVAL_MS = 1000,
    UNSETTLED_INTERVAL_MS = 100,
};

#define REFUSE(out, why, ...)                                                                      \
    ((out)->status = (why), error_set(&(out)->error, ERROR_INVALID, __VA_ARGS__))

static int64_t now_ms(const struct crews *crews)
{
    return crews->io->steady_ms(crews->io);
}

/* Replaces an owned text with a copy of `value`, which may be null. */
static void keep(struct crews *crews, struct bytes *slot, struct bytes value)
{
    void *copy = value.data ? mem_copy(value.data, value.size) : NULL;
    crews->bytes += value.size - slot->size;
    free((void *)slot->data);
    *slot = bytes_make(copy, value.size);
}

/* ---- Seats ---- */

/* Goes through every seat of a crew. */
struct walk {
    const struct crew *crew;
    size_t topic;
    int32_t next;
};

static struct seat *next_seat(struct walk *walk)
{
    for (; walk->topic < walk->crew->topics.count; walk->topic++, walk->next = 0)
        if (walk->next < crew_topic_at(walk->crew, walk->topic)->seat_count)
            return &crew_topic_at(walk->crew, walk->topic)->seats[walk->next++];
    return NULL;
}

static void release(struct crew *crew, struct crew_member *member, bool only_recalled)
{
    struct walk walk = {.crew = crew};
    for (struct seat *seat; (seat = next_seat(&walk));)
        if (seat->owner == member && (seat->is_recalled || !only_recalled))
            *seat = (struct seat){.target = seat->target};
    member->release_by_ms = 0;
    member->commit_epoch = crew->epoch;
    member->is_settled = false;
}

/* Whether the member says that it reads a partition that is recalled; or else, one that is not its
 * own. */
static bool claims_more(const struct crew *crew, const struct crew_member *member,
                        const struct crew_beat *beat, bool only_recalled)
{
    for (const struct crew_claim *claim = beat->claims; claim < beat->claims + beat->claim_count;
         claim++) {
        const struct crew_topic *topic =
            map_get(&crew->topics, bytes_make(claim->uuid, UUID_BYTES));
        for (size_t i = 0; topic && i < claim->count; i++) {
            int32_t partition = claim->partitions[i];
            if (partition < 0 || partition >= topic->seat_count)
                continue;
            const struct seat *seat = &topic->seats[partition];
            if (only_recalled ? seat->owner == member && seat->is_recalled : seat->owner != member)
                return true;
        }
    }
    return false;
}

/* One step towards the member's share. It enters the crew's epoch once it has nothing to give up.
 */
static void reconcile(struct crews *crews, struct crew *crew, struct crew_member *member,
                      const struct crew_beat *beat)
{
    if (member->release_by_ms && beat->claims && !claims_more(crew, member, beat, true))
        release(crew, member, true);
    if (member->is_settled || member->release_by_ms)
        return;
    struct walk walk = {.crew = crew};
    for (struct seat *seat; (seat = next_seat(&walk));) {
        if (seat->owner != member || seat->target == member)
            continue;
        seat->is_recalled = member->has_news = true;
        member->release_by_ms = now_ms(crews) + member->rebalance_ms + 1;
    }
    if (member->release_by_ms)
        return;
    member->epoch = crew->epoch;
    member->is_settled = true;
    walk = (struct walk){.crew = crew};
    for (struct seat *seat; (seat = next_seat(&walk));) {
        if (seat->target == member && !seat->owner) {
            seat->owner = member;
            member->has_news = true;
        }
        member->is_settled &= seat->target != member || seat->owner == member;
    }
}

/* ---- Members ---- */

static void forget_names(struct crews *crews, struct crew_member *member)
{
    for (size_t i = 0; i < member->names.count; i++)
        crews->bytes -= member->names.entries[i].key.size + CREW_ENTRY_BYTES;
    map_free(&member->names, NULL);
}

static void remove_member(struct crews *crews, struct crew *crew, struct crew_member *member)
{
    release(crew, member, false);
    struct walk walk = {.crew = crew};
    for (struct seat *seat; (seat = next_seat(&walk));)
        if (seat->target == member)
            seat->target = NULL;
    map_remove(&crew->members, member->id);
    if (member->instance_id.data)
        map_remove(&crew->instances, member->instance_id);
    struct bytes *texts[] = {&member->id,        &member->instance_id, &member->rack,
                             &member->client_id, &member->client_host, &member->pattern};
    for (size_t i = 0; i < ARRAY_COUNT(texts); i++)
        keep(crews, texts[i], (struct bytes){0});
    forget_names(crews, member);
    crews->bytes -= MEMBER_BYTES + member->topics.count * CREW_ENTRY_BYTES;
    map_free(&member->topics, NULL);
    free(member);
    crew->is_stale = true;
}

static void remove_if_empty(struct crews *crews, struct crew *crew)
{
    if (crew->members.count > 0)
        return;
    map_remove(&crews->by_name, crew->name);
    keep(crews, &crew->name, (struct bytes){0});
    shares_forget_topics(crews, crew);
    map_free(&crew->members, NULL);
    map_free(&crew->instances, NULL);
    free(crew);
}

static struct crew_member *find_instance(const struct crew *crew, const struct crew_beat *beat)
{
    return beat->instance_id.data ? map_get(&crew->instances, beat->instance_id) : NULL;
}

/* A static member that comes back under a new id takes over its place. */
static bool join(struct crews *crews, struct crew *crew, const struct crew_beat *beat,
                 struct crew_member **joined, struct crew_answer *out)
{
    struct crew_member *known = map_get(&crew->members, beat->member_id);
    struct crew_member *member = find_instance(crew, beat);
    if (member && member != known && !member->is_paused)
        return REFUSE(out, CREW_INSTANCE_TAKEN,
                      "a member with this group.instance.id has not left");
    if (!member && !known && crew->members.count >= CREW_MEMBERS_MAX)
        return REFUSE(out, CREW_FULL, "the group has its limit of %d members", CREW_MEMBERS_MAX);
    if (known && known != member && (beat->instance_id.data || known->instance_id.data))
        remove_member(crews, crew, known);
    else if (known)
        member = known;
    if (member) {
        map_remove(&crew->members, member->id);
    } else {
        member = mem_zalloc(1, sizeof *member);
        member->assignor = ASSIGNOR_ANY;
        crews->bytes += MEMBER_BYTES;
        keep(crews, &member->instance_id, beat->instance_id);
        if (beat->instance_id.data)
            map_put(&crew->instances, beat->instance_id, member);
        crew->is_stale = true;
    }
    keep(crews, &member->id, beat->member_id);
    keep(crews, &member->client_id, beat->client_id);
    keep(crews, &member->client_host, beat->client_host);
    map_put(&crew->members, member->id, member);
    release(crew, member, false);
    member->epoch = CREW_JOINING;
    member->is_paused = false;
    *joined = member;
    return true;
}

static bool recognise(const struct crew *crew, const struct crew_beat *beat,
                      struct crew_member **found, struct crew_answer *out)
{
    struct crew_member *member = *found = map_get(&crew->members, beat->member_id);
    const struct crew_member *instance = find_instance(crew, beat);
    if (instance && instance != member)
        return REFUSE(out, CREW_FENCED, "a newer member has this group.instance.id");
    if (!member)
        return REFUSE(out, CREW_UNKNOWN_MEMBER, "the group has no such member; it must join again");
    if (beat->epoch < 0 || (beat->epoch == member->epoch && !member->is_paused))
        return true;
    /* It may have missed the answers that gave it the epoch. */
    return (beat->epoch == member->known_epoch && !member->is_paused && beat->claims &&
            !claims_more(crew, member, beat, false)) ||
           REFUSE(out, CREW_WRONG_EPOCH, "the member is in epoch %d, not %d; it must join again",
                  member->epoch, beat->epoch);
}

static enum assignor find_assignor(struct bytes name)
{
    enum assignor assignor = ASSIGNOR_UNIFORM;
    while (assignor < ASSIGNOR_ANY && !bytes_equal(name, bytes_of(assignor_names[assignor])))
        assignor++;
    return assignor;
}

/* Returns whether they have changed. */
static bool take_names(struct crews *crews, struct crew_member *member,
                       const struct crew_beat *beat)
{
    struct map names = {0};
    bool has_changed = false;
    for (size_t i = 0; i < beat->name_count; i++) {
        has_changed |= !map_get(&member->names, beat->names[i]);
        if (!map_put(&names, beat->names[i], member))
            crews->bytes += beat->names[i].size + CREW_ENTRY_BYTES;
    }
    has_changed |= names.count != member->names.count;
    forget_names(crews, member);
    member->names = names;
    return has_changed;
}

static void update(struct crews *crews, struct crew *crew, struct crew_member *member,
                   const struct crew_beat *beat)
{
    bool is_joining = beat->epoch == CREW_JOINING;
    bool has_changed = (beat->names || is_joining) && take_names(crews, member, beat);
    if ((beat->pattern.data || is_joining) && !bytes_equal(beat->pattern, member->pattern)) {
        keep(crews, &member->pattern, beat->pattern);
        has_changed = true;
    }
    has_changed |= member->user_id != beat->user_id;
    member->user_id = beat->user_id;
    if (has_changed)
        shares_find_topics(crews, member);
    if (beat->assignor.data && find_assignor(beat->assignor) != member->assignor) {
        member->assignor = find_assignor(beat->assignor);
        has_changed = true;
    }
    crew->is_stale |= has_changed;
    if (beat->rack.data)
        keep(crews, &member->rack, beat->rack);
    if (beat->rebalance_ms >= 0)
        member->rebalance_ms = beat->rebalance_ms;
}

/* ---- Calls ---- */

static bool check_beat(const struct crews *crews, const struct crew_beat *beat,
                       struct crew_answer *out)
{
    bool is_joining = beat->epoch == CREW_JOINING;
    if (!beat->member_id.size || beat->member_id.size > ID_BYTES_MAX ||
        beat->instance_id.size > ID_BYTES_MAX ||
        (beat->instance_id.data && !beat->instance_id.size))
        return REFUSE(out, CREW_INVALID, "a member's id and instance id have 1 to %d bytes",
                      ID_BYTES_MAX);
    if (beat->epoch < CREW_PAUSING || (beat->epoch == CREW_PAUSING && !beat->instance_id.data))
        return REFUSE(out, CREW_INVALID, "this member cannot have epoch %d", beat->epoch);
    if (beat->epoch < 0)
        return true;
    if (is_joining && (beat->rebalance_ms < 0 || (!beat->names && !beat->pattern.data)))
        return REFUSE(out, CREW_INVALID, "a member joins with a rebalance time-out and its topics");
    if (beat->assignor.data && find_assignor(beat->assignor) == ASSIGNOR_ANY)
        return REFUSE(out, CREW_UNKNOWN_ASSIGNOR, "group.remote.assignor must be uniform or range");
    size_t size = beat->pattern.size + beat->rack.size + (is_joining ? MEMBER_BYTES : 0);
    for (size_t i = 0; beat->names && i < beat->name_count; i++)
        size += beat->names[i].size + CREW_ENTRY_BYTES;
    if (size > 0 && crews->bytes + size > CREWS_BYTES_MAX)
        return REFUSE(out, CREW_FULL, "consumer groups take their limit of %d MiB",
                      CREWS_BYTES_MAX >> 20);
    struct pattern *pattern = NULL;
    if (beat->pattern.size && !pattern_compile(beat->pattern, &pattern, &out->error))
        out->status = CREW_BAD_PATTERN;
    pattern_free(pattern);
    return out->status == CREW_OK;
}

static void serve(struct crews *crews, struct crew *crew, const struct crew_beat *beat,
                  struct crew_answer *out)
{
    struct crew_member *member = NULL;
    if (beat->epoch == CREW_JOINING ? !join(crews, crew, beat, &member, out)
                                    : !recognise(crew, beat, &member, out))
        return;
    int64_t session_ms = crews->session_ms ? crews->session_ms : CREW_SESSION_MS;
    member->expires_ms = now_ms(crews) + session_ms;
    if (beat->epoch == CREW_PAUSING && member->instance_id.data) {
        release(crew, member, false);
        member->is_paused = true;
    } else if (beat->epoch < 0) {
        remove_member(crews, crew, member);
    } else {
        /* A client repeats all that it knows after a failure, which may have cost it an answer. */
        bool may_have_missed = beat->epoch != member->epoch || beat->epoch == CREW_JOINING ||
                               (beat->rebalance_ms >= 0 && beat->claims);
        member->known_epoch = beat->epoch;
        update(crews, crew, member, beat);
        shares_refresh(crews, crew);
        reconcile(crews, crew, member, beat);
        out->crew = crew;
        out->member = member;
        out->tells_partitions = member->has_news || may_have_missed;
        out->interval_ms = member->is_settled ? INTERVAL_MS : UNSETTLED_INTERVAL_MS;
        member->has_news = false;
    }
}

void crew_beat(struct crews *crews, const struct crew_beat *beat, struct crew_answer *out)
{
    *out = (struct crew_answer){0};
    if (!check_beat(crews, beat, out))
        return;
    struct crew *crew = map_get(&crews->by_name, beat->group);
    if (!crew) {
        crew = mem_zalloc(1, sizeof *crew);
        keep(crews, &crew->name, beat->group);
        map_put(&crews->by_name, crew->name, crew);
    }
    serve(crews, crew, beat, out);
    remove_if_empty(crews, crew);
}

/* An older epoch will do if the member has lost nothing since: a commit and a heartbeat may cross.
 */
enum crew_status crew_check_commit(const struct crew *crew, struct bytes member_id, int32_t epoch)
{
    const struct crew_member *member = member_id.size ? map_get(&crew->members, member_id) : NULL;
    if (!member || member->is_paused)
        return CREW_UNKNOWN_MEMBER;
    bool is_recent = epoch > 0 && epoch >= member->commit_epoch && epoch < member->epoch;
    return epoch == member->epoch || is_recent ? CREW_OK : CREW_WRONG_EPOCH;
}

bool crew_is_stable(const struct crew *crew)
{
    for (size_t i = 0; i < crew->members.count; i++)
        if (!crew_member_at(crew, i)->is_settled && !crew_member_at(crew, i)->is_paused)
            return false;
    return !crew->is_stale;
}

static void remove_overdue(struct crews *crews, int64_t now)
{
    for (size_t i = crews->by_name.count; i-- > 0;) {
        struct crew *crew = crews->by_name.entries[i].value;
        for (size_t j = crew->members.count; j-- > 0;) {
            struct crew_member *member = crew_member_at(crew, j);
            if (now >= member->expires_ms ||
                (member->release_by_ms && now >= member->release_by_ms))
                remove_member(crews, crew, member);
        }
        remove_if_empty(crews, crew);
    }
}

void crews_tick(struct crews *crews)
{
    remove_overdue(crews, now_ms(crews));
}

void crews_free(struct crews *crews)
{
    remove_overdue(crews, INT64_MAX);
    map_free(&crews->by_name, NULL);
    assert(crews->bytes == 0);
}
