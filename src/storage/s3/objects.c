/* Reads, lists and removes objects. */
#include <stdlib.h>

#include "storage/s3/internal.h"

enum {
    PIECE_BYTES = 8 << 20, /* of a long range: pieces come side by side, and are retried alone */
    BATCH_KEYS_MAX = 1000,
    SECOND_MS = 1000,
};

static bool run_plain(struct s3 *s3, struct s3_request *requests, size_t count, struct error *err)
{
    struct arena arena = {0};
    bool ok = s3_run(s3_client_of(s3), requests, count, &arena, err);
    arena_free(&arena);
    return ok;
}

bool s3_get(struct s3 *s3, const char *name, size_t size_max, struct buffer *out, struct error *err)
{
    struct s3_request get = {S3_GET, name, .size = size_max, .object_out = out};
    return run_plain(s3, &get, 1, err);
}

bool s3_read(struct s3 *s3, const struct s3_range *ranges, size_t count, struct error *err)
{
    struct s3_request *gets = NULL;
    size_t get_count = 0;
    for (const struct s3_range *range = ranges; range < ranges + count; range++)
        for (size_t at = 0; at < range->size; at += PIECE_BYTES)
            *ARRAY_PUSH(gets, get_count) = (struct s3_request){
                S3_GET_RANGE, range->name, .offset = range->offset + at,
                .size = range->size - at < PIECE_BYTES ? range->size - at : PIECE_BYTES,
                .range_out = (uint8_t *)range->out + at};
    bool ok = run_plain(s3, gets, get_count, err);
    free(gets);
    return ok;
}

/* By this machine's clock, and never too early, since files are deleted for their age. */
static int64_t local_time_ms(struct s3_client *client, int64_t whole_seconds_ms)
{
    return whole_seconds_ms ? whole_seconds_ms + SECOND_MS - 1 - client->skew_ms
                            : client->io->wall_ms(client->io);
}

bool s3_stat(struct s3 *s3, const char *name, struct s3_stat *out, struct error *err)
{
    struct s3_request head = {.operation = S3_HEAD, .name = name};
    TRY(run_plain(s3, &head, 1, err));
    *out = (struct s3_stat){head.stat.size, local_time_ms(s3_client_of(s3), head.stat.changed_ms)};
    return true;
}

bool s3_create(struct s3 *s3, const char *name, struct bytes data, struct error *err)
{
    struct s3_request put = {S3_PUT, name, .body = data, .is_exclusive = true};
    if (run_plain(s3, &put, 1, err) || err->code == ERROR_EXISTS)
        return true;
    if (err->code != ERROR_IO)
        return false;
    /* OSS and some others refuse If-None-Match. */
    return run_plain(s3, &(struct s3_request){S3_PUT, name, .body = data}, 1, err);
}

/* A page says whether its keys are escaped. */
static const char *listed_text(const struct xml *page, const char *text, struct arena *arena)
{
    if (strcmp(xml_text(page, "EncodingType"), "url") != 0)
        return text;
    struct buffer plain = {0};
    s3_unescape(&plain, bytes_of(text), true);
    text = arena_strdup(arena, buffer_string(&plain));
    buffer_free(&plain);
    return text;
}

struct listing {
    struct s3_client *client;
    const char *folder;
    const char *prefix; /* "" or with a slash at its end */
    bool is_deep;
    s3_visit *visit;
    void *context;
    char *token; /* of the next page; NULL at the start and at the end */
};

static void visit_entry(const struct listing *listing, const struct xml *page,
                        const struct xml *entry, struct arena *arena)
{
    bool is_object = xml_is(entry, "Contents");
    if (!is_object && (listing->is_deep || !xml_is(entry, "CommonPrefixes")))
        return;
    const char *key = listed_text(page, xml_text(entry, is_object ? "Key" : "Prefix"), arena);
    if (strncmp(key, listing->prefix, strlen(listing->prefix)) != 0)
        return;
    const char *rest = key + strlen(listing->prefix);
    if (is_object) {
        struct s3_stat stat = {
            strtoull(xml_text(entry, "Size"), NULL, 10),
            local_time_ms(listing->client, xml_time_ms(xml_text(entry, "LastModified")))};
        listing->visit(listing->context, rest, &stat);
    } else {
        listing->visit(listing->context, arena_copy(arena, rest, strcspn(rest, "/")), NULL);
    }
}

