/* Consumer groups' stored offsets.
 *
 * In entries and checkpoints a group is its name as text, a count (4), and for each offset: topic
 * id (8), partition (4), leader epoch (4), offset (8), commit time (8), and the metadata's size
 * (4; -1 for null) and bytes. */
#include <stdlib.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "stream/internal.h"

enum { GROUP_OVERHEAD_BYTES = 160, OFFSET_OVERHEAD_BYTES = 96 };

struct stored_group {
    struct stream_offset *offsets; /* sorted; each owns its metadata */
    size_t count;
};

static size_t group_cost(struct bytes name)
{
    return GROUP_OVERHEAD_BYTES + name.size;
}

static size_t offset_cost(const struct stream_offset *offset)
{
    return OFFSET_OVERHEAD_BYTES + offset->metadata.size;
}

/* The index of the first offset that is not before the partition's. */
static size_t lower_bound(const struct stored_group *group, uint64_t topic_id, int32_t partition)
{
    size_t low = 0;
    for (size_t high = group->count; low < high;) {
        size_t middle = (low + high) / 2;
        const struct stream_offset *at = &group->offsets[middle];
        if (at->topic_id < topic_id || (at->topic_id == topic_id && at->partition < partition))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct stream_offset *find(const struct stored_group *group, uint64_t topic_id,
                                  int32_t partition)
{
    size_t at = group ? lower_bound(group, topic_id, partition) : 0;
    if (!group || at == group->count)
        return NULL;
    struct stream_offset *offset = &group->offsets[at];
    return offset->topic_id == topic_id && offset->partition == partition ? offset : NULL;
}

static void release_offset(struct stream *stream, const struct stream_offset *offset)
{
    stream->group_bytes -= offset_cost(offset);
    free((void *)offset->metadata.data);
}

/* Removes the offsets in [from, to), and the group with the last of them. */
static void erase(struct stream *stream, struct bytes name, size_t from, size_t to)
{
    struct stored_group *group = map_get(&stream->groups, name);
    for (size_t i = from; i < to; i++)
        release_offset(stream, &group->offsets[i]);
    memmove(group->offsets + from, group->offsets + to,
            (group->count - to) * sizeof *group->offsets);
    group->count -= to - from;
    if (group->count > 0)
        return;
    stream->group_bytes -= group_cost(name);
    map_remove(&stream->groups, name);
    free(group->offsets);
    free(group);
}

static void put(struct stream *stream, struct bytes name, struct stream_offset offset)
{
    if (!stream_partition(stream, offset.topic_id, offset.partition))
        return;
    struct stored_group *group = map_get(&stream->groups, name);
    if (!group) {
        group = mem_zalloc(1, sizeof *group);
        map_put(&stream->groups, name, group);
        stream->group_bytes += group_cost(name);
    }
    struct stream_offset *slot = find(group, offset.topic_id, offset.partition);
    if (slot) {
        release_offset(stream, slot);
    } else {
        size_t at = lower_bound(group, offset.topic_id, offset.partition);
        group->offsets = mem_grow(group->offsets, group->count, sizeof *slot);
        slot = &group->offsets[at];
        memmove(slot + 1, slot, (group->count++ - at) * sizeof *slot);
    }
    if (offset.metadata.data)
        offset.metadata.data = (uint8_t *)mem_copy(offset.metadata.data, offset.metadata.size);
    *slot = offset;
    stream->group_bytes += offset_cost(slot);
}

static void take_out(struct stream *stream, struct bytes name, struct stream_offset offset)
{
    const struct stored_group *group = map_get(&stream->groups, name);
    const struct stream_offset *slot = find(group, offset.topic_id, offset.partition);
    if (slot)
        erase(stream, name, (size_t)(slot - group->offsets), (size_t)(slot - group->offsets) + 1);
}

static void encode_offset(const struct stream_offset *offset, struct buffer *out)
{
    store_le64(buffer_extend(out, 8), offset->topic_id);
    store_le32(buffer_extend(out, 4), (uint32_t)offset->partition);
    store_le32(buffer_extend(out, 4), (uint32_t)offset->leader_epoch);
    store_le64(buffer_extend(out, 8), (uint64_t)offset->offset);
    store_le64(buffer_extend(out, 8), (uint64_t)offset->commit_ms);
    if (offset->metadata.data)
        text_encode(offset->metadata, out);
    else
        store_le32(buffer_extend(out, 4), UINT32_MAX);
}

static void decode_group(struct stream *stream, struct wire *wire,
                         void (*use)(struct stream *stream, struct bytes name,
                                     struct stream_offset offset))
{
    struct bytes name = text_decode(wire);
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--) {
        struct stream_offset offset = {.topic_id = wire_le64(wire)};
        offset.partition = (int32_t)wire_le32(wire);
        offset.leader_epoch = (int32_t)wire_le32(wire);
        offset.offset = (int64_t)wire_le64(wire);
        offset.commit_ms = (int64_t)wire_le64(wire);
        uint32_t metadata_size = wire_le32(wire);
        if (metadata_size != UINT32_MAX)
            offset.metadata = wire_bytes(wire, metadata_size);
        if (!wire->failed)
            use(stream, name, offset);
    }
}

void offsets_apply_commit(struct stream *stream, const struct journal_entry *entry,
                          struct wire *payload)
{
    (void)entry;
    decode_group(stream, payload, put);
}

void offsets_apply_delete(struct stream *stream, const struct journal_entry *entry,
                          struct wire *payload)
{
    (void)entry;
    decode_group(stream, payload, take_out);
}

static void erase_group(struct stream *stream, struct bytes name)
{
    const struct stored_group *group = map_get(&stream->groups, name);
    if (group)
        erase(stream, name, 0, group->count);
}

void offsets_apply_group_gone(struct stream *stream, const struct journal_entry *entry,
                              struct wire *payload)
{
    (void)entry;
    erase_group(stream, text_decode(payload));
}

void offsets_drop_topic(struct stream *stream, uint64_t topic_id)
{
    for (size_t i = stream->groups.count; i-- > 0;) {
        const struct map_entry *entry = &stream->groups.entries[i];
        erase(stream, entry->key, lower_bound(entry->value, topic_id, 0),
              lower_bound(entry->value, topic_id + 1, 0));
    }
}

/* A count (4), then the groups. */
void offsets_encode(const struct stream *stream, struct buffer *out)
{
    store_le32(buffer_extend(out, 4), (uint32_t)stream->groups.count);
    for (size_t i = 0; i < stream->groups.count; i++) {
        const struct stored_group *group = stream->groups.entries[i].value;
        text_encode(stream->groups.entries[i].key, out);
        store_le32(buffer_extend(out, 4), (uint32_t)group->count);
        for (size_t j = 0; j < group->count; j++)
            encode_offset(&group->offsets[j], out);
    }
}

void offsets_decode(struct stream *stream, struct wire *wire)
{
    for (uint32_t left = wire_le32(wire); left > 0 && !wire->failed; left--)
        decode_group(stream, wire, put);
}

void offsets_free(struct stream *stream)
{
    while (stream->groups.count > 0)
        erase_group(stream, stream->groups.entries[stream->groups.count - 1].key);
    map_free(&stream->groups, NULL);
    map_free(&stream->staged_offsets, free);
}

static bool check_name(struct bytes name, struct error *err)
{
    if (name.size > STREAM_GROUP_NAME_BYTES_MAX)
        return error_set(err, ERROR_LIMIT, "the group's name has %zu bytes, and the limit is %d",
                         name.size, STREAM_GROUP_NAME_BYTES_MAX);
    return true;
}

/* At the limit, groups can still move the offsets that they have. */
static bool check_growth(struct stream *stream, struct bytes name,
                         const struct stream_offset *offsets, size_t count, struct error *err)
{
    const struct stored_group *group = map_get(&stream->groups, name);
    size_t growth = group ? 0 : group_cost(name);
    for (size_t i = 0; i < count; i++) {
        if (offsets[i].metadata.size > STREAM_OFFSET_METADATA_BYTES_MAX)
            return error_set(err, ERROR_LIMIT,
                             "an offset's metadata has %zu bytes, and the limit is %d",
                             offsets[i].metadata.size, STREAM_OFFSET_METADATA_BYTES_MAX);
        const struct stream_offset *old = find(group, offsets[i].topic_id, offsets[i].partition);
        size_t old_cost = old ? offset_cost(old) : 0;
        if (offset_cost(&offsets[i]) > old_cost)
            growth += offset_cost(&offsets[i]) - old_cost;
    }
    if (growth > 0 && stream->group_bytes + growth > STREAM_GROUP_OFFSETS_BYTES_MAX) {
        error_format(err, ERROR_LIMIT, "the offsets of all groups would take more than %d MiB",
                     STREAM_GROUP_OFFSETS_BYTES_MAX >> 20);
        return error_hint(err, "Delete the groups that are no longer used.");
    }
    return true;
}

static bool encode_group(struct stream *stream, enum entry_type type, struct bytes name,
                         const struct stream_offset *offsets, size_t count, struct buffer *out,
                         struct error *err)
{
    TRY(check_name(name, err));
    TRY(type != ENTRY_OFFSETS || check_growth(stream, name, offsets, count, err));
    text_encode(name, out);
    if (type != ENTRY_GROUP_GONE)
        store_le32(buffer_extend(out, 4), (uint32_t)count);
    int64_t now_ms = stream->io->wall_ms(stream->io);
    for (size_t i = 0; i < count && out->size <= STREAM_GROUP_OFFSETS_BYTES_MAX; i++) {
        struct stream_offset offset = {offsets[i].topic_id, offsets[i].partition, .offset = -1};
        if (type == ENTRY_OFFSETS)
            offset = offsets[i];
        offset.commit_ms = now_ms;
        encode_offset(&offset, out);
    }
    if (out->size <= STREAM_GROUP_OFFSETS_BYTES_MAX)
        return true;
    buffer_free(out);
    return error_set(err, ERROR_LIMIT, "one request may hold %d MiB of offsets",
                     STREAM_GROUP_OFFSETS_BYTES_MAX >> 20);
}

static void write_group(struct stream *stream, enum entry_type type, struct bytes name,
                        const struct stream_offset *offsets, size_t count,
                        struct stream_request *request)
{
    struct buffer payload = {0};
    if (encode_group(stream, type, name, offsets, count, &payload, &request->error))
        write_entry(stream, (struct journal_entry){.type = type, .payload = buffer_bytes(&payload)},
                    request);
    else
        write_commit(stream, request, NULL);
    buffer_free(&payload);
}

void stream_commit_offsets(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count,
                           struct stream_request *request)
{
    write_group(stream, ENTRY_OFFSETS, group, offsets, count, request);
}

void stream_delete_offsets(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count,
                           struct stream_request *request)
{
    write_group(stream, ENTRY_OFFSETS_GONE, group, offsets, count, request);
}

void stream_delete_group(struct stream *stream, struct bytes group, struct stream_request *request)
{
    write_group(stream, ENTRY_GROUP_GONE, group, NULL, 0, request);
}

const struct stream_offset *stream_group_offset(struct stream *stream, struct bytes group,
                                                uint64_t topic_id, int32_t partition)
{
    return find(map_get(&stream->groups, group), topic_id, partition);
}

const struct stream_offset *stream_group_offsets(struct stream *stream, struct bytes group,
                                                 size_t *count)
{
    const struct stored_group *found = map_get(&stream->groups, group);
    *count = found ? found->count : 0;
    return found ? found->offsets : NULL;
}

size_t stream_group_count(struct stream *stream)
{
    return stream->groups.count;
}

struct bytes stream_group_name(struct stream *stream, size_t index)
{
    return stream->groups.entries[index].key;
}

/* ---- In transactions ---- */

bool offsets_encode_commit(struct stream *stream, struct bytes group,
                           const struct stream_offset *offsets, size_t count, struct buffer *out,
                           struct error *err)
{
    return encode_group(stream, ENTRY_OFFSETS, group, offsets, count, out, err);
}

/* The group is a digest, so that a key's size does not depend on its name. */
struct staged_key {
    uint64_t topic_id;
    int32_t partition;
    uint32_t group;
};

/* Two groups whose digests clash only make each other's members ask again. */
static struct staged_key staged_key_of(struct bytes group, uint64_t topic_id, int32_t partition)
{
    return (struct staged_key){topic_id, partition, checksum_crc32c(0, group)};
}

static void stage(struct stream *stream, struct bytes name, struct stream_offset offset)
{
    struct staged_key key = staged_key_of(name, offset.topic_id, offset.partition);
    size_t *count = map_get(&stream->staged_offsets, MAP_KEY(key));
    if (!count) {
        count = mem_zalloc(1, sizeof *count);
        map_put(&stream->staged_offsets, MAP_KEY(key), count);
    }
    (*count)++;
}

static void unstage(struct stream *stream, struct bytes name, struct stream_offset offset)
{
    struct staged_key key = staged_key_of(name, offset.topic_id, offset.partition);
    size_t *count = map_get(&stream->staged_offsets, MAP_KEY(key));
    if (--*count == 0)
        free(map_remove(&stream->staged_offsets, MAP_KEY(key)));
}

void offsets_stage(struct stream *stream, struct bytes groups)
{
    for (struct wire wire = wire_make(groups); wire.left > 0;)
        decode_group(stream, &wire, stage);
}

void offsets_unstage(struct stream *stream, struct bytes groups, bool is_commit)
{
    for (struct wire wire = wire_make(groups); wire.left > 0;)
        decode_group(stream, &wire, unstage);
    for (struct wire wire = wire_make(groups); is_commit && wire.left > 0;)
        decode_group(stream, &wire, put);
}

bool stream_offset_is_staged(struct stream *stream, struct bytes group, uint64_t topic_id,
                             int32_t partition)
{
    struct staged_key key = staged_key_of(group, topic_id, partition);
    return map_get(&stream->staged_offsets, MAP_KEY(key)) != NULL;
}
