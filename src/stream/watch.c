/* Long polls. A watch has a node on its topic's list for each partition. */
#include <stdlib.h>

#include "base/memory.h"
#include "stream/internal.h"

struct watch_node {
    struct watch_state *state;
    int32_t partition;
    int64_t end;              /* the offset up to which the watcher has seen */
    uint64_t history_version; /* that it has seen, if it waits for rebuilt batches; or 0 */
    struct watch_node *next, **link;
};

struct watch_state {
    struct task task;
    struct executor *loop;
    struct stream_watch *watch; /* NULL once cancelled */
    bool read_committed;
    bool fired;
    size_t node_count;
    struct watch_node nodes[];
};

static void unlink_node(struct watch_node *node)
{
    if (!node->link)
        return;
    *node->link = node->next;
    if (node->next)
        node->next->link = node->link;
    node->link = NULL;
}

static void unlink_nodes(struct watch_state *state)
{
    for (size_t i = 0; i < state->node_count; i++)
        unlink_node(&state->nodes[i]);
}

static void wake(struct task *task)
{
    struct watch_state *state = CONTAINER_OF(task, struct watch_state, task);
    struct stream_watch *watch = state->watch;
    unlink_nodes(state);
    free(state);
    if (watch) {
        watch->state = NULL;
        watch->wake(watch);
    }
}

static void fire(struct watch_state *state)
{
    if (!state->fired)
        executor_post(state->loop, &state->task, wake);
    state->fired = true;
}

static bool has_news(const struct stream_topic *topic, const struct watch_node *node)
{
    const struct partition *partition = topic_partition(topic, node->partition);
    if (!partition)
        return true;
    if (node->history_version)
        return node->history_version != topic->history_version;
    bool is_stable = node->state->read_committed;
    return (is_stable ? partition_last_stable(partition) : partition->durable.offset) > node->end;
}

void watch_notify(struct stream_topic *topic, bool all)
{
    for (struct watch_node *node = topic->watchers; node; node = node->next) {
        if (all || has_news(topic, node)) {
            fire(node->state);
            unlink_node(node);
        }
    }
}

void stream_watch(struct stream *stream, struct stream_watch *watch,
                  const struct stream_fetch_part *parts, size_t part_count)
{
    stream_cancel_watch(stream, watch);
    struct watch_state *state = mem_zalloc(1, sizeof *state + part_count * sizeof *state->nodes);
    state->loop = stream->runtime->loop;
    state->watch = watch;
    state->read_committed = watch->read_committed;
    watch->state = state;
    for (size_t i = 0; i < part_count && !state->fired; i++) {
        struct stream_topic *topic = stream_topic(stream, parts[i].topic_id);
        struct watch_node *node = &state->nodes[state->node_count++];
        const struct stream_bounds *seen = &parts[i].bounds;
        *node = (struct watch_node){
            state, parts[i].partition,
            watch->read_committed ? seen->last_stable : seen->high_watermark,
            .history_version = parts[i].is_pending ? parts[i].history_version : 0};
        if (!topic || topic->is_parked || has_news(topic, node)) {
            fire(state);
            break;
        }
        node->next = topic->watchers;
        node->link = &topic->watchers;
        if (node->next)
            node->next->link = &node->next;
        topic->watchers = node;
    }
}

void stream_cancel_watch(struct stream *stream, struct stream_watch *watch)
{
    (void)stream;
    struct watch_state *state = watch->state;
    if (!state)
        return;
    watch->state = NULL;
    state->watch = NULL;
    unlink_nodes(state);
    if (!state->fired)
        free(state);
}
