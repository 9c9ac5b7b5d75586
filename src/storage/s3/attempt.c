/* Builds a request's URL and headers, and moves its bytes. */
#include "storage/s3/attempt.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>

enum {
    HEADERS_MAX = 8,
    CHUNK_BYTES = 256 << 10,
    /* A page of 1,000 keys of 1,024 bytes, each escaped, is 3 MiB. */
    ANSWER_BYTES_MAX = 16 << 20,
    /* A date has whole seconds and takes time to arrive. S3 itself allows 15 minutes. */
    SKEW_IGNORED_MS = 30000,
};

struct headers {
    struct s3_header items[HEADERS_MAX];
    size_t count;
};

long attempt_status(const struct attempt *attempt)
{
    long status = 0;
    curl_easy_getinfo(attempt->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

const char *attempt_header(const struct attempt *attempt, const char *name)
{
    struct curl_header *header = NULL;
    CURLHcode code = curl_easy_header(attempt->curl, name, 0, CURLH_HEADER, -1, &header);
    return code == CURLHE_OK ? header->value : "";
}

static void note_progress(struct attempt *attempt)
{
    attempt->progress_ms = attempt->client->io->steady_ms(attempt->client->io);
}

static uint64_t body_size(const struct s3_request *request)
{
    return request->path ? request->size : request->body.size;
}

static bool read_body(struct attempt *attempt, uint64_t at, void *out, size_t size,
                      struct error *err)
{
    const struct s3_request *request = attempt->request;
    if (request->path)
        return io_read_exact(attempt->client->io, attempt->file, request->offset + at, out, size,
                             err);
    if (size)
        memcpy(out, request->body.data + at, size);
    return true;
}

static size_t on_read(char *out, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    uint64_t left = body_size(attempt->request) - attempt->sent;
    size = size * count < left ? size * count : (size_t)left;
    if (!read_body(attempt, attempt->sent, out, size, &attempt->local))
        return CURL_READFUNC_ABORT;
    attempt->sent += size;
    note_progress(attempt);
    return size;
}

/* libcurl starts again by itself when a connection that it kept turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    if (origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    ((struct attempt *)context)->sent = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

/* A server that ignores Range answers 200 with the whole object. */
static void fill_range(struct attempt *attempt, struct bytes data, bool is_whole)
{
    const struct s3_request *request = attempt->request;
    uint64_t wanted_at = (is_whole ? request->offset : 0) + attempt->filled;
    if (attempt->filled == request->size || attempt->received + data.size <= wanted_at)
        return;
    size_t skipped = (size_t)(wanted_at - attempt->received);
    size_t size = data.size - skipped;
    if (size > request->size - attempt->filled)
        size = (size_t)(request->size - attempt->filled);
    memcpy(request->range_out + attempt->filled, data.data + skipped, size);
    attempt->filled += size;
}

static bool take(struct attempt *attempt, struct bytes data, struct error *err)
{
    const struct s3_request *request = attempt->request;
    long status = attempt_status(attempt);
    if (status / 100 == 2 && request->operation == S3_GET_RANGE) {
        fill_range(attempt, data, status == 200);
        return true;
    }
    bool is_object = status / 100 == 2 && request->operation == S3_GET;
    uint64_t size_max = is_object ? request->size : ANSWER_BYTES_MAX;
    if (attempt->received + data.size > size_max)
        return error_set(err, is_object ? ERROR_LIMIT : ERROR_IO,
                         "the answer is longer than the limit of %" PRIu64 " bytes", size_max);
    buffer_append(is_object ? request->object_out : &attempt->text, data.data, data.size);
    return true;
}

static size_t on_write(char *data, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    if (!take(attempt, bytes_make(data, size * count), &attempt->local))
        return 0;
    attempt->received += size * count;
    note_progress(attempt);
    return size * count;
}

static size_t on_header(char *line, size_t size, size_t count, void *context)
{
    struct attempt *attempt = context;
    struct s3_client *client = attempt->client;
    size *= count;
    note_progress(attempt);
    if (size <= strlen("date:") || strncasecmp(line, "date:", strlen("date:")) != 0)
        return size;
    time_t date = curl_getdate(arena_copy(&attempt->arena, line, size) + strlen("date:"), NULL);
    int64_t skew_ms = (int64_t)date * 1000 - client->io->wall_ms(client->io);
    if (date > 0 && llabs(skew_ms - client->skew_ms) > SKEW_IGNORED_MS)
        client->skew_ms = llabs(skew_ms) > SKEW_IGNORED_MS ? skew_ms : 0;
    return size;
}

static void add(struct headers *headers, const char *name, const char *value)
{
    if (value)
        headers->items[headers->count++] = (struct s3_header){name, value};
}

/* Content-MD5 is the one checksum that every store checks. Several refuse x-amz-checksum-*. */
static bool add_checksum(struct attempt *attempt, struct headers *headers, struct error *err)
{
    uint64_t total = body_size(attempt->request);
    uint8_t *chunk = mem_alloc(CHUNK_BYTES);
    EVP_MD_CTX *md5 = EVP_MD_CTX_new();
    bool ok = (md5 && EVP_DigestInit_ex(md5, EVP_md5(), NULL)) ||
              error_set(err, ERROR_IO, "this machine's OpenSSL offers no MD5");
    for (uint64_t at = 0; ok && at < total; at += CHUNK_BYTES) {
        size_t size = total - at < CHUNK_BYTES ? (size_t)(total - at) : CHUNK_BYTES;
        ok = read_body(attempt, at, chunk, size, err);
        EVP_DigestUpdate(md5, chunk, size);
    }
    if (ok) {
        unsigned size = 0;
        struct buffer text = {0};
        EVP_DigestFinal_ex(md5, chunk, &size);
        buffer_base64(&text, bytes_make(chunk, size));
        add(headers, "Content-MD5", arena_strdup(&attempt->arena, buffer_string(&text)));
        buffer_free(&text);
    }
    EVP_MD_CTX_free(md5);
    free(chunk);
    return ok;
}

static bool choose_headers(struct attempt *attempt, struct headers *headers, struct error *err)
{
    const struct s3_request *request = attempt->request;
    enum s3_operation operation = request->operation;
    if (operation == S3_GET_RANGE)
        add(headers, "Range",
            arena_printf(&attempt->arena, "bytes=%" PRIu64 "-%" PRIu64, request->offset,
                         request->offset + request->size - 1));
    if (operation == S3_PUT || operation == S3_UPLOAD_CREATE) {
        add(headers, "Content-Type", "application/octet-stream");
        add(headers, "x-amz-server-side-encryption", attempt->route.encryption);
        add(headers, "x-amz-server-side-encryption-aws-kms-key-id", attempt->route.kms_key);
    }
    if (operation == S3_DELETE_MANY || operation == S3_UPLOAD_COMPLETE)
        add(headers, "Content-Type", "application/xml");
    if (request->is_exclusive)
        add(headers, "If-None-Match", "*");
    bool is_checked =
        operation == S3_PUT || operation == S3_UPLOAD_PART || operation == S3_DELETE_MANY;
    return !is_checked || add_checksum(attempt, headers, err);
}

static const char *make_path(struct attempt *attempt)
{
    const struct s3_request *request = attempt->request;
    struct buffer path = {0};
    if (attempt->route.is_path_style)
        buffer_printf(&path, "/%s", attempt->bucket);
    if (!request->is_of_bucket || path.size == 0)
        buffer_byte(&path, '/');
    if (!request->is_of_bucket)
        s3_escape(&path, bytes_of(s3_key_of(request->name)), true);
    const char *text = arena_strdup(&attempt->arena, buffer_string(&path));
    buffer_free(&path);
    return text;
}

static bool sign(struct attempt *attempt, const char *path, struct error *err)
{
    const struct s3_request *request = attempt->request;
    struct s3 *s3 = &attempt->client->s3;
    struct headers headers = {0};
    struct s3_keys keys;
    char hash[S3_SHA256_TEXT_BYTES] = S3_UNSIGNED_PAYLOAD; /* A file's MD5 is signed instead. */
    TRY(s3_keys(s3, &keys, err) && choose_headers(attempt, &headers, err));
    if (!request->path)
        s3_sha256(request->body, hash);
    attempt->skew_ms = attempt->client->skew_ms;
    attempt->key_id = arena_strdup(&attempt->arena, keys.id);
    struct s3_signing signing = {
        .method = s3_operations[request->operation].method,
        .host = strstr(attempt->route.origin, "://") + strlen("://"),
        .path = path,
        .query = request->query ? request->query : "",
        .headers = headers.items,
        .header_count = headers.count,
        .payload_hash = hash,
        .region = attempt->route.region,
        .service = "s3",
        .now_ms = s3_now_ms(s3),
    };
    s3_add_signed(&attempt->headers, &keys, &signing);
    return true;
}

static void set_options(struct attempt *attempt)
{
    const struct s3_request *request = attempt->request;
    const char *method = s3_operations[request->operation].method;
    CURL *curl = attempt->curl;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, attempt->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, attempt->curl_error);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, attempt);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)(request->operation == S3_HEAD));
    if (request->operation == S3_GET_RANGE)
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)CHUNK_BYTES);
    if (strcmp(method, "PUT") == 0 || strcmp(method, "POST") == 0) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)body_size(request));
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_read);
        curl_easy_setopt(curl, CURLOPT_READDATA, attempt);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, on_seek);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, attempt);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    /* A repeat that libcurl made unseen would leave an upload whose id nobody has. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)(request->operation == S3_UPLOAD_CREATE));
}

bool attempt_open(struct attempt *attempt, struct s3_client *client, struct s3_request *request,
                  struct error *err)
{
    *attempt = (struct attempt){.client = client, .request = request};
    attempt->object_start = request->object_out ? request->object_out->size : 0;
    attempt->bucket = arena_copy(&attempt->arena, request->name, strcspn(request->name, "/"));
    s3_route(&client->s3, attempt->bucket, &attempt->route);
    TRY(!request->path ||
        client->io->open(client->io, request->path, IO_READ, &attempt->file, err));
    const char *path = make_path(attempt);
    TRY(sign(attempt, path, err));
    attempt->curl = s3_curl_new(
        client, arena_printf(&attempt->arena, "%s%s%s%s", attempt->route.origin, path,
                             request->query ? "?" : "", request->query ? request->query : ""));
    if (!attempt->curl)
        return error_set(err, ERROR_IO, "cannot start libcurl");
    set_options(attempt);
    note_progress(attempt);
    return true;
}

void attempt_close(struct attempt *attempt)
{
    curl_easy_cleanup(attempt->curl);
    curl_slist_free_all(attempt->headers);
    if (attempt->file)
        attempt->client->io->close(attempt->client->io, attempt->file);
    buffer_free(&attempt->text);
    arena_free(&attempt->arena);
}