static bool list_page(struct listing *listing, struct arena *arena, struct error *err)
{
    struct s3_request list = {S3_LIST, listing->folder, .is_of_bucket = true};
    list.query = arena_printf(arena, "list-type=2&encoding-type=url&max-keys=%d&prefix=%s%s%s%s",
                              BATCH_KEYS_MAX, s3_parameter(arena, listing->prefix),
                              listing->is_deep ? "" : "&delimiter=%2F",
                              listing->token ? "&continuation-token=" : "",
                              listing->token ? s3_parameter(arena, listing->token) : "");
    TRY(s3_run(listing->client, &list, 1, arena, err));
    for (const struct xml *entry = list.answer->child; entry; entry = entry->next)
        visit_entry(listing, list.answer, entry, arena);
    bool has_more = strcmp(xml_text(list.answer, "IsTruncated"), "true") == 0;
    const char *token = xml_text(list.answer, "NextContinuationToken");
    if (has_more && (!*token || (listing->token && strcmp(token, listing->token) == 0))) {
        error_set(err, ERROR_IO, "the listing of \"s3://%s\" stops short", listing->folder);
        return error_hint(err, "tarn needs a store that has ListObjectsV2.");
    }
    free(listing->token);
    listing->token = has_more ? mem_strdup(token) : NULL;
    return true;
}

bool s3_list(struct s3 *s3, const char *folder, bool is_deep, s3_visit *visit, void *context,
             struct error *err)
{
    const char *key = s3_key_of(folder);
    char *prefix = mem_printf("%s%s", key, *key ? "/" : "");
    struct listing listing = {s3_client_of(s3), folder, prefix, is_deep, visit, context, NULL};
    bool ok = true;
    do {
        struct arena arena = {0};
        ok = list_page(&listing, &arena, err);
        arena_free(&arena);
    } while (ok && listing.token);
    free(listing.token);
    free(prefix);
    return ok;
}

bool s3_run_removals(struct s3_client *client, struct s3_request *requests, size_t count,
                     struct error *err)
{
    struct arena arena = {0};
    for (size_t i = 0; i < count; i++)
        requests[i].may_be_refused = true;
    bool ok = s3_run(client, requests, count, &arena, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = !requests[i].error || requests[i].error->code == ERROR_NOT_FOUND;
        if (!ok)
            *err = *requests[i].error;
    }
    arena_free(&arena);
    return ok;
}

static bool remove_each(struct s3 *s3, const char *const *names, size_t count, struct error *err)
{
    struct s3_request *deletes = mem_zalloc(count, sizeof *deletes);
    for (size_t i = 0; i < count; i++)
        deletes[i] = (struct s3_request){.operation = S3_DELETE, .name = names[i]};
    bool ok = s3_run_removals(s3_client_of(s3), deletes, count, err);
    free(deletes);
    return ok;
}

/* Where the store has no such call, or fails some keys, single requests retry and give reasons. */
static bool remove_batch(struct s3 *s3, const char *const *names, size_t count, struct error *err)
{
    struct arena arena = {0};
    struct buffer body = {0};
    buffer_text(&body,
                "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><Quiet>true</Quiet>");
    for (size_t i = 0; i < count; i++) {
        buffer_text(&body, "<Object>");
        xml_append(&body, "Key", s3_key_of(names[i]));
        buffer_text(&body, "</Object>");
    }
    buffer_text(&body, "</Delete>");
    struct s3_request batch = {S3_DELETE_MANY,
                               names[0],
                               .is_of_bucket = true,
                               .query = "delete=",
                               .body = buffer_bytes(&body),
                               .may_be_refused = true};
    bool ok = s3_run(s3_client_of(s3), &batch, 1, &arena, err);
    if (ok && (batch.error || xml_child(batch.answer, "Error")))
        ok = remove_each(s3, names, count, err);
    buffer_free(&body);
    arena_free(&arena);
    return ok;
}

bool s3_remove(struct s3 *s3, const char *const *names, size_t count, struct error *err)
{
    for (size_t at = 0, size = 0; at < count; at += size) {
        size_t bucket_size = strcspn(names[at], "/") + 1;
        for (size = 1; size < BATCH_KEYS_MAX && at + size < count; size++)
            if (strncmp(names[at + size], names[at], bucket_size) != 0)
                break;
        TRY((size == 1 ? remove_each : remove_batch)(s3, names + at, size, err));
    }
    return true;
}
