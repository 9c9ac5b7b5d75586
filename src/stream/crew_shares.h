/* crew_shares.h: which topics a crew reads, and whose share each partition is. */
#pragma once

#include "stream/crew.h"

/* Looks up the topics that the member names or matches. */
void shares_find_topics(struct crews *crews, struct crew_member *member);
/* Begins a new epoch if members, subscriptions or topics have changed. */
void shares_refresh(struct crews *crews, struct crew *crew);
void shares_forget_topics(struct crews *crews, struct crew *crew);

/* In crew_assign.c. Sets the target of every seat and the load of every member. */
void shares_assign(struct crew *crew);

static inline struct crew_member *crew_member_at(const struct crew *crew, size_t index)
{
    return crew->members.entries[index].value;
}

static inline struct crew_topic *crew_topic_at(const struct crew *crew, size_t index)
{
    return crew->topics.entries[index].value;
}

enum { CREW_ENTRY_BYTES = 64 }; /* counted for each entry of a map, beside its key */
