#include "table/difference.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/checksum.h"
#include "base/wire.h"
#include "table/commit.h"

#define DIFFERENCE_MAGIC "TARNDIF1"

enum {
    MAGIC_BYTES = 8,
    HEADER_BYTES = MAGIC_BYTES + 4,
    OBJECT_BYTES = 2 << 20, /* and one key more */
    OBJECT_BYTES_MAX = OBJECT_BYTES + 3 * CHANGELOG_ROW_BYTES_MAX,
    KEYS_AT_ONCE = 32,
};

/* Above the ordinal of any change that a record makes. */
static const uint64_t FIRST_ORDINAL = UINT64_C(1) << 63;

void difference_read(const struct topic *topic, struct difference *out)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    json_int_t position, ordinal, made_ms, count = 0;
    const char *folder = NULL;
    *out = (struct difference){0};
    if (json_unpack(state, "{s:{s:I, s:I, s:I, s?s, s?I}}", "edit", "position", &position,
                    "ordinal", &ordinal, "ms", &made_ms, "folder", &folder, "count", &count) == 0)
        *out =
            (struct difference){.floor = {{(uint64_t)position}, FIRST_ORDINAL + (uint64_t)ordinal},
                                .made_ms = made_ms,
                                .folder = folder ? mem_strdup(folder) : NULL,
                                .object_count = (size_t)count};
    json_decref(state);
}

void difference_free(struct difference *difference)
{
    free(difference->folder);
    buffer_free(&difference->object);
    *difference = (struct difference){0};
}

char *difference_format_state(const struct topic *topic, const struct difference *difference)
{
    json_t *state = json_loads(topic->writer_state, 0, NULL);
    if (!state)
        state = json_pack("{s:i}", "version", WRITER_STATE_VERSION);
    json_t *edit =
        json_pack("{s:I, s:I, s:I}", "position", (json_int_t)difference->floor.position.opaque,
                  "ordinal", (json_int_t)(difference->floor.ordinal - FIRST_ORDINAL), "ms",
                  (json_int_t)difference->made_ms);
    if (difference->folder) {
        json_object_set_new(edit, "folder", json_string(difference->folder));
        json_object_set_new(edit, "count", json_integer((json_int_t)difference->object_count));
    }
    json_object_set_new(state, "edit", edit);
    char *text = json_dumps(state, JSON_COMPACT);
    json_decref(state);
    return text;
}

/* Holds the folder of each of the topic's edits. */
static char *parent_folder(const struct topic *topic, struct store *store)
{
    char name[UUID_TEXT_BYTES];
    uuid_format(topic->uuid, name);
    return mem_printf("%s/differences/%s",
                      *topic->own_folder ? topic->own_folder : store_root(store), name);
}

void difference_begin(struct difference *difference, const struct topic *topic, struct store *store,
                      struct position position, struct stream_mark mark, int64_t now_ms)
{
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    io_uuid(store_io(store), uuid);
    uuid_format(uuid, name);
    struct stream_mark floor = {position, FIRST_ORDINAL};
    char *parent = parent_folder(topic, store);
    *difference = (struct difference){.floor = stream_mark_before(floor, mark) ? mark : floor,
                                      .made_ms = now_ms,
                                      .folder = mem_printf("%s/%s", parent, name)};
    free(parent);
}

bool difference_delete_all(const struct topic *topic, struct store *store, struct error *err)
{
    char *parent = parent_folder(topic, store);
    bool ok = store_delete_under(store, parent, err);
    free(parent);
    return ok;
}

/* One key of an object. Its bytes are the object's. */
struct noted {
    struct digest digest;
    struct changelog_text text;
};

static uint32_t checksum_of(const struct buffer *object)
{
    return checksum_crc32c(0, bytes_make(object->data + HEADER_BYTES, object->size - HEADER_BYTES));
}

bool difference_finish(struct difference *difference, struct store *store,
                       struct object_list *written, struct error *err)
{
    struct buffer *object = &difference->object;
    if (object->size == 0)
        return true;
    store_le32(object->data + MAGIC_BYTES, checksum_of(object));
    char *uri = mem_printf("%s/%zu", difference->folder, difference->object_count++);
    object_list_add(written, uri, object->size);
    bool ok = store_put(store, uri, buffer_bytes(object), STORE_DURABLE, err);
    free(uri);
    object->size = 0;
    return ok;
}

static void put_noted(const struct noted *noted, struct buffer *out)
{
    if (out->size == 0)
        memcpy(buffer_extend(out, HEADER_BYTES), DIFFERENCE_MAGIC, MAGIC_BYTES);
    store_le64(buffer_extend(out, 8), noted->digest.high);
    store_le64(buffer_extend(out, 8), noted->digest.low);
    buffer_byte(out, noted->text.is_cut);
    buffer_varint(out, noted->text.key.size);
    buffer_append(out, noted->text.key.data, noted->text.key.size);
    buffer_varint(out, noted->text.row.size);
    buffer_append(out, noted->text.row.data, noted->text.row.size);
}

