/* The two assignors. */
#include <assert.h>
#include <stdlib.h>

#include "stream/crew_shares.h"

const char *const assignor_names[] = {"uniform", "range"};

/* ---- Range: the same readers get the same partitions of each topic ---- */

static int compare_readers(const void *left, const void *right)
{
    const struct crew_member *a = *(struct crew_member *const *)left;
    const struct crew_member *b = *(struct crew_member *const *)right;
    int order = bytes_compare(a->instance_id, b->instance_id);
    return order ? order : bytes_compare(a->id, b->id);
}

static void assign_ranges(struct crew_topic *topic)
{
    size_t seats = (size_t)topic->seat_count;
    struct seat *next = topic->seats;
    qsort(topic->readers, topic->reader_count, sizeof(struct crew_member *), compare_readers);
    for (size_t i = 0; i < topic->reader_count; i++) {
        size_t count = seats / topic->reader_count + (i < seats % topic->reader_count);
        topic->readers[i]->load += count;
        while (count-- > 0)
            (next++)->target = topic->readers[i];
    }
}

/* ---- Uniform: even loads, with few moves ---- */

/* Finds a topic's least loaded reader, again and again, while no load falls below `level`. */
struct search {
    const struct crew_topic *topic;
    size_t next;
    size_t level;
};

static struct crew_member *least_loaded(struct search *search)
{
    const struct crew_topic *topic = search->topic;
    for (;;) {
        for (; search->next < topic->reader_count; search->next++)
            if (topic->readers[search->next]->load <= search->level)
                return topic->readers[search->next];
        search->next = 0;
        search->level = SIZE_MAX;
        for (size_t i = 0; i < topic->reader_count; i++)
            if (topic->readers[i]->load < search->level)
                search->level = topic->readers[i]->load;
    }
}

/* Gives out the free seats, and takes from members that have more than `spared` where that makes
 * loads more even. Returns whether it changed anything. */
static bool even_out(struct crew *crew, size_t spared)
{
    bool has_changed = false;
    for (size_t i = 0; i < crew->topics.count; i++) {
        struct crew_topic *topic = crew_topic_at(crew, i);
        struct search search = {.topic = topic};
        for (int32_t j = 0; topic->reader_count && j < topic->seat_count; j++) {
            struct crew_member *from = topic->seats[j].target;
            struct crew_member *to = least_loaded(&search);
            if (from && (from->load <= spared || from->load <= to->load + 1))
                continue;
            if (from)
                from->load--;
            to->load++;
            topic->seats[j].target = to;
            has_changed = true;
        }
    }
    return has_changed;
}

static void assign_evenly(struct crew *crew)
{
    enum { PASSES_MAX = 16 };
    assert(crew->members.count > 0);
    size_t total = 0;
    for (size_t i = 0; i < crew->topics.count; i++) {
        const struct crew_topic *topic = crew_topic_at(crew, i);
        total += topic->reader_count ? (size_t)topic->seat_count : 0;
        for (int32_t j = 0; j < topic->seat_count; j++)
            if (topic->seats[j].target)
                topic->seats[j].target->load++;
    }
    /* Taking first from those with most saves moving a partition twice. */
    even_out(crew, SIZE_MAX);
    even_out(crew, total / crew->members.count + 1);
    even_out(crew, total / crew->members.count);
    for (int pass = 0; pass < PASSES_MAX && even_out(crew, 0);)
        pass++;
}

void shares_assign(struct crew *crew)
{
    size_t votes[ASSIGNOR_ANY + 1] = {0};
    for (size_t i = 0; i < crew->members.count; i++) {
        votes[crew_member_at(crew, i)->assignor]++;
        crew_member_at(crew, i)->load = 0;
    }
    crew->assignor =
        votes[ASSIGNOR_RANGE] > votes[ASSIGNOR_UNIFORM] ? ASSIGNOR_RANGE : ASSIGNOR_UNIFORM;
    if (crew->assignor == ASSIGNOR_UNIFORM)
        assign_evenly(crew);
    for (size_t i = 0; crew->assignor == ASSIGNOR_RANGE && i < crew->topics.count; i++)
        if (crew_topic_at(crew, i)->reader_count)
            assign_ranges(crew_topic_at(crew, i));
}
