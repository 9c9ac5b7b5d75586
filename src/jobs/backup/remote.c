/* http/api_stored.c specifies the answers. */
#include "jobs/backup/remote.h"

#include <inttypes.h>

#include "base/wire.h"
#include "iceberg/json.h"

#define STORED_PATH "/api/v1/stored"

static struct remote_origin *remote_of(struct source *source)
{
    return CONTAINER_OF(source, struct remote_origin, source);
}

static struct buffer begin_path(const char *route, const char *name)
{
    struct buffer path = {0};
    buffer_printf(&path, STORED_PATH "/%s?name=", route);
    client_escape(&path, name);
    return path;
}

static bool check_answer(bool is_well_formed, struct error *err)
{
    return is_well_formed || error_set(err, ERROR_PROTOCOL, "the node's answer is malformed");
}

static bool read_file(struct source *source, const char *name, uint64_t offset, size_t size,
                      struct buffer *out, struct s3_stat *stat, struct error *err)
{
    struct remote_origin *remote = remote_of(source);
    struct buffer path = begin_path("bytes", name);
    buffer_printf(&path, "&offset=%" PRIu64 "&size=%zu", offset, size);
    struct client_request request = {.method = "GET", .path = buffer_string(&path)};
    bool ok = client_download(remote->client, request, &remote->answer, err);
    buffer_free(&path);
    TRY(ok);
    struct wire wire = wire_make(buffer_bytes(&remote->answer));
    stat->size = wire_le64(&wire);
    stat->changed_ms = (int64_t)wire_le64(&wire);
    TRY(check_answer(!wire.failed && wire.left <= size, err));
    buffer_append(out, wire.next, wire.left);
    return true;
}

/* Frees `path`. */
static bool get_json(struct source *source, struct buffer *path, json_t **out, struct error *err)
{
    bool ok = client_call(remote_of(source)->client, "GET", buffer_string(path), NULL, out, err);
    buffer_free(path);
    return ok;
}

static bool list_files(struct source *source, const char *folder, source_visit *visit,
                       void *context, struct error *err)
{
    struct buffer path = begin_path("names", folder);
    json_t *answer = NULL;
    TRY(get_json(source, &path, &answer, err));
    const json_t *names = json_object_get(answer, "names");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_is_string(json_array_get(names, i)))
            visit(context, json_string_value(json_array_get(names, i)));
    json_decref(answer);
    return true;
}

static bool checksum(struct source *source, const char *name, uint64_t size, uint32_t *out,
                     struct error *err)
{
    struct buffer path = begin_path("checksum", name);
    json_t *answer = NULL;
    buffer_printf(&path, "&size=%" PRIu64, size);
    TRY(get_json(source, &path, &answer, err));
    int64_t value = json_integer_at(answer, "crc32c", -1);
    json_decref(answer);
    *out = (uint32_t)value;
    return check_answer(value >= 0, err);
}

static bool take_cut(struct origin *origin, struct cut *out, struct error *err)
{
    struct remote_origin *remote = CONTAINER_OF(origin, struct remote_origin, origin);
    struct client_request request = {
        .method = "POST", .path = STORED_PATH "/cut", .only_reads = true};
    struct buffer *image = &out->image;
    TRY(client_download(remote->client, request, image, err) &&
        check_answer(image->size > sizeof out->end, err));
    image->size -= sizeof out->end;
    out->end.opaque = load_le64(image->data + image->size);
    out->has_end = true;
    return true;
}

bool remote_origin_open(struct remote_origin *remote, const char *server, struct error *err)
{
    *remote = (struct remote_origin){.source = {read_file, list_files, checksum}};
    TRY(client_open(server, &remote->client, err) &&
        client_call(remote->client, "GET", STORED_PATH, NULL, &remote->places, err));
    remote->origin = (struct origin){.source = &remote->source,
                                     .folder = json_text_at(remote->places, "data_folder"),
                                     .cluster_id = json_text_at(remote->places, "cluster_id"),
                                     .root = json_text_at(remote->places, "storage"),
                                     .outer_roots = json_text_at(remote->places, "roots"),
                                     .cut = take_cut,
                                     .is_running = true};
    return check_answer(remote->origin.folder && remote->origin.root, err);
}

void remote_origin_close(struct remote_origin *remote)
{
    buffer_free(&remote->answer);
    json_decref(remote->places);
    client_close(remote->client);
}