static struct noted take_noted(struct wire *wire)
{
    struct noted noted;
    noted.digest.high = wire_le64(wire);
    noted.digest.low = wire_le64(wire);
    noted.text.is_cut = wire_u8(wire);
    noted.text.key = wire_bytes(wire, wire_varint(wire));
    noted.text.row = wire_bytes(wire, wire_varint(wire));
    return noted;
}

/* The packed rows of a few keys. */
struct found {
    struct buffer rows;
    size_t ends[KEYS_AT_ONCE];
};

static bool find_rows(struct draft *draft, const struct digest *keys, size_t count,
                      struct found *found, struct error *err)
{
    found->rows.size = 0;
    return resolver_look_up(draft->resolver, keys, count, SIZE_MAX, &found->rows, found->ends, err);
}

static struct bytes row_at(const struct found *found, size_t index)
{
    size_t start = index > 0 ? found->ends[index - 1] : 0;
    size_t size = found->ends[index] - start;
    return bytes_make(size > 0 ? found->rows.data + start : NULL, size);
}

bool difference_add(struct difference *difference, struct draft *draft, const struct digest *keys,
                    size_t count, struct store *store, struct object_list *written,
                    struct error *err)
{
    struct found found = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        struct noted noted = {.digest = keys[i]};
        if (draft && i % KEYS_AT_ONCE == 0)
            ok = find_rows(draft, keys + i, MIN(count - i, KEYS_AT_ONCE), &found, err);
        if (draft && ok)
            noted.text = changelog_spell(resolver_changelog(draft->resolver),
                                         row_at(&found, i % KEYS_AT_ONCE));
        put_noted(&noted, &difference->object);
        if (ok && difference->object.size >= OBJECT_BYTES)
            ok = difference_finish(difference, store, written, err);
    }
    buffer_free(&found.rows);
    return ok;
}

static bool load_object(struct difference *difference, struct store *store, struct error *err)
{
    struct buffer *object = &difference->object;
    char *uri = mem_printf("%s/%zu", difference->folder, difference->next_object++);
    object->size = 0;
    difference->offset = HEADER_BYTES;
    bool ok = store_get(store, uri, OBJECT_BYTES_MAX, object, err);
    if (ok &&
        (object->size < HEADER_BYTES || memcmp(object->data, DIFFERENCE_MAGIC, MAGIC_BYTES) != 0 ||
         load_le32(object->data + MAGIC_BYTES) != checksum_of(object)))
        ok = error_set(err, ERROR_CORRUPT, "\"%s\" is damaged, or of another version", uri);
    free(uri);
    return ok || error_wrap(err, "cannot tell the changelog of an outside commit");
}

static void report_key(struct difference *difference, struct changelog *changelog,
                       struct changelog_text before, struct bytes after, struct outbox *outbox)
{
    struct stream_mark mark = difference->floor;
    mark.ordinal += ++difference->key_count;
    struct changelog_text now = changelog_spell(changelog, after);
    if (bytes_equal(before.row, now.row) && !now.is_cut)
        return;
    struct batch_builder *batch = outbox_open(outbox, mark);
    if (batch)
        changelog_add_edit(changelog, batch, before, after, difference->made_ms);
}

static bool report_some(struct difference *difference, struct draft *draft, struct found *found,
                        struct outbox *outbox, struct error *err)
{
    const struct buffer *object = &difference->object;
    struct wire wire =
        wire_make(bytes_make(object->data + difference->offset, object->size - difference->offset));
    struct digest keys[KEYS_AT_ONCE];
    size_t count = 0;
    for (struct wire ahead = wire; count < KEYS_AT_ONCE && ahead.left > 0 && !ahead.failed;)
        keys[count++] = take_noted(&ahead).digest;
    TRY(find_rows(draft, keys, count, found, err));
    for (size_t i = 0; i < count && !outbox_is_full(outbox); i++)
        report_key(difference, resolver_changelog(draft->resolver), take_noted(&wire).text,
                   row_at(found, i), outbox);
    difference->offset = object->size - wire.left;
    return !wire.failed || error_set(err, ERROR_CORRUPT, "\"%s\" is damaged", difference->folder);
}

bool difference_report(struct difference *difference, struct draft *draft, struct store *store,
                       struct outbox *changelog, bool *done, struct error *err)
{
    bool has_object = difference->offset < difference->object.size;
    *done = !has_object && difference->next_object == difference->object_count;
    if (*done)
        return true;
    if (!has_object)
        TRY(load_object(difference, store, err));
    struct found found = {0};
    bool ok = true;
    while (ok && difference->offset < difference->object.size && !outbox_is_full(changelog))
        ok = report_some(difference, draft, &found, changelog, err);
    buffer_free(&found.rows);
    return ok;
}
