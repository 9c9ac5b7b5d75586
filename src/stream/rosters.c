/* In entries and checkpoints a group is its name and its roster, both as text. An empty roster
 * removes the group's. */
#include "stream/rosters.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "stream/internal.h"

/* ---- What is durable ---- */

static void free_roster(void *roster)
{
    if (roster)
        buffer_free(roster);
    free(roster);
}

void rosters_apply(struct stream *stream, const struct journal_entry *entry, struct wire *payload)
{
    (void)entry;
    struct bytes name = text_decode(payload);
    struct bytes roster = text_decode(payload);
    if (payload->failed)
        return;
    free_roster(map_remove(&stream->rosters, name));
    if (roster.size == 0)
        return;
    struct buffer *copy = mem_zalloc(1, sizeof *copy);
    buffer_append(copy, roster.data, roster.size);
    map_put(&stream->rosters, name, copy);
}

/* A count (4), then the groups. */
void rosters_encode(const struct stream *stream, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)stream->rosters.count);
    for (size_t i = 0; i < stream->rosters.count; i++) {
        text_encode(stream->rosters.entries[i].key, out);
        text_encode(buffer_bytes(stream->rosters.entries[i].value), out);
    }
}

void rosters_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--)
        rosters_apply(stream, NULL, wire);
}

void rosters_free(struct stream *stream)
{
    map_free(&stream->rosters, free_roster);
}

/* ---- Saving ---- */

/* A group has one at a time, so that many changes share a write. */
struct save {
    struct stream_request write;
    struct rosters *rosters;
    struct buffer name;
    struct task_queue covered; /* waiters for this write */
    struct task_queue later;   /* and for changes made since it began */
};

/* The group, if it has anything to store. */
static struct group *find_group(const struct rosters *rosters, struct bytes name)
{
    struct group *group = map_get(&rosters->coordinator->groups, name);
    return group && group->members.count > 0 && group->generation > 0 ? group : NULL;
}

static bool needs_write(const struct rosters *rosters, struct bytes name)
{
    const struct group *group = find_group(rosters, name);
    if (group)
        return group->is_unsaved;
    return map_get(&rosters->stream->rosters, name) || map_get(&rosters->saves, name);
}

static void write_roster(struct rosters *rosters, struct bytes name, struct stream_request *write)
{
    struct group *group = find_group(rosters, name);
    struct buffer roster = {0};
    struct buffer payload = {0};
    if (group) {
        group_encode(group, &roster);
        group->is_unsaved = false;
    }
    text_encode(name, &payload);
    text_encode(buffer_bytes(&roster), &payload);
    write_entry(rosters->stream,
                (struct journal_entry){.type = ENTRY_ROSTER, .payload = buffer_bytes(&payload)},
                write);
    buffer_free(&roster);
    buffer_free(&payload);
}

static void on_saved(struct stream_request *write)
{
    struct save *save = CONTAINER_OF(write, struct save, write);
    struct rosters *rosters = save->rosters;
    struct bytes name = buffer_bytes(&save->name);
    struct error err = write->error;
    struct group *group = find_group(rosters, name);
    if (err.code && group)
        group->is_unsaved = true;
    /* With no roster stored none can be stale, so new groups can read from a full disk. */
    bool is_safe =
        !err.code || (err.code != ERROR_UNAVAILABLE && !map_get(&rosters->stream->rosters, name));
    struct task_queue covered = save->covered;
    if (save->later.first) {
        save->covered = save->later;
        save->later = (struct task_queue){0};
        write_roster(rosters, name, write);
    } else {
        map_remove(&rosters->saves, name);
        buffer_free(&save->name);
        free(save);
    }
    for (struct task *link; (link = task_queue_pop(&covered));) {
        struct roster_waiter *waiter = CONTAINER_OF(link, struct roster_waiter, link);
        waiter->done(waiter, is_safe ? NULL : &err);
    }
}

/* The group's write that is under way, or a new one if it needs that, or NULL. */
static struct save *ensure_save(struct rosters *rosters, struct bytes name)
{
    struct save *save = map_get(&rosters->saves, name);
    if (save || !needs_write(rosters, name))
        return save;
    save = mem_alloc(sizeof *save);
    *save = (struct save){.write.done = on_saved, .rosters = rosters};
    buffer_append(&save->name, name.data, name.size);
    map_put(&rosters->saves, name, save);
    write_roster(rosters, name, &save->write);
    return save;
}

void rosters_await(struct rosters *rosters, struct bytes group, struct roster_waiter *waiter)
{
    bool is_later = map_get(&rosters->saves, group) && needs_write(rosters, group);
    struct save *save = ensure_save(rosters, group);
    if (save)
        task_queue_push(is_later ? &save->later : &save->covered, &waiter->link);
    else
        waiter->done(waiter, NULL);
}

static void free_write(struct stream_request *write)
{
    free(write);
}

void rosters_precede_commit(struct rosters *rosters, struct bytes group)
{
    if (find_group(rosters, group) || !needs_write(rosters, group))
        return;
    struct stream_request *write = mem_zalloc(1, sizeof *write);
    write->done = free_write;
    write_roster(rosters, group, write);
}

void rosters_tick(struct rosters *rosters)
{
    const struct map *groups = &rosters->coordinator->groups;
    for (size_t i = 0; i < groups->count; i++)
        if (((const struct group *)groups->entries[i].value)->is_unsaved)
            ensure_save(rosters, groups->entries[i].key);
    const struct map *stored = &rosters->stream->rosters;
    for (size_t i = 0; i < stored->count; i++)
        ensure_save(rosters, stored->entries[i].key);
}

void rosters_open(struct rosters *rosters)
{
    const struct map *stored = &rosters->stream->rosters;
    for (size_t i = 0; i < stored->count; i++) {
        const struct map_entry *at = &stored->entries[i];
        if (!group_restore(rosters->coordinator, at->key, buffer_bytes(at->value)))
            log_warn("the stored members of group \"%s\" are malformed; they must join again",
                     (const char *)at->key.data);
    }
}

void rosters_close(struct rosters *rosters)
{
    map_free(&rosters->saves, NULL);
}
