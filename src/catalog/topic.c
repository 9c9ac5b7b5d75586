#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "catalog/internal.h"
#include "catalog/kept.h"
#include "catalog/names.h"
#include "catalog/view_topics.h"

struct counted_topic {
    struct topic topic;
    atomic_size_t references;
    json_t *explicit; /* `topic.settings` points into these two */
    json_t *node_defaults;
};

static struct counted_topic *counted_of(const struct topic *topic)
{
    return CONTAINER_OF(topic, struct counted_topic, topic);
}

/* Allocates the topic and copies of its strings as one block. */
static struct counted_topic *copy_topic(struct topic *topic)
{
    const char **strings[] = {
        &topic->name,       &topic->namespace_name,    &topic->table_name,  &topic->location,
        &topic->own_folder, &topic->metadata_location, &topic->writer_state};
    struct counted_topic *counted = names_pack(sizeof *counted, strings, ARRAY_COUNT(strings));
    counted->topic = *topic;
    return counted;
}

bool topic_make(const struct topic_row *row, const json_t *explicit, const json_t *node_defaults,
                const struct topic **out, struct error *err)
{
    struct topic topic = {
        .id = row->id,
        .name = row->name,
        .namespace_name = row->namespace_name,
        .table_name = row->table_name,
        .partition_count = row->partition_count,
        .source_id = row->source_id,
        .explicit_settings = explicit,
        .location = row->state.location,
        .own_folder = row->own_folder,
        .metadata_location = row->state.metadata_location,
        .position = row->state.position,
        .writer_state = row->state.writer_state,
    };
    memcpy(topic.uuid, row->uuid, UUID_BYTES);
    TRY(settings_read(explicit, node_defaults, &topic.settings, err));
    struct counted_topic *counted = copy_topic(&topic);
    atomic_init(&counted->references, 1);
    counted->explicit = json_incref((json_t *)explicit);
    counted->node_defaults = json_incref((json_t *)node_defaults);
    *out = &counted->topic;
    return true;
}

struct topic_row topic_to_row(const struct topic *topic)
{
    struct topic_row row = {
        .id = topic->id,
        .name = topic->name,
        .namespace_name = topic->namespace_name,
        .table_name = topic->table_name,
        .partition_count = topic->partition_count,
        .source_id = topic->source_id,
        .own_folder = topic->own_folder,
        .state = {.location = topic->location,
                  .metadata_location = topic->metadata_location,
                  .position = topic->position,
                  .writer_state = topic->writer_state},
    };
    memcpy(row.uuid, topic->uuid, UUID_BYTES);
    return row;
}

const struct topic *topic_retain(const struct topic *topic)
{
    atomic_fetch_add_explicit(&counted_of(topic)->references, 1, memory_order_relaxed);
    return topic;
}

void topic_release(const struct topic *topic)
{
    if (!topic)
        return;
    struct counted_topic *counted = counted_of(topic);
    if (atomic_fetch_sub_explicit(&counted->references, 1, memory_order_acq_rel) > 1)
        return;
    json_decref(counted->explicit);
    json_decref(counted->node_defaults);
    free(counted);
}

void topic_list_free(struct topic_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        topic_release(list->topics[i]);
    free(list->topics);
    *list = (struct topic_list){0};
}

const char *companion_suffix(enum companion companion)
{
    return companion == COMPANION_CHANGELOG ? CHANGELOG_SUFFIX : DEAD_LETTERS_SUFFIX;
}

bool topic_is_companion(const struct topic *topic, enum companion companion)
{
    const char *suffix = companion_suffix(companion);
    size_t size = strlen(topic->name);
    return topic->source_id && size > strlen(suffix) &&
           strcmp(topic->name + size - strlen(suffix), suffix) == 0;
}

bool topic_check_writable(const struct topic *topic, struct error *err)
{
    const char *mirror = topic->settings.mirror;
    if (*mirror) {
        error_set(err, ERROR_FORBIDDEN, "\"%s\" is a copy that only the mirror \"%s\" writes to",
                  topic->name, mirror);
        return error_hint(
            err, "Produce to its source, or take over with `tarn mirror %s --promote`.", mirror);
    }
    if (*topic->settings.cdc) {
        error_set(err, ERROR_FORBIDDEN, "\"%s\" is a copy that only the job \"%s\" writes to",
                  topic->name, topic->settings.cdc);
        return error_hint(err,
                          "Write to its database; or drop the job, and unset " SETTING_CDC ".");
    }
    const char *flow = json_string_value(json_object_get(topic->explicit_settings, SETTING_FLOW));
    if (flow && *flow) {
        error_set(err, ERROR_FORBIDDEN, "only the job \"%s\" writes to \"%s\"", flow, topic->name);
        return error_hint(err, "Write to its source; or drop the job, and unset " SETTING_FLOW ".");
    }
    if (!topic->source_id)
        return true;
    if (topic_is_view(topic)) {
        error_set(err, ERROR_FORBIDDEN, "\"%s\" is a view, whose topic is read-only", topic->name);
        return error_hint(err, "Write to the topic that it filters, or use `tarn view` and "
                               "`tarn drop` for the view itself.");
    }
    error_set(err, ERROR_FORBIDDEN, "only tarn writes to \"%s\"", topic->name);
    return error_hint(err, "Send the records to the topic that it belongs to.");
}

bool topic_check_whole(const struct topic *topic, struct error *err)
{
    if (topic->settings.loading == LOADING_NO || !*topic->settings.cdc)
        return true;
    error_set(err, ERROR_UNAVAILABLE, "\"%s\" is still being loaded from its database",
              topic->name);
    return error_hint(err,
                      "`tarn jobs show %s` tells how far that is. The lake warehouse has the rows "
                      "so far.",
                      topic->settings.cdc);
}

bool topic_check_table(const struct topic *topic, struct error *err)
{
    if (topic->settings.has_table)
        return true;
    error_set(err, ERROR_INVALID, "\"%s\" is a plain stream, and has no table", topic->name);
    return error_hint(err, "Read it with `tarn tail` or a Kafka consumer. For a table, make a "
                           "topic with " SETTING_TABLE "=true.");
}
