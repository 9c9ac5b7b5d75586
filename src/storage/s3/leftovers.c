/* docs/formats.md has the format of a note. */
#include "storage/s3/leftovers.h"

#include <jansson.h>
#include <stdlib.h>

enum {
    NOTE_VERSION = 1,
    NOTE_BYTES_MAX = 64 << 20,
    /* An empty note may be one that its writer is about to lock. */
    EMPTY_NOTE_KEPT_MS = 60000,
};

bool note_write(struct s3_client *client, const char *const *names, size_t count, struct note *out,
                struct error *err)
{
    struct io *io = client->io;
    uint8_t uuid[UUID_BYTES];
    char id[UUID_TEXT_BYTES];
    io_uuid(io, uuid);
    uuid_format(uuid, id);
    struct buffer text = {0};
    buffer_printf(&text, "{\"version\": %d, \"objects\": [", NOTE_VERSION);
    for (size_t i = 0; i < count; i++) {
        buffer_text(&text, i ? ", " : "");
        buffer_json_string(&text, bytes_of(names[i]));
    }
    buffer_text(&text, "]}\n");
    *out = (struct note){.path = mem_printf("%s/%s", client->notes_folder, id)};
    bool ok = io->open(io, out->path, IO_WRITE | IO_CREATE | IO_LOCK, &out->file, err) &&
              io->write(io, out->file, 0, buffer_bytes(&text), err) &&
              io->sync(io, out->file, err) && io->sync_folder(io, client->notes_folder, err);
    buffer_free(&text);
    if (!ok)
        note_close(client, out, true);
    return ok;
}

void note_close(struct s3_client *client, struct note *note, bool is_settled)
{
    struct error ignored; /* A note that stays costs one more look at the store. */
    if (is_settled)
        client->io->remove(client->io, note->path, &ignored);
    if (note->file)
        client->io->close(client->io, note->file);
    free(note->path);
}

static bool abort_page(struct s3_client *client, const char *name, size_t *count,
                       struct arena *arena, struct error *err)
{
    const char *key = s3_key_of(name);
    struct s3_request list = {
        S3_UPLOAD_LIST, name, .is_of_bucket = true,
        .query = arena_printf(arena, "uploads=&prefix=%s", s3_parameter(arena, key))};
    TRY(s3_run(client, &list, 1, arena, err));
    struct s3_request *aborts = NULL;
    for (const struct xml *upload = list.answer->child; upload; upload = upload->next)
        if (xml_is(upload, "Upload") && strcmp(xml_text(upload, "Key"), key) == 0)
            *ARRAY_PUSH(aborts, *count) = (struct s3_request){
                S3_UPLOAD_ABORT, name,
                .query = arena_printf(arena, "uploadId=%s",
                                      s3_parameter(arena, xml_text(upload, "UploadId")))};
    bool ok = s3_run_removals(client, aborts, *count, err);
    free(aborts);
    return ok;
}

/* A part that was on its way can outlive an abort, so AWS says to look again. */
bool leftovers_clear(struct s3_client *client, const char *name, struct error *err)
{
    enum { LOOKS_MAX = 4 };
    for (unsigned look = 0; look < LOOKS_MAX; look++) {
        struct arena arena = {0};
        size_t count = 0;
        bool ok = abort_page(client, name, &count, &arena, err);
        arena_free(&arena);
        if (!ok || count == 0)
            return ok;
    }
    return error_set(err, ERROR_UNAVAILABLE, "an upload of \"s3://%s\" outlives its abort", name);
}

/* A note that does not parse was cut short by a crash, before any upload began. */
static bool clear_noted(struct s3_client *client, const char *path, struct error *err)
{
    struct buffer text = {0};
    bool ok = io_read_file(client->io, path, NOTE_BYTES_MAX, &text, err);
    json_t *note = json_loads(buffer_string(&text), 0, NULL);
    const json_t *objects = json_object_get(note, "objects");
    if (json_integer_value(json_object_get(note, "version")) > NOTE_VERSION)
        ok = error_set(err, ERROR_UNSUPPORTED, "\"%s\" is from a newer tarn", path);
    for (size_t i = 0; ok && i < json_array_size(objects); i++) {
        const char *name = json_string_value(json_array_get(objects, i));
        ok = !name || leftovers_clear(client, name, err);
    }
    json_decref(note);
    buffer_free(&text);
    return ok;
}

static bool is_being_made(struct io *io, const char *path)
{
    struct error err;
    struct buffer text = {0};
    int64_t changed_ms = 0;
    bool is_empty = io_read_file(io, path, 0, &text, &err);
    buffer_free(&text);
    return is_empty && io->changed_ms(io, path, &changed_ms, &err) &&
           io->wall_ms(io) - changed_ms < EMPTY_NOTE_KEPT_MS;
}

struct sweep {
    struct s3_client *client;
    struct error *err;
    bool ok;
};

static void sweep_note(void *context, const char *name, bool is_folder)
{
    struct sweep *sweep = context;
    struct io *io = sweep->client->io;
    if (is_folder || (!sweep->ok && sweep->err->code == ERROR_UNAVAILABLE))
        return;
    struct note note = {.path = mem_printf("%s/%s", sweep->client->notes_folder, name)};
    struct error err = {.code = ERROR_CONFLICT};
    bool is_settled = !is_being_made(io, note.path) &&
                      io->open(io, note.path, IO_LOCK, &note.file, &err) &&
                      clear_noted(sweep->client, note.path, &err);
    note_close(sweep->client, &note, is_settled);
    if (!is_settled && err.code != ERROR_CONFLICT && err.code != ERROR_NOT_FOUND) {
        *sweep->err = err;
        sweep->ok = false;
    }
}

bool s3_sweep(struct s3 *s3, struct error *err)
{
    struct s3_client *client = s3_client_of(s3);
    struct sweep sweep = {client, err, true};
    return client->io->list(client->io, client->notes_folder, sweep_note, &sweep, err) && sweep.ok;
}
