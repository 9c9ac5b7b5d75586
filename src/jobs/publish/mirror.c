#include "jobs/publish/mirror.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "iceberg/json.h"
#include "jobs/publish/digest.h"

static void remove_members(json_t *object, const char *prefix)
{
    const char *name = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(object, next, name, value) {
        if (strncmp(name, prefix, strlen(prefix)) == 0)
            json_object_del(object, name);
    }
}

static json_t *make_digest(const json_t *metadata)
{
    return json_sprintf("1:%016" PRIx64, digest_table(metadata, MARK_DIGEST));
}

json_t *mirror_make(const struct metadata *source, const char *owner, const char *place,
                    bool is_adopted)
{
    json_t *mirror = json_copy((json_t *)metadata_json(source));
    json_t *properties = json_unshare(mirror, "properties");
    remove_members(mirror, "tarn-");
    remove_members(properties, "tarn.publish");
    remove_members(properties, MARK_PREFIX);
    json_object_del(properties, "write.metadata.compression-codec");
    json_object_update_new(properties,
                           json_pack("{s:s, s:s, s:s+, s:s, s:s, s:s*}", "gc.enabled", "false",
                                     "write.metadata.delete-after-commit.enabled", "false",
                                     "write.metadata.path", metadata_location(source),
                                     MIRROR_FOLDER, MARK_OWNER, owner, MARK_PLACE, place,
                                     MARK_ADOPTED, is_adopted ? "true" : NULL));
    json_object_set_new(mirror, "metadata-log", json_array());
    json_object_set_new(properties, MARK_DIGEST, make_digest(mirror));
    return mirror;
}

bool mirror_is_intact(const struct outside_table *table)
{
    json_t *mark = table->metadata ? make_digest(table->metadata) : json_string(table->location);
    bool is_intact = json_equal(
        mark, json_object_get(table->properties, table->metadata ? MARK_DIGEST : MARK_FILE));
    json_decref(mark);
    return is_intact;
}

static void continue_log(json_t *mirror, const struct outside_table *previous)
{
    json_t *log = json_object_get(mirror, "metadata-log");
    int64_t updated_ms = json_integer_at(previous->metadata, "last-updated-ms", 0);
    int64_t kept = count_parse(
        json_text_at(json_object_get(mirror, "properties"), "write.metadata.previous-versions-max"),
        METADATA_LOG_DEFAULT);
    json_array_extend(log, json_object_get(previous->metadata, "metadata-log"));
    json_array_append_new(log, json_pack("{s:I, s:s}", "timestamp-ms", (json_int_t)updated_ms,
                                         "metadata-file", previous->location));
    while (json_array_size(log) > (size_t)MAX(kept, 1))
        json_array_remove(log, 0);
}

bool mirror_write(json_t *mirror, const struct outside_table *previous, struct store *store,
                  char **file, struct error *err)
{
    struct io *io = store_io(store);
    const char *slash = previous->location ? strrchr(previous->location, '/') : NULL;
    uint8_t uuid[UUID_BYTES];
    char name[UUID_TEXT_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, name);
    *file =
        mem_printf("%s" MIRROR_FOLDER "/%05lu-%s.metadata.json", json_text_at(mirror, "location"),
                   slash ? strtoul(slash + 1, NULL, 10) + 1 : 0, name);
    if (previous->metadata)
        continue_log(mirror, previous);
    int64_t now_ms = io->wall_ms(io);
    if (now_ms > json_integer_at(mirror, "last-updated-ms", 0))
        json_set_integer(mirror, "last-updated-ms", now_ms);
    struct buffer text = {0};
    json_format(mirror, &text);
    bool ok = store_put(store, *file, buffer_bytes(&text), STORE_DURABLE, err);
    buffer_free(&text);
    return ok;
}

json_t *mirror_parameters(const json_t *mirror, const char *file)
{
    static const char *const names[] = {MARK_OWNER, MARK_PLACE, MARK_DIGEST, MARK_ADOPTED,
                                        "gc.enabled"};
    json_t *parameters = json_pack("{s:s}", MARK_FILE, file);
    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        json_t *value = json_object_get(json_object_get(mirror, "properties"), names[i]);
        json_object_set(parameters, names[i], value ? value : json_null());
    }
    return parameters;
}

/* A log loses its oldest entries, so those are the ones before the first that it still has. */
void mirror_prune(const json_t *before, const json_t *after, struct store *store)
{
    const json_t *log = json_object_get(before, "metadata-log");
    const char *oldest =
        json_text_at(json_array_get(json_object_get(after, "metadata-log"), 0), "metadata-file");
    const char *location = json_text_at(after, "location");
    if (!oldest || !location)
        return;
    char *folder = mem_printf("%s" MIRROR_FOLDER, location);
    for (size_t i = 0; i < json_array_size(log); i++) {
        const char *file = json_text_at(json_array_get(log, i), "metadata-file");
        if (!file || strcmp(file, oldest) == 0)
            break;
        struct error ignored; /* What stays is an orphan. */
        if (store_is_under(store, file, folder))
            (void)store_delete(store, file, &ignored);
    }
    free(folder);
}
