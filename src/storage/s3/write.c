/* Writes objects: a small one in one request, a large one as a multipart upload. */
#include <stdlib.h>

#include "storage/s3/leftovers.h"

enum { PARTS_MAX = 10000 };

struct multipart {
    const struct s3_write *write;
    const char *id; /* escaped; NULL unless the upload is known to be open */
    size_t first_part, part_count;
};

struct writing {
    struct s3_client *client;
    struct arena arena;
    struct multipart *uploads;
    size_t upload_count;
    struct s3_request *puts; /* of small objects and of parts */
    size_t put_count;
    bool may_have_strays; /* uploads that were begun by a request whose answer was lost */
};

static struct s3_request *request_for_each(struct writing *writing, enum s3_operation operation)
{
    struct s3_request *requests =
        arena_alloc(&writing->arena, writing->upload_count, sizeof *requests);
    for (size_t i = 0; i < writing->upload_count; i++) {
        const struct multipart *upload = &writing->uploads[i];
        requests[i] = (struct s3_request){
            operation, upload->write->name,
            .query =
                upload->id ? arena_printf(&writing->arena, "uploadId=%s", upload->id) : "uploads="};
    }
    return requests;
}

static void plan_parts(struct writing *writing, struct multipart *upload)
{
    const struct s3_write *write = upload->write;
    uint64_t part_bytes = writing->client->part_bytes;
    while (write->size > part_bytes * PARTS_MAX)
        part_bytes *= 2;
    upload->first_part = writing->put_count;
    for (uint64_t at = 0; at < write->size; at += part_bytes)
        *ARRAY_PUSH(writing->puts, writing->put_count) = (struct s3_request){
            S3_UPLOAD_PART,
            write->name,
            .query = arena_printf(&writing->arena, "partNumber=%zu&uploadId=%s",
                                  ++upload->part_count, upload->id),
            .path = write->path,
            .offset = at,
            .size = write->size - at < part_bytes ? write->size - at : part_bytes};
}

static bool begin(struct writing *writing, struct error *err)
{
    struct s3_request *creates = request_for_each(writing, S3_UPLOAD_CREATE);
    bool ok = s3_run(writing->client, creates, writing->upload_count, &writing->arena, err);
    writing->may_have_strays = !ok;
    for (size_t i = 0; ok && i < writing->upload_count; i++) {
        writing->may_have_strays |= creates[i].attempts > 1;
        writing->uploads[i].id =
            s3_parameter(&writing->arena, xml_text(creates[i].answer, "UploadId"));
        plan_parts(writing, &writing->uploads[i]);
    }
    return ok;
}

static struct bytes list_parts(struct writing *writing, const struct multipart *upload)
{
    struct buffer body = {0};
    buffer_text(&body,
                "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < upload->part_count; i++) {
        buffer_printf(&body, "<Part><PartNumber>%zu</PartNumber>", i + 1);
        xml_append(&body, "ETag", writing->puts[upload->first_part + i].etag);
        buffer_text(&body, "</Part>");
    }
    buffer_text(&body, "</CompleteMultipartUpload>");
    struct bytes text = bytes_of(arena_strdup(&writing->arena, buffer_string(&body)));
    buffer_free(&body);
    return text;
}

/* An attempt whose answer was lost may have completed the upload, so that the next found none.
 * Stores word that in different ways. */
static bool settle(struct writing *writing, const struct multipart *upload,
                   const struct s3_request *refused, struct error *err)
{
    struct s3_stat stat = {0};
    if (refused->error->code == ERROR_NOT_FOUND || refused->attempts > 1) {
        TRY(s3_stat(&writing->client->s3, upload->write->name, &stat, err) ||
            err->code == ERROR_NOT_FOUND);
        if (stat.size == upload->write->size)
            return true;
    }
    *err = *refused->error;
    return false;
}

static bool complete(struct writing *writing, struct error *err)
{
    struct s3_request *completes = request_for_each(writing, S3_UPLOAD_COMPLETE);
    for (size_t i = 0; i < writing->upload_count; i++) {
        completes[i].body = list_parts(writing, &writing->uploads[i]);
        completes[i].may_be_refused = true;
    }
    TRY(s3_run(writing->client, completes, writing->upload_count, &writing->arena, err));
    for (size_t i = 0; i < writing->upload_count; i++)
        TRY(!completes[i].error || settle(writing, &writing->uploads[i], &completes[i], err));
    return true;
}

/* Whether no upload of this call is still open. If one may be, its note stays for s3_sweep. */
static bool tidy(struct writing *writing, bool has_succeeded, const struct error *failure)
{
    struct error ignored;
    if (has_succeeded && !writing->may_have_strays)
        return true;
    if (!has_succeeded && failure->code == ERROR_UNAVAILABLE)
        return false;
    if (!writing->may_have_strays)
        return s3_run_removals(writing->client, request_for_each(writing, S3_UPLOAD_ABORT),
                               writing->upload_count, &ignored);
    for (size_t i = 0; i < writing->upload_count; i++)
        TRY(leftovers_clear(writing->client, writing->uploads[i].write->name, &ignored));
    return true;
}

static bool send_with_uploads(struct writing *writing, struct error *err)
{
    const char **names = arena_alloc(&writing->arena, writing->upload_count, sizeof *names);
    for (size_t i = 0; i < writing->upload_count; i++)
        names[i] = writing->uploads[i].write->name;
    struct note note;
    TRY(note_write(writing->client, names, writing->upload_count, &note, err));
    bool ok = begin(writing, err) &&
              s3_run(writing->client, writing->puts, writing->put_count, &writing->arena, err) &&
              complete(writing, err);
    if (!ok && err->code == ERROR_NOT_FOUND) /* Somebody aborted it: a new one may succeed. */
        err->code = ERROR_UNAVAILABLE;
    note_close(writing->client, &note, tidy(writing, ok, err));
    return ok;
}

bool s3_write(struct s3 *s3, const struct s3_write *writes, size_t count, struct error *err)
{
    struct writing writing = {.client = s3_client_of(s3)};
    for (const struct s3_write *write = writes; write < writes + count; write++) {
        if (write->size > writing.client->part_bytes)
            ARRAY_PUSH(writing.uploads, writing.upload_count)->write = write;
        else
            *ARRAY_PUSH(writing.puts, writing.put_count) =
                (struct s3_request){S3_PUT, write->name, .path = write->path, .size = write->size};
    }
    bool ok = writing.upload_count
                  ? send_with_uploads(&writing, err)
                  : s3_run(writing.client, writing.puts, writing.put_count, &writing.arena, err);
    free(writing.uploads);
    free(writing.puts);
    arena_free(&writing.arena);
    return ok;
}
