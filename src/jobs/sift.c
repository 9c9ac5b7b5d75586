#include "jobs/sift.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "client/client.h"

enum { TRAILER_BYTES = 16 }; /* how far the node has read, and where it will end */

static bool take_batches(const struct sift *sift, struct bytes batches, struct decoder *decoder,
                         struct error *err)
{
    struct batch batch;
    for (size_t at = 0; at + 4 < batches.size; at += 4 + batch.bytes.size) {
        int32_t partition = (int32_t)load_le32(batches.data + at);
        struct record_cursor cursor;
        TRY(batch_parse(bytes_make(batches.data + at + 4, batches.size - at - 4), &batch, err) &&
            batch_records(&batch, decoder, &cursor, err));
        for (struct record record; record_next(&cursor, &record);)
            TRY(sift->take(sift->context, &batch, partition, &record, err));
    }
    return true;
}

static bool fetch(struct sift *sift, bool is_offloaded, int64_t *after, struct buffer *answer,
                  struct error *err)
{
    char *query = mem_printf("/journal?id=%" PRId64 "&after=%" PRId64 "&until=%" PRId64
                             "&offloaded=%s&skips_aborted=%s",
                             sift->topic_id, *after, sift->until, is_offloaded ? "true" : "false",
                             sift->skips_aborted ? "true" : "false");
    char *path = client_table_path(sift->topic, query);
    bool ok = client_download(sift->site->client,
                              (struct client_request){.method = "GET", .path = path}, answer, err);
    free(path);
    free(query);
    TRY(ok && (answer->size >= TRAILER_BYTES ||
               error_set(err, ERROR_PROTOCOL, "the node's batches are cut short")));
    answer->size -= TRAILER_BYTES;
    *after = (int64_t)load_le64(answer->data + answer->size);
    sift->until = (int64_t)load_le64(answer->data + answer->size + 8);
    return true;
}

bool sift_run(struct sift *sift, struct error *err)
{
    struct buffer answer = {0};
    struct decoder decoder = {0};
    bool ok = true;
    for (int is_offloaded = 0; is_offloaded <= 1; is_offloaded++)
        for (int64_t after = sift->after; ok && after < sift->until;)
            ok = fetch(sift, is_offloaded, &after, &answer, err) &&
                 take_batches(sift, buffer_bytes(&answer), &decoder, err);
    decoder_free(&decoder);
    buffer_free(&answer);
    return ok;
}
