#include "stream/crew_shares.h"

#include <stdlib.h>

#include "base/memory.h"
#include "catalog/view_topics.h"
#include "stream/pattern.h"

static void subscribe(struct map *ids, const struct topic *topic)
{
    if (topic)
        map_put(ids, MAP_KEY(topic->id), ids);
}

/* Members mostly share one pattern, so its last matches serve again. */
struct matches {
    struct bytes pattern;
    struct topic_list topics;
};

static void match(struct catalog *catalog, struct bytes text, struct matches *matches)
{
    if (bytes_equal(matches->pattern, text))
        return;
    topic_list_free(&matches->topics);
    *matches = (struct matches){text, catalog_list_readable(catalog)};
    struct pattern *pattern = NULL;
    struct error err;
    bool is_valid = pattern_compile(text, &pattern, &err);
    size_t kept = 0;
    for (size_t i = 0; i < matches->topics.count; i++) {
        const struct topic *topic = matches->topics.topics[i];
        if (is_valid && pattern_matches(pattern, topic->name))
            matches->topics.topics[kept++] = topic;
        else
            topic_release(topic);
    }
    matches->topics.count = kept;
    pattern_free(pattern);
}

/* Returns whether they have changed. */
static bool find_topics(struct crews *crews, struct crew_member *member, struct matches *matches)
{
    struct map ids = {0};
    for (size_t i = 0; i < member->names.count; i++) {
        const struct topic *topic =
            catalog_find_readable(crews->catalog, member->names.entries[i].key);
        subscribe(&ids, topic);
        topic_release(topic);
    }
    if (member->pattern.size)
        match(crews->catalog, member->pattern, matches);
    for (size_t i = 0; member->pattern.size && i < matches->topics.count; i++)
        if (!crews->may_read ||
            crews->may_read(crews, member->user_id, matches->topics.topics[i]->name))
            subscribe(&ids, matches->topics.topics[i]);
    bool has_changed = ids.count != member->topics.count;
    for (size_t i = 0; !has_changed && i < ids.count; i++)
        has_changed = !map_get(&member->topics, ids.entries[i].key);
    crews->bytes += (ids.count - member->topics.count) * CREW_ENTRY_BYTES;
    map_free(&member->topics, NULL);
    member->topics = ids;
    return has_changed;
}

void shares_find_topics(struct crews *crews, struct crew_member *member)
{
    struct matches matches = {0};
    find_topics(crews, member, &matches);
    topic_list_free(&matches.topics);
}

/* Returns whether the topic has grown. */
static bool add_seats(struct crews *crews, struct crew_topic *topic, int32_t count)
{
    if (count <= topic->seat_count)
        return false;
    crews->bytes += (size_t)(count - topic->seat_count) * sizeof *topic->seats;
    topic->seats = mem_resize(topic->seats, (size_t)count, sizeof *topic->seats);
    while (topic->seat_count < count)
        topic->seats[topic->seat_count++] = (struct seat){0};
    return true;
}

static void remove_topic(struct crews *crews, struct crew *crew, struct crew_topic *topic)
{
    map_remove(&crew->topics, MAP_KEY(topic->uuid));
    crews->bytes -= (size_t)topic->seat_count * sizeof *topic->seats;
    free(topic->seats);
    free(topic);
}

void shares_forget_topics(struct crews *crews, struct crew *crew)
{
    while (crew->topics.count > 0)
        remove_topic(crews, crew, crew_topic_at(crew, 0));
    map_free(&crew->topics, NULL);
}

static void add_reader(struct crews *crews, struct crew *crew, struct crew_member *member,
                       struct bytes key)
{
    uint64_t id;
    memcpy(&id, key.data, sizeof id);
    const struct topic *found = catalog_find_readable_id(crews->catalog, id);
    if (!found)
        return;
    struct crew_topic *topic = map_get(&crew->topics, MAP_KEY(found->uuid));
    if (!topic) {
        topic = mem_zalloc(1, sizeof *topic);
        topic->id = id;
        memcpy(topic->uuid, found->uuid, UUID_BYTES);
        map_put(&crew->topics, MAP_KEY(topic->uuid), topic);
    }
    add_seats(crews, topic, found->partition_count);
    topic_release(found);
    if ((topic->reader_count & (topic->reader_count - 1)) == 0)
        topic->readers =
            mem_resize(topic->readers, 2 * topic->reader_count + 1, sizeof(struct crew_member *));
    topic->readers[topic->reader_count++] = member;
}

/* A topic that nobody wants stays until its partitions have been given up. */
static void drop_unwanted(struct crews *crews, struct crew *crew, struct crew_topic *topic)
{
    bool is_owned = false;
    for (struct seat *seat = topic->seats; seat < topic->seats + topic->seat_count; seat++) {
        if (seat->target &&
            (!topic->reader_count || !map_get(&seat->target->topics, MAP_KEY(topic->id))))
            seat->target = NULL;
        is_owned |= seat->owner != NULL;
    }
    if (!topic->reader_count && !is_owned)
        remove_topic(crews, crew, topic);
}

static void follow_catalog(struct crews *crews, struct crew *crew)
{
    uint64_t roster = catalog_roster(crews->catalog) + crews->grants_version;
    if (crew->roster == roster)
        return;
    crew->roster = roster;
    struct matches matches = {0};
    for (size_t i = 0; i < crew->members.count; i++)
        crew->is_stale |= find_topics(crews, crew_member_at(crew, i), &matches);
    topic_list_free(&matches.topics);
    for (size_t i = 0; i < crew->topics.count; i++) {
        const struct topic *found =
            catalog_find_readable_id(crews->catalog, crew_topic_at(crew, i)->id);
        crew->is_stale |= found && add_seats(crews, crew_topic_at(crew, i), found->partition_count);
        topic_release(found);
    }
}

void shares_refresh(struct crews *crews, struct crew *crew)
{
    follow_catalog(crews, crew);
    if (!crew->is_stale)
        return;
    crew->is_stale = false;
    crew->epoch = crew->epoch == INT32_MAX ? 1 : crew->epoch + 1;
    crews->rebalance_count++;
    for (size_t i = 0; i < crew->members.count; i++) {
        struct crew_member *member = crew_member_at(crew, i);
        member->is_settled = false;
        for (size_t j = 0; j < member->topics.count; j++)
            add_reader(crews, crew, member, member->topics.entries[j].key);
    }
    for (size_t i = crew->topics.count; i-- > 0;)
        drop_unwanted(crews, crew, crew_topic_at(crew, i));
    shares_assign(crew);
    for (size_t i = 0; i < crew->topics.count; i++) {
        struct crew_topic *topic = crew_topic_at(crew, i);
        free(topic->readers);
        topic->readers = NULL;
        topic->reader_count = 0;
    }
}
