/* Erasing from the journal. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/client.h"
#include "jobs/erase/erasing.h"
#include "jobs/sift.h"

struct search {
    struct erasing *erasing;
    enum erasure_part part;
};

static void note_record(void *records, struct mark_of_record mark)
{
    places_add(records, (int32_t)mark.group, mark.number);
}

static bool take_record(void *context, const struct batch *batch, int32_t partition,
                        const struct record *record, struct error *err)
{
    (void)batch;
    const struct search *search = context;
    return judge_record(&search->erasing->judge, search->part, partition, record,
                        (struct mark_of_record){partition, record->offset}, err);
}

bool topic_search(struct erasing *erasing, const struct subject *subject, int64_t after,
                  int64_t *until, struct error *err)
{
    struct judge *judge = &erasing->judge;
    struct search search = {erasing, subject->part};
    struct sift sift = {erasing->site, subject->topic,      subject->id,       after,
                        *until,        .take = take_record, .context = &search};
    judge->found = judge->gathers_keys ? NULL : note_record;
    judge->context = &erasing->findings.records[subject->part];
    TRY(sift_run(&sift, err) && judge_finish(judge, err));
    *until = sift.until;
    return findings_check_size(&erasing->findings, err);
}

static void add_place(void *body, int32_t partition, int64_t offset)
{
    store_le32(buffer_extend(body, 4), (uint32_t)partition);
    store_le64(buffer_extend(body, 8), (uint64_t)offset);
}

bool topic_scrub(struct erasing *erasing, const struct subject *subject, int64_t until,
                 struct error *err)
{
    struct buffer body = {0};
    places_each(&erasing->findings.records[subject->part], add_place, &body);
    char *query = mem_printf("/scrubs?id=%" PRId64 "&until=%" PRId64, subject->id, until);
    char *path = client_table_path(subject->topic, query);
    struct client_request request = {.method = "POST",
                                     .path = path,
                                     .content_type = "application/octet-stream",
                                     .body = body.size ? buffer_bytes(&body) : bytes_of("")};
    bool ok = client_send(erasing->site->client, &request, NULL, err);
    free(path);
    free(query);
    buffer_free(&body);
    return ok;
}
