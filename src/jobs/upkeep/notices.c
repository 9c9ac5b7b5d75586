#include "jobs/upkeep/notices.h"

#include <inttypes.h>
#include <stdlib.h>

#include "iceberg/json.h"

#define FOLDER "/expired"

enum { NOTICE_VERSION = 1, NOTICE_BYTES_MAX = 64 << 20, TIME_DIGITS_MAX = 15 };

static json_t *list_keys(const struct map *uris)
{
    json_t *list = json_array();
    for (size_t i = 0; i < uris->count; i++)
        json_array_append_new(list, json_string((const char *)uris->entries[i].key.data));
    return list;
}

bool notices_post(const struct upkeep *upkeep, const struct holdings *holdings,
                  struct object_list *written, struct error *err)
{
    struct store *store = upkeep->site->store;
    struct io *io = store_io(store);
    uint64_t random = 0;
    io->random(io, &random, sizeof random);
    char *uri = mem_printf("%s" FOLDER "/%" PRId64 "-%016" PRIx64 ".json", upkeep->own_folder,
                           io->wall_ms(io), random);
    json_t *notice = json_pack("{s:i, s:o, s:o}", "version", NOTICE_VERSION, "manifest-lists",
                               list_keys(&holdings->lists), "files", list_keys(&holdings->files));
    char *text = json_dumps(notice, JSON_COMPACT);
    object_list_add(written, uri, 0);
    bool ok = store_put(store, uri, bytes_of(text), STORE_DURABLE, err);
    free(text);
    json_decref(notice);
    free(uri);
    return ok;
}

struct listing {
    const char *folder;
    struct object_list *out;
};

static void note_name(void *context, const char *name, bool is_folder)
{
    const struct listing *listing = context;
    size_t digit_count = strspn(name, "0123456789");
    if (is_folder || digit_count == 0 || digit_count > TIME_DIGITS_MAX || name[digit_count] != '-')
        return;
    char *uri = mem_printf("%s/%s", listing->folder, name);
    object_list_add(listing->out, uri, 0);
    free(uri);
}

bool notices_list(const struct upkeep *upkeep, struct object_list *out, struct error *err)
{
    char *folder = mem_printf("%s" FOLDER, upkeep->own_folder);
    bool ok =
        store_list(upkeep->site->store, folder, note_name, &(struct listing){folder, out}, err);
    free(folder);
    return ok;
}

int64_t notice_due_ms(const struct upkeep *upkeep, const char *uri)
{
    return strtoll(strrchr(uri, '/') + 1, NULL, 10) + upkeep->lease_ms;
}

static bool add_named(const json_t *notice, struct holdings *holdings, struct error *err)
{
    if (json_integer_at(notice, "version", 0) != NOTICE_VERSION) {
        error_set(err, ERROR_UNSUPPORTED, "it is damaged, or not of version %d", NOTICE_VERSION);
        return error_hint(err, "Delete it. The files that it names then go as orphans.");
    }
    const json_t *files = json_object_get(notice, "files");
    const json_t *lists = json_object_get(notice, "manifest-lists");
    for (size_t i = 0; i < json_array_size(files); i++)
        holdings_add_file(holdings, json_string_value(json_array_get(files, i)));
    for (size_t i = 0; i < json_array_size(lists); i++)
        TRY(holdings_add_list(holdings, json_string_value(json_array_get(lists, i)), err));
    return true;
}

bool notice_read(const char *uri, struct holdings *holdings, struct error *err)
{
    struct buffer text = {0};
    bool ok = store_get(holdings->store, uri, NOTICE_BYTES_MAX, &text, err);
    json_t *notice = ok ? json_loads(buffer_string(&text), 0, NULL) : NULL;
    ok = ok && add_named(notice, holdings, err);
    json_decref(notice);
    buffer_free(&text);
    return ok || error_wrap(err, "\"%s\"", uri);
}
