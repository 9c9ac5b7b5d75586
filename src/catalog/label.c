#include "catalog/label.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "catalog/internal.h"
#include "iceberg/json.h"
#include "iceberg/metadata.h"

static json_t *make_label(struct catalog *catalog, const struct topic *topic,
                          const struct label_change *change)
{
    const struct topic *now = catalog_find_id(catalog, topic->id);
    const struct topic *named = now ? now : topic;
    char uuid[UUID_TEXT_BYTES];
    uuid_format(topic->uuid, uuid);
    json_t *state =
        json_loads(change->writer_state ? change->writer_state : topic->writer_state, 0, NULL);
    json_object_del(state, "edit"); /* Its files go before the next metadata comes. */
    json_t *label = json_pack(
        "{s:i, s:s, s:I, s:I, s:s, s:s, s:s, s:s, s:i, s:I, s:o, s:I, s:o*}", "version",
        LABEL_VERSION, "cluster-id", catalog->cluster_id, "epoch", (json_int_t)catalog->owner.epoch,
        "id", (json_int_t)topic->id, "uuid", uuid, "name", named->name, "namespace",
        named->namespace_name, "table", named->table_name, "partitions", named->partition_count,
        "source-id", (json_int_t)topic->source_id, "settings",
        json_deep_copy(change->settings ? change->settings : topic->explicit_settings), "position",
        (json_int_t)(change->position ? *change->position : topic->position).opaque, "writer-state",
        state);
    topic_release(now);
    return label;
}

void label_stamp(struct catalog *catalog, const struct topic *topic,
                 const struct label_change *change, struct metadata *metadata)
{
    const json_t *old = json_object_get(metadata_json(metadata), MEMBER_LABEL);
    json_t *label = make_label(catalog, topic, change);
    const json_t *offsets = change->offsets;
    if (!offsets && json_equal(json_object_get(old, "uuid"), json_object_get(label, "uuid")))
        offsets = json_object_get(old, "offsets");
    if (offsets)
        json_object_set_new(label, "offsets", json_deep_copy(offsets));
    metadata_set_extension(metadata, MEMBER_LABEL, label);
    json_decref(label);
}

/* Takes over `label`. */
static void store(struct catalog *catalog, const char *folder, json_t *label, bool is_dropped)
{
    struct io *io = store_io(catalog->store);
    struct buffer text = {0};
    struct error err;
    char *uri = mem_printf("%s/" LABEL_NAME, folder);
    json_set_integer(label, "ms", io->wall_ms(io));
    json_object_set_new(label, "dropped", json_boolean(is_dropped));
    json_format(label, &text);
    if (!store_check_answering(catalog->store, &err) ||
        !store_put(catalog->store, uri, buffer_bytes(&text), STORE_DURABLE, &err))
        log_error(&err, "\"%s\" was not stored, so `tarn rebuild` would not know of this change",
                  uri);
    free(uri);
    buffer_free(&text);
    json_decref(label);
}

void label_store(struct catalog *catalog, const struct topic *topic, bool is_dropped)
{
    const char *slash = strrchr(topic->metadata_location, '/');
    if (!*topic->own_folder || !slash)
        return;
    json_t *label = make_label(catalog, topic, &(struct label_change){0});
    json_object_set_new(label, "metadata-file", json_string(slash + 1));
    store(catalog, topic->own_folder, label, is_dropped);
}

void label_refresh(struct catalog *catalog, uint64_t topic_id)
{
    const struct topic *topic = catalog_find_id(catalog, topic_id);
    if (topic)
        label_store(catalog, topic, false);
    topic_release(topic);
}

void label_store_view(struct catalog *catalog, const char *own_folder, struct identifier view,
                      bool is_dropped)
{
    if (*own_folder)
        store(catalog, own_folder,
              json_pack("{s:i, s:s, s:s}", "version", LABEL_VERSION, "namespace",
                        view.namespace_name, "table", view.name),
              is_dropped);
}
