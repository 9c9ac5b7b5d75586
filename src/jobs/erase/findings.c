#include "jobs/erase/findings.h"

#include <stdlib.h>

#include "base/memory.h"
#include "iceberg/json.h"

#define FINDINGS_FILE "findings"

enum { FINDINGS_VERSION = 1, FILE_BYTES_MAX = 256 << 20 };

static json_t *format_set(const struct map *set)
{
    struct buffer bytes = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < set->count; i++)
        buffer_append(&bytes, set->entries[i].key.data, sizeof(XXH128_hash_t));
    buffer_base64(&text, buffer_bytes(&bytes));
    json_t *json = json_string(buffer_string(&text));
    buffer_free(&bytes);
    buffer_free(&text);
    return json;
}

static bool parse_set(const json_t *json, const char *name, struct map *set)
{
    const char *text = json_text_at(json, name);
    struct buffer bytes = {0};
    bool ok = text && (!*text || buffer_from_base64(&bytes, bytes_of(text)));
    for (size_t at = 0; ok && at + sizeof(XXH128_hash_t) <= bytes.size; at += sizeof(XXH128_hash_t))
        map_put(set, bytes_make(bytes.data + at, sizeof(XXH128_hash_t)), set);
    buffer_free(&bytes);
    return ok;
}

static bool parse(struct findings *findings, const json_t *json, struct error *err)
{
    if (json_integer_at(json, "version", 0) != FINDINGS_VERSION ||
        !parse_set(json, "keys", &findings->keys) ||
        !parse_set(json, "spared", &findings->spared) ||
        !parse_set(json, "replaced", &findings->replaced)) {
        error_set(err, ERROR_CORRUPT, "the job's findings are damaged, or of a newer tarn");
        return error_hint(err, "Drop the job, and run `tarn erase` again.");
    }
    findings->has_keys = json_is_true(json_object_get(json, "has_keys"));
    findings->counts = json_incref(json_object_get(json, "counts"));
    for (size_t part = 0; part < PART_COUNT; part++)
        TRY(places_parse(&findings->records[part],
                         json_array_get(json_object_get(json, "records"), part), err));
    return true;
}

bool findings_load(struct findings *findings, struct io *io, const char *folder, struct error *err)
{
    char *path = mem_printf("%s/" FINDINGS_FILE, folder);
    struct buffer text = {0};
    bool is_there = io_read_file(io, path, FILE_BYTES_MAX, &text, err);
    json_t *json = is_there ? json_loadb((const char *)text.data, text.size, 0, NULL) : NULL;
    bool ok = is_there ? parse(findings, json, err) : err->code == ERROR_NOT_FOUND;
    json_decref(json);
    buffer_free(&text);
    free(path);
    return ok;
}

bool findings_store(const struct findings *findings, struct io *io, const char *folder,
                    struct error *err)
{
    json_t *records = json_array();
    for (size_t part = 0; part < PART_COUNT; part++)
        json_array_append_new(records, places_format(&findings->records[part]));
    json_t *json =
        json_pack("{s:i, s:b, s:o, s:o, s:o, s:o, s:O*}", "version", FINDINGS_VERSION, "has_keys",
                  findings->has_keys, "keys", format_set(&findings->keys), "spared",
                  format_set(&findings->spared), "replaced", format_set(&findings->replaced),
                  "records", records, "counts", findings->counts);
    char *text = json_dumps(json, JSON_COMPACT);
    char *path = mem_printf("%s/" FINDINGS_FILE, folder);
    char *draft = mem_printf("%s.new", path);
    struct io_file *file = NULL;
    bool ok = (io->remove(io, draft, err) || err->code == ERROR_NOT_FOUND) &&
              io->open(io, draft, IO_WRITE | IO_CREATE, &file, err) &&
              io->write(io, file, 0, bytes_of(text), err) && io->sync(io, file, err) &&
              io->rename(io, draft, path, err) && io->sync_folder(io, folder, err);
    if (file)
        io->close(io, file);
    free(draft);
    free(path);
    free(text);
    json_decref(json);
    return ok;
}

void findings_free(struct findings *findings)
{
    map_free(&findings->keys, NULL);
    map_free(&findings->spared, NULL);
    map_free(&findings->replaced, NULL);
    for (size_t part = 0; part < PART_COUNT; part++)
        places_free(&findings->records[part]);
    json_decref(findings->counts);
}

bool findings_check_size(const struct findings *findings, struct error *err)
{
    bool fits = findings->keys.count <= FINDINGS_MAX;
    for (size_t part = 0; part < PART_COUNT; part++)
        fits &= findings->records[part].count <= FINDINGS_MAX;
    if (fits)
        return true;
    error_set(err, ERROR_LIMIT, "the condition finds over %d keys or records", FINDINGS_MAX);
    return error_hint(err, "Erase in several goes. To remove old rows in bulk, use tarn.ttl.");
}

void findings_count(struct findings *findings, const char *name, int64_t count)
{
    if (!findings->counts)
        findings->counts = json_object();
    if (count > json_integer_at(findings->counts, name, -1))
        json_object_set_new(findings->counts, name, json_integer(count));
}

static XXH128_hash_t hash_name(const char *uri)
{
    const char *slash = strrchr(uri, '/');
    const char *name = slash ? slash + 1 : uri;
    return XXH3_128bits(name, strlen(name));
}

void findings_add_replaced(struct findings *findings, const char *uri)
{
    XXH128_hash_t hash = hash_name(uri);
    map_put(&findings->replaced, MAP_KEY(hash), findings);
}

bool findings_has_replaced(const struct findings *findings, const char *uri)
{
    XXH128_hash_t hash = hash_name(uri);
    return map_get(&findings->replaced, MAP_KEY(hash));
}
